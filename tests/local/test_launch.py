import json
import os
import re
import sys

import pytest

from clusterdash.cli.commands import COMMANDS, command_help, main_help
from tests.gpus import StandIn
from tests.harness import by_rank

TWO_HOSTS = ("--transport", "local", "--hosts", "a:2,b:1")
THREE_HOSTS = ("--transport", "local", "--hosts", "n[1-3]")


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


def test_a_module_runs_with_its_own_arguments(user):
    user.write("package/train.py", "import sys; print(sys.argv[1:])")
    assert user.run("-m", "package.train", "-m", "x").stdout == "[0] ['-m', 'x']\n"


def test_any_program_runs_after_two_dashes(user):
    user.write("package/train.py", "")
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


def test_a_missing_script_is_reported_for_all_hosts_at_once(user):
    assert "n[1-3]: there is no script absent.py" in user.refused(*THREE_HOSTS, "absent.py")


def test_several_missing_things_are_reported_together(user):
    message = user.refused(*THREE_HOSTS, "--python", "/absent/python", "--cwd", "/absent", "x.py")
    assert "n[1-3]: there is no interpreter /absent/python" in message and "no directory /absent" in message


def test_a_program_that_is_not_executable_gets_a_hint(user):
    assert "chmod +x" in user.refused("./" + user.write("run.sh", "true"))


def test_a_count_that_looks_like_a_port_gets_a_hint(user):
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


def test_a_dry_run_as_json_lists_the_ranks(user):
    args = ("--dry-run", "--hosts", "a:1,b:2", "--include", "b:1@a", user.program("dump.py"), "x 'y'", "\x1b[2J")
    assert [rank["host"] for rank in user.json("--json", *args)["ranks"]] == ["a", "b"]


SECRET_OPTIONS = ("--env", "PLAIN", "--env", "HF_TOKEN=hush2")
SECRET_ARGUMENTS = ("--api-key", "hush3", "db://me:hush4@x", "A=1 MY_KEY=hush6 t --password hush7")
SECRET_ENV = {"PLAIN": "hush1", "MLFLOW_TRACKING_PASSWORD": "hush5"}


@pytest.fixture(scope="module")
def run_with_secrets(new_user):
    """Its user, and what the rank printed: whether it got the secrets, and its agent's command line."""
    user = new_user()
    script = user.script("""
        print((os.environ["PLAIN"], os.environ["HF_TOKEN"], sys.argv[2]) == ("hush" + "1", "hush" + "2", "hush" + "3"))
        print(subprocess.check_output(["ps", "-ww", "-o", "args=", "-p", str(os.getppid())], text=True))
    """)
    return user, user.run(*SECRET_OPTIONS, script, *SECRET_ARGUMENTS, env=SECRET_ENV).stdout


def test_secrets_reach_the_ranks(run_with_secrets):
    _, printed = run_with_secrets
    assert by_rank(printed)[0][0] == "True"


def test_no_secret_is_on_the_agents_command_line(run_with_secrets):
    _, printed = run_with_secrets
    assert "clusterdash-agent" in printed and "hush" not in printed


def test_no_secret_is_in_a_runs_files(run_with_secrets):
    user, _ = run_with_secrets
    assert not [path for path in user.runs.rglob("*") if path.is_file() and b"hush" in path.read_bytes()]


def test_a_runs_directory_is_private(run_with_secrets):
    user, _ = run_with_secrets
    assert [path.stat().st_mode & 0o077 for path in user.runs.iterdir()] == [0]


@pytest.mark.parametrize("flags", ["--dry-run", "--dry-run --json"])
def test_no_secret_is_in_a_preview(user, flags):
    args = (*flags.split(), *SECRET_OPTIONS, user.script(""), *SECRET_ARGUMENTS)
    assert "hush" not in user.run(*args, env=SECRET_ENV).stdout


