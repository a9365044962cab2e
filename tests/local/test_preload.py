import json
import sys

import pytest

from tests.harness import by_rank

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="elsewhere ranks start cold")

SELF_PORTRAIT = """
    import atexit, json, multiprocessing, random, threading
    def square(n): return n * n
    if __name__ == "__main__":
        atexit.register(print, "atexit ran")
        threading.Timer(0.1, print, ["thread joined"]).start()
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


@pytest.mark.parametrize("command", [["job.py"], ["-m", "job"]])
def test_a_rank_cannot_tell(user, command):
    user.script(SELF_PORTRAIT)
    cold, warm = (
        user.run("--nproc-per-node", "2", *options, *command, "x") for options in ((), ("--preload", "decimal"))
    )
    for rank in (0, 1):
        portraits = [[json.loads(line) for line in by_rank(run.stdout)[rank] if line[0] == "["] for run in (cold, warm)]
        assert portraits[0] == portraits[1] != []
        assert by_rank(warm.stdout)[rank][-1] == "atexit ran" and "thread joined" in by_rank(warm.stdout)[rank]
    seeds, preloaded = zip(*(lines[0].split() for lines in by_rank(warm.stderr).values()), strict=True)
    assert len(set(seeds)) == 2 and preloaded == ("True", "True") and "False" in cold.stderr


def test_tracebacks_statuses_and_fresh_code_on_each_attempt(user):
    user.write("part.py", "STATUS = None")
    script = user.script("import part\nopen('part.py', 'w').write('STATUS = 42 # new')\nsys.exit(part.STATUS or 1 / 0)")
    done = user.run("--preload", "decimal", "--max-restarts", "1", script, status=42)
    assert user.log(0, "stderr").count(b"File ") == 1 and "ZeroDivisionError" in done.stderr


@pytest.mark.parametrize(
    ("module", "reason"),
    [("site-packages/threaded", "the import started threads"), ("own", "the project's own code")],
)
def test_where_forking_is_unsafe_ranks_start_cold_and_it_says_why(user, module, reason):
    user.write(
        f"{module}.py", "import threading, time; threading.Thread(target=time.sleep, args=[99], daemon=True).start()"
    )
    name = module.rpartition("/")[2]
    done = user.run(
        "--env", "PYTHONPATH=site-packages", "--preload", name, user.script(f"print('{name}' in sys.modules)")
    )
    assert reason in done.stderr and done.stdout == "[0] False\n"


def test_a_module_that_cannot_be_imported_starts_nothing(user):
    assert "No module named 'absent'" in user.refused("--preload", "absent", user.script(""))


def test_stacks_start_in_the_users_code(user):
    user.start("--preload", "json", user.script("print('ready'); time.sleep(600)", "helper.py")).expect("ready")
    stacks = user.run("stacks").stdout
    assert stacks.count("File ") == 1 and "at helper.py:3" in stacks
