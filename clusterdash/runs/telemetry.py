"""Hosts' readings in the run directory."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from clusterdash.runs.directory import Run


class TelemetryRecorder:
    def __init__(self, run: Run) -> None:
        self._run = run

    def record(self, host: str, sample: Mapping[str, Any]) -> None:
        """A sample as the host's agent sent it."""

    def tick(self, heartbeat_ages: Mapping[str, float]) -> None:
        """Once a second, with the seconds since each host was last heard."""
