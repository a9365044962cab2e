"""`launch` and `run`: from Python arguments to a job."""

import os
import pickle
import sys
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import cloudpickle

from clusterdash import backends, transports
from clusterdash.api import streams
from clusterdash.api.fork import ForkServer
from clusterdash.api.handle import Handle
from clusterdash.api.result import Result
from clusterdash.api.streams import Std, Streams
from clusterdash.errors import InputError, did_you_mean
from clusterdash.job.build import UNATTENDED_TIMEOUT, build_job
from clusterdash.job.model import Job
from clusterdash.job.options import CONSOLE_ONLY, OPTIONS, Settings
from clusterdash.runs.client import control

Entrypoint = Callable[..., object] | str | os.PathLike[str] | Sequence[str]
Arguments = Sequence[Any] | Mapping[int, Sequence[Any]]


def launch(
    entrypoint: Entrypoint,
    args: Arguments = (),
    *,
    hosts: str | Sequence[str] | None = None,
    nproc_per_node: int | str | None = None,
    backend: str | None = None,
    env: Mapping[str, object] | None = None,
    rank_env: Mapping[int, Mapping[str, object]] | None = None,
    start_method: Literal["spawn", "forkserver", "fork"] = "spawn",
    redirects: Streams = Std.NONE,
    tee: Streams = Std.NONE,
    ssh_key: str | None = None,
    **options: object,
) -> Handle:
    """Start a function or a program on every rank, and return once they all run.

    `args` goes to every rank; a mapping gives each rank its own. `options` are the command line's, with
    underscores. Raises InputError for a wrong argument, and ClusterdashError if a host cannot be reached.
    """
    settings = _settings({**options, "hosts": hosts, "nproc_per_node": nproc_per_node, "backend": backend})
    settings["env"] = _variables(env or {})
    settings["rank_env"] = {
        str(rank): dict(setting.split("=", 1) for setting in _variables(own, strict=False))
        for rank, own in (rank_env or {}).items()
    }
    if ssh_key:
        settings["ssh_key"] = ssh_key
    by_rank = _by_rank(args)
    if by_rank and not settings.keys() & {"hosts", "hostfile", "nproc_per_node", "transport"}:
        settings.update(hosts="localhost", nproc_per_node=len(by_rank))
    shared = () if isinstance(args, Mapping) else args
    showing = streams.showing(redirects, tee)
    if start_method not in ("spawn", "forkserver", "fork"):
        raise InputError(f"start_method is spawn, forkserver or fork, not {start_method!r}.")
    if callable(entrypoint):
        name = getattr(entrypoint, "__name__", type(entrypoint).__name__)
        defaults = {
            "name": name,
            "python": "python3" if settings.keys() & {"image", "pod_template"} else sys.executable,
            "rank_args": [()] * len(by_rank),
        }
        settings = {**defaults, **settings, "command": [f"{name}()"], "use_python": True, "start_method": start_method}
    else:
        words = [entrypoint] if isinstance(entrypoint, str | os.PathLike) else entrypoint
        settings.update(command=_words([*words, *shared]), rank_args=list(map(_words, by_rank)))
    job = build_job({"unattended_timeout": UNATTENDED_TIMEOUT, "stdin": [], **settings}, os.environ, warnings.warn)
    backends.load(job.backend).check(job)

    files, server = {}, None
    if callable(entrypoint) and start_method == "fork":
        _check_can_fork(job)
        server = ForkServer(lambda rank: entrypoint(*(by_rank[rank] if by_rank else shared)))
        job = job._replace(fork_server=server.address)
    elif callable(entrypoint):
        files = _pickles(entrypoint, shared, by_rank)
    clean_up = server.close if server else lambda: None
    try:
        line = control.launch(job, settings.get("log_dir"), owner=True, files=files)
    except BaseException:
        clean_up()
        raise
    if job.submits:
        clean_up = control.stop_when_we_end(line.run)
    handle = Handle(line, showing, clean_up)
    try:
        handle.wait_until_started()
    except BaseException:
        handle.close()
        raise
    return handle


def run(entrypoint: Entrypoint, args: Arguments = (), **options: Any) -> Result:
    """`launch`, and wait for the end. Raises RunFailed, with the remote traceback, unless every rank succeeds."""
    with launch(entrypoint, args, **options) as handle:
        result = handle.wait()
    assert result
    return result.check()


def _settings(options: Mapping[str, object]) -> Settings:
    settings: Settings = {}
    for key, value in options.items():
        if key not in OPTIONS or key in CONSOLE_ONLY:
            raise InputError(f"there is no option {key!r}.{did_you_mean(key, OPTIONS.keys() - CONSOLE_ONLY)}")
        if value is None:
            continue
        option, items = OPTIONS[key], list(map(str, value)) if isinstance(value, list | tuple) else [str(value)]
        try:
            joined = (":" if key == "nnodes" else ",").join(items)
            settings[key] = list(map(option.parse, items)) if option.repeats else option.parse(joined)
        except InputError as error:
            raise InputError(f"{key}: {error}") from None
    return settings


def _variables(env: Mapping[str, object], strict: bool = True) -> list[str]:
    """Unless `strict`, the variables that tell a rank who it is may be set too."""
    settings = [f"{name}={value}" for name, value in env.items()]
    for name, setting in zip(env, settings, strict=True):
        if not isinstance(name, str) or "=" in name:
            raise InputError("env maps names to values. For each rank's own, use rank_env={0: {...}, 1: {...}}.")
        if env[name] is None:
            raise InputError(f"env: {name} is None. Give it a value, or leave it out.")
        OPTIONS["env"].parse(setting if strict else "_" + setting)
    return settings


def _by_rank(args: Arguments) -> list[Sequence[Any]]:
    rows = list(args.values()) if isinstance(args, Mapping) else [args]
    if not all(isinstance(row, list | tuple) for row in rows):
        raise InputError("args is a tuple, or a tuple for each rank. For one argument, write args=(value,).")
    if not isinstance(args, Mapping):
        return []
    if set(args) != set(range(len(args))):
        raise InputError(f"the keys of args must be the ranks 0 to {len(args) - 1}.")
    return [args[rank] for rank in range(len(args))]


def _words(values: Sequence[Any]) -> list[str]:
    return [os.fsdecode(value) if isinstance(value, bytes | os.PathLike) else str(value) for value in values]


def _check_can_fork(job: Job) -> None:
    local = job.transport == "local" or (not job.transport and all(map(transports.is_this_machine, job.hosts)))
    if len(job.hosts) != 1 or not local or job.elastic or job.image:
        raise InputError('start_method="fork" copies this process, so it runs on this machine alone. Use "spawn".')


def _pickles(function: object, shared: Sequence[Any], by_rank: Sequence[Sequence[Any]]) -> dict[str, bytes]:
    """The files that helper/call.py reads. The hosts need not have cloudpickle: ours goes along."""
    header = pickle.dumps((sys.version_info[:2], [os.path.abspath(entry) for entry in sys.path]))
    values = {f"arguments-{rank}": own for rank, own in enumerate(by_rank)} or {"arguments": shared}
    try:
        files = {name: header + cloudpickle.dumps(value) for name, value in {"function": function, **values}.items()}
    except (pickle.PicklingError, TypeError, AttributeError) as error:
        raise InputError(
            f'cannot send the function and its arguments: {error}. Locally, try start_method="fork".'
        ) from error
    package = Path(cloudpickle.__file__).parent
    return {**files, **{f"cloudpickle/{path.name}": path.read_bytes() for path in package.glob("*.py")}}
