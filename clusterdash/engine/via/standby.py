"""What an engine under --via does so that another can take over: it spreads its event log, and then steps down."""

from __future__ import annotations

import asyncio
import contextlib
import os
import shutil
from typing import NoReturn

from clusterdash.engine.journal import Journal
from clusterdash.engine.supervisor import Supervisor
from clusterdash.engine.via import listeners, takeover
from clusterdash.job.connection import via_host
from clusterdash.runs import events
from clusterdash.runs.directory import EVENTS
from clusterdash.runs.state import RunState
from clusterdash.tasks import cancel, spawn
from clusterdash.transports.base import Refused
from clusterdash.transports.listener import Listener

_COPIES = 3  # so that the loss of our own host and of another leaves one
_AGAIN = 2.0
_PATIENCE, _DOUBTFUL = 10.0, 1.0  # with a listener; and with one on a host that has stopped answering
_TELL_EVERY, _LAST_TRY = 30.0, 3.0


async def supervise(journal: Journal, supervisor: Supervisor) -> events.Finished:
    """Run the job to its end, and see the listeners go."""
    settings = supervisor.hosts.fleet.settings
    if not settings.listeners:
        return await _after_takeover(journal.state, supervisor)
    state, transport = journal.state, Listener(settings)
    outcome = await _unless_taken_over(journal, supervisor, transport)
    patience = {name: _DOUBTFUL if name in outcome.unconfirmed else _PATIENCE for name in state.hosts}
    gone = await asyncio.gather(*(transport.dismiss(state.listed(name), patience[name]) for name in patience))
    if transport.listeners.taker:  # whose business they are now
        return outcome
    left = [name for name, is_gone in zip(patience, gone, strict=True) if name in outcome.unconfirmed or not is_gone]
    return outcome._replace(unconfirmed=left)


async def _unless_taken_over(journal: Journal, supervisor: Supervisor, transport: Listener) -> events.Finished:
    running, links = asyncio.ensure_future(supervisor.run()), supervisor.hosts.fleet.links.values()
    copying = [spawn(_keep_a_copy(journal, transport, place)) for place in range(_COPIES)]
    try:
        while not running.done():
            if taker := transport.listeners.taker:
                said = f"this host was out of reach, so {takeover.machine_of(taker)} took the run over"
                return events.Finished("stopped", 1, said)
            if journal.run.whereabouts() != "in place":
                _leave_to_a_mirror(journal.state, transport)
            if min((link.silence for link in links), default=0) > listeners.WEEKEND:
                return events.Finished("failed", 1, "no host has answered for three days")
            await asyncio.wait([running], timeout=0.2)
        return running.result()
    finally:
        await cancel(*copying, running)


def _leave_to_a_mirror(state: RunState, transport: Listener) -> NoReturn:
    """Without the run directory, no command could find this engine. The ranks go on."""
    assert state.engine
    for ours in (os.path.dirname(state.engine.socket), transport.listeners.path):
        shutil.rmtree(ours, ignore_errors=True)
    os._exit(1)


async def _after_takeover(state: RunState, supervisor: Supervisor) -> events.Finished:
    async def keep_telling() -> None:
        while await takeover.tell_the_old_host(state, settings, None) == "out of reach":
            await asyncio.sleep(_TELL_EVERY)

    settings = supervisor.hosts.fleet.settings
    telling = spawn(keep_telling())
    outcome = await supervisor.run()
    await cancel(telling)
    last_try = spawn(takeover.tell_the_old_host(state, settings, None))
    await listeners.sweep(settings, state.id, map(state.listed, state.hosts_in("ready")), None)
    await asyncio.wait([last_try], timeout=_LAST_TRY)
    told = last_try.done() and last_try.result() == "told"
    await cancel(last_try)
    doubtful = [*outcome.unconfirmed, *state.hosts_in("lost", "failed"), *[via_host(state.job).name] * (not told)]
    return outcome._replace(unconfirmed=list(dict.fromkeys(doubtful)))


async def _keep_a_copy(journal: Journal, transport: Listener, place: int) -> None:
    """On the host in that `place` among those that answer."""

    def chosen() -> str | None:
        return next(iter(journal.state.hosts_in("ready")[place:]), None)

    loop, changed = asyncio.get_running_loop(), journal.subscribe()
    with open(journal.run.open(EVENTS), "rb") as log:
        while True:
            await journal.until(chosen)
            name = chosen()
            found = transport.listeners.find(journal.state.listed(name)) if name else None
            with contextlib.suppress(Refused, OSError, ValueError, asyncio.TimeoutError):
                assert found
                connection = await transport.call(found["address"], {"type": "events"})
                with connection.socket as sock:
                    sock.setblocking(False)
                    log.seek(int(await asyncio.wait_for(loop.sock_recv(sock, 32), _PATIENCE)))
                    while chosen() == name:
                        changed.clear()
                        if log.tell() < os.fstat(log.fileno()).st_size:
                            await asyncio.wait_for(loop.sock_sendall(sock, log.read()), _PATIENCE)
                        await changed.wait()
                continue
            await asyncio.sleep(_AGAIN)
