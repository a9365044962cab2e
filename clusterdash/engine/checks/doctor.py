"""`clusterdash doctor`: asking all hosts at once what a job would find there."""

from __future__ import annotations

import asyncio
import json
import os
import re
import shlex
import time
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

from clusterdash import backends
from clusterdash.backends import wrappers
from clusterdash.diagnosis import checks
from clusterdash.diagnosis.checks import ERROR, OK, WARNING, Finding
from clusterdash.engine.checks import gpus
from clusterdash.engine.gpus import wanted
from clusterdash.engine.membership.inspection import needs_beacon, try_out
from clusterdash.engine.round import addresses
from clusterdash.engine.via import line as lines
from clusterdash.errors import ClusterdashError, HostError, InputError
from clusterdash.fleet import readings
from clusterdash.fleet.fleet import Fleet
from clusterdash.fleet.link import Link, Listener
from clusterdash.hosts.model import labels
from clusterdash.hosts.names import fold
from clusterdash.job.connection import connection_settings, via_host
from clusterdash.job.model import Job
from clusterdash.protocol import requests
from clusterdash.transports.base import Prompter

if TYPE_CHECKING:
    from clusterdash.protocol import orders
    from clusterdash.protocol.facts import Beacon, HostFacts, Reached

_PROBE_TIMEOUT, _PROBES_AT_ONCE = 3.0, 48
# Read from the packages' metadata, since importing them would take seconds.
_VERSIONS = """
import json, platform
from importlib.metadata import version
found = {"python": platform.python_version()}
for name in "torch deepspeed horovod mlx mpi4py nvidia-nccl-cu11 nvidia-nccl-cu12 nvidia-nccl-cu13".split():
    try: found["nccl" if "nccl" in name else name] = version(name)
    except Exception: pass
print(json.dumps(found))
"""


