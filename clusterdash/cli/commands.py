"""The table of subcommands and their options, and --help."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from clusterdash.cli import flags
from clusterdash.job import values
from clusterdash.job.options import COMMON_GROUP, GROUPS, OPTIONS, REACHING, Option, switch
from clusterdash.tuples import NamedTuple

HELP = switch("help", "show this")
CONFIG = Option("config", "FILE", values.text, "a YAML job file (default: clusterdash.yaml)")
LAUNCH_OPTIONS = [*OPTIONS.values(), CONFIG, HELP, switch("help-all", ""), switch("version", "")]
ALL_REDUCE = switch("all-reduce", "also run a real all-reduce")
SHORT = {"-h": "help", "-f": "follow"}

_JSON = switch("json", "print JSON")
_VIA = OPTIONS["via"]._replace(help="look for runs on that host")
LOGIN = [OPTIONS[key] for key in ("transport", "python", "ssh_config", "ssh_port", "ssh_identity", "ssh_option")]
_LOG_DIR = OPTIONS["log_dir"]._replace(help="look for runs here")
_WHERE = [_LOG_DIR, _VIA, *LOGIN]
_TAIL = Option("tail", "N", values.whole_number(0, 10**9), "only the last N lines of each log")
_TAKE_OVER = switch("take-over", "run the engine here, since the host of --via is down")
_VIEW = [OPTIONS["ranks"], OPTIONS["timestamps"], OPTIONS["no_labels"]]
_NOT_LISTED = ("ssh-", "ray-", "slurm-", "no-copy-outputs", "no-tui", "via")  # in the help of exec and top
_IN_BRIEF = [
    OPTIONS["max_restarts"]._replace(help="restart after a failure, at most N times"),
    OPTIONS["sync"]._replace(help="send this directory to the hosts"),
    OPTIONS["via"]._replace(help="control the job from there, and close your laptop"),
]


class Command(NamedTuple):
    function: str  # module:name, under clusterdash.cli
    argument: str
    summary: str
    options: Sequence[Option]


COMMANDS = {
    "demo": Command("launch:demo", "", "train a small model on this machine", LAUNCH_OPTIONS),
    "doctor": Command(
        "diagnose:doctor",
        "[COMMAND...]",
        "check the hosts, and the job against them",
        [*LAUNCH_OPTIONS, ALL_REDUCE],
    ),
    "exec": Command(
        "execute:execute",
        "COMMAND...",
        "run one command on every host",
        [
            *(OPTIONS[key] for key in ("hosts", "hostfile", "env", "cwd", "setup", "python")),
            *(option for option in GROUPS["hosts"] if not option.name.startswith("sync")),
            OPTIONS["no_labels"]._replace(help="print no host names, and do not merge equal output"),
            OPTIONS["no_tui"]._replace(help="changes nothing"),
            CONFIG,
        ],
    ),
    "hosts": Command(
        "hosts:show",
        "[FILE-OR-LIST]",
        "show how a hostfile or list is read",
        [*(OPTIONS[key] for key in ("hosts", "hostfile", "include", "exclude")), CONFIG, _JSON],
    ),
    "top": Command(
        "top:top",
        "",
        "show which GPUs are free, and who has the rest",
        [
            switch("once", "print it once (default without a terminal)"),
            _JSON,
            *(OPTIONS[key] for key in REACHING if key != "connect_timeout"),
            OPTIONS["connect_timeout"]._replace(help="time for one login (default 10; over 16 hosts, 30)"),
            CONFIG,
            _LOG_DIR,
        ],
    ),
    "ls": Command(
        "inspect:list_runs", "", "list runs", [switch("all", "list all runs, not only the last 20"), *_WHERE, _JSON]
    ),
    "status": Command("inspect:status", "[RUN]", "show a run's state", [*_WHERE, _JSON]),
    "attach": Command(
        "watch:attach", "[RUN]", "watch a run again", [OPTIONS["no_tui"], *_VIEW, _TAIL, _TAKE_OVER, *_WHERE]
    ),
    "logs": Command(
        "watch:logs",
        "[RUN]",
        "print a run's output",
        [
            switch("follow", "keep printing until the run ends"),
            Option("grep", "REGEX", values.text, "only lines that match"),
            Option(
                "attempt", "N", values.whole_number(0, 10**9), "only one round: the Nth that had ranks, counted from 0"
            ),
            Option("stream", "NAME", values.one_of("stdout", "stderr"), "only stdout or stderr"),
            *_VIEW,
            _TAIL,
            *_WHERE,
        ],
    ),
    "stacks": Command(
        "diagnose:stacks",
        "[RUN]",
        "show where every rank is now, or find the slow one",
        [
            Option("for", "SECONDS", values.sampling_time, "sample that long, and name the ranks that are slow"),
            *_WHERE,
            _JSON,
        ],
    ),
    "metrics": Command("inspect:metrics", "[RUN]", "print the numbers in a run's output, as CSV", [*_WHERE, _JSON]),
    "report": Command("diagnose:report", "[RUN]", "write a report in Markdown, with secrets masked", [*_WHERE]),
    "pull": Command(
        "pull:pull",
        "[RUN] [PATH...]",
        "fetch the files that a run with --sync wrote",
        [
            Option("to", "DIR", values.text, "put them here (default: where it was launched)"),
            Option("from", "HOST", values.text, "only this host's"),
            switch("yes", "replace files of yours that differ, without asking"),
            *_WHERE,
        ],
    ),
    "scale": Command(
        "steer:scale",
        "[RUN]",
        "add or remove hosts of an elastic run",
        [
            Option("add", "LIST", values.text, "hosts to add, as for --hosts"),
            Option("remove", "LIST", values.text, "hosts to take out"),
            OPTIONS["nnodes"]._replace(help="new bounds on the number of hosts"),
            *_WHERE,
        ],
    ),
    "clean": Command(
        "housekeeping:clean",
        "[RUN]",
        "delete runs that have ended",
        [
            Option("older-than", "AGE", values.seconds, "those that ended this long ago, such as 30d"),
            Option("keep", "N", values.whole_number(0, 10**9), "all but the last N"),
            switch("yes", "do not ask"),
            *_WHERE,
        ],
    ),
    "completion": Command("housekeeping:completion", "[SHELL]", "print completions for bash, zsh or fish", []),
    "replay": Command(
        "dashboard:replay",
        "[RUN]",
        "play a run back in the dashboard",
        [Option("speed", "N", values.factor, "play it this many times faster"), *_WHERE],
    ),
    "stop": Command("steer:stop", "[RUN]", "stop a run, and wait until it is gone", [OPTIONS["grace"], *_WHERE]),
}


def own_options(command: Command, given: Collection[str]) -> set[str]:
    """Those that may come before its name. Options for logging in belong to a command about runs only with --via."""
    foreign = LOGIN if _VIA in command.options and "via" not in given else []
    return {option.key for option in (*command.options, HELP) if option not in foreign}


def flag_table(options: Sequence[Option]) -> dict[str, Option]:
    return flags.spellings([*options, HELP], {**SHORT, "--rank": "ranks"})


def main_help(everything: bool) -> str:
    sections = [
        "usage: clusterdash [OPTIONS] [--] train.py|-m MODULE|PROGRAM [ARGS...]\n"
        "       clusterdash [OPTIONS] torchrun|deepspeed|mlx.launch|horovodrun ARGS...\n"
        "       clusterdash SUBCOMMAND [--help]",
        f"{COMMON_GROUP}:\n{flags.describe([*GROUPS[COMMON_GROUP], *([] if everything else _IN_BRIEF), CONFIG])}",
    ]
    if everything:
        sections += [f"{title}:\n{flags.describe(group)}" for title, group in GROUPS.items() if title != COMMON_GROUP]
        lines = [f"  {name + ' ' + command.argument:<23}{command.summary}" for name, command in COMMANDS.items()]
        sections.append("\n".join(["subcommands:", *lines]))
    else:
        import textwrap

        sections.append(textwrap.fill("subcommands:  " + "  ".join(COMMANDS), 78, subsequent_indent=" " * 14))
        sections.append("Try `clusterdash demo`. For every option: clusterdash --help-all")
    return "\n\n".join(sections)


def command_help(name: str) -> str:
    command = COMMANDS[name]
    shown, rest = list(command.options), ""
    if len(shown) >= len(LAUNCH_OPTIONS):
        shown, rest = shown[len(LAUNCH_OPTIONS) :], "It takes the options of a launch: see clusterdash --help-all."
    elif _VIA in shown:
        shown = [option for option in shown if option not in LOGIN]
        rest = "With --via, also --transport, --python and the --ssh-... options of a launch."
    elif OPTIONS["ssh_port"] in shown:
        shown = [option for option in shown if not option.name.startswith(_NOT_LISTED)]
        rest = "Also the --ssh-... options of a launch: see clusterdash --help-all."
    summary = f"{command.summary[0].upper()}{command.summary[1:]}."
    if command.argument.startswith("[RUN]") and name != "clean":
        summary += "\nRUN is an id or a name; the default is the latest."
    usage = f"usage: clusterdash {name} [OPTIONS] {command.argument}".rstrip()
    return "\n\n".join(filter(None, [usage, summary, f"options:\n{flags.describe(shown, SHORT)}" * bool(shown), rest]))
