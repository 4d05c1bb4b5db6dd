"""Look for ways to score well on a dataset without understanding it."""

from typing import Any

import numpy as np
import polars as pl

from zoo.data.batch import HELD_OUT, LIST_KINDS, Split
from zoo.data.contexts import context_at
from zoo.data.scanning import Excerpt, scan_split, spool_near
from zoo.data.spool import Spool
from zoo.data.store import Store


def audit(store: Store) -> dict[str, dict[str, Any]]:
    """For each held-out split: duplicates, references in contexts, and the `unseen` shortcut.

    A context never holds a reference's own record, so `targets_in_context` counts equal
    comments of other viewers, and any that a release let into its contexts.
    """
    in_both = np.intersect1d(
        store.groups[store.in_split("dev")], store.groups[store.in_split("test")]
    )
    frozen = {split: _hashed_clips(store, split) for split in HELD_OUT}
    kept = {split: t.filter(~store.leaked[t["video"].to_numpy()]) for split, t in frozen.items()}
    both = pl.concat(kept.values())
    offered = both["lists"].explode().struct.field("texts").explode().unique().implode()
    training = (part["text"].hash() for part in scan_split(store, "train", ["video", "text"]))
    seen = pl.concat(texts.filter(texts.is_in(offered)).unique() for texts in training)
    with Spool() as spool:
        shown = both.select("video", "second").rows() if store.manifest.kind == "live" else []
        spool_near(store, [shown], spool)
        near = Excerpt(store, next(spool.parts()))
    return {
        split: {
            "duplicate_videos": store.duplicate_videos(split),
            "duplicate_clips": len(frozen[split]) - len(clips),
            "shared_videos": int(np.isin(store.groups[store.in_split(split)], in_both).sum()),
            "targets_in_context": sum(
                _shows_any(near, *clip) for clip in clips.drop("lists").iter_rows()
            ),
            "unseen_recall@1": _unseen_recalls(clips, seen),
        }
        for split, clips in kept.items()
    }


def _hashed_clips(store: Store, split: Split) -> pl.DataFrame:
    """With a hash for each candidate, as the texts are many."""
    hashes = pl.field("texts").list.eval(pl.element().hash())
    lists = pl.col("lists").list.eval(pl.element().struct.with_fields(hashes))
    clips = pl.scan_parquet(store.folder / f"{split}-clips.parquet", glob=False)
    return clips.select("video", "second", "references", lists).collect(engine="streaming")


def _shows_any(store: Store, video: int, second: int, references: list[str]) -> bool:
    context = context_at(store, video, second)
    shown = [*context.texts(), *(comment.text for comment in context.retrieved)]
    return not set(references).isdisjoint(shown)


def _unseen_recalls(clips: pl.DataFrame, seen: pl.Series) -> dict[str, float]:
    """For each kind of list, the share of human comments among those tied for first."""
    lists = clips.select("lists").with_row_index("clip").explode("lists").unnest("lists")
    lists = lists.filter(pl.col("kind") != "likes")
    if lists.is_empty():
        return {}
    sizes, humans = lists["texts"].list.len().to_numpy(), lists["humans"].to_numpy()
    unseen = ~lists["texts"].explode().is_in(seen.implode()).to_numpy()
    before, starts = np.append(0, unseen.cumsum()), (sizes.cumsum() - sizes).astype(np.int64)
    first, right = (before[starts + count] - before[starts] for count in (sizes, humans))
    recall = 100 * np.where(first > 0, right / np.maximum(first, 1), humans / sizes)
    by_clip = lists.select("kind", "clip", recall=recall).group_by("kind", "clip").mean()
    means = dict(by_clip.group_by("kind").agg(pl.col("recall").mean().round(9)).rows())
    return {kind: means[kind] for kind in LIST_KINDS if kind in means}
