import os
import signal
import sys

import pytest

from tests.harness import alive, wait_for

LOCAL = ("--transport", "local")
VICTIM = "raise RuntimeError('[gloo/transport/tcp/pair.cc:534] Connection closed by peer [192.0.2.1]:4000')"


def fails(user, fault, *options, others="time.sleep(600)", status=None):
    """Rank 2 of four runs `fault`."""
    script = user.script(f"def work():\n    {fault}\nif RANK == 2:\n    work()\nelse:\n    {others}")
    done = user.run(*LOCAL, "--hosts", "a:2,b:2", *options, script, status=status)
    return user.status()["verdict"], done.stderr.rpartition("clusterdash: ")[2]


@pytest.mark.parametrize(
    ("fault", "cause", "shown"),
    [
        ("{}['key']", "Python exception", "KeyError"),
        ("raise RuntimeError('CUDA out of memory. Tried to allocate 2 GiB')", "GPU memory", "smaller batch"),
        (
            "raise RuntimeError('NCCL watchdog: CUDA error: uncorrectable ECC error encountered')",
            "GPU hardware",
            "--exclude",
        ),
        (
            "raise RuntimeError('unable to write to file </torch_1_2>: No space left on device')",
            "shared memory",
            "--shm-size",
        ),
        ("raise OSError(28, os.strerror(28))", "full disk", "Free some space"),
        ("import ctypes; ctypes.string_at(0)", "segmentation fault", 'job.py", line 4 in work'),
        ("import not_installed", "missing module", "not_installed"),
        (
            "import socket; s = socket.create_server(('127.0.0.1', 0)); socket.create_server(s.getsockname())",
            "port in use",
            "in use",
        ),
        ("sys.exit(3)", "unknown", "(unsure)"),
        (
            "import traceback; traceback.print_exception(MemoryError('CUDA out of memory')); os.kill(os.getpid(), 9)",
            "killed from outside",
            "SIGKILL",
        ),
    ],
    ids=lambda value: value[:20],
)
def test_causes_are_told_apart(user, fault, cause, shown):
    verdict, report = fails(user, fault)
    assert (verdict["rank"], verdict["host"], verdict["cause"], verdict["victims"]) == (2, "b", cause, [0, 1, 3])
    assert shown in report


def test_a_rank_that_left_early_is_blamed_even_if_its_victims_exit_first(user):
    others = f"[time.sleep(0.02) for _ in iter(lambda: os.path.exists('left'), True)]; {VICTIM}"
    verdict, report = fails(user, "open('left', 'w'); time.sleep(0.3)", others=others, status=1)
    assert (verdict["rank"], verdict["cause"], verdict["victims"]) == (2, "left early", [0, 1, 3])
    assert "exited with status 0 while the others still needed it" in report


def test_with_only_symptoms_it_says_that_it_is_unsure(user):
    verdict, report = fails(user, VICTIM)
    assert not verdict["sure"] and "(unsure)" in report


def test_ranks_that_failed_alike_are_folded(user):
    script = user.script(
        "signal.signal(15, signal.SIG_IGN); open(str(RANK), 'w')\n"
        "while len(os.listdir()) < 5: pass\nraise ValueError(f'bad shape {RANK}')"
    )
    report = user.run("--nproc-per-node", "4", script, status=1).stderr.rpartition("clusterdash: ")[2]
    verdict = user.status()["verdict"]
    assert sorted([verdict["rank"], *verdict["alike"]]) == [0, 1, 2, 3] and report.count("Traceback") == 1


@pytest.mark.parametrize("source", ["import not_installed", "def broken(:"])
def test_what_no_restart_can_mend_keeps_the_budget(user, source):
    assert "none was tried" in user.run("--max-restarts", "5", user.write("job.py", source), status=1).stderr
    assert user.status()["restarts"] == 0


