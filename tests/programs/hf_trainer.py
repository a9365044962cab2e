"""Hugging Face's Trainer on a tiny GPT-2. A first run stands still after step 4; a resumed one ends at step 8."""

import hashlib
import os
import signal
import sys

import torch
import transformers
from transformers.trainer_utils import get_last_checkpoint


class Witness(transformers.TrainerCallback):
    def on_train_begin(self, args, state, control, **_):
        self.first = state.global_step
        print(f"\nstarted at {self.first} with {args.world_size}")

    def on_step_begin(self, args, state, control, **_):
        if state.global_step == 4 and not self.first and "--straight" not in sys.argv:
            print("\nstanding still")
            signal.pause()


arguments = transformers.TrainingArguments("out", max_steps=8, save_steps=4, per_device_train_batch_size=2)
transformers.set_seed(0)
tokens = torch.randint(32, (64, 8))
torch.manual_seed(arguments.process_index)  # so only a real job ends with equal weights
config = transformers.GPT2Config(vocab_size=32, n_embd=8, n_layer=1, n_head=1, bos_token_id=0, eos_token_id=0)
model = transformers.GPT2LMHeadModel(config)
data = [{"input_ids": row, "labels": row} for row in tokens]
trainer = transformers.Trainer(model, arguments, train_dataset=data, callbacks=[Witness()])
trainer.train(resume_from_checkpoint=get_last_checkpoint("out") if os.path.isdir("out") else None)
digest = hashlib.sha256(model.lm_head.weight.detach().numpy().tobytes()).hexdigest()
print(f"\nended at {trainer.state.global_step} with weights {digest}")
torch.distributed.barrier()
os._exit(0)  # gloo's threads now and then abort an interpreter that is shutting down
