"""How a round went, in words."""

from clusterdash.runs.state import RoundState

_CAUSES = {"failure": "a rank failed", "shrink": "fewer hosts", "grow": "a host joined", "request": "restart asked for"}


def outcome_of(one: RoundState) -> tuple[str, str]:
    """A state, and the reason for it."""
    if not one.end:
        return ("stopping", _CAUSES.get(one.cause, one.cause)) if one.cause else ("running", "running")
    if one.end.verdict:
        return "failed", one.end.verdict["summary"]
    if one.cause:
        return "restarting" if one.cause in _CAUSES else "stopped", _CAUSES.get(one.cause, one.cause)
    return "done", "finished"
