"""Carry out many training runs in one set of processes, and record what each device saw.

python processes.py RUNS.json
"""

import faulthandler
import json
import os
import socket
import subprocess
import sys
import time
from collections import Counter
from contextlib import ExitStack
from itertools import islice
from pathlib import Path
from unittest.mock import patch

import pytest
import torch
from helpers import tiny_model
from lightning import Callback, seed_everything
from torch import distributed as dist
from torch import nn

from zoo.comheat import sft
from zoo.data.datamodule import CommentData
from zoo.files import write_json
from zoo.nn.decoding import Decoding
from zoo.runs import checkpointer
from zoo.runs.evaluation import evaluate
from zoo.runs.loading import constructor_options, load_model
from zoo.runs.training import fit

DATA = {
    "batch_size": 4,
    "drop_context": 0.3,
    "max_clips": 3,  # odd, so that one device has a filler in the last step
    "clips_per_batch": 1,
    "lists": ["same-video"],
}
STEPS = 3
LOOPBACK = socket.if_nameindex()[0][1]


class Interrupted(BaseException):
    pass


def uneven_seed():
    """One whose first batches leave a device without work, and show only one device frames."""
    for seed in range(500):
        seed_everything(seed, verbose=False)
        batches = islice(CommentData("tiny", **DATA).train_dataloader(), STEPS)
        shown = [sorted(bool(context.frames) for context in batch.contexts) for batch in batches]
        if [True] in shown and [False, True] in shown:
            return seed
    raise AssertionError("no seed gives uneven batches")


class Watch(Callback):
    """Writes each step's gradients, and what each device saw, beside the run's folder."""

    def __init__(self, out, stop_in=None):
        self.out, self.stop_in, self.seen, self.hooks = out, stop_in, Counter(), []

    def on_train_start(self, trainer, model):
        if hasattr(model, "lm"):
            self.hooks = self.watch_backbone(model.lm.base_model)

    def watch_backbone(self, body):
        layers = [layer.base_layer for layer in body.modules() if hasattr(layer, "base_layer")]

        def count_whole(*_):
            whole = sum(type(x.weight) is nn.Parameter and x.weight.numel() > 0 for x in layers)
            self.seen["whole layers"] = max(self.seen["whole layers"], whole)

        def in_each_direction(module, inputs, output):
            count_whole()
            if output.requires_grad:
                output.register_hook(count_whole)

        return [layer.mlp.register_forward_hook(in_each_direction) for layer in body.layers]

    def on_train_batch_start(self, trainer, model, batch, _):
        if model.stage.name == self.stop_in and trainer.global_step == STEPS - 1:
            raise Interrupted
        self.seen["fillers"] += batch.filler

    def on_after_backward(self, trainer, model):
        if trainer.fit_loop._should_accumulate():
            return
        trained = [p for p in model.parameters() if p.requires_grad]
        if engine := getattr(trainer.strategy, "engine", None):
            found = map(trainer.strategy.deepspeed.utils.safe_get_full_grad, trained)
            own = sum(x["exp_avg"].numel() for x in engine.basic_optimizer.state.values())
            self.seen["share of Adam's state"] = own / sum(p.numel() for p in trained)
        else:
            found = (p.grad for p in trained)
        gradient = torch.cat([x.flatten().float().cpu() for x in found])
        if trainer.is_global_zero:
            torch.save(gradient, f"{self.out}.{model.stage.name}.step-{trainer.global_step}")

    def on_train_end(self, trainer, model):
        for hook in self.hooks:
            hook.remove()
        write_json(Path(f"{self.out}.{model.stage.name}.rank-{trainer.global_rank}"), self.seen)

    def on_test_batch_start(self, trainer, model, batch, number, *_):
        """Only the first device asks the backbone something, as if the others' were cached."""
        if number == 0 and trainer.is_global_zero and (chat := model.chat_model()):
            write_json(Path(f"{self.out}.chat"), chat.ask(["Hi"], max_tokens=4))


