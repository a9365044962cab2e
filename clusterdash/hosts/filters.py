"""--include and --exclude, in DeepSpeed's grammar: `gpu-a@gpu-b:0,2`. Ranges and commas part hosts too."""

from __future__ import annotations

import re
from collections.abc import Sequence

from clusterdash.errors import InputError, did_you_mean
from clusterdash.hosts import names
from clusterdash.hosts.model import Host

Selection = dict[str, set[int] | None]  # None: the whole host


def select(hosts: Sequence[Host], include: str | None, exclude: str | None) -> list[Host]:
    """The hosts that remain, in their first order."""
    if include and exclude:
        raise InputError("--include and --exclude cannot be combined. Use one of them.")
    if include:
        picked = _parse(include, "--include", hosts)
        return [_keep(host, picked[host.name.lower()]) for host in hosts if host.name.lower() in picked]
    if not exclude:
        return list(hosts)
    dropped = _parse(exclude, "--exclude", hosts)
    remaining = [left for host in hosts if (left := _drop(host, dropped.get(host.name.lower(), set())))]
    if not remaining:
        raise InputError("--exclude leaves no host to run on. Exclude less.")
    return remaining


def _keep(host: Host, devices: set[int] | None) -> Host:
    if devices is None:
        return host
    # With slots=2, `:2,3` says which two GPUs those slots are. Any other id past the slots is a slip.
    if host.slots is not None and max(devices) >= host.slots != len(devices):
        raise _no_such_slot("--include", host, devices)
    return host._replace(slots=len(devices), devices=sorted(devices), maybe_port=False)


def _drop(host: Host, devices: set[int] | None) -> Host | None:
    if not devices:
        return None if devices is None else host
    if host.slots is None:
        return host._replace(excluded_devices=sorted(devices))
    if max(devices) >= host.slots:
        raise _no_such_slot("--exclude", host, devices)
    left = set(range(host.slots)) - devices
    return _keep(host, left) if left else None


def _no_such_slot(flag: str, host: Host, devices: set[int]) -> InputError:
    return InputError(f"{flag}: {host.name} has slots={host.slots}, so no slot {max(devices)}. Ids start at 0.")


def _parse(text: str, flag: str, hosts: Sequence[Host]) -> Selection:
    known = {host.name.lower() for host in hosts}
    logins = {host.user for host in hosts} - known
    selection: Selection = {}
    # A comma before a bare number goes on with the GPU ids; any other comma starts a new host.
    for item in names.split_outside_brackets(re.sub(r",(?=[0-9]+(?:[,@]|$))(?![^\[]*\])", ";", text), r"@,\s"):
        if item in logins:  # `user@host`, copied from the hostfile
            continue
        pattern, ids = names.split_suffix(item)
        if (ids is not None and not re.fullmatch(r"[0-9]{1,4}(;[0-9]{1,4})*", ids)) or ";" in pattern:
            raise InputError(f"{flag}: cannot read {item.replace(';', ',')!r}. List GPU ids like this: gpu-a:0,2")
        for name in map(str.lower, names.expand(pattern)):
            if name not in known:
                hint = did_you_mean(name, known) or f" They are {names.fold(host.name for host in hosts)}."
                raise InputError(f"{flag}: {name} is not one of the hosts.{hint}")
            earlier = selection.get(name, set())
            selection[name] = None if ids is None or earlier is None else earlier | set(map(int, ids.split(";")))
    if not selection:
        raise InputError(f"{flag} names no host. Write it like this: gpu-a@gpu-b:0,2")
    return selection
