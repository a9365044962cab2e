"""Runs in each Python rank, so that its stack can be asked for.

A sleeping thread answers through a FIFO, so no call of the program's is interrupted. If native code holds the
GIL, the agent signals that same thread, and faulthandler answers.
"""

import os
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    Calls = tuple[tuple[str, int, str], ...]

_SAMPLE_EVERY = 0.03


def arm(prefix: str) -> None:
    import _signal  # type: ignore[import-not-found]
    import _thread
    import faulthandler

    path, main_thread = f"{prefix}{os.getpid()}", _thread.get_ident()

    def serve() -> None:
        try:
            _signal.pthread_sigmask(_signal.SIG_SETMASK, set(_signal.valid_signals()) - {_signal.SIGURG})
            with open(path + ".armed", "wb", 0) as armed:
                armed.write(b"%d %d" % (getattr(_thread, "get_native_id", int)(), dump))
            while True:
                with open(path + ".ask", "rb", 0) as asked:
                    orders = [line.split() for line in asked.read().decode().splitlines()]
                for seconds, suffix in orders:
                    _thread.start_new_thread(_sample, (main_thread, float(seconds), path + suffix))
                _publish(path + ".stack", _as_text(_calls(main_thread)))
        except Exception:
            pass

    os.mkfifo(path + ".ask")
    dump = os.open(path + ".dump", os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
    faulthandler.register(_signal.SIGURG, dump)  # ignored by default, so it is harmless even after an exec
    _thread.start_new_thread(serve, ())


def _sample(thread: int, seconds: float, path: str) -> None:
    """Writes each stack that was seen, after a line with the seconds spent in it."""
    try:
        with open(path + ".begun", "x") as begun:  # the agent repeats its order until it sees this
            begun.write("yes")
        spent: dict[Calls, float] = {}
        began = last = time.monotonic()
        while last < began + seconds:
            time.sleep(_SAMPLE_EVERY * (0.5 + os.urandom(1)[0] / 255))  # a fixed pause could fall in step with the job
            calls, now = _calls(thread), time.monotonic()
            spent[calls], last = spent.get(calls, 0) + now - last, now  # by time, as the GIL can make a sample late
        _publish(path, "\n\n".join(f"{took}\n{_as_text(calls)}" for calls, took in spent.items() if calls))
    except Exception:
        pass


def _calls(thread: int) -> "Calls":
    """The innermost first."""
    calls, frame = [], sys._current_frames().get(thread)
    while frame:
        calls.append((frame.f_code.co_filename, frame.f_lineno or 0, frame.f_code.co_name))
        frame = frame.f_back
    return tuple(calls[:200])


def _as_text(calls: "Calls") -> str:
    import linecache

    return "\n".join(
        "\0".join((file, str(line), function, linecache.getline(file, line).strip()[:200]))
        for file, line, function in calls
    )


def _publish(path: str, text: str) -> None:
    with open(path + ".draft", "w", encoding="utf-8", errors="replace") as draft:
        draft.write(text)
    os.replace(path + ".draft", path)
