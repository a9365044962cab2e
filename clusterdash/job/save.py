"""Settings written down again, as a command line or a job file. Of secrets, only the names are."""

from __future__ import annotations

import contextlib
import os
import shlex
from typing import Any

from clusterdash.errors import InputError
from clusterdash.hosts.edit import replace_file
from clusterdash.job import secrets
from clusterdash.job.masked import MaskedJob
from clusterdash.job.model import Job
from clusterdash.job.options import OPTIONS, Option, Settings
from clusterdash.text import fold_numbers

# A job file's are relative to the file.
_PATHS = ("hostfile", "log_dir", "ssh_config", "ssh_identity", "cwd", "pod_template")


def spell(option: Option, value: Any) -> str:
    """Text that the option parses to `value`."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return f"{value:f}".rstrip("0").rstrip(".")
    if isinstance(value, dict):
        return ",".join(f"{name}={spell(option, one)}" for name, one in value.items())
    if not isinstance(value, list | tuple):
        return "all" if value is None else str(value)
    words = list(map(str, value))
    ranges = [fold_numbers(value) or "none"] if all(isinstance(one, int) for one in value) else []
    for text in (*ranges, ",".join(words), ":".join(words), shlex.join(words)):
        with contextlib.suppress(InputError):
            if option.parse(text) == list(value):
                return text
    return ",".join(words)


def settings_of(job: MaskedJob) -> Settings:
    """A job's settings, less its hosts. Variables are only named, as in a run directory."""
    record, hosts = job.record, job.hosts
    settings = {
        key: value
        for key, value in record.items()
        if key in OPTIONS and key != "hosts" and value != Job._field_defaults.get(key) and value not in ([], "")
    }
    lists = {
        "env": list(record["env"]),
        "ssh_option": list(job.ssh_options),
        "mount": list(job.mounts),
        "mpi_arg": [list(record["mpi_args"])] * bool(record["mpi_args"]),
        "slurm_arg": [list(record.get("slurm_args", ()))] * bool(record.get("slurm_args")),
        "preload": [[name] for name in record["preload"]],
    }
    settings.update(lists, command=list(record["command"]))
    if job.stdin is not None:
        settings["stdin"] = list(job.stdin)
    if job.most_patience == job.heartbeat_timeout:
        settings["heartbeat_timeout"] = job.heartbeat_timeout
    settings.pop("max_restarts", None)
    if job.backend_given:
        settings["backend"] = job.backend
    if job.restarts_given:
        settings["max_restarts"] = job.max_restarts
    own = {host.name.lower(): {"python": host.python, "cwd": host.cwd} for host in hosts if host.python or host.cwd}
    if own:
        settings["host_settings"] = {
            name: {key: one for key, one in paths.items() if one} for name, paths in own.items()
        }
    if any(host.devices for host in hosts):
        picks = (f"{host.name}:{','.join(map(str, host.devices or ()))}".rstrip(":") for host in hosts)
        settings["include"] = "@".join(picks)
    return {key: value for key, value in settings.items() if value or key not in lists}


def without_secrets(settings: Settings, job: Job) -> Settings:
    public = {**settings, "command": secrets.mask_command(job, settings["command"])}
    if "env" in settings:
        pairs = (setting.partition("=") for setting in settings["env"])
        public["env"] = [
            name + (equals + value) * (not secrets.is_secret(job, name, value)) for name, equals, value in pairs
        ]
    if "mpi_arg" in settings:
        public["mpi_arg"] = [secrets.mask_command(job, words) for words in settings["mpi_arg"]]
    if "setup" in settings:
        public["setup"] = " ".join(secrets.mask_command(job, settings["setup"].split(" ")))
    if "notify" in settings:
        from clusterdash.job import notify

        public["notify"] = notify.masked(settings["notify"])
    return public


def command_line(settings: Settings, job: Job) -> str:
    public, words = without_secrets(settings, job), ["clusterdash", "--no-tui"]
    for option, value in _given(public):
        for one in value if option.repeats else [value]:
            words += [f"--{option.name}", spell(option, one)] if option.metavar else [f"--{option.name}"] * bool(one)
    # A program might be called like a subcommand. Another launcher's command line is meant to be translated.
    as_it_is = not job.use_python and list(job.command) == settings["command"]
    unsaid = "  # the per-host settings need a job file" * ("host_settings" in settings)
    return shlex.join([*words, *["--"] * as_it_is, *public["command"]]) + unsaid


def save_job_file(settings: Settings, job: Job, path: str) -> bool:
    """True if secrets were left out."""
    import yaml

    public, folder = without_secrets(settings, job), os.path.dirname(os.path.abspath(os.path.expanduser(path)))
    table: dict[str, object] = {"command": shlex.join(public["command"])}
    here = {} if os.path.realpath(folder) == os.getcwd() else {"cwd": "."}
    for option, value in _given({**here, **public}):
        if option.key in _PATHS and not value.startswith(("~", "/")):
            value = os.path.relpath(value, folder)
        if option.repeats:
            table[option.name] = [spell(option, one) for one in value]
        else:
            table[option.name] = value if isinstance(value, int) else spell(option, value)
    if "host_settings" in settings:
        table["host-settings" if "per-host" in table else "per-host"] = settings["host_settings"]
    text = yaml.safe_dump(table, sort_keys=False, allow_unicode=True, width=1 << 16)
    if secrets.MASK in text:
        text = f"# {secrets.MASK} stands for a secret. Put it back, or pass it in a variable.\n{text}"
    replace_file(path, text.encode(errors="replace"))
    return public != settings


def _given(settings: Settings) -> list[tuple[Option, Any]]:
    return [(option, settings[key]) for key, option in OPTIONS.items() if key in settings and key != "no_tui"]
