"""Carrying out clients' commands."""

from __future__ import annotations

import os
from collections import deque
from functools import partial
from typing import TYPE_CHECKING, cast

from clusterdash.engine import commands
from clusterdash.engine.clients import Client
from clusterdash.engine.journal import Journal
from clusterdash.engine.supervisor import Supervisor
from clusterdash.errors import ClusterdashError, InputError
from clusterdash.protocol import wire
from clusterdash.runs import events

if TYPE_CHECKING:
    from clusterdash.protocol import control

_PIECES_KNOWN = 1000


class Answers:
    def __init__(self, journal: Journal, supervisor: Supervisor) -> None:
        self._journal, self._supervisor = journal, supervisor
        self._pieces: deque[str | None] = deque(maxlen=_PIECES_KNOWN)

    def left(self, client: Client, was_owner: bool) -> None:
        if was_owner:
            self._supervisor.obey(lambda snapshot: commands.stop(snapshot, "abandoned", None))

    async def take(self, client: Client, command: control.Command) -> None:
        """A command that fails gets a refusal, and the run goes on."""
        answer: control.Answer = {"type": "answer", "refusal": None}
        try:
            if command["type"] == "stacks":
                found = await self._supervisor.ranks.stacks()
                client.send(
                    {
                        **answer,
                        "summary": found["summary"],
                        "groups": found["groups"],
                        "stragglers": found["stragglers"],
                    }
                )
                return
            if command["type"] == "sample":
                client.send({**answer, "timing": await self._supervisor.ranks.sample(command["seconds"])})
                return
            await self._carry_out(client, command)
        except ClusterdashError as error:
            answer["refusal"] = str(error)
        except Exception as bug:
            self._supervisor.bugs.in_engine(bug)
            answer["refusal"] = f"that failed because of a bug in clusterdash. See {self._journal.run.engine_log_path}"
        if cast("wire.Message", command).get("wants_answer"):
            client.send(answer)
        elif answer["refusal"]:
            self._journal.record(events.Notice(answer["refusal"]))

    async def _carry_out(self, client: Client, command: control.Command) -> None:
        if command["type"] == "stop":
            self._supervisor.obey(partial(commands.stop, reason=command["reason"], grace=command.get("grace")))
            self._supervisor.hosts.gives_up_output |= bool(self._journal.state.fetching and command.get("drop_output"))
        elif command["type"] == "restart":
            self._supervisor.obey(commands.restart)
        elif command["type"] == "signal":
            self._supervisor.obey(partial(commands.signal, name=command["name"], ranks=command.get("ranks")))
        elif command["type"] == "scale":
            add, remove, nnodes = command.get("add"), command.get("remove") or (), command.get("nnodes")
            if add and self._journal.state.job.transport == "slurm":
                from clusterdash.engine.slurm import check_allocated

                check_allocated(add)
            self._supervisor.obey(partial(commands.scale, add=add, remove=remove, nnodes=nnodes))
        elif command["type"] == "stdin":
            if not (piece := command.get("piece")) or piece not in self._pieces:
                self._pieces.append(piece)
                await self._supervisor.ranks.feed_stdin(command["data"], command["ranks"], command.get("echo", False))
            client.send({"type": "more_stdin"})
        elif command["type"] == "retry":
            os.environ.update(command.get("credentials") or {})
            for link in self._supervisor.hosts.fleet.links.values():
                link.retry()
        elif command["type"] not in ("catch_up", "take_over"):  # meant for the mirror that we were
            remedy = "It is of another version of clusterdash. It can still be stopped"
            raise InputError(f"this run's engine does not know the command {command['type']!r}", remedy)
