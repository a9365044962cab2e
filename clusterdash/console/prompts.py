"""A login's questions, asked at the terminal."""

from __future__ import annotations

import getpass
import os
from typing import TYPE_CHECKING

from clusterdash.console.terminal import in_foreground
from clusterdash.runs.client.control import Control
from clusterdash.text import plain

if TYPE_CHECKING:
    from clusterdash.protocol.control import PromptKind


def ask(kind: PromptKind, text: str) -> str | None:
    """None if nobody is there. Host keys are confirmed only in the TUI: headless, an unknown one is refused."""
    try:
        with open("/dev/tty", "rb", buffering=0) as terminal:
            if kind == "confirm" or os.environ.get("CI") or not in_foreground(terminal.fileno()):
                return None
        return getpass.getpass(plain(text).rstrip() + " ")
    except OSError, EOFError:
        return None


async def terminal_prompter(kind: PromptKind, text: str) -> str | None:
    return ask(kind, text)


def answer_prompts(line: Control | None) -> None:
    while line and line.prompts:
        prompt = line.prompts.pop(0)
        line.send({"type": "prompt_answer", "id": prompt["id"], "answer": ask(prompt["kind"], prompt["text"])})
