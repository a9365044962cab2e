"""Series, progress, alarms and lost steps."""

import json
import math

import pytest

from clusterdash.cli import inspect
from clusterdash.diagnosis import report
from clusterdash.runs import directory, events
from clusterdash.runs.views.lines import Index
from clusterdash.runs.views.metrics import Metrics
from clusterdash.runs.views.training.ends import latest
from clusterdash.runs.views.training.restarts import Restarts
from clusterdash.runs.views.training.series import MAX_POINTS
from clusterdash.tui.run.plot import chart
from tests.tui.test_numbers import recording, replayed

LINE = "step {}/100 loss=1.5\n"
BAR = "\r 5%|▌ | {}/100 [00:01<00:19, 4.00it/s]"


def read_all(made):
    index = Index(made.run)
    index.refresh()
    found = Metrics(index)
    while found.advance(math.inf):
        pass
    return found


def state_of(made):
    return directory.load(made.path).state


def count(made, steps, line=LINE, rank=0):
    for step in steps:
        made.now += 2
        made.write(rank, line.format(step))
    return made


def restart(made):
    made.exit(range(made.size), 1)
    made.end()
    made.now += 5
    return made.start()


def setbacks(made):
    index = Index(made.run)
    return list(Restarts(index).news(state_of(made), index.written()))


def progress(made, later=0):
    return str(latest(directory.load(made.path), thorough=True).progress(state_of(made), made.now + later))


def drawn(made, **options):
    rows = chart(read_all(made).loss, state_of(made), 50, 8, "primary", **options)
    return ["".join(span.text for span in row) for row in rows]


def test_nan_on_any_rank_is_flagged_but_not_a_best_so_far():
    made = recording(4)
    made.write(0, "best=inf loss=1.0\n")
    assert not read_all(made).blowup
    made.write(3, "loss=NaN\n")
    assert read_all(made).blowup[:2] == ("loss", 3)


def test_an_overflow_that_has_passed_raises_no_alarm():
    made = recording()
    made.write(0, "{'loss': 1.6, 'grad_norm': nan}\n{'loss': 1.5, 'grad_norm': 2.0}\n")
    assert not read_all(made).blowup


@pytest.mark.parametrize("numbers", [40, 200])
def test_a_line_of_many_numbers_is_charted(numbers):
    line = "step {0} " + " ".join(f"m{number}=0.{{0}}" for number in range(numbers)) + " loss=1.{0}\n"
    charted = read_all(count(recording(), range(5), line)).charted()
    assert charted[0].name == "loss" and len(charted) > 40


def test_among_thousands_of_ranks_the_charted_one_is_not_sampled_away():
    made = recording(1024)
    made.train(range(1, 7))
    assert len(read_all(made).series["loss"].points) == 6


def test_a_long_run_is_charted_from_end_to_end_in_bounded_points():
    made = recording()
    for step in range(2500):
        made.now += 0.5
        for rank in (0, 1):
            made.write(rank, f"step={step} loss={2500 - step}\n")
    series = read_all(made).series
    values = [point.value for point in series["loss"].points]
    assert len(values) <= MAX_POINTS and values[0] > 2450 and series["loss"].last == 1
    assert series["steps/s"].last == 2


def test_bars_of_evaluation_and_saving_leave_the_rate_alone():
    assert max(point.value for point in read_all(replayed("transformers")).series["steps/s"].points) < 5


@pytest.mark.parametrize("line", [LINE, BAR])
def test_progress_has_the_time_left(line):
    assert progress(count(recording(), range(1, 41), line)) == "step 40/100 (40%), 2:00 left"


def test_progress_may_be_on_the_last_rank():
    assert progress(count(recording(8), range(1, 41), rank=7)).startswith("step 40/100")


def test_progress_is_found_behind_other_output():
    made = count(count(recording(), range(1, 41)), range(20), "fetched shard {}\n")
    assert progress(made).startswith("step 40/100")


def test_steps_that_stand_still_are_told():
    assert progress(count(recording(), range(1, 41)), later=300) == "step 40/100 (40%), no step for 5:00"


def test_keras_epoch_is_found_far_back():
    made = recording()
    made.write(0, "Epoch 3/4\n")
    count(made, range(1, 51), "\r{}/100 ━━━━ 9s 2s/step - loss: 0.5")
    assert progress(made).startswith("step 250/400")


def test_ls_shows_progress_a_stall_and_a_nan(capsys):
    made = count(recording(4), range(1, 11))
    made.write(2, "step 10/100 loss=nan\n")
    made.emit(events.Stalled(0, "no output for a minute", ()))
    inspect.list_runs({"log_dir": made.path + "/.."}, [])
    assert "step 10/100 (10%), STALLED, loss NaN" in capsys.readouterr().out


def test_status_is_valid_json_with_a_nan(capsys):
    made = count(recording(), [1], "step {} loss=nan\n")
    inspect.status({"json": True}, [made.path])
    status = json.loads(capsys.readouterr().out, parse_constant=pytest.fail)
    assert status["nan"] == {"name": "loss", "rank": 0, "value": "NaN"}


