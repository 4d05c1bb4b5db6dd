import pickle
from collections import Counter
from dataclasses import replace
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from releases import write_opennmt

from zoo.data import demo
from zoo.data.batch import Context, Nearby
from zoo.data.batching import ClipBatches, Shard, TrainingBatches, TrainingSource, references
from zoo.data.contexts import ContextBuilder, context_at
from zoo.data.datamodule import CommentData
from zoo.data.releases import opennmt
from zoo.data.source import Source
from zoo.data.store import Store
from zoo.data.writer import write_dataset
from zoo.errors import UserError


def one_video(folder, kind="live", **columns):
    videos = pl.DataFrame({"video_id": ["v"], "split": ["train"]})
    comments = pl.DataFrame(columns).with_columns(video_id=pl.lit("v"))
    return write_dataset(folder / "one", Source("tables", kind, videos, comments))


@pytest.fixture(scope="module")
def busy(tmp_path_factory):
    """Twelve videos with a Zipf-like mix of common and rare comments."""
    rng = np.random.default_rng(0)
    rows = [
        (f"v{video}", float(second), f"评论{rng.zipf(1.2) % 3000}")
        for video in range(12)
        for second in range(60)
        for _ in range(rng.integers(0, 14))
    ]
    comments = pl.DataFrame(rows, schema=["video_id", "time", "text"], orient="row")
    splits = ["train"] * 4 + ["dev"] * 2 + ["test"] * 6
    videos = pl.DataFrame({"video_id": [f"v{n}" for n in range(12)], "split": splits})
    folder = tmp_path_factory.mktemp("busy") / "busy"
    return write_dataset(folder, Source("tables", "live", videos, comments))


def test_nearby_comments_go_outwards_and_skip_the_own_second_but_not_its_text(tmp_path):
    times = [6.0, 7.5, 9.1, 9.9, 10.0, 10.9, 11.0, 12.0, 13.0]
    texts = ["far", "-3", "-1a", "-1b", "same", "own", "same", "+2", "+3"]
    context = context_at(one_video(tmp_path, time=times, text=texts), 0, 10)
    expected = [("-1a", -1), ("-1b", -1), ("same", 1), ("+2", 2), ("-3", -3)]
    assert context.nearby == tuple(Nearby(*pair) for pair in expected)


def test_a_context_stays_inside_its_video(busy):
    assert all(comment.offset > 0 for comment in context_at(busy, 1, 0).nearby)
    assert all(comment.offset < 0 for comment in context_at(busy, 1, 59).nearby)


def training(store, shard=None, drop=0.0):
    return TrainingBatches(
        [TrainingSource(ContextBuilder(store))], 50, 0, drop, drop, shard or Shard()
    )


def test_an_epoch_holds_each_target_once_in_groups_of_at_most_eight(busy):
    batches = training(busy)
    epochs = [[batches[epoch, n] for n in range(len(batches))] for epoch in (0, 1)]
    for epoch in epochs:
        assert Counter(t for b in epoch for t in b.texts) == Counter(
            busy.split_texts("train").to_pylist()
        )
        assert {len(batch.texts) for batch in epoch[:-1]} == {50}
        assert max(len(group) for batch in epoch for group in batch.comments) == 8
    assert epochs[0][0].texts != epochs[1][0].texts


@pytest.mark.parametrize("processes", [2, 3, 40])
def test_processes_share_out_the_same_batches(busy, processes):
    def pairs(batch):
        return (
            []
            if batch.filler
            else list(zip(batch.contexts, map(tuple, batch.comments), strict=True))
        )

    whole = training(busy, drop=0.2)
    shards = [training(busy, Shard(rank, processes), drop=0.2) for rank in range(processes)]
    for number in (0, len(whole) - 1):
        shared = [pair for shard in shards for pair in pairs(shard[0, number])]
        assert Counter(shared) == Counter(pairs(whole[0, number]))

    clips = busy.clips("test", 37)
    loaders = [
        ClipBatches(ContextBuilder(busy), clips, references, 4, Shard(r, processes))
        for r in range(processes)
    ]
    steps = [loader[0, n] for loader in loaders for n in range(len(loaders[0]))]
    assert sorted(c.index for b in steps if not b.filler for c in b.clips) == list(range(37))


def test_training_drops_a_tenth_of_contexts_and_another_tenth_of_nearby_comments(tiny):
    batches = tiny.train_dataloader().dataset
    contexts = [c for e in range(30) for n in range(len(batches)) for c in batches[e, n].contexts]
    assert np.mean([c == Context() for c in contexts]) == pytest.approx(0.1, abs=0.02)
    assert np.mean([bool(c.title) and not c.nearby for c in contexts]) == pytest.approx(
        0.1, abs=0.02
    )


