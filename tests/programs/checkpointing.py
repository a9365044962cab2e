"""DDP training that saves and resumes. It goes as far as the file `until` says, and ends at step 60."""

import hashlib
import os
import pathlib
import time

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

dist.init_process_group("gloo")
rank, size = dist.get_rank(), dist.get_world_size()
torch.manual_seed(0)
model = DistributedDataParallel(torch.nn.Linear(8, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
step = 0
if os.path.exists("checkpoint"):
    step, weights, momentum = torch.load("checkpoint")
    model.load_state_dict(weights)
    optimizer.load_state_dict(momentum)
print(f"resumed at {step} with {size}")
beat = 0
while step < 60:
    allowed = torch.tensor(int(pathlib.Path("until").read_text() or 0))
    dist.all_reduce(allowed, dist.ReduceOp.MIN)
    print(f"beat {beat}")
    beat += 1
    time.sleep(0.02)
    if step < allowed:
        inputs = torch.randn(16, 8, generator=torch.Generator().manual_seed(step * size + rank))
        optimizer.zero_grad()
        ((model(inputs) - inputs.sum(1, keepdim=True)) ** 2).mean().backward()
        optimizer.step()
        step += 1
        if step % 4 == 0 and rank == 0:
            torch.save((step, model.state_dict(), optimizer.state_dict()), "checkpoint.new")
            os.replace("checkpoint.new", "checkpoint")
        print(f"step {step} done")
print("weights", hashlib.sha256(model.module.weight.detach().numpy().tobytes()).hexdigest())
dist.destroy_process_group()
os._exit(0)  # gloo's threads now and then abort an interpreter that is shutting down
