"""Actions that change a job. Each that destroys something says what, and asks."""

import functools
from collections.abc import Callable

from clusterdash.errors import InputError
from clusterdash.hosts.names import fold
from clusterdash.hosts.read import parse_list
from clusterdash.text import count, name_ranks
from clusterdash.tui.base import Dashboard
from clusterdash.tui.dialogs import Answer, Item, Picker, Prompt, Question
from clusterdash.tui.feed import Feed

_SIGNALS = {
    "SIGUSR1": "often asks for a checkpoint; fatal without a handler",
    "SIGUSR2": "the script's own; fatal without a handler",
    "SIGINT": "raises KeyboardInterrupt",
    "SIGTERM": "asks it to end",
    "SIGKILL": "ends it at once",
    "SIGSTOP": "pauses it; ranks that wait for it hang too",
    "SIGCONT": "lets it go on after SIGSTOP",
}


class Steering:
    def __init__(self, app: Dashboard, feed: Feed) -> None:
        self._app, self._feed, self._state = app, feed, feed.state

    def stop(self) -> None:
        text = f"{self._ranks()} get SIGTERM, and {self._grace()} to save before SIGKILL."
        self._confirm(
            "Stop the job?", text, "Stop", lambda: self._feed.send({"type": "stop", "reason": "stopped", "grace": None})
        )

    def kill(self) -> None:
        text = f"{self._ranks()} get SIGKILL now. Whatever they have not saved is lost."
        self._confirm(
            "Kill the job?", text, "Kill", lambda: self._feed.send({"type": "stop", "reason": "stopped", "grace": 0})
        )

    def restart(self) -> None:
        if self._state.state != "running":
            self._app.say(f"The job is {self._state.state}, so there is nothing to restart.")
            return
        text = f"{self._ranks()} get {self._grace()} to save, and then start again in a new round."
        self._confirm("Restart the ranks?", text, "Restart", lambda: self._feed.send({"type": "restart"}))

    def signal(self, rank: int) -> None:
        def ask(name: str) -> None:
            def send(ranks: list[int] | None) -> None:
                self._feed.send({"type": "signal", "name": name, "ranks": ranks})
                self._app.say(f"Sent {name} to {name_ranks(ranks) if ranks else 'all ranks'}.")

            answers = [
                Answer("y", f"To rank {rank}", lambda: send([rank]), destroys=name != "SIGCONT"),
                Answer("a", "To all ranks", lambda: send(None), destroys=name != "SIGCONT"),
            ]
            self._app.push_screen(Question(f"Send {name}?", f"{name}: {_SIGNALS[name]}.", answers))

        items = [Item(name, effect, functools.partial(ask, name)) for name, effect in _SIGNALS.items()]
        self._app.push_screen(Picker(f"Signal rank {rank}", items))

    def add_hosts(self) -> None:
        def add(text: str) -> None:
            names = fold(host.name for host in parse_list(text, "the list").hosts)
            self._feed.send({"type": "scale", "add": text, "remove": [], "nnodes": None})
            self._app.say(f"Asked to add {names}.")

        hint = "As for --hosts, such as gpu[5-6]:8. If they take part at once, the ranks restart in a new round."
        self._app.push_screen(Prompt("Add hosts", add, hint=hint))

    def drain_host(self, suggested: str | None) -> None:
        def ask(host: str) -> None:
            ranks = [rank.rank for rank in self._state.ranks if rank.host == host]
            left = self._state.max_restarts - self._state.restarts
            if ranks and left < 1:
                raise InputError(f"draining {host} needs a restart, and this run has none left (--max-restarts).")
            cost = f"All ranks restart without it, which uses one of {count(left, 'restart')} left."
            text = f"It runs {name_ranks(ranks)}. {cost}" if ranks else "It runs no rank."
            self._confirm(
                f"Drain {host}?",
                text,
                "Drain",
                lambda: self._feed.send({"type": "scale", "add": None, "remove": [host], "nnodes": None}),
            )

        hosts = [name for name, host in self._state.hosts.items() if host.state != "removed"]
        items = [
            Item(host, self._state.role_of(host) or self._state.hosts[host].state, functools.partial(ask, host))
            for host in hosts
        ]
        self._app.push_screen(Picker("Drain a host", items, start=hosts.index(suggested) if suggested in hosts else 0))

    def go_to_rank(self, select: Callable[[int], None], hosts: list[str]) -> None:
        def go(text: str) -> None:
            text = text.strip()
            if text in hosts:
                select(hosts.index(text))
            elif text.isdecimal() and len(text) < 10 and int(text) < len(hosts):
                select(int(text))
            elif text:
                raise InputError(f"the ranks are 0 to {len(hosts) - 1}, on {fold(dict.fromkeys(hosts))[:200]}.")

        self._app.ask_below("go to", go, hint="a rank's number, or a host's name")

    def before_leaving(self, leave: Callable[[], None], leave_when_finished: Callable[[], None]) -> None:
        def stop(grace: float | None) -> None:
            self._app.interrupted = True
            self._feed.send({"type": "stop", "reason": "interrupted", "grace": grace})
            leave_when_finished()

        if self._state.stop_requested:
            text = f"{self._state.name} is stopping, and its ranks may still be saving."
            end = Answer("k", "Kill now", lambda: stop(0), destroys=True)
        else:
            text = f"If you detach, {self._state.name} is not stopped, and `clusterdash attach` returns to it."
            end = Answer("s", "Stop the job", lambda: stop(None), destroys=True)
        self._app.push_screen(Question("Quit", text, [Answer("d", "Detach", leave), end]))

    def _confirm(self, heading: str, text: str, verb: str, act: Callable[[], None]) -> None:
        self._app.push_screen(Question(heading, text, [Answer("y", verb, act, destroys=True)]))

    def _ranks(self) -> str:
        one = self._state.round
        return f"All ranks ({len(one.ranks):,} on {count(len(one.hosts), 'host')})" if one else "Any ranks"

    def _grace(self) -> str:
        return f"{self._state.job.grace:g} s"
