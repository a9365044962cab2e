"""Telling a subcommand from a job."""

import importlib
from collections.abc import Sequence

from clusterdash import __version__
from clusterdash.cli import commands, flags
from clusterdash.errors import InputError
from clusterdash.job.options import Settings


def dispatch(argv: Sequence[str]) -> int:
    settings, words = flags.read(argv, commands.flag_table(commands.LAUNCH_OPTIONS), ends=["-m"])
    command = commands.COMMANDS.get(words[0]) if words else None
    # `clusterdash --hosts a,b ls` lists files there: a subcommand follows only options that are its own.
    if command and settings.keys() <= commands.own_options(command, settings):
        return _subcommand(words[0], [*argv[: -len(words)], *words[1:]])
    if settings.get("version"):
        print(f"clusterdash {__version__}")
    elif settings.get("help") or settings.get("help_all"):
        print(commands.main_help(everything=settings.get("help_all", False)))
    else:
        return _call("launch:launch", settings, words)
    return 0


def _subcommand(name: str, argv: Sequence[str]) -> int:
    command = commands.COMMANDS[name]
    takes_command = command.argument.strip("[]") == "COMMAND..."
    settings, words = flags.read(argv, commands.flag_table(command.options), anywhere=not takes_command, ends=["-m"])
    if settings.get("help"):
        print(commands.command_help(name))
        return 0
    words = words[words[:1] == ["--"] :]
    if "..." not in command.argument and len(words) > len(command.argument.split()):
        takes = f"one {command.argument.strip('[]')}" if command.argument else "only options"
        remedy = f"To run a program called {name}, write: clusterdash -- {name}"
        raise InputError(f"unexpected {words[-1]!r}: {name} takes {takes}. {remedy}")
    return _call(command.function, settings, words)


def _call(function: str, settings: Settings, words: list[str]) -> int:
    module, _, name = function.partition(":")
    status: int = getattr(importlib.import_module(f"clusterdash.cli.{module}"), name)(settings, words)
    return status
