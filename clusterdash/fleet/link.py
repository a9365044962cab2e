"""The engine's line to one agent. It reconnects by itself, and neither side misses or repeats a message."""

from __future__ import annotations

import asyncio
import itertools
import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Literal

from clusterdash.clock import clock
from clusterdash.errors import HostError
from clusterdash.fleet.login import Login, Session
from clusterdash.hosts.model import Host
from clusterdash.protocol import VERSION, reports, requests, wire
from clusterdash.protocol.requests import Call, Result
from clusterdash.providers.base import Provider
from clusterdash.tasks import cancel, spawn
from clusterdash.transports.base import Refusal, Refused
from clusterdash.tuples import NamedTuple

if TYPE_CHECKING:
    from clusterdash.protocol import orders

_REPORTS_AN_ACK = 8
_TWO_LANES_SINCE = 3  # the protocol version. Before it, output and reports were numbered together
_QUIT_PATIENCE = 3.0
_MAX_BACKOFF = 4.0
_CLOCK_DRIFT = 0.001
_request_numbers = itertools.count(1)  # for all links, since a new link may find the agent of an old one


LinkState = Literal["connecting", "ready", "unreachable", "lost"]
StreamKey = tuple[int, int, int]  # attempt, rank and stream


class AgentGone(HostError):
    """The host answers, but the agent that we left there is no more."""


class RequestFailed(HostError):
    def __init__(self, failure: reports.Failure, text: str, remedy: str = "") -> None:
        super().__init__(text, remedy)
        self.failure = failure


class Listener:
    """What a link tells its owner. An exception here is a bug, and ends the link's task."""

    def on_agent(self, link: Link, welcome: reports.Welcome) -> None:
        """The first contact with an agent. It may be one that an earlier engine left."""

    def on_news(self, text: str) -> None:
        """What the provider has to tell the user."""

    def on_state(self, link: Link) -> None:
        """The link's state has changed."""

    def on_caught_up(self, link: Link) -> None:
        """All the output that the agent has announced is here."""

    def on_report(self, link: Link, report: reports.Report) -> None:
        """Anything but a reply."""

    def on_output(self, link: Link, when: float, key: StreamKey, sequence: int, data: bytes) -> None:
        """What a rank wrote, at `when` on our time of day."""


