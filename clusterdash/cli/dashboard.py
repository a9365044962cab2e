"""Plain `clusterdash` and `clusterdash top` on a terminal, and clusterdash replay."""

from __future__ import annotations

import contextlib
import os
from typing import TYPE_CHECKING

from clusterdash.cli import finding, launchers, watch
from clusterdash.errors import InputError
from clusterdash.job.options import Settings

if TYPE_CHECKING:
    from clusterdash.runs.client.follow import Follower
    from clusterdash.top.watcher import Watcher


def home(settings: Settings, words: list[str]) -> int:
    from clusterdash.tui.app import show_launcher

    return _report(*show_launcher(settings, _translate))


def top(watcher: Watcher, settings: Settings) -> int:
    from clusterdash.tui.app import show_top

    return _report(*show_top(watcher, settings.get("log_dir"), _translate))


def _report(follower: Follower | None, interrupted: bool) -> int:
    """On the last run that was launched from the dashboard."""
    if not follower:
        return 0
    with contextlib.closing(follower):
        return watch.sum_up(follower, interrupted)


def _translate(settings: Settings) -> Settings:
    try:
        return launchers.translate(settings, settings, os.environ, lambda warning: None)
    except launchers.Answered:
        raise InputError("command: it only prints information, and starts no job. End it with a script.") from None


def replay(settings: Settings, words: list[str]) -> int:
    run = finding.find(settings, words, whole=True)
    if not watch.wants_tui(settings):
        raise InputError("a replay needs a terminal. To print the run's output, use: clusterdash logs")
    from clusterdash.tui.app import show_replay

    show_replay(run.path, float(settings.get("speed", 1)), settings.get("log_dir"))
    return 0
