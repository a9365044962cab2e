"""The part of a job that may hold secrets. It is never written down: agents keep it for a resumed engine."""

from __future__ import annotations

import hashlib
import json

from clusterdash.job.model import Job
from clusterdash.job.secrets import PRIVATE_FIELDS
from clusterdash.runs import events


def make(job: Job) -> str:
    return json.dumps({name: getattr(job, name) for name in PRIVATE_FIELDS})


def digest(keepsake: str) -> str:
    return hashlib.sha256(keepsake.encode()).hexdigest()


class Altered(Exception):
    """An agent has no keepsake, or not the one that it was given."""


def recover(created: events.Created, keepsake: str) -> tuple[Job, str]:
    """The whole job again. The digest keeps one host from changing what runs on the others."""
    if digest(keepsake) != created.digest:
        raise Altered
    return Job.from_json({**created.job, **json.loads(keepsake)}), keepsake
