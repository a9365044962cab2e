"""Which numbers are read from trainers' output, and how they are exported."""

import json
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from clusterdash.runs.views.training import export
from clusterdash.runs.views.training.reader import Reader
from tests.tui.recordings import EPOCH, Recording

TRAINERS = Path(__file__).parent.parent / "data" / "trainers"  # each line: seconds, stream, and what was written


def recording(ranks=2):
    return Recording(tempfile.mkdtemp(dir="."), "log", ["gpu1"], ranks).start()


def exported(made):
    return json.loads(b"".join(export.as_json(made.run)), parse_constant=pytest.fail)


def series_in(*writes):
    made = recording()
    for text in writes:
        made.write(0, text)
    return exported(made)


def replayed(trainer):
    made = recording()
    for line in (TRAINERS / f"{trainer}.jsonl").read_bytes().splitlines():
        seconds, stream, text = json.loads(line)
        made.now = EPOCH + seconds
        made.write(0, text, stream)
    return made


def steps_by_name(series):
    return {name: [step for step, _ in points] for name, points in series.items()}


@pytest.mark.parametrize(
    ("header", "name"),
    [
        ("INFO:test:", "loss"),
        ("2027-01-01 10:00:00,123 - test - INFO - ", "loss"),
        ("01/01/2027 10:00:00 - INFO - test - ", "loss"),
        ("[2027-01-01 10:00:00,123][test][INFO] - ", "loss"),
        ("10:00:00.123 | \x1b[1mINFO    \x1b[0m | test:main:12 - ", "loss"),
        ("INFO:test:Validation: ", "val loss"),
        ("INFO:root:Test: ", "test loss"),
        ("INFO:Test: ", "test loss"),
        ("10:00:00 - INFO - Test - ", "test loss"),
    ],
)
def test_the_message_tells_an_evaluation_and_the_loggers_name_does_not(header, name):
    assert list(series_in(f"{header}step 5 loss 0.3\n", f"{header}loss=0.2\n")) == [name]


@pytest.mark.parametrize(
    ("line", "step", "expected"),
    [
        ("step 10 loss=0.31, lr: 3e-4.", 10, {"loss": 0.31, "lr": 3e-4}),
        ("{'loss': '2.5', 'grad_norm': 1.0, \"epoch\": 0.5}", None, {"loss": 2.5, "grad_norm": 1}),
        ("Epoch 2:  5%|▌  | 5/100 [00:01<00:19,  4.00it/s, train/loss=1.5]", 205, {"steps/s": 4, "train/loss": 1.5}),
        ("5/100 [00:10<03:10,  2.00s/it]", 5, {"steps/s": 0.5}),
        ("step:3 loss:0.25", 3, {"loss": 0.25}),
        ("step 3 loss=tensor(0.5, grad_fn=<Mean>) tokens: 12,234,567", 3, {"loss": 0.5, "tokens": 12234567}),
        ("step 007 loss=00.5 gain=+.5", 7, {"loss": 0.5, "gain": 0.5}),
        ("step 4 loss: 0.25 mean absolute error: 0.125", 4, {"loss": 0.25, "error": 0.125}),
        ("| epoch   1 |   200/ 2983 batches | lr 20.00 | loss  5.80", 200, {"lr": 20, "loss": 5.8}),
        ("step 4 head_loss=nan char_error_rate=0.1", 4, {"head_loss": None, "char_error_rate": 0.1}),
        ("Epoch [1/5], Step [20/600], Loss: 0.4", 20, {"loss": 0.4}),
        ("Val Loss: 0.5 Acc: 0.9", None, {"val loss": 0.5, "val acc": 0.9}),
        ("iter 7: loss 4.25, time 35.1ms, mfu 9.50%", 7, {"loss": 4.25, "time": 35.1, "mfu": 9.5}),
        ("step 250: train loss 2.0, val loss 2.2", 250, {"train loss": 2, "val loss": 2.2}),
        (
            "Iter 5: Train loss 2.1, Learning Rate 1.000e-05, It/sec 2.0, Peak mem 3.5 GB",
            5,
            {"train loss": 2.1, "learning rate": 1e-5, "it/sec": 2, "peak mem": 3.5},
        ),
        (
            " [2027-01-01 10:00:00] iteration    60/  1000 | elapsed time per iteration (ms): 83.6 | lm loss: 7.1E+00 |"
            " loss scale: 1.0 | number of nan iterations:   0 |",
            60,
            {"elapsed time per iteration (ms)": 83.6, "lm loss": 7.1, "loss scale": 1, "number of nan iterations": 0},
        ),
        (
            " validation loss at iteration 50 | lm loss value: 8.0E+00 | lm loss PPL: 2.9E+03 | ",
            50,
            {"val lm loss value": 8, "val lm loss ppl": 2900},
        ),
        (
            " validation loss at iteration 50 on test set | lm loss value: 8.0E+00 |",
            50,
            {"test lm loss value": 8},
        ),
        (
            "[titan] 2027-01-01 10:00:00,123 - root - INFO - \x1b[31mstep: 10  \x1b[32mloss:  7.5  \x1b[38;2;1;6;0m"
            "grad_norm:  1.5  \x1b[36mmemory: 40.25GiB(50.50%)  tps: 6,100  tflops: 1,350.25  mfu: 35.00%\x1b[39m",
            10,
            {"loss": 7.5, "grad_norm": 1.5, "memory": 40.25, "tps": 6100, "tflops": 1350.25, "mfu": 35},
        ),
        ("[titan] - INFO - validate step: 10  loss:  7.5  tps: 900", 10, {"val loss": 7.5, "val tps": 900}),
        (
            "Train: 1 [  50/200 ( 25%)]  Loss: 4.5 (4.7)  Time: 0.2s,  640.00/s  (0.3s,  426.67/s)  LR: 1.000e-02  "
            "Data: 0.01 (0.02)",
            250,
            {"loss": 4.5, "time": 0.2, "lr": 0.01, "data": 0.01},
        ),
        ("Test: [  48/48]  Loss:   1.5 ( 1.25)  Acc@1:  70.0 ( 71.5)", None, {"test loss": 1.25, "test acc@1": 71.5}),
        (
            "03/04 09:00:00 - mmengine - INFO - Epoch(train)  [2][ 10/90]  lr: 1.0e-02  eta: 2 days, 1:00:00  "
            "d0.loss_cls: 0.5  loss: 1.5",
            100,
            {"lr": 0.01, "d0.loss_cls": 0.5, "loss": 1.5},
        ),
        ("03/04 09:00:00 - mmengine - INFO - Iter(train) [  50/8000]  loss: 1.5", 50, {"loss": 1.5}),
        ("mmengine - INFO - Epoch(val) [2][9/9]    coco/bbox_mAP_50: 0.5", None, {"val coco/bbox_map_50": 0.5}),
        ("Train Epoch: 1 [640/60000 (1%)]\tLoss: 1.5", None, {"loss": 1.5}),
    ],
)
def test_a_line_gives_its_numbers(line, step, expected):
    assert series_in(line + "\n") == {name: [[step, value]] for name, value in expected.items()}


