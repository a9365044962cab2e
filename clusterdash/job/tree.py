"""The files that --sync sends: the working directory, less what .gitignore leaves out."""

from __future__ import annotations

import contextlib
import hashlib
import os
import stat
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from pathspec import GitIgnoreSpec

from clusterdash.errors import InputError
from clusterdash.text import count, size

MAX_FILES = 50_000
_NEVER = {".git", "__pycache__", ".DS_Store"}
_MARKS_OF_OTHERS = ("pyvenv.cfg", "conda-meta", "engine.lock")  # environments, and our own run directories


class File(NamedTuple):
    digest: str
    mode: int  # with its type: a link's content is its target
    content: bytes


def scan(root: str, limit: int) -> list[tuple[str, int]]:
    """Each path and its size. Refuses a surprisingly large tree without reading it."""
    found, total = [], 0
    for path, status in _walk(root, "", [("", _spec(os.path.join(root, ".git", "info", "exclude")))]):
        found.append((path, status.st_size))
        total += status.st_size
        if len(found) > MAX_FILES:
            break
    if total <= limit and len(found) <= MAX_FILES:
        return found
    weights: Counter[str] = Counter()
    for path, length in found:
        weights[path.partition("/")[0] + "/" * ("/" in path)] += length if total > limit else 1
    biggest = ", ".join(
        f"{name} ({size(n) if total > limit else count(n, 'file')})" for name, n in weights.most_common(5)
    )
    what = f"{size(total)}, over the limit of {size(limit)}" if total > limit else f"over {MAX_FILES:,} files"
    raise InputError(
        f"--sync would send {what}. The biggest: {biggest}. Put them in .gitignore, or raise --sync-limit."
    )


def snapshot(root: str, limit: int) -> dict[str, File]:
    """Held in memory, so that a host that joins later gets the code that the others run."""
    files = {}
    for path, _ in scan(root, limit):
        full = os.path.join(root, path)
        try:
            mode = os.lstat(full).st_mode
            if stat.S_ISLNK(mode):
                content = os.fsencode(os.readlink(full))
            else:
                with open(full, "rb") as file:
                    content = file.read()
        except FileNotFoundError:
            continue
        except OSError as error:
            raise InputError(f"--sync cannot read {full}: {error.strerror}. Put it in .gitignore.") from None
        files[path] = File(hashlib.sha256(content).hexdigest(), mode, content)
    return files


def _spec(path: str) -> GitIgnoreSpec:
    lines = []
    with contextlib.suppress(OSError), open(path, encoding="utf-8-sig", errors="surrogateescape") as file:
        for line in file.read().splitlines():
            with contextlib.suppress(ValueError):  # git passes over a pattern that it cannot read
                GitIgnoreSpec.from_lines([line])
                lines.append(line)
    return GitIgnoreSpec.from_lines(lines)


def _walk(root: str, folder: str, specs: list[tuple[str, GitIgnoreSpec]]) -> Iterator[tuple[str, os.stat_result]]:
    try:
        entries = {entry.name: entry for entry in os.scandir(os.path.join(root, folder))}
    except OSError as error:
        raise InputError(f"--sync cannot read {error.filename}: {error.strerror}. Put it in .gitignore.") from None
    if folder and any(mark in entries for mark in _MARKS_OF_OTHERS):
        return
    if ".gitignore" in entries:
        specs = [(folder, _spec(entries[".gitignore"].path)), *specs]  # the nearest file has the last word
    for name, entry in sorted(entries.items()):
        is_folder = entry.is_dir(follow_symlinks=False)
        path = folder + name + "/" * is_folder
        verdicts = (spec.check_file(path[len(base) :]).include for base, spec in specs)
        if name in _NEVER or next((verdict for verdict in verdicts if verdict is not None), False):
            continue
        if is_folder:
            yield from _walk(root, path, specs)
        elif entry.is_symlink() or entry.is_file():
            yield path, entry.stat(follow_symlinks=False)
