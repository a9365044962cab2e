"""The manual's examples run, and its tables are whole."""

import json
import re
import shutil
import sys
from pathlib import Path

import pytest

from clusterdash.cli import commands, launchers
from clusterdash.hosts.read import parse_hostfile
from clusterdash.job.environment import FORWARDED_PREFIXES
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


def test_file_examples(user):
    for page, hosts in (("running.md", 2), ("transports.md", 4)):
        user.write("clusterdash.yaml", blocks(page, "yaml")[0])
        ranks = user.json("--dry-run", "--json", "train.py", env={"HF_TOKEN": "x"})["ranks"]
        assert len({rank["host"] for rank in ranks}) == hosts
    assert parse_hostfile(blocks("hosts.md", "json")[0], "example").backend == "jaccl"


def test_the_readmes_launches_are_valid(user):
    user.write("hosts", "gpu[1-4]")
    lines = re.findall(r"(?m)^clusterdash (--.*?) +#", (ROOT / "README.md").read_text())
    assert len(lines) == 3
    for line in lines:
        assert json.loads(user.shell("sh", "-c", f"{CLUSTERDASH} --dry-run --json {line}").stdout)["world_size"] >= 4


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


def test_the_tables_are_whole():
    moving, running = ((ROOT / "docs" / page).read_text() for page in ("moving.md", "running.md"))
    for name in launchers.MODULES:
        section = moving.partition(f"## {name}\n")[2].partition("\n## ")[0].replace("_", "-")
        assert not [
            flag.name
            for flag in launchers.load(name).flags
            if f"`--{flag.name}`" not in section and not flag.help.startswith("sets ")
        ]
    assert not [word for word in (*commands.COMMANDS, *FORWARDED_PREFIXES) if f"`{word}" not in running]


def test_a_run_in_the_first_format_opens(user):
    shutil.copytree(ROOT / "tests/data/format-1", user.runs / "20270102-120000-0001")
    status = user.status()
    assert (status["state"], status["restarts"], status["verdict"]["rank"]) == ("failed", 1, 1)
    assert user.run("logs", "--attempt", "1", "--ranks", "0").stdout == "[0] round 1\n"
    assert "ValueError: as planned" in user.run("report").stdout
