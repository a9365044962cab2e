"""Evidence that a host is slower than its peers. Step times cannot show it: synchronous training makes them equal."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from clusterdash.text import name_ranks, size

_MUCH_SWAP = 256 << 20


def evidence(samples: Mapping[str, Mapping[str, Any]], swapped: Mapping[int, int]) -> list[str]:
    """`samples` are the hosts' latest readings; `swapped` has each rank's bytes in swap."""
    ours = [
        (host, index, gpu)
        for host, sample in samples.items()
        for index, gpu in enumerate(sample.get("gpus", ()))
        if gpu.get("ranks")
    ]
    found = []
    for host, index, gpu in ours:
        where = f"GPU {index} of {host} ({name_ranks(gpu['ranks'])})"
        # Under full load every GPU touches its power limit; only the odd one is news.
        reasons = [
            why
            for why in gpu.get("throttle") or ()
            if sum(why in (other.get("throttle") or ()) for *_, other in ours) * 2 <= max(2, len(ours))
        ]
        if reasons:
            found.append(f"{where} is throttled: {', '.join(reasons)}")
        found += [f"{where} is shared with pid {pid} ({name})" for pid, name in gpu.get("others", ())]
    return found + [f"rank {rank} has {size(used)} in swap" for rank, used in swapped.items() if used > _MUCH_SWAP]