class Link:
    def __init__(self, label: str, host: Host, provider: Provider, tag: str, epoch: int, listener: Listener) -> None:
        self.label, self.host, self.transport = label, host, provider.transport(host)
        self.state: LinkState = "connecting"
        self.trouble = ""  # why it is unreachable or lost
        self.refused = False  # its last login was, and is not tried again until the user is back
        self.directory = ""  # the agent's own
        self.other_version = False  # the agent is not of our protocol, and is sent only stable requests
        self.may_have_agent = False  # one of ours may be running there, even if we never heard it
        # Others who could call the agent dead, as through a shared store, hear of it this much later than we do.
        self.store_lag: Callable[[], float] = lambda: 0.0
        self._provider, self._login, self._settings = provider, Login(provider, host), provider.settings
        self._tag, self._epoch, self._listener = tag, epoch, listener
        self._writer: asyncio.StreamWriter | None = None
        self._pending: dict[int, _Pending] = {}
        self._early: list[wire.Message] = []  # the pending requests that go with the next login
        self._received = {wire.MESSAGE: 0, wire.OUTPUT: 0}  # the last frame of each kind
        self._output_owed: int | None = 0  # None: unknown, until we hear the agent of an earlier engine
        self._output_bytes = 0  # on this connection, as they travelled
        self._one_lane = False
        self._heard_at, self.heard_at_wall = clock.now(), time.time()
        self.backlog = 0, 0.0  # of output that waits on the host: its bytes, and the age of the oldest
        self._clock_offset = 0.0
        self._task: asyncio.Task[None] | None = None
        self._ended: Exception | None = None  # why no request can be answered any more
        self._quitting = self._farewell_heard = False
        self._asked_to_retry = asyncio.Event()

    async def connect(self) -> None:
        """Start an agent, unless we have one. Raises HostError."""
        if self._task and not self._task.done():
            return
        self.state, self.directory, self.other_version = "connecting", "", False
        self._ended, self._quitting, self._farewell_heard = None, False, False
        self._received, self._output_owed = dict.fromkeys(self._received, 0), 0
        early, self._early = self._early, []
        try:
            self._task = spawn(self._stay_connected(await self._open(returning=False, early=early)))
        except BaseException:
            for message in early:
                self._fail(message["id"], HostError("the login failed"))
            raise

    def rejoin(self) -> None:
        """Look for the agent that an earlier engine left, for as long as it takes."""
        self.may_have_agent, self._output_owed = True, None
        self._task = spawn(self._stay_connected(None))

    def retry(self) -> None:
        """The user is back, and may have renewed the credentials that were refused."""
        self._asked_to_retry.set()

    @property
    def is_new(self) -> bool:
        """It has had no agent, and nothing waits for one."""
        return not (self._task or self.may_have_agent or self._pending or self._ended)

    def request(self, call: Call[Result], early: bool = False) -> asyncio.Future[Result]:
        """The agent's answer, or HostError. The request is carried out once, however often the link drops.

        An `early` one is for a new link. It goes with the login of the next `connect`, and fails with it.
        """
        answer: asyncio.Future[Result] = asyncio.get_running_loop().create_future()
        answer.add_done_callback(lambda done: done.cancelled() or done.exception())  # nobody has to wait for it
        if self._ended:
            answer.set_exception(self._ended)
        else:
            number = (self._epoch << wire.EPOCH_SHIFT) + next(_request_numbers)
            message = {"type": call.name, "id": number, **call.order}
            self._pending[number] = _Pending(wire.message_frame(message), call.stable, answer)
            if early:
                self._early.append(message)
            self._send(number)
        return answer

    @property
    def machine(self) -> str | None:
        """Its real name, if a provider chose it."""
        return self._login.machine

    @property
    def silence(self) -> float:
        """Seconds since the agent was last heard."""
        return clock.now() - self._heard_at

    def owes_output(self, patience: float) -> bool:
        """Whether the agent has output for us that is worth waiting for."""
        if self._output_owed is None:
            return not self._ended and self.silence < 2 * self._settings.heartbeat_timeout
        return not self._ended and self._received[wire.OUTPUT] < self._output_owed and self.silence < patience

    def tick(self) -> None:
        """Once a second. A connection that has gone quiet is replaced: TCP's own retries get ever rarer."""
        if self._writer and self.silence > self._settings.heartbeat_timeout:
            self._writer.transport.abort()

    def to_our_time(self, agent_clock: float) -> float:
        return min(time.time(), agent_clock + self._clock_offset)

    async def close(self) -> None:
        """Dismiss the agent, and see it go."""
        self._quitting = True
        if self.may_have_agent and self.silence < 2 * self._settings.heartbeat_timeout:
            if not self._task or self._task.done():
                self._ended = None
                self.rejoin()
            assert self._task
            self.request(requests.QUIT({}))
            await asyncio.wait([self._task], timeout=_QUIT_PATIENCE)
        if self._task:
            await cancel(self._task)
        self._end(AgentGone("its agent was shut down"))
        await self._hang_up()

    async def _open(self, returning: bool, early: Sequence[wire.Message] = ()) -> Session:
        own: orders.Settings = {
            "tag": self._tag,
            "epoch": self._epoch,
            "returning": returning,
            "heartbeat": self._settings.heartbeat_every,
            "unattended_timeout": self._settings.unattended_timeout,
            "log_in": self.transport.skips_profile and not self._settings.image,
        }
        try:
            session = await (self._login.open_once(own, fresh=True) if returning else self._login.open(own, early))
            welcome = reports.check(session.greeting)
        except wire.ProtocolError as error:
            self.may_have_agent = True
            raise Refused(await self._login.explain(error) or Refusal(str(error))) from None
        finally:
            self.may_have_agent |= self._login.may_have_started
            self._login.may_have_started = False
        if not welcome or welcome["type"] != "welcome":
            await self._hang_up(patience=1)
            raise AgentGone(self._provider.why_agent_is_gone(self.host))
        self._greet(welcome, session.writer)
        return session

    def _greet(self, welcome: reports.Welcome, writer: asyncio.StreamWriter) -> None:
        first, self.directory, self.may_have_agent = not self.directory, welcome["directory"], True
        self._writer, self._heard_at, self._clock_offset = writer, clock.now(), time.time() - welcome["clock"]
        self.other_version = welcome["protocol"] != VERSION
        self.refused = False
        self._one_lane, self._output_bytes = welcome["protocol"] < _TWO_LANES_SINCE, 0
        self._received[wire.OUTPUT] = max(self._received[wire.OUTPUT], welcome["output_stored"])
        self._output_owed = welcome["output_owed"]
        for number in list(self._pending):
            self._send(number)
        if first:
            self._listener.on_agent(self, welcome)
        self._set_state("ready")

    async def _stay_connected(self, session: Session | None) -> None:
        backoff = 0.1
        try:
            while True:
                if session:
                    await self._listen(session)
                    await self._hang_up(patience=1 if self._quitting else 0)
                    if self._farewell_heard and self._quitting:
                        self.may_have_agent = False
                        return
                    self._set_state("unreachable", "the connection was lost")
                try:
                    session, backoff = await self._open(returning=True), 0.1
                except Refused as error:
                    if error.refusal.gone:
                        raise AgentGone(str(error)) from None
                    session, self.refused = None, error.refusal.final
                    self._set_state("unreachable", str(error))
                    if error.refusal.final:
                        self._asked_to_retry.clear()
                        await self._asked_to_retry.wait()
                    await asyncio.sleep(backoff)
                    backoff = min(backoff * 2, _MAX_BACKOFF)
        except AgentGone as error:
            self.may_have_agent = False
            self._end(error)
            self._set_state("lost", str(error))
        except Exception as bug:
            self._end(bug)  # so that nobody waits for an answer
            raise
        finally:
            await self._hang_up()

    async def _listen(self, session: Session) -> None:
        acknowledged = reports_since = 0
        while (new_reports := await self._receive(session)) is not None:
            reports_since += new_reports
            self._heard_at, self.heard_at_wall = clock.now(), time.time()
            for_output = self._output_bytes - acknowledged >= wire.ACK_EVERY
            if for_output or reports_since >= _REPORTS_AN_ACK:
                self._acknowledge(at_once=for_output)
                acknowledged, reports_since = self._output_bytes, 0

    async def _receive(self, session: Session) -> int | None:
        """Take what has arrived. Returns how many reports that was, or None if the connection has ended."""
        # Apart from `_listen`, where each host's last frames would stay in memory while it waits for more.
        try:
            travelled = await session.frames()
            frames = [one for frame in travelled for one in session.unpack(frame)]
        except (EOFError, OSError, wire.ProtocolError):
            return None
        for frame in frames:
            self._take(*frame)
        sizes = [wire.HEADER.size + len(body) + len(wire.END) for kind, _, body in travelled if kind != wire.MESSAGE]
        self._output_bytes += sum(sizes)
        return len(travelled) - len(sizes)

    def _take(self, kind: int, sequence: int, body: bytes) -> None:
        if kind == wire.MESSAGE and not 0 < sequence <= self._received[kind]:
            self._take_report(body)
        elif kind == wire.OUTPUT and not 0 < sequence <= self._received[kind]:
            self._take_output(sequence, body)
            if sequence == self._output_owed:
                self._listener.on_caught_up(self)
        self._received[kind] = max(self._received.get(kind, 0), sequence)

    def _take_output(self, sequence: int, body: bytes) -> None:
        if len(body) >= wire.OUTPUT_HEADER.size:
            attempt, rank, stream, read_at = wire.OUTPUT_HEADER.unpack_from(body)
            when = self.to_our_time(read_at)
            self._listener.on_output(self, when, (attempt, rank, stream), sequence, body[wire.OUTPUT_HEADER.size :])

    def _take_report(self, body: bytes) -> None:
        try:
            report = reports.check(wire.read_message(body))
        except wire.ProtocolError as error:  # one host's nonsense must not end the run for all
            report = {"type": "notice", "text": f"its agent sent something that we cannot read: {error}"}
        if not report:
            return
        if isinstance(owed := report.get("output_owed"), int):
            self._output_owed = max(self._output_owed or 0, owed)
        if report["type"] == "reply":
            self._take_reply(report)
        elif report["type"] == "farewell":
            self._farewell_heard = True
        else:
            if report["type"] == "heartbeat":
                # The quickest heartbeat tells best how the agent's monotonic clock maps onto our time of day.
                self._clock_offset = min(self._clock_offset + _CLOCK_DRIFT, time.time() - report["clock"])
                self.backlog = int(report["backlog"][0]), report["backlog"][-1]
                self._acknowledge(echo=report["clock"] - self.store_lag())
            self._listener.on_report(self, report)

    def _take_reply(self, reply: reports.Reply) -> None:
        if reply["error"]:
            self._fail(reply["id"], RequestFailed(reply["failure"], reply["error"], reply["remedy"]))
        elif (pending := self._pending.pop(reply["id"], None)) and not pending.answer.done():
            pending.answer.set_result(reply["result"])

    def _send(self, number: int) -> None:
        if self.other_version and not self._pending[number].stable:  # version 1 would kill its ranks over it
            self._fail(number, RequestFailed("unknown request", "its agent is of another version of clusterdash"))
        else:
            self._write(self._pending[number].frame)

    def _fail(self, number: int, error: Exception) -> None:
        if (pending := self._pending.pop(number, None)) and not pending.answer.done():
            pending.answer.set_exception(error)

    def _end(self, error: Exception) -> None:
        self._ended = error
        for number in list(self._pending):
            self._fail(number, error)

    def _acknowledge(self, echo: float | None = None, at_once: bool = False) -> None:
        sequence = max(self._received.values()) if self._one_lane else self._received[wire.MESSAGE]
        output = {"output": self._received[wire.OUTPUT], "bytes": self._output_bytes, "at_once": at_once}
        self._write(wire.message_frame({"type": "ack", "sequence": sequence, "echo": echo, **output}))

    def _write(self, frame: bytes) -> None:
        if self._writer and not self._writer.is_closing():
            self._writer.write(frame)

    async def _hang_up(self, patience: float = 0) -> None:
        self._writer = None
        await self._login.hang_up(patience)

    def _set_state(self, state: LinkState, detail: str = "") -> None:
        self.state, self.trouble = state, detail
        self._listener.on_state(self)


class _Pending(NamedTuple):
    frame: bytes
    stable: bool
    answer: asyncio.Future[Any]
