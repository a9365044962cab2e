"""clusterdash pull"""

from __future__ import annotations

import asyncio
import os
import sys
import time
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from clusterdash.cli import finding
from clusterdash.cli.output import ask, is_answered_yes, say
from clusterdash.console.prompts import terminal_prompter
from clusterdash.errors import ClusterdashError, HostError, InputError
from clusterdash.fleet.fleet import Fleet
from clusterdash.fleet.outputs import list_outputs
from clusterdash.fleet.pull import Pieces, Source, answer
from clusterdash.hosts.connection import ConnectionSettings
from clusterdash.job.options import Settings
from clusterdash.runs import code, directory, events, mirror
from clusterdash.runs.directory import Run
from clusterdash.runs.state import RunState
from clusterdash.runs.views.files import ELSEWHERE, WORK, copy_of, outputs_order, places, still_in_pods
from clusterdash.system.disk import directory_identity
from clusterdash.system.trees import has_room, is_inside, is_within, leads_out, stamp
from clusterdash.text import count, size, some

if TYPE_CHECKING:
    from clusterdash.protocol.facts import Output, Outputs

Chosen = Mapping[str, tuple[str, "Output"]]  # by path: the host to fetch it from, and the file there


def pull(settings: Settings, words: list[str]) -> int:
    run, words = _run_and_paths(settings, words)
    state = run.state
    if state.job.pods and not state.job.record.get("sync"):
        raise InputError(f"run {state.id} worked on a volume, so its files are still there, in {state.job.cwd}.")
    if not state.job.record.get("sync"):
        raise InputError(f"run {state.id} was launched without --sync. Its files are in {state.job.cwd} on its hosts.")
    if not state.code:
        _assume_copies(state)
    if not (hosts := [place.host for place in places(state)]):
        raise InputError(f"run {state.id} has had no ranks in a synced directory, so there is nothing to fetch.")
    if "from" in settings and settings["from"] not in hosts:
        raise InputError(f"--from {settings['from']}: the run's files are on {some(hosts)}.")
    launched_in = os.path.expanduser(state.job.cwd)
    target = os.path.abspath(settings.get("to") or (launched_in if os.path.isdir(launched_in) else "."))
    paths = [_relative(word, launched_in) for word in words]
    try:
        os.makedirs(target, exist_ok=True)
        return asyncio.run(_Pull(run, target, settings).run([settings["from"]] if "from" in settings else hosts, paths))
    except OSError as error:
        raise ClusterdashError(f"cannot write {error.filename or target}: {error.strerror}.") from None


def _assume_copies(state: RunState) -> None:
    """Version 0.1.0 did not record where a run's files are."""
    state.code = events.CodeRecorded("", None, code.project_of(os.path.expanduser(state.job.cwd)))
    state.places = {host: events.FilesPlaced(host, "", False) for host in state.hosts}


def _run_and_paths(settings: Settings, words: list[str]) -> tuple[Run, list[str]]:
    """The first word is a path unless a run has that name."""
    try:
        return finding.find(settings, words), words[1:]
    except directory.NoSuchRun:
        return finding.find(settings, []), words


def _relative(word: str, root: str) -> str:
    path = os.path.relpath(os.path.join(root, word), root)
    if path != "." and not is_inside(path):
        raise InputError(f"{word} is outside the run's directory. Name a path within it.")
    return path


