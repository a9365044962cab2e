"""Help, the command palette and the choice of theme."""

import functools
import itertools

from clusterdash.tui import config, keys, themes
from clusterdash.tui.base import Dashboard
from clusterdash.tui.dialogs import Item, Page, Picker
from clusterdash.tui.paint import Row, Span, fit, pad, state_span, wrapped

_COLUMN = 50
_RANK_STATES = ("starting", "running", "done", "paused", "failed", "lost", "stopped")
_RARER_CELLS = ("? its host is unreachable", "◇ another launcher runs it", "$ the command that calls the launcher")


def show_help(app: Dashboard) -> None:
    groups = (*getattr(app.screen, "key_groups", ()), "Moving", "Everywhere")

    def section(group: str) -> list[Row]:
        rows: list[Row] = [[Span(group, "primary bold")]]
        for key in keys.GROUPS[group]:
            rows.append([Span(fit(" ".join(app.keys_for(key.id)), 12), "accent bold"), Span(key.help)])
        return [*rows, []]

    def draw(width: int) -> list[Row]:
        sections = list(map(section, groups))
        if "Run" in groups:
            legend = [[state_span(one, 12) for one in _RANK_STATES[start : start + 4]] for start in (0, 4)]
            legend += [[Span(text, "muted")] for text in _RARER_CELLS]
            sections.append([[Span("The rank map", "primary bold")], *legend, []])
        columns: list[list[Row]] = [[] for _ in range(max(1, width // _COLUMN))]
        for rows in sections:
            min(columns, key=len).extend(rows)
        lines = itertools.zip_longest(*columns, fillvalue=())
        table = [[span for row in line for span in pad(row, width // len(columns))] for line in lines]
        return [
            *table,
            *wrapped("Hints, tabs and ranks can be clicked. Keys can be changed in keys.yaml.", width, "muted"),
        ]

    app.push_screen(Page("Keys", draw))


def show_palette(app: Dashboard) -> None:
    available, here = app.available(app.screen), getattr(app.screen, "key_groups", ())
    items = [
        Item(key.help, key.id, functools.partial(app.call_later, app.perform, key.id), available.get(key.id, ""))
        for group in (*here, "Everywhere")
        for key in keys.GROUPS[group]
        if (key.id in available or group == "Everywhere") and key.id != "palette"
    ]
    app.push_screen(Picker("Commands", items))


def choose_theme(app: Dashboard) -> None:
    """Moving through the list tries each theme on."""
    kept = app.theme

    def try_on(item: Item) -> None:
        with app.complaining():
            app.use_theme(item.label)

    def keep(name: str) -> None:
        nonlocal kept
        app.use_theme(name)
        kept = name
        themes.remember(name)

    def settle(result: None) -> None:
        app.call_later(lambda: try_on(items[0]._replace(label=kept)))

    files = dict(sorted(themes.files().items()))
    items = [
        Item(name, "your own" * file.startswith(config.path("")), functools.partial(keep, name), "✓" * (name == kept))
        for name, file in files.items()
    ]
    picker = Picker("Theme", items, start=list(files).index(kept) if kept in files else 0, moved=try_on)
    app.push_screen(picker, settle)
