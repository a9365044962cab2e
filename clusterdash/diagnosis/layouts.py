"""Rewriting the ways in which tracebacks get printed as Python's own plain one."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from clusterdash.diagnosis import rich_layout
from clusterdash.diagnosis.errors import MEMBER
from clusterdash.text import plain

_MAX_LINE = 2000
_NATIVE_FRAME = (
    r"\s*(frame #\d+: |Exception raised from .*most recent call first|<omitting python frames>|#\d+ +\S"
    r"|(\[\S+\] )?\[ ?\d+\] \S+\[0x|/\S+\(\S*\) ?\[0x|(@|\d+) +0x[0-9a-f]+ "
    r"|Current thread's C stack trace|Binary file .*\[0x|<truncated rest of calls>)"
)


def plain_lines(output: str) -> list[str]:
    """With no colours, labels, margins, boxes, native frames or empty lines."""
    lines: Iterable[str] = (
        re.sub(r"^(\[rank\d+\]: ?)+", "", plain(line.rstrip("\r").rpartition("\r")[2]))[:_MAX_LINE]
        for line in output.split("\n")
    )
    if "most recent call" in output or "sub-exception" in output:
        lines = _without_margins(rich_layout.undone(_without_log_prefixes(lines)))
    return [line.rstrip() for line in lines if line.strip() and not re.match(_NATIVE_FRAME, line)]


def _without_log_prefixes(lines: Iterable[str]) -> Iterator[str]:
    """Some loggers repeat their prefix on each line of a traceback."""
    prefix = None
    for line in lines:
        if prefix and (found := prefix.match(line)):
            yield line[found.end() :]
        elif found := re.fullmatch(r"(\S.*[\]):|-]) (Traceback \(most recent call last\):)\s*", line):
            prefix = re.compile(re.sub(r"\d+", r"\\d+", re.escape(found[1])) + "( |$)")
            yield from (found[1], found[2])
        else:
            yield line


def _without_margins(lines: Iterable[str]) -> Iterator[str]:
    """Those of exception groups, and loguru's marks and values."""
    in_group = False
    for line in lines:
        if re.match(r" +[+|] (Exception Group Traceback|\w*ExceptionGroup: )", line):
            in_group = True
        if in_group and re.fullmatch(r" +(\+-)?\+-+( (\d+|\.\.\.) -+)?\s*", line):
            yield MEMBER if re.search(r"\d", line) else ""
            continue
        if in_group:
            line = re.sub(r"^ +[+|]( |$)", "", line).replace("Exception Group Traceback", "Traceback")
        if not re.match(r" +([│└]|(\| +)*-> |(\| *)+$)", line):
            yield re.sub(r'^> (?=File ")', "  ", line)
