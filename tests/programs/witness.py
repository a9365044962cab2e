"""The ranks of a chaos run. They really all-reduce.

On the side they note what they were given, what they print and when they were alive.
"""

import json
import os
import socket
import sys
import time

rank, size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
attempt = os.path.basename(os.environ["TORCHELASTIC_ERROR_FILE"]).partition("-")[0]
me = f"{attempt}-{rank}-{socket.gethostname()}"
with open(f"given/{me}", "w") as given:
    env = {name: os.environ.get(name) for name in ("LR", "API_TOKEN", "NCCL_DEBUG")}
    given.write(json.dumps({"env": env, "argv": sys.argv[1:]}))
notes = os.open(f"notes/{me}", os.O_WRONLY | os.O_CREAT | os.O_APPEND)


def say(text):
    line = f"{time.time():.4f} {text}\n".encode()
    os.write(notes, line)
    os.write(1, line)


def dial():
    for _ in range(3000):
        try:
            return socket.create_connection((os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])), 60)
        except OSError:
            time.sleep(0.02)
    raise TimeoutError


def receive(peer):
    while True:
        try:
            if data := peer.recv(1):
                return data
            raise ConnectionError("Connection closed by peer")
        except socket.timeout:
            say("waiting")  # a blocked rank is still a live one


say("up")
if rank:
    peers = [dial()]
else:
    with socket.create_server(("", int(os.environ["MASTER_PORT"]))) as server:
        peers = [server.accept()[0] for _ in range(size - 1)]
for peer in peers:
    peer.settimeout(0.1)
finished = False
while not finished:
    if rank:
        peers[0].sendall(b"1")
        finished = receive(peers[0]) == b"!"
    else:
        assert sum(int(receive(peer)) for peer in peers) == size - 1
        finished = os.path.exists("go")
        for peer in peers:
            peer.sendall(b"!" if finished else b".")
    say("step")
    time.sleep(0.1)
