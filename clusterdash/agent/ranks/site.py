"""The folder that puts helper/sitecustomize.py into the job's Pythons."""

from __future__ import annotations

import marshal
import os
import sys

from clusterdash.helper import SITE_FILES, SITE_SOURCES
from clusterdash.system.directories import remove_directory

TYPE_CHECKING = False
if TYPE_CHECKING:
    from clusterdash.agent.core.loader import MemoryImporter

_ALWAYS_LOADED = ("sitecustomize", "stacks")


def install(directory: str) -> str | None:
    """The folder, unless there is no room for it."""
    importer: MemoryImporter = sys.meta_path[0]  # type: ignore[assignment]
    folder, draft = f"{directory}/site", f"{directory}/site.draft"
    if os.path.isdir(folder):
        return folder
    try:
        os.makedirs(f"{draft}/__pycache__", exist_ok=True)
        for name, source in zip(SITE_FILES, os.fsencode(importer.modules[SITE_SOURCES]).split(b"\0")):
            with open(f"{draft}/{name}.py", "wb") as file:
                file.write(source)
        # Bytecode that is never checked against its source (PEP 552), for ranks whose Python is ours.
        magic = sys.modules["_frozen_importlib_external"].MAGIC_NUMBER
        for name in _ALWAYS_LOADED:
            code = importer.get_code(f"clusterdash.helper.{name}")
            with open(f"{draft}/__pycache__/{name}.{sys.implementation.cache_tag}.pyc", "wb") as file:
                file.write(magic + (1).to_bytes(12, "little") + marshal.dumps(code))
        # For a torchrun that has lost our hooks: its PYTHON_EXEC. The link gives our Python a path with no spaces.
        os.symlink(os.path.realpath(sys.executable), f"{draft}/agent-python")
        write_program(f"{draft}/python", f'#!/bin/sh\nexec {folder}/agent-python -I -S {folder}/launchers.py "$@"\n')
        os.rename(draft, folder)
    except OSError:
        remove_directory(draft)
        return None
    return folder


def write_program(path: str, script: str) -> None:
    with open(os.open(path, os.O_WRONLY | os.O_CREAT, 0o700), "w") as file:
        file.write(script)
