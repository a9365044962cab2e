"""Other launchers' command lines, translated into our own settings. None of those programs is needed."""

import importlib
import os
import re
from collections.abc import Callable, Mapping

from clusterdash.cli import flags
from clusterdash.cli.commands import HELP
from clusterdash.cli.launchers.base import Invocation, Launcher
from clusterdash.errors import InputError
from clusterdash.job.options import OPTIONS, Option, Settings, merge

MODULES = {"torchrun": "torchrun", "deepspeed": "deepspeed", "mlx.launch": "mlx", "horovodrun": "horovodrun"}
MODULES.update(dict.fromkeys(("mpirun", "mpiexec"), "mpirun"))


class Answered(Exception):
    """The command line only asked a question, such as --help."""


class _Abbreviating(dict[str, Option]):
    """Other launchers take any unambiguous start of a flag, and people rely on it: `--nnode`."""

    def __contains__(self, flag: object) -> bool:
        return super().__contains__(flag) or len(self._completions(str(flag))) == 1

    def __missing__(self, flag: str) -> Option:
        return self._completions(flag).pop()

    def _completions(self, flag: str) -> set[Option]:
        return {option for name, option in self.items() if name.startswith(flag) and len(flag) > 3 and flag[:2] == "--"}


def load(name: str) -> Launcher:
    launcher: Launcher = importlib.import_module(f"{__name__}.{MODULES[name]}").LAUNCHER
    return launcher


def flag_table(launcher: Launcher) -> dict[str, Option]:
    return flags.spellings([*launcher.flags, HELP], {"-h": "help", **launcher.short})


def translate(ours: Settings, typed: Settings, environ: Mapping[str, str], say: Callable[[str], None]) -> Settings:
    """`ours` with its command translated, if that is another launcher's. `typed` is the part not from a job file."""
    ours = _without_assignments(ours)
    name, *argv = ours.get("command") or [""]
    name = os.path.basename(name)
    if name not in MODULES:
        return ours
    environ = {**environ, **dict(setting.split("=", 1) for setting in ours.get("env", ()) if "=" in setting)}
    launcher = load(name)
    try:
        given, words = flags.read(launcher.regroup(argv), _Abbreviating(flag_table(launcher)))
        if given.get("help"):
            usable = [flag for flag in launcher.flags if flag.help]
            raise Answered(
                f"usage: clusterdash [OPTIONS] {name} [FLAGS] COMMAND...\n\n{flags.describe(usable, launcher.short)}"
            )
        call = Invocation(given, words, ours, environ, say)
        launcher.translate(call)
        if not call.words:
            raise InputError("there is nothing to run. End the command line with a script.")
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    for key in call.settings.keys() & typed.keys() & OPTIONS.keys():
        if call.settings[key] != typed[key] and not OPTIONS[key].repeats:
            raise InputError(f"--{OPTIONS[key].name} is given both to clusterdash and to {name}. Keep one.")
    if typed.keys() & {"hosts", "hostfile"} and call.settings.keys() & {"hosts", "hostfile"}:
        raise InputError(f"hosts are given both to clusterdash and to {name}. Keep one list.")
    call.defaults["per_rank"] = True
    kept = {key: value for key, value in merge(call.defaults, ours).items() if key != "command"}
    return merge(kept, {"command": call.words, **call.settings})


def _without_assignments(settings: Settings) -> Settings:
    """`NAME=VALUE` before the command sets a variable, as in a shell."""
    words, env = list(settings.get("command", ())), []
    while len(words) > 1 and re.match(r"[A-Za-z_]\w*=", words[0], re.ASCII):
        env.append(OPTIONS["env"].parse(words.pop(0)))
    return merge(settings, {"command": words, "env": env}) if env else settings
