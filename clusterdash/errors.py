"""Errors that are meant for the user: each prints as a message, with no traceback. Agents use them too."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

NOT_ELASTIC = "this run's hosts are fixed. To scale a run, launch it with --nnodes MIN:MAX."


class ClusterdashError(Exception):
    """Something kept clusterdash from doing what was asked."""

    exit_status = 1

    def __init__(self, text: str = "", remedy: str = "") -> None:
        """Give the `remedy` apart where it may be shown apart, as `doctor` does for a host's trouble."""
        super().__init__(f"{text.rstrip('.')}. {remedy}" if remedy else text)
        self.text, self.remedy = text, remedy

    @property
    def parts(self) -> Sequence[ClusterdashError]:
        """The separate things that are wrong."""
        return [self]

    @property
    def is_users_to_fix(self) -> bool:
        return any(isinstance(part, InputError) for part in self.parts)


class InputError(ClusterdashError, ValueError):
    """An option, a file or a path is wrong. The message says where, and what to do about it."""

    exit_status = 2


class HostError(ClusterdashError):
    """A host could not be reached, or could not do what was asked."""


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A sentence to append to an error, or nothing if no choice is close."""
    import difflib

    bare, by_bare = word.lstrip("-"), {choice.lstrip("-"): choice for choice in choices}  # all flags share their dashes
    longer = sorted((name for name in by_bare if len(bare) > 1 and name.startswith(bare)), key=len)
    close = longer or difflib.get_close_matches(bare, by_bare, n=1)
    return f" Did you mean {by_bare[close[0]]}?" if close else ""
