"""The copy of the agent that a host keeps."""

import marshal
import subprocess
import sys
import zlib
from importlib.machinery import SourceFileLoader
from importlib.util import MAGIC_NUMBER

import pytest

from clusterdash.agent.core.loader import MemoryImporter
from clusterdash.fleet import bootstrap, bundle

MODULES = {bundle.LOADER: "def run(*arguments): print('it ran')"}


def save(path):
    MemoryImporter(MODULES, str(path), is_unsaved=True).save()


@pytest.fixture
def cache(tmp_path):
    save(path := tmp_path / f"clusterdash/agent-{bundle.digest()}-{MAGIC_NUMBER.hex()}")
    return path


def start(cache):
    line = ["/bin/sh", "-c", bootstrap.script(sys.executable, "core", {"tag": "a"})]
    env = {"XDG_CACHE_HOME": str(cache.parent.parent)}
    return subprocess.run(line, env=env, input="", capture_output=True, text=True, check=False).stdout


def test_a_cached_agent_runs_without_being_sent(cache):
    assert start(cache).endswith("python cached\nit ran\n")


@pytest.mark.parametrize("content", [b"", zlib.compress(marshal.dumps(MODULES))[:-1], zlib.compress(b"junk")])
def test_a_host_with_a_damaged_file_asks_for_the_agent(cache, content):
    cache.write_bytes(content)
    assert start(cache).endswith(f"python {MAGIC_NUMBER.hex()}\n")


def test_without_a_home_nothing_is_written_to_the_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save("~/.cache/clusterdash/agent-a")
    assert not list(tmp_path.iterdir())


def test_an_upgrade_during_a_job_does_not_change_the_code_that_is_sent(tmp_path):
    (path := tmp_path / "module.py").write_text("version = 2")
    exec(marshal.loads(bundle._bytecode(SourceFileLoader("module", str(path)), b"version = 1")), names := {})
    assert names["version"] == 1
