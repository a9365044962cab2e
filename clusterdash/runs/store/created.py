"""A run's first event."""

from __future__ import annotations

import os

from clusterdash.hosts.model import labels
from clusterdash.job import private_part
from clusterdash.job.model import Job
from clusterdash.job.secrets import public_part
from clusterdash.runs import events
from clusterdash.runs.directory import Run


def created(run: Run, job: Job) -> events.Created:
    return events.Created(
        format=events.FORMAT,
        id=os.path.basename(run.path),
        machine=os.uname().nodename,
        job=public_part(job),
        hosts=[] if job.rdzv_endpoint else labels(job.hosts),  # among other launchers, names have to be claimed
        token=os.urandom(8).hex(),
        digest=private_part.digest(private_part.of(job)),
    )
