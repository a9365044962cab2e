"""This host as `top` shows it: its load, its GPUs, whether each is free, and who is on it."""

from __future__ import annotations

import time

from clusterdash.agent.core.loop import Loop
from clusterdash.agent.probes import claims, gpus, occupants
from clusterdash.agent.probes.load import Load
from clusterdash.agent.probes.telemetry import STUCK

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from clusterdash.protocol.facts import Readings


class Surveyor:
    """Reads in a thread, since a driver may never answer."""

    def __init__(self, loop: Loop) -> None:
        self._loop = loop
        self._load = Load()
        self._read_gpus: Callable[[], Readings] | None = None
        self._waiting: list[Callable[[Readings], None]] = []
        self._began: float | None = None  # of the reading that is under way

    def survey(self, reply: Callable[[Readings], None]) -> None:
        self._waiting.append(reply)
        if self._began is None:
            self._began = time.monotonic()
            self._loop.in_thread(self._read, self._finish, self._fail)
        self._loop.later(STUCK, lambda: self._give_up(reply))

    def _give_up(self, reply: Callable[[Readings], None]) -> None:
        if reply in self._waiting and self._began is not None:
            self._waiting.remove(reply)
            note = f"its GPUs have not answered for {time.monotonic() - self._began:.0f} s"
            reply({"gpu_note": note, "gpus_stuck": True})

    def _finish(self, survey: Readings) -> None:
        self._began = None
        while self._waiting:
            self._waiting.pop()(survey)

    def _fail(self, error: Exception) -> None:
        self._finish({"gpu_note": f"no readings: {error!r}", "driver_failed": True})

    def _read(self) -> Readings:
        if not self._read_gpus:
            self._read_gpus = gpus.reader() or (lambda: {"gpu_note": "no GPU"})
        survey = {**self._load.read("."), **self._read_gpus()}
        taken = claims.taken() if "gpus" in survey else {}
        for index, card in enumerate(survey.get("gpus", ())):
            instances = card.get("mig") or ()
            for gpu in (*instances, card):
                if card.get("error"):
                    gpu["error"] = card["error"]
                _judge(gpu, gpus.key_of(gpu, index), taken)
            card["free"] = card["free"] and all(instance["free"] for instance in instances)
        return survey


def _judge(gpu: Readings, key: str, taken: dict[str, tuple[int, int] | None]) -> None:
    gpu["busy"] = gpus.is_busy(gpu)
    gpu["faulty"] = bool(gpus.fault_of(gpu))
    gpu["free"] = not (gpu["faulty"] or gpu["busy"] or key in taken)
    if key in taken:
        holder = taken[key]
        gpu["claimed_by"] = occupants.user_name(holder[0]) if holder else ""
    for process in gpu.get("processes") or ():
        process.update(occupants.describe(process["pid"]) or {})
