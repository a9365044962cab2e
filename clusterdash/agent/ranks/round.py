"""This host's share of one round, from the start of its ranks until their last descendant is gone."""

from __future__ import annotations

import json
import os
import re
import signal
import time

from clusterdash.agent.core.loop import Loop
from clusterdash.agent.core.outbox import Outbox
from clusterdash.agent.ranks import evidence, site
from clusterdash.agent.ranks.rank import Rank, environment
from clusterdash.agent.ranks.stdin import StdinFeeder
from clusterdash.helper import sitecustomize
from clusterdash.protocol import wire
from clusterdash.system import processes

TYPE_CHECKING = False
if TYPE_CHECKING:
    import socket
    from collections.abc import Callable, Collection, Mapping
    from typing import Any

    from clusterdash.agent.core.watchdog import Watchdog
    from clusterdash.agent.ranks.forker import Forker
    from clusterdash.agent.wrappers.stages import Stages
    from clusterdash.protocol import launchers, orders

_TIE_AFTER = 0.05
_LINGER = 0.25  # after a clean finish, for a `tee` or the like to write its last
_HOLD_VICTIMS = 2.0
_HOLD_FOR_STACKS = 3.0  # a rank in native code takes over a second to give its stack
_SCHEDULER_LAG = 1.0
_STRAY_GRACE = 2.0  # for descendants that left their rank's process group
_KILL_PATIENCE = 10.0  # a process stuck in the kernel outlives SIGKILL


