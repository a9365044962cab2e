"""The Rendezvous tab: who takes part in this round, who does not and why, and the rounds so far."""

from __future__ import annotations

from textual.app import ComposeResult
from textual.containers import Vertical

from clusterdash.runs.state import RunState
from clusterdash.runs.telemetry import LATE
from clusterdash.text import count, duration, fold_numbers
from clusterdash.tui.feed import Feed
from clusterdash.tui.paint import Row, Span, as_many_as_fit, fit, meter, pad, state_span, wrapped
from clusterdash.tui.rounds import outcome_of
from clusterdash.tui.widgets import Rows, Sheet, boxed
from clusterdash.tuples import NamedTuple

_PHASES = ("gathering", "preparing", "running", "ending", "closed")
_ORDER = ("suspect", "dead", "busy", "pending", "waiting", "participant", "spare", "connecting", "removed")


class HostRole(NamedTuple):
    name: str
    role: str
    node_rank: int | None
    reason: str


def host_roles(state: RunState) -> list[HostRole]:
    """Those in trouble first."""
    rendezvous = state.rendezvous
    node_ranks = {name: number for number, name in enumerate(rendezvous.participants)}
    found = []
    for name in dict.fromkeys([*rendezvous.participants, *state.hosts, *rendezvous.roles]):
        host = state.hosts.get(name)
        role = state.role_of(name) or {"lost": "dead", "failed": "dead"}.get(host.state if host else "", "")
        reason = (rendezvous.reasons.get(name, "") if role == "dead" else "") or (host.detail if host else "")
        if host and host.state == "removed":
            role, reason = "removed", ""
        elif host and host.state in ("suspect", "unreachable") and role != "dead":
            role = "suspect"
        elif role == "waiting" and state.first_host_wait:
            reason = "cannot take rank 0"
        elif not host and role:
            reason = reason or "another launcher's"
        if role or host:
            node_rank = node_ranks.get(name) if role in ("participant", "suspect") else None
            found.append(
                HostRole(
                    name, role or ("waiting" if host and host.state == "ready" else "connecting"), node_rank, reason
                )
            )
    return sorted(found, key=lambda host: _ORDER.index(host.role) if host.role in _ORDER else len(_ORDER))