class _Pull:
    def __init__(self, run: Run, target: str, settings: Settings) -> None:
        self._state, self._target, self._replaces = run.state, target, settings.get("yes", False)
        self._only_from: str | None = settings.get("from")
        self._sources: dict[str, Source] = {}
        self._connection = mirror.connection_for(run)
        self._run_path = run.path
        self._here = directory_identity(target)
        self._is_searched = False
        self._status = 0

    async def run(self, hosts: Sequence[str], paths: Sequence[str]) -> int:
        pieces = Pieces()
        fleet = Fleet(self._connection, terminal_prompter, pieces)
        this_machine = Fleet(ConnectionSettings("local", sys.executable), None, pieces)
        try:
            answers = await asyncio.gather(
                *(self._list(this_machine if self._copy(host) else fleet, pieces, host, paths) for host in hosts)
            )
            listed = {host: outputs for host, outputs in zip(hosts, answers, strict=True) if outputs}
            if not listed:
                return 1
            chosen = _choose(listed, named=bool(paths), all_answered=len(listed) == len(hosts))
            if absent := [path for path in paths if not any(path == "." or is_within(one, [path]) for one in chosen)]:
                raise InputError(f"run {self._state.id} has no file at {some(absent)}, on {some(list(listed))}.")
            elsewhere = {path: one for path, one in chosen.items() if listed[one[0]]["identity"] != self._here}
            wanted = await self._wanted(elsewhere)
            if wanted:
                await self._fetch(wanted)
            elif not self._status:
                nothing = "the run has written no files in its working directory"
                nothing += f" on {self._only_from}" if self._only_from else ""
                is_home = any(one["identity"] == self._here for one in listed.values())
                say(f"{self._target} has all of the run's files" if chosen or is_home else nothing)
            for folder in () if paths else (os.path.join(copy_of(self._run_path, host), ELSEWHERE) for host in hosts):
                if any(files for _, _, files in os.walk(folder)):
                    say(f"what it wrote outside its working directory is in {folder}, until `clusterdash clean`")
            return self._status
        finally:
            await asyncio.gather(fleet.close(), this_machine.close())

    def _copy(self, host: str) -> str:
        """Once a pod has been deleted: the run directory's copy of its working directory."""
        state = self._state
        if not (state.job.pods and state.finished) or host in still_in_pods(state):
            return ""
        os.makedirs(path := os.path.join(copy_of(self._run_path, host), WORK), exist_ok=True)
        return path

    async def _list(self, fleet: Fleet, pieces: Pieces, host: str, paths: Sequence[str]) -> Outputs | None:
        link, patience = fleet.add(host, self._state.listed(host)), self._state.job.connect_timeout
        try:
            await link.connect()
            order = outputs_order(self._state, host, paths)
            if copy := self._copy(host):
                order.update({"project": WORK, "home": copy, "own": "", "shared": False})
            listed = await answer(link, list_outputs(link, order), patience)
            if order["shared"] and not (paths or self._is_searched) and listed["identity"] != self._here:
                self._is_searched = True  # by one host alone, since that may mean a walk through a data set
                found = await answer(link, list_outputs(link, {**order, "search": True}), patience)
                listed["files"] += found["files"] * (found["home"] == listed["home"])
        except HostError as error:
            self._complain(f"nothing is fetched from {host}: {error}")
            return None
        self._sources[host] = Source(link, listed["home"], pieces, self._target, patience)
        return listed

    async def _wanted(self, chosen: Chosen) -> Chosen:
        """Less what is here already, what the user keeps, and what would not stay inside the target."""
        wanted, differing, blocked, stale = {}, {}, [], []
        for path, (host, one) in chosen.items():
            full = os.path.join(self._target, path)
            if one["link"] is not None and leads_out(path, one["link"]):
                say(f"{path} is a link to {one['link']} on {host}, and is not fetched")
            elif not has_room(self._target, path) or (os.path.isdir(full) and not os.path.islink(full)):
                blocked.append(path)
            elif not os.path.lexists(full):
                wanted[path] = host, one
            elif await self._sources[host].is_same(one, full, trust_time=not self._only_from):
                continue
            elif one["is_copy"] and not self._only_from and (stamp(full) or [0, 0])[1] > one["time"]:
                stale.append(path)
            else:
                differing[path] = host, one
        if stale:
            self._complain(f"not fetched, since the hosts that answer have only an older copy: {some(stale)}")
        if blocked:
            self._complain(f"not fetched, since a link, file or folder here is in the way: {some(blocked)}. Use --to")
        question = f"Replace {count(len(differing), 'file')} of yours with the run's: {some(list(differing))}?"
        if differing and not self._replaces and not (sys.stdin.isatty() and await _confirm(question)):
            ours = (stamp(os.path.join(self._target, path)) or [0, 0] for path in differing)
            are_older = all(found[1] < one["time"] for found, (_, one) in zip(ours, differing.values(), strict=True))
            why = "the run has newer versions of these files, but yours" if are_older else "your files differ, and"
            self._complain(f"{why} are kept: {some(list(differing))}. To replace them, add --yes")
            return wanted
        return wanted | differing

    async def _fetch(self, wanted: Chosen) -> None:
        by_host: dict[str, list[Output]] = {}
        for host, one in wanted.values():
            by_host.setdefault(host, []).append(one)
        total = sum(one["size"] for _, one in wanted.values())
        done = sum(self._sources[host].already_here(one) for host, one in wanted.values())
        say(f"fetching {count(len(wanted), 'file')} ({size(total)})" + f", of which {size(done)} is here" * bool(done))
        progress, changed = _Progress(done, total), set[str]()
        for host, files in by_host.items():
            try:
                changed |= await self._sources[host].fetch(files, progress.advance)
            except HostError as error:
                raise HostError(f"{host}: {error}") from None
            finally:
                progress.clear()
        for host, one in wanted.values():  # last, so that no file is written through one
            if one["link"] is not None:
                self._sources[host].make_link(one)
        if changed:
            self._complain(f"not fetched, since they are being written: {some(sorted(changed))}. Pull again")
        say(f"fetched {count(len(wanted) - len(changed), 'file')} into {self._target}")

    def _complain(self, text: str) -> None:
        say(text)
        self._status = 1