def test_a_log_line_alone_fails_nothing(user):
    user.run(
        user.script("print('Traceback (most recent call last):\\nRuntimeError: CUDA out of memory', file=sys.stderr)")
    )
    assert user.status()["verdict"] is None


def hanging(user):
    user.write("site-packages/distributed.py", "import time\ndef all_reduce(): time.sleep(600)")
    return user.script("""
        sys.path.append("site-packages")
        import distributed
        def load_batch():
            time.sleep(600)
        print("ready")
        if RANK == 2:
            load_batch()
        distributed.all_reduce()
    """)


EXPLAINED = "ranks 0-1,3 wait in all_reduce at job.py:11; rank 2 is in load_batch at job.py:7"


@pytest.mark.parametrize("options", [(), ("--preload", "json")])
def test_stacks_are_grouped(user, options):
    user.start("--nproc-per-node", "4", *options, hanging(user)).expect("ready", 4)
    wait_for(lambda: user.run("stacks").stdout.endswith(EXPLAINED + "\n"), what=lambda: user.run("stacks").stdout)
    assert [group["ranks"] for group in user.json("stacks", "--json")["groups"]] == [[0, 1, 3], [2]]


def test_a_hang_timeout_makes_the_explanation_the_verdict_and_restarts(user):
    done = user.run("--nproc-per-node", "4", "--hang-timeout", "2", "--max-restarts", "1", hanging(user), status=1)
    status = user.status()
    assert (status["verdict"]["rank"], status["verdict"]["cause"], status["restarts"]) == (2, "hang", 1)
    assert EXPLAINED in status["verdict"]["summary"] and EXPLAINED in done.stderr
    assert "useful time" not in user.run("report").stdout


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere a held GIL gives no stack")
def test_asking_harms_no_rank(user):
    user.write("own/sitecustomize.py", "import builtins; builtins.OWN = 'own site'")
    script = user.script("""
        import ctypes
        signal.signal(signal.SIGUSR1, lambda *_: None)
        print("ready", os.getpid())
        sleep = (ctypes.PyDLL if RANK == 1 else ctypes.CDLL)(None).sleep
        left = sleep(6)
        print("slept", left, RANK == 2 or (OWN, os.environ["PYTHONPATH"]))
    """)
    command = f"case $RANK in 2) exec python -I -u {script} ;; 3) echo ready $$; sleep 6 ;; *) python {script} ;; esac"
    client = user.start("--nproc-per-node", "5", "--env", "PYTHONPATH=own", "sh", "-c", command)
    client.expect("ready", 5)
    stopped = int(client.stdout.partition("[4] ready ")[2].split()[0])
    os.kill(stopped, signal.SIGSTOP)
    notes = {rank: (g["place"], g["note"]) for g in user.json("stacks", "--json")["groups"] for rank in g["ranks"]}
    os.kill(stopped, signal.SIGCONT)
    assert notes[0] == ("at job.py:8", "") and notes[1] == ("at job.py:8", "native code holds the GIL")
    assert "-I" in notes[2][1] and notes[3] == notes[2] and "stopped" in notes[4][1]
    assert client.wait() == 0 and client.stdout.count("slept 0 ('own site', 'own')") == 3 and not alive(stopped)


@pytest.fixture(scope="module")
def report(new_user):
    """Of a run that printed secrets, restarted and failed."""
    user = new_user()
    script = user.script("""
        os.write(1, os.environ["OPAQUE"][:4].encode()); time.sleep(0.1); print(os.environ["OPAQUE"][4:], sys.argv[2])
        print("api_key='hush2' hf_hush3aaaaaaaaaaaaaaaaaaaa ``` tokens=512")
        raise ValueError("at https://me:hush4@example.org")
    """)
    env = {"OPAQUE": "hush1-value"}
    user.run("--max-restarts", "1", "--env", "OPAQUE", script, "--token", "hush5-value", env=env, status=1)
    return user.run("report").stdout  # from a shell that no longer has the variable


