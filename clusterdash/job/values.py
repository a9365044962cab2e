"""Parsers for the values of options. Each takes text, and raises InputError with what it expected."""

from __future__ import annotations

import re
from collections.abc import Callable

from clusterdash.errors import InputError, did_you_mean
from clusterdash.hosts.model import MAX_HOSTS, MAX_RANKS, MAX_SLOTS
from clusterdash.tuples import NamedTuple


def text(value: str) -> str:
    if not value.strip() or "\0" in value:
        raise InputError("it is empty. Give a value, or leave the option out.")
    return value


def whole_number(lowest: int, highest: int) -> Callable[[str], int]:
    def parse(value: str) -> int:
        if not re.fullmatch(r"\s*[0-9]{1,12}\s*", value) or not lowest <= int(value) <= highest:
            raise InputError(f"expected a whole number from {lowest} to {highest}, not {value[:80]!r}.")
        return int(value)

    return parse


port = whole_number(1, 65535)
node_count = whole_number(1, MAX_HOSTS)


def node_range(value: str) -> list[int]:
    """`N` or `MIN:MAX`, as one number or two."""
    bounds = [node_count(part) for part in value.split(":")]
    if len(bounds) > 2 or bounds != sorted(bounds):
        raise InputError(f"expected N or MIN:MAX, the smaller first, not {value[:80]!r}.")
    return bounds


def sizes(value: str) -> list[int]:
    return sorted({whole_number(1, MAX_RANKS)(part) for part in text(value).split(",")})


def amounts(value: str) -> dict[str, float]:
    if not re.fullmatch(r"[^=,]+=[0-9]+(\.[0-9]+)?(,[^=,]+=[0-9]+(\.[0-9]+)?)*", value):
        raise InputError(f"expected amounts such as GPU=8,CPU=32, not {value[:80]!r}.")
    return {name.strip(): float(amount) for name, amount in (item.split("=") for item in value.split(","))}


def words(value: str) -> list[str]:
    import shlex

    try:
        return shlex.split(value)
    except ValueError as error:
        raise InputError(f"{error}. Fix the quotes.") from None


def modules(value: str) -> list[str]:
    for name in names(value):
        if not all(part.isidentifier() for part in name.split(".")):
            raise InputError(f"expected a module such as torch or mlx.core, not {name[:80]!r}.")
    return names(value)


def image(value: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][\w.:/@-]{0,511}", value, re.ASCII):
        raise InputError(f"expected an image such as pytorch/pytorch:latest, not {value[:80]!r}.")
    return value


def mount(value: str) -> str:
    from clusterdash.hosts.mounts import split_mount

    split_mount(value)
    return value


class Endpoint(NamedTuple):
    scheme: str  # empty for the built-in store
    host: str
    port: int

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{self.scheme}{'://' if self.scheme else ''}{host}:{self.port}"


def split_endpoint(value: str) -> Endpoint:
    found = re.fullmatch(r"(?:(etcd)://)?(?:\[([\da-fA-F:.]+)\]|([\w.-]+))(?::(\d+))?/?", value.strip())
    if not found:
        raise InputError(f"expected HOST:PORT or etcd://HOST:PORT, not {value[:80]!r}.")
    return Endpoint(found[1] or "", found[2] or found[3], port(found[4] or ("2379" if found[1] else "29400")))


def sampling_time(value: str) -> float:
    if not 3 <= seconds(value) <= 600:
        raise InputError("give a time from 3 s to 10m that covers several steps, such as 5.")
    return seconds(value)


def heartbeat_timeout(value: str) -> float:
    if seconds(value) < 1:
        raise InputError("under a second, healthy hosts would be treated as failed. Give 1 or more.")
    return seconds(value)


def streams_by_rank(value: str) -> dict[int | None, int]:
    """torch's `3` or `0:3,1:1`, where 1 is stdout, 2 stderr and 3 both. The key None stands for every rank."""
    if re.fullmatch("[0-3]", value):
        return {None: int(value)}
    if not re.fullmatch(r"[0-9]{1,6}:[0-3](,[0-9]{1,6}:[0-3])*", value):
        raise InputError(f"expected 0 to 3, or pairs such as 0:3,1:1, not {value[:80]!r}.")
    return {int(pair[:-2]): int(pair[-1]) for pair in value.split(",")}


def seconds(value: str) -> float:
    found = re.fullmatch(r"\s*([0-9]{1,8}(?:\.[0-9]*)?|\.[0-9]+)\s*([smhd]?)\s*", value)
    if not found:
        raise InputError(f"expected a time such as 30, 2.5, 10m or 1h, not {value[:80]!r}.")
    return float(found[1]) * {"m": 60, "h": 3600, "d": 86400}.get(found[2], 1)


def whole_seconds(lowest: int) -> Callable[[str], int]:
    def parse(value: str) -> int:
        if seconds(value) < lowest:
            raise InputError(f"expected {lowest} s or more, not {value[:80]!r}.")
        return int(seconds(value))

    return parse


def factor(value: str) -> float:
    if not re.fullmatch(r"\s*[0-9]{0,8}\.?[0-9]{1,8}x?\s*", value) or not (number := float(value.strip().rstrip("x"))):
        raise InputError(f"expected a number above 0, such as 10 or 0.5, not {value[:80]!r}.")
    return number


def switch(value: str) -> bool:
    if value.lower() not in ("true", "yes", "on", "1", "false", "no", "off", "0"):
        raise InputError(f"expected true or false, not {value[:80]!r}.")
    return value.lower() in ("true", "yes", "on", "1")


def one_of(*choices: str) -> Callable[[str], str]:
    def parse(value: str) -> str:
        if value.lower() not in choices:
            hint = did_you_mean(value.lower(), choices)
            raise InputError(f"expected one of {', '.join(choices)}, not {value[:80]!r}.{hint}")
        return value.lower()

    return parse


def ranks_per_node(value: str) -> int | str:
    if value.lower() in ("gpu", "cpu", "auto"):
        return value.lower()
    try:
        return whole_number(1, MAX_SLOTS)(value)
    except InputError:
        raise InputError(f"expected a number from 1 to {MAX_SLOTS}, gpu, cpu or auto, not {value[:80]!r}.") from None


def ranks(value: str) -> list[int] | None:
    """`0,4-7` or `none`; None for `all`."""
    if value.lower() in ("all", "none"):
        return None if value.lower() == "all" else []
    chosen: set[int] = set()
    for part in set(value.split(",")):
        bounds = re.fullmatch(r"\s*([0-9]{1,6})(?:-([0-9]{1,6}))?\s*", part)
        if not bounds or not int(bounds[1]) <= int(bounds[2] or bounds[1]) < MAX_RANKS:
            raise InputError(f"expected ranks such as 0,4-7, or all or none, not {value[:80]!r}.")
        chosen.update(range(int(bounds[1]), int(bounds[2] or bounds[1]) + 1))
    return sorted(chosen)


def names(value: str) -> list[str]:
    return text(value).replace(",", " ").split()


def run_name(value: str) -> str:
    if not value.isprintable() or not 0 < len(value.strip()) <= 100:
        raise InputError("a name has 1 to 100 printable characters.")
    return value
