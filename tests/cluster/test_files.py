"""--sync on hosts that share no disk: each run's code, checkpoints from host to host, and pull."""

import os
import re
import tempfile
from pathlib import Path

import pytest

from tests.harness import by_rank, wait_for
from tests.lab import FRAMEWORK_PYTHON

TWO = "--sync", "--hosts", "node1,node2"
RESTARTS = "--max-restarts", "2", "--grace", "0.1"
SHOWS_SETTING = """
    print("saw", open("config.yaml").read(), sorted(os.listdir("out")) if os.path.isdir("out") else [])
    os.makedirs("out", exist_ok=True)
    open(f"out/{sys.argv[1]}", "w").close()
    print("written")
    time.sleep(float(sys.argv[2]))
"""
# As trainers do: rank 0 saves the model, and each rank a file of its own. Older checkpoints are deleted.
SAVES = """
    import shutil
    step = int(os.environ["TORCHELASTIC_RESTART_COUNT"])
    found = [os.path.join(folder, name) for folder, _, names in os.walk("out") for name in names]
    print("found", sorted((path, open(path).read()) for path in found))
    shutil.rmtree(f"out/checkpoint-{step - 1}", ignore_errors=True) if RANK == 0 else None
    os.makedirs(f"out/checkpoint-{step}", exist_ok=True)
    for name in [f"checkpoint-{step}/rng-{RANK}", *[f"checkpoint-{step}/model", "latest"] * (RANK == 0)]:
        open(f"out/{name}", "w").write(str(step))
    open("out/log", "w").write("rank" + "!" * RANK)
    print("saved")
    time.sleep(600 if step < 2 else 0)
"""


@pytest.fixture
def lab(class_lab):
    return class_lab


@pytest.fixture
def user(lab):
    """Works in the login host's own /tmp, which the others cannot see."""
    with lab.login() as someone, tempfile.TemporaryDirectory(dir="/tmp", prefix="my project ") as directory:
        someone.cwd = Path(directory)
        yield someone


def home(user, host):
    return Path(user.status()["files"][host])


def kill_last_rank(user, lab):
    last = user.status()["ranks"][-1]
    lab("on", last["host"], "kill", "-9", str(last["pid"]))


def seen(output, word="saw"):
    return {rank: [line for line in lines if line.startswith(word)] for rank, lines in by_rank(output).items()}


class TestCode:
    def test_a_variant_runs_beside_a_job_and_costs_only_its_changes(self, user, lab):
        user.write("config.yaml", "1")
        first = user.start(*TWO, *RESTARTS, "--name", "first", user.script(SHOWS_SETTING), "a", "600")
        first.expect("written", 2)
        user.write("config.yaml", "2")
        second = user.run(*TWO, "job.py", "b", "0")
        assert seen(second.stdout) == {0: ["saw 2 ['a']"], 1: ["saw 2 ['a']"]} and "1 of 2 files" in second.stderr
        lab("on", "node2", "kill", "-9", str(user.status("first")["ranks"][-1]["pid"]))
        first.expect("saw 1 ['a', 'b']", 2)
        copy = home(user, "node1")
        wait_for(lambda: not any(path.is_dir() for path in copy.parent.glob(copy.name + ".*")))
        user.run("stop", "first")

    def test_a_host_that_shares_the_directory_restarts_with_the_same_files_as_the_others(self, user, lab):
        user.write("config.yaml", "1")
        client = user.start("--sync", "--hosts", "localhost,node2", *RESTARTS, user.script(SHOWS_SETTING), "a", "600")
        client.expect("written", 2)
        user.write("config.yaml", "2")
        kill_last_rank(user, lab)
        client.expect("saw 1 ['a']", 2)
        user.run("stop")
        assert sorted(os.listdir(user.cwd)) == ["config.yaml", "job.py", "out"]

    def test_a_host_that_joins_under_a_new_engine_gets_the_code_of_the_launch(self, user):
        user.run("--detach", *TWO, "--nnodes", "2:3", user.script("print('first'); time.sleep(600)"))
        user.script("print('second'); time.sleep(600)")
        user.kill_engine()
        user.run("scale", "--add", "node3")
        viewer = user.start("attach")
        viewer.expect("first", 5)
        user.run("stop")

    def test_code_that_a_job_has_rewritten_is_not_the_next_runs(self, user):
        user.write("config.yaml", "mine")
        script = user.script("print('saw', open('config.yaml').read()); open('config.yaml', 'w').write('the job')")
        user.run(*TWO, script)
        assert seen(user.run(*TWO, script).stdout) == {0: ["saw mine"], 1: ["saw mine"]}
        assert (home(user, "node2") / "config.yaml.previous").read_text() == "the job"

    def test_a_failure_on_a_file_that_was_left_out_says_how_to_send_it(self, user):
        user.write(".gitignore", "data/\n")
        user.write("data/words", "")
        failed = user.run(*TWO, user.script("open('data/words')"), status=1)
        assert "Add --sync-include data" in failed.stderr
        user.run(*TWO, "--sync-include", "data", "job.py")

    def test_a_file_that_was_left_out_costs_one_restart_and_its_folder_is_suggested(self, user):
        user.write(".gitignore", "*.bin\n")
        for name in ("prepare.py", "train.bin", "val.bin"):
            user.write(f"data/{name}", "")
        failed = user.run(*TWO, "--max-restarts", "3", user.script("open('data/train.bin')"), status=1)
        assert "Add --sync-include data," in failed.stderr and user.status()["restarts"] == 1

    def test_a_link_that_leads_out_is_named(self, user):
        (user.cwd / "data").symlink_to("../elsewhere")
        assert "what they lead to is not sent: data" in user.run(*TWO, "true").stderr


