"""What keys and clicks do on the run screen."""

from pathlib import Path

import pytest
import yaml
from textual.color import Color

from clusterdash.errors import InputError
from clusterdash.runs import events
from clusterdash.tui import themes
from clusterdash.tui.feed import Replay
from clusterdash.tui.keys import read_keymap
from clusterdash.tui.logs import patterns
from clusterdash.tui.paint import ROLES
from clusterdash.tui.run.screen import RunScreen
from tests.tui import recordings
from tests.tui.driving import drive, watch

WIDE_LINE = "wide " * 33 + "END\n"


def settings_file(name, text):
    path = Path(".config/clusterdash", name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def test_nothing_is_destroyed_without_a_yes():
    async def scenario(ui):
        await ui.press("x", "enter", "X", "escape", "R", "enter")

    assert watch(recordings.elastic("runs"), scenario).sent == []


@pytest.mark.parametrize(
    ("keys", "command"),
    [
        pytest.param(["x"], ("stop", {"reason": "stopped", "grace": None}), id="stop"),
        pytest.param(["X"], ("stop", {"reason": "stopped", "grace": 0}), id="kill"),
        pytest.param(["R"], ("restart", {}), id="restart"),
        pytest.param(["]", "s", "enter"], ("signal", {"name": "SIGUSR1", "ranks": [1]}), id="signal"),
        pytest.param(["-", "down", "enter"], ("scale", {"add": None, "remove": ["gpu2"], "nnodes": None}), id="drain"),
    ],
)
def test_a_yes_sends_the_command(keys, command):
    async def scenario(ui):
        await ui.press(*keys, "y")

    assert watch(recordings.elastic("runs"), scenario).sent == [command]


def test_the_reason_why_a_host_has_not_come_stays_on_the_screen():
    made = recordings.Recording("runs", "pending", ["pod-1"], 8)
    made.emit(events.Notice("waiting for pod-1: no node has room"), events.Notice("something else"))

    async def scenario(ui):
        assert "waiting for pod-1: no node has room" in ui.text

    watch(made, scenario, size=(80, 24))


def test_a_launchs_notices_do_not_pile_up_on_a_small_screen():
    made = recordings.Recording("runs", "pending", ["pod-1"], 8)

    async def scenario(ui):
        made.emit(events.Notice("one"), events.Notice("two"))
        await ui.settle()
        assert ui.messages == "two"

    watch(made, scenario, size=(80, 24))


def test_a_host_is_added_only_once_its_name_is_valid():
    async def scenario(ui):
        await ui.press("+")
        await ui.enter("gpu[9-")
        assert "not a host name" in ui.text
        await ui.enter("gpu9:4")

    assert watch(recordings.elastic("runs"), scenario).sent == [
        ("scale", {"add": "gpu9:4", "remove": [], "nnodes": None})
    ]


def test_a_click_selects_a_rank_and_a_double_click_zooms_a_pane():
    async def scenario(ui):
        await ui.click("gpu4 ●", offset=7)
        assert "▸ rank 9 gpu4" in ui.text and "rank 8 gpu4" in ui.text
        await ui.click("loss=", times=2)
        assert "▸ rank 8" in ui.text and "rank 9 gpu4" not in ui.text

    watch(recordings.elastic("runs"), scenario)


def test_a_click_on_the_scrollbar_scrolls_and_pauses():
    async def scenario(ui):
        await ui.press("z")
        await ui.pilot.click(offset=(78, 6))  # the top of the scrollbar
        await ui.settle()
        assert "step 110 " in ui.text and "paused" in ui.text

    watch(recordings.elastic("runs"), scenario)


def test_a_click_on_a_tab_shows_it():
    async def scenario(ui):
        await ui.click("3 GPUs")
        assert "HELD BY" in ui.text

    watch(recordings.elastic("runs"), scenario)


def test_key_hints_and_buttons_can_be_clicked():
    async def scenario(ui):
        await ui.click("x stop")
        await ui.click("y Stop")

    assert watch(recordings.elastic("runs"), scenario).sent == [("stop", {"reason": "stopped", "grace": None})]


def test_a_filter_hides_lines_until_escape():
    async def scenario(ui):
        await ui.press("m", "&")
        await ui.enter("!loss=|saved|it/s")
        assert "[/data/shard-7] is slow" in ui.text and "lr=" not in ui.text
        await ui.press("escape")
        assert "lr=" in ui.text

    watch(recordings.elastic("runs"), scenario)


def test_copying_takes_the_lines_that_are_shown():
    async def scenario(ui):
        await ui.press("m", "&")
        await ui.enter("!loss=|saved|it/s")
        await ui.press("c")
        assert ui.app.clipboard == "WARNING: [/data/shard-7] is slow, retrying"

    watch(recordings.elastic("runs"), scenario)


def test_stderr_can_be_shown_alone_and_with_stdout_again():
    async def scenario(ui):
        await ui.press("m", "E")
        assert "300/1000" in ui.text and "loss=" not in ui.text
        await ui.press("E")
        assert "loss=" in ui.text

    watch(recordings.elastic("runs"), scenario)


def test_a_pause_holds_new_lines_back_until_following_again():
    made = recordings.elastic("runs")

    async def scenario(ui):
        await ui.press("z", "space")
        made.write(0, "one\n" + WIDE_LINE)
        await ui.settle()
        assert "paused, 2 new lines" in ui.text and "wide" not in ui.text
        await ui.press("G")
        assert "wide" in ui.text and "END" not in ui.text

    watch(made, scenario)


def test_a_match_that_is_out_of_sight_is_brought_into_it():
    made = recordings.elastic("runs")
    made.write(0, WIDE_LINE)

    async def scenario(ui):
        await ui.press("z", "slash")
        await ui.enter("EN.")
        assert "wide END" in ui.text

    watch(made, scenario)


def test_wrapping_shows_the_end_of_a_long_line():
    made = recordings.elastic("runs")
    made.write(0, WIDE_LINE)

    async def scenario(ui):
        await ui.press("z")
        assert "END" not in ui.text
        await ui.press("w")
        assert "END" in ui.text

    watch(made, scenario)


def test_the_logs_of_an_earlier_attempt_can_be_shown():
    async def scenario(ui):
        await ui.press("z", "a", "down", "enter")
        assert "round 0" in ui.text and "step 120 " in ui.text and "step 130 " not in ui.text

    watch(recordings.elastic("runs"), scenario)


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


def test_keys_can_be_changed():
    settings_file("keys.yaml", "merge: M,f9\nfold: '%'\n")

    async def scenario(ui):
        await ui.press("m")
        assert "M merge  % fold" in ui.text and "merged" not in ui.text
        await ui.press("%")
        assert "folded" in ui.text

    watch(recordings.single("runs"), scenario)


def test_the_palette_finds_commands():
    async def scenario(ui):
        await ui.press(":")
        await ui.enter("rendezv")
        assert "NODE RANK" in ui.text

    watch(recordings.single("runs"), scenario)


def test_a_broken_key_file_is_named_and_passed_over():
    settings_file("keys.yaml", "zoom: Z\nmarge: M\n")

    async def scenario(ui):
        assert "keys.yaml:2: there is no action 'marge'. Did you mean merge?" in ui.messages
        assert "hello" in ui.text

    watch(recordings.single("runs"), scenario)


def test_a_broken_theme_is_named_and_passed_over():
    settings_file("theme", "mine\n")
    settings_file("themes/mine.yaml", "dark: true\nprimary: #123456\n")

    async def scenario(ui):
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


def test_losses_go_on_a_log_scale():
    async def scenario(ui):
        await ui.press("4", "L")
        assert ui.text.count(" log ") == 2  # the loss, and the key's hint

    watch(recordings.elastic("runs"), scenario)


def test_losses_are_laid_over_an_earlier_runs():
    async def scenario(ui):
        await ui.press("4", "o", "enter")
        await ui.settle()
        assert "dotted: oom" in ui.text

    recordings.failed("runs")
    watch(recordings.elastic("runs"), scenario)


def test_a_start_from_step_0_is_in_the_header():
    async def scenario(ui):
        assert "began again from step 0" in ui.text.splitlines()[0]

    made = recordings.Recording("runs", "forgetful", ["gpu1"], 1).start()
    made.train(range(1, 9))
    made.end()
    made.start().train(range(1, 3))
    watch(made, scenario)


def test_a_rank_is_shown_as_paused_from_sigstop_to_sigcont():
    made = recordings.single("runs")

    async def scenario(ui):
        made.emit(events.Signalled(0, "SIGSTOP", [0]))
        await ui.settle()
        assert "‖" in ui.text
        made.emit(events.Signalled(0, "SIGCONT", None))
        await ui.settle()
        assert "‖" not in ui.text

    watch(made, scenario)


@pytest.mark.parametrize(
    ("record", "key", "reason"),
    [(recordings.gathering, "R", "nothing to restart"), (recordings.single, "+", "hosts are fixed")],
)
def test_a_key_that_cannot_work_says_why_at_once(record, key, reason):
    async def scenario(ui):
        await ui.press(key)
        assert reason in ui.messages and isinstance(ui.app.screen, RunScreen)

    watch(record("runs"), scenario)


def test_the_rendezvous_tab_says_what_delays_a_round():
    made = recordings.single("runs")
    made.meet("preparing")
    made.emit(events.Notice("waiting for GPU memory to be freed"))

    async def scenario(ui):
        await ui.press("2")
        assert "│ waiting for GPU memory to be freed" in ui.text

    watch(made, scenario)


def test_a_theme_is_chosen_by_its_exact_name_before_a_longer_one():
    settings_file("themes/light.yaml", Path(themes.files()["daylight"]).read_text())

    async def scenario(ui):
        await ui.press("T")
        await ui.enter("light")
        assert ui.app.theme == "light"

    watch(recordings.single("runs"), scenario)


def test_a_list_with_no_match_says_so():
    async def scenario(ui):
        await ui.press("T")
        await ui.type("zzz")
        assert "nothing matches" in ui.text

    watch(recordings.single("runs"), scenario)


@pytest.mark.parametrize("spelling", ["^x", "Ctrl-X", "Ctrl+X"])
def test_a_key_may_be_written_as_the_screens_and_the_docs_write_it(spelling):
    settings_file("keys.yaml", f"stop: {spelling}")
    assert read_keymap() == {"stop": "ctrl+x"}


def test_a_cut_line_is_marked_beside_the_scroll_bar():
    made = recordings.single("runs")
    made.write(0, "short\n" * 100 + WIDE_LINE)

    async def scenario(ui):
        assert "…▐" in ui.text

    watch(made, scenario)
