"""Getting an agent to run on a host that has nothing but a shell and a Python.

The only command that a login shell sees is `sh`, which needs no quoting in any of them. A short script follows on
stdin. It starts Python, which says hello, and takes the agent from the host's cache or else from stdin.
"""

from __future__ import annotations

import asyncio
import json
import shlex
from collections.abc import Mapping, Sequence
from importlib.util import MAGIC_NUMBER
from typing import Literal

from clusterdash.fleet import bundle
from clusterdash.protocol.wire import EARLY_REQUESTS, HELLO
from clusterdash.text import quote_path
from clusterdash.transports.base import Transport

ARGV = ("/bin/sh", "-s", "clusterdash")
PYTHON_IS_UP, _NO_PYTHON = "python ", "none"
_CACHED = "cached"
_MAX_VARIABLE = 32 << 10  # Linux starts no program with one of over 128 KiB
_FAR_AWAY = 0.04  # seconds for a round trip

# Valid in Python 2 as well, so that an old interpreter makes way for the next candidate.
_FIRST_STAGE = f"""\
import sys
if sys.version_info < (3, 9): sys.exit(126)
import marshal, os, zlib
program, digest, settings = sys.argv[-3:]
magic = sys.modules["_frozen_importlib_external"].MAGIC_NUMBER.hex()
cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
cache += "/clusterdash/agent-" + digest + "-" + magic
try:
    with open(cache, "rb") as file:
        modules = os.fstat(file.fileno()).st_uid == os.getuid() and marshal.loads(zlib.decompress(file.read()))
except Exception: modules = None
line = b"\\n"
while line == b"\\n":
    os.write(1, ("{HELLO}{PYTHON_IS_UP}%s\\n" % ("{_CACHED}" if modules else magic)).encode())
    line = b"0 " + settings.encode() if modules and settings else sys.stdin.buffer.readline()
size, settings = line.split(None, 1)
modules = modules or marshal.loads(zlib.decompress(sys.stdin.buffer.read(int(size))))
code = modules["{bundle.LOADER}"]
exec(code if isinstance(code, str) else marshal.loads(code))
run(modules, program, settings, cache, size != b"0")
"""
# The shell's own stderr is shut, since bash would report a killed Python with its whole command.
_AFTER_PYTHON = (
    'code=$?; [ $code -gt 128 ] && echo "its Python was killed by signal $((code - 128))" >&3; '
    "case $code in 2|126|127) ;; *) exit $code ;; esac"
)
Program = Literal["core", "via"]  # a package in agent/


class NoPython(Exception):
    """The login worked, but the host has no Python to run the agent."""


def script(
    python: str, program: Program, settings: Mapping[str, object] | None, requests: Sequence[Mapping[str, object]] = ()
) -> str:
    """`settings` go on a command line. With them, a cached program starts without waiting for `send`.

    `requests` go in a variable if they fit, so that their answers come a round trip sooner.
    """
    words = ["-c", _FIRST_STAGE, program, bundle.digest(), json.dumps(settings) if settings else ""]
    # Python ignores an unknown -X, which tells whoever reads `ps` what this is.
    run = f'"$python" -I -S -X utf8 -X clusterdash-agent {shlex.join(words)}'
    if requests and len(text := json.dumps(requests)) < _MAX_VARIABLE:
        run = f"{EARLY_REQUESTS}={shlex.quote(text)} {run}"
    # The job's own Python first: macOS grants access to the local network program by program.
    loop = f"for python in {quote_path(python)} python3 python; do {run} 2>&3 3>&-; {_AFTER_PYTHON}; done"
    # The shell outlasts those signals, since Slurm kills a whole step as soon as its first process has gone.
    return f"{{ trap : TERM USR1 USR2; exec 3>&2 2>/dev/null; {loop}; echo {HELLO}{_NO_PYTHON}; exit; }}\n"


async def read_line(reader: asyncio.StreamReader) -> str:
    """The next line that the script has sent. Whatever the login shell prints is skipped."""
    await reader.readuntil(HELLO.encode())
    line = (await reader.readline()).decode(errors="replace").strip()
    if line == _NO_PYTHON:
        raise NoPython
    return line


async def send(
    reader: asyncio.StreamReader,
    writer: asyncio.StreamWriter,
    hello: str,
    settings: Mapping[str, object],
    has_settings: bool,
    transport: Transport,
) -> None:
    """Answer Python's `hello` with what it lacks."""
    has = hello.removeprefix(PYTHON_IS_UP)
    if has == _CACHED and has_settings:
        return
    takes_bytecode = has == MAGIC_NUMBER.hex()
    if takes_bytecode and not transport.is_near and await _is_near(reader, writer):
        transport.is_near = True  # for all hosts, since many logins at once make each look far away
    code = b"" if has == _CACHED else bundle.packed(takes_bytecode and transport.is_near)
    writer.write(f"{len(code)} {json.dumps(settings)}\n".encode() + code)


async def _is_near(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> bool:
    """A link with a long round trip is probably narrow too."""
    now = asyncio.get_running_loop().time
    began = now()
    writer.write(b"\n")
    await read_line(reader)
    return now() - began < _FAR_AWAY
