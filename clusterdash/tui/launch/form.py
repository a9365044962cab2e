"""The backend list and the job's fields, all made from the table of options."""

import shlex
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, VerticalScroll
from textual.message import Message
from textual.widgets import Input

from clusterdash import backends
from clusterdash.errors import InputError
from clusterdash.job.model import Job
from clusterdash.job.options import BACKENDS, CONSOLE_ONLY, GROUPS, OPTIONS, Option, Settings
from clusterdash.job.save import spell
from clusterdash.tui.paint import Row, Span, first_clauses, fit, one_line, pad
from clusterdash.tui.widgets import Bar, Rows

COMMAND = Option("command", "WORDS", str, "train.py --lr 3e-4, or -m module", repeats=True)
_SECTIONS = {
    "": ["env", "nproc_per_node", "python", "cwd", "name", "via"],
    "free GPUs": ["gpus", "wait"],
    "elasticity": [option.key for option in GROUPS["elasticity"][:4]],
}
# Set elsewhere on the screen, or meaningful only on a command line.
NOT_FIELDS = {"hosts", "hostfile", "backend", *CONSOLE_ONLY} - {"stdin"}
_LABEL = 19


class Edited(Message):
    """Something about the job changed."""


def owners(option: Option) -> list[str]:
    """The backends that an option belongs to; empty if it is everyone's."""
    titles = [title for title, group in GROUPS.items() if title.startswith("backend ") and option in group]
    return [name.strip() for title in titles for name in title.removeprefix("backend ").split(",")]


class BackendList(Rows):
    has_cursor = True

    def __init__(self, chosen: str | None) -> None:
        super().__init__(id="backends", classes="box")
        self.was_chosen = chosen is not None  # else an MLX hostfile may choose
        self.cursor = BACKENDS.index(chosen or BACKENDS[0])
        self.obstacles: dict[str, str] = {}

    @property
    def chosen(self) -> str:
        return BACKENDS[self.cursor]

    def try_all(self, job: Job | None) -> None:
        self.obstacles = {}
        for name in BACKENDS if job else ():
            try:
                assert job
                backends.load(name).check(job._replace(backend=name))
            except InputError as error:
                self.obstacles[name] = str(error)

    def count(self) -> int:
        return len(BACKENDS)

    def row(self, number: int, width: int) -> Row:
        name, current = BACKENDS[number], number == self.cursor
        obstacle = self.obstacles.get(name)
        look = "primary bold" if current else "muted" if obstacle else ""
        row = [Span(f"{'●' if current else '○'} {name:<11}", look), Span("✗ " if obstacle else "  ", "warning")]
        return pad([*row, Span((obstacle or backends.load(name).summary) * (width > 24), "muted")], width)

    def cursor_moved(self) -> None:
        self.was_chosen = True
        self.post_message(Edited())


class Toggle(Bar, can_focus=True):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("space,enter", "flip")]

    def __init__(self, on: bool, help: str) -> None:
        super().__init__(self._row_for)
        self.on, self._help = on, help

    def _row_for(self, width: int) -> Row:
        box = Span("[x] " if self.on else "[ ] ", "primary", "flip")
        return [box, Span(first_clauses(self._help, width - len(box.text)), "muted", "flip")]

    def action_flip(self) -> None:
        self.on = not self.on
        self.refresh()
        self.post_message(Edited())


