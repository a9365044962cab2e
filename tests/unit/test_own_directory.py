"""A run's own directory beside the user's: what the job does there ends up as it would in the user's."""

import json
import os
import re
import shutil
import subprocess
import zlib
from importlib.machinery import PathFinder
from pathlib import Path

import pytest

from clusterdash.agent.files import records
from clusterdash.agent.files.own_directory import OwnDirectory
from clusterdash.agent.files.workplace import Workplace
from clusterdash.errors import HostError
from clusterdash.job.model import Job
from clusterdash.runs import code
from clusterdash.system.disk import directory_identity


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    write(tmp_path / "project", {".gitignore": "out/\n", "train.py": "code", "count": "1", "out/a/model": "old"})
    return tmp_path / "project"


@pytest.fixture
def launch(home, tmp_path):
    started = []

    def start(parent_is_shared=True):
        (run := tmp_path / f"runs/{len(started)}").mkdir(parents=True)
        code.capture(Job([], [], "", str(home), sync=True), str(run))
        manifest = code.manifest(str(run))
        order = {
            **manifest._asdict(),
            "run": run.name,
            "key": f"{len(started):016}",
            "parent_identity": directory_identity(str(tmp_path)) * parent_is_shared,
            "installs": False,
            "may_install": False,
            "data": zlib.compress(json.dumps(manifest._asdict()).encode()),
        }
        started.append(place := Workplace(order, run.name))
        directory = place.plan()["directory"]
        place.finish()
        return place, home / directory

    yield start
    for place in started:
        place.leave()


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def read(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != ".gitignore")
    return {str(path.relative_to(folder)): path.read_text() for path in files}


def replace_by_renaming(folder):
    write(folder, {"out/draft": "new"})
    os.replace(folder / "out/draft", folder / "out/a/model")


def start_afresh(folder):
    shutil.rmtree(folder / "out")
    write(folder, {"out/b/model": "new"})


def swap_file_and_folder(folder):
    (folder / "out/a/model").unlink()
    write(folder, {"out/a/model/part": "new"})


def swap_folder_and_file(folder):
    shutil.rmtree(folder / "out/a")
    write(folder, {"out/a": "new"})


@pytest.mark.parametrize("passes", [0, 1])
@pytest.mark.parametrize(
    "job",
    [
        lambda folder: write(folder, {"out/a/model": "new", "logs/deep/one": "new"}),
        lambda folder: write(folder, {"count": "2", "train.py": "generated"}),
        lambda folder: os.rename(folder / "out/a", folder / "out/b"),
        lambda folder: os.symlink(folder / "out/a/model", folder / "best"),
        lambda folder: os.unlink(folder / "count"),
        replace_by_renaming,
        start_afresh,
        swap_file_and_folder,
        swap_folder_and_file,
    ],
)
def test_a_job_leaves_the_users_directory_as_if_it_had_run_there(home, launch, tmp_path, job, passes):
    job(plain := shutil.copytree(home, tmp_path / "plain"))
    place, own = launch()
    job(own)
    for _ in range(passes):
        place.update()
    place.leave()
    place.await_removal()
    assert read(home) == read(plain) and not own.exists()


def test_a_file_that_both_the_job_and_the_user_changed_is_kept_twice(home, launch):
    place, own = launch()
    write(own, {"train.py": "the job's"})
    write(home, {"train.py": "the user's"})
    place.leave()
    assert (read(home)["train.py"], read(home)["train.py.from-0"]) == ("the user's", "the job's")


def test_a_job_that_rewrites_its_synced_file_does_not_change_another_runs(launch):
    (first, own), (second, other) = launch(), launch()
    write(own, {"count": "2", "train.py": "generated"})
    first.leave()
    second.update()
    assert (read(other)["count"], read(other)["train.py"]) == ("1", "code")


def test_new_code_does_not_reach_a_running_job(home, launch):
    place, own = launch()
    write(home, {"random.py": "", "stop": ""})
    place.update()
    assert "stop" in read(own) and "random.py" not in read(own)


def test_clearing_a_runs_directory_away_deletes_none_of_the_users_files(home, launch):
    before, (place, own) = read(home), launch()
    shutil.rmtree(own)
    own.mkdir()
    place.update()
    place.leave()
    assert read(home) == before


