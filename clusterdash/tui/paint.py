"""Styled text as plain data. Nothing here is parsed as markup, so users' text stays text."""

from __future__ import annotations

import math
import re
import textwrap
from collections.abc import Iterable, Sequence

from rich.cells import cell_len, set_cell_size
from rich.segment import Segment
from rich.style import Style
from rich.terminal_theme import TerminalTheme
from textual.color import Color
from textual.strip import Strip
from textual.theme import Theme

from clusterdash.text import plain
from clusterdash.tuples import NamedTuple

_BLOCKS = "▁▂▃▄▅▆▇"  # full blocks would run into those of the row above
_LONGEST_WORD = 16
DOTS = ((0x01, 0x02, 0x04, 0x40), (0x08, 0x10, 0x20, 0x80))  # Braille's, by column and row
ROLES = ("primary", "secondary", "accent", "success", "warning", "error")
# Every state has a glyph of its own, so that none depends on colour.
STATES = {
    "running": ("●", "success"),
    "ready": ("●", "success"),
    "participant": ("●", "success"),
    "done": ("✓", "primary"),
    "succeeded": ("✓", "success"),
    "starting": ("○", "accent"),
    "connecting": ("○", "accent"),
    "gathering": ("○", "accent"),
    "waiting": ("◔", "accent"),
    "pending": ("◔", "accent"),
    "spare": ("◇", "secondary"),
    "remote": ("◇", "muted"),
    "restarting": ("↻", "warning"),
    "stopping": ("◐", "warning"),
    "stalled": ("‖", "warning"),
    "paused": ("‖", "warning"),
    "debugger": ("‖", "accent"),
    "busy": ("◆", "warning"),
    "degraded": ("▲", "warning"),
    "offline": ("▲", "warning"),
    "unattended": ("?", "warning"),
    "unreachable": ("?", "warning"),
    "suspect": ("?", "warning"),
    "stopped": ("■", "muted"),
    "removed": ("-", "muted"),
    "failed": ("✗", "error"),
    "lost": ("†", "error"),
    "dead": ("†", "error"),
}


class Span(NamedTuple):
    text: str
    look: str = ""  # a role, dim-ROLE, muted or faint; bold, underline, badge; on-panel, on-cursor
    action: str = ""  # the id of what a click does


Row = Sequence[Span]


class Palette:
    """A theme's colours as Rich styles."""

    def __init__(self, theme: Theme) -> None:
        back, fore = Color.parse(theme.background or "black"), Color.parse(theme.foreground or "white")
        self._colours = {role: Color.parse(getattr(theme, role) or theme.primary) for role in (*ROLES, "panel")}
        self._colours.update(
            background=back,
            muted=Color.parse(theme.variables["muted"]),
            faint=Color.parse(theme.variables["faint"]),
            foreground=fore,
            cursor=back.blend(self._colours["primary"], 0.22),
        )
        self._colours.update({f"dim-{role}": back.blend(self._colours[role], 0.3) for role in ROLES})
        self._styles: dict[str, Style] = {}

    def for_logs(self) -> TerminalTheme:
        """The theme's own red, green and so on, for the colour codes in ranks' output."""
        names = ("muted", "error", "success", "warning", "primary", "secondary", "accent", "foreground")
        colours = [self._colours[name].rgb for name in names]
        return TerminalTheme(self._colours["background"].rgb, colours[-1], colours)

    def __getitem__(self, look: str) -> Style:
        if look not in self._styles:
            words = look.split()
            colours = {name: colour.rich_color for name, colour in self._colours.items()}
            fore = next((colours[word] for word in words if word in colours), None)
            back = next((colours[word[3:]] for word in words if word.startswith("on-")), None)
            if "badge" in words:
                fore, back = colours["background"], fore
            bold, underline = "bold" in words or "badge" in words, "underline" in words
            self._styles[look] = Style(color=fore, bgcolor=back, bold=bold or None, underline=underline or None)
        return self._styles[look]

    def strip(self, row: Row, width: int, base: Style) -> Strip:
        strip = Strip(Segment(one_line(span.text), base + self[span.look]) for span in row)
        if strip.cell_length > width > 0 and any(map(str.isalnum, strip.crop(width).text)):
            return self.strip(pad(row, width), width, base)
        return strip.adjust_cell_length(width, base)


