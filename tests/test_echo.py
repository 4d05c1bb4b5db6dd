"""What Echo adds, beyond the contract that all models share."""

from dataclasses import replace

import numpy as np
import plain_echo
import pytest
import torch
from backbones import save_backbone
from helpers import assert_same_with_gradients, tiny_model
from torch.testing import assert_close

from zoo.data.batch import INPUTS, Batch, Context, Nearby
from zoo.echo import grams, writer
from zoo.echo.associations import FOLDS
from zoo.echo.lexicon import MIN_VIDEOS, Lexicon
from zoo.echo.model import FLUENCY_WEIGHT
from zoo.echo.negatives import Group, Negatives
from zoo.errors import UserError
from zoo.model import objective
from zoo.nn.decoding import Decoding
from zoo.nn.tree import Nodes
from zoo.runs.loading import load_model, load_weights, read_checkpoint
from zoo.runs.training import fit
from zoo.testing import TOLERANCE, Subject, a_checkpoint_round_trip_is_exact

BUSY = Context(
    nearby=(Nearby("快看橘猫出镜了", -1), Nearby("哈哈哈哈", 2), Nearby("Cute CAT 233", -9)),
    title="橘猫日记",
    description="a cat sleeps",
    transcript="它睡着了",
    captions="第一天",
    knowledge=("猫是动物",),
    progress=0.3,
)
ECHOES = ["快看橘猫出镜了", "橘猫橘猫", "哈哈", "cute cats", "", "🐈", "睡着的猫是动物"]


@pytest.fixture
def subject(tmp_path):
    found = Subject(lambda: tiny_model("echo"), tmp_path)
    found.batch = Batch([*found.batch.contexts, BUSY], [*found.batch.comments, ECHOES])
    return found


def test_units_are_characters_symbols_and_stems():
    assert grams.units("好看！Ｗoooow 23 wonderfully") == [*"好看!", "woow", *"23", "wonder"]


def test_scores_and_gradients_match_the_plain_version(subject):
    model, batch = subject.model, subject.batch
    assert_same_with_gradients(model, model.match(batch), plain_echo.scores(model, batch))


def test_the_writer_matches_the_plain_version(subject, monkeypatch):
    monkeypatch.setattr(writer, "MAX_CONTEXT_TOKENS", 20)
    model, batch, tokenizer = subject.model, subject.batch, subject.model.tokenizer
    sequences = tokenizer.encode_comments(batch.texts, model.max_comment_tokens)
    expected = [
        plain_echo.next_log_probs(model, batch.contexts[owner], ids[:-1])[range(len(ids)), ids]
        for owner, ids in zip(batch.owners, sequences, strict=True)
    ]
    found = model.writer.log_probs(batch.contexts, model.writer.tree(batch))
    assert_same_with_gradients(model, found, torch.cat(expected))
    with torch.no_grad():
        means = [float(own.mean()) for own in expected]
        assert model.writer.fluency(batch) == pytest.approx(means, abs=1e-3)


@torch.no_grad()
def test_cached_writing_matches_the_plain_version(subject):
    model, tokenizer = subject.model, subject.model.tokenizer
    prefixes = tokenizer.encode(["快看橘猫出镜了 and more", "cute 快看橘猫出镜了"], limit=5)
    memory = model.writer.encode([Context(), BUSY])
    roots = Nodes.roots(tokenizer.start, 2, model.device)
    model.writer(memory, roots)
    nodes = roots.grow(np.array([1, 1]), np.array([ids[0] for ids in prefixes]))
    for length in range(1, 5):
        found = model.writer.next_log_probs(memory, nodes)
        expected = [plain_echo.next_log_probs(model, BUSY, ids[:length])[-1] for ids in prefixes]
        assert_close(found, torch.stack(expected), **TOLERANCE)
        assert_close(found.exp().sum(dim=1), torch.ones(2))
        prefixes.reverse()  # branches swap places, as in a beam
        nodes = nodes.grow(np.array([1, 0]), np.array([ids[length] for ids in prefixes]))


def test_the_ranker_and_the_writer_read_every_input(subject):
    model, clip = subject.model, subject.clips.contexts[0]
    full = replace(BUSY, frames=clip.frames, audio=clip.audio)
    assert set(INPUTS) - set(model.reads) == {"retrieved"}
    for name in model.reads:
        batches = [Batch([context], [["橘猫"]]) for context in (full, full.without([name]))]
        assert not torch.equal(*map(model.match, batches)), name
        assert not torch.equal(*(model.writer.loss(batch).total for batch in batches)), name


def test_the_lexicon_knows_only_what_several_videos_say():
    usual = [(video, "好看") for video in range(MIN_VIDEOS)]
    private = [(video, f"孤本{n}") for video in range(MIN_VIDEOS - 1) for n in range(50)]
    lexicon = Lexicon.of(usual + private, size=100)
    assert lexicon.rows(grams.Grams(["好看"]).keys).astype(bool).sum() == 6  # 好 看 $ ^好 好看 看$
    assert lexicon.rows(grams.Grams(["孤本7"]).keys).astype(bool).sum() == 1  # its end
    assert len(Lexicon.of(usual, size=3)) == 1 + 3


