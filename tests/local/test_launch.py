import json
import os
import re
import shutil
import subprocess
import sys

import pytest

from tests.harness import by_rank

TWO_HOSTS = ("--transport", "local", "--hosts", "a:2,b:1")


def dumps(user, *args, arguments=(), **options):
    output = user.run(*args, user.program("dump.py"), *arguments, **options).stdout
    return [json.loads(lines[0]) for _, lines in sorted(by_rank(output).items())]


def test_the_demo_learns_through_a_dead_rank_as_if_nothing_had_happened(user):
    undisturbed = by_rank(user.run("demo", "--env", "DEMO_STEP_TIME=0", "--max-restarts", "0").stdout)
    lines = by_rank(user.run("demo", "--env", "DEMO_STEP_TIME=0").stdout)
    assert "resuming from the checkpoint of step 100" in lines[0] and user.status()["round"] == 1
    assert lines[0][-1] == undisturbed[0][-1]
    assert sorted(lines) == [0, 1, 2, 3]
    assert len({rank[-1] for rank in lines.values()}) == 1
    losses = [float(loss) for loss in re.findall(r"loss=(\S+)", "\n".join(lines[0]))]
    assert losses[-1] < losses[0] / 2


def test_torch_variables_on_uneven_hosts(user):
    ranks = dumps(user, *TWO_HOSTS, env={"RANK": "9", "MLX_RANK": "9"})
    names = ("RANK", "LOCAL_RANK", "LOCAL_WORLD_SIZE", "GROUP_RANK", "WORLD_SIZE", "OMP_NUM_THREADS", "MLX_RANK")
    assert [[rank["env"].get(name) for name in names] for rank in ranks] == [
        ["0", "0", "2", "0", "3", "1", None],
        ["1", "1", "2", "0", "3", "1", None],
        ["2", "0", "1", "1", "3", None, None],
    ]
    assert len({(rank["env"]["MASTER_ADDR"], rank["env"]["MASTER_PORT"]) for rank in ranks}) == 1


def test_arguments_arrive_byte_for_byte(user):
    arguments = ["", "a b", "$HOME $$ `x` '\"", "--hosts", "-h", "--", "é\n\\", os.fsdecode(b"\xff"), "*"]
    assert dumps(user, arguments=arguments)[0]["argv"] == arguments


def test_modules_and_programs(user):
    user.write("package/train.py", "import sys; print(sys.argv[1:])")
    assert user.run("-m", "package.train", "-m", "x").stdout == "[0] ['-m', 'x']\n"
    assert user.run("--backend", "none", "--", "ls", "package").stdout.splitlines()[-1] == "[0] train.py"


def test_modules_in_the_working_directory_cannot_replace_ours(user):
    for name in ("json", "socket", "asyncio"):
        user.write(f"{name}.py", "raise SystemExit('not the real one')")
    assert user.run("echo", "fine").stdout == "[0] fine\n"


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["--hostfile", "absent", "true"], "cannot read the hostfile absent"),
        (["--hostfil", "x", "true"], "Did you mean --hostfile"),
        (["--nproc", "2", "true"], "unknown option --nproc"),
        (["--nproc-per-node", "0", "true"], "--nproc-per-node: expected"),
        (["--hosts", "", "true"], "--hosts: it is empty"),
        (["--env", "UNSET_HERE", "true"], "UNSET_HERE is not set"),
        (["--env", "RANK=1", "true"], "sets RANK"),
        (["--hosts", "a", "--nnodes", "2", "true"], "only 1 host"),
        (["--no-tui"], "nothing to run"),
        (["hosts", "absent.txt"], "cannot read the hostfile"),
        (["status"], "there are no runs"),
    ],
)
def test_bad_input_starts_nothing(user, args, message):
    assert message in user.refused(*args)
    assert not user.runs.exists()


def test_missing_things_are_reported_for_all_hosts_at_once(user):
    hosts = ("--transport", "local", "--hosts", "n[1-3]")
    assert "n[1-3]: there is no script absent.py" in user.refused(*hosts, "absent.py")
    message = user.refused(*hosts, "--python", "/absent/python", "--cwd", "/absent", "x.py")
    assert "n[1-3]: there is no interpreter /absent/python" in message and "no directory /absent" in message
    assert "chmod +x" in user.refused("./" + user.write("run.sh", "true"))
    assert "port=22" in user.refused("--transport", "local", "--hosts", "a:22", "true") or os.cpu_count() >= 22


def test_job_files_are_found_and_flags_win(user):
    user.write("clusterdash.yaml", "command: dump.py from-file\nnproc-per-node: 3\nenv: {A: file, B: file}")
    user.program("dump.py")
    done = user.run("--nproc-per-node", "1", "--env", "B=flag")
    (rank,) = [json.loads(lines[0]) for lines in by_rank(done.stdout).values()]
    assert (rank["argv"], rank["env"]["A"], rank["env"]["B"]) == (["from-file"], "file", "flag")
    assert "using clusterdash.yaml" in done.stderr


