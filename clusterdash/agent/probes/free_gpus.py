"""Which of this host's GPUs a job may start on, and claiming them for it."""

from __future__ import annotations

import contextlib
import os

from clusterdash.agent.probes import claims, gpus
from clusterdash.agent.probes.occupants import user_name
from clusterdash.agent.probes.sysfs import read_file
from clusterdash.system.processes import TAG_VARIABLE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from clusterdash.protocol import facts, orders

_HOLDERS_NAMED = 3


class FreeGpus:
    def __init__(self, tag: str) -> None:
        self._tag, self.claims = tag, claims.Claims()

    def read(self) -> facts.Readings:
        """May block."""
        read = gpus.reader()
        return read() if read else {}

    def answer(self, order: orders.Gpus, reading: facts.Readings) -> facts.Gpus:
        """A claim is for all that are wanted, or for none."""
        units, taken = _units(reading.get("gpus", ())), claims.taken()
        wanted = list(units) if order["ids"] is None else _resolve(order["ids"], units)
        found = [self._describe(name, *units[name], taken, order["scheduled"]) for name in wanted]
        behind = claims.is_behind(order["ticket"])
        if claimed := order["claim"] and not behind and not any(gpu["holder"] and not gpu["ours"] for gpu in found):
            keys = [units[name][0] for name in wanted]
            before = {key for key in keys if key in self.claims}
            claimed = all(map(self.claims.take, keys))
            self.claims.keep_only(set(keys) if claimed else before)
        note, failed = reading.get("gpu_note", ""), bool(reading.get("driver_failed"))
        return {"gpus": found, "behind": behind, "claimed": claimed, "note": note, "driver_failed": failed}

    def _describe(
        self, name: str, key: str, gpu: facts.Readings, taken: dict[str, tuple[int, int] | None], scheduled: bool
    ) -> facts.Gpu:
        # What waits for the ranks to end may have a CUDA context of its own.
        processes = [
            {**one, "display": one["display"] or self._waits_for_ranks(one["pid"])}
            for one in gpu.get("processes") or ()
        ]
        busy, ours, holder = not scheduled and gpus.is_busy({**gpu, "processes": processes}), key in self.claims, ""
        if busy:
            working = [describe(one["pid"]) for one in processes if not one["display"]]
            holder = ", ".join(working[:_HOLDERS_NAMED]) or "a process that we cannot see"
        elif key in taken and not ours:
            holder = f"a clusterdash run of {user_name(agent[0])}" if (agent := taken[key]) else "a clusterdash run"
        fault = gpus.fault_of(gpu)
        return {"id": name, "name": gpu.get("name") or "", "fault": fault, "busy": busy, "ours": ours, "holder": holder}

    def _waits_for_ranks(self, pid: int) -> bool:
        """Our own wrapper, or the program that called the Python API."""
        is_caller = str(pid) == os.environ.get("CLUSTERDASH_TIED_TO")
        return is_caller or f"{TAG_VARIABLE}={self._tag}-wrapper\0" in read_file(f"/proc/{pid}/environ")


def _units(cards: Sequence[facts.Readings]) -> dict[str, tuple[str, facts.Readings]]:
    """Each whole card and MIG instance by its id in CUDA_VISIBLE_DEVICES, with its claim's key."""
    units = {}
    for index, card in enumerate(cards):
        for instance in card.get("mig", ()):
            if instance["uuid"]:
                units[instance["uuid"]] = instance["uuid"], {**card, **instance, "card": str(index)}
        if "mig" not in card and not card.get("shared"):
            units[str(index)] = gpus.key_of(card, index), card
    return units


def _resolve(ids: Sequence[str], units: dict[str, tuple[str, facts.Readings]]) -> list[str]:
    """As CUDA reads them: the start of a UUID is enough, and a split card's number means its first instance."""

    def means(word: str, name: str, gpu: facts.Readings) -> bool:
        return word in (name, gpu.get("card")) if word.isdigit() else (gpu.get("uuid") or "").startswith(word)

    found = (next((name for name, (_, gpu) in units.items() if means(word, name, gpu)), None) for word in ids)
    return list(dict.fromkeys(filter(None, found)))


def describe(pid: int) -> str:
    """By its program's name only: arguments may hold another user's secrets."""
    with contextlib.suppress(OSError):
        return f"pid {pid} ({read_file(f'/proc/{pid}/comm').strip()}, of {user_name(os.stat(f'/proc/{pid}').st_uid)})"
    return f"pid {pid}"
