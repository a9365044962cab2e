"""Any command that runs an argv elsewhere, such as `kubectl exec -i {host} --` or `docker exec -i {host}`."""

from __future__ import annotations

import shlex
from collections.abc import Sequence

from clusterdash.hosts.model import Host
from clusterdash.transports.base import Connection, ProcessConnection, Refusal, Transport, last_lines


class Command(Transport):
    async def open(self, host: Host, argv: Sequence[str], fresh: bool = False) -> Connection:
        words = [word.replace("{host}", host.name) for word in shlex.split(str(self.settings.transport))]
        return ProcessConnection([*words, *argv])

    def explain(self, host: Host, complaint: str) -> Refusal:
        return Refusal(
            last_lines(complaint) or "the command ended at once",
            "Check --hosts and the --transport command, which must pass on stdin (-i) with no terminal",
        )


TRANSPORT = Command
