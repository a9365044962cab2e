"""Reading a command for a launcher."""

import shlex

import pytest

from clusterdash.system import scripts


@pytest.fixture
def read(tmp_path):
    def read(text, command="bash train.sh", **files):
        for name, content in {"train.sh": text, **{name.replace("_", "."): one for name, one in files.items()}}.items():
            (tmp_path / name).write_bytes(content.encode())
        return scripts.read(shlex.split(command), str(tmp_path), "", with_modules=True)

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


@pytest.mark.parametrize(
    ("text", "seeks"),
    [
        ("if [ -d $OUT/checkpoint-last ]; then A=1; fi", True),
        ("LAST=$(ls -t out/*.ckpt | head -1)", True),
        ('[ -f x ] && ARGS+=" --resume x"', True),
        ("if [ -f $OUT/last.pt ]; then A=1; fi", True),
        ("F=out/model.safetensors; test -f $F && A=1", True),
        ("if true; then INIT=resume; fi", True),
        ("if [ -f last.pt ]; then\n  rm last.pt\nfi", False),
        ("OUT=checkpoints; [ -d $OUT ] && rm -r $OUT", False),
        ("torchrun t.py --resume_from_checkpoint latest", False),
    ],
)
def test_a_script_that_looks_for_a_checkpoint(read, text, seeks):
    assert read(text)["seeks_checkpoint"] == seeks


def starts_from_top(found):
    return found["seeks_checkpoint"] or found["follows_files"]


CHOOSES = {
    "a test": "if [ -f out/state.bin ]; then MORE=--continue; fi\ntorchrun t.py $MORE",
    "a test and &&": 'test -s run/meta.json &&\n  ARGS+=(--load run)\ntorchrun t.py "${ARGS[@]}"',
    "two calls": "if [[ -d $OUT/iter_1 ]]\nthen\n  torchrun t.py --load $OUT\nelse\n  torchrun t.py\nfi",
    "a listing": "N=$(ls out | sort -n | tail -1)\nFROM=out/$N\ntorchrun t.py --from $FROM",
    "a quoted listing": 'torchrun t.py --from "$(find out -name step_* | tail -1)"',
    "a file's text": "STEP=`cat out/step.txt`; torchrun t.py --step ${STEP:-0}",
    "read": "read STEP < out/step.txt; torchrun t.py --step $STEP",
    "a glob": "for d in out/step_*; do FROM=$d; done\ntorchrun t.py --from $FROM",
    "an array": 'ALL=(out/step_*)\ntorchrun t.py --from "${ALL[-1]}"',
    "a helper script": "FROM=$(python tools/newest.py out)\ntorchrun t.py $FROM",
    "a function": "newest() {\n  ls -td out/* | head -1\n}\nFROM=$(newest)\ntorchrun t.py $FROM",
    "a call in a function": 'go() {\n  torchrun t.py "$@"\n}\nif [ -e out/state ]; then go --load; else go; fi',
    "an exported variable": "[ -e out/state ] && export INIT_FROM=out\ntorchrun t.py",
    "set": '[ -e out/state ] && set -- "$@" --load\ntorchrun t.py "$@"',
    "clearing only at first": "if [ -f out/state ]; then A=--load; else rm -rf out; fi\ntorchrun t.py $A",
    "clearing what is no output": "rm -rf /tmp/x logs\n[ -f out/state ] && A=--load\ntorchrun t.py $A\nrm -rf out",
    "a dated log": "[ -f out/state ] && A=--load\ntorchrun t.py $A 2>&1 | tee log-$(date +%s).txt",
    "a tool with a launcher inside": "[ -f out/state ] && A=--load\nsome-cli train $A",
}
DOES_NOT_CHOOSE = {
    "preparing data": "if [ ! -f data/train.bin ]; then python prepare.py; fi\ntorchrun t.py",
    "preparing, with &&": "python prepare.py && torchrun t.py",
    "a check": "[ -f $CONFIG ] || exit 1\ntorchrun t.py $CONFIG",
    "its own folder": 'HERE=$(dirname $(readlink -f $0))\ntorchrun "$HERE/t.py"',
    "counting GPUs": "GPUS=$(ls /dev/nvidia? | wc -l)\ntorchrun --nproc_per_node $GPUS t.py",
    "a star in an argument": "ARGS=(\n --layers [1]*48\n)\ntorchrun t.py ${ARGS[@]}",
    "a token": "export HF_TOKEN=$(cat ~/.token)\ntorchrun t.py",
    "clearing its outputs": "rm -rf out\nDATA=$(ls data/*.bin)\ntorchrun t.py $DATA",
    "clearing, and fetching weights": "rm -rf out\n[ -f base.pt ] || wget $URL\ntorchrun t.py",
    "a new folder each time": "OUT=runs/$(date +%s)\nDATA=$(ls data/*.bin)\ntorchrun t.py $DATA --out $OUT",
}


