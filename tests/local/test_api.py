import os
import signal
import subprocess
import sys
import textwrap
import threading
import time

import pytest

import clusterdash
from clusterdash import Std
from tests.harness import alive, wait_for

START_METHODS = ["spawn", "forkserver", "fork"]
pytestmark = pytest.mark.filterwarnings("error:.*use of fork:DeprecationWarning")


@pytest.fixture(autouse=True)
def own_runs(user, monkeypatch):
    monkeypatch.setenv("CLUSTERDASH_LOG_DIR", str(user.runs))


@pytest.mark.parametrize("start_method", START_METHODS)
def test_each_rank_gets_its_arguments_and_returns_its_value(start_method):
    offset = 100

    def work(number):
        return number + offset, os.environ["RANK"], os.environ["ALL"], os.environ.get("OWN")

    options = {"env": {"ALL": 1}, "rank_env": {1: {"OWN": "mine"}}, "start_method": start_method}
    result = clusterdash.run(work, {0: (1,), 1: (2,)}, **options)
    assert result.return_values == {0: (101, "0", "1", None), 1: (102, "1", "1", "mine")}


@pytest.mark.parametrize("start_method", START_METHODS)
def test_an_exception_surfaces_with_its_remote_traceback(start_method):
    def deep_inside():
        if os.environ["RANK"] == "1":
            raise KeyError("lost")
        time.sleep(600)

    with pytest.raises(clusterdash.RunFailed, match=r"(?s)rank 1 .*in deep_inside.*KeyError: 'lost'") as caught:
        clusterdash.run(deep_inside, nproc_per_node=3, start_method=start_method)
    result = caught.value.result
    assert isinstance(caught.value.__cause__, KeyError) and result.is_failed() and not result.return_values
    (failure,) = result.failures.values()
    assert (failure.rank, failure.host, failure.exit_status, failure.signal) == (1, "localhost", 1, None)
    assert failure.pid and 0 <= time.time() - failure.time < 100 and failure.traceback.count("File ") == 1


def test_fork_needs_nothing_pickled():
    lock = threading.Lock()
    assert clusterdash.run(lambda: lock.locked(), start_method="fork").return_values == {0: False}


def test_a_function_that_cannot_be_pickled_is_refused():
    lock = threading.Lock()
    with pytest.raises(clusterdash.InputError, match="cannot send the function"):
        clusterdash.run(lambda: lock.locked())


def test_100_mb_go_there_and_back():
    data = os.urandom(1000) * 100_000
    assert clusterdash.run(lambda given: given[::-1], (data,)).return_values[0] == data[::-1]


def test_a_program_killed_by_a_signal_is_the_failure():
    with clusterdash.launch("sh", {0: ("-c", "sleep 600"), 1: ("-c", "kill -SEGV $$")}) as handle:
        result = handle.wait()
    assert (result.exit_status, list(result.failures), result.failures[1].signal) == (139, [1], "SIGSEGV")


def test_a_result_has_a_path_for_each_log_even_of_a_failed_run():
    with clusterdash.launch("sh", {0: ("-c", "sleep 600"), 1: ("-c", "echo $0; kill -SEGV $$", 7)}) as handle:
        result = handle.wait()
    assert (result.stdouts[1].read_text(), result.stderrs[0].read_text()) == ("7\n", "")


def test_redirect_and_tee_by_rank(capsys):
    speak = ["sh", "-c", "echo out$RANK; echo err$RANK >&2"]
    clusterdash.run(speak, nproc_per_node=3, redirects="0:3,1:1", tee={0: Std.ERR})
    out, err = capsys.readouterr()
    assert (out, sorted(err.splitlines())) == ("out2\n", ["[0] err0", "err1", "err2"])


@pytest.mark.parametrize("start_method", START_METHODS)
def test_wait_times_out_and_close_ends_the_ranks(start_method):
    with clusterdash.launch(time.sleep, (600,), nproc_per_node=2, start_method=start_method) as handle:
        assert handle.wait(0) is None and handle.wait(0.1) is None
        pids = handle.pids()
        assert sorted(pids) == [0, 1] and all(map(alive, pids.values()))
    assert not any(map(alive, pids.values())) and handle.wait().state == "stopped"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"args": {0: (), 2: ()}}, "ranks 0 to 1"),
        ({"args": {0: ()}, "nproc_per_node": 2}, "args has 1 ranks"),
        ({"args": "abc"}, "args is a tuple"),
        ({"max_restart": 1}, "Did you mean max_restarts"),
        ({"tee": "4"}, "expected 0 to 3"),
        ({"cwd": "/absent"}, "no directory /absent"),
    ],
)
def test_mistakes_are_input_errors(options, message):
    with pytest.raises(clusterdash.InputError, match=message):
        clusterdash.launch(print, **options)


def test_a_function_from_main_returns_a_class_from_main(user):
    caller = """
        import clusterdash
        class Local: pass
        def work(): return Local()
        assert type(clusterdash.run(work).return_values[0]) is Local
    """
    user.shell(sys.executable, user.write("caller.py", caller))


@pytest.mark.parametrize("ending", ["exit", "kill"])
def test_ranks_die_with_the_caller(user, ending):
    caller = user.write(
        "caller.py",
        """
        import clusterdash, os, sys, time
        handle = clusterdash.launch(time.sleep, (600,))
        if not os.fork():  # like a data loader, which outlives a killed parent for a while
            sys.stdin.read()
            os._exit(0)
        print(handle.pids()[0], flush=True)
        time.sleep(600 * (sys.argv[1] == "kill"))
    """,
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, caller, ending], cwd=user.cwd, env=user.env, **pipes) as process:
        rank = int(process.stdout.readline())
        if ending == "kill":
            process.send_signal(signal.SIGKILL)
        process.wait(30)
        wait_for(lambda: not alive(rank))


def test_a_child_that_the_function_forks_does_not_answer_for_it(user):
    caller = """
        import clusterdash, os
        def work():
            if not os.fork(): return "child"
            os.wait()
            return "parent"
        print(clusterdash.run(work).return_values)
    """
    assert user.shell(sys.executable, user.write("caller.py", caller)).stdout == "{0: 'parent'}\n"


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere workers are not forked")
def test_a_worker_process_can_use_a_class_of_the_calling_script(user):
    script = """
        import clusterdash, multiprocessing, sys
        class Data:
            def load(self): sys.exit(7)
        def work():
            worker = multiprocessing.Process(target=Data().load)
            worker.start()
            worker.join()
            return worker.exitcode
        print(clusterdash.run(work).return_values)
    """
    assert user.shell(sys.executable, "-c", textwrap.dedent(script)).stdout == "{0: 7}\n"
