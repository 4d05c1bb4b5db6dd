import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import torch
from backbones import save_backbone
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from servers import Reply

from zoo.chat.client import Chat
from zoo.data import demo
from zoo.data.batch import Batch, Context, Nearby
from zoo.data.reactions import Reactions
from zoo.data.source import Source
from zoo.data.store import Store
from zoo.data.writer import write_dataset
from zoo.errors import UserError
from zoo.hotness import equations as eq
from zoo.hotness.judges import ChatJudge, devices_in
from zoo.hotness.lexicon import Lexicon
from zoo.hotness.metric import Hotness
from zoo.hotness.options import HotnessOptions
from zoo.hotness.scorer import Scorer

PAPER = HotnessOptions(variant="paper")


def sigmoid(x):
    return 1 / (1 + math.exp(-x))


@pytest.fixture(scope="module")
def scorers(generated_root):
    names = ("tiny", "tiny-hot")
    return {name: Scorer(Reactions(Store.open(generated_root / name))) for name in names}


def test_equation_1_length():
    lengths = [0, 1, 25, 50, 60, 80]
    assert eq.length_score(lengths) == approx([0, 1, 1, 1, 0.5, 0])
    assert eq.length_score(lengths, literal=True) == approx([0, 0.02, 0.5, 1, 0.5, -0.5])


def test_equation_2_diversity_and_informativeness():
    assert eq.diversity([49, 4, 0], [1, 3, 0]) == approx([1 / 49, 0.75, 0])
    assert eq.diversity([49, 4, 0], [1, 3, 0], literal=True) == approx([49, 4 / 3, 0])
    assert eq.pair(1.0, 0.75) == approx(0.875)
    assert eq.pair(1.0, 49.0, literal=True) == approx(30)


def test_equation_3_matches():
    assert eq.keyword_match([2, 0], [8, 0]) == approx([0.25, 0])
    assert eq.context_match([-0.3, 0.4]) == approx([0, 0.4])
    assert eq.context_match([-0.3, 0.4], literal=True) == approx([-0.3, 0.4])


def test_equation_5_counts():
    assert eq.count_score([0, 1]) == approx([0.1, math.e / (9 + math.e)])
    assert eq.count_score([0, 1], literal=True) == approx([0.7311, 0.8808], abs=1e-4)


def test_equations_7_and_8_saturate_as_printed():
    assert eq.printed_engagement([0, 2, 10]) == approx([0.7311, 0.8808, 0.9975], abs=1e-4)


def test_equation_9_with_and_without_engagement():
    parts = np.array([[1, 0.5, 0, 0.25], [1, 0.5, 0, np.nan]])
    assert eq.total(parts, eq.Weights()) == approx([0.4, 0.5])
    assert eq.total(parts, eq.Weights(), literal=True) == approx([0.4, 0.3])


def test_repeating_and_copying_cost_only_past_one_half():
    assert eq.variety([0, 1, 9, 9], np.array([0, 0, 0.5, 0.1])) == approx([0, 1, 1, 0.2])
    assert eq.originality([0, 0.5, 0.75, 1]) == approx([1, 1, 0.5, 0])


def test_echoing_a_viewer_earns_no_relevance(scorers):
    context = Context(nearby=(Nearby("我也在准备考研", -1),))
    echo, reply = scorers["tiny"](Batch([context], [["我也在准备考研", "考研加油"]]))
    assert (echo[0], echo[1]) == (1, 0)
    assert reply[1] > 0


def without_likes():
    source = demo.hot(videos=30)
    comments = source.comments.drop("likes", "replies")
    return Reactions(write_dataset(Path("data/plain"), replace(source, comments=comments)))


