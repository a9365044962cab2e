"""Which hosts `top` looks at, and how it reaches them. The last that were named are remembered."""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Callable, Mapping, Sequence

from clusterdash.errors import InputError
from clusterdash.files import config_path, read_text
from clusterdash.hosts.connection import ConnectionSettings
from clusterdash.hosts.model import Host
from clusterdash.job.build import build_job, with_job_file
from clusterdash.job.connection import connection_settings
from clusterdash.job.masked import MaskedJob
from clusterdash.job.model import Job
from clusterdash.job.options import OPTIONS, REACHING, Settings, merge
from clusterdash.job.reach import refuse_pods
from clusterdash.tuples import NamedTuple

_NAMING = {"hosts", "hostfile"}
_PATHS = ("hostfile", "ssh_config", "ssh_identity")
_CONNECT_TIMEOUT = 10.0  # a launch waits longer, since it cannot do without the host
_FEW_HOSTS = 16  # more logins at once slow each other down


class Cluster(NamedTuple):
    hosts: Sequence[Host]
    connection: ConnectionSettings
    settings: Settings  # what a launch on some of these hosts needs in order to reach them


def choose(typed: Settings, say: Callable[[str], None]) -> Cluster:
    """The hosts that a launch would get; but the remembered ones come before this machine."""
    settings = with_job_file(typed, say)
    refuse_pods(settings, "top", "A run's own screen shows the GPUs of its pods.")
    settings = {key: value for key, value in settings.items() if key in (*REACHING, "host_settings")}
    if settings.keys() & _NAMING or os.environ.get("SLURM_JOB_NODELIST") or not (last := _remembered()):
        cluster = _build(settings, say)
        if typed.keys() & _NAMING:
            _remember(settings)
        return cluster
    try:
        return _build(merge(last, settings), say)
    except InputError as error:
        raise InputError(f"with the hosts of the last `top`: {error} For others, use --hosts.") from None


def of_job(job: Job | MaskedJob) -> Cluster:
    connection = connection_settings(job)._replace(image=None)  # in a container, it would see no other process
    if connection.transport == "ray":
        raise InputError("top would have to reserve Ray's nodes to look at them. Name them for ssh, with --hosts.")
    if connection.pods:
        raise InputError("top cannot look at a Kubernetes cluster. The run's own screen shows the GPUs of its pods.")
    reaching = {key: getattr(job, key) for key in ("transport", "ssh_config", "ssh_port", "ssh_identity")}
    reaching["ssh_option"] = list(job.ssh_options)
    return Cluster(job.hosts, connection, {key: value for key, value in reaching.items() if value})


def launch_settings(cluster: Cluster, picked: Mapping[Host, Sequence[int]]) -> Settings:
    """For the launch screen: these GPUs of these hosts."""
    from clusterdash.hosts.edit import as_lines

    hosts = [host._replace(slots=None) for host in picked]
    names = [f"[{host.name}]" if ":" in host.name else host.name for host in hosts]
    if len(set(names)) < len(names):
        raise InputError("These hosts share a name, so --include cannot tell their GPUs apart. Pick from one of them.")
    include = "@".join(f"{name}:{','.join(map(str, ids))}" for name, ids in zip(names, picked.values(), strict=True))
    return {**cluster.settings, "hosts": ",".join(as_lines(hosts)), "include": include}


def _build(settings: Settings, say: Callable[[str], None]) -> Cluster:
    job = build_job({**settings, "backend": "none"}, os.environ, say, to_check=True)
    if "connect_timeout" not in settings and len(job.hosts) <= _FEW_HOSTS:
        job = job._replace(connect_timeout=_CONNECT_TIMEOUT)
    cluster = of_job(job)
    if "python" in settings:
        cluster.settings["python"] = settings["python"]
    return cluster


def _remember(settings: Settings) -> None:
    kept = {key: value for key, value in settings.items() if key in REACHING}
    kept.update({key: os.path.abspath(os.path.expanduser(kept[key])) for key in _PATHS if key in kept})
    path = config_path("top.json")
    with contextlib.suppress(OSError):  # a read-only home is no reason not to show the hosts
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(draft := f"{path}.{os.getpid()}", "w") as file:
            json.dump(kept, file)
        os.replace(draft, path)


def _remembered() -> Settings:
    """Nothing, if the file is missing or damaged."""
    try:
        kept = json.loads(read_text(config_path("top.json"), "list of hosts"))
        return {key: _parse(key, kept[key]) for key in REACHING if key in kept}
    except ValueError, TypeError, RecursionError:
        return {}


def _parse(key: str, value: list[object]) -> object:
    option = OPTIONS[key]
    return [option.parse(str(one)) for one in value] if option.repeats else option.parse(str(value))