def test_a_large_folder_gets_one_link(home, launch):
    write(home, {f"out/{number}": "" for number in range(2001)})
    place, own = launch()
    assert (own / "out").is_symlink()
    place.leave()
    assert len(read(home / "out")) == 2002


def test_where_the_parent_is_not_shared_the_run_works_inside_and_still_sees_its_neighbours(home, launch):
    (home.parent / "words").write_text("")
    place, own = launch(parent_is_shared=False)
    assert home in own.parents and (own / "../words").exists()
    write(own, {"out/new": ""})
    place.leave()
    place.await_removal()
    assert sorted(read(home)) == ["count", "out/a/model", "out/new", "train.py"]


def test_an_editable_install_by_the_job_points_to_the_users_directory_afterwards(home, launch):
    paths = ".venv/lib/python3.12/site-packages/project.pth"
    write(home, {".venv/pyvenv.cfg": "", paths: ""})
    place, own = launch()
    write(own, {paths: f"{own}/src"})
    place.leave()
    assert read(home)[paths] == f"{home}/src"


def test_a_script_that_the_job_installed_still_runs_afterwards(home, launch):
    write(home, {".venv/pyvenv.cfg": "", ".venv/bin/python": "#!/bin/sh\necho ran"})
    place, own = launch()
    write(own, {".venv/bin/tool": f"#!/bin/sh\nexec sh {own}/.venv/bin/python"})
    (own / ".venv/bin/tool").chmod(0o755)
    place.leave()
    assert subprocess.check_output([home / ".venv/bin/tool"]) == b"ran\n"


def test_without_hard_links_the_run_works_in_place_and_edits_are_reported(home, launch, monkeypatch):
    def refuse(*_):
        raise PermissionError

    monkeypatch.setattr(os, "link", refuse)
    place, own = launch()
    write(home, {"train.py": "edited"})
    assert own == home and place.plan()["edited"] == ["train.py"] and not list(home.parent.rglob(".clusterdash-*"))


def test_a_module_that_the_user_turns_into_a_package_stays_a_module_for_the_run(home, launch):
    place, own = launch()
    write(home, {"train/__init__.py": "new"})
    place.update()
    assert PathFinder.find_spec("train", [str(own)]).origin == str(own / "train.py")


def test_git_leaves_a_runs_directory_inside_the_users_alone(home, launch):
    subprocess.run(["git", "init", "-q"], cwd=home, check=True)
    _, own = launch(parent_is_shared=False)
    subprocess.run(["git", "clean", "-qffd"], cwd=home, check=True)
    assert (own / "train.py").exists()


def test_a_synced_checkpoint_that_the_job_deletes_leaves_no_empty_folder_to_resume_from(home, launch):
    write(home, {"checkpoint-9/model": "old"})
    place, own = launch()
    shutil.rmtree(own / "checkpoint-9")
    place.leave()
    assert not (home / "checkpoint-9").exists()


def test_code_that_a_broken_sync_did_not_record_is_not_taken_for_the_jobs(home, launch):
    before, (place, own) = read(home), launch()
    os.unlink(f"{own}.notes/code")
    place.leave()
    assert read(home) == before


def test_a_checkpoint_that_is_rewritten_in_place_is_an_output_and_the_users_edit_is_not(home, launch):
    write(home, {"out/last.pt": "old", "out/base.pt": "the user's", "out/keys": "old"})
    os.utime(home / "out/base.pt", (0, 0))
    place, own = launch()
    write(own, {"out/last.pt": "new"})
    write(home, {"out/keys": "edited"})
    place.update()
    assert [one["path"] for one in place.outputs.listed([], None)["files"]] == ["out/last.pt"]


def test_files_that_the_users_directory_cannot_take_are_kept_and_their_place_is_named(home, launch):
    place, own = launch()
    write(home, {"results": "a file"})
    write(own, {"results/model": "new"})
    with pytest.raises(HostError, match=re.escape(str(own))):
        place.leave()
    assert (own / "results/model").exists()


def test_what_is_left_beside_a_hosts_copy_is_not_put_into_the_users_directory(home, launch):
    os.makedirs(copy := records.project_path(code.project_of(str(home))))
    left = OwnDirectory(copy, copy + ".key")
    os.mkdir(left.notes)
    left.describe("killed", {}, None)
    write(Path(left.path), {"model": "new"})
    launch()
    assert "model" in read(Path(left.path)) and "model" not in read(home)
