import json
import sys

import pytest

from tests.harness import by_rank
from tests.local.test_portability import pythons

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="elsewhere ranks are not forked")

SELF_PORTRAIT = """
    import atexit, json, multiprocessing, random, threading
    class Square(int): pass
    def square(n): return Square(n * n)
    if __name__ == "__main__":
        atexit.register(print, "atexit ran")
        threading.Thread(target=lambda: (threading.main_thread().join(), print("thread joined"))).start()
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            squares = pool.map(square, [2, 3])
        varying = ("MASTER_PORT", "CLUSTERDASH_", "TORCHELASTIC_RUN_ID", "TORCHELASTIC_ERROR_FILE")
        env = {name: value for name, value in os.environ.items() if not name.startswith(varying)}
        handlers = [str(signal.getsignal(number)) for number in (1, 2, 10, 13, 15, 17)]
        names = sorted(name for name in globals() if name.startswith("__"))
        blocked = list(signal.pthread_sigmask(signal.SIG_BLOCK, ()))
        module = [__file__, __spec__ and __spec__.name, names]
        print(json.dumps([module, sys.argv, sys.path, env, handlers, blocked, squares]))
        print(random.random(), "decimal" in sys.modules, file=sys.stderr)
"""


@pytest.fixture(scope="module", params=[("job.py", None), ("-m job", None), ("job.py", 9), ("job.py", 15)], ids=str)
def cold_and_warm(request, new_user):
    user = new_user()
    user.script(SELF_PORTRAIT)
    program, minor = request.param
    command = ("--python", pythons(minor) if minor else sys.executable, *program.split(), "x")
    preload = "--preload", "decimal,multiprocessing"
    return [user.run("--nproc-per-node", "2", *options, *command) for options in ((), preload)]


def test_a_rank_cannot_tell(cold_and_warm):
    for rank in (0, 1):
        cold, warm = (
            [json.loads(line) for line in by_rank(run.stdout)[rank] if line[0] == "["] for run in cold_and_warm
        )
        assert cold == warm != []


def test_a_rank_joins_its_threads_and_runs_its_exit_handlers(cold_and_warm):
    lines = by_rank(cold_and_warm[1].stdout)
    for rank in (0, 1):
        assert lines[rank][-1] == "atexit ran" and "thread joined" in lines[rank]


def test_each_rank_has_its_own_random_seed(cold_and_warm):
    assert len({lines[0].split()[0] for lines in by_rank(cold_and_warm[1].stderr).values()}) == 2


def test_the_module_is_there_only_when_preloaded(cold_and_warm):
    cold, warm = cold_and_warm
    assert [lines[0].split()[1] for lines in by_rank(warm.stderr).values()] == ["True", "True"]
    assert "False" in cold.stderr


def test_each_attempt_runs_fresh_code_and_gives_its_status(user):
    user.write("part.py", "STATUS = None")
    script = user.script("import part\nopen('part.py', 'w').write('STATUS = 42 # new')\nsys.exit(part.STATUS or 1 / 0)")
    user.run("--preload", "decimal", "--max-restarts", "1", script, status=42)
    assert user.status()["restarts"] == 1


def test_an_import_may_start_a_thread_when_warnings_are_errors(user):
    user.write("site-packages/busy.py", "import threading as t\nt.Thread(target=t.Event().wait, daemon=True).start()")
    env = "--env", "PYTHONWARNINGS=error::DeprecationWarning", "--env", f"PYTHONPATH={user.cwd}/site-packages"
    assert user.run("--preload", "busy", *env, user.script("print('ran')")).stdout == "[0] ran\n"


def test_tracebacks_start_in_the_users_code(user):
    done = user.run("--preload", "decimal", user.script("1 / 0"), status=1)
    assert user.log(0, "stderr").count(b"File ") == 1 and "ZeroDivisionError" in done.stderr


def test_with_the_projects_own_module_ranks_start_cold_and_it_says_why(user):
    user.write("own.py", "raise SystemExit('imported ahead')")
    done = user.run("--preload", "own", user.script("print('own' in sys.modules)"))
    assert "the project's own code" in done.stderr and done.stdout == "[0] False\n"


def test_a_module_that_cannot_be_imported_starts_nothing(user):
    assert "No module named 'absent'" in user.refused("--preload", "absent", user.script(""))


def test_stacks_start_in_the_users_code(user):
    user.start("--preload", "json", user.script("print('ready'); time.sleep(600)", "helper.py")).expect("ready")
    stacks = user.run("stacks").stdout
    assert stacks.count("File ") == 1 and "at helper.py:3" in stacks
