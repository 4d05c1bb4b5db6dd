"""Time ComHeat's SFT and RL steps against TRL's trainers.

    python benchmarks/against_trl.py [--videos N] [--bfloat16]

Both sides train rank-8 LoRA on all linear layers, without gradient checkpointing, on the same
prompts of 256 tokens and 8 comments for each. The prompts are real nearby comments, with no frames,
which TRL cannot take. Both get their RL rewards for free, and sample at most 32 tokens.
"""

import os
import statistics
import tempfile
import time
from itertools import pairwise

import torch
import trl
from datasets import Dataset
from peft import LoraConfig
from timing import DEVICE, ON_GPU, data_for, new_parser, stepper, timed, untrained
from transformers import PrinterCallback, TrainerCallback

from zoo.comheat.model import RL, SFT
from zoo.comheat.prompt import prompt_tokens
from zoo.comheat.rl import rl_loss
from zoo.data.batch import Batch, Context
from zoo.model import objective

COMMENTS, PROMPT_TOKENS, SAMPLE_TOKENS, KL_WEIGHT = 8, 256, 32, 0.05


class Clock(TrainerCallback):
    def __init__(self):
        self.ends = []

    def on_step_end(self, *_, **__):
        if ON_GPU:
            torch.cuda.synchronize()
        self.ends.append(time.perf_counter())


def videos(data, count):
    """Contexts that fill the prompt, and the real comments of each."""
    texts = (text for batch in data.train_dataloader() for text in batch.texts)
    for _ in range(count):
        about = " ".join(next(texts) for _ in range(40))
        yield Context(description=about), [next(texts) for _ in range(COMMENTS)]


def trl_step(trainer_class, config_class, rows, arguments, rewards=(), **options):
    dtype = "bfloat16" if arguments.bfloat16 else "float32"
    with tempfile.TemporaryDirectory() as folder:
        config = config_class(
            folder,
            per_device_train_batch_size=COMMENTS * arguments.videos,
            max_steps=arguments.repeats + 1,
            model_init_kwargs={"dtype": dtype},
            bf16=arguments.bfloat16,
            use_cpu=not ON_GPU,
            gradient_checkpointing=False,
            save_strategy="no",
            report_to=[],
            disable_tqdm=True,
            **options,
        )
        clock, lora = Clock(), LoraConfig(r=8, lora_alpha=16, target_modules="all-linear")
        trainer = trainer_class(
            arguments.backbone,
            *rewards,
            args=config,
            train_dataset=Dataset.from_list(rows),
            peft_config=lora,
            callbacks=[clock],
        )
        trainer.remove_callback(PrinterCallback)
        trainer.train()
    return statistics.mean(later - earlier for earlier, later in pairwise(clock.ends))


def main():
    parser = new_parser(__doc__)
    parser.add_argument("--videos", type=int, default=1, help="in a step")
    parser.add_argument("--bfloat16", action="store_true")
    arguments = parser.parse_args()
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

    data, size = data_for("comheat"), arguments.videos
    model = untrained(
        "comheat",
        data,
        backbone=arguments.backbone,
        backbone_precision="bfloat16" if arguments.bfloat16 else "float32",
        max_prompt_tokens=PROMPT_TOKENS - 1,  # and the start token
        max_sample_tokens=SAMPLE_TOKENS,
    )
    contexts, comments = zip(*videos(data, size * (arguments.repeats + 1)), strict=True)
    starts = range(0, len(contexts), size)
    batches = [Batch(contexts[n : n + size], comments[n : n + size]) for n in starts]
    tokenizer = model.tokenizer
    prompts = [[*x, tokenizer.start] for x in prompt_tokens(contexts, tokenizer, PROMPT_TOKENS - 1)]

    def compare(job, stage, loss, theirs):
        model.begin(stage)
        ours, _ = timed(stepper(model.train(), loss, arguments.bfloat16), batches)
        print(f"| {job} | {theirs:.3g} | {ours:.3g} | {theirs / ours:.1f}× |", flush=True)

    print("| Job | TRL (s) | zoo (s) | Speed-up |")
    rows = [
        {"input_ids": prompt + ids, "completion_mask": [0] * len(prompt) + [1] * len(ids)}
        for prompt, texts in zip(prompts, comments, strict=True)
        for ids in tokenizer.encode_comments(texts, model.max_comment_tokens)
    ]
    theirs = trl_step(trl.SFTTrainer, trl.SFTConfig, rows, arguments, completion_only_loss=True)
    compare("SFT step", SFT, lambda batch: objective([model.likelihood(batch).loss()]), theirs)

    def length(completions, **_):
        return [float(len(text)) for text in completions]

    def rl(batch):
        def reward(samples):
            return torch.tensor(length(samples.texts), device=DEVICE)

        return objective(rl_loss(model, reward, batch, COMMENTS, KL_WEIGHT).values())

    rows = [{"prompt": tokenizer.decode(prompt) + "\n"} for prompt in prompts]
    sampling = {"num_generations": COMMENTS, "max_completion_length": SAMPLE_TOKENS}
    theirs = trl_step(
        trl.RLOOTrainer, trl.RLOOConfig, rows, arguments, [length], beta=KL_WEIGHT, **sampling
    )
    compare("RL step", RL, rl, theirs)


if __name__ == "__main__":
    main()