def one_line(text: str) -> str:
    return text if text.isprintable() else plain(text).replace("\n", " ").replace("\t", " ")


def width_of(row: Row) -> int:
    return sum(cell_len(one_line(span.text)) for span in row)


def span_at(row: Row, x: int) -> Span | None:
    for span in row:
        x -= width_of([span])
        if x < 0:
            return span
    return None


def fit(text: str, width: int) -> str:
    """Exactly `width` cells. Text that is too long ends after a whole word, unless a long path or name is cut."""
    text = one_line(text)
    if cell_len(text) > width:
        kept = set_cell_size(text, max(0, width - 1))
        words = text[: len(kept) + 1].rpartition(" ")[0].rstrip(" ,;:")
        cut_word = "".join(text[len(words) :].lstrip(" ,;:").split()[:1])
        text = (words if words and len(cut_word) <= _LONGEST_WORD else kept) + "…"
    return set_cell_size(text, max(width, cell_len(text)))


def first_clauses(text: str, width: int) -> str:
    """As many as fit, for a hint that is of use without its end."""
    while cell_len(text) > width and (found := re.fullmatch(r"([^(]+)(?:[,;] | \().*", text)):
        text = found[1]
    return fit(text, width).rstrip()


def pad(row: Row, width: int) -> list[Span]:
    """The row in exactly `width` cells."""
    kept: list[Span] = []
    for span in row:
        size = width_of([span])
        if size > width:
            return [*kept, span._replace(text=fit(span.text, width))] if width else kept
        kept.append(span)
        width -= size
    return [*kept, Span(" " * width)]


def spread(left: Row, right: Row, width: int) -> list[Span]:
    return [*pad(left, max(0, width - width_of(right))), *right]


def as_many_as_fit(groups: Iterable[Row], width: int) -> list[Span]:
    row: list[Span] = []
    for group in groups:
        if width_of(row) + width_of(group) <= width:
            row += group
    return row


def wrapped(text: str, width: int, look: str = "") -> list[Row]:
    rows: list[Row] = []
    for line in plain(text).splitlines():
        indent = line[: len(line) - len(line.lstrip())][: width // 2]
        parts = [line] if len(line) <= width else textwrap.wrap(line, max(8, width), subsequent_indent=indent)
        rows += [[Span(part, look)] for part in parts]
    return rows


def state_span(state: str, width: int = 0) -> Span:
    glyph, look = STATES.get(state, ("?", "muted"))
    return Span(f"{glyph} {state}".ljust(width), look)


def fact(label: str, value: str, look: str = "") -> list[Span]:
    return [Span(f" {label} ", "muted"), Span(f"{value} ", f"bold {look}")]


def meter(share: float | None, width: int, look: str) -> list[Span]:
    filled = round(min(1.0, max(0.0, share or 0.0)) * width)
    return [Span("━" * filled, look), Span("─" * (width - filled), "faint")]


def level(percentage: float | None) -> str:
    return "?" if percentage is None else _BLOCKS[max(0, min(6, int(percentage * 0.07)))]


def sparkline(percentages: Sequence[float | None], width: int, look: str) -> list[Span]:
    """Two readings a cell, the latest at the right."""
    heights = [0 if one is None else max(1, min(4, math.ceil(one / 25))) for one in percentages][-2 * width :]
    heights[:0] = [0] * (len(heights) % 2)
    pairs = zip(heights[::2], heights[1::2], strict=True)
    cells = [sum(DOTS[0][4 - left :]) + sum(DOTS[1][4 - right :]) for left, right in pairs]
    return [Span("⣀" * (width - len(cells)), "faint"), Span("".join(map(braille, cells)), look)]


def braille(dots: int) -> str:
    return chr(0x2800 + dots) if dots else " "


def number(value: float) -> str:
    if not math.isfinite(value):
        return "NaN" if math.isnan(value) else str(value)
    if 1e6 <= abs(value) < 1e15:
        thousands = int(math.log10(abs(value))) // 3
        return f"{value / 1000**thousands:.4g}{'MGT'[thousands - 2]}"
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e6 else f"{value:.4g}" if abs(value) >= 0.01 else f"{value:.3g}"


def size(count: float) -> str:
    for unit in "BKMGT":
        if count < 1000 or unit == "T":
            break
        count /= 1024
    return f"{count:.1f}{unit}" if count < 10 and unit != "B" else f"{count:.0f}{unit}"
