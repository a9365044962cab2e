"""The user's kubectl, and commands in pods through it. providers/kubernetes.py makes the pods."""

from __future__ import annotations

import asyncio
import contextlib
import os
import re
import signal
from collections.abc import AsyncIterator, Mapping, Sequence

from clusterdash.hosts.connection import ConnectionSettings
from clusterdash.hosts.model import Host
from clusterdash.transports.base import Connection, ProcessConnection, Refusal, Refused, Transport

_LOGINS_AT_ONCE = 16
_LONGEST_LINE = 1 << 24
RIGHTS = "Ask for the rights to create, get, list, watch and delete pods, and to create and get pods/exec"
_REMEDIES = {
    "violates PodSecurity": "Set that in a --pod-template, and mount claims in place of node paths",
    "exceeded quota": "Ask for less, or wait until other pods in the namespace have ended",
    "failed quota": "Set those resources in a --pod-template",
    r'cannot \w+ resource "': RIGHTS,
    r'namespaces ".*" not found': "Check --namespace",
    "is invalid|BadRequest|error validating data": "Check --pod-template and --mount",
    "": "Check that `kubectl get pods` works",
}


class Kubectl(Transport):
    def __init__(self, settings: ConnectionSettings, names: Mapping[str, str]) -> None:
        """`names` has each host's pod, and is the provider's to fill."""
        super().__init__(settings)
        assert settings.pods
        self._pods, self._names = settings.pods, names
        context = [f"--context={self._pods['context']}"] * bool(self._pods["context"])
        self._program = ["kubectl", *context, f"--namespace={self._pods['namespace']}"]
        self._env = {**os.environ, "KUBECONFIG": self._pods["kubeconfig"]}
        self.early: set[str] = set()  # hosts whose container may not have started yet
        self._gate = asyncio.Semaphore(_LOGINS_AT_ONCE)

    async def open(self, host: Host, argv: Sequence[str], fresh: bool = False) -> Connection:
        container = self._pods["manifest"]["spec"]["containers"][0]["name"]
        words = ["exec", "--stdin", "--quiet", f"--container={container}", self._names[host.name], "--", *argv]
        return ProcessConnection([*self._program, *words], self._env)

    async def gate(self, host: Host) -> contextlib.AbstractAsyncContextManager[object]:
        return self._gate

    def explain(self, host: Host, complaint: str) -> Refusal:
        return refusal(complaint)._replace(busy=host.name in self.early)

    async def call(self, *words: str) -> bytes:
        async with self.running(*words) as process:
            return await output_of(process)

    @contextlib.asynccontextmanager
    async def running(self, *words: str) -> AsyncIterator[asyncio.subprocess.Process]:
        """It is killed after the time of one login, since its connection may have died without a sign."""
        pipe, timeout = asyncio.subprocess.PIPE, self.settings.connect_timeout
        try:
            process = await asyncio.create_subprocess_exec(
                *self._program,
                *words,
                stdin=pipe,
                stdout=pipe,
                stderr=pipe,
                env=self._env,
                start_new_session=True,
                limit=_LONGEST_LINE,
            )
        except OSError as error:
            raise Refused(Refusal(f"cannot run kubectl: {error.strerror}", "Check PATH")) from None

        def kill() -> None:
            if process.returncode is None:
                with contextlib.suppress(OSError):
                    os.killpg(process.pid, signal.SIGKILL)

        alarm = asyncio.get_running_loop().call_later(timeout, kill)
        try:
            yield process
        finally:
            alarm.cancel()
            kill()
            await process.communicate()


async def output_of(process: asyncio.subprocess.Process, given: bytes = b"") -> bytes:
    """What kubectl prints. Raises Refused."""
    output, complaint = await process.communicate(given)
    if process.returncode:
        raise Refused(refusal((complaint or output).decode(errors="replace")))
    return output


def refusal(complaint: str) -> Refusal:
    """From kubectl's first error. It repeats itself for each pod, and logs its retries."""
    lines = [line.strip() for line in complaint.splitlines() if not re.match(r"[EWI]\d{4} |Warning:|\s*$", line)]
    reason = " ".join(lines[:3] if lines and lines[0].endswith(":") else lines[:1]) or "kubectl got no answer"
    remedy = next(remedy for pattern, remedy in _REMEDIES.items() if re.search(pattern, reason))
    noise = r'^(Error from server( \(\w+\))?|error): |error (when creating|validating) "STDIN": '
    noise += r'|pods "[^"]*" is forbidden: |; if you choose to ignore.*'
    return Refusal(re.sub(noise, "", reason)[:1000], remedy)
