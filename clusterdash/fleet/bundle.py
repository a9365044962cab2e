"""The code that hosts are sent: the agent, the listener of --via, and pynvml, which hosts need not have."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import marshal
import os
import sys
import zlib
from importlib.machinery import SourceFileLoader

from clusterdash.helper import SITE_FILES, SITE_SOURCES

LOADER = "clusterdash.agent.core.loader"
_PACKAGES = ("agent", "helper", "system")
_MODULES = ("errors.py", "protocol/__init__.py", "protocol/peers.py", "protocol/wire.py")
_ONLY_AS_FILES = {
    f"clusterdash.helper.{name}" for name in ("call", "frameworks", "imports", "mpi_shim", "standby", "zygote")
}


@functools.cache
def sources() -> dict[str, tuple[SourceFileLoader, bytes]]:
    """By module. Read once, so that an upgrade during the job cannot give its hosts a mixture of versions."""
    root = os.path.dirname(os.path.dirname(__file__))
    paths = [os.path.join(root, module) for module in _MODULES]
    for folder, folders, files in (entry for name in _PACKAGES for entry in os.walk(os.path.join(root, name))):
        folders[:] = set(folders) - {"__pycache__"}
        paths += [os.path.join(folder, file) for file in files if file.endswith(".py")]
    named = {
        "clusterdash" + path[len(root) : -3].replace(os.sep, ".").removesuffix(".__init__"): path for path in paths
    }
    if path := pynvml_path():
        named["pynvml"] = path
    loaders = (SourceFileLoader(*one) for one in sorted(named.items()))
    return {loader.name: (loader, loader.get_data(loader.path)) for loader in loaders}


@functools.cache
def digest() -> str:
    """Names the bundle in a host's cache."""
    return hashlib.sha256(b"\0".join(name.encode() + text for name, (_, text) in sources().items())).hexdigest()[:16]


@functools.cache
def packed(as_bytecode: bool) -> bytes:
    """Bytecode spares the host compiling, and source is less than half as large."""
    modules = {
        name: _bytecode(loader, source) if as_bytecode else source.decode()
        for name, (loader, source) in sources().items()
        if name not in _ONLY_AS_FILES
    }
    site = b"\0".join(sources()[f"clusterdash.helper.{name}"][1] for name in SITE_FILES)
    return zlib.compress(marshal.dumps({"clusterdash": "", SITE_SOURCES: site, **modules}, 4), 1 if as_bytecode else 6)


def _bytecode(loader: SourceFileLoader, source: bytes) -> bytes:
    """From __pycache__, unless the file has changed since it was read: hosts keep this under the digest."""
    with contextlib.suppress(OSError, SyntaxError):
        code = loader.get_code(loader.name)
        if code and loader.get_data(loader.path) == source:
            return marshal.dumps(code)
    return marshal.dumps(compile(source, loader.path, "exec", dont_inherit=True))


@functools.cache
def helper_script() -> bytes:
    """helper.py: the programs of `helper` and what they import, in one file for any Python."""
    ours = tuple(f"clusterdash.{name}" for name in ("errors", "helper", "system"))
    needed = {"clusterdash": ""} | {
        name: text.decode() for name, (_, text) in sources().items() if name.startswith(ours)
    }
    return f"{sources()[LOADER][1].decode()}\n\nif __name__ == '__main__':\n    run_helper({needed!r})\n".encode()


def pynvml_path() -> str | None:
    """nvidia-ml-py's one file. An import would find the package pynvml first, which old versions install beside it."""
    paths = (os.path.join(folder, "pynvml.py") for folder in sys.path if os.path.isabs(folder))
    return next(filter(os.path.isfile, paths), None)
