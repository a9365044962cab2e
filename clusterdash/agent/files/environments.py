"""The Python environments in a project's directory, such as .venv."""

from __future__ import annotations

import contextlib
import itertools
import os
import re
import stat

from clusterdash.agent.files import records
from clusterdash.system.trees import ENVIRONMENT_MARKS, OURS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

_PACKAGES = "lib/python*/site-packages"
EDITABLE_INSTALLS = (f"{_PACKAGES}/*.pth", f"{_PACKAGES}/__editable__*.py", f"{_PACKAGES}/*/direct_url.json")
_MAY_NAME_PROJECT = ("bin/*", *EDITABLE_INSTALLS)
_WRITTEN_IN_PLACE = ("", "bin", "conda-meta")  # folders. Elsewhere, installers replace a file and do not write to it
_LARGEST_SCRIPT = 1 << 20
_DEEPEST, _MOST_FOLDERS, _MOST_ENTRIES = 3, 300, 100  # so that no search walks through a data set


def is_at(folder: str) -> bool:
    return any(os.path.exists(f"{folder}/{mark}") for mark in ENVIRONMENT_MARKS)


def find(project: str) -> list[str]:
    """Their paths within it."""
    found, folders = [], [name for name in os.listdir(project) if os.path.isdir(f"{project}/{name}")]
    for path in folders:
        if is_at(f"{project}/{path}"):
            found.append(path)
        elif path.count("/") + 1 < _DEEPEST and len(folders) < _MOST_FOLDERS and not path.startswith((".git", OURS)):
            folders += (f"{path}/{name}" for name in _subfolders(f"{project}/{path}"))
    return found


def _subfolders(path: str) -> list[str]:
    with contextlib.suppress(OSError), os.scandir(path) as entries:
        if not os.path.islink(path):
            return [one.name for one in itertools.islice(entries, _MOST_ENTRIES) if one.is_dir()]
    return []


def duplicate(source: str, target: str, moved: Mapping[str, str]) -> None:
    """Make a copy that can be changed apart from `source`, mostly of hard links. Its scripts follow `moved`."""

    import shutil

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


def replace_paths(environment: str, moved: Mapping[str, str], files: Sequence[str] = _MAY_NAME_PROJECT) -> None:
    import glob

    for path in (one for pattern in files for one in glob.glob(f"{glob.escape(environment)}/{pattern}")):
        with contextlib.suppress(OSError, ValueError):
            _replace_in(path, moved)


def with_paths(text: str, moved: Mapping[str, str]) -> str:
    """`moved` has the new path of each old folder."""
    old = "|".join(map(re.escape, sorted(moved, key=len, reverse=True)))
    return re.sub(rf"({old})(?![\w.-])", lambda found: moved[found[1]], text)


def as_in_a_shell(moved: Mapping[str, str]) -> dict[str, str]:
    """With the other ways to write each old path."""
    home, spelled = os.path.expanduser("~/"), dict(moved)
    for old, new in moved.items():
        for start in ("~/", "$HOME/", "${HOME}/") * old.startswith(home):
            spelled[start + old[len(home) :]] = start + new[len(home) :] if new.startswith(home) else new
    return {**{old.replace(" ", r"\ "): new.replace(" ", r"\ ") for old, new in spelled.items()}, **spelled}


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
