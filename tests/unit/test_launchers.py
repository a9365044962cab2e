"""Other launchers' command lines, as jobs."""

import json
import shlex

import pytest

from clusterdash import backends
from clusterdash.backends import preview
from clusterdash.cli import launchers
from clusterdash.errors import InputError
from clusterdash.job import deepspeed_env
from clusterdash.job.build import build_job


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "hosts").write_text("a slots=2\nb slots=4\nc slots=4")


def job(line, environ=None, **ours):
    settings = {**ours, "command": shlex.split(line)}
    built = build_job(launchers.translate(settings, settings, environ or {}, print), environ or {}, print)
    backends.load(built.backend).check(built)
    return built


def hosts_of(built):
    return [rank["host"] for rank in preview.describe(built)["ranks"]]


@pytest.mark.parametrize(
    ("line", "ours", "hosts"),
    [
        ("torchrun t.py", {}, ["localhost"]),
        ("torchrun --nnode=1 --nproc 2 t.py", {}, ["localhost"] * 2),
        ("torchrun --nproc-per-node 2 t.py", {"hosts": "a,b"}, "aabb"),
        ("torchrun --nnodes 2 --rdzv-backend c10d --rdzv-endpoint a:1 t.py", {"hostfile": "hosts"}, "aabbbb"),
        ("deepspeed -H hosts --num_nodes 2 --num_gpus 1 t.py", {}, "ab"),
        ("deepspeed --hostfile=hosts -e b@c:0,1,2 --num_gpus -1 t.py", {}, "aac"),
        ("horovodrun -np 3 -hostfile hosts python t.py", {}, "aab"),
        ("horovodrun -np 2 python t.py", {}, ["localhost"] * 2),
        ("mpirun -np 3 --hostfile hosts --mca btl ^openib -x A=1 -x UNSET --bind-to none python t.py", {}, "aab"),
        ("mpirun -np 4 -H a:2,b:2 --allow-run-as-root ./program -np 9", {}, "aabb"),
        ("mpirun --oversubscribe -np 5 -H a,b python t.py", {}, "aaabb"),
        ("torchrun --standalone --nnodes 1 --nproc-per-node 1 t.py", {"hosts": "a,b"}, "ab"),
        ("mpiexec -f hosts -ppn 1 -genv A 1 python t.py", {}, "abc"),
        ("mpirun -np 2 --map-by ppr:1:node python t.py", {"hostfile": "hosts"}, "ab"),
        ("mlx.launch --hosts a,b -n2 --backend ring t.py -n 7", {}, "aabb"),
    ],
)
def test_placement(line, ours, hosts):
    assert hosts_of(job(line, **ours)) == list(hosts)


@pytest.mark.parametrize(
    ("line", "fields"),
    [
        (
            "torchrun --nnodes 1:4 --rdzv_backend=c10d --rdzv_endpoint=h t.py",
            {"rdzv_endpoint": "h:29400", "nnodes": [1, 4], "max_restarts": 0},
        ),
        (
            "torchrun --nnodes 2 --rdzv-backend etcd-v2 --rdzv-endpoint h "
            "--rdzv-conf last_call_timeout=1,keep_alive_interval=1 t.py",
            {"rdzv_endpoint": "etcd://h:2379", "last_call_timeout": 1, "heartbeat_timeout": 3},
        ),
        (
            "torchrun --nnodes 2 --node-rank 1 --rdzv-endpoint h:5 t.py",
            {"node_rank": 1, "master_addr": "h", "master_port": 5},
        ),
        ("torchrun --shutdown-timeout 7 -m pkg.t x", {"grace": 7, "command": ["-m", "pkg.t", "x"], "use_python": True}),
        ("deepspeed -H hosts --no_ssh --node_rank 1 t.py", {"node_rank": 1, "static_nodes": 3, "master_addr": "a"}),
        ("deepspeed -H hosts --elastic_training --min_elastic_nodes 2 t.py", {"nnodes": [2, 3], "max_restarts": 100}),
        (
            "horovodrun -np 1 --mpi-args '-x A' --tcp t",
            {"backend": "mpi", "mpi_args": ["-x", "A"], "env": {"NCCL_IB_DISABLE": "1"}},
        ),
        ("mlx.launch --env A --backend ring python t.py", {"env": {"A": ""}, "use_python": False}),
    ],
)
def test_fields(line, fields):
    built = job(line)
    assert {name: getattr(built, name) for name in fields} == fields


