"""Copying outputs from host to host: the socket's guard, and what is chosen."""

import asyncio
import json
import socket
import ssl
import zlib
from types import SimpleNamespace

import pytest

from clusterdash.agent.files.outputs import Outputs
from clusterdash.agent.files.transfer import Receiver, Sender
from clusterdash.engine.files import deliveries
from clusterdash.errors import HostError
from clusterdash.fleet.outputs import list_outputs
from clusterdash.job import certificates
from clusterdash.system import tls

OURS, OTHER = certificates.make(), certificates.make()


@pytest.fixture
def offer(tmp_path, monkeypatch):
    """The port on which `model` is offered, and its listing."""
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    for name in ("model", "private"):
        (tmp_path / name).write_text("weights")
    files = Outputs("project", str(tmp_path), False, "run").listed(["model"], None)["files"]
    sender = Sender(lambda path: str(tmp_path / path), {"model": [7, files[0]["time"]]}.get, *OURS)
    yield sender.port, files
    sender.close()


def ask(port, context, path):
    try:
        with context.wrap_socket(socket.create_connection(("127.0.0.1", port), 30)) as connection:
            connection.sendall(json.dumps([path]).encode() + b"\n")
            return connection.makefile("rb").read(9)
    except ssl.SSLError, ConnectionError:
        return b""


def receive(home, port, files):
    home.mkdir(exist_ok=True)
    source = {"host": "a", "address": "127.0.0.1", "port": port, "files": files}
    plan = {"sources": [source], "replace": {}, "remove": {}, "retire": {}, "set_aside": {}}
    order = {"certificate": OURS, "data": zlib.compress(json.dumps(plan).encode())}
    outputs = Outputs("project", str(home), False, "run")
    Receiver(lambda path: outputs, order, "tag", lambda path: False).run()
    return {path.name: path.read_text() for path in home.iterdir()}


def test_only_a_holder_of_the_runs_key_is_served(offer):
    anonymous = ssl.create_default_context(cadata=OURS[0])
    anonymous.check_hostname = False
    assert ask(offer[0], anonymous, "model") == ask(offer[0], tls.context(False, *OTHER, OURS[0]), "model") == b""
    assert ask(offer[0], tls.context(False, *OURS, OURS[0]), "model") == b"+weights+"


def test_only_the_listed_files_are_served(offer):
    assert ask(offer[0], tls.context(False, *OURS, OURS[0]), "private") == b"-"


def test_a_file_that_is_being_written_is_not_copied(offer, tmp_path):
    (tmp_path / "model").write_text("weights and more")
    assert receive(tmp_path / "b", *offer) == {}


def test_a_file_that_has_appeared_meanwhile_is_not_overwritten(offer, tmp_path):
    (tmp_path / "b").mkdir()
    (tmp_path / "b/model").write_text("its own")
    assert receive(tmp_path / "b", *offer) == {"model": "its own"}


def test_nothing_is_written_outside_the_project(offer, tmp_path):
    link = {**offer[1][0], "path": "../escaped", "link": "anywhere"}
    assert receive(tmp_path / "b", offer[0], [link]) == {} and not (tmp_path / "escaped").is_symlink()


@pytest.mark.parametrize("path", ["../escaped", "/etc/escaped", "out/../../escaped", ".git/hooks/pre-commit"])
def test_a_host_that_lists_a_path_outside_the_project_is_refused(path):
    async def request(call):
        return {**listing("a", output(path)), "more": False}

    with pytest.raises(HostError, match="not the project's"):
        asyncio.run(list_outputs(SimpleNamespace(request=request), {}))


def listing(name, *files):
    return {"name": name, "files": list(files), "skipped": [], "deleted": {}}


def output(path, size=1, age=0, origin=None, is_copy=False, time=5):
    return {"path": path, "size": size, "time": time, "age": age, "origin": origin, "is_copy": is_copy}


def test_of_large_outputs_only_the_newest_checkpoints_and_those_named_are_copied():
    files = [output(f"out/checkpoint-{step}/model", deliveries.CHEAP) for step in (8, 9, 10, 11)]
    listed = {"a": listing("a", *files, output("old/model", age=2)), "b": listing("b")}
    planned, _ = deliveries.plan(listed, ["train.py", "--resume=out/checkpoint-8"])
    assert list(planned["b"].sizes) == [f"out/checkpoint-{step}/model" for step in (8, 10, 11)]


def test_a_copy_stands_in_for_a_host_that_is_gone():
    listed = {"b": listing("b", output("model", origin=["a", 1, 5], is_copy=True)), "c": listing("c")}
    planned, _ = deliveries.plan(listed, [])
    assert list(planned) == ["c"] and list(planned["c"].files) == ["b"]


def test_after_rank_0_has_moved_its_newer_file_takes_the_place_of_the_one_it_began_from():
    listed = {"b": listing("b", output("model", 2, origin=["a", 1, 5])), "a": listing("a", output("model"))}
    planned, differing = deliveries.plan(listed, [])
    assert planned["a"].set_aside == {"model": [1, 5]} and not differing


@pytest.mark.parametrize("older", [output("model"), output("model", origin=["a", 1, 5], is_copy=True)])
def test_the_newest_copy_from_a_host_that_is_gone_is_not_replaced_by_an_older_file(older):
    newer = output("model", origin=["a", 1, 6], is_copy=True, time=6)
    planned, _ = deliveries.plan({"b": listing("b", older), "c": listing("c", newer)}, [])
    assert "c" not in planned
