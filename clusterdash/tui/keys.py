"""Every key, once. Bindings, the key bar, help, the palette and the user's keys.yaml all read this table.

To add one, put a line here and an `action_ID` method on the widget that binds its group.
"""

from __future__ import annotations

import functools
import os
import re

from textual.binding import Binding, BindingType
from textual.keys import Keys, format_key

from clusterdash.errors import InputError, did_you_mean
from clusterdash.tui import config
from clusterdash.tuples import NamedTuple


class Key(NamedTuple):
    id: str
    keys: str
    label: str  # in the key bar
    help: str


GROUPS = {
    "Everywhere": [
        Key("help", "question_mark,f1", "help", "Show the keys"),
        Key("palette", "colon,ctrl+p", "commands", "Find a command by name"),
        Key("choose_theme", "T", "theme", "Choose a theme"),
        Key("browse", "b,f8", "runs", "Browse runs"),
        Key("cluster", "C,f10", "top", "Show the cluster's GPUs"),
        Key("leave", "q,ctrl+c,ctrl+q", "quit", "Quit; asks about a live job"),
    ],
    "Moving": [
        Key("up", "up,k", "up", "Up a line"),
        Key("down", "down,j", "down", "Down a line"),
        Key("previous_page", "pageup,ctrl+u", "page up", "Up a page"),
        Key("next_page", "pagedown,ctrl+d", "page down", "Down a page"),
        Key("top", "g,home", "top", "To the start"),
        Key("bottom", "G,end", "follow", "To the end, and follow"),
    ],
    "Run": [
        Key("show_logs", "1", "Logs", "Show the logs"),
        Key("show_rendezvous", "2", "Rendezvous", "Show the rendezvous"),
        Key("show_gpus", "3", "GPUs", "Show GPUs and hosts"),
        Key("show_charts", "4", "Charts", "Show the charts"),
        Key("show_events", "5", "Events", "Show what happened"),
        Key("next_rank", "right_square_bracket,tab", "next rank", "Select the next rank"),
        Key("previous_rank", "left_square_bracket,shift+tab", "previous rank", "Select the previous rank"),
        Key("go_to_rank", "number_sign", "rank", "Go to a rank or host"),
        Key("first_error", "e", "error", "Jump to the first error"),
        Key("report", "v", "report", "Show or hide the report"),
        Key("back", "escape", "back", "Clear, unzoom, or go back"),
    ],
    "Job": [
        Key("stop", "x", "stop", "Stop the job"),
        Key("kill", "X", "kill", "Kill the job now"),
        Key("restart", "R", "restart", "Restart all ranks"),
        Key("run_again", "r", "run again", "Run a finished job again"),
        Key("signal", "s", "signal", "Signal a rank"),
        Key("stacks", "S", "stacks", "Show where every rank is"),
        Key("slow_rank", "P", "slow rank", "Find the slow rank"),
        Key("add_host", "plus", "add host", "Add hosts"),
        Key("drain_host", "minus", "drain", "Drain a host"),
    ],
    "Logs": [
        Key("zoom", "z,enter", "zoom", "Zoom in on the rank, or out"),
        Key("merge", "m", "merge", "Merge all ranks by time"),
        Key("fold", "f", "fold", "Fold lines that ranks share"),
        Key("search", "slash,ctrl+f", "search", "Search by regex"),
        Key("next_match", "n", "next", "Next match"),
        Key("previous_match", "N", "previous", "Previous match"),
        Key("filter", "ampersand", "filter", "Filter by regex; ! inverts"),
        Key("pause", "space", "pause", "Pause, or follow again"),
        Key("wrap", "w", "wrap", "Wrap long lines"),
        Key("timestamps", "t", "times", "Show timestamps"),
        Key("stderr_only", "E", "stderr", "Show only stderr"),
        Key("attempt", "a", "round", "Show an earlier round"),
        Key("copy", "c", "copy", "Copy the selection or page"),
        Key("type", "i", "stdin", "Type to the rank's stdin"),
        Key("left", "left,h", "left", "Scroll left"),
        Key("right", "right,l", "right", "Scroll right"),
    ],
    "Charts": [
        Key("log_scale", "L", "log scale", "Show losses on a log scale"),
        Key("compare", "o", "compare", "Compare losses with an earlier run"),
    ],
    "Replay": [
        Key("play", "p", "play/pause", "Play or pause"),
        Key("slower", "less_than_sign", "slower", "Half the speed"),
        Key("faster", "greater_than_sign", "faster", "Twice the speed"),
        Key("rewind", "comma", "back", "Seek back"),
        Key("skip", "full_stop", "ahead", "Seek ahead"),
    ],
    "Launch": [
        Key("launch", "ctrl+r,f5", "launch", "Launch the job"),
        Key("check_hosts", "ctrl+t,f6", "check hosts", "Connect to the hosts, and check them"),
        Key("doctor", "f9", "doctor", "Check versions, network and limits too"),
        Key("preview", "ctrl+l,f7", "preview", "Preview each rank's plan"),
        Key("open_hostfile", "ctrl+o", "open", "Open a hostfile"),
        Key("save_hostfile", "ctrl+s", "save", "Save the hostfile"),
        Key("save_hostfile_as", "f4", "save as", "Save the hostfile under another name"),
        Key("import_hosts", "ctrl+g", "import", "Import hosts from ssh config or Slurm"),
        Key("save_job", "f2", "save job", "Save as a job file"),
        Key("more_options", "f3", "options", "Find an option, and set it"),
    ],
    "Hosts": [
        Key("switch_host", "space", "on/off", "Switch the host off or on"),
        Key("host_details", "enter", "details", "Show addresses, RDMA and the check"),
    ],
    "Runs": [
        Key("open_run", "enter", "open", "Open the run"),
        Key("replay_run", "p", "replay", "Replay the run"),
        Key("repeat_run", "r", "run again", "Run it again"),
        Key("edit_run", "e", "edit", "Edit it on the launch screen"),
    ],
    "Top": [
        Key("list_gpus", "1", "GPUs", "Show hosts and GPUs"),
        Key("list_processes", "2", "Processes", "Show the processes"),
        Key("list_jobs", "3", "Jobs", "Show the jobs"),
        Key("open", "enter", "open", "Open the run, or the details"),
        Key("sort", "s", "sort", "Sort by the next measure"),
        Key("narrow", "slash,ctrl+f", "filter", "Filter by words; ! inverts"),
        Key("fold_host", "f", "fold", "Fold the host, or unfold it"),
        Key("fold_hosts", "F", "fold all", "Fold or unfold all hosts"),
        Key("pick", "space", "select", "Select a GPU, or a host's free ones"),
        Key("launch_here", "n", "new job", "Start a job on the selected GPUs"),
        Key("end_process", "x", "end", "End a process or job of yours"),
        Key("kill_process", "X", "kill", "Kill it now"),
        Key("clear", "escape", "back", "Clear, or go back"),
    ],
    "Browser": [Key("new_job", "n", "new job", "Start a new job")],
}
KEYS = {key.id: key for group in GROUPS.values() for key in group}
_SYMBOLS = {"escape": "esc", "enter": "enter", "pageup": "pgup", "pagedown": "pgdn"}
_NAMED = {key.value for key in Keys}


