"""An all-reduce of rank + 1. It starts in half the time of ddp.py, since DDP imports torch's compiler."""

import os
import socket

import torch
import torch.distributed as dist

dist.init_process_group("gloo")
dist.all_reduce(total := torch.tensor(dist.get_rank() + 1))
print(f"{socket.gethostname()} sum={total.item()} over {dist.get_world_size()} ranks", flush=True)
dist.destroy_process_group()
os._exit(0)  # gloo's threads now and then abort an interpreter that is shutting down
