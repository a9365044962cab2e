"""via.json, which marks a run directory as the mirror of one on another host."""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Mapping, Sequence
from typing import Any

from clusterdash.hosts.connection import ConnectionSettings
from clusterdash.hosts.model import Host
from clusterdash.job.connection import connection_settings
from clusterdash.runs.directory import MIRROR, Run
from clusterdash.tuples import NamedTuple


class Source(NamedTuple):
    host: Host
    connection: ConnectionSettings  # by which this machine logs in, there and to the job's hosts
    socket: str = ""  # of the last process that kept the mirror up to date
    missing: Sequence[Sequence[int]] = ()  # ranges of output.index that were passed over, and hold zeros so far
    complete: bool = False  # the run has ended, and all of it is here


def source_of(run_path: str) -> Source | None:
    with contextlib.suppress(OSError, ValueError), open(os.path.join(run_path, MIRROR), "rb") as file:
        fields = json.load(file)
        connection = ConnectionSettings(**_known(ConnectionSettings._fields, fields["connection"]))
        return Source(
            **{**_known(Source._fields, fields), "host": Host.from_json(fields["host"]), "connection": connection}
        )
    return None


def connection_for(run: Run) -> ConnectionSettings:
    """How this machine logs in to the run's hosts."""
    settings = connection_settings(run.state.job)._replace(run_token=run.state.created.token)
    return source.connection._replace(ssh_key=settings.ssh_key) if (source := source_of(run.path)) else settings


def save(run_path: str, source: Source) -> None:
    connection = source.connection._replace(ssh_key=None)._asdict()
    path = os.path.join(run_path, MIRROR)
    with open(f"{path}.new", "w") as file:
        json.dump({**source._asdict(), "host": source.host._asdict(), "connection": connection}, file)
    os.replace(f"{path}.new", path)


def _known(names: Sequence[str], fields: Mapping[str, Any]) -> dict[str, Any]:
    return {name: fields[name] for name in names if name in fields}
