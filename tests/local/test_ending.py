import os
import re
import signal
from pathlib import Path

import pytest

from tests.harness import alive, by_rank, wait_for

TWO_HOSTS = ("--transport", "local", "--hosts", "a:1,b:1")
SAVES = """
    def save(*_):
        print("saving")
        time.sleep(float(sys.argv[1]))
        print("saved")
        sys.exit(0)
    signal.signal(signal.SIGTERM, save)
    print("ready", os.getpid())
    time.sleep(600)
"""
WAITS = """
    print("ready", os.getpid())
    while not os.path.exists("go"): time.sleep(0.02)
    print("went on")
    sys.exit(int(sys.argv[1]) if sys.argv[1:] else 0)
"""


def pids(client):
    return [int(pid) for line in re.findall(r"(?:pids|ready) (.*)", client.stdout) for pid in line.split()]


def test_a_failure_ends_with_one_short_report(user):
    script = user.script("""
        def load(): raise ValueError("bad [batch]")
        if RANK == 2: load()
        time.sleep(600)
    """)
    report = user.run("--transport", "local", "--hosts", "a:2,b:2", script, status=1).stderr.rpartition(
        "clusterdash: "
    )[2]
    assert report.startswith("rank 2 on b exited with status 1\n    Traceback")
    assert "in load" in report and "ValueError: bad [batch]" in report and "not the cause: ranks 0-1,3" in report
    verdict = user.status()["verdict"]
    assert (verdict["rank"], verdict["host"]) == (2, "b") and "ValueError" in verdict["summary"]


@pytest.mark.parametrize(
    ("death", "status", "words"),
    [("sys.exit(42)", 42, "exited with status 42"), ("os.kill(os.getpid(), 9)", 137, "was killed by SIGKILL")],
)
def test_the_exit_status_is_the_culprits(user, death, status, words):
    done = user.run(*TWO_HOSTS, user.script(f"if RANK: {death}\ntime.sleep(600)"), status=status)
    assert f"rank 1 on b {words}" in done.stderr


def test_a_victim_that_exits_first_is_not_blamed(user):
    script = user.script("""
        import atexit
        if RANK:
            atexit.register(lambda: (open("dying", "w"), time.sleep(600)))
            raise KeyError("the real one")
        while not os.path.exists("dying"): time.sleep(0.02)
        raise RuntimeError("Connection closed by peer")
    """)
    user.run(*TWO_HOSTS, script, status=1)
    assert "rank 1 on b raised an exception: KeyError" in user.status()["verdict"]["summary"]


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 1)])
def test_a_signal_gives_ranks_time_to_save(user, number, status):
    client = user.start(*TWO_HOSTS, user.script(SAVES), "0.5")
    client.expect("ready", 2)
    client.signal(number)
    assert client.wait() == status
    assert client.stdout.count("saved") == 2 and user.status()["state"] == "stopped"


def test_a_rank_behind_a_shell_script_gets_its_grace_too(user):
    client = user.start("sh", "-c", f"python {user.script(SAVES)} 2.5; echo unreachable")
    client.expect("ready")
    client.signal(signal.SIGINT)
    assert client.wait() == 130
    assert by_rank(client.stdout)[0][1:] == ["saving", "saved"]


@pytest.mark.parametrize(("grace", "interrupts"), [("0.3", 1), ("600", 2)])
def test_the_end_of_the_grace_or_a_second_ctrl_c_kills(user, grace, interrupts):
    client = user.start("--grace", grace, user.script(SAVES), "600")
    for word in ("ready", "saving")[:interrupts]:
        client.expect(word)
        client.signal(signal.SIGINT)
    assert client.wait() == 130
    assert "saved" not in client.stdout and not any(map(alive, pids(client)))


@pytest.mark.parametrize("ending", ["success", "interrupt", "client killed", "agent killed"])
def test_no_descendant_and_no_file_is_left(user, ending):
    lifetime = "0" if ending == "success" else "600"
    client = user.start(*TWO_HOSTS, user.program("family.py"), lifetime)
    client.expect("pids", 2)
    family = pids(client)
    if ending == "agent killed":
        os.kill(int(os.popen(f"ps -o ppid= -p {family[0]}").read()), signal.SIGKILL)
        # With its environment wiped and every ancestor dead, nothing marks this one as ours.
        os.kill(family[2], signal.SIGKILL)
    elif ending != "success":
        client.signal(signal.SIGINT if ending == "interrupt" else signal.SIGKILL)
    assert client.wait() == {"success": 0, "interrupt": 130, "client killed": -9, "agent killed": 1}[ending]
    wait_for(lambda: user.status()["exit_status"] is not None)
    assert not any(map(alive, family)) and not user.temporary_directories()
    wait_for(lambda: not alive(user.events("EngineStarted")[0]["pid"]))


def test_a_closed_terminal_leaves_the_job_running_and_attach_returns(user):
    terminal = user.terminal("--no-tui", user.script(WAITS), "5")
    terminal.expect("ready")
    os.close(terminal.fd)
    terminal.process.wait(10)
    viewer = user.start("attach")
    viewer.expect("ready")
    assert user.status()["state"] == "running"
    user.write("go", "")
    assert viewer.wait() == 5 and "went on" in viewer.stdout


def test_nohup_keeps_the_client(user):
    client = user.start(user.script(WAITS), before=["nohup"])
    client.expect("ready")
    client.signal(signal.SIGHUP)
    user.write("go", "")
    assert client.wait() == 0 and "went on" in client.stdout


def test_ctrl_c_in_a_viewer_only_leaves(user):
    user.run("--detach", user.script(WAITS))
    viewer = user.terminal("attach", "--no-tui")
    viewer.expect("ready")
    viewer.type("\x03")
    assert viewer.wait() == 130 and user.status()["state"] == "running"