def test_lists_follow_their_recipes(busy):
    clips = busy.clips("test")
    training_texts = Counter(busy.split_texts("train").to_pylist())
    for clip in clips:
        lists = {found.kind: found for found in clip.lists}
        said = set(busy.comments.at(busy.video_numbers[clip.video_id], clip.second))
        for found in lists.values():
            assert len(set(found.texts)) == len(found.texts)
            assert set(found.texts[: found.humans]) <= set(clip.references)
            assert not set(found.texts[found.humans :]) & said
        others = {t for c in clips if c.video_id != clip.video_id for t in c.references}
        assert (len(lists["balanced"].texts), lists["balanced"].humans) == (100, 1)
        assert set(lists["balanced"].texts[1:]) <= others
        far = [
            c for c in clips if c.video_id == clip.video_id and abs(c.second - clip.second) >= 20
        ]
        assert set(lists["same-video"].texts[1:]) == {t for c in far for t in c.references} - said
        release = lists["release"]
        assert len(release.texts) == 100
        assert set(release.texts[release.humans :]) <= training_texts.keys()
        assert {text for text, _ in training_texts.most_common(5)} - said <= set(release.texts)


def test_a_hot_clip_shows_no_comments_and_ranks_each_reference(tiny):
    data = CommentData("tiny-hot")
    batch = next(iter(data.test_dataloader()))
    assert not any(context.nearby for context in batch.contexts)
    for clip in batch.clips:
        truths = [found.texts[0] for found in clip.lists if found.kind == "balanced"]
        assert truths == list(dict.fromkeys(clip.references))
    assert sum(len(batch.texts) for batch in data.train_dataloader()) == 24 * 5


def test_like_pairs_are_clear_and_skip_unknown_likes(tmp_path):
    videos = pl.DataFrame({"video_id": ["v"], "split": ["test"]})
    comments = pl.DataFrame({"video_id": "v", "text": list("abcde"), "likes": [0, 5, 14, 15, None]})
    [clip] = write_dataset(tmp_path / "d", Source("tables", "hot", videos, comments)).clips("test")
    assert sorted("".join(found.texts) for found in clip.lists) == ["ba", "ca", "da", "db"]


def test_top_comments_allow_for_age(tmp_path):
    likes = [round(1000 * 0.7**day) for day in range(12)]
    likes[10] *= 4  # late, and far more liked than its age explains
    dates = [datetime(2024, 1, 1) + timedelta(day) for day in range(12)]
    store = one_video(tmp_path, "hot", text=list(map(str, range(12))), likes=likes, posted_at=dates)
    assert store.comments.at(0, 0)[0] == "10"


def test_generated_data_depends_on_the_seed_alone(tmp_path):
    prints = [
        write_dataset(tmp_path / str(n), demo.hot(20, seed)).manifest.fingerprint
        for n, seed in enumerate([1, 1, 2])
    ]
    assert prints[0] == prints[1] != prints[2]


def test_a_pickled_store_carries_no_features(tiny):
    before = context_at(tiny.store, 0, 5)
    sent = pickle.dumps(tiny.store)
    assert len(sent) < 2000
    assert np.array_equal(context_at(pickle.loads(sent), 0, 5).frames.values, before.frames.values)


def test_damage_and_newer_formats_are_named(tmp_path):
    store = one_video(tmp_path, time=[1.0], text=["a"])
    (store.folder / "comments.parquet").write_bytes(b"torn")
    with pytest.raises(UserError, match=r"(?s)comments\.parquet.*--replace"):
        Store.open(tmp_path / "one")
    (tmp_path / "one/manifest.json").write_text('{"format": 99}')
    with pytest.raises(UserError, match="newer zoo"):
        Store.open(tmp_path / "one")


def test_features_with_nan_are_refused(tmp_path):
    source = demo.live(3)
    frames = source.signals["frames"]
    frames.videos[1][2][0, 0] = np.nan
    with pytest.raises(UserError, match="demo0001 hold NaN"):
        write_dataset(tmp_path / "d", replace(source, signals={"frames": frames}))
    assert not (tmp_path / "d").exists()


def test_a_release_may_write_whole_numbers_with_a_point_but_no_nulls():
    folder = write_opennmt("download") / "livebot_data"
    (folder / "video_map.json").write_text('{"first": 0.0}')
    (folder / "train.json").write_text('{"0": [{"danmu": "a", "time": 3.0}]}')
    source = opennmt.read(folder)
    assert source.videos.row(0) == ("0", "train", "first")
    assert source.comments.row(0) == ("0", 3, "a")
    (folder / "train.json").write_text('{"0": [{"danmu": null, "time": 3}]}')
    with pytest.raises(UserError, match=r"train\.json.*None in place of a text"):
        opennmt.read(folder)
    (folder / "video_map.json").write_text('{"first": null}')
    with pytest.raises(UserError, match=r"video_map\.json.*in place of a video's id"):
        opennmt.read(folder)
