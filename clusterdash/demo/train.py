"""Data-parallel training with nothing but the standard library.

A small network learns to tell the inside of a ring from the outside. Each rank has its own share of the
data, gradients are averaged over sockets at every step, and so all ranks end with the same weights.
Part of the way through, the last rank kills itself; the next round goes on from the last checkpoint.
"""

import hashlib
import math
import os
import random
import signal
import socket
import sys
import time
from array import array

HIDDEN, BATCH, STEPS, FATAL_STEP, LEARNING_RATE = 12, 32, 300, 115, 0.8
RANK, WORLD_SIZE = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
RESTARTS, MAY_RESTART = int(os.environ["TORCHELASTIC_RESTART_COUNT"]), os.environ["TORCHELASTIC_MAX_RESTARTS"] != "0"
# Beside the error file is a directory that outlasts a round and is removed with the run.
CHECKPOINT = os.path.join(os.path.dirname(os.environ["TORCHELASTIC_ERROR_FILE"]), "demo-checkpoint")
STEP_TIME = float(os.environ.get("DEMO_STEP_TIME", "0.04"))  # slow enough to watch


class Group:
    """An all-reduce through rank 0."""

    def __init__(self) -> None:
        master = os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])
        if RANK == 0:
            with socket.create_server(master, family=socket.AF_INET6 if ":" in master[0] else socket.AF_INET) as server:
                peers = [server.accept()[0] for _ in range(WORLD_SIZE - 1)]
        else:
            peers = [self._dial(master)]
        self._peers = [peer.makefile("rwb") for peer in peers]

    @staticmethod
    def _dial(master: tuple[str, int]) -> socket.socket:
        for _ in range(600):
            try:
                return socket.create_connection(master)
            except ConnectionRefusedError:
                time.sleep(0.05)
        raise TimeoutError("rank 0 never listened")

    def average(self, values: list[float]) -> list[float]:
        if RANK:
            self._send(values)
            return self._receive(len(values))[0]
        mean = [math.fsum(column) / WORLD_SIZE for column in zip(values, *self._receive(len(values)))]  # noqa: B905
        self._send(mean)
        return mean

    def broadcast(self, values: list[float]) -> list[float]:
        if RANK:
            return self._receive(len(values))[0]
        self._send(values)
        return values

    def _send(self, values: list[float]) -> None:
        for peer in self._peers:
            peer.write(array("d", values).tobytes())
            peer.flush()

    def _receive(self, length: int) -> list[list[float]]:
        received = [peer.read(8 * length) for peer in self._peers]
        if any(len(data) < 8 * length for data in received):
            raise ConnectionError("Connection closed by peer")
        return [list(array("d", data)) for data in received]


def gradient(weights: list[float], step: int) -> tuple[list[float], float, float]:
    """On this rank's batch: the gradient, the loss and the accuracy. Each hidden unit has four weights."""
    data = random.Random(step * WORLD_SIZE + RANK)
    slopes, loss, right = [0.0] * len(weights), 0.0, 0
    units = range(0, 4 * HIDDEN, 4)
    for _ in range(BATCH):
        x, y = data.uniform(-2, 2), data.uniform(-2, 2)
        inside = x * x + y * y < 2.5
        hidden = [math.tanh(weights[i] * x + weights[i + 1] * y + weights[i + 2]) for i in units]
        score = weights[-1] + sum(weights[i + 3] * hidden[i // 4] for i in units)
        chance = 1 / (1 + math.exp(-score))
        loss -= math.log(max(chance if inside else 1 - chance, 1e-12))
        right += (chance > 0.5) == inside
        error = (chance - inside) / BATCH
        slopes[-1] += error
        for i in units:
            back = error * weights[i + 3] * (1 - hidden[i // 4] ** 2)
            for offset, slope in enumerate((back * x, back * y, back, error * hidden[i // 4])):
                slopes[i + offset] += slope
    return slopes, loss / BATCH, right / BATCH


def main() -> None:
    print(f"rank {RANK} of {WORLD_SIZE} on {socket.gethostname()}, pid {os.getpid()}")
    group = Group()
    start = random.Random(0)
    weights = [start.gauss(0, 0.5) for _ in range(4 * HIDDEN + 1)]
    first = 1
    if RANK == 0 and os.path.exists(CHECKPOINT):
        with open(CHECKPOINT, "rb") as file:
            *weights, saved_at = array("d", file.read())
        first = int(saved_at) + 1
        print(f"resuming from the checkpoint of step {first - 1}")
    *weights, start_at = group.broadcast([*weights, first])
    for step in range(int(start_at), STEPS + 1):
        if (step, RANK, RESTARTS) == (FATAL_STEP, WORLD_SIZE - 1, 0) and MAY_RESTART:
            print("this rank now dies on purpose, to show a new round forming", file=sys.stderr)
            os.kill(os.getpid(), signal.SIGKILL)
        slopes, loss, accuracy = gradient(weights, step)
        weights = [weight - LEARNING_RATE * slope for weight, slope in zip(weights, group.average(slopes))]  # noqa: B905
        if step % 10 == 0:
            print(f"step {step:3}  loss={loss:.4f}  accuracy={accuracy:.2f}")
        if RANK == 0 and step % 25 == 0:
            with open(CHECKPOINT + ".new", "wb") as draft:
                draft.write(array("d", [*weights, step]).tobytes())
            os.replace(draft.name, CHECKPOINT)
        if RANK == 0:
            done = 20 * step // STEPS
            print(f"\rtraining |{'█' * done}{' ' * (20 - done)}| {step}/{STEPS}", end="", file=sys.stderr)
        time.sleep(STEP_TIME)
    if RANK == 0:
        print(file=sys.stderr)
    print(f"done: weights {hashlib.sha256(array('d', weights).tobytes()).hexdigest()[:12]}")


if __name__ == "__main__":
    main()