class Doctor(Listener):
    def __init__(self, job: Job, prompter: Prompter | None, say: Callable[[str], None]) -> None:
        self._job, self._prompter, self._say = job, prompter, say
        self._findings: list[Finding] = []
        self._listening: dict[str, tuple[HostFacts, Beacon]] = {}
        self._answers: dict[str, checks.Examined] = {}
        self._not_set_up: set[str] = set()  # the job's Python does not exist there yet
        self.matrix: dict[str, dict[str, dict[str, float]]] = {}

    async def examine(self) -> list[Finding]:
        fleet = Fleet(connection_settings(self._job), self._prompter, self)
        links = [fleet.add(*one) for one in zip(labels(self._job.hosts), self._job.hosts, strict=True)]
        try:
            await asyncio.gather(*map(self._visit, links))
            if needs_beacon(self._job):
                await self._test_network([link for link in links if link.label in self._listening])
            via = await self._test_via(fleet) if self._job.via else []
        finally:
            await fleet.close()
        order = {link.label: index for index, link in enumerate(links)}
        answers = {label: self._answers[label] for label in order if label in self._answers}
        found = sorted(self._findings, key=lambda finding: (finding.check != "login", order[finding.hosts[0]]))
        if answers:
            found += [*self._versions(answers), *checks.script(answers)]
            found += checks.network({label: self.matrix[label] for label in order if label in self.matrix})
            found += [
                one for check in (checks.gpus, checks.resources) for item in answers.items() for one in check(*item)
            ]
            found += [*gpus.too_few(self._job, answers), *checks.clocks(answers)]
        return checks.merged(found + via)

    def on_news(self, text: str) -> None:
        self._say(text)

    def _versions(self, answers: checks.Answers) -> list[Finding]:
        ready = {label: one for label, one in answers.items() if label not in self._not_set_up}
        rest = {label: one for label, one in answers.items() if label in self._not_set_up}
        text = "not run, since it may need the files that --sync sends"
        remedy = "Python and its packages were not checked. A launch runs --setup before it starts any rank"
        return [
            *(Finding("setup", WARNING, [label], text, remedy) for label in rest),
            *checks.versions(ready, self._job.backend, self._imports()),
            *checks.versions(rest, "none", ()),
        ]

    async def _visit(self, link: Link) -> None:
        check = "login"
        try:
            await link.connect()
            self._findings.append(Finding(check, OK, [link.label], "works"))
            check = "job"
            await asyncio.wait_for(self._question(link), self._job.connect_timeout)
        except ClusterdashError as error:
            self._fail(check, link, error)
        except asyncio.TimeoutError:
            self._fail(check, link, HostError("it stopped answering", "Look for a hung mount or GPU driver"))

    def _fail(self, check: str, link: Link, error: ClusterdashError) -> None:
        self._findings += [Finding(check, ERROR, [link.label], part.text, part.remedy) for part in error.parts]

    async def _question(self, link: Link) -> None:
        job = self._job.on(link.host)
        cwd, python, script, found = "/", job.python, None, None
        try:
            found = await try_out(link, job)
            cwd, python = found.placed.cwd, found.placed.python or python
            if job.command and not job.sync:
                self._findings.append(Finding("command", OK, [link.label], wrappers.explain(job, found.placed.inside)))
            script = (
                job.command[0] if job.use_python and job.command and job.command[0] != "-m" and not job.sync else None
            )
        except ClusterdashError as error:
            if not error.is_users_to_fix:
                raise
            self._fail("job", link, error)  # and go on with what does not depend on the job
        facts = await link.request(requests.FACTS({}))
        if needs_beacon(job) or job.via:
            self._listening[link.label] = facts, await link.request(requests.BEACON({}))
        checkup = await readings.check_up(link, cwd, script)
        asked_at = time.time()
        skew = await link.request(requests.TIME({})) - (asked_at + time.time()) / 2
        if job.sync and job.setup:
            self._not_set_up.add(link.label)
        versions = {} if link.label in self._not_set_up else await _installed(link, python)
        versions |= {"driver": checkup["driver"]} if checkup["driver"] else {}
        self._answers[link.label] = checks.Examined(
            checkup,
            versions,
            skew,
            await gpus.of_job(link, job, facts, found),
            ranks=found.placed.size if found and not job.gpus else None,
            needs_gpus=job.backend == "nccl" or bool(found and found.placed.devices),
            needs_free_gpus=wanted.is_refused_if_taken(job, facts),
        )

    async def _test_network(self, links: list[Link]) -> None:
        """Every pair, on every address."""
        facts = {label: found for label, (found, _) in self._listening.items()}
        if len({addresses.machine_of(found) for found in facts.values()}) < 2:
            return
        shared, ipv4_only = addresses.shared_addresses(list(facts.values())), backends.load(self._job.backend).ipv4_only
        try:
            addresses.check_master(self._job, {link.label: facts[link.label] for link in links})
        except InputError as error:
            self._fail("network", links[0], error)
        targets: dict[str, orders.Target] = {}
        for link in links:
            found, beacon = self._listening[link.label]
            for setting in addresses.unknown_interfaces(self._job, found):
                remedy = "Unset it, so that each host gets the interface that was tested"
                self._findings.append(Finding("network", ERROR, [link.label], f"no interface fits {setting}", remedy))
            try:
                offered = addresses.candidates(self._job, found, (), shared, ipv4_only)
                targets[link.label] = {"name": beacon["name"], "port": beacon["port"], "addresses": offered}
            except InputError as error:
                self._fail("network", link, error)

        async def dial(link: Link) -> None:
            try:
                reached = await self._probe(link, targets)
            except HostError as error:
                self._fail("network", link, error)
            else:
                self.matrix[link.label] = {label: _by_interface(facts[label], ways) for label, ways in reached.items()}

        await asyncio.gather(*(dial(link) for link in links if link.label in targets))

    async def _probe(self, link: Link, targets: Mapping[str, orders.Target]) -> dict[str, Reached]:
        """In batches that fit a host's open-file limit."""
        others = [label for label in targets if label != link.label]
        reached: dict[str, Reached] = {}
        for start in range(0, len(others), _PROBES_AT_ONCE):
            batch = {label: targets[label] for label in others[start : start + _PROBES_AT_ONCE]}
            order: orders.Probe = {"targets": list(batch.values()), "timeout": _PROBE_TIMEOUT}
            try:
                answers = await asyncio.wait_for(link.request(requests.PROBE(order)), self._job.connect_timeout)
            except asyncio.TimeoutError:
                raise HostError("it stopped answering") from None
            reached |= {label: answers[one["name"]] for label, one in batch.items()}
        return reached

    async def _test_via(self, fleet: Fleet) -> list[Finding]:
        """That its host can run the engine, and reaches the others."""
        host = via_host(self._job)
        link = next((one for one in fleet.links.values() if one.host.identity == host.identity), None)
        if link and link.label not in self._listening:  # which has been reported
            return []
        where = [link.label if link else host.full_name]
        targets: dict[str, orders.Target] = {
            label: {"name": beacon["name"], "port": beacon["port"], "addresses": [a["ip"] for a in facts["addresses"]]}
            for label, (facts, beacon) in self._listening.items()
        }
        try:
            async with lines.connect(fleet.provider, host):
                pass
            if not link:
                await (link := fleet.add(host.full_name, host)).connect()
            reached = await self._probe(link, targets)
        except HostError as error:
            return [Finding("via", ERROR, where, error.text, error.remedy)]
        if blocked := [label for label, ways in reached.items() if not ways]:
            remedy = "The engine connects on arbitrary ports: open the firewall, or use another host"
            return [Finding("via", ERROR, where, f"cannot reach {fold(blocked)}", remedy)]
        return [Finding("via", OK, where, "can run the engine")]

    def _imports(self) -> list[str]:
        try:
            with open(os.path.join(self._job.cwd, *self._job.command[:1]), errors="replace") as script:
                return re.findall(r"(?m)^(?:import|from) (torch|deepspeed|horovod|mlx|mpi4py)\b", script.read(1 << 20))
        except OSError:
            return []


async def _installed(link: Link, python: str) -> dict[str, str]:
    line = f'for p in {shlex.quote(python)} python3; do "$p" -c {shlex.quote(_VERSIONS)} 2>/dev/null && exit; done'
    status, output = await link.request(requests.SHELL({"script": line, "path": None}))
    return {} if status else dict(json.loads(output.splitlines()[-1]))


def _by_interface(facts: HostFacts, reached: Reached) -> dict[str, float]:
    return {found["interface"]: reached[found["ip"]][1] for found in facts["addresses"] if found["ip"] in reached}
