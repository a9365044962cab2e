"""Counts until the file `go` appears. Its ranks do not talk, so only the launcher can notice a fault."""

import os
import socket
import time

print(f"up on {socket.gethostname()} size {os.environ['WORLD_SIZE']}")
beat = 0
while not os.path.exists("go"):
    print(f"beat {beat}")
    beat += 1
    time.sleep(0.05)
print(f"end {beat}")
