"""A few DeepSpeed steps on the CPU."""

import argparse
import os

import deepspeed
import torch

parser = argparse.ArgumentParser()
parser.add_argument("--local_rank", type=int, required=True)
args = parser.parse_args()
model = torch.nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
deepspeed.init_distributed("gloo")
engine, *_ = deepspeed.initialize(args, model, optimizer, config={"train_micro_batch_size_per_gpu": 32})
torch.manual_seed(engine.global_rank)
for _ in range(60):
    inputs = torch.randn(32, 4)
    engine.backward(((engine(inputs) - inputs.sum(1, keepdim=True)) ** 2).mean())
    engine.step()
total = torch.tensor(engine.global_rank + 1)
torch.distributed.all_reduce(total)
print(f"sum={total.item()} weights={[round(w, 2) for w in model.weight[0].tolist()]}")
os._exit(0)  # gloo's threads now and then abort an interpreter that is shutting down
