"""Reading a command for a launcher."""

import shlex

import pytest

from clusterdash.system import scripts


@pytest.fixture
def read(tmp_path):
    def read(text, command="bash train.sh", **files):
        for name, content in {"train.sh": text, **{name.replace("_", "."): one for name, one in files.items()}}.items():
            (tmp_path / name).write_bytes(content.encode())
        return scripts.read(shlex.split(command), str(tmp_path), "")

    return read


@pytest.mark.parametrize(
    ("text", "launcher"),
    [
        ("torchrun t.py", "torchrun"),
        ("\ufeff#!/bin/bash\r\nA=1 B='x y' \\\r\n  /opt/env/bin/torchrun t.py\r\n", "torchrun"),
        ("if true; then exec nice -n 5 timeout 2h torchrun t.py; fi", "torchrun"),
        ("$PYTHON -u -m torch.distributed.launch t.py", "torchrun"),
        ('CMD="torchrun --nproc_per_node 8"\n$CMD t.py', "torchrun"),
        ('cmd=(torchrun --standalone)\n"${cmd[@]}" t.py', "torchrun"),
        ("${LAUNCHER:-accelerate launch} t.py", "accelerate"),
        ("conda run -n deepspeed accelerate launch t.py", "accelerate"),
        ("cd /x && deepspeed t.py | tee log", "deepspeed"),
        ("bash -c 'srun python t.py'", "srun"),
        ("if x; then srun t; else torchrun t; fi", "torchrun"),
        ("# torchrun t.py\npython t.py  # or torchrun", ""),
        ("echo torchrun; which mpirun; pip install deepspeed accelerate", ""),
        ("python t.py --strategy deepspeed --launcher srun", ""),
        ("MODE=deepspeed\ncase $MODE in\n deepspeed|torchrun) echo;;\nesac", ""),
        ("cat <<EOF\ntorchrun t.py\nEOF\npython t.py", ""),
        ("accelerate env; mpirun --version", ""),
        ("echo it's unclosed\npython t.py", ""),
    ],
)
def test_a_shell_script(read, text, launcher):
    assert read(text)["launcher"] == launcher


def test_the_place_is_the_file_and_line(read):
    assert read('. "$(dirname "$0")/x"\n$ROOT/inner.sh', inner_sh="a \\\n b\ntorchrun t")["where"] == "inner.sh, line 3"


def test_a_script_that_runs_its_arguments(read):
    assert read('export A=1\nexec "$@"', "bash train.sh torchrun t.py")["launcher"] == "torchrun"


@pytest.mark.parametrize(
    ("text", "launcher"),
    [
        ("import subprocess\nsubprocess.run(['torchrun', '--standalone', 't.py'])", "torchrun"),
        ("import os\nos.system(f'accelerate launch {x}')", "accelerate"),
        ("from torch.distributed.run import main", "torchrun"),
        ('"""torchrun --standalone t.py"""\nimport subprocess\nsubprocess.run(["git", "-v"])', ""),
        ("import subprocess\nif 'LOCAL_RANK' not in env: subprocess.run(['torchrun', '-m', 'x'])", ""),
    ],
)
def test_a_python_program(read, text, launcher):
    assert read("", "python tool.py", tool_py=text)["launcher"] == launcher


@pytest.mark.parametrize(
    ("text", "once_a_host"),
    [
        ("python t.py --nodes $NNODES --node-rank ${NODE_RANK:-0}", True),
        ("export NODE_RANK=$GROUP_RANK; python t.py $NODE_RANK", False),
        ("echo on node ${NODE_RANK:-0}; python t.py", False),
        ("NNODES=2; python t.py --batch $((64 / $NNODES))", False),
        ("python t.py $LOCAL_RANK $NNODES", False),
        ("python t.py $RANK $WORLD_SIZE", False),
    ],
)
def test_node_variables(read, text, once_a_host):
    assert read(text)["reads_place"] == once_a_host


@pytest.mark.parametrize(
    ("text", "is_mlx"),
    [
        ("import mlx.core as mx", True),
        ("lazy import mlx.core as mx", True),
        ("import torch\nimport mlx.core", False),
        ("mlx = 1", False),
    ],
)
def test_an_mlx_program(read, text, is_mlx):
    assert read("", "python t.py", t_py=text)["mlx"] == is_mlx


def test_scripts_and_variables_that_refer_to_themselves_end(read):
    assert read('A="$A $B"; B="$A $A"; A="$B"\n$A\nbash train.sh\n' * 200)["launcher"] == ""


def test_python_does_not_warn_about_a_script_that_is_only_read(read, recwarn):
    assert read("", "python t.py", t_py=r"os.system('torchrun t.py \d')")["launcher"] and not recwarn


@pytest.mark.parametrize(
    ("text", "installs"),
    [
        ("uv -q sync", True),
        ("make install", True),
        ("python -m pip install -e .", True),
        ("conda activate ml; echo pip", False),
    ],
)
def test_a_script_that_installs_packages(tmp_path, text, installs):
    (tmp_path / "train.sh").write_text(text)
    assert scripts.installs_packages(["bash", "train.sh"], str(tmp_path)) == installs
