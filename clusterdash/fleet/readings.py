"""Readings of a host's load and GPUs."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from typing import TYPE_CHECKING

from clusterdash.errors import HostError
from clusterdash.fleet.link import Link
from clusterdash.protocol import requests

if TYPE_CHECKING:
    from clusterdash.protocol.facts import Checkup, Gpus, HostFacts

_DRIVER_PATIENCE = 60.0


def start_sampling(link: Link) -> None:
    """From now on, readings come with the agent's heartbeats."""
    link.request(requests.SAMPLE({}))


async def ask_for_gpus(
    link: Link, facts: HostFacts, ids: Sequence[str] | None, *, claim: bool = False, ticket: str | None = None
) -> Gpus:
    """protocol/orders.py explains the arguments."""
    if ids == [] or not (facts["nvidia"] or facts["other_gpus"]):
        note = "Apple's, which all jobs share" * facts["apple_silicon"]
        return {"gpus": [], "behind": False, "claimed": claim, "note": note, "driver_failed": False}
    scheduled = facts["scheduled"]
    answer = link.request(requests.GPUS({"ids": ids, "claim": claim, "ticket": ticket, "scheduled": scheduled}))
    try:
        return await asyncio.wait_for(answer, _DRIVER_PATIENCE)
    except asyncio.TimeoutError:
        remedy = "Check it with nvidia-smi, or start without this check: --share-gpus"
        raise HostError(f"its GPU driver has not answered for {_DRIVER_PATIENCE:g} s", remedy) from None


async def check_up(link: Link, cwd: str, script: str | None) -> Checkup:
    return await link.request(requests.CHECKUP({"cwd": cwd, "script": script}))