def test_torchruns_pet_variables():
    assert job("torchrun t.py", {"PET_NPROC_PER_NODE": "3"}).nproc_per_node == 3


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("torchrun --numa-binding node t.py", "--numa-binding: not supported. Run the script under numactl"),
        ("torchrun --master 2 t.py", "unknown option --master"),
        ("torchrun --nnodes 2 t.py", "only 1 host"),
        ("torchrun --nnodes 2 --node-rank 2 t.py", "does not fit"),
        ("torchrun --rdzv-conf last_cal_timeout=1 t.py", "Did you mean last_call_timeout"),
        ("deepspeed --hostfile absent t.py", "cannot read the hostfile absent"),
        ("deepspeed --launcher mpich t.py", "--launcher: 'mpich' is not supported"),
        ("horovodrun -np 2 --min-np 1 t", "--min-np: not supported. An elastic Horovod script"),
        ("horovodrun -np 9 -H a:2,b:2 t", "4 slots"),
        ("mlx.launch t.py --hosts a,b", "before the script"),
        ("mlx.launch --backend mpi --mpi-arg '-np 4' t.py", "clusterdash places the ranks"),
    ],
)
def test_what_cannot_work_is_refused_by_name(line, message):
    with pytest.raises(InputError, match=message):
        job(line)


def test_an_option_given_twice_is_not_silently_dropped():
    with pytest.raises(InputError, match="both to clusterdash and to torchrun"):
        job("torchrun --nproc-per-node 2 t.py", nproc_per_node=3)


@pytest.mark.parametrize(
    ("backend", "rows", "message"),
    [
        (
            "jaccl",
            [[None, "x", "x"], ["x", None, None], ["x", "x", None]],
            r"rdma\[1\]\[2\] \(from h1 to h2\) is empty",
        ),
        ("jaccl", [[None, "x"], ["x", "x"]], r"rdma\[1\]\[1\] .* must be null"),
        ("jaccl", [[None, "x"], ["x"]], r"rdma\[1\] \(h1\) has 1 cells"),
        (
            "jaccl-ring",
            [[None, "x", "x"], ["x", None, ["x", "y"]], ["x", "x", None]],
            r"rdma\[1\]\[2\] .* names 2 devices",
        ),
    ],
)
def test_rdma_errors_name_the_cell(tmp_path, backend, rows, message):
    (tmp_path / "m.json").write_text(json.dumps([{"ssh": f"h{n}", "rdma": row} for n, row in enumerate(rows)]))
    with pytest.raises(InputError, match=message):
        job(f"mlx.launch --hostfile m.json --backend {backend} t.py")


def test_leaving_a_mac_out_cuts_its_row_and_column(tmp_path):
    rows = [[None if i == j else f"{i}{j}" for j in range(3)] for i in range(3)]
    (tmp_path / "m.json").write_text(json.dumps([{"ssh": f"h{n}", "rdma": row} for n, row in enumerate(rows)]))
    (matrix,) = preview.describe(job("t.py", hostfile="m.json", backend="jaccl", exclude="h1"))["files"].values()
    assert json.loads(matrix) == [[None, "02"], ["20", None]]


def test_under_nccl_each_rank_of_a_hostfile_has_its_own_gpu(tmp_path):
    (tmp_path / "m.json").write_text(json.dumps([{"ssh": host} for host in "aabb"]))
    ranks = preview.describe(job("mlx.launch --hostfile m.json --backend nccl t.py"))["ranks"]
    assert [rank["env"]["CUDA_VISIBLE_DEVICES"] for rank in ranks] == ["0", "1", "0", "1"]


DEEPSPEED_ENV = (
    "# note\n\n#A=1\nexport B = 1\nC=\"a b\"\nD=a b\nE==eth0\nF=\nG=1 # why\nH='$x'\nSSH_TTY=/x\nLOCAL_WORLD_SIZE=8"
)


def test_deepspeed_env_as_people_write_it():
    expected = {"B": "1", "C": "a b", "D": "a b", "E": "=eth0", "F": "", "G": "1 # why", "H": "\\$x"}
    assert dict(deepspeed_env.parse(DEEPSPEED_ENV, "f", print)) == expected


def test_doubtful_and_dropped_lines_of_deepspeed_env_are_named():
    said = []
    dict(deepspeed_env.parse(DEEPSPEED_ENV, "f", said.append))
    assert "f:9" in said[0] and "SSH_TTY, LOCAL_WORLD_SIZE" in said[1]


def test_deepspeeds_elasticity_block_limits_the_world_size(tmp_path):
    # The example in DeepSpeed's own tests, for which 0.19.6 finds a batch of 9792 and 23 sizes.
    block = {
        "enabled": True,
        "max_train_batch_size": 10000,
        "micro_batch_sizes": [8, 12, 16, 17],
        "min_gpus": 32,
        "max_gpus": 1500,
        "version": 0.1,
    }
    (tmp_path / "ds.json").write_text(json.dumps({"elasticity": block}))
    sizes = job("deepspeed -H hosts --elastic_training t.py --deepspeed_config ds.json").world_sizes
    assert len(sizes) == 23 and all(any(9792 % (size * micro) == 0 for micro in (8, 12, 16, 17)) for size in sizes)
