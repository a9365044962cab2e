"""The part of a job that may hold secrets. It is never written down: agents keep it for a resumed engine."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Iterable

from clusterdash.engine.link import Link
from clusterdash.errors import ClusterdashError
from clusterdash.job.model import Job
from clusterdash.job.secrets import PRIVATE_FIELDS
from clusterdash.runs import events


def make(job: Job) -> str:
    # Salted, so that its digest in the run directory gives no way to guess a password.
    return json.dumps([os.urandom(16).hex(), {name: getattr(job, name) for name in PRIVATE_FIELDS}])


def digest(keepsake: str) -> str:
    return hashlib.sha256(keepsake.encode()).hexdigest()


def recover(created: events.Created, links: Iterable[Link]) -> tuple[Job, str]:
    """The whole job again. The digest keeps one host from changing what runs on the others."""
    for link in links:
        keepsake = str(link.welcome.get("keepsake"))
        if digest(keepsake) == created.digest:
            return Job.from_json({**created.job, **json.loads(keepsake)[1]}), keepsake
    raise ClusterdashError("no agent has the job's command and variables any more. Launch the job again.")
