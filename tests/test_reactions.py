from pathlib import Path

import numpy as np
import polars as pl
import pytest
from helpers import tiny_flags
from pytest import approx

from zoo.data.batch import Batch, Context
from zoo.data.datamodule import CommentData
from zoo.data.demo import HOOKS
from zoo.data.rated import RatedBatches
from zoo.data.reactions import Reactions
from zoo.data.source import Source
from zoo.data.writer import write_dataset
from zoo.errors import UserError
from zoo.hotness.scorer import Scorer

RATED = [("一般吧", 5), ("谁懂啊", 1)]
HEADER = "video_id,text,rating\n"


def engagement(kind, **columns):
    videos = pl.DataFrame({"video_id": ["v"], "split": ["train"]})
    comments = pl.DataFrame(columns).with_columns(video_id=pl.lit("v"))
    table = Reactions(write_dataset(Path("data/d"), Source("tables", kind, videos, comments))).of(
        [0]
    )
    return table.sort("text", "second")["engagement"].to_list()


def test_engagement_is_a_percentile_with_ties_shared():
    found = engagement("hot", text=list("abcde"), likes=[0, 0, 9, 5, None], replies=[0, 0, 0, 5, 0])
    assert found == [0.25, 0.25, 0.625, 0.875, None]


def test_a_late_comment_needs_fewer_likes():
    hours = [hour * 3_600_000_000 for hour in range(4)]
    found = engagement("hot", text=list("abcd"), likes=[1000, 100, 50, 1], posted_at=hours)
    assert np.argmax(found) == 2


def test_a_live_comment_is_engaging_if_others_repeat_it_nearby():
    found = engagement("live", text=list("aaabb"), time=[0.0, 5.9, 10.0, 0.0, 6.0])
    assert found == approx([0.6, 0.9, 0.6, 0.2, 0.2])


def test_rated_batches_hold_more_than_the_targets_with_their_engagement(tiny):
    data = CommentData("tiny-hot")
    for loader in (data.train_dataloader(), data.val_dataloader()):
        batch = RatedBatches(loader.dataset, data.reactions)[0, 0]
        assert set(map(len, batch.comments)) == {16}
        hooked = np.array([any(hook in text for hook in HOOKS) for text in batch.texts])
        assert batch.engagement[hooked].mean() > batch.engagement[~hooked].mean() + 0.1


def test_ratings_replace_engagement(tiny):
    Path("ratings.csv").write_text(f"{HEADER}demo0000,a,5\ndemo0000,a,4\ndemo0000,b,1\n")
    data = CommentData("tiny-hot", ratings="ratings.csv")
    assert data.reactions[0].of([0, 1]).select("text", "engagement").rows() == [
        ("a", 0.875),
        ("b", 0),
    ]
    assert data.fingerprint != CommentData("tiny-hot").fingerprint


def test_a_video_id_loses_its_formula_guard(zoo):
    Path("c.csv").write_text("video_id,text\n-abc,hello")
    zoo("import mine c.csv")
    Path("ratings.csv").write_text(f"{HEADER}'-abc,hello,5\n")
    assert len(CommentData("mine", ratings="ratings.csv").reactions[0].ratings) == 1


def test_comheat_learns_from_ratings_and_refuses_too_few(zoo, tiny):
    """The ratings are made up, and favour what the likes do not."""
    rows = [f"demo{v:04},{text}{n},{r}\n" for v in range(8) for n in range(5) for text, r in RATED]
    Path("ratings.csv").write_text(HEADER + "".join(rows), encoding="utf-8")
    scorer = Scorer(CommentData("tiny-hot", ratings="ratings.csv").reactions[0], role="training")
    flat, hooked = scorer(Batch([Context()], [[text for text, _ in RATED]]))[:, 3]
    assert flat > hooked

    line = f"fit {tiny_flags('comheat')} --data tiny-hot --data.ratings ratings.csv --test false"
    zoo(f"{line} --trainer.max_steps 1")
    Path("ratings.csv").write_text(HEADER + "".join(rows[:9]), encoding="utf-8")
    assert "too few to train on" in zoo.error(f"{line} --trainer.max_steps 1")


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("demo0000,a,6", "line 2, needs a rating"),
        ("demo0000,a,good", "line 2, needs a rating"),
        ("other,a,3", "line 2, needs a video"),
        ("demo0009,a,3", "no comment on a training video"),
    ],
)
def test_a_faulty_rating_is_named(tiny, rows, message):
    Path("ratings.csv").write_text(f"{HEADER}{rows}\n")
    with pytest.raises(UserError, match=message):
        _ = CommentData("tiny-hot", ratings="ratings.csv").reactions
