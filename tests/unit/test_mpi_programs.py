"""Telling that a program needs the mpi backend."""

import pytest

from clusterdash.job.mpi_programs import needs_mpi

SUMS = "from mpi4py import MPI\nMPI.COMM_WORLD.allreduce(1)"


@pytest.fixture
def reads_as_mpi(tmp_path):
    def read(script, **modules):
        for name, text in {"t": script, **modules}.items():
            (path := tmp_path / f"{name.replace('_in_', '/')}.py").parent.mkdir(exist_ok=True)
            path.write_text(text)
        return needs_mpi(str(tmp_path / "t.py"), str(tmp_path))

    return read


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("from mpi4py import MPI\nimport torch\nRANK = MPI.COMM_WORLD.rank  # to accelerate it", True),
        ("import mpi4py", False),
        ("from mpi4py import MPI\nrank = os.getenv('RANK', MPI.COMM_WORLD.rank)", False),
        ("from mpi4py import MPI\nMPI.COMM_WORLD.barrier()\ndist.init_process_group()", False),
    ],
)
def test_the_script_itself(reads_as_mpi, text, expected):
    assert reads_as_mpi(text) == expected


@pytest.mark.parametrize(
    ("script", "module", "expected"),
    [
        ("from tools import average", SUMS, True),
        ("import os, tools as t", SUMS, True),
        ("if many:\n    import tools", SUMS, False),
        (
            "import tools",
            "try:\n    from mpi4py import MPI\n    MPI.COMM_WORLD.bcast(1)\nexcept: ...",
            False,
        ),
        ("import tools", "from mpi4py import MPI\nquiet = MPI.COMM_WORLD.rank > 0", False),
        ("import tools\nfrom torch.distributed.device_mesh import init_device_mesh", SUMS, False),
    ],
)
def test_a_module_of_the_project(reads_as_mpi, script, module, expected):
    assert reads_as_mpi(script, tools=module) == expected


def test_relative_imports_are_followed(reads_as_mpi):
    assert reads_as_mpi("import tools.main", tools_in_main="from .sums import total", tools_in_sums=SUMS)
