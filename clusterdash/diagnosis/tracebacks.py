"""Finding a rank's last words in the end of its stderr."""

from __future__ import annotations

import re
import signal

from clusterdash.text import plain

TRACEBACK = "Traceback (most recent call last):"
_CRASH = "Stack at the crash (most recent call last):"
_MAX_LINES = 40
_LINES_WITHOUT_TRACEBACK = 8
_MAX_LINES_AFTER = 30  # a traceback with more than this after it was caught, and the program went on


def last_words(stderr: str, status: int) -> str:
    """The traceback that the rank died of, or its stack at a crash, else its last few lines."""
    lines = [plain(line.rstrip("\r").rpartition("\r")[2]).rstrip() for line in stderr.split("\n")]
    lines = [re.sub(r"^\[rank\d+\]: ?", "", line)[:2000] for line in lines]  # torch labels its tracebacks itself
    if "Exception Group Traceback" in stderr:  # without its margin, the last member reads like any traceback
        lines = [re.sub(r"^ +(\| ?|\+[-+ \d]*$)", "", line) for line in lines]
    lines = [line for line in lines if line]
    crash = _last(lines, "Fatal Python error: ") if status < 0 else None
    if crash is not None:
        # What a library printed before it aborted says more than the stack does.
        before = lines[:crash] if status == -signal.SIGABRT else []
        return "\n".join([*(_traceback(before) or before[-_LINES_WITHOUT_TRACEBACK:]), *_crash_stack(lines[crash:])])
    return "\n".join(_traceback(lines) or lines[-_LINES_WITHOUT_TRACEBACK:])


def exception_line(words: str) -> str:
    """`ValueError: ...`, if the words end in an exception."""
    if words.startswith(TRACEBACK):
        return next((line for line in words.splitlines()[1:] if not line.startswith(" ")), "")
    found = re.search(r"(?m)^(?:Syntax|Indentation|Tab)Error: .*|(?<=what\(\):  ).*", words)
    return found[0] if found else ""


def final_error(words: str) -> str:
    """What signatures are matched against: the message, without the frames and their source lines."""
    if not words.startswith(TRACEBACK):
        return words
    return words[words.find("\n" + exception_line(words)) + 1 :]


def is_about_data(words: str) -> bool:
    """A syntax error in a string that the program parsed, as with `literal_eval`, and not in its own source."""
    files = re.findall(r'(?m)^  File "(.*)"', words) if words.startswith(TRACEBACK) else []
    return bool(files) and files[-1].startswith("<") and exception_line(words).startswith("SyntaxError")


def _last(lines: list[str], marker: str) -> int | None:
    return next((number for number in reversed(range(len(lines))) if marker in lines[number]), None)


def _traceback(lines: list[str]) -> list[str]:
    start = _last(lines, TRACEBACK)
    if start is None:
        return []
    body = lines[start + 1 :]
    frames = next((number for number, line in enumerate(body) if not line.startswith(" ")), len(body))
    if len(body) - frames > _MAX_LINES_AFTER and not re.match(
        r"\S*(Error|Exception)\b.*(CUDA|NCCL|Caught|gloo)", body[frames]
    ):
        return []
    stack, message = body[:frames], body[frames:]
    if len(stack) > _MAX_LINES:
        stack[8 : 9 - _MAX_LINES] = ["  ..."]
    return [TRACEBACK, *stack, *message[:_MAX_LINES]]


def _crash_stack(lines: list[str]) -> list[str]:
    """faulthandler prints every thread, innermost call first. Keep the one that crashed, else the main one."""
    start = _last(lines, "Current thread ") or _last(lines, "Thread 0x") or 0
    frames = []
    for line in lines[start + 1 :]:
        if not line.startswith("  File "):
            break
        if "clusterdash.agent." not in line:
            frames.append(line)
    return [_CRASH, *reversed(frames[:_MAX_LINES])] if frames else []
