"""clusterdash top"""

from __future__ import annotations

import asyncio
import contextlib
from typing import TYPE_CHECKING

from clusterdash.cli.output import print_json, say
from clusterdash.job.options import Settings
from clusterdash.top import choice, report
from clusterdash.top.watcher import Watcher

if TYPE_CHECKING:
    from clusterdash.protocol.control import PromptKind

_IN_ORDER_FOR = 1.0  # seconds with no answer, after which hosts are printed as they come


def top(settings: Settings, words: list[str]) -> int:
    watcher = Watcher(choice.choose(settings, say))
    if not settings.get("once") and not settings.get("json"):
        from clusterdash.cli import dashboard, watch

        if watch.wants_tui(settings):
            return dashboard.top(watcher, settings)
    asyncio.run(_once(watcher, bool(settings.get("json"))))
    return 0 if any(machine.state == "ready" for machine in watcher.machines.values()) else 1


async def _once(watcher: Watcher, as_json: bool) -> None:
    news = asyncio.Event()
    watcher.on_change = news.set
    watcher.start(_ask, once=True)
    try:
        if as_json:
            await watcher.finish()
            print_json([report.as_json(machine) for machine in watcher.machines.values()])
        else:
            await asyncio.gather(_print_hosts(watcher, news), watcher.finish())
    finally:
        await watcher.close()


async def _print_hosts(watcher: Watcher, news: asyncio.Event) -> None:
    """In the order given, but a slow host holds up no other."""
    waiting = list(watcher.machines)
    while waiting:
        in_order = False
        with contextlib.suppress(TimeoutError):
            in_order = await asyncio.wait_for(news.wait(), _IN_ORDER_FOR)
        news.clear()
        for label in list(waiting):
            if watcher.machines[label].state != "connecting":
                waiting.remove(label)
                print(report.as_text(watcher.machines[label]), flush=True)
            elif in_order:
                break
    print(f"\n{report.totals(list(watcher.machines.values()))}", flush=True)


async def _ask(kind: PromptKind, text: str) -> str | None:
    from clusterdash.console.prompts import ask  # slow to import, and seldom needed

    return ask(kind, text)
