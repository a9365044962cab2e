"""Naming the user's variables that some ranks will not have. Pure."""

from __future__ import annotations

from collections.abc import Mapping

from clusterdash.engine.membership.inspection import Inspection
from clusterdash.fleet.link import Link
from clusterdash.hosts.names import fold
from clusterdash.job import environment
from clusterdash.job.model import Job
from clusterdash.system.environment import checksums


def differences(
    job: Job, environ: Mapping[str, str], links: Mapping[str, Link], inspections: Mapping[str, Inspection]
) -> list[str]:
    """One remark, or none."""
    here = [name for name, link in links.items() if link.transport.is_local and not job.image]
    users = dict.fromkeys(job.left_behind, 0) if job.via else checksums(environ)
    ours = inspections[here[0]].paths["variables"] if here else users
    given = {*job.env, *job.forwarded, *dict(job.env_templates)}
    missed = {
        name: environment.missed(ours, found.paths["variables"], bool(here)) - given
        for name, found in inspections.items()
        if name not in here
    }
    if not (names := sorted(set().union(*missed.values()))):
        return []
    hosts, listed = fold(name for name in missed if missed[name]), " ".join(names)
    problem = f"ranks on {hosts} differ from those on {fold(here)} in" if here else f"ranks on {hosts} do not get your"
    return [f"{problem} {listed}. To pass one on: --env {names[0]}"]
