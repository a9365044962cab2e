"""The takeover from a lost --via host, against stand-in listeners."""

import asyncio
import os
import zlib
from types import SimpleNamespace

import pytest

from clusterdash.engine.via import listeners, takeover
from clusterdash.errors import ClusterdashError
from clusterdash.hosts.model import Host
from clusterdash.transports.base import Refusal, Refused

STATE = SimpleNamespace(
    id="run",
    hosts=dict.fromkeys("ab", SimpleNamespace(state="ready")),
    hosts_in=lambda *_: [],
    listed=Host,
    order_of=ord,
    created=SimpleNamespace(token="token"),
    job=SimpleNamespace(heartbeat_timeout=10),
    rendezvous=SimpleNamespace(min_nodes=2),
)
SILENT = {"address": {"port": 1}, "silence": 60, "engine_host_is_up": False, "taker": "", "data": zlib.compress(b"")}


@pytest.mark.parametrize(("standing", "finding"), [(SILENT, "engine lost"), ({**SILENT, "address": None}, "unsure")])
def test_a_run_whose_listeners_are_gone_may_have_ended(standing, finding):
    assert takeover.judge(STATE, dict.fromkeys("ab", standing), "us") == finding


def test_a_machine_that_comes_second_leaves_the_other_listeners_to_the_first(monkeypatch):
    takers = {}

    async def tell(provider, host, order):
        if order["type"] == "retire":
            takers.setdefault(host.name, order["taker"])
        return {**SILENT, "taker": takers.get(host.name, "")}

    monkeypatch.setattr(listeners, "tell", tell)
    ours = takeover.Takeover(None, STATE, Host("login"), "us")
    asyncio.run(ours.look())
    takers["a"] = "another machine"
    with pytest.raises(ClusterdashError, match="Another machine"):
        asyncio.run(ours.shut_out(insist=False))
    assert "b" not in takers


def test_refused_credentials_are_not_tried_again(monkeypatch):
    logins = []

    async def tell(provider, host, order):
        logins.append(host.name)
        raise Refused(Refusal("no", final=host.name == "a"))

    monkeypatch.setattr(listeners, "tell", tell)
    ours = takeover.Takeover(None, STATE, Host("login"), "us")
    for _ in range(2):
        asyncio.run(ours.look())
    assert logins == ["a", "b", "b"]


def test_two_mirrors_on_machines_of_one_name_make_different_claims(tmp_path):
    for number in (1, 2):
        (lock := tmp_path / str(number) / "engine.lock").parent.mkdir()
        lock.touch()
        os.utime(lock, ns=(number, number))
    first, second = (takeover.claim_of(str(tmp_path / name)) for name in "12")
    assert takeover.judge(STATE, {"a": {**SILENT, "taker": first}}, second) == "taken"
