"""What keeps a job from starting, for all hosts in one message."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from clusterdash.hosts.names import fold
from clusterdash.job.model import Job


def missing_things(job: Job, missing: Sequence[str]) -> list[str]:
    """What an agent did not find, in words, each with its remedy."""
    word, cwd = job.command[0], job.cwd
    texts = {
        "python": f"there is no interpreter {job.python}. Name one that is there with --python",
        "cwd": f"there is no directory {cwd}. Send yours with --sync, or name another with --cwd",
        "script": f"there is no script {word} in {cwd}. Check its name and --cwd, or send it with --sync",
        "program": f"there is no program {word}. Check its name, or give its whole path",
        "mode": f"{word} is not executable or not on PATH. Run `chmod +x` on it, and start its name with ./",
    }
    return [texts[kind] for kind in missing]


def summarise(problems: Mapping[str, Sequence[str]]) -> str:
    """Hosts with the same problem share a line."""
    hosts_by_problem: dict[str, list[str]] = {}
    for host, found in problems.items():
        for problem in found:
            hosts_by_problem.setdefault(problem, []).append(host)
    lines = [f"  {fold(hosts)}: {problem.rstrip('.')}" for problem, hosts in hosts_by_problem.items()]
    return "\n".join(["no rank was started:", *(line if line[-1] == "?" else line + "." for line in lines)])
