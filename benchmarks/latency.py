"""Time one live comment on a CPU: from a clip's context to a screened suggestion.

    python benchmarks/latency.py RUN/best.ckpt --data livebot

Each dev clip is answered alone, once, with the default decoding. Loading is not counted.
"""

import argparse
import time

import numpy as np
import torch

from zoo.data.datamodule import CommentData
from zoo.runs.loading import load_model

WARM_UP = 5


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("checkpoint")
    parser.add_argument("--data", required=True)
    parser.add_argument("--clips", type=int, default=300)
    parser.add_argument("--threads", type=int, default=1)
    arguments = parser.parse_args()

    torch.set_num_threads(arguments.threads)
    torch.manual_seed(0)
    model = load_model(arguments.checkpoint)
    data = CommentData(arguments.data, max_clips=WARM_UP + arguments.clips, retrieve=False)
    contexts = [context for batch in data.val_dataloader() for context in batch.contexts]
    rows = []
    for context in contexts:
        wall, cpu = time.perf_counter(), time.process_time()
        model.suggest([context])
        rows.append((time.perf_counter() - wall, time.process_time() - cpu))
    for clock, seconds in zip(("wall", "CPU"), np.array(rows[WARM_UP:]).T, strict=True):
        median, high, most = 1000 * np.quantile(seconds, [0.5, 0.95, 1])
        print(f"{clock:4}  median {median:.0f} ms, 95% within {high:.0f} ms, most {most:.0f} ms")


if __name__ == "__main__":
    main()
