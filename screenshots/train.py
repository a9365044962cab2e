"""The job in the pictures: the demo's model (copied beside this as model.py), with checkpoints and a progress bar."""

import json
import os
import random
import socket
import sys
import time

from model import HIDDEN, RANK, WORLD_SIZE, Group, gradient

STEPS = 2000
HOST = socket.gethostname()


def load_shard(step):
    if "--bad-shard" in sys.argv and RANK == 5 and step == 60:
        open(f"data/shard-{RANK:04}.bin").close()


def main():
    with open(f"{os.environ['STAND_IN_DIR']}/{HOST}.{os.environ['LOCAL_RANK']}.pids", "w") as claim:
        print(os.getpid(), file=claim)
    print(f"rank {RANK} of {WORLD_SIZE} on {HOST}")
    group, start = Group(), random.Random(0)
    first, weights = 1, [start.gauss(0, 0.5) for _ in range(4 * HIDDEN + 1)]
    if os.path.exists("checkpoint.json"):
        with open("checkpoint.json") as file:
            first, weights = json.load(file)
        print(f"\033[36mresumed at step {first}\033[0m")
    for step in range(first, STEPS + 1):
        load_shard(step)
        slopes, loss, accuracy = gradient(weights, step)
        *slopes, mean_loss = group.average([*slopes, loss])
        weights = [weight - 0.5 * slope for weight, slope in zip(weights, slopes, strict=True)]
        if step % 5 == 0:
            print(f"step {step:4}  loss={mean_loss:.4f}  accuracy={accuracy:.2f}")
        if step % 50 == 0 and RANK == 0:
            with open("checkpoint.tmp", "w") as file:
                json.dump([step + 1, weights], file)
            os.replace("checkpoint.tmp", "checkpoint.json")
            print("\033[32msaved a checkpoint\033[0m")
        if step == 130 and RANK == 6:
            print("warning: slow read from data/shard-0006.bin", file=sys.stderr)
        if RANK == 0 and step % 5 == 0:
            print(
                f"\r{100 * step // STEPS:3}%|{'█' * (24 * step // STEPS):24}| {step}/{STEPS}", end="", file=sys.stderr
            )
        time.sleep(0.08)


main()
