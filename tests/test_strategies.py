"""Two real processes learn and measure what one does, under each strategy."""

import json
import os
from importlib.util import find_spec
from pathlib import Path

import pytest
import torch
from backbones import save_backbone
from helpers import TINY, read_lines, tiny_flags, tiny_model
from lightning.pytorch.strategies import ModelParallelStrategy
from processes import STEPS, carry_out, free_port, on_slurm_nodes, run_together, uneven_seed

from zoo import extras
from zoo.errors import UserError
from zoo.files import read_json
from zoo.runs.trainers import new_trainer

pytestmark = pytest.mark.usefixtures("tiny")
needs_deepspeed = pytest.mark.skipif(not find_spec("deepspeed"), reason="needs the deepspeed extra")
SHARDED = [
    "fsdp2",
    pytest.param("deepspeed_stage_2", marks=needs_deepspeed),
    pytest.param("deepspeed_stage_3", marks=needs_deepspeed),
]
STAGES = ("sft", "reward", "rl")
LAYERS = 14  # linear ones, in the two decoder layers of the backbone
TUNED = {
    "backbone": "backbone",
    "ablation": "no-tree",
    "gradient_checkpointing": True,
    "max_sample_tokens": 3,
    "rl_samples": 2,
    "max_prompt_tokens": 48,
    "max_comment_tokens": 8,
    "learning_rate": 0.01,
    "warmup_steps": 0,
}


def tuned(strategy, trainer=(), model=(), **options):
    """A run of ComHeat with a frozen backbone, in a folder named after the strategy."""
    run = {"out": strategy, "name": "comheat", "model": TUNED | dict(model), "seed": uneven_seed()}
    return run | {"trainer": {"strategy": strategy, **dict(trainer)}, **options}


def assert_near(found, expected, tolerance):
    assert (found - expected).norm() <= tolerance * expected.norm()


def assert_same_gradients(out, reference, stages, steps=STEPS, tolerance=1e-3):
    for stage in stages:
        found, expected = (
            torch.stack([torch.load(f"{run}.{stage}.step-{step}") for step in range(steps)])
            for run in (out, reference)
        )
        assert expected.any()
        for both in zip(found, expected, strict=True):
            assert_near(*both, tolerance)


def assert_same_checkpoints(out, reference, tolerance=1e-3):
    """The same keys, weights and state of Adam, so that any strategy can resume them."""
    for stage in STAGES:
        ours, theirs = (torch.load(f"{run}/{stage}/last.ckpt", "cpu") for run in (out, reference))
        assert list(ours["state_dict"]) == list(theirs["state_dict"])
        for found, expected in zip(tensors_of(ours), tensors_of(theirs), strict=True):
            assert_near(found, expected, tolerance)


def tensors_of(checkpoint):
    states = checkpoint["optimizer_states"][0]["state"].values()
    groups = [[state[name] for state in states] for name in ("step", "exp_avg", "exp_avg_sq")]
    groups.append(checkpoint["state_dict"].values())
    return [torch.cat([x.flatten() for x in group]) for group in groups]


def assert_one_cpu_gives_the_same_results(out, seed):
    alone = carry_out(f"{out}-alone", {}, checkpoint=f"{out}/best.ckpt", seed=seed)
    assert read_json(Path(out, "metrics.json")) == read_json(alone / "metrics.json")
    predictions = read_lines(alone / "predictions.jsonl")
    assert read_lines(f"{out}/predictions.jsonl") == predictions
    assert len(predictions) == 3


def seen(out, stage, rank=0):
    return read_json(Path(f"{out}.{stage}.rank-{rank}"))


def assert_sharded(strategy, processes):
    """In forward and backward, at most one decoder layer's worth is whole at a time."""
    for found in (seen(strategy, stage, rank) for stage in STAGES for rank in range(processes)):
        if strategy in ("fsdp2", "deepspeed_stage_3"):
            assert found["whole layers"] <= LAYERS // 2
        else:
            assert found["whole layers"] == LAYERS
        if strategy.startswith("deepspeed"):
            assert found["share of Adam's state"] == pytest.approx(1 / processes, rel=0.01)


def test_every_model_trains_and_tests_on_two_nodes_as_on_one_device():
    seed = uneven_seed()
    runs = [{"out": name, "name": name, "seed": seed, "trainer": {}} for name in TINY]
    on_slurm_nodes(runs)
    for run in runs:
        out = run["out"]
        stages = read_json(Path(out, "run.json"))["stages"]
        assert seen(out, stages[0], rank=1)["fillers"]
        assert_one_cpu_gives_the_same_results(out, seed)
        carry_out(**run | {"out": f"{out}-one", "test": False})
        assert_same_gradients(out, f"{out}-one", stages)


