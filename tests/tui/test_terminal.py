"""The installed program on a real pseudo-terminal, with real jobs on this machine."""

import os
import re
import signal

from tests.harness import wait_for

WAITS = """
signal.signal(signal.SIGUSR1, lambda *_: print(f"usr1 at {RANK}"))
print("up", RANK)
for line in sys.stdin:
    print(f"{RANK} heard {line.strip()}")
"""


def press(terminal, *steps):
    """Keys, and what each must bring onto the screen."""
    for keys, expected in steps:
        terminal.type(keys)
        terminal.expect(expected)


def test_from_an_empty_editor_to_a_finished_job(user):
    user.script("print(f'hello from {RANK} of', os.environ['WORLD_SIZE'])")
    terminal = user.terminal()
    terminal.expect("not checked")
    press(
        terminal,
        ("localhost slots=2", "2 ranks"),
        ("\x14", "CPU"),
        ("\x12", "Type a command"),
        ("missing.py", "missing.py"),
        ("\x14", "there is no script missing.py"),
        ("\x15", "not checked"),
        ("job.py\r", "SUCCEEDED"),
        ("", "hello from 1 of 2"),
        ("q", "edits that are not saved"),
    )
    terminal.type("d")
    assert terminal.wait() == 0 and b"succeeded after" in terminal.raw


def test_stdin_and_signals_reach_one_rank_and_quitting_asks(user):
    terminal = user.terminal("--nproc-per-node", "2", user.script(WAITS))
    terminal.expect("up 1")
    terminal.expect("up 0")
    press(terminal, ("]", "▸ rank 1"), ("i", "stdin of rank 1"), ("[b]hi\r", "1 heard [b]hi"), ("\x1b", "z zoom"))
    press(terminal, ("s", "SIGUSR2"), ("\r", "To rank 1"), ("y", "usr1 at 1"))
    assert user.log(0) == b"up 0\n"
    terminal.process.send_signal(signal.SIGUSR1)
    terminal.expect("usr1 at 0")
    press(terminal, ("\x03", "Detach"))
    terminal.type("\r")
    assert terminal.wait() == 0 and b"the job goes on" in terminal.raw
    assert user.status()["state"] == "running"

    again = user.terminal("attach")
    again.expect("1 heard")
    press(again, ("q", "Stop the job"))
    again.type("s")
    assert again.wait() == 130 and user.status()["state"] == "stopped"


def test_a_hang_up_leaves_the_job_and_sigterm_stops_only_ones_own(user):
    def end_with(number, *arguments):
        terminal = user.terminal(*arguments)
        terminal.expect("up 0")
        terminal.process.send_signal(number)
        terminal.wait()
        return user.status()["state"]

    assert end_with(signal.SIGHUP, user.script(WAITS)) == "running"
    assert end_with(signal.SIGTERM, "attach") == "running"
    assert end_with(signal.SIGTERM, "job.py") == "stopped"


def test_a_failure_is_one_key_from_running_again_and_can_be_replayed(user):
    user.env["NO_COLOR"] = "1"
    user.script("if not os.path.exists('mended'): raise KeyError('no such shard')\nprint('all is', os.environ['MOOD'])")
    terminal = user.terminal("--env", "MOOD=well", "job.py")
    terminal.expect("the culprit's log")
    terminal.expect("KeyError: 'no such shard'")
    failed = user.status()["id"]
    user.write("mended", "")
    press(terminal, ("r", "all is well"), ("", "SUCCEEDED"))
    terminal.type("q")
    assert terminal.wait() == 0
    colours = re.findall(rb"[34]8;2;(\d+);(\d+);(\d+)", terminal.raw)
    assert all(red == green == blue for red, green, blue in colours)
    assert all(
        int(one) in (16, 59, 102, 145, 188) or int(one) > 230 for one in re.findall(rb"[34]8;5;(\d+)", terminal.raw)
    )

    replay = user.terminal("replay", "--speed", "8", failed)
    replay.expect("FAILED")
    replay.type("q")
    assert replay.wait() == 0
    assert "needs a terminal" in user.refused("replay")


def test_a_dead_engine_is_replaced_under_the_dashboard(user):
    terminal = user.terminal(user.script(WAITS))
    terminal.expect("up 0")
    os.kill(user.events("EngineStarted")[0]["pid"], signal.SIGKILL)
    wait_for(lambda: terminal.text and len(user.events("EngineStarted")) == 2)
    press(terminal, ("5", "a new one takes over"), ("x", "Stop the job?"), ("y", "STOPPED"))
