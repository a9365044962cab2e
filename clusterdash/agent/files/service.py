"""An agent's requests about files. Those that block are for a thread."""

from __future__ import annotations

import contextlib
import json
import os
import threading

from clusterdash.agent.files import records
from clusterdash.agent.files.outputs import Outputs
from clusterdash.agent.files.own_directory import OwnDirectory, clear_abandoned
from clusterdash.agent.files.workplace import Workplace
from clusterdash.errors import HostError
from clusterdash.system.trees import digest_of, stamp

TYPE_CHECKING = False
if TYPE_CHECKING:
    from clusterdash.agent.files.transfer import Receiver, Sender
    from clusterdash.protocol import facts, orders

_PAGE = 5000  # files a reply
_SAMPLES, _SAMPLE_SIZE = 16, 1 << 14


class Files:
    def __init__(self, tag: str) -> None:
        self._tag = tag
        self._workplace: Workplace | None = None
        self._is_planned = False
        self._listed: facts.Outputs | None = None
        self._sender: Sender | None = None
        self._code_sender: Sender | None = None
        self._receiver: Receiver | None = None
        self._receiving = threading.Lock()

    @property
    def workplace(self) -> Workplace:
        assert self._workplace
        return self._workplace

    @property
    def variables(self) -> dict[str, str]:
        return self._workplace.variables if self._workplace else {}

    def redirect(self, text: str) -> str:
        return self._workplace.redirect(text) if self._workplace else text

    def note_python(self, path: str | None) -> None:
        if self._workplace and path:
            self._workplace.note_python(path)

    def plan(self, order: orders.SyncPlan) -> facts.SyncPlan:
        self._end_offer_of_code()  # an earlier engine's
        self._workplace = self._workplace or Workplace(order, self._tag)
        plan, self._is_planned = self._workplace.plan(), True
        return plan

    def offer_code(self, order: orders.OfferOutputs) -> int:
        """Returns the port. With no certificate, the offer ends."""
        self._end_offer_of_code()
        if not order["certificate"]:
            return 0
        if not self._is_planned:  # this agent has replaced the one that was sent it
            raise HostError("it does not have the code")
        from clusterdash.agent.files.transfer import Sender

        directory, stamp_of = self.workplace.code()
        self._code_sender = Sender(lambda path: f"{directory}/{path}", stamp_of, *order["certificate"])
        return self._code_sender.port

    def fetch_code(self, order: orders.SyncFetch) -> list[str]:
        """Returns the paths that the other host did not have as they were launched."""
        from clusterdash.agent.files.transfer import fetch_code

        with self.workplace.filling() as copy:
            return fetch_code(order, copy)

    def _end_offer_of_code(self) -> None:
        if self._code_sender:
            self._code_sender.close()

    def leave(self) -> None:
        self._end_offer_of_code()
        if self._receiver:
            self._receiver.cancelled = True
        if self._workplace:
            self._workplace.leave()
        if self._receiving.acquire(timeout=1):  # it removes its drafts
            self._receiving.release()

    def close(self) -> None:
        """Before the agent exits."""
        self.leave()
        if self._workplace:
            self._workplace.await_removal()

    def outputs(self, order: orders.ListOutputs) -> facts.Outputs:
        if not order["offset"]:
            if not os.path.isdir(home := order["home"] or records.project_path(order["project"])):
                raise HostError(f"there is no directory {home}")
            outputs = Outputs(order["project"], home, order["shared"], order["run"])
            if self._workplace:  # the run's own agent, before a round
                self._workplace.update()
                self._listed = self._workplace.listed(order["most"])
            elif home == "/":  # of a pod
                from clusterdash.agent.files.pod_disk import written

                self._listed = outputs.listed(written(records.project_path(order["project"])), None)
            else:
                if order["duration"] is not None:
                    outputs.end_after(order["duration"])
                outputs.note_made(clear_abandoned(order["project"], home, order["shared"]))
                if order["search"]:
                    self._listed = outputs.searched()
                elif order.get("own"):
                    self._listed = outputs.listed_with(OwnDirectory(home, order["own"]), order["paths"])
                else:
                    self._listed = outputs.listed(order["paths"], order["most"])
        assert self._listed
        files, end = self._listed["files"], order["offset"] + _PAGE
        return {**self._listed, "files": files[order["offset"] : end], "more": end < len(files)}

    def offer(self, order: orders.OfferOutputs) -> int:
        """Returns the port. With no certificate, the offer ends."""
        from clusterdash.agent.files.transfer import Sender

        if self._sender:
            self._sender.close()
        if not order["certificate"]:
            return 0
        assert self._listed
        stamps = {one["path"]: [one["size"], one["time"]] for one in self._listed["files"]}
        self._sender = Sender(self._full, stamps.get, *order["certificate"])
        return self._sender.port

    def fetch(self, order: orders.FetchOutputs) -> list[str]:
        """Returns the paths at which another file was in the way."""
        from clusterdash.agent.files.transfer import Receiver

        if self._receiver:
            self._receiver.cancelled = True
        receiver = self._receiver = Receiver(self.workplace.outputs_at, order, self._tag, self.workplace.is_stale_input)
        with self._receiving:
            receiver.run()
        self.workplace.update()
        return receiver.kept

    def sample(self, order: orders.SampleOutputs) -> dict[str, str]:
        return {path: _sample(self._full(path)) for path in order["paths"]}

    def read(self, order: orders.ReadOutputs) -> tuple[bytes, list[bool]]:
        """The pieces, joined, and for each whether its file is still as listed. If not, it is left out."""
        parts, whole = [], []
        for path, offset, length, listed in json.loads(order["data"]):
            data = b""
            if stamp(full := os.path.join(order["home"], path)) == listed:
                with open(full, "rb", buffering=0) as file:
                    data = os.pread(file.fileno(), length, offset)
            whole.append(len(data) == length and stamp(full) == listed)
            parts += [data] * whole[-1]
        return b"".join(parts), whole

    def digest(self, order: orders.DigestOutput) -> str | None:
        return digest_of(os.path.join(order["home"], order["path"]))

    def _full(self, path: str) -> str:
        return f"{self.workplace.outputs_at(path).home}/{path}"


def _sample(path: str) -> str:
    """A file's size and a checksum of pieces from all over it, which is quick however large it is."""
    import zlib

    with contextlib.suppress(OSError):
        if os.path.isfile(path):
            with open(path, "rb", buffering=0) as file:
                size = os.fstat(file.fileno()).st_size
                starts = range(0, size, max(size // _SAMPLES, _SAMPLE_SIZE))
                return f"{size} {zlib.crc32(b''.join(os.pread(file.fileno(), _SAMPLE_SIZE, at) for at in starts))}"
    return ""
