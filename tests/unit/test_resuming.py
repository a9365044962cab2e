"""What a restart of a wrapper runs again."""

import pytest

from clusterdash.system import scripts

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
    "a folder that it enters": "C=$(cd out && ls -d checkpoint-* | tail -1)\ntorchrun t.py --load $C",
    "any other program": "C=$(uv run tools/newest.py out)\ntorchrun t.py --from $C",
    "a condition's program": "if gsutil -q stat $URL; then A=--more; fi\ntorchrun t.py $A",
    "a file of settings": "C=$(ls out)\ncat > $CFG <<EOF\nload: $C\nEOF\ntorchrun t.py $CFG",
    "a link": 'ln -sfn "$(ls -td out/* | head -1)" current\ntorchrun t.py --from current',
    "a dated label": "export WANDB_NAME=$(date)\nC=$(ls out)\ntorchrun t.py $C --run_name a$(date +%s)",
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
    "a guard": "[ -f base.pt ] || exit 1\ntorchrun t.py",
    "skipping what is done": "if [ ! -d checkpoints ]; then torchrun t.py; fi",
    "the next free folder": "while [ -d runs/$i ]; do i=$((i+1)); done\ntorchrun t.py --out runs/$i",
    "a counted folder": "N=$(ls runs | wc -l)\ntorchrun t.py --out runs/$N",
    "a dated directory": "D=$(TZ=UTC date +%s)\nLR=$(cat lr)\ncd runs/$D\ntorchrun t.py $LR",
    "clearing with xargs": "ls -d out/* | xargs rm -rf\nLR=$(cat lr)\ntorchrun t.py $LR",
    "clearing outputs that are called logs": "rm -rf $LOGS\nLR=$(cat lr)\ntorchrun t.py $LR --out $LOGS",
    "a new folder each time": "OUT=runs/$(date +%s)\nDATA=$(ls data/*.bin)\ntorchrun t.py $DATA --out $OUT",
}


UNSURE = {
    "a model to start from": "BASE=$(ls -d pre/checkpoint-* | tail -1)\ntorchrun t.py $BASE --out sft/$(date +%s)",
    "clearing on request": '[ "$FRESH" ] && rm -rf out\nC=$(ls -d out/step_*)\ntorchrun t.py --load $C',
    "the newest run, or a new one": "R=$(ls -td runs/* | head -1)\ntorchrun t.py ${R:-runs/$(date +%s)}",
}


@pytest.fixture
def restarts(tmp_path):
    def read(text, name="train.sh", **others):
        for file, content in {name: text, **others}.items():
            (tmp_path / file).write_text(content)
        return scripts.read(["python" if name.endswith(".py") else "bash", name], str(tmp_path), "")["restarts"]

    return read


@pytest.mark.parametrize("way", CHOOSES)
def test_a_script_whose_call_depends_on_files_restarts_from_the_top(restarts, way):
    assert restarts(CHOOSES[way])[""].startswith("top")


@pytest.mark.parametrize("way", DOES_NOT_CHOOSE)
def test_another_script_is_not_run_again(restarts, way):
    assert restarts(DOES_NOT_CHOOSE[way])[""] == "ranks"


@pytest.mark.parametrize("way", UNSURE)
def test_there_is_no_guess_where_either_way_could_lose_work(restarts, way):
    assert restarts(UNSURE[way])[""] == "unsure"


def test_each_program_has_its_own_kind_of_restart(restarts):
    found = restarts("torchrun t.py\nC=$(ls out/checkpoint-*)\ntorchrun eval.py $C")
    assert (found["t.py"], found["eval.py"]) == ("ranks", "top")


def test_a_choice_is_followed_into_another_script(restarts):
    assert restarts("[ -f last.pt ] && A=--load\nbash ./inner $A", inner='torchrun t.py "$@"')[""] == "top"


@pytest.mark.parametrize(("first", "restart"), [("", "top"), ("shutil.rmtree('out')", "unsure")])
def test_a_python_wrapper(restarts, first, restart):
    text = f"{first}\nmore = ['--load'] * os.path.exists('a')\nsubprocess.run(['torchrun', '--standalone', *more])"
    assert restarts(text, "t.py")[""] == restart


def test_a_python_script_that_only_prepares_has_no_say(restarts):
    prepare = {"prepare.py": "subprocess.run(['tar', 'xf', 'data']); shutil.rmtree('raw')"}
    assert restarts("python prepare.py\n[ -f last.pt ] && A=--load\ntorchrun t.py $A", **prepare)[""] == "top"
