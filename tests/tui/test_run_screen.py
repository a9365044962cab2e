"""What keys and clicks do on the run screen."""

from pathlib import Path

import pytest
import yaml
from textual.color import Color

from clusterdash.errors import InputError
from clusterdash.runs import events
from clusterdash.tui import themes
from clusterdash.tui.feed import Replay
from clusterdash.tui.logs import patterns
from clusterdash.tui.paint import ROLES
from clusterdash.tui.run.screen import RunScreen
from tests.tui import recordings
from tests.tui.driving import drive, watch


def settings_file(name, text):
    path = Path(".config/clusterdash", name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def test_nothing_is_destroyed_without_a_yes():
    async def scenario(ui):
        await ui.press("x", "enter", "X", "escape", "R", "enter")
        assert ui.app.screen.feed.sent == []
        await ui.press("x", "y", "X", "y", "R", "y", "]", "s", "enter", "y", "-", "down", "enter", "y", "+")
        await ui.enter("gpu[9-")
        assert "not a host name" in ui.text
        await ui.enter("gpu9:4")

    assert watch(recordings.elastic("runs"), scenario).sent == [
        ("stop", {"reason": "stopped"}),
        ("stop", {"reason": "stopped", "grace": 0}),
        ("restart", {}),
        ("signal", {"name": "SIGUSR1", "ranks": [1]}),
        ("scale", {"add": None, "remove": ["gpu2"]}),
        ("scale", {"add": "gpu9:4", "remove": []}),
    ]


def test_the_mouse_reaches_ranks_tabs_hints_and_buttons():
    async def scenario(ui):
        await ui.click("gpu4 ●", offset=7)
        assert "▸ rank 9 gpu4" in ui.text and "rank 8 gpu4" in ui.text
        await ui.click("loss=", times=2)
        assert "▸ rank 8" in ui.text and "rank 9 gpu4" not in ui.text
        await ui.pilot.click(offset=(78, 6))  # the top of the scrollbar
        await ui.settle()
        assert "step 110 " in ui.text and "paused" in ui.text
        await ui.click("3 GPUs")
        assert "HELD BY" in ui.text
        await ui.click("x stop")
        await ui.click("y Stop")

    assert watch(recordings.elastic("runs"), scenario).sent == [("stop", {"reason": "stopped"})]


def test_filter_stderr_wrap_attempts_pause_and_copy():
    made = recordings.elastic("runs")

    async def scenario(ui):
        await ui.press("m", "&")
        await ui.enter("!loss=|saved|it/s")
        assert "[/data/shard-7] is slow" in ui.text and "lr=" not in ui.text
        await ui.press("c")
        assert ui.app.clipboard == "WARNING: [/data/shard-7] is slow, retrying"
        await ui.press("escape", "E")
        assert "300/1000" in ui.text and "loss=" not in ui.text
        await ui.press("E", "z", "space")
        made.write(0, "one\n" + "wide " * 33 + "END\n")
        await ui.settle()
        assert "paused, 2 new lines" in ui.text and "wide" not in ui.text
        await ui.press("G")
        assert "wide" in ui.text and "END" not in ui.text
        await ui.press("slash")
        await ui.enter("EN.")
        assert "wide END" in ui.text, "a match that is out of sight is brought into it"
        await ui.press("escape", "G", "w")
        assert "END" in ui.text
        await ui.press("a", "down", "enter")
        assert "attempt 0" in ui.text and "step 120 " in ui.text and "step 130 " not in ui.text

    watch(made, scenario)


def test_a_stall_does_not_pass_for_health():
    made = recordings.single("runs")

    async def scenario(ui):
        made.emit(events.Stalled(0, "rank 0 waits in pdb"))
        await ui.settle()
        assert "STALLED" in ui.text and "rank 0 waits in pdb" in ui.text
        made.emit(events.Stalled(0, ""))
        await ui.settle()
        assert "RUNNING" in ui.text

    watch(made, scenario)


def test_text_that_was_dragged_over_is_copied():
    async def scenario(ui):
        await ui.pilot.mouse_down(offset=(3, 6))
        await ui.pilot.hover(offset=(5, 6))
        await ui.pilot.mouse_up(offset=(5, 6))
        await ui.press("c")
        assert ui.app.clipboard == "ell"

    watch(recordings.single("runs"), scenario)


def test_markup_and_escape_codes_from_a_job_stay_text():
    made = recordings.Recording("runs", "x", ["[b]host"], 1).start()
    made.write(0, "[@click=app.quit]see[/] [/x] \x1b[31mred\x1b[0m \x1b]8;;http://x\x07link\x1bc\n")

    async def scenario(ui):
        made.emit(events.Notice("[/oops] \x1b[2Jrefused"))
        await ui.settle()
        assert "[@click=app.quit]see[/] [/x] red link" in ui.text and "rank 0 [b]host" in ui.text
        assert ui.messages == "[/oops] refused"
        segments = [one for strip in ui.app.screen._compositor.render_strips() for one in strip]
        assert not any("\x1b" in one.text for one in segments)
        colour = next(one.style.color.triplet for one in segments if one.text == "red")
        assert colour.hex == themes.load(themes.DEFAULT).error.lower()

    watch(made, scenario)


def test_a_pattern_that_never_ends_is_dropped(monkeypatch):
    monkeypatch.setattr(patterns, "_PATIENCE", 0.2)
    made = recordings.single("runs")
    made.write(0, "a" * 80 + "!\n")

    async def scenario(ui):
        await ui.press("/")
        await ui.enter("(a+)+$")
        assert "takes too long" in ui.messages and "hello" in ui.text

    watch(made, scenario)


def test_a_replay_plays_pauses_and_seeks_both_ways():
    now = [0.0]
    replay = Replay(recordings.failed("runs").path, speed=2, clock=lambda: now[0])

    async def scenario(ui):
        now[0] = 5
        await ui.press("z", "p")
        now[0] = 500
        await ui.settle()
        assert "step 50 " in ui.text and "step 60 " not in ui.text
        await ui.click("─ 0:10 / 1:00")
        assert "FAILED" in ui.text and "NaN" in ui.text
        await ui.press("comma")
        assert "RUNNING" in ui.text and "NaN" not in ui.text and "Traceback" not in ui.text

    drive(lambda: RunScreen(replay), scenario)


def test_keys_can_be_changed_and_the_palette_finds_commands():
    settings_file("keys.yaml", "merge: M,f9\nfold: '%'\n")

    async def scenario(ui):
        await ui.press("m")
        assert "M merge  % fold" in ui.text and "merged" not in ui.text
        await ui.press("%")
        assert "folded" in ui.text
        await ui.press(":")
        await ui.enter("rendezv")
        assert "NODE RANK" in ui.text

    watch(recordings.single("runs"), scenario)


def test_broken_settings_are_named_and_passed_over():
    settings_file("keys.yaml", "zoom: Z\nmarge: M\n")
    settings_file("theme", "mine\n")
    settings_file("themes/mine.yaml", "dark: true\nprimary: #123456\n")

    async def scenario(ui):
        assert "keys.yaml:2: there is no action 'marge'. Did you mean merge?" in ui.messages
        assert "mine.yaml:2: primary is not a colour" in ui.messages
        assert ui.app.theme == themes.DEFAULT and "hello" in ui.text

    watch(recordings.single("runs"), scenario)


def test_a_theme_is_tried_on_and_remembered_only_if_chosen():
    settings_file("themes/mine.yaml", Path(themes.files()["ember"]).read_text())
    made = recordings.single("runs")

    async def choose(ui):
        await ui.press("T", "up")
        assert ui.app.theme == "lagoon"
        await ui.press("escape")
        assert ui.app.theme == themes.DEFAULT
        await ui.press("T")
        await ui.enter("mine")

    async def come_back(ui):
        assert ui.app.theme == "mine"

    watch(made, choose)
    watch(made, come_back)


@pytest.mark.parametrize("name", themes.files(own=False))
def test_every_theme_of_ours_can_be_read_against_its_background(name):
    def light(colour):
        red, green, blue = (((one + 0.055) / 1.055) ** 2.4 for one in Color.parse(colour).normalized)
        return 0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05

    theme = themes.load(name)
    assert theme.primary.lower() == yaml.safe_load(Path(themes.files()[name]).read_text())["primary"]
    for colour in (theme.foreground, theme.variables["muted"], *(getattr(theme, role) for role in ROLES)):
        dark, bright = sorted([light(colour), light(theme.background)])
        assert bright / dark >= (7 if name == "high-contrast" else 4.5)  # WCAG's AAA and AA


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("primry: red", "1: unknown field 'primry'. Did"),
        ("dark: true", "lacks primary"),
        ("a: [", ":1: not valid YAML"),
    ],
)
def test_a_bad_theme_says_what_to_mend(text, message):
    settings_file("themes/bad.yaml", text)
    with pytest.raises(InputError, match=message):
        themes.load("bad")
