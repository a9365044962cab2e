"""Reports what a rank was given: on stdout, or in dumps/ if that exists, since other launchers tear long lines."""

import json
import os
import socket
import sys

files = {}
for name in ("MLX_HOSTFILE", "MLX_IBV_DEVICES"):
    if name in os.environ:
        with open(os.environ[name]) as file:
            files[name] = json.load(file)
report = {
    "host": socket.gethostname(),
    "argv": sys.argv[1:],
    "cwd": os.getcwd(),
    "env": dict(os.environ),
    "files": files,
}
if "dumps" in os.listdir():
    with open(f"dumps/{report['host']}-{os.getpid()}.json", "w") as file:
        json.dump(report, file)
else:
    print(json.dumps(report))