@pytest.mark.parametrize(
    ("line", "before", "after", "lost", "from_zero"),
    [
        (LINE, range(1, 31), range(21, 25), 10, False),
        (LINE, range(10, 60, 10), [40], 20, False),
        (LINE, range(1, 31), [31], 0, False),
        (LINE, range(1, 31), [1], 30, True),
        (LINE, range(0, 60, 10), [0], 50, True),
        (BAR, range(31), [0, 21], 10, False),
        (BAR, range(31), [0, 1], 30, True),
    ],
)
def test_lost_steps_are_counted(line, before, after, lost, from_zero):
    made = count(restart(count(recording(), before, line)), after, line)
    assert [(one.lost, one.from_zero) for one in setbacks(made)] == [(lost, from_zero)]


def test_the_first_step_of_a_later_epoch_is_not_step_0():
    made = count(count(recording(), range(1, 9), "epoch 1 step {} loss=1\n"), range(1, 5), "epoch 2 step {} loss=1\n")
    count(restart(made), [1], "epoch 2 step {} loss=1\n")
    assert [(one.lost, one.from_zero) for one in setbacks(made)] == [(4, False)]


@pytest.mark.parametrize("second_epoch", [range(1, 5), range(9, 13)], ids=["counted anew", "counted on"])
def test_lost_steps_reach_back_into_an_earlier_epoch(second_epoch):
    made = count(count(recording(), range(1, 9), "epoch 1 step {} loss=1\n"), second_epoch, "epoch 2 step {} loss=1\n")
    count(restart(made), [6], "epoch 1 step {} loss=1\n")
    assert [one.lost for one in setbacks(made)] == [7]


def next_stage(made):
    made.attempt += 1
    fields = {"attempt": 1, "passed": 1, "hosts": ["gpu1"] * 2, "launcher": "torchrun", "max_restarts": 0}
    made.emit(events.StageStarted(**{**dict.fromkeys(events.StageStarted._fields, ""), **fields}))
    return made


def test_a_later_stage_is_no_restart():
    made = count(next_stage(count(recording(), range(1, 31))), range(1, 5))
    assert not setbacks(made) and "↻" not in "".join(drawn(made))


def test_a_bar_tells_the_step_of_the_restart_though_lines_come_rarely():
    made = restart(count(recording(), (10, 20, 30, 40)))
    count(count(made, (26, 27), BAR), (30,))
    assert [(one.resumed, one.lost) for one in setbacks(made)] == [(25, 15)]


def test_a_setting_that_changes_before_the_first_step_is_not_charted():
    made = recording()
    made.write(0, "max_iters = 60\nmax_iters = 100000\n")
    assert "max_iters" not in [one.name for one in read_all(count(made, range(5))).charted()]


def test_a_setting_of_a_job_that_never_takes_a_step_is_not_charted():
    made = recording()
    made.write(0, "max_iters = 60\nmax_iters = 100000\n")
    assert not read_all(made).charted()


def test_the_report_adds_up_useful_and_lost_time():
    made = count(restart(count(recording(), range(1, 31))), range(21, 101))
    made.emit(events.Finished("succeeded", 0))
    assert "useful time: 3:20 of 3:45 (89%); lost: 0:25, with 10 steps" in report.write(made.path, {})


def test_a_chart_is_over_steps_and_marks_a_restart():
    rows = drawn(count(restart(count(recording(), range(1, 31))), range(21, 61)))
    assert "↻" in rows[1] and rows[-1].split()[1:3] == ["step", "1"]


def test_a_log_scale_leaves_out_what_is_not_positive():
    rows = drawn(count(recording(), [100, 10, 1, 0], "loss={}\n"), log=True)
    assert rows[-2].split("┤")[0].strip() == "1"


def test_an_earlier_run_shares_the_axes():
    earlier = read_all(count(recording(), range(1, 91))).loss
    assert drawn(count(recording(), range(1, 11)), earlier=earlier)[-1].endswith(" 90 ")


LOSS_BAR = "\r 5%|▌ | {}/10 [00:01<00:19, 4.00it/s, loss=1.0]"


@pytest.mark.parametrize("line", ["step {}/10 loss=1\n", LOSS_BAR], ids=["lines", "bars"])
def test_a_count_in_unnamed_epochs_raises_no_alarm(line):
    made = count(recording(), [*range(1, 11), *range(1, 6)], line)
    assert not setbacks(count(restart(made), range(1, 4), line))


def test_a_bar_of_only_the_steps_left_raises_no_alarm():
    made = restart(count(recording(), range(1, 9), LOSS_BAR))
    assert not setbacks(count(made, range(1, 3), LOSS_BAR.replace("/10", "/4")))


def test_a_setting_named_step_is_not_the_first_step():
    made = restart(count(recording(), range(1, 31)))
    made.write(0, "step: 1\n")
    assert [one.resumed for one in setbacks(count(made, range(21, 24)))] == [20]


def test_a_restart_at_the_start_of_an_epoch_counts_the_earlier_ones():
    line = "Epoch [{}/5], Step [{{}}/10], Loss: 1.0\n"
    made = count(count(recording(), range(1, 11), line.format(1)), range(1, 6), line.format(2))
    count(restart(made), [1], line.format(2))
    assert [(one.resumed, one.reached) for one in setbacks(made)] == [(10, 15)]


def test_an_infinite_limit_on_the_norm_raises_no_alarm():
    assert not read_all(count(recording(), [1], "step {} loss=1.0 max_grad_norm=inf\n")).blowup


def test_the_eta_of_one_epoch_is_not_the_time_left():
    assert "left" not in progress(count(recording(), range(5), "Epoch: [0]  [ {}/90]  eta: 0:20:00  loss: 6.9\n"))
