"""The Python environments in a project's directory, such as .venv."""

from __future__ import annotations

import contextlib
import glob
import os
import re
import shutil
import stat

from clusterdash.agent.files import records
from clusterdash.system.trees import ENVIRONMENT_MARKS, OURS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping

_PACKAGES = "lib/python*/site-packages"
# The scripts of packages, and what an editable install writes.
_MAY_NAME_PROJECT = ("bin/*", f"{_PACKAGES}/*.pth", f"{_PACKAGES}/__editable__*.py", f"{_PACKAGES}/*/direct_url.json")
_WRITTEN_IN_PLACE = ("", "bin", "conda-meta")  # folders. Elsewhere, installers replace a file and do not write to it
_LARGEST_SCRIPT = 1 << 20


def find(project: str) -> list[str]:
    """Their names."""
    return [
        name
        for name in os.listdir(project)
        if any(os.path.exists(f"{project}/{name}/{mark}") for mark in ENVIRONMENT_MARKS)
    ]


def duplicate(source: str, target: str, moved: Mapping[str, str]) -> None:
    """Make a copy that can be changed apart from `source`, mostly of hard links. Its scripts follow `moved`."""

    def link_or_copy(old: str, new: str) -> None:
        if os.path.dirname(old[len(source) + 1 :]) not in _WRITTEN_IN_PLACE:
            with contextlib.suppress(OSError):
                return os.link(old, new)
        shutil.copy2(old, new)
        return None

    draft, lock = f"{os.path.dirname(target)}/{OURS}{os.urandom(4).hex()}", f"{source}/.lock"
    # uv holds this lock while it installs.
    with records.locked(lock) if os.access(lock, os.W_OK) else contextlib.nullcontext():
        shutil.copytree(source, draft, symlinks=True, copy_function=link_or_copy)
    replace_paths(draft, {**moved, source: target, os.path.realpath(source): target})
    os.rename(draft, target)


def replace_paths(environment: str, moved: Mapping[str, str]) -> None:
    for path in (one for pattern in _MAY_NAME_PROJECT for one in glob.glob(f"{glob.escape(environment)}/{pattern}")):
        with contextlib.suppress(OSError, ValueError):
            _replace_in(path, moved)


def with_paths(text: str, moved: Mapping[str, str]) -> str:
    """`moved` has the new path of each old folder."""
    old = "|".join(map(re.escape, sorted(moved, key=len, reverse=True)))
    return re.sub(rf"({old})(?![\w.-])", lambda found: moved[found[1]], text)


def _replace_in(path: str, moved: Mapping[str, str]) -> None:
    """Raises ValueError for a file that is not text."""
    if not stat.S_ISREG((status := os.lstat(path)).st_mode) or status.st_size > _LARGEST_SCRIPT:
        return
    with open(path, encoding="utf-8", newline="") as file:
        text = file.read()
    if (changed := with_paths(text, moved)) != text:
        with open(path + ".new", "w", encoding="utf-8", newline="") as draft:
            draft.write(changed)
        os.chmod(draft.name, stat.S_IMODE(status.st_mode))
        os.replace(draft.name, path)