def test_a_whole_score_by_hand(server):
    """Equations 4 and 6 among them. The judge finds 2 keywords, 2 devices and 1 trending term."""

    def judge(seen):
        asked = seen.question
        return "cats, dogs" if "keywords" in asked else "Two." if "rhetorical" in asked else "1"

    reactions, chat = without_likes(), Chat("m", server(judge).url)
    batch = Batch([Context(title="cats dogs")], [["cats nap"]])
    cosine = 1 / 3  # one of three grams, all as rare, is shared
    [found] = Scorer(reactions, HotnessOptions(judge="chat"), chat=chat)(batch)
    parts = [1, (1 / 2 + cosine) / 2, (sigmoid(2 - math.log(9)) + sigmoid(1 - math.log(9))) / 2]
    assert found == approx([*parts, np.nan, sum(parts) / 3], nan_ok=True)

    [found] = Scorer(reactions, replace(PAPER, judge="chat"), chat=chat)(batch)
    parts = [0.6 * (8 / 50 + 7 / 7), 0.6 * (1 / 2 + cosine), 0.6 * (sigmoid(3) + sigmoid(2))]
    assert found == approx([*parts, np.nan, 0.2 * sum(parts)], nan_ok=True)


@pytest.mark.parametrize("dataset", ["tiny", "tiny-hot"])
@pytest.mark.parametrize(
    ("title", "good"),
    [
        ("第一次给我家猫做猫饭，它的反应！", "猫的眼神像在问：这真的能吃吗"),
        ("Making pasta from scratch", "I never knew pasta needed so little water"),
        ("火锅", "半夜看这个火锅真是折磨"),
    ],
)
def test_junk_and_a_copied_title_do_not_outscore_a_good_comment(scorers, dataset, title, good):
    junk = ["哈" * 50, "ha " * 50, "", "😂", "!!!", title, f"{title.upper()}!", f"{title} " * 9]
    totals = scorers[dataset](Batch([Context(title=title)], [[good, *junk]]))[:, -1]
    assert totals[0] > 0.25 > totals[1:].max()


def test_the_printed_equations_reward_junk(scorers):
    scorer = Scorer(scorers["tiny-hot"].reactions, PAPER)
    laughter, good = scorer(Batch([Context()], [["哈" * 50, "快看橘猫，谁懂啊"]]))
    assert laughter[0] == approx(30)
    assert laughter[-1] > good[-1]
    assert 0.73 < laughter[3] < good[3]


@given(st.lists(st.text(max_size=80), min_size=1, max_size=4), st.text(max_size=40))
def test_corrected_scores_lie_between_0_and_1_whatever_the_batch(scorers, texts, title):
    context = Context(title=title, nearby=(Nearby(texts[0], 1),))
    scores = scorers["tiny-hot"](Batch([Context(title="other"), context], [["好"], texts]))[1:]
    assert ((scores >= 0) & (scores <= 1 + 1e-9)).all()
    assert scores[-1] == approx(scorers["tiny-hot"](Batch([context], [texts[-1:]]))[0], abs=1e-6)


@pytest.mark.parametrize(
    ("text", "count"),
    [
        ("今天天气不错", 0),
        ("I like the music and always like a walk", 0),
        ("云像棉花糖一样，难道不想咬一口", 2),
        ("猫：我不是，我没有", 1),
        ("This feels like a hug. Best video ever", 2),
    ],
)
def test_rhetoric_is_counted_by_kind(text, count):
    assert devices_in(text) == count


def test_catchphrases_must_spread_over_videos_and_keywords_must_be_rare():
    comments = ["前方高能，好看", "前方高能！", "哇 前方高能", *["只在这里说"] * 5, *["yyds"] * 3]
    lexicon = Lexicon([*comments, *["这个"] * 3], [0, 1, 2, 0, 0, 0, 0, 0, *[0, 1, 2] * 2], [])
    assert lexicon.trending_in("这个前方高能预警，只在这里说 YYDS") == {"前 方 高 能", "yyds"}
    assert lexicon.keywords("这个火锅，火锅的底料") == ["火锅", "底料"]


@pytest.mark.filterwarnings("ignore:a call to the chat model failed")
def test_the_chat_judge_takes_the_majority_and_says_when_it_is_dead(server):
    ballots = ["cats, dogs, birds", "1. Cats\n2. birds", "cats, fish, birds", "dogs", "dogs, cats"]
    voting = Chat("m", server(lambda seen: ballots[seen.body["seed"]]).url)
    assert ChatJudge(voting).keywords(["cats, dogs and fish", ""]) == [["cats", "dogs"], []]

    vague = Chat("m", server(lambda seen: "3" if "rhetorical" in seen.question else "Many").url)
    assert ChatJudge(vague).counts(["a"]) == [(3, 0)]
    assert vague.counts["malformed answer"] == 1
    with pytest.raises(UserError, match="every call to the judge failed"):
        ChatJudge(Chat("m", server(lambda seen: Reply({}, 400)).url)).counts(["a"])


