"""From settings to a job: read the hosts, fill in the defaults, and refuse what cannot work."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping

from clusterdash.errors import InputError
from clusterdash.hosts import filters, read
from clusterdash.hosts.model import MAX_RANKS, HostList, labels
from clusterdash.hosts.names import fold
from clusterdash.job import deepspeed_env, environment, reach
from clusterdash.job.model import Job
from clusterdash.job.options import OPTIONS, Settings, merge
from clusterdash.job.shape import shape
from clusterdash.system import scripts
from clusterdash.text import count

TYPE_CHECKING = False
if TYPE_CHECKING:
    from clusterdash.protocol.facts import Inside

DEFAULT_JOB_FILE = "clusterdash.yaml"
UNATTENDED_TIMEOUT = 60.0  # where nobody would come back for the job


def with_job_file(settings: Settings, say: Callable[[str], None]) -> Settings:
    """Add the settings of --config, or of a clusterdash.yaml that lies here. Flags win."""
    path = settings.get("config")
    if not path and os.path.exists(DEFAULT_JOB_FILE):
        path = DEFAULT_JOB_FILE
        say(f"using {path}")
    if not path:
        return settings
    from clusterdash.job.jobfile import read_job_file  # yaml is slow to import

    return merge(read_job_file(path), settings)


def select_hosts(settings: Settings, environ: Mapping[str, str]) -> HostList:
    if "hosts" in settings and "hostfile" in settings:
        raise InputError("--hosts and --hostfile cannot be combined. Use one of them.")
    if "hostfile" in settings:
        listed = read.read_hostfile(settings["hostfile"])
    else:
        listed = read.parse_list(settings["hosts"]) if "hosts" in settings else read.default_hosts(environ)
    own = settings.get("host_settings", {})
    if unknown := own.keys() - {host.name.lower() for host in listed.hosts}:
        warning = f"per-host: {', '.join(sorted(unknown))} is not among the hosts"
        listed = listed._replace(warnings=[*listed.warnings, warning])
    listed = listed._replace(hosts=[host._replace(**own.get(host.name.lower(), {})) for host in listed.hosts])
    hosts = filters.select(listed.hosts, settings.get("include"), settings.get("exclude"))
    return listed._replace(hosts=hosts)


def build_job(
    settings: Settings, environ: Mapping[str, str], say: Callable[[str], None], *, to_check: bool = False
) -> Job:
    """Besides the options, `settings` may hold any field of a Job, and the keys that `shape` describes.

    A job that is built only `to_check` its hosts needs no command.
    """
    command = settings.get("command") or []
    if not command and not to_check:
        raise InputError("there is nothing to run. End the command line with a script: clusterdash train.py")
    if command == ["-m"]:
        raise InputError("-m needs the name of a module: clusterdash -m package.train")
    if not settings.keys() & {"hosts", "hostfile"} and settings.keys() & {"node_rank", "rdzv_endpoint"}:
        settings = {**settings, "hosts": read.THIS_MACHINE}  # under srun too: each host has its own launcher
    settings = reach.with_transport(settings, environ, to_check)
    listed = select_hosts(settings, environ)
    for warning in listed.warnings:
        say(warning)
    if settings.get("host_discovery_script") and not settings.keys() & {"hosts", "hostfile"}:
        listed = listed._replace(hosts=[])
    fields = {key: value for key, value in settings.items() if key in Job._fields}
    variables = list(settings.get("env", ()))
    if "hostfile" in settings:
        variables[:0] = [_from_hostfile(settings["hostfile"], "env", setting) for setting in listed.env]
        if listed.backend:
            fields.setdefault("backend", _from_hostfile(settings["hostfile"], "backend", listed.backend))
    fields.setdefault("use_python", not command or command[0] == "-m" or command[0].endswith(".py"))
    cwd, here = settings.get("cwd", "."), _current_directory(environ)
    cwd = cwd if cwd.startswith(("~", "/")) else os.path.normpath(os.path.join(here, cwd))
    words = [] if "start_method" in fields else ["python"] * fields["use_python"] + list(command)
    inside = scripts.read(words, os.path.expanduser(cwd), environ.get("PATH", ""))
    fields["backend_given"] = "backend" in fields
    if "backend" not in fields:
        fields["backend"] = settings.get("default_backend") or _fitting_backend(inside, cwd, say)
    env = environment.resolve(variables, environ)
    for name in ("MASTER_ADDR", "MASTER_PORT"):
        if name in env:
            fields.setdefault(name.lower(), _from_variable(name, env[name]))
    for key in ("ssh_config", "ssh_identity", "pod_template"):
        if key in fields:
            fields[key] = _existing_file(key, fields[key])
    if environ.get("CI"):
        fields.setdefault("unattended_timeout", UNATTENDED_TIMEOUT)
    if fields["backend"] == "deepspeed" or "deepspeed" in inside["adopted"]:
        fields["env_templates"] = deepspeed_env.read(environ, say)
    fields.setdefault("name", scripts.program_name(command).removesuffix(".py") if command else "")
    forwarded = environment.forwarded(environ, settings.get("forward_everything", False))
    fields.update(
        shape(settings, listed.hosts, fields["backend"], environ),
        python=_interpreter(settings, environ),
        cwd=cwd,
        counts_typed="hosts" in settings,
        restarts_given="max_restarts" in settings,
        first_shown=min(settings.get("ranks") or (), default=None),
        command=command,
        launched_in=here,
        env=env,
        forwarded=forwarded,
        private_names=[
            *(setting for setting in variables if "=" not in setting),
            *(forwarded.keys() - environment.forwarded(environ).keys()),
        ],
        ssh_options=settings.get("ssh_option", ()),
        mounts=settings.get("mount", ()),
        mpi_args=[word for words in settings.get("mpi_arg", ()) for word in words],
        preload=[name for names in settings.get("preload", ()) for name in names],
    )
    if "notify" in fields or environment.NOTIFY_VARIABLE in environ:
        from clusterdash.job import notify

        fields["notify"] = notify.choose(fields.get("notify"), environ, runs_here="via" not in settings)
    if "heartbeat_timeout" in fields:
        fields["most_patience"] = fields["heartbeat_timeout"]
    job = reach.checked(Job(**fields), environ)
    if sum(job.ranks_a_host or host.slots or 1 for host in job.hosts) > MAX_RANKS:
        raise InputError(f"that is more than the limit of {MAX_RANKS:,} ranks. Check the slots and --nproc-per-node.")
    if job.gpus and (job.gpus_in_command or any("CUDA_VISIBLE_DEVICES" in own for own in job.rank_env.values())):
        raise InputError(
            "--gpus picks the GPUs, so the command cannot set CUDA_VISIBLE_DEVICES. Leave one of them out."
        )
    if job.per_host and job.per_rank:
        raise InputError("--per-host and --per-rank cannot be combined. Keep one.")
    if job.per_host and job.backend not in ("torch", "deepspeed", "none"):
        raise InputError(f"--per-host does not work under {job.backend}. Use --nproc-per-node 1.")
    if (left_out := labels(listed.hosts)[len(job.hosts) :]) and listed.given:
        say(f"the job takes only {count(len(job.hosts), 'host')}. Not used: {fold(left_out)}")
    if job.preload and not job.use_python:
        raise InputError("--preload needs a Python script or -m MODULE as the command, with no `python` before it.")
    return job


def mlx_backend() -> str:
    """As mlx.launch chooses."""
    return "nccl" if os.path.exists("/dev/nvidiactl") else "ring"


def _from_hostfile(path: str, key: str, value: str) -> object:
    try:
        return OPTIONS[key].parse(value)
    except InputError as error:
        raise InputError(f'{path}: "{key}": {error}') from None


def _from_variable(name: str, value: str) -> object:
    try:
        return OPTIONS[name.lower()].parse(value)
    except InputError as error:
        raise InputError(f"--env {name}: {error}") from None


def _existing_file(key: str, path: str) -> str:
    full = os.path.abspath(os.path.expanduser(path))
    if not os.path.exists(full):
        raise InputError(f"--{OPTIONS[key].name}: there is no file {path}. Check the path.")
    return full


def _current_directory(environ: Mapping[str, str]) -> str:
    """As the shell spells it: a link such as /home/me/data may lead elsewhere on each host."""
    try:
        spelled = environ.get("PWD", "")
        return spelled if os.path.isabs(spelled) and os.path.samefile(spelled, ".") else os.getcwd()
    except OSError:
        try:
            return os.getcwd()
        except FileNotFoundError:
            raise InputError("the current directory has been deleted. Change to one that exists.") from None


def _fitting_backend(inside: Inside, cwd: str, say: Callable[[str], object]) -> str:
    from clusterdash.job.mpi_programs import needs_mpi

    if inside["mlx"]:
        return mlx_backend()
    if inside["launcher"]:
        return "torch"
    if inside["mpi"] or any(needs_mpi(path, os.path.expanduser(cwd)) for path in inside["programs"]):
        say("this program uses mpi4py, so it gets --backend mpi")
        return "mpi"
    return "torch"


def _interpreter(settings: Settings, environ: Mapping[str, str]) -> str:
    """In an image, or after a set-up line, the default is whichever is on PATH there."""
    given = settings.get("python") or ("python3" if settings.keys() & {"setup", "image"} else default_python(environ))
    return os.path.abspath(given) if "/" in given and not given.startswith("~") and os.path.exists(given) else given


def default_python(environ: Mapping[str, str]) -> str:
    """The user's Python, not ours, which may be pipx's. Links stay: a venv's python is one."""
    for directory in os.get_exec_path(environ):
        for name in ("python3", "python"):
            path = os.path.abspath(os.path.join(directory, name))
            if os.path.isfile(path) and os.access(path, os.X_OK):
                return path
    return "python3"