async def _confirm(question: str) -> bool:
    """The links stay alive while the user thinks."""
    loop, typed = asyncio.get_running_loop(), asyncio.Event()
    ask(question)
    loop.add_reader(0, typed.set)
    try:
        await typed.wait()
    finally:
        loop.remove_reader(0)
    return is_answered_yes()


def _choose(listed: Mapping[str, Outputs], named: bool, all_answered: bool) -> Chosen:
    """Of several versions: this run's own before a copy or an older one, and then the lowest rank's."""
    versions: dict[str, list[tuple[str, Output]]] = {}
    for host, outputs in listed.items():
        for one in outputs["files"]:
            if named or not (one["age"] or (one["is_copy"] and all_answered)):
                versions.setdefault(one["path"], []).append((host, one))
    chosen = {path: min(versions[path], key=lambda at: (at[1]["is_copy"], at[1]["age"])) for path in sorted(versions)}
    differing = [
        path
        for path, (_, taken) in chosen.items()
        if any(one["size"] != taken["size"] and not one["is_copy"] for _, one in versions[path])
    ]
    if differing:
        say(f"the hosts have different versions of {some(differing)}. To choose one, use --from and --to")
    return chosen


class _Progress:
    """A line that is redrawn on a terminal, and else a line now and then."""

    def __init__(self, done: int, total: int) -> None:
        self._done, self._at_first, self._total = done, done, total
        self._began = self._shown_at = time.monotonic()
        self._redraws = sys.stderr.isatty()

    def advance(self, length: int) -> None:
        self._done += length
        if (now := time.monotonic()) - self._shown_at > (0.2 if self._redraws else 2):
            self._shown_at, speed = now, (self._done - self._at_first) / (now - self._began)
            text = f"clusterdash: {size(self._done)} of {size(self._total)}, at {size(speed)}/s"
            print(f"\r{text}\x1b[K" if self._redraws else text + "\n", end="", file=sys.stderr, flush=True)

    def clear(self) -> None:
        print("\r\x1b[K" * self._redraws, end="", file=sys.stderr, flush=True)
