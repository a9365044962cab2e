"""What --transport kubernetes makes of its options. tests/cluster/test_kubernetes.py has the real cluster."""

import json

import pytest

from clusterdash.cli import diagnose, execute, launchers
from clusterdash.errors import InputError
from clusterdash.job.build import build_job
from clusterdash.top import choice


@pytest.fixture
def build(tmp_path, monkeypatch):
    """With a kubectl that only shows its configuration."""
    config = {"current-context": "a", "contexts": [{"name": "a", "context": {"namespace": "team"}}]}
    (kubectl := tmp_path / "kubectl").write_text(f"#!/bin/sh\necho '{json.dumps(config)}'\n")
    kubectl.chmod(0o755)
    monkeypatch.chdir(tmp_path)

    def build(template=None, **settings):
        if template is not None:
            (tmp_path / "pod.yaml").write_text(template)
            settings["pod_template"] = "pod.yaml"
        given = {"transport": "kubernetes", "image": "x", "command": ["true"], **settings}
        return build_job(launchers.translate(given, given, {}, print), {"PATH": str(tmp_path)}, print)

    return build


@pytest.mark.parametrize(
    ("line", "ours", "pods", "gpus"),
    [
        ("mpirun -np 8 true", {"nnodes": [2]}, 2, 4),
        ("mpirun -np 8 true", {"nproc_per_node": 2}, 4, 2),
        ("deepspeed --elastic_training --num_gpus 2 t.py", {"nnodes": [1, 3]}, 3, 2),
    ],
)
def test_a_launchers_ranks_are_spread_over_the_pods(build, line, ours, pods, gpus):
    job = build(command=line.split(), **ours)
    assert (len(job.hosts), container(job)["resources"]["limits"]["nvidia.com/gpu"]) == (pods, gpus)


def container(job):
    return job.pods["manifest"]["spec"]["containers"][0]


def test_the_context_and_its_namespace_are_fixed_at_the_launch(build):
    assert (build().pods["context"], build().pods["namespace"]) == ("a", "team")


@pytest.mark.parametrize(
    ("settings", "limits"),
    [
        ({}, {"nvidia.com/gpu": 1}),
        ({"nproc_per_node": 8}, {"nvidia.com/gpu": 8}),
        ({"command": ["torchrun", "--nproc-per-node", "8", "a.py"]}, {"nvidia.com/gpu": 8}),
        ({"command": ["deepspeed", "--num_gpus", "4", "a.py"]}, {"nvidia.com/gpu": 4}),
        ({"command": ["mpirun", "-np", "2", "true"]}, {"nvidia.com/gpu": 2}),
        ({"command": ["sh", "-c", "torchrun a.py"], "pod_gpus": 8}, {"nvidia.com/gpu": 8}),
        ({"nproc_per_node": 8, "pod_gpus": 0}, {}),
        ({"template": "spec: {containers: [{resources: {limits: {amd.com/gpu: 2}}}]}"}, {"amd.com/gpu": 2}),
    ],
)
def test_gpus_are_requested(build, settings, limits):
    assert container(build(**settings))["resources"]["limits"] == limits


def test_code_is_sent_unless_the_directory_is_on_a_volume(build):
    assert build(mount=["data:/data"]).sync and not build(mount=["data:/data"], cwd="/data/project").sync


def test_a_claim_that_is_mounted_twice_is_one_volume(build):
    volumes = build(mount=["data:/a", "data:/b:ro"]).pods["manifest"]["spec"]["volumes"]
    assert sum("persistentVolumeClaim" in one for one in volumes) == 1


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"image": None}, "Name one with --image"),
        ({"hosts": "gpu1"}, "takes no hosts"),
        ({"command": ["sh", "-c", "torchrun --nproc-per-node 8 a.py"]}, "with torchrun, .* Add --pod-gpus N"),
        ({"via": "login"}, "cannot go with --via"),
        ({"kube_context": "b"}, "no context 'b'"),
        ({"namespace": "a/b"}, "cannot be a namespace"),
        ({"mount": ["./data:/data"]}, "PersistentVolumeClaim"),
        ({"cwd": "/no/such/place"}, "nor on a volume"),
        ({"transport": "ssh", "namespace": "a"}, "--namespace goes with --transport kubernetes"),
        ({"template": ""}, "pod.yaml:1: expected a Pod"),
        ({"template": "spec: {}\nkind: Job"}, "pod.yaml:2: expected `kind: Pod`"),
        ({"template": "spec:\n  containers: 3"}, "pod.yaml:2: expected a list"),
        ({"template": "spec:\n  containers:\n  - command: [a]"}, "pod.yaml:3: leave out `command`"),
        (
            {"template": "spec:\n containers:\n - env:\n   - {name: HF_TOKEN, value: x}"},
            "pod.yaml:4: this seems to be a",
        ),
        ({"template": "spec: &loop {a: *loop}"}, "at most 20,000 values"),
    ],
)
def test_bad_input_is_refused(build, settings, said):
    with pytest.raises(InputError, match=said):
        build(**settings)


@pytest.mark.parametrize("command", [execute.execute, diagnose.doctor, lambda given, _: choice.choose(given, print)])
def test_commands_that_need_hosts_say_that_there_are_none(command):
    with pytest.raises(InputError, match="pods exist only while their job runs"):
        command({"transport": "kubernetes"}, ["true"])


def test_a_path_on_the_node_must_exist(build):
    volumes = build(mount=["/nope:/data"]).pods["manifest"]["spec"]["volumes"]
    assert volumes[0]["hostPath"] == {"path": "/nope", "type": "Directory"}


def test_code_cannot_be_sent_to_a_volume(build):
    with pytest.raises(InputError, match="Leave out --cwd"):
        build(mount=["data:/a-volume"], cwd="/a-volume", sync=True)
