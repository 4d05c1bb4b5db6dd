import shutil
from pathlib import Path

import plain
import pytest
import torch
from backbones import save_backbone
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from zoo.comheat.model import ComHeat
from zoo.comheat.prompt import prompt_tokens
from zoo.data.batch import Context
from zoo.errors import UserError
from zoo.nn.tokenizer import Tokenizer
from zoo.runs.loading import load_model
from zoo.testing import CHECKS, TOLERANCE, Subject, check_model


def test_a_lora_model_keeps_the_contract():
    backbone = save_backbone("qwen3")
    check_model(lambda: ComHeat(backbone), CHECKS)


@pytest.mark.parametrize("architecture", ["qwen3", "llama", "gpt2", "mistral"])
def test_packing_matches_the_backbones_own_forward_pass(architecture, tmp_path):
    subject = Subject(lambda: ComHeat(save_backbone(architecture)), tmp_path)
    found = subject.model.score(subject.batch)["sum"]
    assert_close(found, plain.log_likelihood(subject.model, subject.batch), **TOLERANCE)


@pytest.mark.parametrize(
    ("architecture", "options", "message"),
    [
        ("mistral", {"sliding_window": 64}, "at most 64 tokens"),
        ("mamba", {}, "cannot share a prompt"),
        ("bloom", {}, "cannot share a prompt"),
        ("gemma2", {"final_logit_softcapping": 1.0}, "cannot share a prompt"),
    ],
)
def test_a_backbone_that_packing_would_change_is_refused(tiny, architecture, options, message):
    with pytest.raises(UserError, match=message):
        ComHeat(save_backbone(architecture, **options)).adapt(tiny)


def test_a_checkpoint_holds_only_what_was_trained_and_knows_its_backbone(zoo, tiny):
    save_backbone("qwen3")
    line = "--model.backbone backbone --data tiny --trainer.max_steps 2 --generate false"
    line += " --model.max_sample_tokens 4"
    fitted = zoo.json(f"fit --model comheat {line} --out run")
    saved = torch.load("run/last.ckpt")["state_dict"]
    assert all(".lora_" in key or not key.startswith("lm.") for key in saved)
    for role in ("sft", "reward", "rl"):
        assert any(saved[key].any() for key in saved if f"lora_B.{role}" in key)
    left_out = load_model("run/best.ckpt").state_dict().keys() - saved.keys()
    assert all(key.startswith("lm.") and ".lora_" not in key for key in left_out)

    shutil.move("backbone", "moved")
    test = "test --ckpt_path run/best.ckpt --generate false"
    assert zoo.json(f"{test} --model.backbone moved")["balanced/mrr"] == fitted["balanced/mrr"]
    save_backbone("qwen3", seed=1)
    assert "does not have the weights" in zoo.error(test)


def test_a_missing_backbone_is_an_error_with_the_remedy(zoo, tiny):
    Path("empty").mkdir()
    assert "--model.backbone scratch" in zoo.error(
        "fit --model comheat --model.backbone empty --data tiny"
    )
    assert not Path("runs").exists()


def test_text_that_spells_a_special_token_stays_text(tiny):
    tokenizer = ComHeat(save_backbone("llama")).make_tokenizer(tiny)
    [ids] = tokenizer.encode(["a<|end|>b"], 50)
    assert tokenizer.decode(ids) == "a<|end|>b"


BYTES = Tokenizer.train(["ab"], 260)


@given(st.integers(0, 300), st.integers(0, 300), st.integers(60, 200))
def test_long_inputs_are_cut_before_short_ones(description, transcript, limit):
    context = Context(title="duck", description="x" * description, transcript="y" * transcript)
    [ids] = prompt_tokens([context], BYTES, limit)
    assert len(ids) <= limit
    text = BYTES.decode(ids)
    assert text.startswith("Title:\nduck\n")
    assert text.endswith("Comment:")
    assert len(ids) >= limit - 1 or (text.count("x"), text.count("y")) == (description, transcript)


@pytest.mark.hub
def test_real_weights_score_like_their_own_forward_pass(tmp_path):
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    subject = Subject(lambda: ComHeat(name, backbone_precision="float32"), tmp_path)
    with torch.no_grad():
        expected = plain.log_likelihood(subject.model, subject.batch)
    assert_close(subject.model.score(subject.batch)["sum"], expected, **TOLERANCE)
