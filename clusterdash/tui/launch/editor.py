"""The hostfile as text: highlighting, errors at their line, and opening and saving."""

import functools
import glob
import os
import re
from collections.abc import Callable

from rich.text import Text
from textual.strip import Strip
from textual.suggester import Suggester
from textual.widgets import TextArea

from clusterdash.errors import InputError
from clusterdash.hosts import edit, mlx_json, read
from clusterdash.hosts.model import Host, HostList
from clusterdash.hosts.names import fold
from clusterdash.job import values
from clusterdash.text import count
from clusterdash.tui.base import dashboard
from clusterdash.tui.dialogs import Answer, Item, Picker, Prompt, Question
from clusterdash.tui.paint import Span

_SOURCE = "the hostfile"
_PLACEHOLDER = """\
One host per line, such as:
  gpu-a slots=8
  me@gpu[01-04]:8
Empty: this machine alone.
Tab moves on."""
_LINE_LOOKS = (
    (r"[\w-]+=", "secondary"),
    (r"(?<=[=:])\d+\b(?![.:])", "warning"),
    (r"\[[\d,-]+\]", "accent"),
    (r"[\w.+-]+@", "success"),
    (r"(?:#|//).*|/\*.*?(?:\*/|$)", "muted"),
)
_JSON_LOOKS = ((r"\bnull\b", "muted"), (r'"[^"]*"', "success"), (r'"[^"]*"(?=\s*:)', "secondary"))


class Paths(Suggester):
    """Completes a file's name; the right arrow accepts."""

    def __init__(self) -> None:
        super().__init__(use_cache=False, case_sensitive=True)

    async def get_suggestion(self, value: str) -> str | None:
        typed = os.path.expanduser(value)
        found = sorted(path for path in glob.glob(glob.escape(typed) + "*") if path.isprintable())
        return value + found[0][len(typed) :] + "/" * os.path.isdir(found[0]) if found else None


class HostEditor(TextArea):
    def __init__(self, file: edit.Document, text: str) -> None:
        super().__init__(text, id="editor", soft_wrap=False, show_line_numbers=True, placeholder=_PLACEHOLDER)
        self.cursor_blink = self.highlight_cursor_line = False  # the latter would paint over our colours
        self.file = file
        self._kept = text  # what would not be missed if it were dropped
        self._marks: dict[int, str] = {}  # the look of each line that is at fault, counted from 0
        self._is_json = False

    @property
    def is_modified(self) -> bool:
        return self.text.strip() != self._kept.strip()

    @property
    def is_saved(self) -> bool:
        return self.file.path is not None and self.text == self.file.text

    def read_hosts(self) -> tuple[HostList | None, list[Span]]:
        """How the text is read, and what is wrong with it. Those lines are marked."""
        listed, text = None, self.text
        try:
            names_none = not re.search(r"(?m)^\s*[^#\s]", text)
            listed = read.default_hosts(os.environ) if names_none else read.parse_hostfile(text, _SOURCE)
            notes = [Span(warning, "warning") for warning in listed.warnings]
        except InputError as error:
            notes = [Span(str(error).partition("\n")[0], "error")]
        found = [(re.match(rf"{_SOURCE}:(\d+)", note.text), note.look) for note in notes]
        marks = {int(where[1]) - 1: look for where, look in found if where}
        if (marks, mlx_json.looks_like_json(text)) != (self._marks, self._is_json):
            self._marks, self._is_json = marks, mlx_json.looks_like_json(text)
            self.notify_style_update()  # drops the lines that were drawn
            self.refresh()
        return listed, [note._replace(text=note.text.replace(_SOURCE + ":", "line ")) for note in notes]

    def get_line(self, line_index: int) -> Text:
        line, palette = super().get_line(line_index), dashboard(self).palette
        line.plain = re.sub(r"[\x00-\x08\x0a-\x1f\x7f-\x9f]", "\ufffd", line.plain)
        if len(line) < 2000:
            for pattern, look in _JSON_LOOKS if self._is_json else _LINE_LOOKS:
                line.highlight_regex(pattern, palette[look])
        if line_index in self._marks:
            line.stylize(palette[self._marks[line_index] + " underline"])
        return line

    def render_line(self, y: int) -> Strip:
        strip = super().render_line(y)
        if not (look := self._marks.get(y + self.scroll_offset.y)):
            return strip
        mark = dashboard(self).palette.strip(
            [Span("✗" if look == "error" else "▲", look + " bold")], 1, self.rich_style
        )
        return Strip.join([strip.crop(0, self.gutter_width - 2), mark, strip.crop(self.gutter_width - 1)])

    def unless_edits_are_lost(self, go_on: Callable[[], None]) -> None:
        if not self.is_modified:
            go_on()
            return
        answers = [Answer("s", "Save", lambda: self.save(then=go_on)), Answer("d", "Drop them", go_on, destroys=True)]
        self.app.push_screen(Question("Unsaved hosts", "The hostfile has edits that are not saved.", answers))

    def open(self, then: Callable[[], None]) -> None:
        def load(path: str) -> None:
            self.file = edit.Document(values.text(path).strip())
            self._kept = self.file.text
            self.load_text(self.file.text)
            then()

        hint = "DeepSpeed, Open MPI, MPICH, Horovod, Slurm ranges or MLX JSON. The right arrow completes a name."
        prompt = functools.partial(Prompt, "Open a hostfile", load, hint=hint, suggester=Paths())
        self.unless_edits_are_lost(lambda: dashboard(self).show(prompt()))

    def save(self, then: Callable[[], None] = lambda: None, *, rename: bool = False) -> None:
        app = dashboard(self)

        def write(path: str) -> None:
            self.file.save(self.text, path)
            self._kept = self.text
            self.post_message(self.Changed(self))
            app.say(f"Saved {path}.")
            then()

        def write_with_care(path: str) -> None:
            if not self.file.would_overwrite(path):
                write(path)
                return
            why = "was changed by something else since it was opened" if path == self.file.path else "already exists"
            app.show(Question("Overwrite?", f"{path} {why}.", [Answer("y", "Overwrite", lambda: write(path), True)]))

        if self.file.path and not rename:
            with app.complaining():
                write_with_care(self.file.path)
        else:
            name = self.file.path or ("hosts.json" if self._is_json else "hostfile")
            app.show(
                Prompt(
                    "Save the hostfile as",
                    lambda path: functools.partial(write_with_care, values.text(path)),
                    value=name,
                )
            )

    def import_hosts(self, ssh_config: str | None, known: set[str]) -> None:
        def item(label: str, detail: str, hosts: list[Host]) -> Item:
            def add() -> None:
                self.replace(edit.with_hosts(self.text, hosts), (0, 0), self.document.end)

            return Item(label, detail, add)

        items, ssh_config = [], ssh_config or "~/.ssh/config"
        allocation = read.default_hosts(os.environ).hosts if os.environ.get("SLURM_JOB_NODELIST") else ()
        if allocated := [host for host in allocation if host.name not in known]:
            items.append(item("the Slurm allocation", fold(host.name for host in allocated), allocated))
        aliases = [Host(name) for name in edit.ssh_aliases(ssh_config) if name not in known]
        if len(aliases) > 1:
            items.append(item(f"all {count(len(aliases), 'host')}", ssh_config, aliases))
        items += [item(host.name, ssh_config, [host]) for host in aliases]
        if not items:
            raise InputError(f"There is nothing to import: no further host in {ssh_config} or in a Slurm allocation.")
        self.app.push_screen(Picker("Import hosts", items))