class Round:
    def __init__(self, loop: Loop, outbox: Outbox, tag: str, directory: str, order: orders.Start) -> None:
        self.loop, self.outbox, self.tag, self.directory, self.order = loop, outbox, tag, directory, order
        self.forker: Forker | None = None
        self.watchdog: Watchdog | None = None
        self.prepare_rank: Callable[[], None] | None = None  # runs in each new process, before the program
        self.attempt: int = order["attempt"]
        self.grace: float = order["grace"]
        self.ranks: dict[int, Rank] = {}  # a wrapper too
        self.earlier: list[Rank] = []  # of stages that are over; a child of theirs may still print
        self.stdin = StdinFeeder(loop)
        self.stages: Stages | None = None  # once a launcher is called, or was in the last round
        self.site = site.install(directory) if order["has_hooks"] else None
        self.ended = self._tie_due = False
        self._adopts_orphans = processes.adopt_orphans()
        self._deadline: float | None = None
        self._ranks_signalled = False  # by a scheduler, along with us
        self._ranks_gone_at: float | None = None
        self._graceful_groups: set[int] = set()
        self._terminated: set[int] = set()
        self._seen: dict[int, int] = {}
        self._held: list[Rank] = []
        self._oom_kills = evidence.oom_kills()
        self._cut_short = False  # one that is no longer among `ranks` had not succeeded

    def add(self, attempt: int, plan: orders.Rank, first_input: bytes = b"") -> Rank:
        rank = self.ranks[plan["rank"]] = Rank(self.loop, self.outbox, attempt, plan)
        self.stdin.add(rank.number, rank.stdin, plan["stdin"], first_input)
        return rank

    @property
    def stopping(self) -> bool:
        return self._deadline is not None

    @property
    def running(self) -> list[Rank]:
        return [rank for rank in self.ranks.values() if rank.running]

    @property
    def broken(self) -> bool:
        """Ended before all of its ranks here had succeeded, so that no other host's can either."""
        unfinished = any(rank.status != 0 or rank.told_to_stop for rank in self.ranks.values())
        return self.stopping and (unfinished or self._cut_short)

    @property
    def foremost(self) -> list[Rank]:
        """Who gets input and signals, and is asked for stacks: the ranks, and a wrapper only while it has none."""
        return [rank for rank in self.running if rank.number < wire.WRAPPER] or self.running

    @property
    def over(self) -> bool:
        return self.ended or (not self.stopping and all(rank.status == 0 for rank in self.ranks.values()))

    @property
    def overdue(self) -> bool:
        return self._deadline is not None and time.monotonic() >= self._deadline

    def environment(self, plan: orders.Rank, inherited: dict[str, str]) -> dict[str, str]:
        tag = self.tag + "-wrapper" * (plan["rank"] >= wire.WRAPPER)
        return {**environment(plan, inherited), processes.TAG_VARIABLE: tag}

    def start(self) -> None:
        for rank in self.ranks.values():
            if not rank.pid:
                self.spawn(rank, self.environment(rank.plan, dict(os.environ)))

    def spawn(self, rank: Rank, env: dict[str, str], may_launch: bool = True) -> None:
        env = {**env, **self._hooks(rank, env, may_launch)} if self.site else env
        pid = None
        if self.forker and self.forker.usable and may_launch:
            pid = self.forker.fork(rank.plan, {**env, sitecustomize.FOLDER: self.site or ""}, rank.child_fds)
        cold = dict(env)
        if self.site:
            cold["PYTHONPATH"] = os.pathsep.join(filter(None, (self.site, env.get("PYTHONPATH"))))
        if self.forker and self.forker.standbys and may_launch:
            pid = self.forker.standbys.start(self, rank, env, cold)
        rank.started(
            pid or processes.spawn(rank.plan["argv"], cold, rank.plan["cwd"], rank.child_fds, self.prepare_rank)
        )
        self.watch(rank)

    def watch(self, rank: Rank) -> None:
        self.loop.on_exit(rank.pid, lambda status: self.rank_exited(rank, status))
        if not self._tie_due:  # a little later, when each has a process group of its own
            self._tie_due = True
            self.loop.later(_TIE_AFTER, self._tie)

    def _tie(self) -> None:
        self._tie_due = False
        if self.watchdog:
            self.watchdog.tie({rank.pid: rank.inodes[1:3] for rank in self.running})

    def _hooks(self, rank: Rank, env: dict[str, str], may_launch: bool) -> dict[str, str]:
        """The variables that helper/sitecustomize.py reads."""
        hooks = {sitecustomize.STACKS: self.stack_prefix(rank)} if self.order["stacks"] else {}
        rank.error_file = hooks[sitecustomize.ERROR] = f"{self.stack_prefix(rank)}uncaught"
        if self.order["bars"]:
            hooks[sitecustomize.BARS] = " ".join(map(str, rank.inodes))
        if may_launch and self.order["guard_mpi"]:
            hooks[sitecustomize.GUARD_MPI] = "1"
        if may_launch and (order := self.order["launchers"]):
            context: launchers.Context = {
                "caller": rank.number,
                "hosts_named": order["hosts_named"],
                "guarded": order["guarded"],
                "inherited": {name: env[name] for name in sitecustomize.FOREIGN_RANK if name in env},
            }
            hooks[sitecustomize.LAUNCHERS] = json.dumps(context)
            if self.site and (rank.number >= wire.WRAPPER or not rank.is_python):
                from clusterdash.agent.wrappers import fallbacks

                hooks.update(fallbacks.variables(self.site, env, order["expected"]))
        return hooks

    def stack_prefix(self, rank: Rank) -> str:
        return f"{self.site}/{rank.attempt}-{rank.number}-"

    def visited(self, visitor: socket.socket, message: wire.Message) -> None:
        """One of the round's own processes has come to the agent's socket."""

    def relayed(self, message: Mapping[str, Any]) -> None:
        """Another host's share of the round has sent word, through the engine."""

    def signal(self, number: int, ranks: Collection[int] | None) -> None:
        chosen = self._chosen(ranks)
        if number in (signal.SIGUSR1, signal.SIGUSR2) and "SLURM_JOB_ID" in os.environ:
            # It is Slurm's warning of the time limit, and would kill a rank that has no handler.
            chosen, everyone = [rank for rank in chosen if processes.handles(rank.pid, number)], chosen
            if len(chosen) < len(everyone):
                text = f"{signal.Signals(number).name} was not passed on to ranks that have no handler for it"
                self.outbox.message({"type": "notice", "text": text})
        for rank in chosen:
            processes.send(rank.pid, number)

    def feed(self, order: orders.Stdin, ready_for_more: Callable[[], None]) -> None:
        data, chosen = order["data"], self._chosen(order["ranks"])
        for rank in chosen if order.get("echo") else ():
            rank.keep(wire.STDOUT, data)
        numbers = order["ranks"] if not data or not self.stages else [rank.number for rank in chosen]
        self.stdin.feed(data, numbers, ready_for_more)

    def _chosen(self, ranks: Collection[int] | None) -> list[Rank]:
        return self.foremost if ranks is None else [rank for rank in self.running if rank.number in ranks]

    def release(self) -> None:
        """Every rank of the job, on every host, has exited."""
        self.stop(self.grace)
        self._sweep_once_ranks_are_gone()

    def may_sweep(self) -> bool:
        return True

    def stop(self, grace: float, by_signal: bool = False) -> None:
        """SIGTERM now and SIGKILL after `grace`, whether or not the engine is there. May be called again, to hurry."""
        deadline, together = time.monotonic() + grace, self.order["signalled_together"]
        self._ranks_signalled |= by_signal and together
        if self._deadline is None:
            self._deadline = float("inf")
            self._release_held()
            self._cut_short |= bool(self.stages and self.stages.set_aside())
            if not self._adopts_orphans:  # once their parents are gone, nothing may show whose they are
                self._seen = self.leftovers()
            for rank in self.ranks.values():
                if not rank.pid:
                    rank.never_started(-signal.SIGTERM)
            for rank in self.running:
                rank.told_to_stop = True
                self._graceful_groups.add(rank.pid)
            if together:  # the scheduler's own signal may be on its way, and a second would cut a checkpoint short
                self.loop.later(min(_SCHEDULER_LAG, grace / 2), self._terminate_ranks)
            else:
                self._terminate_ranks()
        elif deadline >= self._deadline:
            return
        self._deadline = deadline
        self.loop.later(grace, self._kill_ranks)
        self._sweep_once_ranks_are_gone()

    def _terminate_ranks(self) -> None:
        for rank in self.running:
            if not self._ranks_signalled:
                rank.terminate()
            if not self.watchdog or time.monotonic() < self.watchdog.runs_until:  # else they must stay paused
                processes.send(-rank.pid, signal.SIGCONT)  # a stopped rank could not act on it

    def rank_exited(self, rank: Rank, status: int) -> None:
        if self.stages and self.stages.takes_exit(rank, status):
            return
        rank.exited(status)
        self.stdin.close(rank.number)
        if self.stages:
            self.stages.report()
        said = rank.tails.last_messages() if status and not self.stopping else ""
        if said and re.search(self.order["symptoms"], said):
            # A victim. Stopping the job now would cut short the culprit, which may still be on its way out.
            self._held.append(rank)
            if timed_out := re.search(self.order["timeouts"], said):
                self.outbox.message({"type": "timed_out", "attempt": rank.attempt, "rank": rank.number})
            self.loop.later(_HOLD_FOR_STACKS if timed_out else _HOLD_VICTIMS, lambda: self.stop(self.grace))
        else:
            self._settle(rank)

    def abandon(self, failed: Rank) -> None:
        """It has been reported as failed, though it may still run."""
        self._cut_short = True
        self._graceful_groups.add(failed.pid)
        processes.send(-failed.pid, signal.SIGTERM)
        self.stop(self.grace)

    def _release_held(self) -> None:
        held, self._held = self._held, []
        for rank in held:
            rank.report_exit([])
            processes.send(-rank.pid, signal.SIGTERM)
            self._graceful_groups.add(rank.pid)

    def _settle(self, rank: Rank) -> None:
        status = rank.status
        # After our own SIGKILL, a count of the OOM killer's says nothing about this rank.
        rank.report_exit(evidence.gather(self._oom_kills) if status and not self.overdue else [])
        group_was_told = rank.told_to_stop and not rank.is_python
        if (status or self.stopping) and not group_was_told:
            processes.send(-rank.pid, signal.SIGTERM)
            self._graceful_groups.add(rank.pid)
        if status:
            self.stop(self.grace)
        self._sweep_once_ranks_are_gone()

    def _kill_ranks(self) -> None:
        for rank in self.running:
            processes.send(-rank.pid, signal.SIGKILL)
            processes.send(rank.pid, signal.SIGKILL)
        self._sweep_once_ranks_are_gone()
        self.loop.later(_KILL_PATIENCE, self._begin_sweep)

    def _sweep_once_ranks_are_gone(self) -> None:
        if self.stopping and not self.running and self.may_sweep():
            self._begin_sweep()

    def _begin_sweep(self) -> None:
        if self._ranks_gone_at is None:
            self._ranks_gone_at = time.monotonic()
            self.loop.later(0, self._sweep)

    def leftovers(self) -> dict[int, int]:
        zygotes = [self.forker.pid] if self.forker and self.forker.usable else []
        if self._adopts_orphans and not zygotes and not processes.has_children():
            return {}
        found = processes.belonging_to(self.tag, [os.getpid(), *zygotes], self._seen)
        self._seen = {} if self._adopts_orphans else found
        spared = {*zygotes, *(self.stages.waiting_processes() if self.stages else ())}
        standbys = self.forker.standbys.groups if self.forker and self.forker.standbys else set()
        return {pid: group for pid, group in found.items() if pid not in spared and standbys.isdisjoint((pid, group))}

    def _sweep(self) -> None:
        assert self._deadline is not None and self._ranks_gone_at is not None
        left, now = self.leftovers(), time.monotonic()
        kill_at = self._deadline
        if self._graceful_groups.isdisjoint(left.values()):
            kill_at = min(kill_at, self._ranks_gone_at + _STRAY_GRACE)
        if not left or now > max(self._deadline, self._ranks_gone_at) + _KILL_PATIENCE:
            self.end(sorted(left))
            return
        for pid, group in left.items():
            if now >= kill_at:
                processes.send(pid, signal.SIGKILL)
            elif group in self._graceful_groups or pid in self._terminated:
                continue  # a second SIGTERM could cut a checkpoint short
            elif self._graceful_groups or now >= self._ranks_gone_at + _LINGER:
                processes.send(pid, signal.SIGTERM)
                self._terminated.add(pid)
        self.loop.later(min(0.25, 0.01 + (now - self._ranks_gone_at) / 4), self._sweep)

    def end(self, survivors: list[int]) -> None:
        for number, rank in self.ranks.items():
            if rank.running:  # stuck in the kernel
                rank.exited(-signal.SIGKILL)
                rank.report_exit([])
            rank.close()
            self.stdin.close(number)
        for rank in self.earlier:
            rank.close()
        self.ended = True
        self.outbox.message({"type": "ended", "attempt": self.attempt, "survivors": survivors})
