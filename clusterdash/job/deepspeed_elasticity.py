"""The world sizes that a DeepSpeed `elasticity` block allows. At any other, workers fail or change batch size."""

from __future__ import annotations

import json
import math
from typing import Any

from clusterdash.errors import InputError
from clusterdash.files import read_text

# The highly composite numbers, as far as DeepSpeed knows them.
_COMPOSITES = (
    *(1, 2, 4, 6, 12, 24, 36, 48, 60, 120, 180, 240, 360, 720, 840, 1260, 1680, 2520, 5040, 7560, 10080, 15120),
    *(20160, 25200, 27720, 45360, 50400, 55440, 83160, 110880, 166320, 221760, 277200, 332640, 498960, 554400),
    *(665280, 720720),
)


def read_block(path: str) -> dict[str, Any] | None:
    """None if the configuration does not turn elasticity on."""
    try:
        block = json.loads(read_text(path, "DeepSpeed configuration")).get("elasticity")
        if not block or not block.get("enabled"):
            return None
        if not world_sizes(block):
            raise InputError(f'{path}: "elasticity" allows no number of GPUs. Raise max_train_batch_size.')
    except json.JSONDecodeError as error:
        raise InputError(f"{path}:{error.lineno}: not valid JSON: {error.msg}. Fix it there.") from None
    except (AttributeError, KeyError, TypeError, ZeroDivisionError):
        raise InputError(
            f'{path}: "elasticity" needs max_train_batch_size and micro_batch_sizes, all positive.'
        ) from None
    return dict(block)


def world_sizes(block: dict[str, Any]) -> list[int]:
    """DeepSpeed takes the batch size that divides among the most numbers of GPUs; version 0.2 counts whole nodes."""
    by_node = float(block.get("version", 0.2)) != 0.1
    node, parallel = (block.get(key, 1) if by_node else 1 for key in ("num_gpus_per_node", "model_parallel_size"))
    micro_batches, limit = block["micro_batch_sizes"], block["max_train_batch_size"] // (node // parallel)
    fewest, most = block.get("min_gpus", 1) // node or 1, block.get("max_gpus", 10000) // node

    def counts(batch: int) -> list[int]:
        possible = range(fewest, min(most, batch) + 1)
        return [number for number in possible if any(batch % (micro * number) == 0 for micro in micro_batches)]

    bases = [base for base in (*micro_batches, math.lcm(*micro_batches)) if base <= limit]
    batches = {base * max(factor for factor in _COMPOSITES if base * factor <= limit) for base in bases}
    direction = 1 if block.get("prefer_larger_batch", True) else -1
    best = max(batches, key=lambda batch: (len(counts(batch)), direction * batch), default=0)
    return [number * node for number in counts(best)]
