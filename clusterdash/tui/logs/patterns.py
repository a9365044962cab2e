"""The user's regular expressions."""

import contextlib
import re
import signal
from collections.abc import Iterator
from typing import NoReturn

from clusterdash.errors import InputError
from clusterdash.runs.views.lines import Match

_PATIENCE = 1.5  # seconds of processor time


def parse_match(text: str, *, may_invert: bool = False) -> Match | None:
    """Case matters only if the pattern has a capital."""
    inverted = may_invert and text.startswith("!")
    pattern = text[inverted:]
    flags = re.MULTILINE | (0 if re.search(r"(?<!\\)[A-Z]", pattern) else re.IGNORECASE)
    try:
        return Match(re.compile(pattern, flags), inverted) if pattern else None
    except (re.error, OverflowError, RecursionError) as error:
        raise InputError(f"{error}. Put \\ before ( [ * + ? to find them as they are.") from None


@contextlib.contextmanager
def time_limit() -> Iterator[None]:
    """One match can take years, and only a signal interrupts it."""

    def give_up(*_: object) -> NoReturn:
        raise InputError("That pattern takes too long. Avoid a repeat within a repeat, as in (a+)+.")

    before = signal.signal(signal.SIGVTALRM, give_up)
    signal.setitimer(signal.ITIMER_VIRTUAL, _PATIENCE)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)