def carry_out(out, trainer, name=None, model=(), data=(), stop_in=None, checkpoint=None, **options):
    """Fit a tiny model without dropout and test it, or evaluate a checkpoint.

    Args:
        stop_in: Interrupt this stage before its last step, and resume.
    """
    os.environ["ZOO_CACHE"] = f"{out}.cache"
    defaults = {"accelerator": "cpu", "precision": "32-true", "max_steps": STEPS}

    def call(command, built, watch):
        built.decoding = Decoding(n=2, max_tokens=4)
        given = defaults | trainer | {"enable_progress_bar": False, "callbacks": [watch]}
        dataset = CommentData("tiny", **DATA | dict(data))
        return command(built, dataset, out, trainer=given, **options)

    if checkpoint:
        return call(evaluate, load_model(checkpoint), Watch(out))
    model = constructor_options(type(tiny_model(name)), {"dropout": 0.0}) | dict(model)
    with patch.multiple(sft, GAP_INTERVAL=2, GAP_CLIPS=1):
        if stop_in:
            with patch.object(checkpointer, "SECONDS_BETWEEN_SAVES", 0), pytest.raises(Interrupted):
                call(fit, tiny_model(name, **model), Watch(out, stop_in))
        return call(fit, tiny_model(name, **model), Watch(out))


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def stop(process):
    process.terminate()
    try:
        process.wait(10)
    except subprocess.TimeoutExpired:  # Lightning puts off SIGTERM until the step ends
        process.kill()


def run_together(commands, environments, seconds=600):
    """Each command's stdout. If one fails or time runs out, all are stopped."""
    paths = [str(Path(__file__).parent), *filter(None, [os.environ.get("PYTHONPATH")])]
    shared = os.environ | {"PYTHONPATH": os.pathsep.join(paths), "OMP_NUM_THREADS": "1"}
    shared |= {"GLOO_SOCKET_IFNAME": LOOPBACK, "NCCL_SOCKET_IFNAME": LOOPBACK}
    logs = [(Path(f"{n}.out"), Path(f"{n}.err")) for n in range(len(commands))]
    with ExitStack() as held:
        started = []
        for command, environment, files in zip(commands, environments, logs, strict=True):
            out, err = (held.enter_context(file.open("w")) for file in files)
            line = [sys.executable, *command]
            process = subprocess.Popen(line, env=shared | environment, stdout=out, stderr=err)
            held.callback(stop, process)
            started.append(process)
        deadline = time.monotonic() + seconds
        while None in (codes := [process.poll() for process in started]) and not any(codes):
            if time.monotonic() > deadline:
                break
            time.sleep(0.1)
    assert set(codes) == {0}, "\n".join([str(codes), *(err.read_text()[-6000:] for _, err in logs)])
    return [out.read_text() for out, _ in logs]


def on_slurm_nodes(runs, nodes=2, backend=None, own_gpus=False, seconds=600):
    """Carry out the runs as SLURM would start them on nodes of one device each, all on loopback."""
    placed = {"devices": 1, "num_nodes": nodes}
    runs = [run | {"trainer": placed | run["trainer"]} for run in runs]
    Path("runs.json").write_text(json.dumps({"runs": runs, "backend": backend, "seconds": seconds}))
    job = {"SLURM_NTASKS": nodes, "SLURM_NNODES": nodes, "SLURM_NTASKS_PER_NODE": 1}
    job |= {"SLURM_LOCALID": 0, "SLURM_JOB_NAME": "zoo", "SLURM_NODELIST": "127.0.0.1"}
    job |= {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free_port()}
    tasks = [job | {"SLURM_PROCID": node, "SLURM_NODEID": node} for node in range(nodes)]
    if own_gpus:
        tasks = [task | {"CUDA_VISIBLE_DEVICES": node} for node, task in enumerate(tasks)]
    environments = [{name: str(value) for name, value in task.items()} for task in tasks]
    run_together([[__file__, "runs.json"]] * nodes, environments, seconds)


if __name__ == "__main__":
    plan = json.loads(Path(sys.argv[1]).read_text())
    faulthandler.dump_traceback_later(plan["seconds"] - 5)  # shows where it hung
    if plan["backend"]:
        rank, size = (int(os.environ[name]) for name in ("SLURM_PROCID", "SLURM_NTASKS"))
        dist.init_process_group(plan["backend"], rank=rank, world_size=size)
    for run in plan["runs"]:
        print(f"\n{run['out']}", file=sys.stderr, flush=True)
        carry_out(**run)
