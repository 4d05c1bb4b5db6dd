"""What each paper adds, beyond the contract that all models share."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import tiny_model
from torch.testing import assert_close

from zoo.baselines import klvcg
from zoo.data.batch import Batch, Context, Nearby
from zoo.nn.tokenizer import MASK
from zoo.runs.loading import read_checkpoint
from zoo.runs.training import fit
from zoo.testing import Subject, check_model


def subject(tmp_path, name, **options):
    return Subject(lambda: tiny_model(name, **options), tmp_path)


def notices(model, context, name):
    """Whether withholding an input changes a score."""
    scores = next(
        iter(model.score(Batch([context, context.without([name])], [["好"]] * 2)).values())
    )
    return not torch.isclose(scores[0], scores[1], atol=1e-5)


@pytest.mark.parametrize(
    ("name", "options", "read"),
    [
        ("s2s-ic", {"variant": "i"}, {"frames"}),
        ("s2s-ic", {"variant": "c"}, {"nearby"}),
        ("matching-transformer", {"modalities": ["audio"]}, {"audio"}),
        ("matching-transformer", {"modalities": ["frames", "text"]}, {"frames", "nearby"}),
        ("klvcg", {}, {"frames", "nearby", "knowledge"}),
    ],
)
def test_a_variant_reads_exactly_its_inputs(tmp_path, name, options, read):
    found = subject(tmp_path, name, **options)
    inputs = {"frames", "audio", "nearby", "knowledge"}
    assert {i for i in inputs if notices(found.model, found.clips.contexts[0], i)} == read
    assert inputs & set(found.model.reads) == read


@pytest.mark.parametrize("name", ["s2s-ic", "frnn", "unified-transformer", "mml-cg"])
def test_quick_start_keeps_the_contract(name):
    check_model(lambda: tiny_model(name, quick_start=True))


def test_mml_cg_weighs_its_tasks_and_grouping_changes_neither(tmp_path):
    model = subject(tmp_path, "mml-cg").model
    first = Context(nearby=(Nearby("早", -2), Nearby("也早", -2), Nearby("晚", 3)), title="标题")
    second = Context(nearby=(Nearby("更晚", 4),))
    grouped = model.loss(Batch([first, second], [["一", "二", "三"], ["四"]]))
    assert_close(
        grouped, model.loss(Batch([first] * 3 + [second], [["一"], ["二"], ["三"], ["四"]]))
    )
    assert (grouped["tokens"].weight, grouped["temporal"].weight) == (0.7, 0.3)
    assert grouped["temporal"].terms == 3 * 2 + 1

    with torch.no_grad():  # a head that always answers "earlier" is wrong about the later seconds
        model.temporal_head.weight.zero_()
        model.temporal_head.bias.copy_(torch.tensor([0.0, 100.0]))
        total = model.loss(Batch([first, second], [["一", "二", "三"], ["四"]]))["temporal"].total
    assert float(total) == pytest.approx(100 * (3 + 1))


def test_periods_include_their_upper_bound():
    assert [klvcg.period(p) for p in (0, 0.2, 0.21, 0.6, 0.8, 1, None)] == [0, 0, 1, 2, 3, 4, 5]


def test_masking_follows_the_papers_shares():
    masked, chosen = klvcg.mask_words(np.full(100_000, 7), 0.3, 10_000, np.random.default_rng(0))
    assert (masked[~chosen] == 7).all()
    shares = [chosen, masked[chosen] == MASK, masked[chosen] == 7]
    assert [x.mean() for x in shares] == pytest.approx([0.3, 0.8, 0.1], abs=0.01)


def test_klvcg_pretraining_sees_later_words_but_no_other_comment(tmp_path, monkeypatch):
    found = subject(tmp_path, "klvcg")
    model, context = found.model, found.clips.contexts[0]

    def mask_first(tokens, *_):
        chosen = np.arange(len(tokens)) == 0
        return np.where(chosen, MASK, tokens), chosen

    monkeypatch.setattr(klvcg, "mask_words", mask_first)
    losses = [
        model.loss(Batch([context], [c]))["masked"].total for c in (["xy"], ["xy", "z"], ["xz"])
    ]
    assert_close(losses[0], losses[1])
    assert not torch.isclose(losses[0], losses[2])


def test_klvcg_reads_retrieved_comments_and_can_drop_facts_as_the_paper_does(tmp_path):
    found = subject(tmp_path, "klvcg", facts_after_pretraining=False)
    context = replace(found.clips.contexts[0], retrieved=(Nearby("快看橘猫", -1),))
    assert notices(found.model, context, "knowledge")
    found.model.stage = klvcg.FINETUNE
    assert not notices(found.model, context, "knowledge")
    assert notices(found.model, context, "retrieved")


def test_a_negative_is_never_a_comment_of_the_same_moment(tmp_path):
    model = subject(tmp_path, "matching-transformer").model
    batch = Batch([Context()] * 3, [["a", "b"], ["c"], ["a", "d"]], moments=[1, 1, 2])
    draws = [model.negatives(batch) for _ in range(50)]
    assert {text for drawn in draws for text in drawn[:3]} == {"d"}
    assert {text for drawn in draws for text in drawn[3:]} == {"b", "c"}
    alone = Batch([Context()], [model.pool.texts[1:]])
    assert set(model.negatives(alone)) == {model.pool.texts[0]}


def test_the_matching_rate_halves_whenever_accuracy_drops(tiny, monkeypatch):
    model = tiny_model("matching-transformer", learning_rate=1e-3)
    accuracies, validated = iter([0.6, 0.5, 0.7, 0.7, 0.6, 0.9]), model.validated
    monkeypatch.setattr(model, "validated", lambda _: validated({"accuracy": next(accuracies)}))
    run = fit(model, tiny, trainer={"max_steps": 6, "val_check_interval": 1}, test=False)
    [optimizer] = read_checkpoint(run / "last.ckpt")["optimizer_states"]
    assert optimizer["param_groups"][0]["lr"] == 1e-3 / 4


def test_matching_generates_training_comments_in_order_of_score(tmp_path):
    found = subject(tmp_path, "matching-transformer")
    model, context = found.model, found.clips.contexts[0]
    model.decoding = replace(model.decoding, strategy="sample", n=4)
    [comments] = model.generate([context])
    assert len(set(comments) & set(found.data.store.split_texts("train").to_pylist())) == 4
    scores = model.score(Batch([context], [comments]))["score"].tolist()
    assert scores == sorted(scores, reverse=True)
