"""The manual's examples run, and its tables are whole."""

import json
import re
import shutil
import sys
from pathlib import Path

import pytest

from clusterdash.cli import commands, launchers
from clusterdash.hosts.read import parse_hostfile
from clusterdash.job.environment import FORWARDED_PREFIXES, LIBRARY_PREFIXES
from tests.harness import CLUSTERDASH, by_rank

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", (ROOT / "docs" / page).read_text())


@pytest.mark.parametrize("example", blocks("api.md", "python"), ids=lambda example: str(len(example)))
def test_api_examples(user, example):
    assert "assert " in example
    user.shell(sys.executable, user.write("example.py", example))


@pytest.mark.parametrize(
    "line", [line for page in ("moving.md", "backends.md") for line in blocks(page, "sh")[0].splitlines()]
)
def test_command_examples(user, line):
    user.write("train.py", "print('trained')")
    assert sorted(by_rank(user.shell("sh", "-c", line).stdout)) == [0, 1]


@pytest.mark.parametrize(("page", "hosts"), [("running.md", 2), ("transports.md", 4)])
def test_job_file_examples(user, page, hosts):
    user.write("clusterdash.yaml", blocks(page, "yaml")[0])
    ranks = user.json("--dry-run", "--json", "train.py", env={"HF_TOKEN": "x"})["ranks"]
    assert len({rank["host"] for rank in ranks}) == hosts


def test_the_json_hostfile_example():
    assert parse_hostfile(blocks("hosts.md", "json")[0], "example").backend == "jaccl"


def test_the_readmes_launches_are_valid(user):
    lines = re.findall(r"(?m)^clusterdash (--.*?) +#", (ROOT / "README.md").read_text())
    assert len(lines) == 4
    for line in lines:
        assert json.loads(user.shell("sh", "-c", f"{CLUSTERDASH} --dry-run --json {line}").stdout)["ranks"]


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert not [page.name for page in PAGES[1:] if f"](docs/{page.name}) |" not in readme]


def test_links_lead_somewhere():
    for page in PAGES:
        for target, _, anchor in (
            link.partition("#") for link in re.findall(r"\]\((?!http)([^)]+)\)", page.read_text())
        ):
            linked = page.parent / target if target else page
            assert linked.exists(), (page.name, target)
            if anchor:
                headings = [
                    re.sub(r"[^\w -]", "", line).strip().lower()
                    for line in re.findall("(?m)^#+ (.*)", linked.read_text())
                ]
                assert anchor.replace("-", " ") in [heading.replace("-", " ") for heading in headings], (
                    page.name,
                    anchor,
                )


@pytest.mark.parametrize("name", sorted(launchers.MODULES.keys() - {"mpiexec"}))
def test_every_flag_of_another_launcher_is_in_its_table(name):
    moving = (ROOT / "docs/moving.md").read_text()
    section = moving.partition(f"## {name}\n")[2].partition("\n## ")[0].replace("_", "-")
    flags = launchers.load(name).flags
    assert not [flag.name for flag in flags if f"`--{flag.name}`" not in section and not flag.help.startswith("sets ")]


@pytest.mark.parametrize(
    "words", [commands.COMMANDS, FORWARDED_PREFIXES + LIBRARY_PREFIXES], ids=["commands", "forwarded prefixes"]
)
def test_the_lists_in_running_jobs_are_whole(words):
    running = (ROOT / "docs/running.md").read_text()
    assert not [word for word in words if f"`{word}" not in running]


def test_a_run_in_the_first_format_opens(user):
    shutil.copytree(ROOT / "tests/data/format-1", user.runs / "20270102-120000-0001")
    status = user.status()
    assert (status["state"], status["restarts"], status["verdict"]["rank"]) == ("failed", 1, 1)
    assert user.run("logs", "--attempt", "1", "--ranks", "0").stdout == "[0] round 1\n"
    assert "ValueError: as planned" in user.run("report").stdout
