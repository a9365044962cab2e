"""A rank of the Python API: calls the user's function, and sends back what became of it."""

from __future__ import annotations

import contextlib
import os
import pickle
import sys
import traceback

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import Any

_RESULT_FD = 3


def load(path: str) -> Any:
    """A pickle of the caller's, which follows a header on where it was made."""
    with open(path, "rb") as file:
        version, search_path = pickle.load(file)
        if version != sys.version_info[:2]:
            sys.exit(
                f"clusterdash: the function comes from Python {version[0]}.{version[1]} and cannot run on "
                f"{sys.version.split()[0]}. Name a matching interpreter with python=..."
            )
        sys.path[1:1] = [entry for entry in search_path if entry not in sys.path]
        return pickle.load(file)


def call(work: Callable[[], object]) -> int:
    """Returns the rank's exit status."""
    import cloudpickle  # the caller's own copy: it lies beside this script

    os.set_inheritable(_RESULT_FD, False)
    _fork_workers()
    status, outcome, rank = 0, None, os.getpid()
    try:
        outcome = cloudpickle.dumps(work())
    except Exception as error:
        frames = error.__traceback__
        while frames and frames.tb_next and frames.tb_frame.f_globals.get("__name__", "").startswith("clusterdash."):
            frames = frames.tb_next
        text = "".join(traceback.format_exception(type(error), error, frames))
        sys.stderr.write(text)
        status, pickled = 1, None
        with contextlib.suppress(Exception):
            pickled = cloudpickle.dumps(error)
        outcome = pickle.dumps((text, pickled))
    if os.getpid() == rank:  # a child that the function forked may return from it too
        with open(_RESULT_FD, "wb") as result:
            result.write(outcome)
    return status


def _fork_workers() -> None:
    """The caller's classes came by value, so a worker that is not forked, such as a DataLoader's, cannot import them.

    Only the default changes, to what it was before Python 3.14. `set_start_method` could be called just once.
    """
    if sys.platform == "linux":
        from multiprocessing import context

        vars(context)["_default_context"]._default_context = context.ForkContext()


def main(argv: Sequence[str]) -> None:
    def work() -> object:
        function, arguments = map(load, argv)
        return function(*arguments)

    sys.exit(call(work))
