"""The lines that answer "is it healthy?"."""

import time

from clusterdash.hosts.names import fold
from clusterdash.runs.views.narration import how_far_behind
from clusterdash.runs.views.training.names import STEP_RATE
from clusterdash.text import count, duration, name_ranks, plain
from clusterdash.tui.feed import Feed, Replay
from clusterdash.tui.paint import STATES, Row, Span, as_many_as_fit, fact, number, spread, width_of


def condition(feed: Feed) -> str:
    """The run's state, but no "running" that would be too good to be true."""
    state = feed.state
    if feed.trouble and not state.finished:
        return "unattended"
    if feed.line and feed.line.offline and not state.finished:
        return "offline"
    if state.stall and state.state == "running":
        return "stalled"
    troubled = state.round and set(state.round.hosts).intersection(state.hosts_in("unreachable", "suspect"))
    return "degraded" if state.state == "running" and troubled else state.state


def header(feed: Feed, width: int) -> Row:
    state, word = feed.state, condition(feed)
    glyph, look = STATES.get(word, STATES["waiting"])
    name = state.name if len(state.name) <= width // 6 else state.name[: width // 6 - 1] + "…"
    left = [Span(f" {glyph} {word.upper()} ", f"{look} badge"), Span(f" {name} ", "bold")]
    right = [Span(f" {duration(feed.now - state.started_at) if state.started_at else ''} ", "bold")]
    facts = []
    if blowup := feed.metrics.blowup:
        text = f" ▲ {blowup.name} {number(blowup.value)} on rank {blowup.rank} "
        facts.append([Span(text, "error badge", "show_charts"), Span(" ")])
    if feed.setbacks and feed.setbacks[-1].from_zero:
        facts.append([Span(" ▲ began again from step 0 ", "error badge", "show_events"), Span(" ")])
    if progress := feed.metrics.progress(state, feed.now):
        share = [f"{progress.percent}%" + f" of {progress.total:,} steps" * (width > 110)] if progress.total else []
        if text := " · ".join(filter(None, [*share, progress.outlook])):
            facts.append([Span(f" {text} ", "warning bold" if progress.still_for else "bold")])
    facts.append(fact("round", str(max(state.rendezvous.round, state.round.number if state.round else 0))))
    facts.append(fact("restarts", f"{state.restarts}/{state.max_restarts}", "warning" if state.restarts else ""))
    facts.append(fact("world", f"{len(state.ranks):,}" if state.ranks else "-"))
    facts.append(fact("hosts", str(len(state.round.hosts if state.round else state.hosts) or "-")))
    if state.slurm:
        facts.append(fact("Slurm job", state.slurm.id))
    if width > 110:
        right.insert(0, Span(f"{state.job.backend} · {state.id} ", "muted"))
    return spread([*left, *as_many_as_fit(facts, width - width_of(left) - width_of(right))], right, width)


def news(feed: Feed, type_key: str) -> list[Row]:
    """What matters most just now, in falling order."""
    state = feed.state
    rows: list[Row] = []
    if feed.trouble and not state.finished:
        rows.append([Span(feed.trouble, "warning bold")])
    if feed.delay:
        text = f"{state.job.via} is out of reach " if feed.line and feed.line.offline else "some output is missing "
        rows.append([Span(text, "warning bold")])
    if state.stopping and not state.finished and state.round and not state.round.end:
        rows.append([Span(f"SIGKILL in {max(0, state.kill_at - feed.now):.0f} s ", "warning bold")])
    if state.is_pending and (job := state.slurm):
        start = time.strftime("starts %a %H:%M", time.localtime(job.start)) if job.start else ""
        reason = plain(job.reason) + "," * bool(job.reason and start)
        rows += [[Span(f"{text} ", "accent bold", "show_events")] for text in (reason, start) if text]
    if (pending := state.hosts_in("pending")) and not state.finished:
        rows.append([Span(f"{fold(pending)} pending ", "accent bold", "show_events")])
    if state.waiting_for:
        rows.append([Span("waiting for GPUs ", "accent bold", "show_events")])
    if first := state.first_host_wait:
        text = f"needs {first.host}, {max(0, first.until - feed.now):.0f} s left "
        rows.append([Span(text, "warning bold", "show_events")])
    if (ends := state.rendezvous.last_call_ends) and not state.finished:
        rows.append([Span(f"last call: {max(0, ends - feed.now):.0f} s ", "accent bold")])
    hosts = [host for host in state.hosts_in("unreachable", "suspect") if state.rendezvous.roles.get(host) != "dead"]
    if hosts and not state.finished:
        deadlines = [until for host in hosts if (until := state.hosts[host].until)]
        what = (
            f"‖ {fold(hosts)} paused"
            if all(state.hosts[host].paused for host in hosts)
            else f"? {fold(hosts)} {'silent' if deadlines else 'out of reach'}"
        )
        wait = f", {max(0, min(deadlines) - feed.now):.0f} s left" if deadlines else ""
        rows.append([Span(f"{what}{wait} ", "warning bold")])
    if state.behind:
        rows.append([Span(f"output {how_far_behind(state.behind)} ", "warning")])
    if state.live_round and state.live_round.prompts:
        text = f"press {type_key}: debug {name_ranks(state.live_round.prompts)} "
        rows.append([Span(text, "accent bold")])
    if state.stall:
        rows.append([Span(state.stall + " ", "warning bold", "show_events")])
    if state.lost_bytes:
        rows.append([Span(f"{'disk full: ' * state.disk_was_full}{count(state.lost_bytes, 'byte')} lost ", "warning")])
    if loss := feed.metrics.loss:
        rows.append(fact("loss", number(loss.last)))
    if progress := feed.metrics.progress(state, feed.now):
        rows.append(fact("step", f"{progress.step:,}"))
    if rate := feed.metrics.series.get(STEP_RATE):
        rows.append(fact(STEP_RATE, number(rate.last)))
    if lost := sum(setback.lost for setback in feed.setbacks):
        rows.append(fact("steps lost", f"{lost:,}", "warning"))
    return rows


def replay_bar(replay: Replay, width: int) -> Row:
    left = [
        Span(" ▶ REPLAY " if replay.playing else " ‖ PAUSED ", "secondary badge", "play"),
        Span(f" {replay.speed:g}x ", "bold", "faster"),
    ]
    right = [Span(f" {duration(replay.now - replay.start)} / {duration(replay.end - replay.start)} ", "muted")]
    cells = max(2, width - width_of(left) - width_of(right))
    at = round((replay.now - replay.start) / max(replay.end - replay.start, 1e-6) * (cells - 1))
    track = [
        Span("●" if cell == at else "━" if cell < at else "─", "faint" if cell > at else "secondary", f"seek({share})")
        for cell, share in ((cell, cell / (cells - 1)) for cell in range(cells))
    ]
    return [*left, *track, *right]
