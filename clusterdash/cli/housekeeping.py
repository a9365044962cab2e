"""clusterdash clean and completion"""

import contextlib
import os
import shutil
import sys
import time

from clusterdash.cli import commands, finding
from clusterdash.cli.launchers import MODULES
from clusterdash.cli.output import ask, is_answered_yes, say
from clusterdash.errors import ClusterdashError, InputError
from clusterdash.job import values
from clusterdash.job.options import BACKENDS, TRANSPORTS, Settings
from clusterdash.runs import directory
from clusterdash.runs.directory import Run
from clusterdash.text import count, size, table


def clean(settings: Settings, words: list[str]) -> int:
    runs = _chosen_for_cleaning(settings, words)
    if not runs:
        say("there is nothing to delete")
        return 0
    sizes = [_disk_use(run.path) for run in runs]
    print(
        table(
            (run.state.id, run.state.name, run.state.state, size(used)) for run, used in zip(runs, sizes, strict=True)
        )
    )
    has_files = any(copy.has_files for run in runs for copy in run.state.copies.values())
    also = " and the files that the pods wrote" * has_files
    what = f"{count(len(runs), 'run')} with all logs{also} ({size(sum(sizes))})"
    if not settings.get("yes"):
        if not sys.stdin.isatty():
            raise InputError(f"nothing was deleted. Add --yes to delete {what}.")
        ask(f"Delete {what}?")
        if not is_answered_yes():
            return 1
    if "via" in settings:
        import asyncio

        from clusterdash.console.prompts import terminal_prompter
        from clusterdash.engine.via.runs import delete

        asyncio.run(delete(finding.source(settings), [run.state.id for run in runs], terminal_prompter))
    for run in runs:
        try:
            shutil.rmtree(run.path)
        except OSError as error:
            raise ClusterdashError(f"cannot delete {error.filename}: {error.strerror}") from None
        with contextlib.suppress(OSError):
            os.unlink(os.path.join(directory.default_root(), os.path.basename(run.path)))
    _free_code(runs)
    say(f"deleted {what}")
    return 0


def _free_code(deleted: list[Run]) -> None:
    from clusterdash.runs.code import Store

    for path in {os.path.dirname(run.path): run.path for run in deleted}.values():
        Store(path).free_unused()


def _chosen_for_cleaning(settings: Settings, words: list[str]) -> list[Run]:
    if words:
        run = directory.find(words[0], settings.get("log_dir"), finding.listed(settings))
        if not run.state.finished:
            raise InputError(f"run {run.state.id} has not ended. Stop it first.")
        return [run]
    if not settings.keys() & {"keep", "older_than"}:
        raise InputError("say which runs: a name, --older-than 30d, or --keep 10 (--keep 0 is all that have ended).")
    runs = [directory.load(path) for path in finding.listed(settings)][settings.get("keep", 0) :]
    before = time.time() - settings.get("older_than", 0)
    return [run for run in runs if run.state.finished and run.state.updated_at <= before]


def _disk_use(path: str) -> int:
    return sum(os.lstat(os.path.join(folder, name)).st_size for folder, _, names in os.walk(path) for name in names)


_BASH = """\
_clusterdash() {
  local word=${COMP_WORDS[COMP_CWORD]} offered
  case ${COMP_WORDS[1]} in
%(flags)s
  esac
  if [[ $word != -* ]]; then
    case ${COMP_WORDS[COMP_CWORD-1]} in
      --backend) offered='%(backends)s' ;;
      --transport) offered='%(transports)s' ;;
      %(with_run)s) offered=$(%(runs)s) ;;
      *clusterdash) offered='%(first)s' ;;
      *) offered= ;;
    esac
  fi
  COMPREPLY=($(compgen -W "$offered" -- "$word"))
}
complete -o default -F _clusterdash clusterdash"""
# compgen -W expands its words, so only harmless ones may be offered.
_RUNS = "clusterdash ls 2>/dev/null | awk 'NR > 1 { print $1; if ($2 ~ /^[A-Za-z0-9_.-]+$/) print $2 }'"


def completion(settings: Settings, words: list[str]) -> int:
    shell = values.one_of("bash", "zsh", "fish")(words[0] if words else os.path.basename(os.environ.get("SHELL", "")))
    options = {**{name: command.options for name, command in commands.COMMANDS.items()}, "*": commands.LAUNCH_OPTIONS}
    with_run = [name for name, command in commands.COMMANDS.items() if command.argument.startswith("[RUN]")]
    choices = {"backend": " ".join(BACKENDS), "transport": " ".join(TRANSPORTS)}
    first = " ".join([*commands.COMMANDS, *MODULES])
    if shell == "fish":
        print(f"complete -c clusterdash -n __fish_use_subcommand -a '{first}'")
        print(f"function __clusterdash_runs; {_RUNS}; end")
        print(
            f"complete -c clusterdash -n '__fish_seen_subcommand_from {' '.join(with_run)}' -xa '(__clusterdash_runs)'"
        )
        for name, own in options.items():
            when = "__fish_use_subcommand" if name == "*" else f"'__fish_seen_subcommand_from {name}'"
            for option in own:
                value = f" -xa '{choices[option.name]}'" if option.name in choices else " -r" * bool(option.metavar)
                print(f"complete -c clusterdash -n {when} -l {option.name}{value}")
        return 0
    flags = "\n".join(
        f"    {name}) offered='{' '.join('--' + option.name for option in own)}' ;;" for name, own in options.items()
    )
    parts = {"flags": flags, "backends": choices["backend"], "transports": choices["transport"], "runs": _RUNS}
    print("autoload -U +X bashcompinit && bashcompinit\n" * (shell == "zsh"), end="")
    print(_BASH % {**parts, "with_run": "|".join(with_run), "first": first})
    return 0
