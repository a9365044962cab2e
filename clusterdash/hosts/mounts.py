"""The value of --mount."""

from __future__ import annotations

import os
import re

from clusterdash.errors import InputError
from clusterdash.tuples import NamedTuple


class Mount(NamedTuple):
    source: str
    target: str
    read_only: bool


def split_mount(value: str) -> Mount:
    found = re.fullmatch(r"([^:\0\n]+):(/[^:\0\n]+)(?::(ro|rw))?", value)
    if not found:
        raise InputError(f"expected SOURCE:TARGET or SOURCE:TARGET:ro, such as /data:/data:ro, not {value[:80]!r}.")
    return Mount(found[1], os.path.normpath(found[2]), found[3] == "ro")
