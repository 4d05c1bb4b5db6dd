"""ComHeat's losses, by hand and against TRL's trainers, and how its stages fit together."""

import math
import shutil
from pathlib import Path
from typing import get_args

import numpy as np
import plain
import pytest
import torch
import transformers
import trl
from backbones import save_backbone
from datasets import Dataset
from helpers import tiny_flags, tiny_model, weights
from lightning import Callback
from peft import LoraConfig, PeftConfig, PeftModel
from pytest import approx
from test_runs import QUIET, Killed, assert_same_run
from torch.testing import assert_close
from trl.rewards import get_soft_overlong_punishment

from zoo.comheat import sft
from zoo.comheat.estimator import expected_cost
from zoo.comheat.model import REWARD, RL, Ablation, ComHeat
from zoo.comheat.network import Samples
from zoo.comheat.prompt import prompt_tokens
from zoo.comheat.reward import Rewards, auxiliary_weights, pairwise_loss
from zoo.comheat.rl import rl_loss, rloo_loss
from zoo.data.batch import Batch, Context
from zoo.data.datamodule import CommentData
from zoo.files import read_json
from zoo.model import objective
from zoo.runs.loading import load_model
from zoo.runs.training import fit
from zoo.testing import TOLERANCE

pytestmark = pytest.mark.usefixtures("tiny")
CONTEXTS = [Context(title="cats"), Context(title="two dogs", description="a walk")]
SHORT = "--data tiny-hot --trainer.max_steps 2 --data.max_clips 2 --decoding.max_tokens 6"
TRL_OPTIONS = {"use_cpu": True, "bf16": False, "report_to": [], "gradient_checkpointing": False}


def built(model, *stages):
    """The model with random weights in the role of each stage."""
    torch.manual_seed(0)
    model.adapt(CommentData("tiny-hot"))
    for stage in stages:
        model.begin(stage)
        for weight in model.weights_of(stage.name).values():
            weight.data += 0.1 * torch.randn_like(weight)
    return model


def prompt_of(model, context):
    return [*prompt_tokens([context], model.tokenizer, 256)[0], model.tokenizer.start]


def test_the_score_function_estimate_is_unbiased():
    """Over all pairs of draws from a coin, it averages to the gradient of the expected cost."""
    logits, costs = torch.tensor([0.3, -0.5], requires_grad=True), torch.tensor([1.0, 4.0])
    chances, estimate = logits.softmax(0), 0
    for pair in torch.cartesian_prod(torch.arange(2), torch.arange(2)):
        cost = expected_cost(costs[pair][None], chances.log()[pair][None]) / 2
        estimate = estimate + chances[pair].prod().detach() * cost
    exact = chances @ costs
    assert_close(estimate, exact)
    assert_close(*(torch.autograd.grad(x, logits, retain_graph=True) for x in (estimate, exact)))


def test_equation_12(monkeypatch):
    model = built(tiny_model("comheat")).train()
    drawn = Batch(CONTEXTS[:1], [["a", "bb", "ccc", "ddddd"]])
    samples = Samples(drawn, model.tokenizer.encode_comments(drawn.texts, 8))
    monkeypatch.setattr(model, "sample", lambda *_: samples)
    monkeypatch.setattr(sft, "GAP_INTERVAL", 1)

    def scorer(batch):
        return np.array([[len(text) / 10] for text in batch.texts])

    batch = Batch(CONTEXTS[:1], [["x", "yyy"]])
    parts = sft.sft_loss(model, scorer, batch, gap_weight=0.2)
    gap = (0.1**2 + 0 + 0.1**2 + 0.3**2) / 4
    entropy = objective([model.likelihood(batch).loss()])
    assert_close(objective(parts.values()), 0.8 * entropy + 0.2 * gap)

    before = model.likelihood(drawn).log_probs.detach()
    parts["gap"].total.backward()
    torch.optim.SGD(model.parameters(), 0.01).step()
    change = model.likelihood(drawn).log_probs - before
    assert change[3] < 0 < change[1]


def test_equation_13():
    predicted = torch.tensor([2.0, 0.0, 1.0, 5.0, 5.0, 7.0])
    parts = pairwise_loss(predicted, np.array([3, 2, 2, 1, 0, 9.0]), np.array([0, 0, 0, 1, 1, 2]))
    first = (math.log(1 + math.exp(-2)) + math.log(1 + math.exp(-1))) / 2
    assert objective(parts.values()) == approx((first + math.log(2)) / 2)
    assert (parts["accuracy"].total, parts["accuracy"].terms) == (1.5, 2)


