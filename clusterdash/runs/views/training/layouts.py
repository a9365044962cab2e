"""Where a line has its numbers.

With 0 for every digit, a trainer's lines have only a few shapes. Each shape is studied once, and then one call cuts
the numbers out of each of its lines.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import compress, count, pairwise
from operator import is_not, itemgetter

from clusterdash.runs.views.training import cutters, names
from clusterdash.runs.views.training.counters import Counter, counter_in
from clusterdash.runs.views.training.cutters import MANY, Cutter, Row
from clusterdash.runs.views.training.pairs import Pair, Span, pairs_in
from clusterdash.tuples import NamedTuple

BARS = ("bar", "rich", "keras")  # the styles that are redrawn
_SHAPE = bytes.maketrans(b"123456789\t\b", b"000000000  ")
_LONGEST_LINE, _MAX_SHAPES, _MOST_DIGITS = 1 << 14, 1 << 13, 100
_LONG_RUN = re.compile(MANY + b"0+")
_KIND = itemgetter(1)  # of a Layout
_SIGNS = ("=", ":", "0/", "/0", "loss", "step", "iter", "epoch", "acc", "lr ", "ppl")
_NOISE = (
    *("error:", "warning:", "[warn", "exception:", "overflow!", "[c00d]", ".cpp:0", "nccl ", 'file "'),
    *("namespace(", "config(", "arguments("),
)
# A logger's name stands before its level, or after it between the same two marks: `INFO:name:`, `INFO - name - `.
_LOG_HEADER = re.compile(
    rb".*?\b(?:DEBUG|INFO|WARNING)\b(?::[\w.]+:(?! )| +([-|]) +[a-z][\w.]*(?::[\w<>]+:0+ -| +\1) )?"
)
_CONSTANT = ("epoch", "total", "unit")
_TRAINING_TITLES = {"train", "training", "epoch", "epochs", "step", "steps", "iter", "iteration", "finetuning"}
_MLX_ROW = r" +(?P<step>0+) +(?:val +(?P<val>\S+) +[0.]+s|(?P<train>\S+) \xe2\x96[\xb2\xbc] +(?P<rate>[0,]+) +\S+k) *$"


class Column(NamedTuple):
    name: str
    prefix: str  # says that it is of an evaluation, where the name does not
    at: int
    label: int | None  # where the name is, if it has digits, which the shape does not tell


class Kind(NamedTuple):
    """What the fields of a row mean."""

    columns: tuple[Column, ...]
    fields: dict[str, int]  # those of a Counter, and eta
    style: str  # a Counter's, or "loose" for numbers that nothing marks as a trainer's
    first_epoch: int | None
    evaluates: bool
    has_loss: bool  # of training
    redrawn: bool  # a later line of the same step replaces it
    regular: bool  # its numbers are finite, and written as in JSON
    constant: tuple[int, ...]  # the fields that must be the same in rows that are read together


Rows = tuple[Kind, list[Row]]


class Layout(NamedTuple):
    cut: Cutter
    kind: Kind
    spans: list[Span]


class _Layouts(dict[bytes, Layout | None]):
    def __missing__(self, shape: bytes) -> Layout | None:
        if len(shape) > _LONGEST_LINE or b"0" * _MOST_DIGITS in shape:
            return None
        if len(self) >= _MAX_SHAPES:
            self.clear()
        # Unrounded floats differ in length from line to line, so they are studied with their digits cut short.
        short = MANY.join(_LONG_RUN.split(shape))
        layout = self[shape] = _study(shape) if len(short) == len(shape) else _stretchable(short)
        return layout


_layouts = _Layouts()
_kinds: dict[object, Kind] = {}  # equal kinds are one object, which is much quicker to compare


def rows_in(blocks: Sequence[bytes]) -> list[Rows]:
    """The lines and redraws that have numbers, in runs of one kind. An unfinished one counts only if it is a bar."""
    texts = [block.replace(b"\r", b"\n") for block in blocks]
    text = b"\n".join(texts)
    layouts = list(map(_layouts.__getitem__, text.translate(_SHAPE).split(b"\n")))
    at = len(layouts) - 1  # the last line of each block in turn
    for block, own in zip(reversed(blocks), reversed(texts), strict=True):
        if last := layouts[at]:
            may_be_nested = block.rfind(b"\n") + 1 == block.rfind(b"\r") > 0  # only its end will tell
            if may_be_nested or last.kind.style not in BARS:
                layouts[at] = None
        if len(blocks) > 1:
            at -= own.count(b"\n") + 1
    if not (found := list(filter(None, layouts))):
        return []
    rows = [layout.cut(line) for layout, line in zip(found, compress(text.split(b"\n"), layouts), strict=True)]
    kinds = list(map(_KIND, found))
    starts = [0, *compress(count(1), map(is_not, kinds, kinds[1:]))]
    return [(kinds[start], rows[start:end]) for start, end in pairwise([*starts, len(rows)])]


@lru_cache(_MAX_SHAPES)
def _stretchable(shape: bytes) -> Layout | None:
    layout = _layouts[shape]
    return layout and layout._replace(cut=cutters.elastic(layout.spans, shape))


def _study(shape: bytes) -> Layout | None:
    is_nested = shape.endswith(b"\x1b[A")  # tqdm goes back up to the main bar
    if b"\x1b" in shape:
        shape = re.sub(rb"\x1b\[[0;?]*[a-zA-Z]", lambda escape: b" " * len(escape[0]), shape)
    text = shape.lower().decode("latin-1")  # a character a byte, so that places stay as they are
    if text.rstrip().endswith(("k", "s")) and text[0] == " " and (row := re.match(_MLX_ROW, text)):
        titles = {"train": "train_loss", "val": "val_loss", "rate": "tok/s"}
        pairs = [Pair(name, (0, 0), row.span(group), True) for group, name in titles.items() if row[group]]
        if all(re.fullmatch(r"-?0[0,.]*|nan|inf", text[slice(*pair.value)]) for pair in pairs):
            return _layout(text, pairs, Counter({"step": row.span("step")}, "line", 0), "val" if row["val"] else "")
    if not any(sign in text for sign in _SIGNS):
        return None
    counter = counter_in(text)
    prose = re.sub(r"[_/ ]error: +0+\.0+(?![.0])", "", text)  # `top-1 error: 0.5` is no complaint, but an address is
    if any(noise in prose for noise in _NOISE) and not (counter and counter.style != "line"):
        return None
    if counter and counter.style == "bar" and (end := text.find("]", counter.end)) >= 0:
        text = text[:end].ljust(len(text))  # what follows was printed over the bar
    pairs = list(pairs_in(text))
    if counter:
        pairs = [pair for pair in pairs if pair.label[0] >= counter.end or names.is_quality(pair.name)]
    else:
        counter = _named_counter(text, pairs)
    anchored = "step" in counter.fields or any(names.is_quality(pair.name) for pair in pairs)
    pairs = [pair for pair in pairs if (pair.sure or anchored) and names.is_metric(pair.name)]
    phase = _phase(shape, text, pairs)
    if counter.style in ("bar", "rich") and not any("loss" in pair.name for pair in pairs):
        title = names.words(counter.title.rpartition("]")[2] or counter.title)
        if phase or is_nested or (title and title[0] not in _TRAINING_TITLES):
            return None
    if not pairs and counter.style == "line" and not _only_counts(text, counter):
        return None
    if not anchored and "epoch" not in counter.fields:
        counter = counter._replace(style="loose")
    elif not counter.fields and text.startswith(" " * 24):  # Rich goes on under its bar
        counter = counter._replace(style="wrapped")
    return _layout(text, pairs, counter, phase)


def _named_counter(text: str, pairs: list[Pair]) -> Counter:
    """From `step 5/100` and `epoch 2`."""
    whole = {pair.name: pair for pair in pairs if not text[slice(*pair.value)].rstrip(".").strip("0,")}
    for name, pair in list(whole.items()):
        if name.endswith((" step", " iter", " epoch")) and (name.startswith("train") or names.evaluation_in(name)):
            whole.setdefault(name.rpartition(" ")[2], pair)
            pairs.remove(pair)
    if not any(names.is_quality(pair.name) for pair in pairs):  # else they are likelier to be settings
        whole = {name: pair for name, pair in whole.items() if name not in ("steps", "batch")}
    step = next((whole[name] for name in names.STEPS if name in whole), None)
    fields = {}
    for field, bound, found in (("step", "total", step), ("epoch", "epochs", whole.get("epoch"))):
        if found:
            start, end = found.value
            fields[field] = start, end - (text[end - 1] == ".")
            if total := re.compile(r"(?: ?/ *| of )(0+(?:,000)*)(?![\w.])").match(text, end):
                fields[bound] = total.span(1)
    return Counter(fields, "line", 0)


def _only_counts(text: str, counter: Counter) -> bool:
    """True of `step 5 done`, but not of `resuming from step 5`."""
    if not counter.fields:
        return False
    lead = text[: min(counter.fields.values())[0]].rstrip(" :=[")
    return bool(counter.title) or not re.search(r"[a-z,] +\w+$", lead[-40:])


def _phase(shape: bytes, text: str, pairs: list[Pair]) -> str:
    """The evaluation that the whole line is of. Paths and the names of loggers and numbers do not tell."""
    end = pairs[0].label[0] if pairs else len(text)
    header = _LOG_HEADER.match(shape, 0, end)
    lead = text[header.end() if header else 0 : end]
    # Megatron calls the first a validation too. The second sums up an evaluation in PyTorch's ImageNet example.
    if "on test set" in lead or re.match(r"(\[[0:.]+\])? *\* +acc@0", text):
        return "test"
    phase = names.evaluation_in(" ".join(word for word in lead.split() if not re.search(r"[a-z][./_-][a-z]", word)))
    return f"{phase} ema" if phase and "(ema)" in lead else phase


def _layout(text: str, pairs: list[Pair], counter: Counter, phase: str) -> Layout:
    fields = dict(counter.fields)
    is_of_epoch = counter.title.startswith("epoch:")  # torchvision's logger, and its many copies
    if "eta: " in text and not is_of_epoch and (eta := re.search(r"\beta: ((?:0+ days?, )?0+:00:00)", text)):
        fields["eta"] = eta.span(1)
    named: dict[str, tuple[Pair, str]] = {}
    section = ""
    for pair in pairs:
        own = names.evaluation_in(pair.name)
        if own or pair.name.startswith("train"):
            section = own if " " in pair.name else ""  # in `Val loss: 1 Acc: 2`, both are
        prefix = "" if own else phase or (section if names.is_quality(pair.name) else "")
        if phase and counter.title and (mean := re.compile(r" +\( *(0+\.0+)\)").match(text, pair.value[1])):
            pair = pair._replace(value=mean.span(1))  # over the batches so far
        if pair.value not in fields.values():
            named[prefix + pair.name + str(pair.label) * ("0" in pair.name)] = pair, prefix and prefix + " "
    numbers = [pair.value for pair, _ in named.values()]
    labels = [pair.label for pair, _ in named.values() if "0" in pair.name]
    spans = sorted({*fields.values(), *numbers, *labels})
    place = {span: at for at, span in enumerate(spans)}
    columns = tuple(Column(one.name, prefix, place[one.value], place.get(one.label)) for one, prefix in named.values())
    titles = [column.prefix + column.name for column in columns]
    evaluates = bool(phase) or (counter.style == "line" and bool(titles) and all(map(names.evaluation_in, titles)))
    kind = Kind(
        columns,
        {name: place[span] for name, span in fields.items()},
        counter.style,
        counter.first_epoch,
        evaluates,
        any(map(names.is_training_loss, titles)),
        counter.style not in ("line", "loose") or (evaluates and bool(counter.title)),
        all(re.fullmatch(r"-?0+(?:\.0+)?(?:e[-+]?00?)?", text[start:end]) for start, end in numbers),
        tuple(place[span] for span in (*labels, *(fields[name] for name in _CONSTANT if name in fields))),
    )
    if len(_kinds) >= _MAX_SHAPES:
        _kinds.clear()
    kind = _kinds.setdefault((kind.columns, *kind.fields.items(), *kind[2:]), kind)
    return Layout(cutters.fixed(spans, len(text)), kind, spans)
