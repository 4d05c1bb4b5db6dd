"""Count what a dataset holds."""

from collections import Counter
from dataclasses import asdict
from typing import Any

import pyarrow.compute as pc

from zoo.data.batch import HELD_OUT, SPLITS
from zoo.data.contexts import available_inputs
from zoo.data.leaks import audit
from zoo.data.store import Store


def dataset_stats(store: Store) -> dict[str, Any]:
    """Totals and the size of each split. `likes` is None where likes are unknown."""
    manifest = store.manifest
    videos = Counter(video["split"] for video in store.videos)
    splits: dict[str, dict[str, int]] = {
        split: {"videos": videos[split], "comments": int(store.moments(split)[1].sum())}
        for split in SPLITS
    }
    for split in HELD_OUT:
        splits[split]["clips"] = len(store.table(f"{split}-clips", ["video"]))
    return {
        "source": manifest.source,
        "kind": manifest.kind,
        "fingerprint": manifest.fingerprint,
        "videos": len(store.videos),
        "comments": len(store.comments),
        "distinct_comments": pc.count_distinct(store.comments.texts).as_py(),
        "mean_characters": round(pc.mean(pc.utf8_length(store.comments.texts)).as_py(), 2),
        "likes": pc.sum(store.table("comments", ["likes"])["likes"]).as_py(),
        "inputs": available_inputs(store),
        "features": {name: asdict(features) for name, features in manifest.features.items()},
        "splits": splits,
        "leaks": audit(store),
    }
