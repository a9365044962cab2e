""".deepspeed_env files. Values stay templates here: `$NAME` and `~` are expanded on each host."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping

from clusterdash.errors import InputError
from clusterdash.files import read_text
from clusterdash.job.environment import RANK_VARIABLES, SESSION_VARIABLE


def read(environ: Mapping[str, str], say: Callable[[str], None]) -> list[tuple[str, str]]:
    """From the home directory's file and then this directory's."""
    name = environ.get("DS_ENV_FILE", ".deepspeed_env")
    paths = dict.fromkeys(os.path.abspath(os.path.join(folder, name)) for folder in (os.path.expanduser("~"), "."))
    present = [path for path in paths if os.path.isfile(path)]
    if "DS_ENV_FILE" in environ and not present:
        raise InputError(f"DS_ENV_FILE names {name}, which is neither here nor in your home. Fix or unset it.")
    return [setting for path in present for setting in parse(read_text(path, "env file"), path, say)]


def parse(text: str, path: str, say: Callable[[str], None]) -> list[tuple[str, str]]:
    settings, skipped = [], []
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        if not line or line.startswith("#"):
            continue
        found = re.fullmatch(r"(?:export\s+)?([A-Za-z_][A-Za-z0-9_]*)\s*=\s*([^\0]*)", line)
        if not found:  # the line is not shown, as it may hold a secret
            raise InputError(f"{path}:{number}: expected NAME=value. Fix the line, or start it with #.")
        name, value = found.groups()
        if quoted := re.fullmatch(r"""(["'])(.*?)\1(?:\s+#.*)?""", value):
            value = quoted[2].replace("$", "\\$") if quoted[1] == "'" else quoted[2]
        elif " #" in value:
            say(f"{path}:{number}: the '#' and what follows are part of {name}'s value, as in DeepSpeed")
        if name in RANK_VARIABLES or (name != "PATH" and re.fullmatch(SESSION_VARIABLE, name)):
            skipped.append(name)
        else:
            settings.append((name, value))
    if skipped:
        say(f"{path}: left out {', '.join(dict.fromkeys(skipped))}, which belong to a rank or a login")
    return settings
