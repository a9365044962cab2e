"""A job's shape: which hosts take part with how many ranks, and how that may change."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any

from clusterdash.errors import InputError, did_you_mean
from clusterdash.hosts.model import MAX_HOSTS, Host
from clusterdash.job import values
from clusterdash.job.options import OPTIONS, Settings
from clusterdash.job.slurm import allocation
from clusterdash.text import count

ELASTIC_RESTARTS = 3
STATIC_PORT = 29500
_OTHER_WAYS_TO_PICK = ("world_sizes", "host_discovery_script", "rdzv_endpoint", "node_rank")
_TIMEOUTS = ("join_timeout", "last_call_timeout", "close_timeout", "heartbeat_timeout", "exit_barrier_timeout")
_TLS_FILES = ("ca_cert", "ssl_cert", "ssl_cert_key")
_OTHER_KEYS = ("timeout", "keep_alive_interval", "keep_alive_max_attempt", "read_timeout", "protocol")


def shape(settings: Settings, hosts: Sequence[Host], backend: str, environ: Mapping[str, str]) -> dict[str, Any]:
    """Fields of a Job. From other launchers, `repeat` multiplies each host's count and `total_ranks` caps their sum.

    With `oversubscribe`, it may also raise that sum.
    """
    if "gpus" in settings:
        return {"hosts": hosts, "nnodes": None, "node_rank": None, "nproc_per_node": _gpus_a_host(settings)}
    if "repeat" in settings:
        hosts = [
            host if host.entries else host._replace(slots=(host.slots or 1) * settings["repeat"]) for host in hosts
        ]
    if "total_ranks" in settings:
        hosts = _fill(hosts, settings["total_ranks"], settings.get("oversubscribe", False))
    fields: dict[str, Any] = {**_rdzv_conf(settings), "hosts": hosts, "nnodes": None}
    bounds, open_ended = settings.get("nnodes"), settings.get("host_discovery_script") or settings.get("rdzv_endpoint")
    if "node_rank" in settings:
        return {**fields, **_static(settings, hosts, backend)}
    if settings.get("rdzv_endpoint"):
        if not bounds:
            raise InputError("--rdzv-endpoint needs --nnodes N or MIN:MAX, to know how many launchers to wait for.")
        if backend == "mpi":
            raise InputError("under mpi one launcher starts all ranks. Use --hosts instead of --rdzv-endpoint.")
    elif bounds and bounds[0] > len(hosts) and not open_ended:
        remedy = "Ask Slurm for more nodes" if allocation(environ) else "List more with --hosts"
        raise InputError(f"--nnodes {bounds[0]}, but only {count(len(hosts), 'host')} to run on. {remedy}.")
    if not bounds and (open_ended or settings.get("world_sizes")):
        bounds = [1, MAX_HOSTS if open_ended else len(hosts)]
    if not bounds:
        return fields
    restarts = settings.get("max_restarts", ELASTIC_RESTARTS if len(bounds) == 2 else 0)
    if (
        len(bounds) == 1
        and not open_ended
        and "world_sizes" not in settings
        and (not restarts or bounds[0] == len(hosts))
    ):
        return {**fields, "hosts": hosts[: bounds[0]]}  # no use for spares
    return {**fields, "nnodes": [bounds[0], bounds[-1]], "max_restarts": restarts}


def _gpus_a_host(settings: Settings) -> int | None:
    """Under --gpus, which decides the hosts and their counts. None if any count will do."""
    number, each, bounds = settings["gpus"], settings.get("nproc_per_node"), settings.get("nnodes", ())
    if settings.get("share_gpus"):
        raise InputError("--gpus takes free GPUs, so it cannot go with --share-gpus. To name busy ones, use --include.")
    rivals = [OPTIONS[key].name for key in _OTHER_WAYS_TO_PICK if settings.get(key)]
    if rivals := rivals + ["nnodes MIN:MAX"] * (len(set(bounds)) > 1):
        raise InputError(f"--gpus picks the hosts, so it cannot go with --{rivals[0]}. Leave one of them out.")
    if settings.get("transport") == "ray":
        raise InputError("Ray picks the GPUs itself. Use --ray-resources GPU=N instead of --gpus.")
    each = each if isinstance(each, int) else max(1, number // bounds[0]) if bounds else None
    total = each * (bounds[0] if bounds else max(1, number // each)) if each else settings.get("total_ranks", number)
    if total != number:
        raise InputError(
            f"--gpus {number} does not fit the number of ranks or hosts that is given too. Leave that out."
        )
    return each


def _fill(hosts: Sequence[Host], ranks: int, oversubscribe: bool) -> list[Host]:
    filled, left = [], ranks
    for host in hosts:
        if left:
            filled.append(host._replace(slots=min(left, host.slots or (ranks if len(hosts) == 1 else 1))))
            left -= filled[-1].slots or 0
    if left and not (oversubscribe and filled):
        slots = count(ranks - left, "slot")
        raise InputError(f"-np {ranks}, but the hosts have {slots}. Give each host its count, as in a:4,b:4")
    share, rest = divmod(left, len(filled) or 1)
    return [host._replace(slots=(host.slots or 0) + share + (at < rest)) for at, host in enumerate(filled)]


def _static(settings: Settings, hosts: Sequence[Host], backend: str) -> dict[str, Any]:
    bounds, node_rank = settings.get("nnodes", [1]), settings["node_rank"]
    if len(hosts) > 1 or "rdzv_endpoint" in settings or bounds[0] != bounds[-1]:
        raise InputError("--node-rank starts one host of a fixed job. Leave out --hosts, --rdzv-endpoint and MIN:MAX.")
    if node_rank >= bounds[0]:
        raise InputError(f"--node-rank {node_rank} does not fit --nnodes {bounds[0]}. Node ranks start at 0.")
    if bounds[0] == 1:
        return {"node_rank": None}
    if backend not in ("torch", "deepspeed", "none"):
        raise InputError(f"--node-rank does not work under {backend}. Start all hosts from one place, with --hosts.")
    defaults = {"master_addr": "127.0.0.1", "master_port": STATIC_PORT}
    return {"static_nodes": bounds[0], **{key: settings.get(key, value) for key, value in defaults.items()}}


def _rdzv_conf(settings: Settings) -> dict[str, Any]:
    conf = dict(item.strip().partition("=")[::2] for item in settings.get("rdzv_conf", "").split(",") if item.strip())
    try:
        for key in conf.keys() - {*_TIMEOUTS, *_TLS_FILES, *_OTHER_KEYS}:
            if key in ("is_host", "store_type"):
                raise InputError(f"{key} is not supported: the launcher on the endpoint's host serves. Leave it out.")
            hint = did_you_mean(key, (*_TIMEOUTS, *_TLS_FILES, *_OTHER_KEYS)) or " docs/elastic.md lists the keys."
            raise InputError(f"unknown key {key[:80]!r}.{hint}")
        fields: dict[str, Any] = {key: OPTIONS[key].parse(conf[key]) for key in _TIMEOUTS if key in conf}
        for theirs, ours in (("timeout", "join_timeout"), ("read_timeout", "connect_timeout")):
            if theirs in conf:
                fields.setdefault(ours, values.seconds(conf[theirs]))
        if conf.keys() & {"keep_alive_interval", "keep_alive_max_attempt"}:
            attempts = values.whole_number(1, 10**6)(conf.get("keep_alive_max_attempt", "3"))
            fields["heartbeat_timeout"] = max(1, values.seconds(conf.get("keep_alive_interval", "5")) * attempts)
        tls = {key: os.path.abspath(os.path.expanduser(conf[key])) for key in _TLS_FILES if key in conf}
        for key, path in tls.items():
            if not os.path.isfile(path):
                raise InputError(f"{key}: there is no file {path}. Check the path.")
        if values.one_of("http", "https")(conf.get("protocol", "https" if tls else "http")) == "https":
            fields["rdzv_tls"] = {"protocol": "https", **tls}
    except InputError as error:
        raise InputError(f"--rdzv-conf: {error}") from None
    return {key: value for key, value in fields.items() if key not in settings}
