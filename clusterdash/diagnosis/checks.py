"""What `doctor` makes of the hosts' answers. Equal answers fold, so that only the odd host stands out."""

from __future__ import annotations

import statistics
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Final, Literal

from clusterdash.diagnosis.gpus import GPUS_TAKEN, who_holds
from clusterdash.hosts.names import fold
from clusterdash.text import count, size
from clusterdash.tuples import NamedTuple

if TYPE_CHECKING:
    from clusterdash.protocol.facts import Checkup, Gpus

Level = Literal["ok", "warning", "error"]
OK: Final = "ok"
WARNING: Final = "warning"
ERROR: Final = "error"
_FRAMEWORKS = {"torch": "torch", "deepspeed": "deepspeed", "horovod": "horovod"}
_MLX_BACKENDS = ("ring", "nccl", "jaccl", "jaccl-ring")
_SMALL_SHM, _LOW_DISK, _FEW_FILES, _MAX_SKEW = 1 << 30, 2 << 30, 1024, 2.0


class Examined(NamedTuple):
    """What `doctor` has learnt of one host."""

    checkup: Checkup
    versions: Mapping[str, str]
    skew: float  # of its clock from ours
    gpus: Gpus
    ranks: int | None  # None under --gpus, or if the job was not found
    needs_gpus: bool
    needs_free_gpus: bool  # a launch would be refused for a busy one


Answers = Mapping[str, Examined]  # by host


class Finding(NamedTuple):
    check: str
    level: Level
    hosts: Sequence[str]
    text: str
    remedy: str = ""


def merged(findings: Iterator[Finding] | Sequence[Finding]) -> list[Finding]:
    together: dict[tuple[str, Level, str, str], list[str]] = {}
    for finding in findings:
        together.setdefault((finding.check, finding.level, finding.text, finding.remedy), []).extend(finding.hosts)
    order = list(dict.fromkeys(key[0] for key in together))
    found = [Finding(check, level, hosts, text, remedy) for (check, level, text, remedy), hosts in together.items()]
    return sorted(found, key=lambda finding: (order.index(finding.check), finding.level != OK))


def versions(answers: Answers, backend: str, script_uses: Sequence[str]) -> Iterator[Finding]:
    """`script_uses` are the frameworks that the script imports, which every host must then have."""
    needed = {*script_uses, *filter(None, [_FRAMEWORKS.get(backend) if backend != "torch" else None])}
    needed |= {"mlx"} if backend in _MLX_BACKENDS else set()
    names = dict.fromkeys([*(name for answer in answers.values() for name in answer.versions), *needed])
    for name in names:
        found = {host: answer.versions.get(name) for host, answer in answers.items()}
        usual = statistics.mode([version for version in found.values() if version] or [None])
        for host, version in found.items():
            if not version:
                level: Level = ERROR if name in needed else WARNING
                yield Finding(name, level, [host], "not installed", "Install it there, or name another --python")
            elif version != usual:
                level = ERROR if name == "nccl" else WARNING
                yield Finding(name, level, [host], version, f"The others have {usual}. Install the same everywhere")
            else:
                yield Finding(name, OK, [host], version)


def script(answers: Answers) -> Iterator[Finding]:
    digests = {host: answer.checkup["script"] for host, answer in answers.items() if answer.checkup["script"]}
    usual = statistics.mode(digests.values()) if digests else None
    for host, digest in digests.items():
        if digest == usual:
            yield Finding("script", OK, [host], f"sha256 {digest}")
        else:
            yield Finding(
                "script", ERROR, [host], f"differs: sha256 {digest}", "Copy it there again, or launch with --sync"
            )


