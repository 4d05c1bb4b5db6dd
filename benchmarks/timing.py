"""What the speed benchmarks share: a clock, a memory gauge, and models at their papers' sizes."""

import argparse
import re
import statistics
import time
from itertools import islice
from pathlib import Path

import torch
from trl.trainer.utils import disable_dropout_in_model

from zoo.data.datamodule import CommentData
from zoo.model import objective
from zoo.nn.pretrained import best_device
from zoo.registry import import_class, model_class_path

BACKBONE = "HuggingFaceTB/SmolLM2-135M-Instruct"
DATASETS = {"mml-cg": "videoic", "klvcg": "movielc"}  # the others' papers use Livebot
DEVICE = best_device()
ON_GPU = DEVICE.type == "cuda"


def new_parser(description):
    parser = argparse.ArgumentParser(description=description.splitlines()[0])
    parser.add_argument("--repeats", type=int, default=2, help="timed batches of each job")
    parser.add_argument("--backbone", default=BACKBONE, help="of ComHeat")
    return parser


def timed(work, batches, warm_up=1):
    """The mean seconds that a batch takes after the first ones, and all results."""
    seconds, results = [], []
    for batch in batches:
        start = time.perf_counter()
        results.append(work(batch))
        if ON_GPU:
            torch.cuda.synchronize()
        seconds.append(time.perf_counter() - start)
    return statistics.mean(seconds[warm_up:]), results


def peak_gigabytes():
    """The most memory used since the last call: the GPU's, or (Linux) all of the process's."""
    if ON_GPU:
        peak = torch.cuda.max_memory_allocated()
        torch.cuda.reset_peak_memory_stats()
        return peak / 1e9
    kilobytes = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]
    Path("/proc/self/clear_refs").write_text("5")
    return int(kilobytes) / 1e6


def in_bfloat16(enabled=True):
    """Mixed precision as Lightning sets it."""
    return torch.autocast(DEVICE.type, torch.bfloat16, enabled, cache_enabled=False)


def data_for(name, **options):
    """The dataset of a model's paper, showing what the authors' code would be given."""
    return CommentData(DATASETS.get(name, "livebot"), lists=["release"], retrieve=False, **options)


def first(loader, count):
    return list(islice(loader, count))


def untrained(name, data, dropout=True, **options):
    torch.manual_seed(0)
    model = import_class(model_class_path(name))(**options)
    model.adapt(data)
    model.begin(model.stages[-1 if name == "klvcg" else 0])
    if not dropout:
        disable_dropout_in_model(model)
    return model.to(DEVICE)


def stepper(model, loss=None, bfloat16=False):
    """A function that takes one whole training step on a batch."""
    loss = loss or (lambda batch: objective(model.loss(batch).values()))
    optimizer = torch.optim.Adam([p for p in model.parameters() if p.requires_grad], 0, fused=True)

    def step(batch):
        with in_bfloat16(bfloat16):
            value = loss(batch)
        value.backward()
        optimizer.step()
        optimizer.zero_grad()
        return value.detach()

    return step
