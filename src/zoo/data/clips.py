"""Choose the evaluation clips of a held-out split and give each its candidate lists."""

from typing import Any

import numpy as np
import polars as pl

from zoo.data.batch import SPLITS, CandidateList, Split
from zoo.data.contexts import context_at
from zoo.data.lists import ReferencePool, TrainingPool, candidate_list, like_pairs
from zoo.data.source import TEXTS
from zoo.data.store import REFERENCES, Store

MAX_CLIPS = 2000
ENOUGH_CLIPS = 200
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
) -> pl.DataFrame:
    """The split's clips in a seeded order: the release's own if it has any, else chosen here."""
    rng = np.random.default_rng(SPLITS.index(split))
    clips = [c for c in shipped.to_dicts() if store.videos[c["video"]]["split"] == split]
    clips = clips or _choose(store, split, rng)
    if not clips:
        return FROZEN_CLIPS.to_frame()
    clips = [clips[index] for index in rng.permutation(len(clips))]
    for clip in clips:
        if not clip.get("references"):
            clip["references"] = store.comments.at(clip["video"], clip["second"])[:REFERENCES]
    pool = ReferencePool(store, clips)
    live = store.manifest.kind == "live"
    likes = store.table("comments", ["likes"])["likes"].to_numpy().astype(float)

    for clip in clips:
        video, second, references = clip["video"], clip["second"], clip["references"]
        said = store.comments.at(video, second)
        barred = {*said, *references, *store.shown.at(video, second)}
        truths = [references[rng.integers(len(references))]] if live else dict.fromkeys(references)
        lists = []
        for truth in truths:
            others = pool.other_videos(store.groups[video], rng)
            lists += candidate_list("balanced", [truth], others, barred)
            if live:
                elsewhere = pool.other_moments(video, second, rng)
                lists += candidate_list("same-video", [truth], elsewhere, barred)
        if humans := clip.get("humans"):
            lists.append(CandidateList("release", humans + clip["distractors"], len(humans)))
        else:
            query = " ".join(context_at(store, video, second).texts())
            lists += candidate_list("release", references, training.offer(query, rng), barred)
        if not live:
            start, stop = store.comments.starts(video, second, second)
            lists += like_pairs(said, likes[start:stop], rng)
        clip["lists"] = [vars(candidates) for candidates in lists]
    return pl.from_dicts(clips, schema=FROZEN_CLIPS)


def _choose(store: Store, split: Split, rng: np.random.Generator) -> list[dict[str, Any]]:
    """Whole videos, or seconds with five comments; fewer will do where such seconds are rare."""
    starts, counts = store.moments(split)
    if store.manifest.kind == "live" and len(counts) > ENOUGH_CLIPS:
        starts = starts[counts >= min(REFERENCES, np.sort(counts)[-ENOUGH_CLIPS])]
    moments = map(store.moment_of, rng.permutation(starts)[:MAX_CLIPS])
    return [{"video": video, "second": second} for video, second in moments]