@pytest.mark.parametrize(
    "line",
    [
        "0%|   | 0/20 [00:00<?, ?it/s]",
        "Loading checkpoint shards: 100%|██| 2/2 [00:00<00:00, 70.00it/s]",
        "Validation DataLoader 0:  50%|█ | 1/2 [00:00<00:00, 90.00it/s]",
        "rank=3 pid: 77 at host:29500 ip=192.0.2.1 train.py:12 time=12:30:01 mode=info",
        "[W304 09:00:00.1 socket.cpp:207] [c10d] no name for the socket. err=-3",
        "Namespace(lr=0.1, steps=100, loss=2)",
        '  "dropout": 0.1,',
        "  Total optimization steps = 1,000",
        pytest.param("mask=" + "01" * 3000 + "x", id="a long run of digits"),
    ],
)
def test_other_lines_give_none(line):
    assert series_in(line + "\n", line + "\n") == {}


@pytest.mark.parametrize(
    ("trainer", "expected"),
    [
        ("transformers", {"loss": [2, 4, 6, 8], "eval_loss": [4, 8], "steps/s": [*range(1, 9)]}),
        ("lightning-tqdm", {"train_loss": [*range(1, 9)], "val_loss": [4, 8], "v_num": None}),
        ("lightning-rich", {"train_loss": [*range(1, 9)], "val_loss": [0, 4, 8], "v_num": None}),
        ("keras", {"loss": [*range(1, 9), 4, 8], "val_loss": [4, 8, 4, 8], "eval loss": [8]}),  # it fits twice
        ("mlx_lm", {"train_loss": [10, 20, 30], "val_loss": [1, 30], "tok/s": [10, 20, 30]}),
        ("deepspeed", {"lr": [0, 20, 40, 60], "currsamplespersec": [20, 40, 60], "micro_step": None}),
    ],
)
def test_a_real_trainers_numbers_are_at_their_steps(trainer, expected):
    found = steps_by_name(exported(replayed(trainer)))
    assert {name: found.get(name) for name in expected} == expected


def test_a_number_on_its_own_counts_once_it_changes():
    assert series_in("reward=1.5\n", "reward=2.5\n") == {"reward": [[None, 1.5], [None, 2.5]]}


def test_names_that_differ_in_a_digit_are_apart():
    assert series_in("step 1 loss1=0.5\nstep 1 loss2=0.7\n") == {"loss1": [[1, 0.5]], "loss2": [[1, 0.7]]}


def test_steps_that_begin_anew_in_each_epoch_are_counted_on():
    lines = [f"epoch {epoch} step {step}/20 loss=1.0\n" for epoch in (1, 2) for step in (10, 20)]
    assert steps_by_name(series_in(*lines)) == {"loss": [10, 20, 30, 40]}


def test_a_line_that_is_cut_by_a_write_is_read_whole():
    assert series_in("step 1 loss=0.", "25\nstep 2 loss=1") == {"loss": [[1, 0.25]]}


