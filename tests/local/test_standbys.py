"""--preload of a module that starts a thread, so that ranks cannot be forked."""

import json
import os
import shutil
import signal
import subprocess
import sys
import textwrap

import pytest

from tests.harness import alive, by_rank, ready_standbys, wait_for
from tests.local.test_preload import SELF_PORTRAIT

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the tests find standbys in /proc")

THREAD = "import os, sys, threading, time\nthreading.Thread(target=time.sleep, args=[600], daemon=True).start()\n"
FIRST_ROUND_WAITS = """
    if os.environ["TORCHELASTIC_RESTART_COUNT"] == "0":
        print("waiting")
        time.sleep(600)
"""
MORE_OF_ITSELF = """
        import gc, threaded
        streams = [stream.seekable() for stream in (sys.stdin, sys.stdout, sys.stderr)]
        score = open("/proc/self/oom_score_adj").read()
        print(json.dumps([os.getcwd(), os.nice(0), os.getsid(0) == os.getpid(), score, streams, threaded.SEEN]))
        finders = [type(finder).__name__ for finder in sys.meta_path]
        print(json.dumps([gc.get_threshold(), str(type(os.environ)), finders]))
        print("pid", os.getpid(), random.random())
"""
ON_PATH = "--env", "PYTHONPATH=site-packages", "--max-restarts", "1"
PRELOAD = *ON_PATH, "--preload", "threaded"


def library(user, text=""):
    user.write("site-packages/threaded.py", THREAD + textwrap.dedent(text))


def standbys(user, count=1):
    return wait_for(lambda: len(found := ready_standbys(user.cwd)) == count and found)


def kill_rank(user):
    os.kill(user.status()["ranks"][0]["pid"], signal.SIGKILL)


class TestAfterARestart:
    @pytest.fixture(scope="class")
    @classmethod
    def runs(cls, new_user):
        """Each rank's lines in the second round, cold and preloaded, and the standbys that waited for it."""
        lines, user = [], new_user()
        for options in (ON_PATH, PRELOAD):
            library(user, "print('imported'); SEEN = [sys.argv[1:], os.getenv('LOCAL_RANK'), bool(dict(os.environ))]")
            portrait = SELF_PORTRAIT.replace('"__main__":', '"__main__":' + textwrap.indent(FIRST_ROUND_WAITS, "    "))
            script = user.script(portrait + MORE_OF_ITSELF)
            client = user.start("--nproc-per-node", "2", *options, script, "x")
            client.expect("waiting", 2)
            waited = standbys(user, 2) if options is PRELOAD else []
            kill_rank(user)
            assert client.wait() == 0, client.stderr
            lines.append([user.log(rank, attempt=1).decode().splitlines() for rank in (0, 1)])
        return *lines, waited

    def test_the_ranks_are_the_interpreters_that_waited(self, runs):
        _, warm, waited = runs
        assert {int(line.split()[1]) for lines in warm for line in lines if line.startswith("pid")} == set(waited)

    def test_a_rank_cannot_tell(self, runs):
        cold, warm = ([[json.loads(line) for line in lines if line[0] == "["] for lines in run] for run in runs[:2])
        assert cold == warm and len(warm[1]) == 3

    def test_what_the_import_printed_is_the_ranks_output(self, runs):
        assert [lines.count("imported") for lines in runs[1]] == [1, 1]

    def test_each_rank_has_its_own_random_seed(self, runs):
        assert len({line.split()[2] for lines in runs[1] for line in lines if line.startswith("pid")}) == 2


def test_one_that_is_still_importing_becomes_the_rank(user):
    library(user, "open(f'began-{os.getpid()}', 'w')\nwhile os.path.exists('hold'): time.sleep(0.01)")
    first = "if not os.path.exists('go'): open('hold', 'w'); print('waiting'); time.sleep(600)\n"
    client = user.start(*PRELOAD, user.script(first + "print('pid', os.getpid())"))
    client.expect("waiting")
    wait_for(lambda: len(list(user.cwd.glob("began-*"))) == 3)  # the zygote, the rank and its standby
    user.write("go", "")
    kill_rank(user)
    wait_for(lambda: len(user.events("RankStarted")) == 2)
    (user.cwd / "hold").unlink(missing_ok=True)
    assert client.wait() == 0 and len(list(user.cwd.glob("began-*"))) == 3 and "pid" in client.stdout


def test_an_import_that_reads_the_rank_is_done_again(user):
    library(user, "SEEN = os.environ.get('RANK')")
    client = user.start(*PRELOAD, user.script(FIRST_ROUND_WAITS + "    import threaded; print('rank', threaded.SEEN)"))
    client.expect("waiting")
    standbys(user)
    kill_rank(user)
    assert client.wait() == 0 and "rank 0" in client.stdout and "the import reads RANK" in client.stderr


@pytest.mark.parametrize("ending", ["stop", "agent killed"])
def test_none_is_left_behind(user, ending):
    library(user)
    client = user.start(*PRELOAD, "--max-restarts", "0", user.script("print('agent', os.getppid()); time.sleep(600)"))
    client.expect("agent")
    (pid,) = standbys(user)
    if ending == "stop":
        user.run("stop")
    else:
        os.kill(int(by_rank(client.stdout)[0][0].split()[1]), signal.SIGKILL)
    wait_for(lambda: not alive(pid))


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
@pytest.mark.parametrize("has_context", [0, 1])
def test_none_waits_with_a_context_on_a_gpu(user, has_context):
    driver = f"""
        int cuDeviceGetCount(int *count) {{ *count = 2; return 0; }}
        int cuCtxGetCurrent(void **context) {{ return 0; }}
        int cuDevicePrimaryCtxGetState(int gpu, int *flags, int *active) {{ *active = gpu * {has_context}; return 0; }}
    """
    build = ["cc", "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", "-o", "cuda.so", user.write("cuda.c", driver)]
    subprocess.run(build, cwd=user.cwd, check=True)
    library(user, "import ctypes; ctypes.CDLL('./cuda.so')")
    done = user.run(*PRELOAD, user.script("print('threaded' in sys.modules)"))
    assert ("takes memory on a GPU" in done.stderr, "False" in done.stdout) == (has_context, has_context)


def test_ranks_are_not_forked_from_an_import_that_reads_the_rank(user):
    user.write("site-packages/ranked.py", "import os; SEEN = os.environ.get('RANK')")
    script = user.script("import ranked; print(ranked.SEEN)")
    done = user.run(*ON_PATH, "--preload", "ranked", "--nproc-per-node", "2", script)
    assert by_rank(done.stdout) == {0: ["0"], 1: ["1"]}
