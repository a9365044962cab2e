"""Parsers for the values of options. Each takes text, and raises InputError with what it expected."""

from __future__ import annotations

import re
from collections.abc import Callable

from clusterdash.errors import InputError, did_you_mean
from clusterdash.hosts.model import MAX_HOSTS, MAX_RANKS, MAX_SLOTS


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


def seconds(value: str) -> float:
    found = re.fullmatch(r"\s*([0-9]{1,8}(?:\.[0-9]*)?|\.[0-9]+)\s*([smh]?)\s*", value)
    if not found:
        raise InputError(f"expected a time such as 30, 2.5, 10m or 1h, not {value[:80]!r}.")
    return float(found[1]) * {"m": 60, "h": 3600}.get(found[2], 1)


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