def test_unrounded_floats_keep_every_digit():
    points = [[step, 1 / step] for step in range(1, 200)]
    text = "".join(f"loss={value} step={step} gain={value}\n" for step, value in points)
    assert series_in(text) == {"loss": points, "gain": points}


def test_a_field_that_ends_among_many_digits_does_not_shift_the_rest():
    assert series_in("step 1 eta: 1:00:12345678901 loss1: 0.5 loss: 2.5\n") == {"loss1": [[1, 0.5]], "loss": [[1, 2.5]]}


def test_lines_between_redraws_keep_their_steps_in_a_long_log():
    made = recording()
    points = [[step, 1 / step] for step in range(1, 1000)]
    for step, loss in points:
        made.now += 1
        made.write(0, f"\r  0%|  | {step}/1000 [00:01<00:19,  4.00it/s]", 1)
        made.write(0, f"{{'loss': {loss}}}\n")
    assert exported(made) == {"steps/s": [[step, 4] for step, _ in points], "loss": points}


def test_every_point_is_exported():
    text = "".join(f"step {step} loss={step / 8}\n" for step in range(30000))
    writes = [text[start : start + 5000] for start in range(0, len(text), 5000)]
    assert series_in(*writes) == {"loss": [[step, step / 8] for step in range(30000)]}


def bar(step, total=100):
    return f"\r 10%|#   | {step}/{total} [00:01<00:09,  {step + 2}.00it/s]"


def test_lines_between_a_bars_frames_get_its_steps():
    made = recording()
    for step in range(1, 51):
        made.now += 1
        made.write(0, bar(step), 1)
        made.write(0, f"{ {'loss': step / 4} }\n" * (step % 2 == 0))
    assert exported(made)["loss"] == [[step, step / 4] for step in range(2, 51, 2)]


TURNS = st.tuples(
    st.integers(0, 4), st.sampled_from(["{'loss': 0.5}\n", "{'lr': 0.1}\n" * 2, "step 3 loss=0.1\n", "val_loss=1.5\n"])
)


@settings(deadline=None, max_examples=60)
@given(st.lists(st.tuples(st.sampled_from([12, 20]), TURNS, st.integers(1, 8)), max_size=5))
def test_blocks_read_together_give_the_points_of_those_read_in_turn(stretches):
    def points(found):
        flat = [(one.name, *point) for one in found for point in zip(one.steps, one.values, strict=True)]
        return sorted(flat, key=lambda point: point[0])

    blocks, step = [], 0
    for total, (stride, line), turns in stretches:
        for _ in range(turns):
            step = (step + stride - 1) % total + 1
            blocks += [bar(step, total).encode(), line.encode()]
    in_turn, together = Reader(), Reader()
    assert points(together.read(*blocks)) == points(one for block in blocks for one in in_turn.read(block))
    assert together.steps.now == in_turn.steps.now


def test_a_line_that_one_block_leaves_unfinished_counts_once():
    found = Reader().read(b"step 1 loss=0.5\nstep 2 loss=0.2", b"step 2 loss=0.25\nstep 3 loss=0.1")
    assert [value for points in found for value in points.values] == [b"0.5", b"0.25"]


def test_csv_has_every_rank_and_no_formula():
    made = recording()
    made.write(1, "step 1 '=a1': 2.0 @x=1.5 loss=-inf\n")
    made.write(0, "step 1 loss=+0.5\n")
    heading, *rows = b"".join(export.as_csv(made.run)).decode().splitlines()
    assert (heading, sorted(rows)) == (
        "step,name,value,rank,attempt",
        ["1,a1,2.0,1,0", "1,loss,-1e999,1,0", "1,loss,0.5,0,0"],
    )


PIECES = "step|epoch|loss|val| |  |=|:|/|,|.|-|e|0|17|nan|inf|[|]|(|)|'|%|\r|\n|it/s|ms/step|━|\x1b[A|Train: |eta: "


@settings(max_examples=100, deadline=None, suppress_health_check=list(HealthCheck), database=None)
@given(st.lists(st.sampled_from([*PIECES.split("|"), "|"]), max_size=40))
def test_any_output_gives_valid_json(pieces):
    assert all(name[0].isalpha() for name in series_in("".join(pieces) + "\n"))


def test_torchvisions_logger_keeps_evaluation_apart():
    lines = "Epoch: [0]  [ 10/90]  loss: 6.9 (7.0)\n", "Test:  [ 0/9]  loss: 1.2 (1.2)\n", "* Acc@1 72.1 loss 1.3\n"
    assert series_in(*lines)["loss"] == [[10, 6.9]]


def test_a_number_may_be_named_as_an_error():
    assert set(series_in("step 3 loss=0.8 reconstruction_error: 0.5\n")) == {"loss", "reconstruction_error"}


def test_the_top_of_a_fraction_is_no_accuracy():
    assert not series_in("Accuracy: 9800/10000 (98%)\n")


def test_a_host_with_test_in_its_name_still_trains():
    assert series_in("[gpu-test-1] step 3 loss=0.8\n") == {"loss": [[3, 0.8]]}


def test_a_dev_set_is_an_evaluation():
    assert set(series_in("[dev] step 40 loss=0.8\n")) == {"dev loss"}