def test_a_comment_seen_in_training_scores_as_a_new_one(tiny):
    """The seen one is a target of every step, but of one video."""
    model = tiny_model("echo")
    model.adapt(tiny)
    seen, new = "魑魅魍魉", "饕餮貔貅"
    texts = [(video, text) for video in range(8) for text in ECHOES]
    model.lexicon = Lexicon.of([*texts, (0, seen)], size=100)
    model.build()
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    batch = Batch([BUSY, Context()], [[seen], ECHOES], moments=[(0, 0, 0), (0, FOLDS, 0)])
    for _ in range(5):
        objective(model.loss(batch).values()).backward()
        optimizer.step()
    scores = model.eval().match(Batch([BUSY], [[seen, new, "橘猫橘猫"]]))
    assert_close(scores[0], scores[1])
    assert not torch.isclose(scores[0], scores[2])


def test_negatives_come_from_elsewhere_and_equal_no_comment_of_the_moment():
    groups = [
        Group(0, 0, 50, 0, ["own", "usual"]),
        Group(0, 0, 50, 0, ["split off"]),
        Group(0, 0, 55, 0, ["close"]),
        Group(0, 0, 90, 0, ["later", "usual"]),
        Group(0, 4, 50, 0, ["same fold", "usual", "split off"]),
        Group(1, 0, 50, 0, ["other dataset"]),
        Group(0, 1, 50, 1, ["other fold"]),
    ]
    found = Negatives(groups[:1], groups)
    texts = np.array(found.texts)
    assert set(texts[found.other_videos[0]]) == {"same fold", "other dataset"}
    assert set(texts[found.same_video[0]]) == {"later"}
    assert not found.by_encoder[0, 0].any()
    assert ["other fold" in texts[mask] for mask in found.by_encoder[0, 1:]] == [False, True, True]
    assert found.encoders.tolist() == [[1, 0, 0, 0]]


def test_an_encoder_learns_nothing_from_the_videos_that_it_judges(subject):
    model, clips = subject.model, subject.clips
    moments = [(0, 1 + FOLDS * row, 0) for row in range(len(clips.contexts))]
    batch = Batch(clips.contexts, [clip.references for clip in clips.clips], moments=moments)
    objective(model.loss(batch).values()).backward()
    moved = model.associations.grams.weight.grad.unflatten(1, (FOLDS, -1)).abs().sum(dim=(0, 2))
    assert (moved > 0).tolist() == [True, False, True, True]


@torch.no_grad()
def test_the_best_draft_that_is_no_copy_comes_first(subject, monkeypatch):
    model, drafts = subject.model, ["快看橘猫出镜了", "好困", "来了", "好困", "想养一只"]
    monkeypatch.setattr(model.writer, "write", lambda contexts, options: [drafts])
    model.decoding = Decoding(n=4)
    [[*fresh, last]] = model.generate([BUSY])
    assert last == "快看橘猫出镜了"
    batch = Batch([BUSY], [fresh])
    merits = model.match(batch).numpy() + FLUENCY_WEIGHT * model.writer.fluency(batch)
    assert np.diff(merits).max() < 0


def test_a_checkpoint_brings_its_own_lexicon_in_either_precision(tiny):
    model, other = tiny_model("echo"), tiny_model("echo", lexicon_size=5)
    trainer = {"max_steps": 2, "precision": "bf16-mixed", "accelerator": "cpu"}
    run = fit(model, tiny, trainer=trainer, test=False)
    other.adapt(tiny)
    load_weights(other, read_checkpoint(run / "best.ckpt"))
    batch = Batch([BUSY], [ECHOES])
    assert_close(other.eval().score(batch), model.eval().score(batch))


def test_a_sentence_encoder_is_read_and_must_be_the_checkpoints_own(tmp_path):
    encoder = save_backbone("qwen3")
    subject = Subject(lambda: tiny_model("echo", encoder=encoder), tmp_path)
    model, batch = subject.model, Batch([BUSY, Context()], [ECHOES, ["来了"]])
    assert_same_with_gradients(model, model.match(batch), plain_echo.scores(model, batch))
    objective(model.loss(batch).values()).backward()
    assert model.associations.meanings.weight.grad.any()
    a_checkpoint_round_trip_is_exact(subject)
    with pytest.raises(UserError, match="was not trained with"):
        load_model(tmp_path / "model.ckpt", encoder=save_backbone("llama", hidden_size=16))


@pytest.mark.parametrize("option", [{"drafts": 0}, {"gram_dropout": 1.0}])
def test_options_are_checked(option):
    with pytest.raises(UserError, match=next(iter(option))):
        tiny_model("echo", **option)
