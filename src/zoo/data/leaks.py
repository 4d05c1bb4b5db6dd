"""Look for ways to score well on a dataset without understanding it."""

from collections import defaultdict
from statistics import mean
from typing import Any

import numpy as np

from zoo.data.batch import HELD_OUT, CandidateList
from zoo.data.contexts import context_at
from zoo.data.store import Store


def audit(store: Store) -> dict[str, dict[str, Any]]:
    """For each held-out split: duplicates, references in contexts, and the `unseen` shortcut.

    A context never holds a reference's own record, so `targets_in_context` counts equal
    comments of other viewers, and any that a release let into its contexts.
    """
    seen = set(store.split_texts("train").unique().to_pylist())
    in_both = np.intersect1d(
        store.groups[store.in_split("dev")], store.groups[store.in_split("test")]
    )
    report: dict[str, dict[str, Any]] = {}
    for split in HELD_OUT:
        clips = store.clips(split)
        repeats = 0
        recalls = defaultdict(list)
        for clip in clips:
            context = context_at(store, store.video_numbers[clip.video_id], clip.second or 0)
            shown = [*context.texts(), *(comment.text for comment in context.retrieved)]
            repeats += not set(clip.references).isdisjoint(shown)
            for kind in dict.fromkeys(found.kind for found in clip.lists if found.kind != "likes"):
                lists = (found for found in clip.lists if found.kind == kind)
                recalls[kind].append(mean(_unseen_recall(found, seen) for found in lists))
        report[split] = {
            "duplicate_videos": store.duplicate_videos(split),
            "duplicate_clips": len(store.table(f"{split}-clips", ["video"])) - len(clips),
            "shared_videos": int(np.isin(store.groups[store.in_split(split)], in_both).sum()),
            "targets_in_context": repeats,
            "unseen_recall@1": {kind: mean(values) for kind, values in recalls.items()},
        }
    return report


def _unseen_recall(candidates: CandidateList, seen: set[str]) -> float:
    """The share of human comments among those tied for first. This needs no torch."""
    rows = range(len(candidates.texts))
    first = [row for row in rows if candidates.texts[row] not in seen] or rows
    return 100 * sum(row < candidates.humans for row in first) / len(first)
