"""From a killed rank to the next step of a stock Hugging Face Trainer on 2 hosts, with `datasets` installed.

With THOROUGH=1 it takes the median of three, and also measures an early failure and a job without --preload.
"""

import os
import shutil
import time
from functools import partial

from tests.benchmarks.recovery import TUNED, running
from tests.benchmarks.rig import compare, rig
from tests.harness import ready_standbys, wait_for

TRAINS = """
    import socket, torch, transformers
    from transformers.trainer_utils import get_last_checkpoint

    class Witness(transformers.TrainerCallback):
        steps = 0
        def on_step_end(self, *_, **__):
            self.steps += 1
            if self.steps == 1:
                stamp(socket.gethostname())
            time.sleep(0.2 * (self.steps > 1))  # as if it waited for a GPU
        def on_save(self, args, state, control, **_):
            stamp("saved")

    class SaveOnce(transformers.TrainerCallback):
        def on_step_end(self, args, state, control, **_):
            control.should_save = state.global_step == 2

    arguments = transformers.TrainingArguments("out", max_steps=10**6, save_strategy="no", use_cpu=True)
    config = transformers.GPT2Config(vocab_size=32, n_embd=8, n_layer=1, n_head=1, bos_token_id=0, eos_token_id=0)
    data = [{"input_ids": row, "labels": row} for row in torch.randint(32, (64, 8))]
    model = transformers.GPT2LMHeadModel(config)
    trainer = transformers.Trainer(model, arguments, train_dataset=data, callbacks=[Witness(), SaveOnce()])
    trainer.train(resume_from_checkpoint=get_last_checkpoint("out") if os.path.isdir("out") else None)
"""
PATIENCE = 240


def recover(bench, launcher, *options, early=False):
    """With `early`, the rank is killed as soon as there is a checkpoint, before any standby is ready."""
    shutil.rmtree(bench.cwd / "out", ignore_errors=True)
    line = bench.command(launcher, 2, 1, "trains.py", "--max-restarts", "1", *options)
    with running(bench, line.replace("; ", "; OMP_NUM_THREADS=1 ")):
        wait_for(lambda: len(bench.stamps("saved")) == 2, PATIENCE)
        if "--preload" in options and not early:
            wait_for(lambda: len(ready_standbys(bench.cwd)) == 2, PATIENCE)
        pid = next((bench.cwd / "stamps").glob("node2*")).name.split("@")[2]
        bench.lab("on", "node2", "kill", "-9", pid)
        struck = time.time()
        wait_for(lambda: len(bench.stamps("node")) == 4, PATIENCE)
        return bench.stamps("node")[-1] - struck


def main():
    with rig(2) as bench:
        bench.script("trains.py", TRAINS)
        ours = partial(recover, bench, "clusterdash", "--env", "OMP_NUM_THREADS=1")
        launchers = {
            "--preload transformers.trainer": partial(ours, "--preload", "transformers.trainer"),
            # A Trainer imports deepspeed wherever it is installed, as it is here.
            "the same, and deepspeed": partial(ours, "--preload", "transformers.trainer,deepspeed"),
            "torchrun, tuned": partial(recover, bench, "torchrun", *TUNED),
        }
        if os.environ.get("THOROUGH"):
            launchers["killed before standbys are ready"] = partial(
                ours, "--preload", "transformers.trainer", early=True
            )
            launchers["clusterdash without --preload"] = ours
        compare("From a killed rank to a Trainer's next step", "s", launchers, 3 if os.environ.get("THOROUGH") else 1)