def test_the_report_masks_secrets_and_only_those(report):
    assert "hush" not in report and "tokens=512" in report


def test_backticks_in_a_log_do_not_end_the_reports_block(report):
    assert "````text" in report


def test_the_report_has_every_section(report):
    for heading in ("Plan", "Verdict", "Timeline", "Time lost to restarts", "End of rank 0's stderr.log"):
        assert f"## {heading}\n" in report


def test_doctor_finds_nothing_wrong_here(user):
    assert "the job can start" in user.run("doctor").stderr


def test_doctor_names_the_hosts_that_lack_a_module(user):
    script = user.write("job.py", "import mpi4py")
    findings = user.json("doctor", "--json", *LOCAL, "--hosts", "n[1-3]", script, status=1)["findings"]
    assert [(f["check"], f["hosts"]) for f in findings if f["level"] == "error"] == [("mpi4py", ["n1", "n2", "n3"])]


@pytest.mark.parametrize("python", [[], ["--python", ".venv/bin/python"]], ids=["default", "made by the set-up"])
def test_doctor_does_not_judge_a_python_that_a_synced_setup_would_replace(user, python):
    script = user.write("job.py", "import mpi4py")
    findings = user.json("doctor", "--json", "--sync", "--setup", "uv sync", *python, script)["findings"]
    levels = {finding["check"]: finding["level"] for finding in findings}
    assert levels["setup"] == "warning" and not levels.keys() & {"python", "mpi4py"}


def test_doctor_notices_a_missing_script(user):
    assert "there is no script absent.py" in user.run("doctor", "absent.py", status=1).stdout


@pytest.mark.parametrize(
    "text",
    [
        """
        import traceback
        try: import absent_and_optional
        except ImportError: traceback.print_exc()
        for step in range(15): print(step); time.sleep(0.1)
        sys.exit("the loss is NaN")
        """,
        "import ast; ast.literal_eval('{1: ')",
    ],
    ids=["a caught import", "a syntax error in data"],
)
def test_what_only_looks_hopeless_is_restarted(user, text):
    user.run("--max-restarts", "1", user.script(text), status=1)
    assert user.status()["restarts"] == 1


def test_a_crash_behind_a_shell_script_shows_the_python_stack(user):
    user.script("import ctypes\nctypes.string_at(0)")
    user.run("sh", "-c", f"{sys.executable} -X faulthandler job.py || exit 1", status=1)
    assert 'job.py", line 4' in user.status()["verdict"]["traceback"]


def test_an_exception_group_is_a_traceback(user):
    user.run(user.script("raise ExceptionGroup('workers', [ValueError('inner')])"), status=1)
    verdict = user.status()["verdict"]
    assert verdict["cause"] == "Python exception" and "ValueError: inner" in verdict["traceback"]


def files_with(user, word):
    return {path.name for path in user.runs.rglob("*") if path.is_file() and word in path.read_bytes()}


def test_a_secret_in_an_error_is_in_no_file_but_the_ranks_own_log(user):
    script = user.script("raise ValueError(os.environ['HF_TOKEN'])")
    user.run("--env", "HF_TOKEN=hush-hush", script, '{"api_key": "hush-json"}', status=1)
    assert files_with(user, b"hush") == {"stderr.log"}


def test_a_secret_in_a_broken_set_up_line_is_in_no_file(user):
    user.refused("--setup", "export HF_TOKEN=hush-setup; if then", user.script(""))
    assert not files_with(user, b"hush")


@pytest.mark.parametrize(
    "option", [("--transport", "env SSHPASS=hush ssh {host}"), ("--ssh-option", "SetEnv=HF_TOKEN=hush")]
)
def test_a_secret_in_an_option_that_is_recorded_as_it_is_is_refused(user, option):
    assert "seems to hold a secret" in user.refused("--dry-run", *option, user.script(""))