def test_equation_14():
    auxiliary = np.array([[0, 0, 1], [0.5, 1, 0.5], [1, 0.5, 0], [1, 1, 1]])
    engagement = np.array([0.1, 0.2, 0.3, np.nan])  # correlations: 1, 0.5 and -1
    assert auxiliary_weights(auxiliary, engagement) == approx([2 / 3, 1 / 3, 0])
    for useless in ([0.5] * 4, [np.nan] * 4):
        assert auxiliary_weights(auxiliary, np.array(useless)) == approx([1 / 3] * 3)

    class Fixed:
        predictor = True

        def __call__(self, batch):
            return np.column_stack([auxiliary, [0.1, 0.2, 0.3, 0.9]])

    batch = Batch(CONTEXTS[:1], [list("abcd")], engagement=engagement)
    assert Rewards(Fixed())(batch) == approx([0.1, 0.2 + 2 / 3, 0.3 + 5 / 6, 1.9])
    assert Rewards(Fixed(), auxiliary=False)(batch) == approx([0.1, 0.2, 0.3, 0.9])
    assert Rewards(Fixed(), basic=False)(batch) == approx([0, 2 / 3, 5 / 6, 1])


def test_equations_15_to_17():
    log_probs = torch.tensor([[-1.0, -2.0, -3.0]], requires_grad=True)
    parts = rloo_loss(log_probs, torch.tensor([[-3.0, -2, -3]]), torch.tensor([[4.0, 1, 0]]), 0.5)
    loss = objective(parts.values())  # rewards after the KL term: 3, 1 and 0
    assert_close(loss, torch.tensor(-4 / 3))
    assert_close(torch.autograd.grad(loss, log_probs)[0], -torch.tensor([[2.5, -0.5, -2]]) / 3)


def test_the_reward_loss_matches_trls_trainer():
    backbone = save_backbone("qwen3")
    model = built(ComHeat(backbone), REWARD)
    batch = Batch(CONTEXTS, [["so cute", "so"], ["good dogs", "meh"]])
    parts = pairwise_loss(model.raw_rewards(batch), np.array([1, 0, 1, 0.0]), batch.owners)
    objective(parts.values()).backward()

    theirs = transformers.AutoModelForSequenceClassification.from_pretrained(backbone, num_labels=1)
    theirs.score.weight.data.copy_(model.reward.weight)
    for name, layer in model.lm.named_modules():
        if hasattr(layer, "get_delta_weight"):
            theirs.get_submodule(name).weight.data += layer.get_delta_weight("reward")
    ids = iter(model.tokenizer.encode_comments(batch.texts, 50))
    columns = ("chosen_ids", "rejected_ids")
    pairs = [
        {name: prompt_of(model, context) + next(ids) for name in columns} for context in CONTEXTS
    ]
    tokenizer = transformers.AutoTokenizer.from_pretrained(backbone)
    tokenizer.pad_token = "~"  # their model reads the last token that is no padding
    config = trl.RewardConfig("trl", **TRL_OPTIONS)
    trainer = trl.RewardTrainer(
        theirs, config, train_dataset=Dataset.from_list(pairs), processing_class=tokenizer
    )
    expected = trainer.compute_loss(trainer.model, trainer.data_collator(pairs))
    expected.backward()
    assert_close(objective(parts.values()), expected, **TOLERANCE)
    assert_close(model.reward.weight.grad, theirs.score.weight.grad, **TOLERANCE)


