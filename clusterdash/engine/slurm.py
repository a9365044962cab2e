"""What an engine records of the Slurm job that it runs in."""

from __future__ import annotations

import asyncio
import os
import sys

from clusterdash.engine.journal import Journal
from clusterdash.errors import InputError
from clusterdash.hosts import slurm
from clusterdash.hosts.names import fold
from clusterdash.hosts.read import default_hosts, parse_list
from clusterdash.job.model import Job
from clusterdash.job.slurm import restart_count
from clusterdash.runs import events
from clusterdash.runs.slurm import record
from clusterdash.runs.store.created import created
from clusterdash.transports import is_this_machine


def begin(journal: Journal, job: Job) -> None:
    """Before EngineStarted. Ranks that we reach by ssh do not end with the job, so their run is not tied to it."""
    state, node = journal.state, os.environ.get("SLURMD_NODENAME", "")
    if not job.slurm_job or not (job.transport == "slurm" or (node and all(map(is_this_machine, job.hosts)))):
        return
    cluster, restarts = os.environ.get("SLURM_CLUSTER_NAME", ""), restart_count(os.environ)
    now = events.SlurmJob(job.slurm_job, cluster, bool(node), restarts, node, sys.executable)
    if state.slurm and (state.slurm.restarts != restarts or not state.slurm.node) and node:
        first = created(journal.run, job)
        for event in (*record.close_round(state), events.Allocated(first.job, first.hosts, first.token, first.digest)):
            journal.record(event)
    if now != state.slurm:
        journal.record(now)


def check_allocated(added: str) -> None:
    """Raises InputError if that list names a node which the job does not have."""
    allocated = [host.name for host in default_hosts(os.environ).hosts]
    if others := [host.name for host in parse_list(added, "--add").hosts if host.name not in allocated]:
        raise InputError(f"this Slurm job has only {fold(allocated)}, so {fold(others)} cannot be added.")


async def end(journal: Journal, outcome: events.Finished) -> events.Finished:
    """Ranks that Slurm has signalled may seem to fail or to succeed, so it is asked. The run may be left pending."""
    state, job = journal.state, journal.state.slurm
    assert job
    if state.job.submits:  # Slurm clears the nodes as soon as we exit
        outcome = outcome._replace(unconfirmed=())
    try:
        listing = (await asyncio.to_thread(slurm.look_up, [job.id]))[job.id]
    except slurm.SlurmError:
        return outcome
    is_ending = listing.has_ended or listing.state == "COMPLETING"
    requeued = listing.waits or listing.restarts > job.restarts
    # During a pre-emption's grace time the job still runs, and only later is it requeued or not.
    if job.inside and record.can_go_on(state) and (requeued or (listing.preempted and not listing.has_ended)):
        journal.record(job._replace(pending=True, reason="Requeued" if requeued else record.PREEMPTED))
        return events.Finished("stopped", 1, f"Slurm has taken the nodes of job {job.id} back")
    return record.ending(state, listing) if is_ending or requeued else outcome
