"""The memory-mapped loader gives what a plain one in memory gives, and shares its files."""

import math
import pickle
import re
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import polars as pl
import pyarrow as pa
import pytest

from zoo.data import batching, retrieval, spool
from zoo.data import store as stores
from zoo.data.batch import Context, Features, Nearby
from zoo.data.batching import Shard, TrainingBatches, TrainingSource
from zoo.data.contexts import ContextBuilder, context_at
from zoo.data.datamodule import CommentData
from zoo.data.derived import mapped
from zoo.data.reactions import Reactions
from zoo.data.retrieval import Retriever
from zoo.data.source import SignalSource, Source
from zoo.data.writer import write_dataset
from zoo.model import Stage
from zoo.suggestions import TrainingComments

PIECES = [*"橘猫弹钢琴真好看了吗哈", " ", "Cat", " piano ", "STRASSE ", "straße ", "😂", "66"]


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    """Every table comes in several parts, and an epoch in several blocks."""
    monkeypatch.setattr(stores, "PART_ROWS", 37)
    monkeypatch.setattr(stores, "WIDE_PART_ROWS", 3)
    monkeypatch.setattr(retrieval, "PART_ROWS", 37)
    monkeypatch.setattr(batching, "BLOCK", 4)
    monkeypatch.setattr(batching, "STEP", 12)


def write(name="mine", seed=0, kind="live"):
    """Video 3 has no comments, 1 no frames, and 4 is a re-upload of 0."""
    rng = np.random.default_rng(seed)
    rows = [
        (f"v{video}", float(second), "".join(rng.choice(PIECES, 6)), int(rng.zipf(1.5)))
        for video in (0, 1, 2, 4, 5, 6, 7)
        for second in range(12)
        for _ in range(rng.choice([0, 1, 2, 11]))
    ]
    videos = pl.DataFrame(
        {
            "video_id": [f"v{n}" for n in range(8)],
            "split": ["train"] * 5 + ["dev", "test", "train"],
            "group": [5, 1, 2, 3, 5, 4, 6, 0],
            "title": [None, "", *(f"橘猫{n}" for n in range(6))],
        }
    )
    frames = [(f"v{n}", np.arange(14.0), rng.random((14, 256))) for n in (7, 0, 2, 4, 5, 6)]
    comments = pl.DataFrame(rows, ["video_id", "time", "text", "likes"], orient="row")
    signals = {"frames": SignalSource(Features("net", (256,)), frames)}
    source = Source("tables", kind, videos, comments, signals=signals)
    write_dataset(Path("data", name), source).close()
    return CommentData(name).store


def training_rows(store, excluded=()):
    rows = store.table("comments").to_pylist()
    wanted = {n for n, video in enumerate(store.videos) if video["split"] == "train"}
    return [row for row in rows if row["video"] in wanted - set(excluded)]


def plain_epoch(sources, seed, epoch):
    """Each target in turn, with its moment and its group's random number."""
    groups = []
    for origin, source in enumerate(sources):
        store = source.contexts.store
        rows = training_rows(store, source.excluded)
        for moment, said in groupby(rows, lambda row: (origin, row["video"], row["second"])):  # noqa: B023
            texts = [row["text"] for row in said][: 5 if store.manifest.kind == "hot" else None]
            groups += [(moment, texts[at : at + 8]) for at in range(0, len(texts), 8)]
    rng = np.random.default_rng([seed, epoch])
    order, luck = rng.permutation(len(groups)), rng.random(len(groups))
    return [(groups[g][0], t, x) for g, x in zip(order, luck, strict=True) for t in groups[g][1]]


@pytest.mark.parametrize("size", [1, 7, 64])
def test_batches_come_in_the_order_of_a_plain_shuffle(size):
    live, hot = write(), write("hot", kind="hot")
    sources = [TrainingSource(ContextBuilder(live)), TrainingSource(ContextBuilder(hot), [2])]
    batches = TrainingBatches(sources, size, 3, 0.3, 0.0, Shard())
    for epoch in (0, 1):
        made = [batches[epoch, number] for number in range(len(batches))]
        assert {len(batch.texts) for batch in made[:-1]} == {size}
        assert [
            (batch.moments[owner], text, batch.contexts[owner] == Context())
            for batch in made
            for owner, text in zip(batch.owners, batch.texts, strict=True)
        ] == [
            (moment, text, luck < 0.3 or moment[:2] == (1, 1) or moment[:2] == (1, 3))
            for moment, text, luck in plain_epoch(sources, 3, epoch)
        ]