class RoleTable(Rows):
    has_cursor = has_heading = True

    def __init__(self, feed: Feed) -> None:
        super().__init__(id="participants")
        self._feed = feed
        self._listed: list[HostRole] = []
        self._ranks: dict[str, list[int]] = {}
        self._name_width = 0

    @property
    def host(self) -> str | None:
        return self._listed[self.cursor].name if self._listed else None

    def fingerprint(self) -> object:
        return self._feed.revision, int(self._feed.now)

    def lay_out(self, width: int) -> None:
        marked = self.host if self.cursor else None  # at the top it stays there, with whichever host is in trouble
        self._listed, self._ranks = host_roles(self._feed.state), {}
        self.cursor = next((row for row, host in enumerate(self._listed) if host.name == marked), self.cursor)
        for rank in self._feed.state.ranks:
            self._ranks.setdefault(rank.host, []).append(rank.rank)
        self._name_width = min(width // 4, max([4, *(len(host.name) for host in self._listed)])) + 2

    def count(self) -> int:
        return len(self._listed)

    def heading(self, width: int) -> Row:
        return [Span(f"{'HOST':<{self._name_width}}{'ROLE':<15}{'NODE RANK':<11}{'RANKS':<11}{'HEARD':<8}REASON")]

    def row(self, number: int, width: int) -> Row:
        host = self._listed[number]
        name = [Span(fit(host.name, self._name_width), "bold"), state_span(host.role, 15)]
        if host.role in ("dead", "busy", "pending", "removed"):  # the reason is all there is, and may need the room
            return pad([*name, Span(" " * 30 * (width > 110) + host.reason)], width)
        age = self._feed.heartbeat_age(host.name)
        heard = "-" if age is None else f"{age:.1f} s" if age < 100 else duration(age)
        ranks = fold_numbers(self._ranks.get(host.name, ())) if host.node_rank is not None else ""
        row = [
            *name,
            Span(f"{'-' if host.node_rank is None else host.node_rank:<11}"),
            Span(fit(ranks or "-", 11)),
            Span(f"{heard:<8}", "warning bold" if age and age >= LATE else "muted"),
        ]
        return pad([*row, Span(host.reason, "muted")], width)


class RendezvousTab(Vertical):
    def __init__(self, feed: Feed) -> None:
        super().__init__(id="rendezvous")
        self._feed = feed
        self.table = RoleTable(feed)

    def compose(self) -> ComposeResult:
        yield boxed(Sheet(self._summary, id="rendezvous", focusable=False), "rendezvous")
        yield boxed(self.table, "hosts")
        yield boxed(Sheet(self._timeline, id="timeline", focusable=False), "rounds")

    def _summary(self, width: int) -> list[Row]:
        state, rendezvous = self._feed.state, self._feed.state.rendezvous
        phase = "closed" if state.finished else rendezvous.phase
        phases = [Span(f"round {rendezvous.round}  ", "bold")]
        for name in _PHASES:
            phases += [
                Span(f" ▸ {name} ", "primary badge") if name == phase else Span(f" {name} ", "muted"),
                Span("─", "faint"),
            ]
        wanted = f"{rendezvous.min_nodes}" + (
            f"-{rendezvous.max_nodes}" if rendezvous.max_nodes != rendezvous.min_nodes else ""
        )
        present = len(rendezvous.named("waiting" if phase == "gathering" else "participant"))
        left = max(0, state.max_restarts - state.restarts)
        budget = meter(left / state.max_restarts, min(10, state.max_restarts), "success") if state.max_restarts else []
        facts = [
            [Span("hosts ", "muted"), Span(str(present), "bold"), Span(f" of {wanted}   ")],
            [Span("restarts left ", "muted"), Span(f"{left} of {state.max_restarts} ", "bold"), *budget, Span("   ")],
        ]
        if not rendezvous.max_nodes:  # no engine has run yet
            del facts[0]
        if rendezvous.last_call_ends and not state.finished:
            facts.insert(
                0,
                [
                    Span(f" last call {max(0, rendezvous.last_call_ends - self._feed.now):.0f} s ", "accent badge"),
                    Span("  "),
                ],
            )
        if state.round and state.round.master:
            facts.append([Span("master ", "muted"), Span(state.round.master)])
        delay = wrapped(rendezvous.notice, width, "warning")[:2] if phase == "preparing" and rendezvous.notice else []
        return [phases[:-1], as_many_as_fit(facts, width), *delay]

    def _timeline(self, width: int) -> list[Row]:
        """Newest first, each round as a bar on the run's own time axis."""
        state, now = self._feed.state, self._feed.now
        cells, whole = max(10, width // 4), max(1e-6, now - state.started_at)
        rows: list[Row] = []
        for one in reversed(state.rounds[-200:]):
            ended = one.ended_at or now
            first = min(cells - 1, int((one.started_at - state.started_at) / whole * cells))
            last = min(cells, max(first + 1, round((ended - state.started_at) / whole * cells)))
            outcome, why = outcome_of(one)
            size = f"{count(len(one.hosts), 'host')}, {count(len(one.ranks), 'rank')}"
            mark = state_span(outcome)
            rows.append(
                [
                    Span(f"{one.number:>2} ", "bold"),
                    Span("─" * first, "faint"),
                    Span("━" * (last - first), mark.look),
                    Span("─" * (cells - last), "faint"),
                    Span(f" {duration(ended - one.started_at):>7} "),
                    Span(f" {size:<18} ", "muted"),
                    Span(f"{mark.text[0]} {why}", mark.look),
                ]
            )
        return [pad(row, width) for row in rows] or [[Span("no round has started yet", "muted")]]
