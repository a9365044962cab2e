"""What the subcommands print."""

import json
import sys

from clusterdash.text import plain


def say(text: str) -> None:
    """Our own words go to stderr, so that stdout is the job's."""
    print(f"clusterdash: {plain(text)}", file=sys.stderr)


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2))


def ask(question: str) -> None:
    print(f"{plain(question)} [y/N] ", end="", file=sys.stderr, flush=True)


def is_answered_yes() -> bool:
    return sys.stdin.readline().strip().lower() in ("y", "yes")
