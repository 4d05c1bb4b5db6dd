"""Time ranking and training against the plain padded models of the tests.

    python benchmarks/sharing.py --data livebot --model unified-transformer
    python benchmarks/sharing.py --data livebot --model comheat --option backbone=scratch

Both sides use the same untrained weights, batches and precision (float32).
"""

import argparse
import sys
import time
from itertools import islice
from pathlib import Path

import torch
import yaml

from zoo.data.datamodule import CommentData
from zoo.registry import import_class, model_class_path

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import plain


def seconds(work, batches):
    """The time for all batches but the first, which warms up, and the results."""
    work(batches[0])
    start = time.perf_counter()
    results = [work(batch) for batch in batches[1:]]
    return time.perf_counter() - start, torch.cat(results)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--model", required=True)
    parser.add_argument("--data", required=True)
    parser.add_argument("--option", action="append", default=[], metavar="NAME=VALUE")
    parser.add_argument("--batches", type=int, default=4)
    parser.add_argument("--batch-size", type=int, default=64)
    arguments = parser.parse_args()

    options = {k: yaml.safe_load(v) for k, v in (pair.split("=") for pair in arguments.option)}
    data = CommentData(
        arguments.data, batch_size=arguments.batch_size, lists=["release"], clips_per_batch=1
    )
    torch.manual_seed(0)
    model = import_class(model_class_path(arguments.model))(**options)
    model.adapt(data)
    model.eval()
    sides = (lambda b: model.likelihood(b).log_probs, lambda b: plain.log_likelihood(model, b))

    for job, loader in (("rank", data.test_dataloader()), ("train", data.train_dataloader())):
        batches = list(islice(loader, arguments.batches + 1))

        def step(side, batch, training=job == "train"):
            with torch.set_grad_enabled(training):
                values = side(batch)
            if training:
                model.zero_grad()
                values.mean().backward()
            return values.detach()

        (fast, ours), (slow, theirs) = (seconds(lambda b, s=s: step(s, b), batches) for s in sides)
        print(
            f"{job:5}  zoo {fast / arguments.batches:.3f} s a batch, padded "
            f"{slow / arguments.batches:.3f} s: {slow / fast:.1f}x, "
            f"largest difference {float((ours - theirs).abs().max()):.0e}"
        )


if __name__ == "__main__":
    main()