class TestCheckpoints:
    def test_a_stock_trainer_resumes_on_hosts_that_cannot_log_in_to_each_other(self, user, lab):
        for host in ("node1", "node2"):
            (lab.home(host) / ".ssh/id_ed25519").unlink()
        client = user.start(*TWO, *RESTARTS, "--env", "ACCELERATE_USE_CPU=1", user.program("hf_trainer.py"))
        client.expect("standing still", 2, timeout=150)
        kill_last_rank(user, lab)
        assert client.wait(150) == 0, client.stderr
        assert client.stdout.count("started at 4 with 2") == 2 and "Didn't find an RNG file" not in client.stderr
        assert len(set(re.findall(r"ended at 8 with weights (\w+)", client.stdout))) == 1
        assert (home(user, "node1") / "out/checkpoint-4/rng_state_1.pth").exists()

    def test_each_restart_sees_what_it_would_on_a_shared_disk_but_no_differing_file_is_overwritten(self, user, lab):
        client = user.start(*TWO, *RESTARTS, user.script(SAVES))
        for times in (2, 4):
            client.expect("saved", times)
            kill_last_rank(user, lab)
        assert client.wait() == 0, client.stderr
        for rank, lines in seen(client.stdout, "found").items():
            expected = {f"out/checkpoint-1/{name}": "1" for name in ("model", "rng-0", "rng-1")}
            expected |= {"out/latest": "1", "out/log": "rank" + "!" * rank}
            assert lines[-1] == f"found {sorted(expected.items())}"

    def test_the_next_run_finds_the_last_ones_checkpoint_on_every_host(self, user):
        user.run(*TWO, user.script("RANK or open('model', 'w').write('weights')"))
        assert user.run(*TWO, "cat", "model").stdout.count("weights") == 2

    def test_a_checkpoint_that_was_sent_with_the_code_gives_way_to_a_newer_one(self, user):
        user.write("model.pt", "old")
        user.run(*TWO, user.script("RANK or open('model.pt', 'w').write('newer')"))
        assert user.run(*TWO, "cat", "model.pt").stdout.count("newer") == 2

    def test_a_run_beside_another_shares_a_checkpoint_that_was_sent_with_its_code(self, user):
        user.write("last.pt", "0")
        user.start(*TWO, "--name", "first", user.script("print('up'); time.sleep(600)")).expect("up", 2)
        script = user.script("""
            step = int(os.environ["TORCHELASTIC_RESTART_COUNT"])
            if RANK == 0 and step < 2:
                open("last.pt", "w").write(str(step + 1))
                sys.exit(1)
            print("saw", open("last.pt").read()) if step == 2 else time.sleep(600)
        """)
        assert seen(user.run(*TWO, *RESTARTS, script).stdout) == {0: ["saw 2"], 1: ["saw 2"]}
        assert {(home(user, host) / "last.pt").read_text() for host in ("node1", "node2")} == {"0"}
        user.run("stop", "first")

    def test_checkpoints_of_one_size_that_differ_between_the_hosts_are_named(self, user):
        user.run(*TWO, user.script("open('same.pt', 'w').write('1'); open('last.pt', 'w').write(str(RANK))"))
        assert "each keeps its own: last.pt. " in user.run(*TWO, "true").stderr

    def test_a_checkpoint_of_the_users_that_is_in_the_way_of_a_copy_is_named(self, user):
        user.write(".gitignore", "*.pt")
        user.write("last.pt", "1")
        user.run(*TWO, user.script("RANK or open('last.pt', 'w').write('2')"))
        assert "each keeps its own: last.pt" in user.run("--sync", "--hosts", "node1,localhost", "true").stderr

    @pytest.mark.parametrize(("name", "status"), [("last.pt", 0), ("state", 1)])
    def test_from_a_large_folder_of_the_users_a_restart_gets_checkpoints_or_says_why_not(self, user, name, status):
        user.write(".gitignore", "out/")
        for number in range(2001):
            user.write(f"out/{number}", "")
        script = user.script("""
            if os.environ["TORCHELASTIC_RESTART_COUNT"] == "0":
                time.sleep(600) if RANK else (open(sys.argv[1], "w"), sys.exit(1))
            open(sys.argv[1])
        """)
        done = user.run("--sync", "--hosts", "localhost,node2", *RESTARTS, script, f"out/{name}", status=status)
        assert user.status()["restarts"] == 1 and ("cause: no shared disk" in done.stderr) == bool(status)

    def test_a_checkpoint_outside_the_directory_ends_the_run_with_the_reason(self, user):
        script = user.script("""
            if os.environ["TORCHELASTIC_RESTART_COUNT"] == "0":
                RANK or (open("/tmp/model", "w"), sys.exit(1))
            else:
                open("/tmp/model")
            time.sleep(600)
        """)
        failed = user.run(*TWO, *RESTARTS, script, status=1)
        assert "cause: no shared disk" in failed.stderr and user.status()["restarts"] == 1

    def test_without_sync_the_first_restart_says_what_to_set(self, user):
        script = "import os, time; os.environ['RANK'] == '0' and (open('a.pt', 'w'), time.sleep(600)); open('a.pt')"
        launch = "--hosts", "node1,node2", "--cwd", "/tmp", *RESTARTS, "python", "-c", script
        assert "or launch with --sync" in user.run(*launch, status=1).stderr and user.status()["restarts"] == 1


