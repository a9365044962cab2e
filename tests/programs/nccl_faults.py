"""nccl_faults.py FAULT: DDP over NCCL, in which rank 1 meets FAULT at step 5 of the first round.

All ranks share the first GPU. NCCL allows that only between hosts, so each rank claims to be one.
"""

import datetime
import os
import signal
import sys
import time

fault, rank = sys.argv[1], int(os.environ["RANK"])
if os.environ.get("TORCHELASTIC_RESTART_COUNT", "0") != "0":
    fault = "none"
os.environ["NCCL_HOSTID"] = "same" if fault == "duplicate" else f"host{rank}"
if rank == 1 and fault == "no-gpu":
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
if rank == 1 and fault == "interface":
    os.environ["NCCL_SOCKET_IFNAME"] = "absent0"

import torch  # noqa: E402
import torch.distributed as dist  # noqa: E402


def load_batch(step):
    tokens = torch.randint(16, (32,), device="cuda")
    if rank == 1 and fault == "slow":
        time.sleep(0.2)
    if rank != 1 or step != 5:
        return tokens
    if fault == "memory":
        torch.empty(1 << 40, device="cuda")
    elif fault == "assert":
        tokens += 1000
    elif fault == "illegal-access":
        nowhere = torch._C._construct_storage_from_data_pointer(1 << 12, tokens.device, 1 << 10)
        tokens += torch.empty(0, dtype=tokens.dtype, device="cuda").set_(nowhere, 0, (32,), (1,))
    elif fault == "exception":
        raise KeyError("completion")
    elif fault == "hang":
        time.sleep(600)
    elif fault == "early-exit":
        os._exit(0)
    elif fault.startswith("SIG"):
        signal.raise_signal(signal.Signals[fault])
    return tokens


torch.cuda.set_device(64 if rank == 1 and fault == "ordinal" else 0)
dist.init_process_group("nccl", timeout=datetime.timedelta(seconds=float(os.environ.get("NCCL_SECONDS", 600))))
model = torch.nn.Sequential(torch.nn.Embedding(16, 8), torch.nn.Linear(8, 1)).cuda()
model = torch.nn.parallel.DistributedDataParallel(model)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for step in range(10**9 if fault == "slow" else 10):
    loss = model(load_batch(step)).pow(2).mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(f"step {step} loss {loss.item():.4f}", flush=True)
total = torch.tensor(rank + 1, device="cuda")
dist.all_reduce(total)
print(f"sum={total.item()}")
dist.destroy_process_group()