def test_hosts_shows_how_a_file_was_read(user):
    user.write("cluster", "me@a slots=2 port=2201\nb\n")
    assert user.json("hosts", "cluster", "--json") == [
        {"host": "a", "user": "me", "port": 2201, "slots": 2},
        {"host": "b", "user": None, "port": None, "slots": None},
    ]
    assert "a rank for each GPU" in user.run("hosts", "cluster").stdout


def test_a_dry_run_is_a_script_that_runs(user):
    args = ("--dry-run", "--hosts", "a:1,b:2", "--include", "b:1@a", user.program("dump.py"), "x 'y'", "\x1b[2J")
    script = user.run(*args).stdout
    assert "\x1b" not in script and not user.runs.exists()
    rank = json.loads(user.shell("sh", user.write("plan.sh", script), "1").stdout)
    assert rank["argv"] == ["x 'y'", "\x1b[2J"]
    assert (rank["env"]["MASTER_ADDR"], rank["env"]["CUDA_VISIBLE_DEVICES"]) == ("<address of a>", "1")
    assert [rank["host"] for rank in user.json("--json", *args)["ranks"]] == ["a", "b"]


def test_secrets_reach_ranks_but_no_file_preview_or_command_line(user):
    script = user.script("""
        assert (os.environ["PLAIN"], os.environ["HF_TOKEN"], sys.argv[2]) == ("hush" + "1", "hush" + "2", "hush" + "3")
        print(subprocess.check_output(["ps", "-ww", "-o", "args=", "-p", str(os.getppid())], text=True))
    """)
    args = (
        "--env",
        "PLAIN",
        "--env",
        "HF_TOKEN=hush2",
        script,
        "--api-key",
        "hush3",
        "db://me:hush4@x",
        "A=1 MY_KEY=hush6 t --password hush7",
    )
    env = {"PLAIN": "hush1", "MLFLOW_TRACKING_PASSWORD": "hush5"}
    shown = [user.run(*flags, *args, env=env).stdout for flags in ((), ["--dry-run"], ["--dry-run", "--json"])]
    stored = [path.read_text(errors="replace") for path in user.runs.rglob("*") if path.is_file()]
    assert "clusterdash-agent" in shown[0]
    assert "hush" not in "".join(shown + stored)
    assert all(path.stat().st_mode & 0o077 == 0 for path in user.runs.iterdir())


def test_headless_mode_never_imports_textual(user):
    code = "from clusterdash.cli.main import main\ntry: main()\nfinally: print(*__import__('sys').modules)"
    for args in (["--no-tui", "true"], ["ls"], ["logs"], ["--help"]):
        modules = user.shell(sys.executable, "-c", code, *args).stdout.split()
        assert "clusterdash.cli.main" in modules
        assert not {"textual", "rich", "asyncio", "yaml", "paramiko"} & set(modules)


def test_help_fits_one_screen(user):
    lines = user.run("--help").stdout.splitlines()
    assert len(lines) <= 23 and max(map(len, lines)) <= 80
    assert "--ssh-option" in user.run("--help-all").stdout


@pytest.mark.skipif(not shutil.which("cc") or sys.platform != "linux", reason="builds a stand-in for NVML")
def test_a_host_without_a_count_gets_a_rank_a_gpu(user):
    source = os.path.join(os.path.dirname(__file__), "..", "programs", "nvml_stand_in.c")
    subprocess.run(["cc", "-shared", "-fPIC", "-o", user.cwd / "libnvidia-ml.so.1", source], check=True)
    env = {"LD_LIBRARY_PATH": str(user.cwd), "STAND_IN_GPUS": "3"}
    assert len(dumps(user, env=env)) == 3
    assert len(dumps(user, env={**env, "CUDA_VISIBLE_DEVICES": "0,2"})) == 2
    assert [rank["env"]["CUDA_VISIBLE_DEVICES"] for rank in dumps(user, "--exclude", "localhost:1", env=env)] == [
        "0,2"
    ] * 2


def test_slips_get_a_hint_and_start_nothing(user):
    assert "Did you mean --nproc-per-node?" in user.refused("--nproc", "2", "x.py")
    assert "Did you mean status?" in user.refused("stauts")
    assert "none is needed" in user.refused("run", "x.py")
    assert not list(user.runs.glob("*"))


def test_a_deleted_directory_and_a_full_stdout_are_explained(user):
    gone = user.shell("sh", "-c", 'mkdir gone; cd gone; rmdir ../gone; "$@"', "sh", *user.command, "true", status=2)
    assert "has been deleted" in gone.stderr
    if os.path.exists("/dev/full"):
        full = user.shell("sh", "-c", '"$@" >/dev/full', "sh", *user.command, "--help", status=1)
        assert full.stderr == "clusterdash: No space left on device\n"
