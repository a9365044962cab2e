"""Telling from a Python program's text that mpi4py alone connects its ranks."""

from __future__ import annotations

import os
import re

from clusterdash.helper.frameworks import has_other_way, sends_by_mpi
from clusterdash.system.scripts import text_of

_MOST_MODULES = 60


def needs_mpi(path: str, cwd: str) -> bool:
    """The project's modules count too, if they are always imported. For the rest, there is a hook in the ranks."""
    files, seen, found = [path], {path}, False
    for file in files:
        text = text_of(file)
        if has_other_way(text) or len(files) > _MOST_MODULES:
            return False
        if "COMM_WORLD" in text and "mpi4py" in text:
            # A module that only asks for its rank may be the logger of a torch program.
            found |= file == path or (sends_by_mpi(text) and bool(re.search(r"(?m)^(from|import) +mpi4py", text)))
        for dots, package, names in re.findall(r"\n(?:from +(\.*)([\w.]*) +)?import +\(?([\w., ]*)", "\n" + text):
            folders = [os.path.normpath(file + "/.." * len(dots))] if dots else [os.path.dirname(path), cwd]
            modules = [package, *(f"{package}.{name}" for name in re.findall(r"[\w.]+", names))]
            places = (f"{folder}/{module.strip('.').replace('.', '/')}" for folder in folders for module in modules)
            new = {place + end for place in places for end in (".py", "/__init__.py")} - seen
            files += filter(os.path.isfile, new)
            seen |= new
    return found
