"""The entry point: tell a subcommand from a job, and errors from crashes."""

from __future__ import annotations

import importlib
import os
import sys
from collections.abc import Sequence

from clusterdash import __version__
from clusterdash.cli import commands, flags
from clusterdash.errors import ClusterdashError, InputError
from clusterdash.job.options import Settings


def main() -> None:
    _open_standard_streams()
    try:
        status = _dispatch(sys.argv[1:])
        sys.stdout.flush()
    except ClusterdashError as error:
        from clusterdash.cli.output import say

        say(str(error))
        status = error.exit_status
    except KeyboardInterrupt:
        status = 130
    except BrokenPipeError:  # `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        status = 0
    sys.exit(status)


def _dispatch(argv: Sequence[str]) -> int:
    settings, words = flags.read(argv, commands.flag_table(commands.LAUNCH_OPTIONS), ends=["-m"])
    command = commands.COMMANDS.get(words[0]) if words else None
    # `clusterdash --hosts a,b ls` lists files there: a subcommand follows only options that are its own.
    if command and settings.keys() <= {option.key for option in (*command.options, commands.HELP)}:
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
    takes_command = command.argument.endswith("...]")
    settings, words = flags.read(argv, commands.flag_table(command.options), anywhere=not takes_command, ends=["-m"])
    if settings.get("help"):
        print(commands.command_help(name))
        return 0
    words = words[words[:1] == ["--"] :]
    if not takes_command and len(words) > len(command.argument.split()):
        raise InputError(f"unexpected {words[-1]!r}. To run a program called {name}, write: clusterdash -- {name}")
    return _call(command.function, settings, words)


def _call(function: str, settings: Settings, words: list[str]) -> int:
    module, _, name = function.partition(":")
    status: int = getattr(importlib.import_module(f"clusterdash.cli.{module}"), name)(settings, words)
    return status


def _open_standard_streams() -> None:
    """Started with one of them closed, we would get a socket or a log in its place."""
    while (fd := os.open(os.devnull, os.O_RDWR)) <= 2:
        setattr(sys, ("stdin", "stdout", "stderr")[fd], open(fd, "w" if fd else "r"))  # noqa: SIM115
    os.close(fd)