def bindings(*groups: str, priority: bool = False) -> list[BindingType]:
    keys = [key for group in groups for key in GROUPS[group]]
    return [Binding(key.keys, key.id, key.help, id=key.id, priority=priority) for key in keys]


def spell(key: str) -> str:
    *modifiers, last = key.split("+") if len(key) > 1 else [key]
    name = _SYMBOLS.get(last) or (last.upper() if re.fullmatch(r"f\d+", last) else format_key(last))
    return "".join("^" if modifier == "ctrl" else modifier + "+" for modifier in modifiers) + name


def read_keymap() -> dict[str, str]:
    """The user's keys.yaml: `zoom: Z` or `zoom: Z,ctrl+z`."""
    if not os.path.exists(config.path("keys.yaml")):
        return {}
    keymap = {}
    for name, (value, where) in config.read_table(config.path("keys.yaml"), "key file").items():
        if name not in KEYS:
            hint = did_you_mean(name, KEYS) or " The command palette shows each one's name."
            raise InputError(f"{where}: there is no action {name[:80]!r}.{hint}")
        keys = [_as_textual_spells(key.strip()) for key in value.split(",")]
        for key in keys:
            last = re.sub(r"^((ctrl|shift|alt|super)\+)+", "", key)
            if last not in _NAMED and len(format_key(last)) != 1:
                raise InputError(f"{where}: {key[:80]!r} is not a key. Write keys like Z, ctrl+z, f9 or comma.")
        keymap[name] = ",".join(keys)
    return keymap


def _as_textual_spells(key: str) -> str:
    """The screens write ^x, and the docs Ctrl-X or F5."""
    key = re.sub(r"(?i)^(\^|ctrl-)(?=.)", "ctrl+", key)
    return key.lower() if len(key) > 1 else key


@functools.cache
def canonical(key: str) -> str:
    """`?` as `question_mark`, which is how Textual knows it."""
    return next(iter(Binding.make_bindings([Binding(key, "")]))).key