def test_the_rl_gradient_matches_trls_trainer(monkeypatch):
    backbone = save_backbone("qwen3")
    model = built(ComHeat(backbone, max_sample_tokens=8), RL)

    def reward(completion_ids, **_):
        return [float(sum(ids) % 7) for ids in completion_ids]

    prompts = [{"prompt": model.tokenizer.decode(prompt_of(model, c)) + "\n"} for c in CONTEXTS]
    sizes = {"num_generations": 4, "per_device_train_batch_size": 8, "max_completion_length": 8}
    trainer = trl.RLOOTrainer(
        backbone,
        [reward, get_soft_overlong_punishment(8, 2)],
        trl.RLOOConfig("trl", beta=0.3, **sizes, **TRL_OPTIONS),
        train_dataset=Dataset.from_list(prompts),
        peft_config=LoraConfig(r=8, lora_alpha=16, target_modules="all-linear"),
    )
    pairs = [
        (
            ours,
            trainer.model.get_parameter(f"base_model.model.{key[3:]}".replace(".rl.", ".default.")),
        )
        for key, ours in model.weights_of("rl").items()
        if ".lora_" in key
    ]
    for ours, theirs in pairs:
        theirs.data.copy_(ours)
    trainer.model.train()
    inputs = trainer._generate_and_score_completions([p for p in prompts for _ in range(4)])
    trainer.compute_loss(trainer.model, inputs).backward()

    rows = zip(inputs["completion_ids"], inputs["completion_mask"].bool(), strict=True)
    sequences = [ids[real].tolist() for ids, real in rows]
    monkeypatch.setattr(model, "sample", lambda *_: (Batch(CONTEXTS, [[""] * 4] * 2), sequences))
    parts = rl_loss(model, lambda _: torch.tensor(reward(sequences)), Batch(CONTEXTS, []), 4, 0.3)
    objective(parts.values()).backward()
    assert parts["kl"].total.abs() > 1
    for ours, theirs in pairs:
        assert theirs.grad.any()
        assert_close(ours.grad, theirs.grad, atol=1e-3, rtol=1e-3)


def test_samples_follow_the_whole_distribution():
    model = built(ComHeat(save_backbone("qwen3"), max_sample_tokens=1))
    drawn = model.sample(model.encode(CONTEXTS[:1]), CONTEXTS[:1], 20_000).sequences
    expected = plain.next_log_probs(model, CONTEXTS[:1], [[]])[0, 0, 1 : len(model.tokenizer)]
    found = torch.tensor(drawn)[:, 0].bincount(minlength=len(model.tokenizer))[1:] / len(drawn)
    assert_close(found, expected.softmax(0).detach(), atol=0.006, rtol=0)


@pytest.mark.parametrize("backbone", ["scratch", "qwen3"])
def test_later_stages_start_from_the_sft_policy_and_leave_it_alone(backbone):
    options = {} if backbone == "scratch" else {"backbone": save_backbone(backbone)}
    model, data = tiny_model("comheat", learning_rate=0.01, **options), CommentData("tiny-hot")
    trainer = QUIET | {"max_steps": 3, "log_every_n_steps": 1}
    run = fit(model, data, trainer=trainer, test=False)
    first, last = weights(run / "sft/best.ckpt"), weights(run / "best.ckpt")
    assert_close({key: last[key] for key in first}, first, atol=0, rtol=0)
    assert not torch.equal(*(last[f"{x}.layers.0.1.weight"] for x in ("frames", "later_frames.rl")))

    log = np.genfromtxt(run / "rl/logs/version_0/metrics.csv", delimiter=",", names=True)
    assert log["trainkl"][0] == approx(0, abs=1e-4)
    assert abs(log["trainkl"][2]) > 1e-4
    batch = next(iter(data.val_dataloader()))
    assert_close(model.eval().score(batch), load_model(run / "sft/best.ckpt").score(batch))

    def generated(checkpoint, **options):
        loaded = load_model(checkpoint, **options)
        torch.manual_seed(0)
        return loaded.generate(batch.contexts)

    before = generated(run / "sft/best.ckpt")
    assert generated(run / "best.ckpt", ablation="no-rl") == before != generated(run / "best.ckpt")


def test_stages_run_alone_or_are_skipped(zoo):
    line = f"fit {tiny_flags('comheat')} {SHORT} --test false"
    zoo(f"{line} --out whole")
    zoo(f"{line} --stages sft --out sft")
    for before, stage in (("sft", "reward"), ("reward", "rl")):
        zoo(
            f"fit --ckpt_path {before}/best.ckpt {SHORT} --test false --stages {stage} --out", stage
        )
    assert_same_run("whole", "rl")

    zoo(f"{line} --stages sft,rl --out direct")
    assert load_model("direct/best.ckpt").roles == ["sft", "rl"]
    assert "reward stage has not been run" in zoo("predict --ckpt_path direct/best.ckpt").out
    zoo(f"fit --ckpt_path whole/best.ckpt {SHORT} --test false --stages sft --out again")
    assert load_model("again/best.ckpt").roles == ["sft"]


@pytest.mark.parametrize("stage", ["reward", "rl"])
def test_a_later_stage_resumes_exactly(stage):
    class Kill(Callback):
        def on_train_batch_end(self, trainer, model, *_):
            if (model.stage.name, trainer.global_step) == (stage, 3):
                raise Killed

    def run(out, *callbacks):
        options = QUIET | {"max_steps": 4, "val_check_interval": 2, "callbacks": list(callbacks)}
        fit(tiny_model("comheat"), CommentData("tiny-hot"), out, trainer=options, test=False)

    run("unbroken")
    with pytest.raises(Killed):
        run("broken", Kill())
    run("broken")
    assert_same_run("unbroken", "broken")


