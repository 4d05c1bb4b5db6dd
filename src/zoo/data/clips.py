"""Choose the evaluation clips of a held-out split and give each its candidate lists."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from zoo.data.batch import SPLITS, VIDEO_TEXTS, CandidateList, Split
from zoo.data.contexts import context_at
from zoo.data.lists import ReferencePool, TrainingPool, candidate_list, like_pairs
from zoo.data.scanning import Excerpt, scan_split, spool_near
from zoo.data.source import TEXTS
from zoo.data.spool import Spool
from zoo.data.store import REFERENCES, Store

MAX_CLIPS = 2000
ENOUGH_CLIPS = 200
CLIPS_PER_PART = 250
FROZEN_CLIPS = pl.Schema(
    {
        "video": pl.Int32(),
        "second": pl.Int32(),
        "references": TEXTS,
        "needs": pl.String(),
        "lists": pl.List(pl.Struct({"kind": pl.String, "texts": TEXTS, "humans": pl.Int32})),
    }
)


def freeze_clips(
    store: Store, split: Split, shipped: pl.DataFrame, training: TrainingPool
) -> Iterator[pl.DataFrame]:
    """The split's clips in a seeded order: the release's own if it has any, else chosen here."""
    rng = np.random.default_rng(SPLITS.index(split))
    clips = [c for c in shipped.to_dicts() if store.videos[c["video"]]["split"] == split]
    clips = clips or _choose(store, split, rng)
    if not clips:
        yield FROZEN_CLIPS.to_frame()
        return
    clips = [clips[index] for index in rng.permutation(len(clips))]
    parts = [
        clips[start : start + CLIPS_PER_PART] for start in range(0, len(clips), CLIPS_PER_PART)
    ]
    schema = FROZEN_CLIPS.to_frame().to_arrow().schema
    with Spool(store.folder) as spool:
        spool_near(store, [[(c["video"], c["second"]) for c in part] for part in parts], spool)
        for part, comments in zip(parts, spool.parts(), strict=True):
            _add_references(Excerpt(store, comments), part)
        pool = ReferencePool(store, clips)
        for part, comments in zip(parts, spool.parts(), strict=True):
            near = Excerpt(store, comments)
            rows = [clip | {"lists": _lists(near, clip, pool, training, rng)} for clip in part]
            yield pl.DataFrame(pa.Table.from_pylist(rows, schema))


def _add_references(store: Store, clips: list[dict[str, Any]]) -> None:
    for clip in clips:
        if not clip.get("references"):
            start, stop = store.comments.starts(clip["video"], clip["second"], clip["second"])
            stop = stop if store.manifest.kind == "caption" else min(stop, start + REFERENCES)
            clip["references"] = store.comments.between(start, stop)


def _lists(
    store: Store,
    clip: dict[str, Any],
    pool: ReferencePool,
    training: TrainingPool,
    rng: np.random.Generator,
) -> list[dict[str, Any]]:
    kind = store.manifest.kind
    video, second, references = clip["video"], clip["second"], clip["references"]
    said = store.comments.at(video, second)
    barred = {*said, *references, *store.shipped.at(video, second)}
    truths = references if kind == "hot" else [references[rng.integers(len(references))]]
    lists = []
    for truth in dict.fromkeys(truths):
        others = pool.other_videos(store.groups[video], rng)
        lists += candidate_list("balanced", [truth], others, barred)
        if kind == "live":
            elsewhere = pool.other_moments(video, second, rng)
            lists += candidate_list("same-video", [truth], elsewhere, barred)
    if humans := clip.get("humans"):
        lists.append(CandidateList("release", humans + clip["distractors"], len(humans)))
    elif kind != "caption":
        offered = training.offer(_query(store, video, second), rng)
        lists += candidate_list("release", references, offered, barred)
    if kind == "hot":
        start, stop = store.comments.starts(video, second, second)
        likes = store.table("comments", ["likes"])["likes"][start:stop]
        lists += like_pairs(said, likes.to_numpy().astype(float), rng)
    return [vars(candidates) for candidates in lists]


def _query(store: Store, video: int, second: int) -> str:
    """Without extracted texts, so that the lists are the same before and after `zoo extract`."""
    extracted = [name for name in VIDEO_TEXTS if name in (store.videos[video]["extracted"] or ())]
    return " ".join(context_at(store, video, second).without(extracted).texts())


def _choose(store: Store, split: Split, rng: np.random.Generator) -> list[dict[str, Any]]:
    """Whole videos, or seconds with five comments; fewer will do where such seconds are rare."""
    parts = scan_split(store, split, ["video", "second"])
    moments = pl.concat(part.group_by(pl.all(), maintain_order=True).len() for part in parts)
    if store.manifest.kind == "live" and len(moments) > ENOUGH_CLIPS:
        fewest = min(REFERENCES, int(moments["len"].top_k(ENOUGH_CLIPS).to_numpy().min()))
        moments = moments.filter(pl.col("len") >= fewest)
    limit = None if store.manifest.kind == "caption" else MAX_CLIPS
    return moments.drop("len")[rng.permutation(len(moments))[:limit]].to_dicts()