def test_mapped_tables_hold_what_the_parquet_files_do():
    store = write()
    rows = store.table("comments").to_pylist()
    assert store.comments.texts.to_pylist() == [row["text"] for row in rows]
    assert list(map(store.moment_of, range(len(rows)))) == [(r["video"], r["second"]) for r in rows]
    sample = store.comments.texts.take(store.sample_rows("train", 50)).to_pylist()
    texts = [row["text"] for row in training_rows(store)]
    assert sample == texts[:: len(texts) // 50 + 1]

    owners = store.table("frames")["video"].to_numpy()
    values = np.fromfile(store.folder / "frames.f32", "<f4").reshape(-1, 256)
    for video in (0, 2, 7):
        assert np.array_equal(
            context_at(store, video, 6).frames.values, values[owners == video][4:9]
        )
    assert context_at(store, 1, 6).frames is None
    assert store.durations[1:4] == [max(r["second"] for r in rows if r["video"] == 1) + 1, 14, 1]

    frozen = store.table("test-clips").to_pylist()
    assert [(c.second, c.references, list(map(vars, c.lists))) for c in store.clips("test")] == [
        (row["second"], row["references"], row["lists"]) for row in frozen
    ]


def plain_terms(text):
    found = re.findall(r"(?=([\u3400-\u9fff]{2}))|([^\W\u3400-\u9fff]{2,})", text[:300].casefold())
    return [pair or word for pair, word in found]


def plain_retrieval(pool, context, most):
    """`pool` holds the distinct comments of each other group, with their terms."""
    uses = [(t, c.offset) for c in placed(context) for t in plain_terms(c.text)]
    weights = {
        term: frequency * math.log(1 + len(pool) / count)
        for term, frequency in Counter(term for term, _ in uses).items()
        if 0 < (count := sum(term in terms for _, terms in pool)) <= most
    }
    keywords = sorted(weights, key=lambda term: (weights[term], term), reverse=True)[:10]
    shared = [(text, [k for k in keywords if k in terms]) for text, terms in pool]
    found = {}
    for text, own in sorted(shared, key=lambda pair: -sum(map(weights.get, pair[1]))):
        if len(own) >= 2 and len(found) < 5:
            found.setdefault(text, next(offset for term, offset in uses if term == own[0]))
    return tuple(map(Nearby, found, found.values()))


def placed(context):
    return [*context.nearby, Nearby(context.title, 0)]


def test_retrieval_finds_what_a_search_of_every_comment_finds(monkeypatch):
    monkeypatch.setattr(retrieval, "MAX_POSTINGS", 9)
    store = write()
    said = [(store.groups[row["video"]], row["text"]) for row in training_rows(store, [2])]
    said = dict.fromkeys(sorted(said, key=lambda pair: pair[0]))
    moments = [(video, second, ()) for video in range(8) for second in range(0, 12, 2)]
    contexts = ContextBuilder(store, retriever=Retriever(store, [2])).many(moments)
    assert sum(bool(context.retrieved) for context in contexts) > 10
    for (video, *_), context in zip(moments, contexts, strict=True):
        pool = [(text, plain_terms(text)) for group, text in said if group != store.groups[video]]
        assert context.retrieved == plain_retrieval(pool, context, 9)
    for retriever in (Retriever(store), Retriever(store, range(8))):
        for nothing in (Context(), Context(title="?"), Context(title="unknown words")):
            assert retriever([nothing], store.groups[:1]) == [()]


@pytest.mark.parametrize("kind", ["live", "hot"])
def test_stored_engagement_and_wordings_are_the_computed_ones(monkeypatch, kind):
    store = write(kind=kind)
    monkeypatch.setattr(spool, "PART_ROWS", 50)
    timeline, values = Reactions(store).rated
    plain = Reactions(store).of(range(8))
    assert timeline.texts.to_pylist() == plain["text"].to_list()
    assert values == pytest.approx(plain["engagement"].to_numpy())

    source, earlier = TrainingSource(ContextBuilder(store), [0]), TrainingComments.of(["早"], "a")
    texts = [text for _, text, _ in plain_epoch([source], 0, 0)]
    expected = TrainingComments.of(texts, store.manifest.fingerprint, earlier)
    found = TrainingComments.of_source(source, earlier)
    assert (found.length, found.datasets) == (expected.length, expected.datasets)
    assert np.array_equal(found.checksums, expected.checksums)
    assert all(text in found for text in ["早", *texts])


def contents(batch):
    frames = [c.frames and (c.frames.values, c.frames.offsets) for c in batch.contexts]
    rest = [replace(c, frames=c.frames and c.frames.features) for c in batch.contexts]
    return vars(batch) | {"contexts": rest, "frames": frames}


@pytest.mark.parametrize("rated", [False, True])
def test_workers_give_the_same_batches_and_outlive_an_epoch(rated):
    write()
    stage = Stage("any", 1, rated=rated)
    model = SimpleNamespace(reads=["nearby", "retrieved"], stages=[stage], stage=stage)

    def loaders(workers):
        data = CommentData("mine", num_workers=workers)
        data.trainer = SimpleNamespace(lightning_module=model, global_rank=0, world_size=1)
        data._training_position = lambda: (1, 1)
        return data.train_dataloader(), data.val_dataloader()

    for plain, parallel in zip(loaders(0), loaders(1), strict=True):
        expected = list(map(contents, plain))
        assert (expected[0]["engagement"] is not None) == rated
        np.testing.assert_equal(list(map(contents, parallel)), expected)
        [worker] = parallel._iterator._workers
        assert len(list(parallel)) == len(expected)
        assert parallel._iterator._workers == [worker]
        batch = next(iter(plain))
        assert len(pickle.dumps(parallel.collate_fn(batch))) < len(pickle.dumps(batch)) - 20_000


def test_a_spawned_process_receives_no_data():
    write()
    data = CommentData("mine")
    _ = data.reactions[0].rated
    assert len(pickle.dumps(data)) < 2500
    for loader in (data.train_dataloader(), data.test_dataloader()):
        expected = contents(loader.dataset[0, 0])
        sent = pickle.dumps(loader.dataset)
        assert len(sent) < 2500
        np.testing.assert_equal(contents(pickle.loads(sent)[0, 0]), expected)


def test_a_prepared_dataset_is_not_read_again(monkeypatch):
    write()

    def first_batches():
        data = CommentData("mine", clean="mention")
        data.prepare_data()
        return [contents(next(iter(x))) for x in (data.train_dataloader(), data.test_dataloader())]

    expected = first_batches()
    for name in ("data.store.Store.parts", "data.variants.count_removed", "data.retrieval._index"):
        monkeypatch.setattr(f"zoo.{name}", None)
    np.testing.assert_equal(first_batches(), expected)


def test_torn_or_outdated_derived_tables_are_never_used():
    with write() as store:
        texts = store.comments.texts.to_pylist()
        [file] = store.folder.glob("derived/comments-*.arrow")
    torn = file.read_bytes()[:-100]
    file.unlink()
    file.write_bytes(torn)
    with CommentData("mine").store as store:
        assert store.comments.texts.to_pylist() == texts
    assert write(seed=1).comments.texts.to_pylist() != texts
    assert not file.exists()


def test_a_dataset_that_cannot_be_written_uses_the_cache_or_else_memory(monkeypatch):
    store = write()
    (store.folder / "derived").touch()  # permissions do not stop root
    texts = store.table("comments")["text"].to_pylist()
    assert store.comments.texts.to_pylist() == texts
    assert list(Path("cache/derived", store.manifest.fingerprint).glob("comments-*.arrow"))
    monkeypatch.setenv("ZOO_CACHE", str(store.folder / "derived"))
    with pytest.warns(UserWarning, match="set ZOO_CACHE"):
        assert CommentData("mine").store.comments.texts.to_pylist() == texts


def test_jobs_that_start_together_derive_a_table_once(tmp_path):
    together, calls = threading.Barrier(4), []

    def parts():
        calls.append(None)
        for texts in (["", ""], [], ["skipped", "好", "b"]):
            yield pa.table({"text": pa.array(texts, pa.large_string())})[1:]

    def job(_):
        together.wait()
        return mapped("table", parts, [tmp_path])["text"].to_pylist()

    with ThreadPoolExecutor(4) as jobs:
        assert list(jobs.map(job, range(4))) == [["", "好", "b"]] * 4
    assert len(calls) == 1
