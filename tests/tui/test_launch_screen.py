"""Editing and saving hosts and jobs."""

import json
import os
import shlex
from pathlib import Path

import pytest

from clusterdash.cli import commands, flags
from clusterdash.errors import InputError
from clusterdash.hosts import edit, read
from clusterdash.hosts.model import Host
from clusterdash.job import save
from clusterdash.job.build import build_job
from clusterdash.job.jobfile import read_job_file
from clusterdash.job.masked import MaskedJob
from clusterdash.job.secrets import public_part
from clusterdash.runs import directory
from clusterdash.transports.ssh import TRANSPORT
from clusterdash.tui.browser import BrowserScreen
from clusterdash.tui.launch.screen import LaunchScreen
from tests.tui import recordings
from tests.tui.driving import LARGE, drive


def parse(line):
    settings, words = flags.read(shlex.split(line), commands.flag_table(commands.LAUNCH_OPTIONS), ends=["-m"])
    return {**settings, "command": words[words[:1] == ["--"] :]}


def masked(job):
    return MaskedJob(json.loads(json.dumps(public_part(job))))


def job_of(settings):
    return build_job(settings, os.environ, print)


def test_saving_keeps_comments_line_ends_mode_and_link():
    Path("real").write_bytes(b"\xef\xbb\xbf# ours\r\na:2\r\n")
    Path("real").chmod(0o640)
    Path("hosts").symlink_to("real")
    file = edit.Document("hosts")
    file.save(edit.with_hosts(file.text, [Host("b", slots=4)]), "hosts")
    assert Path("real").read_bytes() == b"\xef\xbb\xbf# ours\r\na:2\r\nb:4\r\n"
    assert Path("hosts").is_symlink() and Path("real").stat().st_mode & 0o777 == 0o640
    assert sorted(os.listdir()) == ["hosts", "real"]


def test_saving_into_a_missing_directory_says_so():
    Path("hosts").write_text("a:2\n")
    file = edit.Document("hosts")
    with pytest.raises(InputError, match="cannot save nowhere/hosts: No such file"):
        file.save("", "nowhere/hosts")


@pytest.mark.parametrize(
    "text", ["n[08-11]:2\nme@::1 port=2222\nb\na\nn3\nn1\n", '[{"ssh": "a", "ips": ["192.0.2.1"]}]']
)
def test_hosts_written_down_read_the_same(text):
    hosts = read.parse_hostfile(text, "hosts").hosts
    assert read.parse_hostfile(edit.as_text(hosts), "hosts").hosts == hosts


def test_importing_from_the_ssh_config_follows_includes():
    Path(".ssh").mkdir()
    Path(".ssh/config").write_text('Include more*\nHost a "b" *.x !c # d\nHostName e\nInclude config\n')
    Path(".ssh/more").write_text("host=f\n")
    assert edit.ssh_aliases("~/.ssh/config") == ["f", "a", "b"]


def test_adding_hosts_to_a_json_hostfile_keeps_it_json():
    grown = json.loads(edit.with_hosts('{"backend": "ring", "hosts": [{"ssh": "a"}]}', [Host("b")]))
    assert grown == {"backend": "ring", "hosts": [{"ssh": "a"}, {"ssh": "b", "ips": []}]}


@pytest.mark.parametrize(
    "line",
    [
        "--hosts a:2,b:2 --nnodes 1:2 --world-sizes 2,3,4 --grace 1.5m --stdin 0-2 --env 'A=x y' --name no t.py 'a b'",
        "--hosts a --backend mpi --mpi-arg '-x \"p q\"' --network-interfaces e0,e1 --stdin none -- ls -l",
        "--hosts a:4 --include a:1,3 --preload torch,json --virtual-local-rank --max-restarts 0 -m pkg.train",
    ],
)
def test_a_job_comes_back_from_its_command_line_its_file_and_its_record(line):
    settings = parse(line)
    job = job_of(settings)
    assert job_of(parse(save.command_line(settings, job).removeprefix("clusterdash "))) == job
    Path("jobs").mkdir()
    assert not save.save_job_file(settings, job, "jobs/job.yaml")
    assert job_of(read_job_file("jobs/job.yaml")) == job
    recorded = {
        **save.settings_of(masked(job)),
        "hosts": ",".join(edit.as_lines(job.hosts)),
        "env": settings.get("env", []),
    }
    assert job_of(recorded) == job


