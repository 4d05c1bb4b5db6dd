"""Time each model's training, ranking and generation against its plain padded version.

    python benchmarks/speed.py [--model NAME ...] [--repeats N]
    python benchmarks/speed.py --scale 10

Both sides have the same untrained weights at the paper's size, the same batches, float32 and no
dropout. With --scale, zoo alone runs on batches that many times larger, and memory is shown.
"""

import sys
from copy import deepcopy
from itertools import cycle
from pathlib import Path

import torch
from timing import (
    ON_GPU,
    data_for,
    first,
    in_bfloat16,
    new_parser,
    peak_gigabytes,
    stepper,
    timed,
    untrained,
)
from torch import nn

from zoo.data.batch import Batch
from zoo.echo.model import Echo
from zoo.generative import GenerativeModel
from zoo.nn.decoding import Decoding
from zoo.nn.linear import Linear
from zoo.registry import CONTROLS, MODELS

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import plain

GREEDY = Decoding("greedy", max_tokens=20)
SIZES = {"train": 64, "rank": 8, "generate": 64}  # comments, clips and clips in a batch
SLOW_ON_A_CPU = {
    "echo": SIZES | {"rank": 1},
    "comheat": {"train": 8, "rank": 1, "generate": 8},
    "matching-transformer": {"train": 16, "rank": 1, "generate": 1},
}
# Matching generates by ranking. Echo's loss has no per-comment form, and its oracle needs a CPU.
NO_PLAIN = {("matching-transformer", "generate"), ("echo", "train"), ("echo", "generate")}
NO_PLAIN |= {("echo", "rank")} if ON_GPU else set()


def fast_scores(model, batch):
    if isinstance(model, GenerativeModel):
        return model.likelihood(batch).log_probs
    if torch.is_grad_enabled():
        return model.match(model.encode(batch.contexts), batch.owners, batch.texts)
    return model.score(batch)["score"]


def plain_scores(model, batch):
    """When ranking, one clip at a time: more would not fit in memory."""
    if torch.is_grad_enabled():
        return plain.scores(model, batch)
    clips = zip(batch.contexts, batch.comments, strict=True)
    return torch.cat([plain.scores(model, Batch([clip], [texts])) for clip, texts in clips])


def plain_comments(model, contexts):
    if not hasattr(model, "lm"):
        return plain.greedy(model, contexts)
    # ComHeat meets the cached decoding of transformers.
    tokenizer = model.tokenizer
    start = model.lm.get_input_embeddings().weight[[tokenizer.start]]
    prompts = plain.prompt_embeddings(model, contexts)
    embedded, real = plain.pad([torch.cat([prompt, start]).flip(0) for prompt in prompts])
    with plain.own_attention(model.lm) as lm:
        tokens = lm.generate(
            inputs_embeds=embedded.flip(1),
            attention_mask=real.flip(1).long(),
            do_sample=False,
            min_new_tokens=1,
            max_new_tokens=GREEDY.max_tokens,
            suppress_tokens=[token for token in tokenizer.special if token != tokenizer.end],
        )
    return [[tokenizer.decode(row)] for row in tokens.tolist()]


def worker(job, model, is_plain=False, bfloat16=False):
    """A function that does the job for one batch."""
    scores = plain_scores if is_plain else fast_scores
    model.train(job == "train")
    if job == "train":
        loss = None if isinstance(model, Echo) else lambda batch: -scores(model, batch).mean()
        return stepper(model, loss, bfloat16)

    @torch.no_grad()
    def answer(batch):
        with in_bfloat16(bfloat16):
            if job == "rank":
                return scores(model, batch)
            return (plain_comments if is_plain else type(model).generate)(model, batch.contexts)

    return answer


def with_stock_layers(model):
    model = deepcopy(model)
    for layer in model.modules():
        if type(layer) is Linear:
            layer.__class__ = nn.Linear
    return model


def difference(ours, theirs):
    if torch.is_tensor(ours):
        return f"{float((ours - theirs).abs().max()):.0e}"
    return f"{sum(a != b for a, b in zip(ours, theirs, strict=True))} of {len(ours)}"


def batches_for(job, data, size):
    """Test clips come round again if they run out."""
    data.batch_size, data.clips_per_batch = size, 1
    if job == "train":
        yield from data.train_dataloader()
        return
    clips = cycle(data.test_dataloader())
    while True:
        some = first(clips, size)
        yield Batch([clip.contexts[0] for clip in some], [clip.comments[0] for clip in some])


def built(name, data, backbone, precision):
    options = {"backbone": backbone, "backbone_precision": precision} if name == "comheat" else {}
    model = untrained(name, data, dropout=False, **options)
    model.decoding = GREEDY
    return model


def measure(name, arguments):
    """Yields a row of the table for each job."""
    data = data_for(name)
    model = halved = built(name, data, arguments.backbone, "float32")
    if name == "comheat" and not arguments.scale:
        halved = built(name, data, arguments.backbone, "bfloat16")
    stock = None if arguments.scale else with_stock_layers(model)
    for job, size in (SIZES if ON_GPU else SLOW_ON_A_CPU.get(name, SIZES)).items():
        if job not in arguments.job:
            continue
        size *= arguments.scale or 1
        batches = first(batches_for(job, data, size), arguments.repeats + 1)
        # Where a batch is slow, a single comment does for warming up.
        one = Batch(batches[0].contexts[:1], [batches[0].comments[0][:1]])
        brief = [batches[0] if ON_GPU else one, *batches[1:]]
        peak_gigabytes()
        if arguments.scale:
            seconds, _ = timed(worker(job, model), brief)
            yield job, size, f"{seconds:.3g}", f"{peak_gigabytes():.1f}"
            continue
        fast, ours = timed(worker(job, model), batches)
        half, _ = timed(worker(job, halved, bfloat16=True), batches)
        if (name, job) in NO_PLAIN:
            yield job, size, "", f"{fast:.3g}", f"{half:.3g}", "", ""
            continue
        slow, theirs = timed(worker(job, stock, is_plain=True), brief)
        seconds = (f"{value:.3g}" for value in (slow, fast, half))
        yield job, size, *seconds, f"{slow / fast:.1f}×", difference(ours[-1], theirs[-1])


def main():
    parser = new_parser(__doc__)
    parser.add_argument("--model", nargs="+", default=[m for m in MODELS if m not in CONTROLS])
    parser.add_argument("--job", nargs="+", default=list(SIZES), choices=SIZES)
    parser.add_argument("--scale", type=int)
    arguments = parser.parse_args()
    compared = "Plain (s) | zoo (s) | zoo, bf16 (s) | Speed-up | Difference"
    print(f"| Model | Job | Batch | {'zoo (s) | Memory (GB)' if arguments.scale else compared} |")
    for name in arguments.model:
        for row in measure(name, arguments):
            print(f"| `{name}` | {' | '.join(map(str, row))} |", flush=True)


if __name__ == "__main__":
    main()