@pytest.mark.parametrize("ablation", get_args(Ablation)[:5])
def test_each_training_ablation_is_one_option(zoo, ablation):
    line = f"fit {tiny_flags('comheat')} {SHORT} --generate false"
    zoo(f"{line} --model.ablation {ablation} --out run")
    stages = {path.parent.name for path in Path("run").glob("*/best.ckpt")}
    assert stages == {"sft", "reward", "rl"} - {ablation.removeprefix("no-")}
    inputs = read_json(Path("run/provenance.json"))["inputs"]
    assert ("frames" in inputs) == (ablation != "no-frames")
    if ablation.endswith("only"):
        zoo(f"{line} --stages sft,reward --test false --out full")
        heads = (weights(f"{run}/reward/best.ckpt")["reward.weight"] for run in ("run", "full"))
        assert not torch.equal(*heads)


def test_gradient_checkpointing_changes_no_gradient():
    backbone, gradients = save_backbone("qwen3"), []
    batch = next(iter(CommentData("tiny-hot", batch_size=10).train_dataloader()))
    for saving in (False, True):
        model = built(ComHeat(backbone, gradient_checkpointing=saving, max_sample_tokens=6), RL)
        calls = []
        model.lm.model.layers[0].mlp.register_forward_pre_hook(lambda *_, to=calls: to.append(1))
        loss = objective(model.train().loss(batch).values())
        forward = len(calls)
        loss.backward()
        assert (len(calls) > forward) == saving
        gradients.append([weight.grad for weight in model.weights_of("rl").values()])
    assert_close(*gradients)


@pytest.mark.parametrize(("recipe", "precision"), [("8b", "bfloat16"), ("14b", "4-bit")])
def test_the_large_recipes_run_with_a_tiny_backbone(zoo, recipe, precision):
    if precision == "4-bit":
        pytest.importorskip("bitsandbytes", reason="needs the quantized extra")
    backbone = save_backbone("qwen3", hidden_size=64, intermediate_size=64, head_dim=16)
    line = f"{SHORT} --model.backbone {backbone} --model.backbone_precision {precision}"
    line += " --model.max_sample_tokens 4 --data.batch_size 5 --data.lists [likes]"
    fitted = zoo.json(f"fit --config comheat/{recipe} {line} --out run")
    frozen = load_model("run/best.ckpt").lm.model.layers[0].mlp.up_proj.base_layer.weight
    assert frozen.dtype == (torch.uint8 if precision == "4-bit" else torch.bfloat16)
    test = "test --ckpt_path run/best.ckpt --generate false --data.max_clips 2 --data.lists [likes]"
    found = zoo.json(f"{test} --trainer.precision bf16-mixed")
    assert found["likes/accuracy"] == fitted["likes/accuracy"]
    zoo(f"{test} --model.backbone_precision float32")
    save_backbone("qwen3", seed=1, hidden_size=64, intermediate_size=64, head_dim=16)
    assert "does not have the weights" in zoo.error(test)


def test_an_exported_adapter_gives_the_policys_logits(zoo):
    backbone = save_backbone("qwen3")
    line = f"fit --model comheat --model.backbone {backbone} --model.learning_rate 0.05 {SHORT}"
    zoo(f"{line} --model.max_sample_tokens 4 --test false --out run")
    model = load_model("run/best.ckpt")
    prompt, found = torch.tensor([prompt_of(model, CONTEXTS[0])]), []
    for flag, role in (("", "rl"), ("--stage sft", "sft")):
        assert zoo.json(f"export run/best.ckpt {role} {flag}")["stage"] == role
        base = PeftConfig.from_pretrained(role).base_model_name_or_path
        exported = PeftModel.from_pretrained(
            transformers.AutoModelForCausalLM.from_pretrained(base), role
        )
        found.append(exported(prompt).logits[0, -1].log_softmax(0))
        with model.acting_as(role):
            assert_close(
                found[-1], plain.next_log_probs(model, CONTEXTS[:1], [[]])[0, 0], **TOLERANCE
            )
    assert not torch.allclose(*found, **TOLERANCE)
    assert "exists already" in zoo.error("export run/best.ckpt rl")
    shutil.rmtree("rl")
    assert "no rl policy" in zoo.error("export run/sft/best.ckpt rl --stage rl")
