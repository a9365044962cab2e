"""--sync on a host that shares the user's directory, and the record of a run's commit."""

import time

import pytest

from tests.harness import wait_for

WAITS = """
    print("saw", open("config.yaml").read(), flush=True)
    while not os.path.exists(sys.argv[1]):
        time.sleep(0.02)
    print("then", open("config.yaml").read())
"""


def commit_all(user):
    identity = "-c", "user.name=A", "-c", "user.email=a@example.com"
    for words in (["init"], ["add", "."], ["commit", "-m", "first"]):
        user.shell("git", *identity, *words)
    return user.shell("git", "rev-parse", "HEAD").stdout.strip()


def test_two_runs_keep_their_own_code_and_leave_nothing_behind(user):
    clients = []
    for setting in "12":
        user.write("config.yaml", setting)
        clients.append(user.start("--sync", user.script(WAITS), "go"))
        clients[-1].expect(f"saw {setting}")
    user.write("config.yaml", "3")
    user.write("go", "")
    assert [(client.wait(), client.stdout.split()[-1]) for client in clients] == [(0, "1"), (0, "2")]
    wait_for(lambda: not list(user.cwd.parent.glob(".clusterdash-*")))


def test_outputs_show_in_the_users_directory_while_the_job_runs(user):
    user.write("lib/model.py", "")
    user.run("--detach", "--sync", user.script("os.mkdir('lib/out'); open('lib/out/a', 'w'); time.sleep(600)"))
    wait_for((user.cwd / "lib/out/a").exists)


def test_paths_beside_the_directory_still_work(user):
    (user.cwd.parent / "data").write_text("words")
    assert "words" in user.run("--sync", "cat", "../data").stdout


def test_the_users_directory_on_pythonpath_means_the_runs_own(user):
    user.write("src/model.py", "")
    script = user.script("import model; assert os.path.samefile(model.__file__, 'src/model.py')")
    user.run("--sync", "--env", f"PYTHONPATH={user.cwd}/src", script)


def test_what_a_killed_agent_left_is_put_away_by_the_next_run(user):
    user.run(
        "--sync", user.script("open('model', 'w').close(); os.kill(os.getppid(), 9); time.sleep(600)"), status=None
    )
    user.run("--sync", "cat", "model")
    wait_for(lambda: not list(user.cwd.parent.glob(".clusterdash-*")))


def test_pull_finds_what_was_saved_just_before_the_agent_was_killed(user, tmp_path):
    user.run("--sync", user.script("open('model', 'w').close(); os.kill(os.getppid(), 9)"), status=None)
    user.run("pull", "--to", str(tmp_path / "fetched"))
    assert (tmp_path / "fetched/model").exists()


def test_pull_finds_what_the_run_wrote_in_a_large_folder(user, tmp_path):
    user.write(".gitignore", "out")
    for number in range(2001):
        user.write(f"out/{number}", "")
    script = "open('out/samples.json', 'w'); open('out/7', 'w').write('new'); shutil.copy2('out/1', 'out/best')"
    user.run("--sync", user.script(f"import shutil; {script}"))
    time.sleep(0.05)  # a file's time is coarse
    user.write("out/later", "")
    user.run("pull", "--to", str(tmp_path / "fetched"))
    assert sorted(path.name for path in (tmp_path / "fetched/out").iterdir()) == ["7", "best", "samples.json"]


@pytest.mark.parametrize("named", [[], ["out"]])
def test_pull_finds_what_the_run_wrote_through_a_link(user, tmp_path, named):
    (tmp_path / "scratch").mkdir()
    (user.cwd / "out").symlink_to(tmp_path / "scratch")
    user.run("--sync", "touch", "out/model")
    user.run("pull", *named, "--to", str(tmp_path / "fetched"))
    assert (tmp_path / "fetched/out/model").exists()


def test_pull_leaves_out_a_later_runs_files_after_an_agent_was_killed(user, tmp_path):
    began = time.monotonic()
    user.run("--sync", "--name", "first", user.script("open('model', 'w'); os.kill(os.getppid(), 9)"), status=None)
    time.sleep(time.monotonic() - began)  # its end is known only to within the time that its start took
    user.run("--sync", "touch", "later")
    user.run("pull", "first", "--to", str(tmp_path / "fetched"))
    assert [path.name for path in (tmp_path / "fetched").iterdir()] == ["model"]


def test_clean_frees_the_code_that_no_run_needs(user):
    for text in ("old", "new"):
        user.write("notes", text)
        user.run("--sync", "true")
    user.run("clean", "--keep", "1", "--yes")
    assert {path.read_text() for path in (user.runs / ".code").iterdir()} - {""} == {"new"}


def test_a_run_records_its_commit_and_whether_the_tree_was_changed(user):
    script = user.script("time.sleep(600)")
    commit = commit_all(user)
    user.run("--detach", script)
    assert wait_for(lambda: user.status()["git"]) == {"commit": commit, "changed": False}
    user.script("pass")
    user.run("--sync", script)
    for command in ("status", "report"):
        assert f"{commit[:12]}, with uncommitted changes" in user.run(command).stdout


def test_pull_says_why_a_run_without_sync_has_nothing(user):
    user.run("true")
    assert "without --sync" in user.refused("pull")
