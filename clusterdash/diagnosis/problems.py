"""What keeps a job from starting, for all hosts in one message."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from clusterdash.errors import ClusterdashError, InputError
from clusterdash.hosts.names import fold
from clusterdash.job.model import Job

if TYPE_CHECKING:
    from clusterdash.protocol.facts import Missing


class Several(ClusterdashError):
    """All that is wrong on one host."""

    def __init__(self, parts: Sequence[ClusterdashError]) -> None:
        super().__init__("; ".join(map(str, parts)))
        self._parts, self.exit_status = parts, min(part.exit_status for part in parts)

    @property
    def parts(self) -> Sequence[ClusterdashError]:
        return self._parts


class Obstacle(ClusterdashError):
    """What keeps some hosts from taking part. Hosts with the same problem share a line."""

    def __init__(self, by_host: Mapping[str, ClusterdashError], also_suspect: Iterable[str] = ()) -> None:
        hosts_by_problem: dict[str, list[str]] = {}
        for host, error in by_host.items():
            for part in error.parts:
                hosts_by_problem.setdefault(str(part), []).append(host)
        lines = [f"  {fold(hosts)}: {problem.rstrip('.')}" for problem, hosts in hosts_by_problem.items()]
        super().__init__("\n".join(["no rank was started:", *(line + "." * (line[-1] != "?") for line in lines)]))
        self.by_host, self.suspects = by_host, [*by_host, *also_suspect]
        self.exit_status = min(error.exit_status for error in by_host.values())


def missing_things(job: Job, missing: Sequence[Missing]) -> Several:
    """What an agent did not find."""
    word, cwd = "".join(job.command[:1]), job.cwd
    texts: dict[Missing, tuple[str, str]] = {
        "python": (f"there is no interpreter {job.python}", "Name one that is there with --python"),
        "cwd": (f"there is no directory {cwd}", "Send yours with --sync, or name another with --cwd"),
        "script": (f"there is no script {word} in {cwd}", "Check its name and --cwd, or send it with --sync"),
        "program": (f"there is no program {word}", "Check its name, or give its whole path"),
        "mode": (f"{word} is not executable or not on PATH", "Run `chmod +x` on it, and start its name with ./"),
    }
    if job.pods and not job.sync:
        texts["script"] = texts["script"][0], "Put it on the volume, or leave out --cwd to send this directory"
    if job.image and not job.pods:
        texts["python"] = (
            texts["python"][0],
            "Check --python. For a link, --mount every folder on its way",
        )
    return Several([InputError(*texts[kind]) for kind in missing])
