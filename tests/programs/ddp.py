"""An ordinary DDP script that knows nothing of clusterdash."""

import os
import socket

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

dist.init_process_group("gloo")
rank = dist.get_rank()
torch.manual_seed(rank)
model = DistributedDataParallel(torch.nn.Linear(4, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for _ in range(60):
    inputs = torch.randn(32, 4)
    loss = ((model(inputs) - inputs.sum(1, keepdim=True)) ** 2).mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
total = torch.tensor(rank + 1)
dist.all_reduce(total)
print(f"{socket.gethostname()} sum={total.item()} weights={[round(w, 2) for w in model.module.weight[0].tolist()]}")
dist.destroy_process_group()
os._exit(0)  # gloo's threads now and then abort an interpreter that is shutting down