def test_headless_mode_never_imports_textual(user):
    code = "from clusterdash.cli.main import main\ntry: main()\nfinally: print(*__import__('sys').modules)"
    for args in (["--no-tui", "true"], ["ls"], ["logs"], ["--help"]):
        modules = user.shell(sys.executable, "-c", code, *args).stdout.split()
        assert "clusterdash.cli.main" in modules
        assert not {"textual", "rich", "asyncio", "yaml", "paramiko"} & set(modules)


def test_help_fits_one_screen(user):
    lines = user.run("--help").stdout.splitlines()
    assert len(lines) <= 23 and max(map(len, lines)) <= 80


@pytest.mark.parametrize("name", COMMANDS)
def test_a_subcommands_help_fits_one_screen(name):
    lines = command_help(name).splitlines()
    assert len(lines) <= 23 and max(map(len, lines)) <= 80


def test_no_line_of_the_whole_help_is_wrapped_by_the_terminal():
    assert max(map(len, main_help(everything=True).splitlines())) <= 80


def test_our_option_after_the_script_is_pointed_out(user):
    assert "--hosts comes after the script" in user.run(user.script("pass"), "--hosts", "a,b").stderr


def test_help_all_has_the_rarer_options(user):
    assert "--ssh-option" in user.run("--help-all").stdout


@pytest.fixture(scope="module")
def three_gpus(tmp_path_factory):
    """The variables that make this machine seem to have them."""
    return StandIn(tmp_path_factory.mktemp("nvml"), 3).env


def test_a_host_without_a_count_gets_a_rank_a_gpu(user, three_gpus):
    assert len(dumps(user, env=three_gpus)) == 3


def test_only_visible_gpus_get_a_rank(user, three_gpus):
    assert len(dumps(user, env={**three_gpus, "CUDA_VISIBLE_DEVICES": "0,2"})) == 2


def test_an_excluded_gpu_is_hidden_from_the_ranks(user, three_gpus):
    ranks = dumps(user, "--exclude", "localhost:1", env=three_gpus)
    assert [rank["env"]["CUDA_VISIBLE_DEVICES"] for rank in ranks] == ["0,2"] * 2


@pytest.mark.parametrize(
    ("line", "hint"),
    [
        ("--nproc 2 x.py", "Did you mean --nproc-per-node?"),
        ("stauts", "Did you mean status?"),
        ("ps", "Did you mean ls?"),
        ("kill 12345", "clusterdash -- kill"),
        ("run x.py", "none is needed"),
    ],
)
def test_slips_get_a_hint_and_start_nothing(user, line, hint):
    assert hint in user.refused(*line.split())
    assert not list(user.runs.glob("*"))


def test_a_deleted_directory_is_explained(user):
    gone = user.shell("sh", "-c", 'mkdir gone; cd gone; rmdir ../gone; "$@"', "sh", *user.command, "true", status=2)
    assert "has been deleted" in gone.stderr


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_full_stdout_is_explained(user):
    full = user.shell("sh", "-c", '"$@" >/dev/full', "sh", *user.command, "--help", status=1)
    assert full.stderr == "clusterdash: No space left on device\n"


@pytest.mark.parametrize(
    ("words", "ours"),
    [("--partition gpu", "--slurm-arg=--partition="), ("--volume a:b", "--mount"), ("--transport docker", "--image")],
)
def test_another_tools_word_is_pointed_to_ours(user, words, ours):
    assert ours in user.refused(*words.split(), "true")


def test_ls_does_not_wrap_on_a_narrow_terminal(user):
    user.run("--transport", "local", "--hosts", "a-host-with-a-long-name-[1-2]", "--name", "a-long-name", "true")
    terminal = user.terminal("ls", size=(80, 24))
    assert terminal.wait() == 0 and len(terminal.text.strip().splitlines()) == 2


def test_input_for_a_rank_that_does_not_exist_is_refused(user):
    assert "--stdin names no rank" in user.refused("--stdin", "5", "true")
