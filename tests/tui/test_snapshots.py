"""Every screen and dialog, at both sizes."""

import json
from pathlib import Path

import pytest

from clusterdash.tui.browser import BrowserScreen
from clusterdash.tui.feed import Replay
from clusterdash.tui.launch.screen import LaunchScreen
from clusterdash.tui.run.screen import RunScreen
from tests.tui import recordings
from tests.tui.driving import LARGE, SMALL, drive, watch

# The large size needs no lab either, but is slow.
SIZES = [pytest.param(SMALL, id="80x24"), pytest.param(LARGE, id="200x50", marks=pytest.mark.cluster)]
pytestmark = pytest.mark.parametrize("size", SIZES)
FIXED = {"python": "/opt/ml/bin/python", "cwd": "/srv/project"}


def test_a_live_run(size):
    async def scenario(ui):
        await ui.picture("tiled")
        await ui.picture("zoomed, with timestamps", "z", "t")
        await ui.picture("merged", "t", "m")
        await ui.picture("folded", "f")
        await ui.picture("search", "/")
        await ui.enter("(slow")
        await ui.picture("a bad pattern")
        await ui.enter("slow")
        await ui.picture("found")
        for key, name in zip("2345", ("rendezvous", "GPUs", "charts", "events"), strict=True):
            await ui.picture(name, key)

    watch(recordings.elastic("runs"), scenario, size, "run")


def test_the_dialogs_of_a_live_run(size):
    async def scenario(ui):
        await ui.press("z")
        dialogs = {"x": "stop", "X": "kill", "R": "restart", "+": "add", "-": "drain", "a": "attempts", "q": "quit"}
        for key, name in {**dialogs, "i": "stdin", "?": "help", ":": "palette", "T": "themes", "s": "signals"}.items():
            await ui.picture(name, key)
            await ui.pilot.press("enter" if key == "s" else "escape")
        await ui.settle()
        await ui.picture("signal")

    watch(recordings.elastic("runs"), scenario, size, "dialogs")


def test_a_failure(size):
    async def scenario(ui):
        await ui.picture("report")
        await ui.picture("the culprit's log", "e")
        await ui.picture("NaN", "4")

    watch(recordings.failed("runs"), scenario, size, "failure")


@pytest.mark.parametrize(("name", "key"), [("single", "3"), ("gathering", "2"), ("huge", "f")])
def test_extremes(size, name, key):
    async def scenario(ui):
        await ui.picture("at first")
        await ui.picture(f"after {key}", key)

    watch(getattr(recordings, name)("runs"), scenario, size, name)


def test_other_makes_of_gpu(size):
    watch(recordings.makes("runs"), lambda ui: ui.picture("GPUs", "3"), size, "makes")


def test_a_replay(size):
    replay = Replay(recordings.elastic("runs").path, clock=lambda: 0)

    async def scenario(ui):
        await ui.press("p", ">")
        replay.seek(recordings.EPOCH + 25)
        await ui.settle()
        await ui.picture("between two rounds")

    drive(lambda: RunScreen(replay), scenario, size, "replay")


def test_the_browser(size):
    for record in (recordings.single, recordings.elastic, recordings.failed):
        record("runs")

    async def scenario(ui):
        await ui.picture("runs")
        await ui.picture("run again", "r")

    drive(BrowserScreen, scenario, size, "browser", clock=lambda: recordings.EPOCH + 90)


def test_the_launch_screen(size):
    recordings.failed("runs")
    Path(".ssh").mkdir()
    Path(".ssh/config").write_text("Host login *.example\nHost box-a box-b\n")

    async def scenario(ui):
        await ui.picture("empty")
        await ui.type("# the big ones\ngpu[1-2] slots=2\nme@gpu9 slot=2")
        await ui.picture("a mistake")
        await ui.press("ctrl+u", "tab", "shift+tab", "down", "tab")
        await ui.type("train.py --api-key hunter2hunter2")
        await ui.picture("complete")
        dialogs = {"ctrl+l": "preview", "ctrl+s": "save", "ctrl+o": "unsaved", "ctrl+g": "import", "f2": "save job"}
        for key, name in {**dialogs, "f3": "options", "f1": "help"}.items():
            await ui.picture(name, key)
            await ui.pilot.press("escape")

    drive(lambda: LaunchScreen(FIXED), scenario, size, "launch")


def test_an_mlx_hostfile(size):
    links = [[None, "rdma_en2", "rdma_en3"], ["rdma_en2", None, "rdma_en4"], ["rdma_en3", None, None]]
    entries = [{"ssh": f"studio{n}", "ips": [f"192.0.2.{n + 1}"], "rdma": row} for n, row in enumerate(links)]
    Path("mlx.json").write_text(json.dumps({"backend": "jaccl", "hosts": entries}, indent=1))

    async def scenario(ui):
        await ui.picture("opened")
        await ui.picture("details", "shift+tab", "shift+tab", "enter")
        await ui.picture("open another", "escape", "ctrl+o")
        await ui.press("escape", "f4")
        await ui.enter(".")
        await ui.press("f4")
        Path("taken.json").write_text("[]")
        await ui.enter("taken.json")
        await ui.picture("overwrite")

    drive(lambda: LaunchScreen({**FIXED, "hostfile": "mlx.json", "command": ["train.py"]}), scenario, size, "mlx")
