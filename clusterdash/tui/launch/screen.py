"""The launch screen: from nothing to a running job."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Callable
from typing import TYPE_CHECKING, ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Horizontal, Vertical
from textual.css.query import QueryType
from textual.screen import Screen
from textual.widget import Widget
from textual.widgets import Input

from clusterdash import backends
from clusterdash.errors import InputError
from clusterdash.hosts import edit, read
from clusterdash.job import save, secrets, values
from clusterdash.job.build import DEFAULT_JOB_FILE
from clusterdash.job.options import BACKENDS, Settings
from clusterdash.text import count
from clusterdash.tui import keys
from clusterdash.tui.base import dashboard
from clusterdash.tui.dialogs import Answer, Item, Page, Picker, Prompt, Question
from clusterdash.tui.launch import draft
from clusterdash.tui.launch.editor import HostEditor
from clusterdash.tui.launch.form import COMMAND, BackendList, Field, Form
from clusterdash.tui.launch.hosttable import HostTable
from clusterdash.tui.paint import Row, Span, spread, wrapped
from clusterdash.tui.widgets import Bar, Sheet, boxed, set_titles

if TYPE_CHECKING:
    from clusterdash.engine.checks.host_check import HostChecker
    from clusterdash.protocol.control import PromptKind

_HINTS = ["switch_host", "host_details", "open_run", "repeat_run", "check_hosts", "more_options", "preview"]
_FURTHER_HINTS = [
    "open_hostfile",
    "save_hostfile",
    "import_hosts",
    "save_job",
    "doctor",
    "browse",
    "palette",
    "cluster",
]
_LIVE_PREVIEW = 128  # ranks; a larger plan is worked out only when asked for
_HAND_OVER = 15.0  # seconds for which the check's connections outlast a launch
_NO_COMMAND = "Type a command, such as train.py, and press Enter."


class LaunchScreen(Screen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [*keys.bindings("Launch", priority=True), ("escape", "back")]
    key_groups = ("Launch", "Hosts", "Runs")

    def __init__(self, settings: Settings, hosts_text: str = "") -> None:
        super().__init__()
        file = edit.Document(settings.get("hostfile"))
        if "hosts" in settings:
            hosts_text = edit.as_text(read.parse_list(settings["hosts"]).hosts)
        self.editor = HostEditor(file, file.text or hosts_text)
        self.table = HostTable()
        self.backends = BackendList(settings.get("backend"))
        self.form = Form(settings)
        self.draft: draft.Draft | None = None
        self._problem = ""  # why the job cannot be launched
        self._host_notes: list[Span] = []
        self._checker: HostChecker | None = None
        self._checking = self._is_complete = False
        self._notes = Sheet(self._note_rows, id="notes", focusable=False)
        self._plan = Sheet(self._plan_rows, id="plan", focusable=False, depends_on=lambda: (self.draft, self._problem))

    def compose(self) -> ComposeResult:
        yield Bar(self._header, id="header")
        with Horizontal(id="where"):
            yield self.editor
            yield self.table
        with Horizontal(id="what"):
            yield boxed(self.backends, "backend")
            yield boxed(self.form, "job")
        yield Horizontal(id="more")
        with Horizontal(id="go"):
            yield Vertical(self._notes)
            yield Bar(self._button, id="button")
        yield Bar(lambda width: dashboard(self).key_bar(self, [*_HINTS, *_FURTHER_HINTS], width), id="keys")

    def on_mount(self) -> None:
        self.set_focus(self.form.fields["command"].control if self.editor.text else self.editor)
        self.call_after_refresh(self._complete)

    def _complete(self) -> None:
        """What is slow to make waits until the screen is up, and can be typed in."""
        from clusterdash.tui.launch.runlist import RunList

        self.form.mount_all(list(self.form.further_fields()))
        self.query_one("#more").mount_all([boxed(self._plan, "preview"), boxed(RunList(), "recent runs")])
        self._is_complete = True
        self.review()

    async def on_unmount(self) -> None:
        await self._hang_up()

    def focus_next(self, selector: str | type[QueryType] = "*") -> Widget | None:
        """From the hosts, a newcomer's next step is the command."""
        command = self.form.fields["command"].control
        if self.focused is self.editor and not (self.draft and self.draft.has_command):
            self.set_focus(command)
            return command
        return super().focus_next(selector)

    def on_descendant_focus(self) -> None:
        self._redraw()

    def on_screen_resume(self) -> None:
        self.call_after_refresh(self._redraw)

    def on_text_area_changed(self) -> None:
        self.review()

    on_input_changed = on_edited = on_host_table_switched = on_text_area_changed

    def on_input_submitted(self, event: Input.Submitted) -> None:
        if event.input is self.form.fields["command"].control:
            self.action_launch()
        else:
            self.focus_next()

    def review(self) -> None:
        """Read the whole screen again. Nothing here touches the network."""
        if not self._is_complete:
            return
        listed, self._host_notes = self.editor.read_hosts()
        if listed:
            self.table.hosts = listed.hosts
            if listed.backend in BACKENDS and not self.backends.was_chosen:
                self.backends.cursor = BACKENDS.index(listed.backend)
        self.form.show_backend(self.backends.chosen)
        fields, errors = self.form.read()
        if self.backends.was_chosen or self.backends.chosen != ((listed and listed.backend) or BACKENDS[0]):
            fields["backend"] = self.backends.chosen
        before, self.draft = self.draft, None
        if not listed:
            errors.insert(0, self._host_notes[0].text)
        elif not errors:
            saved_at = self.editor.file.path if self.editor.is_saved else None
            try:
                self.draft = draft.make(
                    fields, listed, self.editor.text, saved_at, self.table.switched_off, dashboard(self).translate
                )
            except InputError as error:
                errors.append(str(error))
        if self._checker and self.draft != before:
            self._checker.forget_what_depends_on_the_job()
        self.backends.try_all(self.draft.job if self.draft else None)
        masked = [key for key in ("command", "setup", "mpi_arg") if secrets.MASK in str(fields.get(key))]
        errors += [f"{key}: {secrets.MASK} stands for something that was not kept. Type it in again." for key in masked]
        self._problem = errors[0] if errors else self.backends.obstacles.get(self.backends.chosen, "")
        name = self.editor.file.path or "not saved"
        edited = Span(" (edited)" * bool(self.editor.file.path and self.editor.is_modified), "warning")
        set_titles(self.editor, [Span("hosts ", "bold"), Span(name * bool(self.editor.text), "muted"), edited])
        dialect = listed.dialect if listed else ""
        if len(dialect) > self.size.width // 3:
            dialect = re.sub(r" \(.*?\)", "", dialect)  # the tools that use it
        reading = [Span("read as ", "bold"), Span(dialect, "muted")]
        set_titles(self.table, reading if listed else [Span("not updated: the text has an error", "warning")])
        self._redraw()

    def before_leaving(self, leave: Callable[[], None]) -> None:
        self.editor.unless_edits_are_lost(leave)

    def action_back(self) -> None:
        if len(self.app.screen_stack) > 1:
            self.before_leaving(self._close)

    def action_launch(self) -> None:
        if ready := self._ready_draft():
            with dashboard(self).complaining():
                dashboard(self).launch(ready.job, ready.settings.get("log_dir"))
                self.set_timer(_HAND_OVER, self._hang_up_if_hidden)

    def action_check_hosts(self) -> None:
        from clusterdash.engine.checks.host_check import HostChecker

        self.review()
        if not self.draft:
            dashboard(self).complain(self._problem)
        elif not self._checking:
            self._checker = self._checker or HostChecker(self._redraw, self._ask_for_login)
            self._checking, self.table.results = True, self._checker.results
            self.run_worker(self._check(self._checker, self.draft))

    def action_doctor(self) -> None:
        from clusterdash.engine.checks.doctor import Doctor
        from clusterdash.tui.diagnosis import doctor_page

        async def examine(checked: draft.Draft) -> None:
            doctor = Doctor(checked.job, self._ask_for_login, dashboard(self).say)
            self.app.push_screen(doctor_page(await doctor.examine()))

        self.review()
        if self.draft:
            dashboard(self).say("Examining the hosts…")
            self.run_worker(examine(self.draft), group="doctor", exclusive=True)
        else:
            dashboard(self).complain(self._problem)

    async def _ask_for_login(self, kind: PromptKind, text: str) -> str | None:
        from clusterdash.tui.diagnosis import ask_for_login

        return await ask_for_login(dashboard(self), kind, text)

    def action_preview(self) -> None:
        if ready := self._ready_draft():
            self.app.push_screen(Page("Preview", draft.plan(ready), ("the command", ready.command_line)))

    def action_open_hostfile(self) -> None:
        self.editor.open(then=self.table.switched_off.clear)

    def action_save_hostfile(self) -> None:
        self.editor.save()

    def action_save_hostfile_as(self) -> None:
        self.editor.save(rename=True)

    def action_import_hosts(self) -> None:
        known = {host.name for host in self.table.hosts} if self.editor.text.strip() else set()
        with dashboard(self).complaining():
            self.editor.import_hosts(self.form.read()[0].get("ssh_config"), known)

    def action_more_options(self) -> None:
        options = self.form.options()
        items = [Item(option.name, option.help, functools.partial(self.form.go_to, option)) for option in options]
        self.app.push_screen(Picker("Set an option", items))

    def action_save_job(self) -> None:
        app, ready = dashboard(self), self._ready_draft()
        if not ready:
            return
        if ready.settings.get("hostfile") == draft.UNSAVED:
            self.editor.save(then=self.action_save_job)
            return

        def write(path: str) -> None:
            hidden = save.save_job_file(ready.settings, ready.job, path)
            app.say(f"Saved {path}{', without the values of secrets' * hidden}. Run it: clusterdash --config {path}")

        def write_with_care(path: str) -> None:
            if os.path.exists(os.path.expanduser(path)):
                overwrite = Answer("y", "Overwrite", lambda: write(path), destroys=True)
                app.show(Question("Overwrite?", f"{path} already exists.", [overwrite]))
            else:
                write(path)

        hint = f"A {DEFAULT_JOB_FILE} in the current directory is found by itself."
        accept = lambda path: functools.partial(write_with_care, values.text(path))  # noqa: E731
        app.show(Prompt("Save the job as", accept, value=DEFAULT_JOB_FILE, hint=hint))

    def _close(self) -> None:
        self.app.call_later(self.app.pop_screen)

    def _ready_draft(self) -> draft.Draft | None:
        self.review()
        if self._problem:
            dashboard(self).complain(self._problem)
        elif self.draft and self.draft.has_command:
            return self.draft
        else:
            dashboard(self).say(_NO_COMMAND)
            self.set_focus(self.form.fields["command"].control)  # at once, for keys that are typed ahead
        return None

    async def _check(self, checker: HostChecker, checked: draft.Draft) -> None:
        try:
            with dashboard(self).complaining():
                await checker.check(checked.job)
        finally:
            self._checking = False

    async def _hang_up(self) -> None:
        if self._checker:
            await self._checker.close()

    async def _hang_up_if_hidden(self) -> None:
        if not self.is_current and not self._checking:
            await self._hang_up()

    def _redraw(self) -> None:
        if self.is_running and self._is_complete:
            for widget in (self.table, self.backends, self._notes, self._plan, *self.query(Bar)):
                widget.redraw()

    def _header(self, width: int) -> Row:
        left = [Span(" clusterdash ", "primary badge"), Span(" new job ", "bold")]
        if not self.draft:
            return left
        size = self.draft.known_size
        ranks = count(size, "rank") if size else "ranks counted at launch"
        if bounds := self.draft.job.nnodes:
            ranks = f"{' to '.join(map(str, dict.fromkeys(bounds)))} take part"
        return spread(left, [Span(f"{count(len(self.draft.job.hosts), 'host')} · {ranks} ", "muted")], width)

    def _button(self, width: int) -> Row:
        ready = self.draft and self.draft.has_command and not self._problem
        key = dashboard(self).keys_for("launch")[0]
        return spread([], [Span(f" ▶ Launch {key} ", "success badge" if ready else "muted on-panel", "launch")], width)

    def _note_rows(self, width: int) -> list[Row]:
        """What stands in the way; else what the user is looking at; else the next step."""
        failed = [(host, self.table.results.get(host.identity)) for host in self.draft.job.hosts] if self.draft else []
        reasons = [f"{host.name}: {found.problem}" for host, found in failed if found and found.problem]
        field = self.focused.parent if self.focused else None
        if self.focused is self.backends:
            summary = f"{self.backends.chosen}: {backends.load(self.backends.chosen).summary}"
            return [*wrapped(summary, width), *wrapped(self._problem and f"✗ {self._problem}", width, "error")][:4]
        if self._problem:
            note = Span(f"✗ {self._problem}", "error")
        elif isinstance(field, Field) and field.option is not COMMAND:
            note = Span(f"--{field.option.name} {field.option.metavar}".rstrip() + f": {field.option.help}")
        elif reasons or self._host_notes:
            note = Span(f"▲ {reasons[0] if reasons else self._host_notes[0].text}", "warning")
        elif self.draft and self.draft.has_command:
            note = Span(f"$ {self.draft.command_line}", "muted")
        else:
            note = Span(_NO_COMMAND if self.focused is not self.editor else "List the hosts, then Tab to the command.")
        return wrapped(note.text, width, note.look)[:4]

    def _plan_rows(self, width: int) -> list[Row]:
        if self._problem:
            return wrapped("Each rank's plan appears here once the error below is fixed.", width, "muted")
        if not self.draft or not self.draft.has_command:
            return wrapped("Each rank's plan appears here once you have typed a command.", width, "muted")
        if (self.draft.known_size or len(self.draft.job.hosts)) > _LIVE_PREVIEW:
            return wrapped(f"Press {dashboard(self).keys_for('preview')[0]} for each rank's plan.", width, "muted")
        return draft.plan(self.draft)(width)
