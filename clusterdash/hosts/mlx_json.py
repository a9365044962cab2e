"""MLX's JSON hostfiles: a list of entries, or an object that holds one."""

from __future__ import annotations

import json
import re
from typing import Any

from clusterdash.errors import InputError
from clusterdash.hosts import names
from clusterdash.hosts.model import MAX_HOSTS, Entry, Host, HostList

_EXAMPLE = '{"ssh": "studio-a", "ips": ["192.0.2.1"]}'


def looks_like_json(text: str) -> bool:
    """Also after a comment or a Markdown fence, so that the error is about those."""
    return re.match(r'(?:\s*(?:#|//|```).*\n){0,20}\s*(\{|\[\s*[{\]"\[])', text) is not None


def parse(text: str, path: str) -> HostList:
    document = _load(text, path)
    if isinstance(document, list):
        document = {"hosts": document}
    entries, backend, env = document.get("hosts"), document.get("backend"), document.get("envs") or []
    if not isinstance(entries, list) or not entries:
        raise InputError(f'{path} names no hosts. Write a list, or "hosts": [...], of entries such as {_EXAMPLE}')
    if len(entries) > MAX_HOSTS:
        raise InputError(f"{path}: {names.too_many_hosts()}")
    if not _is_text_list(env) or not isinstance(backend, str | None):
        raise InputError(f'{path}: "envs" must be a list of "NAME=value" strings, and "backend" a string.')
    hosts: dict[object, Host] = {}
    for position, item in enumerate(entries):
        try:
            host, entry = _entry(position, len(entries), item)
        except InputError as error:
            raise InputError(f"{path}:{_line_of_entry(text, position)}: entry {position + 1}: {error}") from None
        host = hosts.get(host.identity, host)
        hosts[host.identity] = host._replace(slots=len(host.entries) + 1, entries=[*host.entries, entry])
    # mlx.launch gives a name with no "=" an empty value.
    env = [setting if "=" in setting else setting + "=" for setting in env]
    return HostList(list(hosts.values()), "MLX JSON", backend or None, env)


def _load(text: str, path: str) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        comma = re.search(r",\s*[\]}]", text[: error.pos + 200])
        if comma and comma.start() <= error.pos < comma.end():
            line = text.count("\n", 0, comma.start()) + 1
            column = comma.start() - text.rfind("\n", 0, comma.start())
            raise InputError(f"{path}:{line}:{column}: JSON allows no comma after the last item. Remove it.") from None
        raise InputError(
            f"{path}:{error.lineno}:{error.colno}: not valid JSON: {error.msg}. Fix it; JSON has no comments."
        ) from None
    except (RecursionError, ValueError):
        raise InputError(f"{path}: this JSON is not a hostfile. Write a list of entries such as {_EXAMPLE}") from None


def _entry(position: int, total: int, item: Any) -> tuple[Host, Entry]:
    if not isinstance(item, dict) or not isinstance(item.get("ssh"), str):
        raise InputError(f'"ssh" must name the host, as in {_EXAMPLE}')
    user, name = names.split_user(item["ssh"].strip())
    if names.expand(name) != [name]:
        raise InputError("an entry is one rank, so it cannot hold a range. Repeat the entry.")
    ips, rdma = item.get("ips") or [], item.get("rdma") or []
    if not _is_text_list(ips):
        raise InputError('"ips" must be a list of addresses, such as ["192.0.2.1"].')
    if not isinstance(rdma, list) or not all(isinstance(cell, str | None) or _is_text_list(cell) for cell in rdma):
        raise InputError('"rdma" must list a device name, a list of names or null for each rank.')
    return Host(name, user), Entry(position, total, [ip.strip() for ip in ips], rdma)


def _is_text_list(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, str) for item in value)


def _line_of_entry(text: str, position: int) -> int:
    """json keeps no positions, so step over the earlier entries again."""
    opening = re.search(r'^\s*\[\s*|"hosts"\s*:\s*\[\s*', text)
    at = opening.end() if opening else 0
    separator = re.compile(r"[\s,]*")
    try:
        for _ in range(position):
            gap = separator.match(text, json.JSONDecoder().raw_decode(text, at)[1])
            at = gap.end() if gap else at
    except ValueError:
        at = 0
    return text.count("\n", 0, at) + 1
