"""Hostfiles that are being edited: saving them safely, and writing hosts down."""

from __future__ import annotations

import codecs
import contextlib
import glob
import itertools
import json
import os
import re
from collections.abc import Sequence

from clusterdash.errors import InputError
from clusterdash.files import MAX_FILE_BYTES, read_text
from clusterdash.hosts import mlx_json, names
from clusterdash.hosts.model import Host

_MAX_INCLUDE_DEPTH = 8


class Document:
    """A hostfile as it was when it was opened or last saved."""

    def __init__(self, path: str | None = None) -> None:
        self.path = path
        self.text = read_text(path, "hostfile") if path else ""
        self._on_disk = _bytes_of(path) if path else None

    def would_overwrite(self, path: str) -> bool:
        """True if `path` holds something that was not seen here."""
        return _bytes_of(path) not in (None, self._on_disk if path == self.path else None)

    def save(self, text: str, path: str) -> None:
        old = self._on_disk or b""
        data = (text.replace("\n", "\r\n") if b"\r\n" in old else text).encode(errors="replace")
        data = codecs.BOM_UTF8 * old.startswith(codecs.BOM_UTF8) + data
        replace_file(path, data)
        self.path, self.text, self._on_disk = path, text, data


def replace_file(path: str, data: bytes) -> None:
    """All or nothing. A link stays a link, and the mode stays."""
    target = os.path.realpath(os.path.expanduser(path))
    draft = f"{target}.{os.urandom(4).hex()}.tmp"
    if os.path.exists(target) and not (os.path.isfile(target) and os.access(target, os.W_OK)):
        raise InputError(f"cannot save {path}: it is read-only, or not a file. Choose another name.")
    try:
        with open(draft, "xb") as file:
            with contextlib.suppress(FileNotFoundError):
                os.fchmod(file.fileno(), os.stat(target).st_mode & 0o7777)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    except OSError as error:
        with contextlib.suppress(OSError):
            os.unlink(draft)
        raise InputError(f"cannot save {path}: {error.strerror}. Choose another place.") from None


def as_lines(hosts: Sequence[Host]) -> list[str]:
    """In the slots= dialect, with ranges wherever they keep the order."""
    lines = []
    for (user, port, slots), alike in itertools.groupby(hosts, lambda host: (host.user, host.port, host.slots)):
        options = f" slots={slots}" * bool(slots) + f" port={port}" * bool(port)
        listed = [host.name for host in alike]
        folded = names.split_outside_brackets(names.fold(listed), ",")
        in_order = [name for pattern in folded for name in names.expand(pattern)] == listed
        lines += [f"{user}@" * bool(user) + pattern + options for pattern in (folded if in_order else listed)]
    return lines


def as_text(hosts: Sequence[Host]) -> str:
    entries = sorted(((entry, host) for host in hosts for entry in host.entries), key=lambda pair: pair[0].position)
    if not entries:
        return "".join(line + "\n" for line in as_lines(hosts))
    items = [{"ssh": host.full_name, "ips": entry.ips, "rdma": entry.rdma} for entry, host in entries]
    return "[\n" + ",\n".join("  " + json.dumps(item) for item in items) + "\n]\n"


def with_hosts(text: str, hosts: Sequence[Host]) -> str:
    """The hostfile with these hosts at its end, in its own dialect."""
    if mlx_json.looks_like_json(text):
        mlx_json.parse(text, "the hostfile")
        document = json.loads(text)
        entries = document if isinstance(document, list) else document["hosts"]
        entries += [{"ssh": host.full_name, "ips": []} for host in hosts for _ in range(host.slots or 1)]
        return json.dumps(document, indent=2) + "\n"
    lines = as_lines(hosts)
    if "slots" not in text and re.search(r"(?m)^[^#:\s]+:\d+\s*(#|$)", text):
        lines = [re.sub(r" slots=(\d+)$", r":\1", line) for line in lines]
    return text + "\n" * (text[-1:] not in ("", "\n")) + "".join(line + "\n" for line in lines)


def ssh_aliases(path: str, depth: int = 0) -> list[str]:
    """The names on `Host` lines that are not patterns."""
    found = []
    for line in (_bytes_of(path) or b"").decode(errors="replace").splitlines():
        keyword, *words = re.split(r'[\s="]+', line.partition("#")[0].strip().rstrip('"'))
        for word in words:
            if keyword.lower() == "host" and re.fullmatch(r"\w[\w.+-]{0,254}", word):
                found.append(word)
            elif keyword.lower() == "include" and depth < _MAX_INCLUDE_DEPTH:
                pattern = os.path.join(os.path.expanduser("~/.ssh"), os.path.expanduser(word))
                found += [name for file in sorted(glob.glob(pattern)) for name in ssh_aliases(file, depth + 1)]
    return list(dict.fromkeys(found))


def _bytes_of(path: str) -> bytes | None:
    with contextlib.suppress(OSError):
        if os.path.isfile(os.path.expanduser(path)):
            with open(os.path.expanduser(path), "rb") as file:
                return file.read(MAX_FILE_BYTES + 1)
    return None
