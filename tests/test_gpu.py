"""Every model on a CUDA device. The strategies' GPU tests are in test_strategies.py."""

from copy import deepcopy

import pytest
import torch
from backbones import save_backbone
from helpers import TINY, tiny_flags, tiny_model
from lightning import Callback
from torch.nn.attention import SDPBackend
from torch.testing import assert_close

from zoo.comheat.model import ComHeat
from zoo.nn import attention
from zoo.runs.loading import load_model
from zoo.runs.training import fit
from zoo.testing import Subject

pytestmark = pytest.mark.gpu
every_model = pytest.mark.parametrize("name", TINY)


@pytest.fixture
def only_fused_attention(monkeypatch):
    fused = [kernel for kernel in attention.KERNELS if kernel != SDPBackend.MATH]
    monkeypatch.setattr(attention, "KERNELS", fused)


def scores_and_gradients(model, batch):
    scores = model.eval().score(batch)
    for layer in model.modules():  # cuDNN has gradients only in training
        layer.training = isinstance(layer, torch.nn.RNNBase)
    torch.manual_seed(0)
    total = sum(part.total / max(1, part.terms) for part in model.loss(batch).values())
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    gradients = torch.autograd.grad(total, weights, materialize_grads=True)
    return scores, torch.cat([gradient.flatten() for gradient in gradients])


def relative_error(found, expected):
    return float((found.cpu().float() - expected).norm() / expected.norm())


@every_model
@pytest.mark.usefixtures("only_fused_attention")
@pytest.mark.parametrize(("bfloat16", "tolerance"), [(False, 2e-3), (True, 0.15)])
def test_scores_and_gradients_are_the_cpus(name, bfloat16, tolerance, tmp_path):
    subject = Subject(lambda: tiny_model(name), tmp_path)
    on_gpu = deepcopy(subject.model).cuda()
    scores, gradients = scores_and_gradients(subject.model, subject.batch)
    with torch.autocast("cuda", torch.bfloat16, enabled=bfloat16):
        found_scores, found_gradients = scores_and_gradients(on_gpu, subject.batch)
    rule = "sum" if "sum" in scores else next(iter(scores))
    assert relative_error(found_scores[rule], scores[rule]) < tolerance
    assert relative_error(found_gradients, gradients) < tolerance


@every_model
def test_greedy_comments_are_the_cpus(name, tmp_path):
    subject = Subject(lambda: tiny_model(name), tmp_path)
    expected = subject.model.generate(subject.batch.contexts)
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        assert subject.model.cuda().generate(subject.batch.contexts) == expected


@pytest.mark.usefixtures("only_fused_attention")
def test_a_backbone_with_grouped_heads_runs_on_fused_attention(tmp_path):
    subject = Subject(lambda: ComHeat(save_backbone("qwen3")), tmp_path)
    expected = subject.model.score(subject.batch)["sum"]
    assert_close(
        subject.model.cuda().score(subject.batch)["sum"].cpu(), expected, atol=1e-2, rtol=0
    )


class NeverWaits(Callback):
    """Makes it an error for the host to wait for the GPU, from the second step of a stage."""

    def on_train_batch_start(self, trainer, *_):
        torch.cuda.set_sync_debug_mode("error" if trainer.global_step else "default")

    def on_train_batch_end(self, *_):
        torch.cuda.set_sync_debug_mode("default")

    on_exception = on_train_batch_end


@every_model
@pytest.mark.parametrize("precision", ["32-true", "bf16-mixed"])
def test_a_training_step_never_waits_for_the_gpu(name, precision, tiny):
    model = tiny_model(name)
    stages = [stage.name for stage in model.stages if stage.name not in ("reward", "rl")]  # sample
    options = {"max_steps": 4, "precision": precision, "callbacks": [NeverWaits()]}
    fit(model, tiny, trainer=options | {"accelerator": "cuda"}, stages=stages, test=False)
    assert model.global_step == 4


def test_waiting_would_be_noticed(tiny, monkeypatch):
    model = tiny_model("s2s-ic")
    monkeypatch.setattr(model, "logits", lambda states: model.head(states) + states.sum().item())
    with pytest.raises(RuntimeError, match="synchroniz"):
        fit(model, tiny, trainer={"max_steps": 4, "callbacks": [NeverWaits()]}, test=False)


@every_model
@pytest.mark.usefixtures("tiny")
def test_a_model_trained_in_bfloat16_ranks_alike_on_a_cpu(name, zoo):
    clips = "--data.max_clips 30 --decoding.max_tokens 6"
    options = "--trainer.accelerator cuda --trainer.precision bf16-mixed --trainer.max_steps 8"
    fitted = zoo.json(f"fit {tiny_flags(name)} --data tiny {clips} {options} --out run")
    on_cpu = "--trainer.accelerator cpu --trainer.precision 32-true --generate false"
    tested = zoo.json(f"test --ckpt_path run/best.ckpt {clips} {on_cpu}")
    assert tested["balanced/mr"] == pytest.approx(fitted["balanced/mr"], rel=0.2)


@pytest.mark.usefixtures("tiny")
def test_every_stage_trains_over_a_4_bit_backbone(zoo):
    pytest.importorskip("bitsandbytes", reason="needs the quantized extra")
    backbone = save_backbone("qwen3", hidden_size=64, intermediate_size=64, head_dim=16)
    model = f"--model.backbone {backbone} --model.backbone_precision 4-bit"
    short = "--trainer.max_steps 3 --data.max_clips 2 --model.max_sample_tokens 4"
    zoo(f"fit --model comheat {model} --data tiny-hot {short} --decoding.max_tokens 6 --out run")
    loaded = load_model("run/best.ckpt")
    layer = loaded.lm.model.layers[0].mlp.up_proj
    assert (layer.base_layer.weight.dtype, layer.base_layer.weight.is_cuda) == (torch.uint8, True)
    assert not torch.equal(layer.lora_B["rl"].weight, layer.lora_B["sft"].weight)
