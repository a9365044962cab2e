"""A pod for each host. A run's pods carry its token as a label, by which alone they are found and deleted."""

from __future__ import annotations

import asyncio
import contextlib
import json
import os
from collections.abc import Iterable, Mapping
from typing import Any

from clusterdash.hosts.connection import ConnectionSettings
from clusterdash.hosts.model import Host
from clusterdash.hosts.names import fold
from clusterdash.providers.base import Owner, Provider
from clusterdash.providers.pod_status import HOST_LABEL, RUN_LABEL, Pod
from clusterdash.tasks import cancel, spawn
from clusterdash.text import count
from clusterdash.transports.base import Prompter, Refusal, Refused, Transport
from clusterdash.transports.kubernetes import RIGHTS, Kubectl, output_of, refusal

_WATCH_FOR = 3  # seconds, after which we say what the pods wait for
_QUICKEST_START = 0.45  # from a pod's scheduling to its container
_EARLY_TRIES, _MOST_TRIED_EARLY = 2, 8  # for each pod; and pods, since each try is a process here
_DELETE_AGAIN = (0.5, 2.0)


class Kubernetes(Provider):
    """Without an owner it only finds pods."""

    takes_hosts_away = True

    def __init__(self, settings: ConnectionSettings, prompter: Prompter | None) -> None:
        super().__init__(settings, prompter)
        assert settings.pods
        self._place, self._manifest = settings.pods, settings.pods["manifest"]
        self._selector = f"{RUN_LABEL}={settings.run_token}"
        self._api = f"/api/v1/namespaces/{self._place['namespace']}"
        self._names: dict[str, str] = {}  # by host
        self._kubectl = Kubectl(settings, self._names)
        self._pods: dict[str, Pod] = {}  # by name, as last seen
        self._listing: asyncio.Task[Refused | None] | None = None
        self._starting: dict[str, asyncio.Future[Refusal | None]] = {}  # by host
        self._early_tries: dict[str, int] = {}
        self._launch_problem: Refusal | None = None
        self._to_create: list[str] = []
        self._creating: asyncio.Task[None] | None = None
        self._watching: asyncio.Task[None] | None = None
        self._may_have_pods = False

    def transport(self, host: Host) -> Transport:
        return self._kubectl

    async def acquire(self, host: Host) -> str | None:
        if not self.owner:
            return await self.find_again(host)
        name, early = host.name, self._kubectl.early
        if name not in self._starting:
            await self._see_to_pod(name, self.owner)
        early.discard(name)
        if started := self._starting.get(name):
            if await self._is_worth_a_try(name, started):
                early.add(name)
            elif problem := await asyncio.shield(started):
                raise Refused(problem)
        return self._machine(name)

    async def find_again(self, host: Host) -> str | None:
        """A broken stream proves nothing, so only the pod's status can say that the agent is gone."""
        if not self.settings.run_token:
            raise Refused(Refusal("a pod exists only while its job runs", "Launch a job to try it", final=True))
        await self._list()
        if not (pod := self._pod_of(host.name)):
            raise Refused(Refusal("its pod was deleted", gone=True))
        if pod.is_on_lost_node and (pod.removal or (self.owner and self.owner.can_replace(host.name))):
            if self.owner:
                await self._delete(pod.name, at_once=True)
            raise Refused(Refusal(f"its node {pod.node} is lost", gone=True))
        self._kubectl.early.discard(host.name)
        if pod.end or not pod.node:
            raise Refused(Refusal(pod.end or "its pod has not started", gone=True))
        return self._machine(host.name)

    async def explain_leaving(self, host: Host) -> None:
        with contextlib.suppress(Refused):
            await self._list()
        if (pod := self._pod_of(host.name)) and pod.removal:
            self.say(f"{host.name} has to leave {pod.node}: {pod.removal}")

    async def taken_away(self, hosts: Iterable[str]) -> dict[str, str]:
        await self._list()
        pods = {host: self._pod_of(host) for host in hosts}
        reasons = {host: pod.end or pod.removal if pod else "its pod was deleted" for host, pod in pods.items()}
        return {host: reason for host, reason in reasons.items() if reason}

    def why_agent_is_gone(self, host: Host) -> str:
        pod = self._pod_of(host.name)
        return (pod and pod.removal) or "its agent was killed"

    async def give_back(self, host: Host) -> None:
        self._starting.pop(host.name, None)
        self.waits.pop(host.name, None)
        if self._creating:
            await asyncio.wait([self._creating])
        with contextlib.suppress(Refused):  # it goes at the end, with the others
            await self._delete(f"--selector={self._selector},{HOST_LABEL}={host.name}")

    async def release(self) -> None:
        if self._creating:  # else a pod could appear after we have deleted them all
            self._to_create.clear()
            await asyncio.wait([self._creating])
        await cancel(*filter(None, (self._watching, self._listing)))
        if not self.owner or not (self._may_have_pods or self.owner.is_resumed):
            return
        others = f",{HOST_LABEL} notin ({','.join(self.unreleased)})" * bool(self.unreleased)
        for pause in (*_DELETE_AGAIN, None):
            try:
                await self._delete(f"--selector={self._selector}{others}")
                return
            except Refused as error:
                if pause is None:
                    self.say(f"the pods could not be deleted: {error}")
                    self.unreleased |= self.owner.hosts()
                await asyncio.sleep(pause or 0)

    async def _see_to_pod(self, host: str, owner: Owner) -> None:
        """Have one that runs, or is starting."""
        if self._launch_problem and owner.is_launching():
            raise Refused(self._launch_problem)
        if host in self._names or owner.is_resumed:
            await self._list()
        pod = self._pod_of(host)
        if pod and pod.has_expired and not owner.is_launching():  # its job may well have been done
            raise Refused(Refusal(pod.end, final=True))
        if pod and (pod.end or pod.removal or pod.is_on_lost_node):
            await self._delete(pod.name, at_once=pod.is_on_lost_node)
            pod = None
        if not pod or not pod.is_running:
            self._start(host, pod)

    async def _is_worth_a_try(self, host: str, started: asyncio.Future[Refusal | None]) -> bool:
        """A kubelet lets us into a container up to a second before it says that it runs."""
        if not self._early_tries.get(host):
            return False
        self._early_tries[host] -= 1
        while not started.done() and not ((pod := self._pods.get(self._names[host])) and pod.node):
            await asyncio.wait([started], timeout=0.02)
        if self._early_tries[host]:
            await asyncio.wait([started], timeout=_QUICKEST_START)
        return not started.done()

    def _machine(self, host: str) -> str:
        return f"{self._names[host]} on {self._pods[self._names[host]].node}"

    def _pod_of(self, host: str) -> Pod | None:
        """One that has been replaced may still be on its way out."""
        pods = [pod for pod in self._pods.values() if pod.host == host]
        pod = min(pods, key=lambda one: (bool(one.end), bool(one.removal)), default=None)
        if pod:
            self._names[host] = pod.name
        return pod

    async def _delete(self, which: str, at_once: bool = False) -> None:
        """Its ranks have had their grace. A lost node would never confirm, so there we do not wait for that."""
        how = ["--grace-period=0", "--force"] if at_once else ["--grace-period=1"]
        await self._kubectl.call("delete", "pods", which, "--wait=false", "--ignore-not-found", *how)

    async def _list(self) -> None:
        """Hosts that ask together share one call."""

        async def ask() -> Refused | None:
            try:
                found = await self._get(f"pods?labelSelector={self._selector}")
            except Refused as error:
                return error
            self._pods = {pod.name: pod for pod in map(self._read, found)}
            return None

        if not self._listing or self._listing.done():
            self._listing = spawn(ask())
        if error := await asyncio.shield(self._listing):
            raise error

    async def _get(self, what: str) -> list[Any]:
        try:
            return list(json.loads(await self._kubectl.call("get", "--raw", f"{self._api}/{what}"))["items"])
        except (ValueError, LookupError, TypeError):
            raise Refused(refusal("the answer was not that of a Kubernetes server")) from None

    def _read(self, described: Mapping[str, Any]) -> Pod:
        return Pod(described, self._manifest["spec"]["containers"][0]["name"])

    def _start(self, host: str, pending: Pod | None) -> None:
        self._starting[host] = asyncio.get_running_loop().create_future()
        if not pending:
            self._names[host] = f"clusterdash-{self.settings.run_token[:8]}-{host}-{os.urandom(2).hex()}"
            self._to_create.append(host)
            has_hook = "lifecycle" in self._manifest["spec"]["containers"][0]  # which must run first
            is_small = (self.settings.most_hosts or _MOST_TRIED_EARLY + 1) <= _MOST_TRIED_EARLY
            self._early_tries[host] = _EARLY_TRIES * (is_small and not has_hook)
            if not self._creating or self._creating.done():
                self._creating = spawn(self._create())
        else:
            self._keep_watching()

    async def _create(self) -> None:
        """All that are wanted, in one call."""
        assert self.owner
        while self._to_create:
            hosts, self._to_create = self._to_create, []
            pods = {"apiVersion": "v1", "kind": "List", "items": [self._describe(host) for host in hosts]}
            try:
                async with self._kubectl.running("create", "--filename=-") as process:  # it loads meanwhile
                    if not self._may_have_pods:
                        await self._check_rights()
                    self._may_have_pods = True
                    self.say(self._announcement(hosts))
                    self._keep_watching()
                    await output_of(process, json.dumps(pods).encode())
            except Refused as error:
                for host in hosts:
                    self._settle(host, error.refusal)

    def _keep_watching(self) -> None:
        if not self._watching or self._watching.done():
            self._watching = spawn(self._watch())

    async def _check_rights(self) -> None:
        """The lack of any other right shows by itself, and leaves no pod."""
        try:
            await self._kubectl.call("auth", "can-i", "delete", "pods")
        except Refused as error:
            if error.refusal.reason.split()[0] != "no":
                raise
            reason = f"you lack rights in the namespace {self._place['namespace']}, such as to delete pods"
            raise Refused(Refusal(reason, f"Check --namespace. {RIGHTS}")) from None

    def _announcement(self, hosts: list[str]) -> str:
        limits = self._manifest["spec"]["containers"][0]["resources"]["limits"]
        each = ", ".join(f"{name}={amount}" for name, amount in limits.items()) or "no GPU"
        context = f" of {self._place['context']}" * bool(self._place["context"])
        return f"creating {fold(hosts)} with {each}, in the namespace {self._place['namespace']}{context}"

    def _describe(self, host: str) -> dict[str, Any]:
        metadata, spec = self._manifest["metadata"], self._manifest["spec"]
        ours = {RUN_LABEL: self.settings.run_token, HOST_LABEL: host, "app.kubernetes.io/managed-by": "clusterdash"}
        return {
            **self._manifest,
            "metadata": {**metadata, "name": self._names[host], "labels": {**metadata["labels"], **ours}},
            "spec": spec if spec.get("hostNetwork") else {**spec, "hostname": host},
        }

    async def _watch(self) -> None:
        """For as long as any pod is starting."""
        assert self.owner
        while self._starting:
            try:
                await self._follow()
                if self._starting:
                    created = set() if self._creating and not self._creating.done() else set(self._names.values())
                    await self._list()
                    self._review(gone=created - self._pods.keys())
                    await self._explain_wait()
            except Refused as error:
                if error.remedy == RIGHTS:
                    for host in list(self._starting):
                        self._settle(host, error.refusal)
                else:
                    self.say(f"cannot see how the pods are: {error}")
                    await asyncio.sleep(1)

    async def _follow(self) -> None:
        path = f"{self._api}/pods?labelSelector={self._selector}&watch=1&timeoutSeconds={_WATCH_FOR}"
        async with self._kubectl.running("get", "--raw", path) as process:
            assert process.stdout and process.stderr
            async for line in process.stdout:
                with contextlib.suppress(ValueError, LookupError):  # the list that follows makes up for it
                    pod = self._read(json.loads(line)["object"])
                    self._pods[pod.name] = pod
                self._review(gone=set())
                if not self._starting:
                    return
            complaint = await process.stderr.read()
            if await process.wait():
                raise Refused(refusal(complaint.decode(errors="replace")))

    def _review(self, gone: set[str]) -> None:
        assert self.owner
        for host in list(self._starting):
            if self._names[host] in gone:
                self._settle(host, Refusal("its pod was deleted before it had started"))
            elif not (pod := self._pods.get(self._names[host])):
                continue
            elif pod.end or pod.removal:
                self._settle(host, Refusal(pod.end or pod.removal, "The image needs /bin/sh" * bool(pod.end)))
            elif pod.is_running:
                self._settle(host, None)
            elif pod.fault and self.owner.is_launching():  # later it has worked before, and the kubelet tries again
                self._settle(host, pod.fault)

    def _settle(self, host: str, problem: Refusal | None) -> None:
        """At the launch, one pod's problem ends the wait for all, so that none holds its GPUs in vain."""
        assert self.owner
        if problem and self.owner.is_launching():
            problem = self._launch_problem = problem._replace(final=True)
        for name in list(self._starting) if problem and problem.final else [host]:
            self.waits.pop(name, None)
            if started := self._starting.pop(name, None):
                started.set_result(problem)

    async def _explain_wait(self) -> None:
        assert self.owner
        waiting = [self._pods[self._names[host]] for host in self._starting if self._names[host] in self._pods]
        waiting = [
            pod for pod in waiting if pod.wait
        ] or waiting  # the TUI shows the newest reason: let it be the worst
        last_events = {}
        if not all(pod.wait for pod in waiting):
            with contextlib.suppress(Refused):  # a job can do without the right to list events
                events = await self._get("events?fieldSelector=involvedObject.kind=Pod,reason!=Scheduled")
                events.sort(key=lambda event: event.get("lastTimestamp") or "")
                last_events = {event["involvedObject"].get("name"): event.get("message") for event in events}
        by_reason: dict[str, list[str]] = {}
        for pod in waiting:
            by_reason.setdefault(pod.wait or last_events.get(pod.name) or "it is starting", []).append(pod.host)
        for reason, hosts in by_reason.items():
            self.waits.update({host: reason for host in hosts if host in self._starting})
            self.say(f"waiting for {fold(hosts)}: {reason}")
        placed = [pod for pod in self._pods.values() if pod.node and not pod.end and not pod.removal]
        if placed and not all(pod.node for pod in waiting) and (limit := self.owner.how_long_it_waits()):
            self.say(f"meanwhile the job holds {count(len(placed), 'pod')} and any GPUs in them, {limit}")