class TestPull:
    @pytest.fixture
    def finished(self, user):
        user.run(*TWO, user.script("open('earlier', 'w')"))
        script = user.script("""
            os.makedirs("out", exist_ok=True)
            open(f"out/rank-{RANK}", "w").write("theirs")
            RANK or os.symlink("rank-0", "out/latest")
        """)
        return user.run(*TWO, script)

    def test_the_last_line_and_status_say_where_the_files_are(self, user, finished):
        assert str(home(user, "node1")) in finished.stderr.splitlines()[-1]
        assert "clusterdash pull" in user.run("status").stdout

    def test_it_fetches_what_the_run_wrote_on_any_host(self, user, finished):
        user.run("pull")
        assert sorted(os.listdir(user.cwd)) == ["job.py", "out"]
        assert {path.read_text() for path in (user.cwd / "out").iterdir()} == {"theirs"}
        assert sorted(os.listdir(user.cwd / "out")) == ["latest", "rank-0", "rank-1"]

    def test_of_a_run_beside_another_it_fetches_no_older_outputs(self, user):
        user.run(*TWO, "touch", "earlier")
        script = user.script("print('up'); time.sleep(600)")
        user.start(*TWO, "--name", "first", script).expect("up", 2)
        user.run(*TWO, "--name", "second", "touch", "-d", "2020-01-01", "unpacked")
        user.run("pull", "first")
        assert sorted(os.listdir(user.cwd)) == ["job.py", "unpacked"]
        user.run("stop", "first")

    def test_it_fetches_only_the_paths_named(self, user, finished):
        user.run("pull", "earlier")
        assert sorted(os.listdir(user.cwd)) == ["earlier", "job.py"]
        assert "has no file at absent" in user.refused("pull", "absent")
        assert "outside" in user.refused("pull", "../x")

    def test_it_asks_before_replacing_a_file_that_differs(self, user, finished):
        user.write("out/rank-0", "mine!!")
        assert "add --yes" in user.run("pull", status=1).stderr and (user.cwd / "out/rank-0").read_text() == "mine!!"
        terminal = user.terminal("pull")
        terminal.expect("[y/N]")
        terminal.type("y\n")
        assert terminal.wait() == 0 and (user.cwd / "out/rank-0").read_text() == "theirs"

    def test_it_says_when_the_runs_version_is_the_newer(self, user, finished):
        os.utime(user.cwd / user.write("out/rank-0", "mine!!"), (1, 1))
        assert "the run has newer versions" in user.run("pull", status=1).stderr

    def test_it_writes_through_no_link(self, user, finished, tmp_path):
        (user.cwd / "out").symlink_to(tmp_path)
        (home(user, "node1") / "away").symlink_to("/etc")
        user.run("pull", ".", status=1)
        assert not os.listdir(tmp_path) and not (user.cwd / "away").is_symlink()

    def test_it_goes_on_after_a_break_and_leaves_no_half_file(self, user):
        user.run(*TWO, user.script("RANK or open('model', 'wb').write(os.urandom(5 << 20))"))
        broken = user.shell("prlimit", f"--fsize={3 << 20}", *user.command, "pull", status=1)
        assert "Traceback" not in broken.stderr and not (user.cwd / "model").exists()
        assert "of which 3.0 MiB is here" in user.run("pull").stderr
        assert (user.cwd / "model").read_bytes() == (home(user, "node1") / "model").read_bytes()
        assert sorted(os.listdir(user.cwd)) == ["job.py", "model"]

    def test_it_finds_what_a_read_only_directory_could_not_take(self, user, tmp_path):
        script = user.script("open('model', 'w').write('weights')")
        read_only = "unshare", "-m", "sh", "-c", 'mount --bind -o ro . "$PWD" && cd "$PWD" && exec "$@"', "sh"
        last_line = user.shell(*read_only, *user.command, "--sync", script).stderr.splitlines()[-1]
        user.shell(*read_only, *user.command, "pull", "--to", str(tmp_path / "fetched"))
        assert os.listdir(tmp_path / "fetched") == ["model"]
        (place,) = user.status()["files"].values()
        assert place in last_line and Path(place, "model").exists()

    def test_it_works_during_a_run(self, user):
        user.run("--detach", *TWO, user.script("open('model', 'w').close(); time.sleep(600)"))
        wait_for((home(user, "node1") / "model").exists)
        user.run("pull")
        assert (user.cwd / "model").exists() and user.status()["state"] == "running"
        user.run("stop")