@pytest.mark.parametrize("strategy", SHARDED)
def test_sharded_comheat_trains_resumes_and_answers_as_under_ddp(strategy):
    save_backbone("qwen3", chat=True)
    seed, chosen = uneven_seed(), {"strategy": strategy}
    predict = {"out": "predicted", "checkpoint": f"{strategy}/best.ckpt", "command": "predict"}
    # A scratch LM has nothing frozen in SFT. Later it is sharded, and yet saved whole.
    scratch = {"out": "scratch", "name": "comheat", "stages": ["sft", "rl"], "test": False}
    scratch["model"] = {"scratch_layers": 1, "max_sample_tokens": 3, "rl_samples": 2}
    accumulating = {"accumulate_grad_batches": 2, "max_steps": 2}
    on_slurm_nodes(
        [
            tuned("ddp", test=False),
            tuned(strategy, stop_in="rl"),
            predict | {"trainer": chosen, "seed": seed},
            scratch | {"trainer": accumulating | chosen},
            scratch | {"trainer": accumulating, "out": "scratch-ddp"},
        ]
    )
    assert_sharded(strategy, processes=2)
    assert_same_gradients(strategy, "ddp", STAGES)
    assert_same_checkpoints(strategy, "ddp")
    assert not any("base_layer" in key for key in torch.load(f"{strategy}/best.ckpt")["state_dict"])
    assert_one_cpu_gives_the_same_results(strategy, seed)
    assert (
        read_json(Path(f"{strategy}.chat")) == read_json(Path(f"{strategy}-alone.chat")) != [None]
    )
    tested, predicted = (read_lines(f"{out}/predictions.jsonl") for out in (strategy, "predicted"))
    assert [clip["suggestions"] for clip in predicted] == [clip["suggestions"] for clip in tested]

    assert_same_gradients("scratch", "scratch-ddp", ["sft", "rl"], steps=2)
    saved = (tensors_of(torch.load(f"{out}/last.ckpt"))[-1] for out in ("scratch", "scratch-ddp"))
    assert_near(*saved, tolerance=1e-3)


def test_two_torchrun_nodes_start_without_the_dataset_and_share_one_folder(tmp_path):
    os.environ["ZOO_DATA"] = str(tmp_path / "data")
    launcher = "-m torch.distributed.run --nnodes 2 --master-addr 127.0.0.1"
    launcher += f" --master-port {free_port()}"
    line = f"-m zoo fit {tiny_flags('frnn')} --data demo-hot --data.max_clips 3 --generate false"
    line += " --json --trainer.max_steps 2 --trainer.accelerator cpu"
    line += " --trainer.num_nodes 2 --trainer.devices 1"
    commands = [f"{launcher} --node-rank {node} {line}".split() for node in range(2)]
    first, second = run_together(commands, [{}, {}])
    assert [json.loads(first)["folder"]] == [str(path) for path in Path("runs").iterdir()]
    assert not second
    assert read_json(Path("runs/frnn-demo-hot/provenance.json"))["devices"] == "2 × cpu"


def test_a_strategy_that_cannot_work_is_refused_with_the_remedy(monkeypatch):
    def refusal(**options):
        with pytest.raises(UserError) as error:
            new_trainer({"accelerator": "cpu", **options}, Path())
        return str(error.value)

    for strategy in ("fsdp_cpu_offload", "deepspeed_stage_3_offload", ModelParallelStrategy()):
        assert "--trainer.strategy fsdp2" in refusal(strategy=strategy)
    monkeypatch.setattr(extras, "find_spec", lambda _: None)
    assert "[deepspeed]" in refusal(strategy="deepspeed_stage_3")
    with pytest.raises(UserError, match="4-bit weights cannot be sharded"):
        tiny_model("comheat", backbone="any", backbone_precision="4-bit").frozen_backbone()
    os.environ.update(TORCHELASTIC_RUN_ID="job", WORLD_SIZE="2", RANK="0", LOCAL_RANK="0")
    assert "does not match the world size (2)" in refusal(devices=1)


def check_on_gpus(strategy, precision, processes, **placement):
    """Against DDP on the same devices. In bfloat16, rounding soon changes what is sampled."""
    save_backbone("qwen3", chat=True)
    trainer = {"accelerator": "cuda", "precision": precision}
    exact = precision == "32-true"
    model = {"backbone_precision": "float32" if exact else "bfloat16"}
    reference = tuned("ddp" if processes > 1 else "auto", trainer, model, out="plain", test=False)
    runs = [reference, tuned(strategy, trainer, model, stop_in="rl")]
    on_slurm_nodes(runs, processes, seconds=240, **placement)
    assert_sharded(strategy, processes)
    assert_same_gradients(strategy, "plain", ["sft"], steps=1, tolerance=1e-3 if exact else 0.05)
    if exact:
        assert_same_gradients(strategy, "plain", STAGES, tolerance=0.02)
        assert_same_checkpoints(strategy, "plain", tolerance=0.02)
    alone = carry_out("alone", {}, checkpoint=f"{strategy}/best.ckpt")
    ranks = (read_json(Path(out, "metrics.json"))["same-video/mr"] for out in (strategy, alone))
    assert next(ranks) == pytest.approx(next(ranks), abs=1 if exact else 15)


def needs_gpus(count):
    return pytest.mark.skipif(torch.cuda.device_count() < count, reason=f"needs {count} GPU(s)")


@pytest.mark.gpu
@needs_gpus(1)
@pytest.mark.parametrize("precision", ["32-true", "bf16-mixed", "bf16-true"])
@pytest.mark.parametrize("strategy", ["ddp", *SHARDED])
def test_one_gpu(strategy, precision):
    check_on_gpus(strategy, precision, processes=1)


@pytest.mark.gpu
@needs_gpus(1)
@pytest.mark.parametrize("strategy", SHARDED)
def test_two_processes_that_share_a_gpu(strategy):
    check_on_gpus(strategy, "32-true", processes=2, backend="gloo")


@pytest.mark.gpu
@needs_gpus(2)
@pytest.mark.parametrize("precision", ["32-true", "bf16-mixed"])
@pytest.mark.parametrize("strategy", SHARDED)
def test_two_gpus(strategy, precision):
    check_on_gpus(strategy, precision, processes=2, own_gpus=True)
