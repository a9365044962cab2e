"""From settings to a job: read the hosts, fill in the defaults, and refuse what cannot work."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping

from clusterdash.errors import InputError
from clusterdash.hosts import filters, read
from clusterdash.hosts.model import MAX_RANKS, HostList
from clusterdash.job import environment
from clusterdash.job.model import Job
from clusterdash.job.options import OPTIONS, Settings, merge
from clusterdash.text import count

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
    hosts = filters.select(listed.hosts, settings.get("include"), settings.get("exclude"))
    wanted = settings.get("nnodes", len(hosts))
    if wanted > len(hosts):
        raise InputError(f"--nnodes {wanted}, but only {count(len(hosts), 'host')} to run on. List more with --hosts.")
    return listed._replace(hosts=hosts[:wanted])


def build_job(settings: Settings, environ: Mapping[str, str], say: Callable[[str], None]) -> Job:
    command = settings.get("command")
    if not command:
        raise InputError("there is nothing to run. End the command line with a script: clusterdash train.py")
    if command == ["-m"]:
        raise InputError("-m needs the name of a module: clusterdash -m package.train")
    listed = select_hosts(settings, environ)
    for warning in listed.warnings:
        say(warning)
    fields = {key: value for key, value in settings.items() if key in Job._fields}
    variables = list(settings.get("env", ()))
    if "hostfile" in settings:
        variables[:0] = [_from_hostfile(settings["hostfile"], "env", setting) for setting in listed.env]
        if listed.backend:
            fields.setdefault("backend", _from_hostfile(settings["hostfile"], "backend", listed.backend))
    env = environment.resolve(variables, environ)
    for name in ("MASTER_ADDR", "MASTER_PORT"):
        if name in env:
            fields.setdefault(name.lower(), _from_variable(name, env[name]))
    for key in ("ssh_config", "ssh_identity"):
        if key in fields:
            fields[key] = _existing_file(key, fields[key])
    if environ.get("CI"):
        fields.setdefault("unattended_timeout", UNATTENDED_TIMEOUT)
    fields.setdefault("use_python", command[0] == "-m" or command[0].endswith(".py"))
    fields.setdefault("name", os.path.basename(command[command[0] == "-m"]).removesuffix(".py"))
    cwd = settings.get("cwd", ".")
    fields.update(
        hosts=listed.hosts,
        python=_python(settings.get("python"), environ),
        cwd=cwd if cwd.startswith(("~", "/")) else os.path.normpath(os.path.join(_current_directory(environ), cwd)),
        env=env,
        forwarded=environment.forwarded(environ),
        private_names=[setting for setting in variables if "=" not in setting],
        ssh_options=settings.get("ssh_option", ()),
    )
    job = Job(**fields)
    each = job.nproc_per_node if isinstance(job.nproc_per_node, int) else None
    if sum(each or host.slots or 1 for host in job.hosts) > MAX_RANKS:
        raise InputError(f"that is more than the limit of {MAX_RANKS:,} ranks. Check the slots and --nproc-per-node.")
    return job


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
        return os.getcwd()


def _python(given: str | None, environ: Mapping[str, str]) -> str:
    """The user's Python, not ours, which may be pipx's. Links stay: a venv's python is one."""
    if given:
        return os.path.abspath(given) if "/" in given and not given.startswith("~") and os.path.exists(given) else given
    for directory in os.get_exec_path(environ):
        for name in ("python3", "python"):
            path = os.path.abspath(os.path.join(directory, name))
            if os.path.isfile(path) and os.access(path, os.X_OK):
                return path
    return "python3"
