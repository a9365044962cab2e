"""Errors that are meant for the user: each prints as a message, with no traceback."""

from __future__ import annotations

from collections.abc import Iterable


class ClusterdashError(Exception):
    """Something kept clusterdash from doing what was asked."""

    exit_status = 1


class InputError(ClusterdashError, ValueError):
    """An option, a file or a path is wrong. The message says where, and what to do about it."""

    exit_status = 2


class HostError(ClusterdashError):
    """A host could not be reached, or could not do what was asked."""


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A sentence to append to an error, or nothing if no choice is close."""
    import difflib

    close = difflib.get_close_matches(word, list(choices), n=1)
    return f" Did you mean {close[0]}?" if close else ""
