"""The CPU's fast layers and mixed precision, against PyTorch's own."""

from pathlib import Path

import numpy as np
import pytest
import torch
from backbones import save_backbone
from helpers import TINY, tiny_flags, tiny_model
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import linear
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode
from transformers import AutoModelForCausalLM

from zoo.comheat import backbone
from zoo.files import read_json
from zoo.model import objective
from zoo.nn import linear as fast
from zoo.nn import precision
from zoo.nn.ragged import Rows
from zoo.testing import Subject


def with_gradients(output, inputs):
    direction = torch.linspace(-1, 1, output.numel()).view(output.shape)
    return output, torch.autograd.grad(output, [x for x in inputs if x.requires_grad], direction)


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="needs oneDNN")
@given(
    leading=st.lists(st.integers(0, 37), min_size=1, max_size=2),
    trained=st.booleans(),
    biased=st.booleans(),
    bfloat16=st.booleans(),
)
def test_a_fast_linear_layer_is_a_linear_layer(leading, trained, biased, bfloat16):
    torch.manual_seed(0)
    wide = torch.randn(*leading, 40, requires_grad=True)
    weights = [torch.randn(*shape, requires_grad=trained) for shape in [(24, 20), (24,)]]
    weights = weights[: 1 + biased]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(fast, "HAS_AVX512", True)
        patch.setattr(fast, "MIN_WEIGHTS", 0)
        with torch.autocast("cpu", enabled=bfloat16, cache_enabled=False):
            outputs = [layer(wide[..., :20], *weights) for layer in (fast.fast_linear, linear)]
        found, expected = (with_gradients(output, [wide, *weights]) for output in outputs)
    tolerance = 0.05 if bfloat16 else 1e-4
    assert_close(found, expected, atol=tolerance, rtol=tolerance)


def test_rows_are_padded_little_and_to_few_counts():
    rows = np.arange(1, 1 << 14)
    padded = np.array([fast.padded_rows(int(count)) for count in rows])
    assert (rows <= padded).all() and (padded <= rows * 1.125).all()
    assert len(set(padded)) < 100


@given(st.lists(st.integers(0, 9), max_size=40))
def test_contexts_that_share_a_line_see_exactly_their_own_rows(owners):
    rows = Rows(np.array(owners, dtype=np.int64), 10, torch.device("cpu"))
    lines, mask = rows.side_by_side
    same_line = lines.owners[:, None] == lines.owners
    sees = mask[:, 0].numpy()[lines.owners[:, None], lines.slots[:, None], lines.slots] & same_line
    assert (sees == (rows.owners[:, None] == rows.owners)).all()
    assert int(lines.ungrid(mask[:, 0]).sum()) == sees.sum()  # and no unused cell
    assert lines.width <= rows.width and lines.contexts * lines.width <= 2 * len(owners) + 1


class Shapes(TorchDispatchMode):
    """Records the shape of what an operator gives."""

    def __init__(self, operator):
        super().__init__()
        self.operator, self.seen = operator, []

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        if function.overloadpacket is self.operator:
            self.seen.append(result.shape)
        return result


def test_mixed_precision_casts_weights_once_for_decoding_and_still_trains(tmp_path):
    subject = Subject(lambda: tiny_model("unified-transformer"), tmp_path)
    model, casts = subject.model, Shapes(torch.ops.aten._to_copy)
    with torch.autocast("cpu", cache_enabled=False):  # as in Lightning
        with torch.inference_mode(), casts:
            model.generate(subject.batch.contexts)
        with torch.autocast("cpu", cache_enabled=True):
            model.likelihood(subject.batch).log_probs.sum().backward()
    assert casts.seen.count(model.head.weight.shape) == 1
    assert model.head.weight.grad.any()


@pytest.mark.parametrize("training", [False, True])
def test_logits_are_held_for_one_chunk_at_a_time(training, tmp_path, monkeypatch):
    monkeypatch.setattr("zoo.nn.likelihood.MAX_LOGITS", 0)
    monkeypatch.setattr("zoo.nn.likelihood.MIN_ROWS", 4)
    subject = Subject(lambda: tiny_model("unified-transformer"), tmp_path)
    made, saved = Shapes(torch.ops.aten._log_softmax), []
    keeping = torch.autograd.graph.saved_tensors_hooks(lambda x: saved.append(x) or x, lambda x: x)
    with torch.set_grad_enabled(training), keeping, made:
        subject.model.likelihood(subject.batch)
    vocabulary = len(subject.model.tokenizer)
    assert len(made.seen) > 3 and max(made.seen) == (4, vocabulary)
    assert bool(saved) == training and not any(vocabulary in x.shape for x in saved)


@pytest.mark.usefixtures("tiny")
@pytest.mark.parametrize(
    ("large", "native", "given", "used"),
    [
        (True, True, "", "bf16-mixed"),
        (False, True, "", "32-true"),
        (True, False, "", "32-true"),
        (True, True, "--trainer.precision 32-true", "32-true"),
    ],
)
def test_bfloat16_is_the_default_where_it_pays(large, native, given, used, zoo, monkeypatch):
    monkeypatch.setattr(precision, "LARGE", 1000 if large else 10**7)
    monkeypatch.setattr(precision, "has_bfloat16", lambda _: native)
    short = "--trainer.max_steps 1 --data.max_clips 1 --generate false"
    zoo(f"fit {tiny_flags('frnn')} --data tiny {short} {given} --out run")
    assert read_json(Path("run/provenance.json"))["precision"] == used


@pytest.mark.parametrize("native", [False, True])
@pytest.mark.parametrize("stored", [torch.bfloat16, torch.float16, torch.float32])
def test_by_default_a_backbone_loses_no_bit(stored, native, monkeypatch):
    monkeypatch.setattr(backbone, "has_bfloat16", lambda _: native)
    saved = AutoModelForCausalLM.from_pretrained(save_backbone("qwen3"), dtype=stored)
    saved.save_pretrained("stored")
    loaded = backbone.pretrained_lm("stored", 64, "auto")
    assert (loaded.dtype == torch.bfloat16) == (native and stored == torch.bfloat16)
    assert torch.equal(loaded.lm_head.weight.float(), saved.lm_head.weight.float())


@pytest.mark.parametrize("name", TINY)
@pytest.mark.parametrize(("device", "dtype"), [("meta", torch.float32), ("cpu", torch.bfloat16)])
def test_a_step_reads_nothing_back_from_the_device_and_takes_any_precision(
    name, device, dtype, tiny
):
    """Meta tensors hold no values, so reading one is an error, as is mixing them with the CPU's."""
    model = tiny_model(name)
    model.adapt(tiny)
    model.to(device, dtype)
    batch = next(iter(tiny.train_dataloader()))
    for stage in (stage for stage in model.stages if stage.name not in ("reward", "rl")):
        model.begin(stage)
        loss = objective(model.loss(batch).values())
        loss.backward()
        assert loss.device.type == device and (loss.is_meta or loss.isfinite())
