from itertools import permutations

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from zoo.data.batch import CandidateList, Clip
from zoo.evaluator import ClipResult, RankedList, summarise
from zoo.metrics.ranking import Ranking, expected_outcomes
from zoo.metrics.rules import apply_rules


def test_negative_scores_rank_like_any_others():
    ranking = Ranking()
    scores = torch.tensor([[-1.0, -2.0, -3.0], [-5.0, -2.0, -3.0]])
    ranking.update(scores, torch.tensor([[True, False, False]] * 2))
    assert {k: float(v) for k, v in ranking.compute().items()} == pytest.approx(
        {"recall@1": 50, "recall@5": 100, "recall@10": 100, "mr": 2, "mrr": 2 / 3}
    )


def test_a_full_tie_gives_the_figures_of_a_random_order():
    outcomes = expected_outcomes(torch.zeros(1, 100), torch.arange(100)[None] < 5)
    assert outcomes[0].tolist() == pytest.approx([5, 23.04, 41.62, 16.83, 0.162], abs=0.005)


@given(st.lists(st.tuples(st.integers(-2, 0), st.booleans()), min_size=1, max_size=6))
def test_ties_count_as_the_mean_over_all_tie_breaks(candidates):
    candidates[0] = (candidates[0][0], True)
    ranks = np.array(
        [
            [human for _, human in sorted(order, key=lambda c: -c[0])].index(True) + 1
            for order in permutations(candidates)
        ]
    )
    scores, is_human = zip(*candidates, (-np.inf, False), strict=True)  # with padding
    found = expected_outcomes(torch.tensor([scores]), torch.tensor([is_human]))[0]
    expected = [*(100 * (ranks <= k).mean() for k in (1, 5, 10)), ranks.mean(), (1 / ranks).mean()]
    assert found.tolist() == pytest.approx(expected)


def test_nan_is_refused():
    with pytest.raises(ValueError, match="NaN"):
        expected_outcomes(torch.tensor([[torch.nan, 0.0]]), torch.tensor([[True, False]]))


def test_intervals_resample_videos_not_clips():
    right = torch.arange(400) < 200
    scores = torch.stack([right * 2.0, torch.ones(400)], dim=1)

    def width(video):
        ranking = Ranking(videos=400)
        ranking.update(scores, torch.tensor([[True, False]] * 400), video)
        found = ranking.compute()
        return float(found["recall@1/high"] - found["recall@1/low"])

    assert width(torch.arange(400)) == pytest.approx(2 * 1.96 * 50 / 400**0.5, rel=0.15)
    assert width(torch.arange(400) // 25) == pytest.approx(2 * 1.96 * 50 / 16**0.5, rel=0.15)


def test_rules():
    scores = apply_rules(torch.tensor([-12.0]), torch.tensor([3]), torch.tensor([-14.0]))
    found = {rule: float(value) for rule, value in scores.items()}
    assert found == {"sum": -12, "mean": -4, "mean-bos": -3, "reversed": 12, "pmi": 2}


def clip_with(index, *lists):
    return ClipResult(Clip(index, f"v{index}", None, ["a"], []), ["a"], list(lists), [])


def ranked(kind, pmi_right, repeats=False):
    scores = np.array([1, 0] if pmi_right else [0, 1], dtype=np.float32)
    return RankedList(CandidateList(kind, ["a", "b"], 1), {"pmi": scores, "sum": -scores}, repeats)


def test_keys_without_a_rule_use_pmi_but_sum_on_release_lists():
    results = summarise([clip_with(0, ranked("balanced", True), ranked("release", True))])
    assert results.rules == {"balanced": "pmi", "release": "sum"}
    assert results.metrics["balanced/recall@1"] == results.metrics["release/pmi/recall@1"] == 100
    assert results.metrics["release/recall@1"] == results.metrics["balanced/sum/recall@1"] == 0


def test_each_clip_counts_once_however_many_lists_it_has():
    many = clip_with(0, *[ranked("balanced", True, repeats=True)] * 3)
    metrics = summarise([many, clip_with(1, ranked("balanced", False))]).metrics
    assert metrics["balanced/recall@1"] == pytest.approx(50)
    assert metrics["balanced/repeated/recall@1"] == pytest.approx(100)
    assert metrics["balanced/novel/recall@1"] == 0
