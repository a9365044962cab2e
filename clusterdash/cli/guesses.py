"""Words that were meant for clusterdash, and not for a job."""

import os

from clusterdash.cli import commands, launchers
from clusterdash.cli.output import say
from clusterdash.errors import InputError, did_you_mean
from clusterdash.job.options import Settings

# What other tools call our subcommands. Some are also programs.
_OTHER_NAMES = {
    "ls": ("ps", "list", "jobs", "runs", "queue", "history"),
    "stop": ("kill", "cancel", "abort", "terminate", "down"),
    "status": ("info", "show", "describe", "inspect"),
    "attach": ("watch", "follow", "resume", "dashboard", "ui", "tui"),
    "logs": ("log", "tail"),
    "top": ("monitor", "gpus", "smi"),
    "clean": ("delete", "remove", "prune"),
    "doctor": ("check",),
    "hosts": ("nodes",),
    "exec": ("ssh", "shell"),
    "--help": ("help",),
    "--version": ("version",),
}
_SUBCOMMANDS_TOO = {"command", "no_tui", "log_dir", "json"}
_RARE_IN_SCRIPTS = ("--hosts", "--hostfile", "--nproc-per-node", "--max-restarts", "--no-tui", "--detach")


def refuse_guess(word: str, typed: Settings, complete: Settings) -> None:
    """`complete` has a job file's settings too. After an option of a launch, any word is a program."""
    if not word.isalpha() or word in launchers.MODULES or typed.keys() - _SUBCOMMANDS_TOO:
        return
    hint = next((f" Did you mean {ours}?" for ours, names in _OTHER_NAMES.items() if word in names), "")
    if not hint:
        is_program = any(os.path.exists(f"{folder}/{word}") for folder in os.get_exec_path())
        if is_program or complete.keys() - _SUBCOMMANDS_TOO:  # the job file's hosts may have such a program
            return
        if word in ("run", "launch", "start", "submit"):
            raise InputError(f"there is no command {word}, and none is needed: clusterdash [OPTIONS] train.py")
        hint = did_you_mean(word, commands.COMMANDS)
    if hint:
        raise InputError(f"there is no command {word}.{hint} To run a program of that name: clusterdash -- {word}")


def warn_of_late_option(words: list[str], typed: Settings) -> None:
    """One of ours that comes after the script, and was not given before it too."""
    given = {word.partition("=")[0] for word in words} if words[0].endswith(".py") else set()
    late = [flag for flag in _RARE_IN_SCRIPTS if flag in given and flag[2:].replace("-", "_") not in typed]
    if late:
        say(f"{late[0]} comes after the script, so the script gets it. If it is for clusterdash, put it first")