def test_a_ranks_worker_imports_an_editable_install_from_the_runs_own_code(user):
    user.write("pyproject.toml", "[project]\nname = 'model'\nversion = '0'\n[tool.setuptools]\npackages = ['model']")
    user.write("model/__init__.py", "")
    env = user.cwd.parent / "env"
    user.shell(FRAMEWORK_PYTHON, "-m", "venv", "--without-pip", env)
    user.shell(FRAMEWORK_PYTHON, "-m", "pip", "install", "--no-index", "--no-build-isolation", "--prefix", env, "-e.")
    script = """
        import model, multiprocessing
        def where(): return model.__file__
        if __name__ == "__main__":
            with multiprocessing.Pool(1) as pool:
                assert os.path.samefile(pool.apply(where), "model/__init__.py")
    """
    user.run("--sync", "--python", f"{env}/bin/python", user.script(script, "tools/train.py"))


class TestWithTwoVersions:
    def test_from_compares_contents_even_if_size_and_time_agree(self, user):
        user.run(*TWO, "sh", "-c", "echo $RANK > same.pt; touch -d 2020-01-01 same.pt")
        user.run("pull", "same.pt")
        user.run("pull", "same.pt", "--yes", "--from", "node2")
        assert (user.cwd / "same.pt").read_text() == "1\n"

    def test_an_older_copy_does_not_replace_what_was_pulled(self, lab, user):
        user.write(".gitignore", "*.pt")
        for version in ("old", "new"):  # the second launch copies the first one's file to node2
            user.run(*TWO, "--connect-timeout", "3", "sh", "-c", f"[ $RANK = 1 ] || echo {version} > model.pt")
        user.run("pull")
        lab("crash", "node1")
        assert "only an older copy" in user.run("pull", "--yes", "model.pt", status=1).stderr
        assert (user.cwd / "model.pt").read_text() == "new\n"
