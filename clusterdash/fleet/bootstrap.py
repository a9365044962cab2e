"""Getting an agent to run on a host that has nothing but a shell and a Python.

The only command that a login shell sees is `sh`, which needs no quoting in any of them. A short script
follows on stdin, which starts Python, which says hello and then reads the agent from stdin too.
"""

from __future__ import annotations

import asyncio
import functools
import json
import marshal
import os
import shlex
import zlib
from collections.abc import Mapping
from importlib.machinery import SourceFileLoader
from importlib.util import MAGIC_NUMBER
from typing import Literal

from clusterdash.helper import SITE_FILES
from clusterdash.protocol.wire import HELLO
from clusterdash.text import quote_path

ARGV = ("/bin/sh", "-s", "clusterdash")
OUR_BYTECODE = MAGIC_NUMBER.hex()
PYTHON_IS_UP, _NO_PYTHON = "python ", "none"
_SENT_PACKAGES = ("agent", "helper", "system")
_SENT_MODULES = ("errors.py", "protocol/__init__.py", "protocol/peers.py", "protocol/wire.py")
_ONLY_AS_FILES = {f"clusterdash.helper.{name}" for name in ("call", "frameworks", "mpi_shim", "zygote")}
_LOADER = "clusterdash.agent.core.loader"
_FOR_VIA = tuple(f"clusterdash.{name}" for name in ("agent.via", "agent.probes", "system", "errors", "protocol"))
_PACKAGES_FOR_VIA = ("clusterdash.agent", "clusterdash.agent.core", _LOADER)

# Valid in Python 2 as well, so that an old interpreter makes way for the next candidate.
_FIRST_STAGE = f"""\
import sys
if sys.version_info < (3, 9): sys.exit(126)
import marshal, zlib
magic = sys.modules["_frozen_importlib_external"].MAGIC_NUMBER.hex()
sys.stdout.write({HELLO + PYTHON_IS_UP!r} + magic + "\\n"); sys.stdout.flush()
size, settings = sys.stdin.buffer.readline().split(None, 1)
modules = marshal.loads(zlib.decompress(sys.stdin.buffer.read(int(size))))
code = modules[{_LOADER!r}]
exec(code if isinstance(code, str) else marshal.loads(code))
run(modules, settings)
"""
Program = Literal["agent", "via"]  # "via" is the package agent/via


class NoPython(Exception):
    """The login worked, but the host has no Python to run the agent."""


def script(python: str) -> str:
    """Starts Python, which names its bytecode version and then reads a program from stdin."""
    # The job's own Python first: macOS grants access to the local network program by program.
    first = quote_path(python)
    # Python ignores an unknown -X, which tells whoever reads `ps` what this is.
    run = f'"$python" -I -S -X utf8 -X clusterdash-agent -c {shlex.quote(_FIRST_STAGE)}'
    loop = f"for python in {first} python3 python; do {run}; case $? in 2|126|127) ;; *) exit ;; esac; done"
    # The shell outlasts those signals, since Slurm kills a whole step as soon as its first process has gone.
    return f"{{ trap : TERM USR1 USR2; {loop}; echo {HELLO}{_NO_PYTHON}; exit; }}\n"


@functools.cache
def _sources() -> dict[str, tuple[SourceFileLoader, bytes]]:
    """Read once, so that an upgrade during the job cannot give its hosts a mixture of versions."""
    root, found = os.path.dirname(os.path.dirname(__file__)), {}
    paths = [os.path.join(root, module) for module in _SENT_MODULES]
    for folder, folders, files in (entry for name in _SENT_PACKAGES for entry in os.walk(os.path.join(root, name))):
        folders[:] = set(folders) - {"__pycache__"}
        paths += [os.path.join(folder, file) for file in files if file.endswith(".py")]
    for path in paths:
        name = "clusterdash" + path[len(root) : -3].replace(os.sep, ".").removesuffix(".__init__")
        loader = SourceFileLoader(name, path)
        found[name] = loader, loader.get_data(path)
    return found


@functools.cache
def _bundle(as_bytecode: bool, program: Program) -> bytes:
    """The agent's modules. Bytecode, where the host can run ours, spares it compiling them."""
    modules = {
        name: marshal.dumps(loader.get_code(name)) if as_bytecode else source.decode()
        for name, (loader, source) in _sources().items()
        if (name.startswith(_FOR_VIA) or name in _PACKAGES_FOR_VIA if program == "via" else _is_the_agents(name))
    }
    return zlib.compress(marshal.dumps({"clusterdash": "", **modules}, 4), 1)


def _is_the_agents(name: str) -> bool:
    return name not in _ONLY_AS_FILES and not name.startswith(_FOR_VIA[0])


@functools.cache
def helper_script() -> bytes:
    """helper.py: the programs of `helper` and what they import, in one file for any Python."""
    sources = {name: source.decode() for name, (_, source) in _sources().items()}
    needed = {"clusterdash": ""} | {
        name: text for name, text in sources.items() if name.split(".")[1] in ("errors", "helper", "system")
    }
    return f"{sources[_LOADER]}\n\nif __name__ == '__main__':\n    run_helper({needed!r})\n".encode()


@functools.cache
def site_files() -> bytes:
    """The sources of helper.SITE_FILES, packed."""
    return zlib.compress(b"\0".join(_sources()[f"clusterdash.helper.{name}"][1] for name in SITE_FILES), 1)


async def read_line(reader: asyncio.StreamReader) -> str:
    """The next line that the script has sent. Whatever the login shell prints is skipped."""
    await reader.readuntil(HELLO.encode())
    line = (await reader.readline()).decode(errors="replace").strip()
    if line == _NO_PYTHON:
        raise NoPython
    return line


def send(writer: asyncio.StreamWriter, version: str, program: Program, settings: Mapping[str, object]) -> None:
    bundle = _bundle(version == OUR_BYTECODE, program)
    writer.write(f"{len(bundle)} {json.dumps(settings)}\n".encode() + bundle)