def test_the_grader_never_learnt_from_a_video_that_the_training_predictor_did(scorers):
    grader = scorers["tiny-hot"]
    trainer = Scorer(grader.reactions, role="training")
    graded, trained = (set(scorer.rated["video"]) for scorer in (grader, trainer))
    assert graded.isdisjoint(trained)
    assert graded | trained == set(np.flatnonzero(grader.reactions.store.in_split("train")))


def test_a_predictor_is_fitted_once_for_its_data_role_and_ratings(scorers):
    grader = scorers["tiny-hot"]
    store = grader.store
    assert Scorer(Reactions(store)).predictor is grader.predictor
    ratings = grader.reactions.of(grader.reactions.sample).select("video", "text", "engagement")
    others = [Scorer(Reactions(store), role="training"), Scorer(Reactions(store, ratings))]
    assert all(other.predictor not in (None, grader.predictor) for other in others)
    assert scorers["tiny"].lexicon is not grader.lexicon


@pytest.mark.parametrize("encoder", [False, True])
def test_the_predictor_is_fooled_by_neither_reach_nor_age(encoder):
    """Only "wow" earns likes. "first" is posted early, and "big" under videos with a wide reach."""
    rng, rows = np.random.default_rng(0), []
    for video in range(80):
        for hour in range(20):
            wow, first = rng.random() < 0.5, rng.random() < (0.8 if hour < 10 else 0.2)
            big = rng.random() < (0.9 if video % 4 < 2 else 0.1)
            words = [
                "wow" if wow else "meh",
                "first" if first else "later",
                "big" if big else "wee",
            ]
            likes = rng.poisson((3 if wow else 1) * (1000 if video % 4 < 2 else 100) * 0.8**hour)
            rows.append((f"{video:02}", " ".join(words), likes, hour * 3_600_000_000))
    comments = pl.DataFrame(rows, ["video_id", "text", "likes", "posted_at"], orient="row")
    videos = comments.select("video_id").unique(maintain_order=True)
    videos = videos.with_columns(split=pl.lit("train"), group=pl.int_range(80))
    store = write_dataset(Path("data/aged"), Source("generated", "hot", videos, comments))
    options = HotnessOptions(encoder=save_backbone("qwen3") if encoder else None)
    texts = ["meh later wee", "wow later wee", "meh first wee", "meh later big"]
    plain, wow, early, big = Scorer(Reactions(store), options)(Batch([Context()], [texts]))[:, 3]
    assert wow - plain > 0.15
    assert max(abs(early - plain), abs(big - plain)) < (wow - plain) / 3


def test_the_metric_counts_each_clip_once_and_leaves_out_absent_engagement():
    scorer, context = Scorer(without_likes()), Context(title="cats dogs")
    good, other = 100 * scorer(Batch([context], [["cats nap", "hello there"]]))[:, -1]
    metric = Hotness(scorer, videos=2)
    metric.update([["cats nap", "hello there"]], [context], torch.tensor([0]))
    metric.update([[]], [context], torch.tensor([1]))
    found = metric.compute()
    assert found["total"] == approx((good + other) / 4)
    assert (found["total/low"], found["total/high"]) == approx((0, (good + other) / 2))
    assert "predicted_engagement" not in found


def test_a_test_reports_hotness_and_names_its_variant(zoo, tiny):
    outcome = zoo("test --model popular --data tiny-hot --hotness.variant paper")
    assert "paper hotness" in outcome.out
    assert "Engagement is predicted" in outcome.out
    found = zoo.json("test --model popular --data tiny-hot")
    assert found["text/copy_rate/training"] == 100
    assert found["hotness/total/low"] <= found["hotness/total"] <= found["hotness/total/high"]
    assert "--chat.model" in zoo.error("test --model popular --data tiny-hot --hotness.judge chat")
