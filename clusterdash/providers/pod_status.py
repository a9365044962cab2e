"""What Kubernetes says of a pod, in words. No I/O."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from clusterdash.system.pod import EXPIRED, UNUSED
from clusterdash.transports.base import Refusal

HOST_LABEL, RUN_LABEL = "clusterdash/host", "clusterdash/run"
_IMAGE_REMEDY = "Check --image. A private registry needs imagePullSecrets in a --pod-template"


class Pod:
    def __init__(self, described: Mapping[str, Any], container: str) -> None:
        """`container` is the job's."""
        metadata, self._status = described["metadata"], described.get("status", {})
        self.name: str = metadata["name"]
        self.host: str = metadata["labels"].get(HOST_LABEL, "")
        self.node: str = described["spec"].get("nodeName", "")
        self._is_deleted = "deletionTimestamp" in metadata
        self._conditions = {one["type"]: one for one in self._status.get("conditions", ())}
        containers = [*self._status.get("initContainerStatuses", ()), *self._status.get("containerStatuses", ())]
        self._states = {one["name"]: one.get("state", {}) for one in containers}
        self._state = self._states.get(container, {})

    @property
    def is_running(self) -> bool:
        return "running" in self._state and not self.end

    @property
    def is_on_lost_node(self) -> bool:
        """Only the node's kubelet would have changed both conditions."""
        ready, containers = (self._conditions.get(name, {}) for name in ("Ready", "ContainersReady"))
        is_gated = ready.get("reason") == "ReadinessGatesNotReady"
        return ready.get("status") == "False" and containers.get("status") == "True" and not is_gated

    @property
    def has_expired(self) -> bool:
        return bool(self._state.get("terminated", {}).get("message", "").strip() == UNUSED)

    @property
    def removal(self) -> str:
        """Why it is on its way out, if it is."""
        if (disruption := self._conditions.get("DisruptionTarget", {})).get("status") == "True":
            return f"its pod was evicted ({disruption.get('message') or disruption.get('reason')})"
        return "its pod was deleted" * self._is_deleted

    @property
    def end(self) -> str:
        """Why the job's container has ended, if it has."""
        ended = self._state.get("terminated")
        if ended is None and self._status.get("phase") not in ("Failed", "Succeeded"):
            return ""
        if self.has_expired:
            return EXPIRED
        if self._status.get("reason") or not ended:
            return f"its pod has ended ({_said(self._status) or 'an init container failed'})"
        return self.removal or f"its pod has ended with status {ended.get('exitCode')} ({_said(ended)})"

    @property
    def fault(self) -> Refusal | None:
        """Why it will not start by itself."""
        for waiting in (state["waiting"] for state in self._states.values() if "waiting" in state):
            if "Image" in (reason := waiting.get("reason", "")):
                return Refusal(f"the image cannot be pulled ({_said(waiting)})", _IMAGE_REMEDY)
            if reason.endswith("Error"):
                return Refusal(f"the container cannot start ({_said(waiting)})", "Check --pod-template")
        return None

    @property
    def wait(self) -> str:
        """Why it has not started yet, if its status tells."""
        if self.node or (scheduling := self._conditions.get("PodScheduled")) is None:
            return self.fault.reason if self.fault else ""
        said = str(scheduling.get("message") or scheduling.get("reason")).split(" preemption:")[0]
        if claim := re.search(r'persistentvolumeclaim "[^"]*" not found', said):
            return f"{claim[0]}. Check --mount"
        hint = ". To ask for fewer GPUs, or none, use --pod-gpus" * ("Insufficient nvidia.com/gpu" in said)
        return said.removesuffix(" no new claims to deallocate,").rstrip(".") + hint


def _said(status: Mapping[str, Any]) -> str:
    return ": ".join(str(status[key]).strip()[:500] for key in ("reason", "message") if status.get(key))
