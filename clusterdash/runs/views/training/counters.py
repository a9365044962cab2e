"""Progress bars, and the other ways in which trainers count their steps without naming them."""

from __future__ import annotations

import re

from clusterdash.runs.views.training.pairs import Span
from clusterdash.tuples import NamedTuple

_COUNT = r"(?P<step>0+) */ *(?P<total>0+)"
_RATE = r"(?<![0.])(?:(?P<rate>0+(?:\.0+)?) ?(?:it|batch|step)s?/s|"
_RATE += r"(?P<pace>0+(?:\.0+)?) ?(?P<unit>[mu]?s)/(?:it|batch|step))"
_EPOCH = r"epoch:? *\[? *(?P<epoch>0+)(?:/(?P<epochs>0+))?"


class Counter(NamedTuple):
    fields: dict[str, Span]  # of step, total, epoch, epochs, rate, pace and unit
    style: str
    end: int  # named numbers follow from here
    title: str = ""
    first_epoch: int | None = None  # what the first is called, if each one's steps are counted anew


def counter_in(text: str) -> Counter | None:
    """`text` is as for `pairs_in`. Patterns are compiled as they are needed, which keeps `ls` quick."""
    if "0/" not in text and "/0" not in text and "0it [" not in text:
        return None
    if ("/step" in text or "] - eta: " in text) and (found := re.match(rf" *{_COUNT} (?:- |[^a-z0]+ )", text)):
        return _counter("keras", text, found, first_epoch=1)
    if "](" not in text and "[" in text and (counter := _in_brackets(text)):
        return counter
    if "batches" in text and (found := re.search(rf"epoch +(?P<epoch>0+) \| +{_COUNT} batches", text)):
        return Counter(_fields(found), "line", found.end(), found[0], 1)  # PyTorch's language model example
    if "|" in text and (found := re.search(rf"\| *{_COUNT}(?= \[| *$)", text)):
        title = text[: found.start()].rpartition("|")[0]
        # Lightning counts epochs from 0, and those who write `Epoch 1/10` from 1.
        return _counter("bar", text, found, title, first_epoch=int("0/0" in title))
    if "\xe2" in text and (found := re.search(rf"[\x80-\xbf] +(?:0+% +\S+ +)?{_COUNT}", text)):  # Rich draws in UTF-8
        return _counter("rich", text, found, text[: text.index("\xe2")], first_epoch=0)
    if found := re.search(r"(?<![0.])(?P<step>0+)it \[|(?<![0/.])(?P<done>0+)/0+ \[00:", text):
        return _counter("bar", text, found, text[: found.start()], first_epoch=0)
    return None


def _in_brackets(text: str) -> Counter | None:
    if found := re.search(rf"(?:epoch|iter)(?:\(\w+\))?:? *(?:\[(?P<epoch>0+)\] *)?\[ *{_COUNT}\] ", text):
        if found["epoch"] or "(" in found[0]:  # mmengine; PyTorch's examples have the colon
            return Counter(_fields(found), "line", found.end(), found[0], int(":" not in found[0]))
    elif found := re.search(rf"(?:train|test)(?: \(ema\))?: +(?:(?P<epoch>0+) )?\[ *{_COUNT}[^]]*\]", text):  # timm
        return Counter(_fields(found), "line", found.end(), found[0], 0)
    return None


def _counter(style: str, text: str, count: re.Match[str], title: str = "", *, first_epoch: int) -> Counter:
    fields, end = _fields(count), count.end()
    if "done" in fields:
        fields["step"] = fields.pop("done")
    if epoch := re.search(_EPOCH, title):
        fields |= _fields(epoch)
    if rate := re.compile(_RATE).search(text, end):
        fields, end = fields | _fields(rate), rate.end()
    return Counter(fields, style, end, title, first_epoch)


def _fields(found: re.Match[str]) -> dict[str, Span]:
    return {name: found.span(name) for name, text in found.groupdict().items() if text}
