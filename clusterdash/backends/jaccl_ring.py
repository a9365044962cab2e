"""MLX over Thunderbolt RDMA, with each Mac cabled to its two neighbours."""

from __future__ import annotations

from collections.abc import Sequence

from clusterdash.backends.jaccl import Row, backend, cell_name, devices
from clusterdash.errors import InputError

MAX_CABLES = 4


def ring(rows: Sequence[Row]) -> None:
    links = [(row, rows[(index + step) % len(rows)]) for index, row in enumerate(rows) for step in (1, -1)]
    cables = len(devices(*links[0]))
    for link in links:
        if len(devices(*link)) != cables or cables > MAX_CABLES:
            raise InputError(
                f"{cell_name(*link)} names {len(devices(*link))} devices and {cell_name(*links[0])} names {cables}. "
                f"Give every link of the ring the same number, at most {MAX_CABLES}."
            )


BACKEND = backend("MLX over Thunderbolt RDMA, the Macs cabled in a ring", ring, {"MLX_JACCL_RING": 1})
