import pytest

from clusterdash.tui.paint import first_clauses, fit
from clusterdash.tui.top.marks import whole_words


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("host gpu3 was lost", "host gpu3…  "),
        ("host gpu300 was lost", "host gpu300…"),
        ("in /a/very/long/path/to/a/file", "in /a/very/…"),
        ("short", "short       "),
    ],
)
def test_text_is_cut_after_a_whole_word(text, shown):
    assert fit(text, 12) == shown


def test_a_hint_loses_whole_clauses():
    assert first_clauses("ranks per host (default: its slots, else its GPUs)", 36) == "ranks per host"


def test_a_command_in_top_is_cut_once():
    assert whole_words("python train.py --learning-rate 3e-4", 26) == "python train.py …"
