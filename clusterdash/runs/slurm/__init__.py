"""A run inside a Slurm job. Its engine is in the job too, so nothing has to stay alive on a login node.

`submit` hands it to sbatch, and `batch` is what the job runs. While there is no engine, whoever looks at the run writes
down what Slurm says of the job (`record`). `line` stands in for the engine on machines outside the job.
"""

from __future__ import annotations

from collections.abc import Iterable

from clusterdash.runs import directory


def bring_up_to_date(paths: Iterable[str]) -> None:
    """Those of the runs that are live in a Slurm job. With none, nothing more is loaded. Raises SlurmError."""
    if live := [path for path in paths if not directory.has_finished(path) and directory.is_in_slurm(path)]:
        from clusterdash.runs.slurm import record

        record.update(live)
