"""The entry point."""

import gc
import os
import sys

from clusterdash import spawn


def main() -> None:
    _open_standard_streams()
    argv = sys.argv[1:]
    if _looks_like_a_launch(argv):
        spawn.ahead_of_need()
    gc.set_threshold(20_000)  # imports make much garbage-collector work, and no garbage
    from clusterdash.cli.dispatch import dispatch
    from clusterdash.errors import ClusterdashError

    try:
        status = dispatch(argv)
        sys.stdout.flush()
    except ClusterdashError as error:
        from clusterdash.cli.output import say

        say(str(error))
        status = error.exit_status
    except KeyboardInterrupt:
        status = 130
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # what is still buffered could not be written either
        status = 0 if isinstance(error, BrokenPipeError) else 1  # `| head`
        if status:
            from clusterdash.cli.output import say

            say(": ".join(filter(None, (error.filename and str(error.filename), error.strerror or str(error)))))
    except Exception:
        import traceback

        from clusterdash.cli.output import say

        traceback.print_exc()
        say("this is a bug in clusterdash, not in your job. Please report it, with the lines above")
        status = 1
    finally:
        spawn.dismiss()
    gc.freeze()  # else Python searches all objects for garbage as it exits
    sys.exit(status)


def _looks_like_a_launch(argv: list[str]) -> bool:
    """A guess, made before anything is imported. A wrong one costs only time."""
    by_first_word = bool(argv) and (not argv[0].isalpha() or argv[0] in ("demo", "torchrun", "deepspeed", "horovodrun"))
    if {"slurm", "--transport=slurm"} & set(argv) and "SLURM_JOB_ID" not in os.environ and "--via" not in argv:
        return False  # its engine will be in Slurm's job
    return by_first_word and not {"-h", "--help", "--help-all", "--version", "--dry-run", "exec"} & set(argv)


def _open_standard_streams() -> None:
    """Started with one of them closed, we would get a socket or a log in its place."""
    while (fd := os.open(os.devnull, os.O_RDWR)) <= 2:
        setattr(sys, ("stdin", "stdout", "stderr")[fd], open(fd, "w" if fd else "r"))  # noqa: SIM115
    os.close(fd)
