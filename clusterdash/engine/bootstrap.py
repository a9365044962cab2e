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

import clusterdash.agent

ARGV = ("/bin/sh", "-s", "clusterdash")
_HELLO = b"clusterdash-hello "
_NO_PYTHON = b"none"
_HELPER_MODULES = (
    "clusterdash",
    "agent",
    "call",
    "door",
    "loop",
    "mpi_shim",
    "processes",
    "stack_shim",
    "wire",
    "zygote",
)

# Valid in Python 2 as well, so that an old interpreter makes way for the next candidate.
_FIRST_STAGE = f"""\
import sys
if sys.version_info < (3, 9): sys.exit(126)
import marshal, zlib
magic = sys.modules["_frozen_importlib_external"].MAGIC_NUMBER.hex()
sys.stdout.buffer.write({_HELLO!r} + magic.encode() + b"\\n"); sys.stdout.flush()
size, settings = sys.stdin.buffer.readline().split(None, 1)
modules = marshal.loads(zlib.decompress(sys.stdin.buffer.read(int(size))))
code = modules["clusterdash.agent.loader"]
exec(code if isinstance(code, str) else marshal.loads(code))
run(modules, settings)
"""


class NoPython(Exception):
    """The login worked, but the host has no Python to run the agent."""


def _script(python: str) -> bytes:
    # The job's own Python first: macOS grants access to the local network program by program.
    first = '"$HOME"' + shlex.quote(python[1:]) if python.startswith("~/") else shlex.quote(python)
    # Python ignores an unknown -X, which tells whoever reads `ps` what this is.
    run = f'"$python" -I -S -X utf8 -X clusterdash-agent -c {shlex.quote(_FIRST_STAGE)}'
    loop = f"for python in {first} python3 python; do {run}; case $? in 2|126|127) ;; *) exit ;; esac; done"
    # The shell outlasts those signals, since Slurm kills a whole step as soon as its first process has gone.
    return os.fsencode(f"{{ trap : TERM USR1 USR2; {loop}; echo {(_HELLO + _NO_PYTHON).decode()}; exit; }}\n")


def _modules(as_bytecode: bool) -> dict[str, str | bytes | None]:
    folder = os.path.dirname(clusterdash.agent.__file__)
    modules: dict[str, str | bytes | None] = {"clusterdash": ""}
    for file in os.listdir(folder):
        if file.endswith(".py"):
            name = f"clusterdash.agent.{file[:-3]}".removesuffix(".__init__")
            loader = SourceFileLoader(name, os.path.join(folder, file))
            modules[name] = marshal.dumps(loader.get_code(name)) if as_bytecode else loader.get_source(name)
    return modules


@functools.cache
def _bundle(as_bytecode: bool) -> bytes:
    """The agent's modules. Bytecode, where the host can run ours, spares it compiling them."""
    return zlib.compress(marshal.dumps(_modules(as_bytecode), 4), 1)


@functools.cache
def helper_script() -> bytes:
    """helper.py: those of the agent's modules that run as programs of their own, in one file for any Python."""
    modules = _modules(as_bytecode=False)
    needed = {name: code for name, code in modules.items() if name.rpartition(".")[2] in _HELPER_MODULES}
    return (
        f"{modules['clusterdash.agent.loader']!s}\n\nif __name__ == '__main__':\n    run_helper({needed!r})\n".encode()
    )


@functools.cache
def stack_shim() -> bytes:
    with open(os.path.join(os.path.dirname(clusterdash.agent.__file__), "stack_shim.py"), "rb") as source:
        return source.read()


async def greet(reader: asyncio.StreamReader, writer: asyncio.StreamWriter, python: str) -> bytes:
    """Start Python there, skip whatever the login shell prints, and return its bytecode version."""
    writer.write(_script(python))
    await reader.readuntil(_HELLO)
    version = (await reader.readline()).strip()
    if version == _NO_PYTHON:
        raise NoPython
    return version


def send_agent(writer: asyncio.StreamWriter, version: bytes, settings: Mapping[str, object]) -> None:
    bundle = _bundle(version == MAGIC_NUMBER.hex().encode())
    writer.write(f"{len(bundle)} {json.dumps(settings)}\n".encode() + bundle)
