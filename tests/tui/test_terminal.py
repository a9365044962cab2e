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


def two_waiting_ranks(user):
    terminal = user.terminal("--nproc-per-node", "2", user.script(WAITS))
    terminal.expect("up 1")
    terminal.expect("up 0")
    return terminal


def test_stdin_reaches_only_the_selected_rank_and_is_seen_after_attaching(user):
    terminal = two_waiting_ranks(user)
    press(terminal, ("]", "▸ rank 1"), ("i", "stdin of rank 1"), ("[b]hi\r", "1 heard [b]hi"), ("\x1b", "z zoom"))
    assert user.log(0) == b"up 0\n"
    user.terminal("attach").expect("1 heard")


def test_a_chosen_signal_reaches_one_rank_and_one_sent_to_the_dashboard_is_passed_on(user):
    terminal = two_waiting_ranks(user)
    press(terminal, ("]", "▸ rank 1"), ("s", "SIGUSR2"), ("\r", "To rank 1"), ("y", "usr1 at 1"))
    assert user.log(0) == b"up 0\n"
    terminal.process.send_signal(signal.SIGUSR1)
    terminal.expect("usr1 at 0")


def test_quitting_asks_whether_to_detach_or_to_stop(user):
    terminal = two_waiting_ranks(user)
    press(terminal, ("\x03", "Detach"))
    terminal.type("\r")
    assert terminal.wait() == 0 and b"the job goes on" in terminal.raw
    assert user.status()["state"] == "running"

    again = user.terminal("attach")
    again.expect("up 1")
    press(again, ("q", "Stop the job"))
    again.type("s")
    assert again.wait() == 130 and user.status()["state"] == "stopped"


def state_after(user, number, *arguments):
    """The job's state once a signal has ended the dashboard."""
    terminal = user.terminal(*arguments)
    terminal.expect("up 0")
    terminal.process.send_signal(number)
    terminal.wait()
    return user.status()["state"]


def test_a_hang_up_leaves_the_job_running(user):
    assert state_after(user, signal.SIGHUP, user.script(WAITS)) == "running"


def test_sigterm_leaves_a_job_that_was_only_attached_to(user):
    user.run("--detach", user.script(WAITS))
    assert state_after(user, signal.SIGTERM, "attach") == "running"


def test_sigterm_stops_a_job_that_the_dashboard_launched(user):
    assert state_after(user, signal.SIGTERM, user.script(WAITS)) == "stopped"


def test_a_failure_is_one_key_from_running_again(user):
    user.script("if not os.path.exists('fixed'): raise KeyError('no such shard')\nprint('all is', os.environ['MOOD'])")
    terminal = user.terminal("--env", "MOOD=well", "job.py")
    terminal.expect("the culprit's log")
    terminal.expect("KeyError: 'no such shard'")
    user.write("fixed", "")
    press(terminal, ("r", "all is well"), ("", "SUCCEEDED"))
    terminal.type("q")
    assert terminal.wait() == 0


def test_no_color_leaves_only_greys(user):
    user.env["NO_COLOR"] = "1"
    terminal = user.terminal(user.script("raise KeyError('no such shard')"))
    terminal.expect("the culprit's log")
    terminal.type("q")
    terminal.wait()
    colours = re.findall(rb"[34]8;2;(\d+);(\d+);(\d+)", terminal.raw)
    assert all(red == green == blue for red, green, blue in colours)
    assert all(
        int(one) in (16, 59, 102, 145, 188) or int(one) > 230 for one in re.findall(rb"[34]8;5;(\d+)", terminal.raw)
    )


def test_a_failed_run_can_be_replayed_but_only_on_a_terminal(user):
    user.run("--detach", user.script("raise KeyError('no such shard')"))
    wait_for(lambda: user.events("Finished"))
    replay = user.terminal("replay", "--speed", "8", user.status()["id"])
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


def test_a_rank_in_a_debugger_is_one_key_away_and_echoes_what_is_typed(user):
    terminal = user.terminal("--nproc-per-node", "2", user.script("RANK or time.sleep(60); breakpoint(); pass"))
    terminal.expect("press i: debug rank 1")
    terminal.type("i")
    terminal.expect("stdin of rank 1")
    terminal.type("p 6 * 7\r")
    terminal.expect("(Pdb) p 6 * 7")
    wait_for(lambda: b"(Pdb) p 6 * 7\n42\n" in user.log(1))