def gpus(host: str, answer: Examined) -> Iterator[Finding]:
    """Only those that the job would use."""
    used, ranks = answer.gpus["gpus"], answer.ranks
    if not used:
        level: Level = ERROR if answer.gpus["driver_failed"] or answer.needs_gpus else OK
        yield Finding("gpus", level, [host], answer.gpus["note"] or "none that the job would use")
        return
    have = f"{count(len(used), 'GPU')} ({', '.join(dict.fromkeys(gpu['name'] for gpu in used if gpu['name']))})"
    free = sum(not gpu["holder"] and not gpu["fault"] for gpu in used)
    if ranks is None:
        yield Finding("gpus", OK, [host], f"{have}, {free} free")
    elif ranks > len(used):
        yield Finding("gpus", ERROR, [host], f"{have} for {count(ranks, 'rank')}", "Lower its slots")
    elif free == len(used):
        yield Finding("gpus", OK, [host], f"{have} for {count(ranks, 'rank')}")
    for gpu in (gpu for gpu in used if gpu["fault"]):
        text, remedy = f"GPU {gpu['id']}: {gpu['fault']}", "Reboot the host, or --exclude that GPU"
        yield Finding("gpus", WARNING if ranks is None else ERROR, [host], text, remedy)
    if held := who_holds(used):
        yield Finding(
            "gpus", ERROR if answer.needs_free_gpus else WARNING, [host], held, GPUS_TAKEN * answer.needs_free_gpus
        )


def resources(host: str, answer: Examined) -> Iterator[Finding]:
    def check(name: str, short: object, trouble: str, remedy: str, fine: str = "enough") -> Finding:
        return Finding(name, WARNING, [host], trouble, remedy) if short else Finding(name, OK, [host], fine)

    orphans, others = answer.checkup["orphans"], answer.checkup["other_runs"]
    if orphans or not others:
        yield check(
            "leftovers", orphans, ", ".join(orphans[:4]) + " ..." * (len(orphans) > 4), "Kill them by pid", "none"
        )
    if others:
        yield Finding("leftovers", WARNING, [host], f"{count(others, 'other run')} at work", "See clusterdash ls")
    if answer.checkup["kills_at_logout"]:
        remedy = "A dropped connection would end the job. Ask for KillExcludeUsers in /etc/systemd/logind.conf"
        yield Finding("logout", WARNING, [host], "it kills your processes when your login ends", remedy)
    if shm := answer.checkup["shm"]:
        remedy = "Data loaders and NCCL need more: enlarge it (docker run --shm-size), or clear it"
        yield check("/dev/shm", shm[0] < _SMALL_SHM, f"{size(shm[0])} free", remedy)
    if disk := answer.checkup["disk"]:
        yield check("disk", disk[0] < _LOW_DISK, f"{size(disk[0])} free", "Make room for checkpoints")
    memlock, files = answer.checkup["memlock"], answer.checkup["open_files"]
    limited = 0 <= memlock < 1 << 40
    remedy = "RDMA needs `ulimit -l unlimited`: see /etc/security/limits.conf"
    yield check(
        "locked memory",
        limited and answer.checkup["infiniband"],
        size(memlock),
        remedy,
        size(memlock) if limited else "unlimited",
    )
    yield check("open files", 0 <= files < _FEW_FILES, str(files), "Raise `ulimit -n`", str(files))


def clocks(answers: Answers) -> Iterator[Finding]:
    usual = statistics.median_low(answer.skew for answer in answers.values())
    for host, answer in answers.items():
        if abs(off := answer.skew - usual) > _MAX_SKEW:
            yield Finding(
                "clock",
                WARNING,
                [host],
                f"{off:+.0f} s from the others",
                "Turn on NTP: file times and TLS depend on the clock",
            )
        else:
            yield Finding("clock", OK, [host], f"within {_MAX_SKEW:g} s")


def network(reached: Mapping[str, Mapping[str, Mapping[str, float]]]) -> Iterator[Finding]:
    """`reached[a][b]` has the seconds that it took from a to b, by b's interface."""
    times: dict[str, list[float]] = {}
    hosts_on: dict[str, set[str]] = {}
    for source, targets in reached.items():
        if blocked := [target for target, ways in targets.items() if not ways]:
            remedy = "Ranks connect on arbitrary ports: open the firewall between the hosts"
            yield Finding("network", ERROR, [source], f"cannot reach {fold(blocked)}", remedy)
        for target, ways in targets.items():
            for interface, seconds in ways.items():
                times.setdefault(interface, []).append(seconds)
                hosts_on.setdefault(interface, set()).add(target)
    for interface, seconds_taken in times.items():
        hosts = [host for host in reached if host in hosts_on[interface]]
        pairs = f"{len(seconds_taken)} of {len(hosts) * (len(reached) - 1)} pairs"
        latency = f"{statistics.median(seconds_taken) * 1000:.1f} ms to connect (worst {max(seconds_taken) * 1000:.1f})"
        yield Finding("network", OK, hosts, f"reached on {interface}: {pairs}, {latency}")
