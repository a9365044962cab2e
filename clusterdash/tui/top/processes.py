"""The tabs for processes and for jobs, and the page with all that is known of some processes."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from clusterdash.hosts.names import fold
from clusterdash.text import count
from clusterdash.top.groups import Group, jobs
from clusterdash.top.picture import Gpu, Process, age, gpus_of, mean_use
from clusterdash.tui.paint import Row, Span, fit, size, width_of, wrapped
from clusterdash.tui.readings import UNKNOWN, percent
from clusterdash.tui.top import marks
from clusterdash.tui.top.table import ROOMY, Table

_MOST_DETAILS = 200


class ProcessTable(Table[tuple[Process, Gpu]]):
    title = "processes on GPUs"
    orders: ClassVar[dict[str, Callable[[Any], Any]]] = {
        "host": lambda entry: 0,
        "user": lambda entry: entry[0].user or "~",
        "memory": lambda entry: -(entry[0].memory or 0),
        "age": lambda entry: -(entry[0].age or 0),
    }
    _user_width = 4

    def gather(self) -> Sequence[tuple[Process, Gpu]]:
        view = self.view
        found = [(one, gpu) for gpu in gpus_of(view.machines) for one in gpu.processes if view.passes(gpu, [one])]
        self._user_width = _user_width([process for process, _ in found])
        return sorted(found, key=self.orders[self.order])

    def identity(self, entry: tuple[Process, Gpu]) -> object:
        return entry[0].host, entry[0].gpu, entry[0].pid

    def processes_of(self, entry: tuple[Process, Gpu]) -> Sequence[Process]:
        return [entry[0]]

    def heading(self, width: int) -> Row:
        job = f"{'LAUNCHER':<12}RANK  " * (width >= ROOMY)
        return [
            Span(f"{'HOST':<{self.host_width}} GPU     PID {'USER':<{self._user_width}}   MEM    AGE  {job}COMMAND")
        ]

    def draw(self, entry: tuple[Process, Gpu], width: int) -> Row:
        process, gpu = entry
        rank = "" if process.rank is None else process.rank
        row = [
            Span(fit(process.host, self.host_width), "primary bold"),
            Span(f" {process.gpu:>3} ", "bold"),
            Span(f"{process.pid:>7} ", "muted"),
            marks.user(process, self._user_width),
            Span(f"{UNKNOWN if process.memory is None else size(process.memory):>5} {age(process.age):>6}  "),
            Span(f"{process.launcher or '':<12}{rank:>4}  " * (width >= ROOMY), "muted"),
            *marks.warnings([process], [gpu] * (not process.display)),
            Span("display " * process.display, "muted"),
        ]
        return [*row, Span(marks.command(process, width - width_of(row)), "" if process.command else "muted")]


class JobTable(Table[Group]):
    title = "jobs on GPUs"
    orders: ClassVar[dict[str, Callable[[Any], Any]]] = {
        "GPUs": lambda job: -len(job.gpus),
        "user": lambda job: job.processes[0].user or "~",
        "use": lambda job: -(mean_use(job.gpus) or 0),
        "age": lambda job: -(job.age or 0),
    }
    _user_width = 4

    def gather(self) -> Sequence[Group]:
        view = self.view
        found = [
            job for job in jobs(gpus_of(view.machines)) if any(view.passes(gpu, job.processes[:1]) for gpu in job.gpus)
        ]
        self._user_width = _user_width([job.processes[0] for job in found])
        return sorted(found, key=self.orders[self.order])

    def identity(self, entry: Group) -> object:
        return entry.key

    def processes_of(self, entry: Group) -> Sequence[Process]:
        return entry.processes

    def heading(self, width: int) -> Row:
        memory, hosts = "   MEM" * (width >= ROOMY), f"{'HOSTS':<{_hosts_width(width)}}"
        return [Span(f"{'USER':<{self._user_width}} GPUS  USE{memory}    AGE {'LAUNCHER':<12}{hosts} COMMAND")]

    def draw(self, entry: Group, width: int) -> Row:
        first, room = entry.processes[0], _hosts_width(width)
        names = list(dict.fromkeys(gpu.host for gpu in entry.gpus))
        hosts = folded if len(folded := fold(names)) <= room else count(len(names), "host")
        row = [
            marks.user(first, self._user_width),
            Span(f"{len(entry.gpus):>4} ", "bold"),
            Span(
                f"{percent(mean_use(entry.gpus)):>4} "
                + f"{size(entry.memory):>5} " * (width >= ROOMY)
                + f"{age(entry.age):>6} "
            ),
            Span(f"{first.launcher or '':<12}", "accent" if first.launcher == "clusterdash" else "muted"),
            Span(f"{hosts:<{room}} ", "primary"),
            *marks.warnings(entry.processes, entry.gpus),
        ]
        room = width - width_of(row)
        return [*row, Span(marks.command(first, room) if room > 40 else marks.whole_words(first.program, room))]


def details(processes: Sequence[Process], width: int) -> list[Row]:
    rows: list[Row] = []
    for one in processes[:_MOST_DETAILS]:
        facts = [f"GPU {one.gpu}", f"pid {one.pid}", one.memory and size(one.memory), one.user and age(one.age)]
        about = Span(" · ".join(str(fact) for fact in facts if fact) + " ", "muted")
        rows.append([Span(one.host + " ", "primary bold"), marks.user(one), about, *marks.warnings([one], ())])
        if one.job:
            rank = "" if one.rank is None else f"rank {one.rank} of "
            rows += wrapped(f"  {rank}{one.launcher} job {one.job}", width, "muted")
        rows += wrapped("  " + (one.command or marks.command(one, width)), width)
    if rest := processes[_MOST_DETAILS:]:
        rows.append([Span(f"and {len(rest):,} more", "muted")])
    return rows


def _user_width(processes: Sequence[Process]) -> int:
    return min(16, max([7, *(len(process.user or "") for process in processes)]))


def _hosts_width(width: int) -> int:
    return 30 if width >= ROOMY else 12
