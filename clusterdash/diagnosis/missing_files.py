"""Failures on a file that is on another machine: one that --sync left out, or a checkpoint on rank 0's host."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence

from clusterdash.diagnosis.signatures import Signature
from clusterdash.diagnosis.suspects import Suspect
from clusterdash.runs.state import RoundState, RunState
from clusterdash.system.trees import folders_of

_MISSING = r"(?i)FileNotFoundError|No such file|(?:can't|cannot|could not|unable to) (?:find|open)|does not exist"
_CHECKPOINT = r"(?i)checkpoint|ckpt|snapshot|resume|latest|model|state|\.pth?\b|\.safetensors"
_RESUMING = 900.0  # seconds into a round. A later failure has another cause, which a restart may fix
_MODULE = r"No module named '?([\w.]+)"


def explain(run: RunState, failed: RoundState, suspects: Sequence[Suspect]) -> Signature | None:
    """For the first of `suspects`."""
    host, error = suspects[0].rank.host, suspects[0].error or suspects[0].words[-500:]
    has_copy, is_missing = host in run.places and not run.places[host].shared, re.search(_MISSING, error)
    first = failed.hosts[0]
    if is_missing and _is_on_resuming(failed, suspects, error) and (host in run.apart or _is_outside(run, host, error)):
        remedy = "in the working directory" + " and launch with --sync" * (not has_copy)
        if has_copy and host in run.apart and first in run.places and run.places[first].shared:
            remedy += ", under a path with 'checkpoint' in it"
        advice = f"{host} lacks a file that {first} seems to have. Save checkpoints on a shared disk, or {remedy}."
        return Signature("no shared disk", advice, hopeless=True)
    if has_copy and run.code and (path := _left_out(error, bool(is_missing), run.code.left_out)):
        advice = f"{path} was not sent, since git ignores it or it links to outside the directory. "
        advice += f"Add --sync-include {_with_neighbours(path, run.code.left_out)}, or read it from a disk there."
        # Once may be a race over an output of the same name, which a restart does fix.
        had_it = any(one.end and one.end.verdict and one.end.verdict["advice"] == advice for one in run.rounds)
        return Signature("file not sent", advice, hopeless=had_it and _is_early(failed, suspects))
    return None


def _is_early(failed: RoundState, suspects: Sequence[Suspect]) -> bool:
    return (suspects[0].rank.exited_at or 0) - failed.started_at < _RESUMING


def _with_neighbours(path: str, left_out: Sequence[str]) -> str:
    """Its folder, if more was left out there: the job probably needs that next."""
    folder = os.path.dirname(path)
    return folder if folder and sum(os.path.dirname(one) == folder for one in left_out) > 1 else path


def _is_on_resuming(failed: RoundState, suspects: Sequence[Suspect], error: str) -> bool:
    """Whether a restart fails at once on a checkpoint that rank 0's host does not miss."""
    if any(one.rank.host == failed.hosts[0] and re.search(_MISSING, one.error) for one in suspects):
        return False
    is_early = _is_early(failed, suspects)
    is_checkpoint = re.search(_CHECKPOINT, error) and "cache" not in error.lower()
    return bool(failed.first_attempt and suspects[0].rank.host != failed.hosts[0] and is_early and is_checkpoint)


def _is_outside(run: RunState, host: str, error: str) -> bool:
    """Whether the host has a copy, and the error names a path that is not in it."""
    place = run.places.get(host)
    paths = re.findall(r"[ '\"](/\S+)", error)
    return bool(place and not place.shared and paths and place.home not in error)


def _left_out(error: str, is_missing: bool, left_out: Sequence[str]) -> str | None:
    named = [os.path.normpath(word) for word in re.findall(r"[^\s'\"`:,()\[\]]+", error)] if is_missing else []
    for module in re.findall(_MODULE, error):
        named += [module.replace(".", "/"), module.replace(".", "/") + ".py"]
    places = {place for path in named for place in (path, *folders_of(path))}
    return next((path for path in left_out if path in places or any(one.endswith("/" + path) for one in places)), None)