def test_user_signals_reach_the_ranks(user):
    script = user.script("""
        for number in (signal.SIGUSR1, signal.SIGUSR2):
            signal.signal(number, lambda number, _: print(signal.Signals(number).name))
        print("ready")
        time.sleep(600)
    """)
    client = user.start(*TWO_HOSTS, script)
    client.expect("ready", 2)
    for number in (signal.SIGUSR1, signal.SIGUSR2):
        client.signal(number)
        client.expect(number.name, 2)


def two_runs(user):
    """The first lives in another place."""
    script = user.script(WAITS)
    user.run("--detach", "--name", "first", "--log-dir", "elsewhere", script)
    user.run("--detach", "--name", "second", script)


def test_stop_needs_a_name_only_while_several_runs_are_live(user):
    two_runs(user)
    assert re.search(r"2 runs are live.*\n.* second +job.py", user.refused("stop"))
    user.run("stop", "first")
    user.run("stop")
    assert "stopped" in user.run("status", "second").stdout


def test_stop_ends_only_the_run_that_is_named(user):
    two_runs(user)
    user.run("stop", "first")
    assert {run["name"]: run["state"] for run in user.json("ls", "--json")} == {"first": "stopped", "second": "running"}


def test_ls_lists_the_runs_of_another_place(user):
    run = user.run("--detach", "--log-dir", "elsewhere", user.script(WAITS)).stdout.strip()
    assert run in user.run("ls", "--log-dir", "elsewhere").stdout


def test_a_slip_in_a_runs_name_gets_a_hint(user):
    user.run("--name", "second", "true")
    assert "Did you mean second" in user.refused("status", "secnod")


def test_a_killed_engine_is_resumed_with_no_line_lost_or_doubled(user):
    script = user.script("""
        n = 0
        while not os.path.exists("go"):
            print(n); n += 1
            time.sleep(0.0005)
        print("total", n)
    """)
    client = user.start(*TWO_HOSTS, script)
    client.expect("] 100\n", 2)
    os.kill(user.events("EngineStarted")[-1]["pid"], signal.SIGKILL)
    client.expect("a new one takes over")
    user.write("go", "")
    assert client.wait() == 0
    for lines in by_rank(client.stdout).values():
        assert lines == [*map(str, range(len(lines) - 1)), f"total {len(lines) - 1}"]


def test_stop_resumes_an_engine_that_died_unwatched(user):
    user.run("--detach", user.script(WAITS))
    os.kill(user.events("EngineStarted")[-1]["pid"], signal.SIGKILL)
    wait_for(lambda: user.status()["state"] == "unattended")
    rank = user.status()["ranks"][0]["pid"]
    assert alive(rank)
    user.run("stop")
    assert not alive(rank) and user.status()["state"] == "stopped"


def test_ranks_end_by_themselves_after_the_unattended_timeout(user):
    user.run("--detach", "--unattended-timeout", "2", user.script(WAITS))
    rank = user.status()["ranks"][0]["pid"]
    os.kill(user.events("EngineStarted")[-1]["pid"], signal.SIGKILL)
    wait_for(lambda: not alive(rank))


FAILS_TWICE = "count = os.environ['TORCHELASTIC_RESTART_COUNT']; print('try', count); sys.exit(count != '2')"


def test_a_run_fails_once_its_restarts_are_used_up(user):
    user.run("--max-restarts", "1", user.script(FAILS_TWICE), status=1)
    assert user.status()["restarts"] == 1


def test_each_attempt_keeps_its_own_logs(user):
    user.run("--max-restarts", "5", user.script(FAILS_TWICE))
    assert [user.log(0, attempt=number) for number in range(3)] == [b"try 0\n", b"try 1\n", b"try 2\n"]
    assert user.run("logs", "--attempt", "1").stdout == "[0] try 1\n"


def test_a_resumed_engine_leaves_ranks_alone_whose_script_has_gone(user):
    user.run("--detach", *TWO_HOSTS, user.script(WAITS))
    wait_for(lambda: user.run("logs").stdout.count("ready") == 2)
    (user.cwd / "job.py").unlink()
    os.kill(user.events("EngineStarted")[-1]["pid"], signal.SIGKILL)
    viewer = user.start("attach", env={"TMPDIR": str(user.cwd)})
    viewer.expect("a new one takes over")
    assert "job.py" in user.run("stacks").stdout
    user.write("go", "")
    assert viewer.wait() == 0 and viewer.stdout.count("went on") == 2


def test_ranks_that_cannot_be_started_fail_the_run(user):
    client = user.start("--nproc-per-node", "60", "echo", "up", before=["sh", "-c", 'ulimit -n 128; exec "$@"', "sh"])
    assert client.wait() == 1 and "cannot start it" in client.stderr


def test_a_signal_that_is_passed_on_is_recorded(user):
    client = user.start(user.script("signal.signal(signal.SIGUSR1, print); print('ready'); time.sleep(600)"))
    client.expect("ready")
    client.process.send_signal(signal.SIGUSR1)
    client.expect("sent SIGUSR1 to all ranks")


def test_stop_tells_of_a_rank_that_was_killed_while_it_saved(user):
    script = user.script("signal.signal(signal.SIGTERM, lambda *_: time.sleep(600)); print('ready'); time.sleep(600)")
    user.start(script).expect("ready")
    assert "rank 0 did not exit in time" in user.run("stop", "--grace", "0.2").stderr


def test_the_log_of_a_rank_with_no_stderr_is_its_stdout(user):
    said = user.run(user.script("print('gave up'); sys.exit(7)"), status=7).stderr
    assert Path(said.partition("its log: ")[2].splitlines()[0]).read_text() == "gave up\n"