class Field(Horizontal):
    def __init__(self, option: Option, settings: Settings) -> None:
        super().__init__(id=f"field-{option.key}")
        self.option, self.is_wrong = option, False
        self.control: Input | Toggle
        if option.metavar:
            value = settings.get(option.key, ())
            if option.repeats:
                text = shlex.join(spell(option, one) for one in value)
            else:
                text = spell(option, value) if option.key in settings else ""
            # Shown without control characters; but while it is not edited, what was given counts.
            self._given = one_line(text), text
            self.control = Input(self._given[0], placeholder=option.help, compact=True, select_on_focus=False)
            self.control.cursor_blink = False
            self._hide_secret()
        else:
            self.control = Toggle(bool(settings.get(option.key)), option.help)
        self._label = Bar(self._label_row, classes="label")

    def compose(self) -> ComposeResult:
        yield self._label
        yield self.control

    def on_resize(self) -> None:
        if isinstance(self.control, Input):
            self.control.placeholder = first_clauses(self.option.help, self.size.width - _LABEL - 2)

    def on_input_changed(self) -> None:
        self._hide_secret()

    def read(self) -> Settings:
        """Its setting, if it has one. Raises InputError."""
        if isinstance(self.control, Toggle):
            return {self.option.key: True} if self.control.on else {}
        text = self._given[1] if self.control.value == self._given[0] else self.control.value.strip()
        self.is_wrong = False
        try:
            if not text:
                return {}
            parse = self.option.parse
            return {self.option.key: list(map(parse, shlex.split(text))) if self.option.repeats else parse(text)}
        except ValueError as error:
            self.is_wrong = True
            remedy = "" if isinstance(error, InputError) else ". Fix the quotes."
            raise InputError(f"{self.option.name}: {error}{remedy}") from None
        finally:
            self._label.redraw()

    def _hide_secret(self) -> None:
        if self.option.key == "notify" and isinstance(self.control, Input):
            from clusterdash.job.notify import masked

            self.control.password = masked(self.control.value) != self.control.value

    def _label_row(self, width: int) -> Row:
        name = "✗ " * self.is_wrong + self.option.name
        return [Span(fit(name, _LABEL), "error bold" if self.is_wrong else "bold" * (self.option is COMMAND))]


class Form(VerticalScroll, can_focus=False):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("up", "app.focus_previous"), Binding("down", "app.focus_next")]

    def __init__(self, settings: Settings) -> None:
        super().__init__(id="form", classes="box")
        self._settings = settings
        self.fields: dict[str, Field] = {}
        self._backend_heading = Bar(lambda width: _heading(f"backend {self._backend}", width))
        self._backend = ""

    def compose(self) -> ComposeResult:
        yield self._field(COMMAND)

    def further_fields(self) -> ComposeResult:
        usual = {key for section in _SECTIONS.values() for key in section}
        given = [key for key in self._settings if key in OPTIONS and key not in NOT_FIELDS | usual]
        for title, section in _SECTIONS.items():
            if title:
                yield Bar(lambda width, title=title: _heading(title, width))  # type: ignore[misc]
            for key in dict.fromkeys([*section, *given * (not title)]):
                if key in OPTIONS and not owners(OPTIONS[key]):
                    yield self._field(OPTIONS[key])
            if not title:
                yield self._backend_heading

    def show_backend(self, name: str) -> None:
        if name == self._backend:
            return
        self._backend = name
        own = [option for option in OPTIONS.values() if name in owners(option)]
        if missing := [self._field(option) for option in own if option.key not in self.fields]:
            self.mount_all(missing, after=self._backend_heading)
        for field in self.fields.values():
            field.display = field.option in own or not owners(field.option)
        self._backend_heading.display = bool(own)
        self._backend_heading.refresh()

    def options(self) -> list[Option]:
        """All that this backend can have a field for."""
        usable = (option for option in OPTIONS.values() if self._backend in (owners(option) or [self._backend]))
        return [option for option in usable if option.key not in NOT_FIELDS]

    def go_to(self, option: Option) -> None:
        """Its field is added if need be."""
        if option.key not in self.fields:
            self.mount(self._field(option), after=0)
        self.call_after_refresh(self.fields[option.key].control.focus)

    def read(self) -> tuple[Settings, list[str]]:
        settings = {key: value for key, value in self._settings.items() if key == "host_settings"}  # it has no field
        errors = []
        for field in self.fields.values():
            try:
                settings.update(field.read() if self._backend in (owners(field.option) or [self._backend]) else {})
            except InputError as error:
                errors.append(str(error))
        return settings, errors

    def _field(self, option: Option) -> Field:
        self.fields[option.key] = Field(option, self._settings)
        return self.fields[option.key]


def _heading(title: str, width: int) -> Row:
    return [Span(f"{title} ", "secondary bold"), Span("─" * width, "faint")]