@pytest.mark.parametrize("way", CHOOSES)
def test_a_script_whose_call_depends_on_files_restarts_from_the_top(read, way):
    assert starts_from_top(read(CHOOSES[way]))


@pytest.mark.parametrize("way", DOES_NOT_CHOOSE)
def test_another_script_is_not_run_again(read, way):
    assert not starts_from_top(read(DOES_NOT_CHOOSE[way]))


def test_a_choice_is_followed_into_another_script(read):
    assert starts_from_top(read("[ -f out/state ] && A=--load\nbash ./inner.sh $A", inner_sh='torchrun t.py "$@"'))


@pytest.mark.parametrize(("first", "from_top"), [("", True), ("shutil.rmtree('out')", False)])
def test_a_python_wrapper_whose_call_depends_on_files(read, first, from_top):
    text = f"{first}\nmore = ['--load'] * os.path.exists('out')\nsubprocess.run(['torchrun', '--standalone', *more])"
    assert starts_from_top(read("", "python t.py", t_py=text)) == from_top


def test_scripts_and_variables_that_refer_to_themselves_end(read):
    assert read('A="$A $B"; B="$A $A"; A="$B"\n$A\nbash train.sh\n' * 200)["launcher"] == ""


def test_python_does_not_warn_about_a_script_that_is_only_read(read, recwarn):
    assert read("", "python t.py", t_py=r"os.system('torchrun t.py \d')")["launcher"] and not recwarn


@pytest.mark.parametrize(
    ("text", "needs_mpi"),
    [
        ("from mpi4py import MPI\nimport torch\nrank = MPI.COMM_WORLD.rank", True),
        ("import mpi4py", False),
        ("from mpi4py import MPI\nrank = os.getenv('RANK', MPI.COMM_WORLD.rank)", False),
        ("from mpi4py import MPI\nMPI.COMM_WORLD.barrier()\ndist.init_process_group()", False),
    ],
)
def test_an_mpi4py_program(read, text, needs_mpi):
    assert read("", "python t.py", t_py=text)["mpi"] == needs_mpi


@pytest.mark.parametrize(
    ("script", "module", "needs_mpi"),
    [
        ("from tools import average", "from mpi4py import MPI\nMPI.COMM_WORLD", True),
        ("import os, tools as t", "from mpi4py import MPI\nMPI.COMM_WORLD", True),
        ("if many:\n    import tools", "from mpi4py import MPI\nMPI.COMM_WORLD", False),
        ("import tools", "try:\n    from mpi4py import MPI\n    MPI.COMM_WORLD\nexcept ImportError: ...", False),
        ("import tools\ndist.init_process_group()", "from mpi4py import MPI\nMPI.COMM_WORLD", False),
    ],
)
def test_mpi4py_in_a_module_of_the_project(read, script, module, needs_mpi):
    assert read("", "python t.py", t_py=script, tools_py=module)["mpi"] == needs_mpi
