"""Readings: through the real pynvml and a stand-in for NVIDIA's library, and on disk."""

import os
import shutil
from pathlib import Path

import pytest

from clusterdash.runs.client.telemetry import TelemetryReader
from clusterdash.runs.directory import Run
from clusterdash.runs.store import telemetry
from tests.gpus import StandIn
from tests.harness import wait_for
from tests.tui import recordings

HOLD_A_GPU = """
child = subprocess.Popen(["sleep", "120"])  # as a data loader's worker would
with open(f"{os.environ['STAND_IN_DIR']}/{os.uname().nodename}.{RANK}.pids", "w") as file:
    print(child.pid if RANK else os.getpid(), file=file)
time.sleep(120)
"""


@pytest.mark.cluster  # it needs no lab, but is slow
def test_gpus_are_read_and_a_stuck_driver_delays_no_heartbeat(user, tmp_path):
    gpus = StandIn(tmp_path, 5)
    for gpu, name in enumerate(["hot", "ecc", "pids", "bare", "lost"]):
        gpus.flag(gpu, name, os.getpid())
    user.run("--detach", "--nproc-per-node", "2", user.script(HOLD_A_GPU), env=gpus.env)
    reader = TelemetryReader(Run(user.status()["directory"]))

    def sample(condition):
        def look():
            reader.refresh()
            found = reader.latest.samples.get("localhost", {})
            return condition(found) and found

        return wait_for(look, what=lambda: reader.latest)

    found = sample(
        lambda one: one.get("cpu") is not None and all(gpu["ranks"] for gpu in one.get("gpus", [{"ranks": 0}])[:2])
    )
    hot, faulty, foreign, bare, lost = found["gpus"]
    assert (hot["ranks"], hot["throttle"], hot["temperature"], hot["power"][1]) == ([0], ["heat"], 91, 700)
    assert (faulty["ranks"], faulty["ecc"], faulty["memory"]) == ([1], [17, 2], [61 << 30, 80 << 30])
    assert (foreign["ranks"], foreign["others"]) == ([], [[os.getpid(), Path("/proc/self/comm").read_text().strip()]])
    assert (bare["use"], bare["ecc"], bare["name"]) == (None, None, "Stand-in GPU 80GB") and "error" not in bare
    assert "lost" in lost["error"]
    assert 0 < found["memory"][0] < found["memory"][1] and 0 <= found["cpu"] <= 100 and found["disk"][0] > 0

    (tmp_path / "stuck").touch()
    assert "NVML has not answered" in sample(lambda one: one.get("gpus_stuck"))["gpu_note"]  # it came on a heartbeat
    assert {event["state"] for event in user.events("HostChanged")} == {"ready"}
    user.run("stop")
    assert user.status()["state"] == "stopped"


def test_the_file_stays_small_and_still_spans_the_run(monkeypatch):
    monkeypatch.setattr(telemetry, "MAX_BYTES", 100_000)
    made = recordings.single("runs")
    live = TelemetryReader(made.run)
    for number in range(3000):
        made.now += 2
        made.telemetry.record("localhost", {**recordings.sample([]), "cpu": number})
        made.telemetry.tick({"localhost": 0.5})
        if number % 100 == 99:
            assert live.refresh() and live.latest.samples["localhost"]["cpu"] == number
    assert Path(made.path, "telemetry.jsonl").stat().st_size <= 100_000
    assert list(live.history["localhost", None]) == list(range(3000 - telemetry.HISTORY, 3000))
    for number in (2000, 100, 2999):
        live.refresh(until=recordings.EPOCH + 2 * (number + 1))
        assert number - 90 <= live.latest.samples["localhost"]["cpu"] <= number


@pytest.mark.skipif(not shutil.which("cc") or os.uname().sysname != "Linux", reason="needs Linux and a C compiler")
def test_gpus_are_counted_beside_an_old_pynvml_package(user, tmp_path):
    """Up to 11.5, that is a folder, which an import prefers to nvidia-ml-py's file of the same name."""
    site = tmp_path / "site-packages"
    (site / "pynvml").mkdir(parents=True)
    (site / "pynvml/__init__.py").write_text("from .nvml import *")
    env = {**StandIn(tmp_path, 3).env, "PYTHONPATH": str(site)}
    assert user.run("sh", "-c", "echo $WORLD_SIZE", env=env, timeout=30).stdout.count("] 3") == 3