def test_what_only_a_job_file_can_say_is_kept():
    Path("in.yaml").write_text(
        "command: t.py\nhosts: a,b\nray-resources: GPU=8\nper-host:\n  b: {python: /opt/python}\n"
    )
    settings = read_job_file("in.yaml")

    async def scenario(ui):
        assert ui.app.screen.draft.job == job_of(settings)
        await ui.press("f2", "enter")

    drive(lambda: LaunchScreen(settings), scenario)
    assert read_job_file("clusterdash.yaml") == settings
    assert save.settings_of(masked(job_of(settings)))["host_settings"] == {"b": {"python": "/opt/python"}}


def test_secrets_reach_neither_the_preview_nor_the_file():
    settings = parse("--env HF_TOKEN=hunter2 --env LR=3 --setup 'export API_KEY=hunter2' t.py --password hunter2")

    async def scenario(ui):
        await ui.press("ctrl+l", "c")
        assert "--env HF_TOKEN --env LR=3" in ui.app.clipboard
        assert "HF_TOKEN=***" in ui.text and "hunter2" not in ui.app.clipboard
        assert "hunter2" not in str(ui.app.screen.query_one("Sheet")._rows)
        await ui.press("escape", "f2")
        await ui.click("enter OK")

    drive(lambda: LaunchScreen(settings), scenario, LARGE)
    assert "hunter2" not in Path("clusterdash.yaml").read_text()
    assert read_job_file("clusterdash.yaml")["env"] == ["HF_TOKEN", "LR=3"]


@pytest.fixture
def hosts(monkeypatch):
    """A hostfile, and an allocation to import into it. Editing must never connect."""
    monkeypatch.setattr(TRANSPORT, "open", lambda *_: pytest.fail("it connected"))
    monkeypatch.setenv("SLURM_JOB_NODELIST", "s[1-2]")
    path = Path("hosts")
    path.write_text("# ours\na slots=2\n")
    return path


def editor_of(path):
    return lambda: LaunchScreen({"hostfile": str(path), "command": ["t.py"]})


def test_quitting_asks_about_edits_that_are_not_saved(hosts):
    async def scenario(ui):
        await ui.press("ctrl+g", "enter", "ctrl+q")
        assert "edits that are not saved" in ui.text

    drive(editor_of(hosts), scenario)


def test_a_hostfile_that_changed_meanwhile_is_overwritten_only_after_a_yes(hosts):
    async def scenario(ui):
        await ui.press("ctrl+g", "enter", "ctrl+q")
        hosts.write_text("theirs\n")
        await ui.press("s")
        assert "changed by something else" in ui.text
        await ui.press("enter")
        assert hosts.read_text() == "theirs\n" and ui.app.is_running
        await ui.press("ctrl+s", "y")
        assert hosts.read_text() == "# ours\na slots=2\ns[1-2]\n"

    drive(editor_of(hosts), scenario)


def test_a_host_that_is_switched_off_is_excluded(hosts):
    hosts.write_text("a slots=2\ns[1-2]\n")

    async def scenario(ui):
        await ui.click("[x] s1")
        assert "--hostfile hosts --exclude s1" in ui.text

    drive(editor_of(hosts), scenario)


def test_a_backend_has_only_its_own_options():
    async def scenario(ui):
        assert "--role chief" in ui.text
        await ui.click("○ deepspeed")
        assert "no-local-rank" in ui.text and "role" not in ui.text
        await ui.click("[ ] do not pass")
        assert ui.app.screen.draft.settings == {"command": ["t.py"], "no_local_rank": True, "backend": "deepspeed"}

    drive(lambda: LaunchScreen({"command": ["t.py"], "role": "chief"}), scenario)


def test_a_bad_value_stops_the_launch():
    async def scenario(ui):
        await ui.press("f3")
        await ui.enter("grace")
        await ui.type("soon")
        await ui.press("ctrl+r")
        assert "✗ grace: expected a time" in ui.text and not directory.paths(None)

    drive(lambda: LaunchScreen({"command": ["t.py"]}), scenario)


def test_the_list_of_options_leads_to_a_field_that_is_there_already():
    async def scenario(ui):
        await ui.press("f3")
        await ui.enter("max-restarts")
        await ui.type("7")
        assert ui.app.screen.draft.job.max_restarts == 7

    drive(lambda: LaunchScreen({"command": ["t.py"]}), scenario)


def test_running_again_asks_for_what_the_run_did_not_keep():
    recordings.Recording("runs", "old", ["gpu1", "gpu2"], 4, ["t.py", "--token", "hunter2"], env={"LR": "3"}).start()

    async def scenario(ui):
        await ui.press("r", "y")
        await ui.until("gpu[1-2] slots=4")
        assert "does not keep the value of LR, a secret argument" in ui.messages
        assert "t.py --token '***'" in ui.text and len(directory.paths(None)) == 1

    drive(BrowserScreen, scenario)
