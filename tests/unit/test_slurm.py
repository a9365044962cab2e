"""Reading Slurm's answers, and what sbatch is asked for. tests/cluster has the real Slurm."""

import pytest

from clusterdash.cli import flags
from clusterdash.errors import InputError
from clusterdash.hosts.slurm import read_step_options
from clusterdash.job.build import build_job
from clusterdash.job.options import OPTIONS
from clusterdash.job.slurm import sbatch_options, stands_for_srun

ARRAY = """\
JobId=8 ArrayJobId=7 ArrayTaskId=0 JobName=a
     Nodes=other CPU_IDs=0 Mem=100 GRES=gpu:1(IDX:0)

JobId=7 ArrayJobId=7 ArrayTaskId=1 JobName=a
   JOB_GRES=gpu:7
     Nodes=g[01-02],h1 CPU_IDs=0-3,8 Mem=100 GRES=gpu:a100:2(IDX:0,3)
     Nodes=g03 CPU_IDs=0 Mem=100 GRES=gpu:1(IDX:1),nic:1
     Nodes=c1 CPU_IDs=0 Mem=100 GRES=
"""


def job_from(*argv):
    settings, _ = flags.read(argv, flags.spellings(OPTIONS.values()))
    return build_job({**settings, "command": ["true"]}, {}, print)


def test_each_node_has_its_own_share_of_the_job():
    typed = {node: ["--gpus=2"] for node in ("g01", "g02", "h1")}
    assert read_step_options(ARRAY, "7") == {**typed, "g03": ["--gpus=1", "--gres=nic:1"], "c1": ["--gres=none"]}


@pytest.mark.parametrize(
    ("argv", "expected"),
    [
        (["--slurm-arg=--time=1:00:00"], ["--time=1:00:00"]),
        (["--slurm-arg", "--time=1:00:00"], ["--time=1:00:00"]),
        (["--slurm-arg", "-p gpu --time 5"], ["-p", "gpu", "--time", "5"]),
        (["--slurm-arg", "--qos=a --time=5"], ["--qos=a", "--time=5"]),
        (["--slurm-arg", "-p", "--slurm-arg", "gpu"], ["-p", "gpu"]),
        (["--slurm-arg=--comment=it's mine"], ["--comment=it's mine"]),
    ],
)
def test_an_argument_may_be_spelled_in_any_usual_way(argv, expected):
    assert job_from(*argv).slurm_args == expected


def test_the_users_own_request_for_gpus_and_tasks_replaces_ours():
    job = job_from("--nnodes=2", "--nproc-per-node=4", "--slurm-arg=-n8 --gpus-per-task=1")
    assert sbatch_options(job, {}) == ["--job-name=true", "--requeue", "-n8", "--gpus-per-task=1", "--nodes=2"]


@pytest.mark.parametrize(
    ("argv", "remedy"),
    [
        (["--slurm-arg=--export=NONE"], "--env"),
        (["--slurm-arg=--array=0-3"], "one job"),
        (["--slurm-arg=--comment=https://me:sesame@site"], "secret"),
        (["--transport=slurm", "--hosts=a,b"], "--nodelist"),
        (["--transport=ssh", "--slurm-arg=-pgpu"], "goes with --transport slurm"),
        (["--transport=slurm", "--gpus=6", "--nproc-per-node=4"], "does not fit"),
        (["--nnodes=2:3", "--slurm-arg=-N1"], "does not fit --nnodes"),
        (["--nnodes=2", "--slurm-arg=--nodes=3"], "For spares"),
    ],
)
def test_what_cannot_be_submitted_is_refused(argv, remedy):
    with pytest.raises(InputError, match=remedy):
        job_from(*argv)


@pytest.mark.parametrize(
    ("more", "nodes", "expected"), [({}, 2, True), ({}, 3, False), ({"SLURM_STEP_ID": "0"}, 2, False)]
)
def test_torchruns_endpoint_is_dropped_only_if_no_other_launcher_can_come(more, nodes, expected):
    assert stands_for_srun({"SLURM_JOB_ID": "1", "SLURM_JOB_NODELIST": "g[1-2]", **more}, nodes) == expected
