"""A host's wrapper and its stages: each call of a launcher is one. The engine's side is engine/round/stages.py.

This outlasts a round. A wrapper that waits in its launcher is kept through a restart, so that it prepares only once.
"""

from __future__ import annotations

import contextlib
import os
import signal
import socket

from clusterdash.agent.core.loop import Loop
from clusterdash.agent.core.outbox import Outbox
from clusterdash.agent.ranks.rank import Rank
from clusterdash.agent.wrappers.launcher import Launcher
from clusterdash.helper.launchers import ALONE, DONE, FAILED
from clusterdash.protocol import wire
from clusterdash.system import processes, scripts

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from clusterdash.agent.ranks.round import Round
    from clusterdash.protocol import facts, launchers, orders

REFUSED = 2  # the exit status of a command that cannot be made into one job
_BACKGROUND_POLL = 0.25
_SLOW_COPIES = 30.0


class Stages:
    def __init__(self, loop: Loop, outbox: Outbox) -> None:
        self._loop, self._outbox = loop, outbox
        self._round: Round
        self._order: orders.Launchers
        self._waiting: dict[int, Launcher] = {}  # by its caller's pid. Several only while each rank is a copy
        self._reported: Launcher | None = None
        self._kept: Launcher | None = None  # between rounds
        self._stage = 0  # within the round
        self._passed = 0  # since the wrapper began
        self._started = False  # the ranks of this stage, in this round
        self._called = False  # any launcher, since the wrapper began
        self._exited = False
        self._on_end: Callable[[], object] | None = None

    @property
    def unstarted_stage(self) -> int | None:
        return self._stage if self._reported and not self._started else None

    @property
    def python(self) -> str | None:
        """That the waiting launcher would start its ranks with."""
        return self._reported.call["argv"][0] if self._reported else None

    @property
    def kept(self) -> facts.KeptWrapper | None:
        if not self._kept:
            return None
        env = self._kept.caller.plan["env"]
        seeks = not self._order["expected"] and self._kept.is_in_resuming_script()
        return {
            "passed": self._passed,
            "nnodes": env.get("NNODES"),
            "node_rank": env.get("NODE_RANK"),
            "program": scripts.program_name(self._kept.call["argv"]),
            "seeks_checkpoint": seeks,
        }

    def join(self, current: Round) -> None:
        """Take part in a round. The wrapper of the last one goes on in it, if the engine says so."""
        assert current.order["launchers"]
        self._round, self._order, current.stages = current, current.order["launchers"], self
        kept, plan = self._kept, current.order["ranks"][0]
        self._kept, self._waiting, self._reported, self._started = None, {}, None, False
        self._stage = 0
        if kept and self._order["keep"]:
            kept.caller.renumber(current.attempt, plan["rank"])
            current.ranks[plan["rank"]], self._waiting[kept.caller.pid] = kept.caller, kept
            current.watch(kept.caller)
            self.report()
            return
        if kept:
            self._kill(kept)
        self._passed, self._called, self._exited = 0, False, False

    def called(self, visitor: socket.socket, call: launchers.Call, fds: list[int]) -> None:
        current = self._round
        caller = next((rank for rank in current.ranks.values() if rank.plan["rank"] == call["caller"]), None)
        if not caller or current.stopping:  # a script that tries again after the job has failed
            text = (
                f"the command called {call['launcher']} again, and was stopped. To let it handle failures: --per-rank"
            )
            self._outbox.message({"type": "notice", "text": text})
            for fd in fds:
                os.close(fd)
            with visitor, contextlib.suppress(OSError):
                os.killpg(os.getpgid(call["pid"]), signal.SIGTERM)
                visitor.send(FAILED)
            return
        launcher = Launcher(self._loop, caller, visitor, call, fds, self._gone)
        self._called = True
        if call["argv"] and caller.pid not in self._waiting:
            self._waiting[caller.pid] = launcher
            self._loop.later(_SLOW_COPIES, lambda: self._remark_on_wait(launcher))
            self.report()
        elif call["nodes"] and call["can_go_on"] and (not self._order["several"] or self._joins_by_itself(call)):
            launcher.answer(ALONE)
        else:
            self._fail(caller, _why_refused(launcher), REFUSED)
            self._loop.later(current.grace, lambda: launcher.answer(FAILED))

    def report(self) -> None:
        """Tell the engine of the launcher, once every copy of the command on this host has called it or ended."""
        current = self._round
        if self._reported or current.stopping or any(rank.pid not in self._waiting for rank in current.running):
            return
        if not (launcher := min(self._waiting.values(), key=lambda one: one.caller.number, default=None)):
            return
        if any(other.call["argv"] != launcher.call["argv"] for other in self._waiting.values()):
            why = f"it runs once per rank, and gives {launcher.name} different arguments. Add --per-host or --per-rank"
            self._fail(launcher.caller, why, REFUSED)
            return
        self._reported, call = launcher, launcher.call
        knows_place = self._order["reads_place"] or launcher.caller.number < wire.WRAPPER
        self._outbox.message(
            {
                "type": "launcher",
                "attempt": current.attempt,
                "call": launcher.number,
                "stage": self._stage,
                "passed": self._passed,
                "launcher": launcher.name,
                "program": scripts.program_name(call["argv"]),
                "ranks": call["ranks"],
                "nodes": call["nodes"],
                "max_restarts": call["max_restarts"],
                "ignored": call["ignored"],
                "visible_devices": call["env"].get("CUDA_VISIBLE_DEVICES"),
                "may_run_alone": knows_place and call["nodes"] == 1 and call["can_go_on"] and len(self._waiting) == 1,
            }
        )

    def start(self, order: orders.StartStage) -> None:
        current, launcher = self._round, self._reported
        if not launcher or current.stopping:
            for plan in order["ranks"]:
                rank = Rank(self._loop, self._outbox, order["attempt"], plan)
                rank.never_started(-signal.SIGTERM)
                rank.close()
                os.close(rank.stdin)
            return
        self._started = True
        assert current.site, "its hooks made the call"
        unread = launcher.unread_input() + current.stdin.take_back(launcher.caller.number)
        self._make_wrapper(launcher, order["wrapper"])
        for plan in order["ranks"]:
            plan, inherited = launcher.complete(plan, current.site)
            rank = current.add(order["attempt"], plan, unread)
            rank.tap = launcher.copy
            if launcher.stdin is not None:
                os.dup2(launcher.stdin, rank.child_fds[0], inheritable=False)
            current.spawn(rank, current.environment(plan, inherited), may_launch=False)

    def answer(self, order: orders.AnswerLauncher) -> None:
        launcher, answer = self._reported, order["answer"]
        if not launcher or launcher.number != order["call"] or self._round.stopping:
            return
        if answer not in ("done", "alone"):
            evidence = ["gpus_taken"] * (answer == "gpus_taken")
            self._fail(launcher.caller, order["text"], REFUSED if answer == "refused" else 1, *evidence)
            return
        if answer == "done":
            self._stage, self._passed = self._stage + 1, self._passed + 1
        self._reported, self._started = None, False
        self._waiting.pop(launcher.caller.pid).answer(DONE if answer == "done" else ALONE)

    def takes_exit(self, rank: Rank, status: int) -> bool:
        """True if the round is not to hear of this exit now."""
        current = self._round
        if current.ranks.get(rank.number) is not rank:
            if self._kept and rank is self._kept.caller:
                self._kill(self._kept)
            if self._on_end:
                rank.drain()
                self._on_end()
            return True
        if rank.number < wire.WRAPPER or status or current.stopping:
            if status and (launcher := self._waiting.pop(rank.pid, None)):
                launcher.answer(FAILED)
            return False
        # A launcher that was put in the background may not even have begun.
        first_look, self._exited = not self._exited and not self._called, True
        if first_look or rank.pid in self._waiting or self._launcher_in_background():
            self._loop.later(_BACKGROUND_POLL, lambda: current.rank_exited(rank, status))
            return True
        if self._order["required"] and not self._called:
            self._fail(rank, _never_called(self._order["expected"][0]), REFUSED)
            return True
        return False

    def set_aside(self) -> bool:
        """The round is stopping. True if its wrapper leaves it, to wait for the next."""
        launcher, self._reported = self._reported, None
        if not launcher or not launcher.caller.running or launcher.caller.number < wire.WRAPPER:
            return False
        self._kept, wrapper = launcher, self._round.ranks.pop(launcher.caller.number)
        self._round.stdin.close(wrapper.number)
        wrapper.told_to_stop = True
        wrapper.exited(0)
        wrapper.report_exit([])
        return True

    def waiting_processes(self) -> set[int]:
        return self._processes_of(self._kept) if self._kept else set()

    def end(self, order: orders.EndWrapper, done: Callable[[], object]) -> None:
        """No round follows. The wrapper gets its grace to clean up, as after its launcher's failure or on SIGTERM."""
        kept, self._kept = self._kept, None
        if not kept:
            done()
            return
        if order["failed"]:
            kept.answer(FAILED)
        else:
            processes.send(-kept.caller.pid, signal.SIGTERM)
        self._on_end = done
        self._loop.later(order["grace"] * processes.exists(kept.caller.pid), done)

    def _make_wrapper(self, launcher: Launcher, number: int) -> None:
        """Clear away the last stage's ranks, or the command's other copies."""
        current, wrapper = self._round, launcher.caller
        for rank in list(current.ranks.values()):
            if rank is not wrapper or rank.number < wire.WRAPPER:
                del current.ranks[rank.number]
                current.stdin.close(rank.number)
            if rank is not wrapper:
                current.earlier.append(rank)
                if other := self._waiting.pop(rank.pid, None):
                    self._kill(other)  # gently, it would clean up what the ranks are about to use
        if wrapper.number < wire.WRAPPER:
            wrapper.renumber(current.attempt, number)
            current.ranks[number] = wrapper

    def _gone(self, launcher: Launcher) -> None:
        """It was killed, as by `timeout`."""
        pid = launcher.caller.pid
        if launcher is self._kept:
            self._kill(launcher)
        elif launcher is self._reported and launcher.caller.running:
            self._loop.later(_BACKGROUND_POLL, lambda: self._fail_if_waiting(launcher))
        elif self._waiting.get(pid) is launcher:
            del self._waiting[pid]
        launcher.answer(FAILED)

    def _fail_if_waiting(self, launcher: Launcher) -> None:
        if launcher is self._reported:
            self._fail(launcher.caller, f"its {launcher.name} was ended before its ranks were done", 1)

    def _fail(self, caller: Rank, why: str, status: int, *evidence: str) -> None:
        current = self._round
        if current.stopping:
            return
        self._reported = None
        caller.blame(status, why, ["refused" if status == REFUSED else "broken_off", *evidence])
        current.earlier.append(current.ranks.pop(caller.number))
        current.stdin.close(caller.number)
        current.abandon(caller)

    def _kill(self, launcher: Launcher) -> None:
        for pid in self._processes_of(launcher):
            processes.send(pid, signal.SIGKILL)
        launcher.answer(FAILED)
        if launcher.caller not in self._round.earlier:
            launcher.caller.close()
        if launcher is self._kept:
            self._kept = None

    def _processes_of(self, launcher: Launcher) -> set[int]:
        leader = launcher.caller.pid
        group = [pid for pid, _, own, _ in processes.table() if own == leader]
        return set(processes.belonging_to(f"{self._round.tag}-wrapper", [leader, launcher.call["pid"], *group]))

    def _launcher_in_background(self) -> bool:
        return any(scripts.is_launcher(processes.arguments(pid)) for pid in self._round.leftovers())

    def _joins_by_itself(self, call: launchers.Call) -> bool:
        return self._order["reads_place"] and call["nodes"] > 1 and not self._waiting

    def _remark_on_wait(self, launcher: Launcher) -> None:
        if not self._reported and launcher in self._waiting.values() and not self._round.stopping:
            text = f"{launcher.name} waits until every copy of the command calls it. If they never will, add --per-rank"
            self._outbox.message({"type": "notice", "text": text})


def _why_refused(launcher: Launcher) -> str:
    name = launcher.name
    if launcher.call["argv"]:
        return f"it calls {name} while another launcher runs. Call them one after the other, or launch each by itself"
    if launcher.call["nodes"]:
        return f"it has {name} run something other than a program, which we cannot start. Launch the script itself"
    return f"it starts ranks with {name}, so each copy would be a job of its own. {scripts.instead_of(name)}"


def _never_called(name: str) -> str:
    return (
        f"it ended without calling {name}, so the hosts did not form one job. If the launcher runs in a container, "
        "or under sudo or `env -i`, start clusterdash there. Otherwise add --per-rank or --per-host"
    )
