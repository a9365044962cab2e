"""One srun step a node, inside an allocation. No ssh is needed between the nodes."""

from __future__ import annotations

import asyncio
import os
import re
from collections.abc import Sequence

from clusterdash.hosts import slurm
from clusterdash.hosts.model import Host
from clusterdash.transports.base import Connection, ProcessConnection, Refusal, Refused, Transport, last_lines

_STEP = ("--overlap", "--whole", "--nodes=1", "--ntasks=1", "--cpu-bind=none", "--mpi=none", "--kill-on-bad-exit=0")
# srun would take these as options, and label our frames or cut the step down to one task's share.
_NOT_FOR_OUR_STEP = (
    *("SLURM_LABELIO", "SLURM_UNBUFFEREDIO", "SLURM_NTASKS", "SLURM_NPROCS", "SLURM_CPUS_PER_", "SLURM_GPUS"),
    *("SLURM_TRES_PER_TASK", "SLURM_TRES_BIND", "SLURM_GPU_BIND", "SLURM_CPU_BIND", "SLURM_STDIN", "SLURM_STDOUT"),
    *("SLURM_STDERR", "SLURM_HOSTFILE", "SLURM_DISTRIBUTION", "SLURM_EXACT", "SLURM_EXCLUSIVE", "SRUN_"),
    *("SLURM_MEM_PER_GPU", "SLURM_GRES", "SLURM_PTY_", "SLURM_STEP_GPUS"),
)
_VISIBLE = ("CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL")
# Slurm unsets these, which shows all GPUs where no cgroup hides them. It does set them for a shard of a GPU.
_HIDE_GPUS = (
    '[ "$CUDA_VISIBLE_DEVICES$ROCR_VISIBLE_DEVICES" ] || export CUDA_VISIBLE_DEVICES= ROCR_VISIBLE_DEVICES=; exec "$@"'
)
_Shares = tuple[dict[str, list[str]], set[str]]  # each node's step options; the nodes whose GPUs are all other jobs'


class Slurm(Transport):
    signals_every_process = True
    _asking: asyncio.Future[_Shares] | None = None

    async def open(self, host: Host, argv: Sequence[str], fresh: bool = False) -> Connection:
        env = {name: value for name, value in os.environ.items() if not name.startswith(_NOT_FOR_OUR_STEP)}
        step = [f"--jobid={self.settings.slurm_job}", "--job-name=clusterdash", *_STEP, f"--nodelist={host.name}"]
        # A step that names nothing inherits the job's request, which may be one task's or all nodes' together.
        gpus, others_only = await self._gpu_options()
        if gpus:
            step += gpus.get(host.name, ())
            env = {name: value for name, value in env.items() if name not in _VISIBLE}  # those are of our own node
        if host.name in others_only:
            argv = ["/bin/sh", "-c", _HIDE_GPUS, "sh", *argv]
        connection = ProcessConnection(["srun", *step, "--export=ALL", *argv], env)
        connection.kills = False  # killing srun would end the step, and the ranks with it
        self.lingering.append(connection)
        return connection

    async def _gpu_options(self) -> _Shares:
        """All hosts share one request."""
        self._asking = self._asking or asyncio.ensure_future(asyncio.to_thread(self._ask))
        try:
            return await asyncio.shield(self._asking)
        except slurm.SlurmError as error:
            self._asking = None
            raise Refused(self.explain(Host(""), str(error))) from None

    def _ask(self) -> _Shares:
        options = slurm.step_options(str(self.settings.slurm_job), self.settings.connect_timeout)
        given = {node for node, words in options.items() if "gpu" in "".join(words)}
        has_all = options and len(given) == len(options)
        return options, set() if has_all else slurm.nodes_with_gpus(self.settings.connect_timeout) - given

    def explain(self, host: Host, complaint: str) -> Refusal:
        if re.search(r"has expired|Invalid job id|already completing or completed", complaint):
            return Refusal(f"Slurm job {self.settings.slurm_job} has ended", final=True, gone=True)
        complaint = complaint.replace("srun: cluster configuration lacks support for cpu binding", "")
        return Refusal(last_lines(complaint) or "srun ended at once", "Check that the node is in this allocation")


TRANSPORT = Slurm
