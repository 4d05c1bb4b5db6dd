"""Keep a test from counting videos that are training videos of another dataset."""

import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from zoo.data.batch import Split
from zoo.data.catalog import open_dataset
from zoo.data.datamodule import CommentData
from zoo.data.mixture import copies_of
from zoo.data.store import Store
from zoo.errors import UserError
from zoo.registry import MANIFEST, dataset_folder
from zoo.runs.loading import read_checkpoint

_found: dict[tuple[str, str], list[int]] = {}  # by fingerprints: a grid asks for each cell


def training_copies(tested: Store, split: Split, trained: Iterable[Store]) -> list[str]:
    """The ids of the videos in a split that duplicate a training video of another dataset."""
    tested = tested.base or tested
    copies = np.zeros(len(tested.groups), dtype=np.bool_)
    for store in (store.base or store for store in trained):
        key = tested.manifest.fingerprint, store.manifest.fingerprint
        if key not in _found:
            training = store.in_split("train")
            _found[key] = [] if key[0] == key[1] else copies_of(store, training, tested)
        copies[_found[key]] = True
    rows = np.flatnonzero(copies & tested.in_split(split) & ~tested.leaked)
    return [tested.video_ids[row] for row in rows]


def leaves_nothing(store: Store, split: Split, left_out: Iterable[str]) -> bool:
    videos = np.unique(store.table(f"{split}-clips", ["video"])["video"].to_numpy())
    return {store.video_ids[v] for v in videos if not store.leaked[v]} <= set(left_out)


def copies_to_leave_out(
    data: CommentData, checkpoint: str | Path | None, held_out_from: Sequence[str]
) -> list[str]:
    """The evaluated videos that the checkpoint's datasets, or those named, have for training."""
    if data.keep_duplicates or data.store.manifest.source == "generated":
        return []
    stores = _training_stores(data, checkpoint) if checkpoint else []
    stores += [open_dataset(name, data.root) for name in held_out_from]
    copies = training_copies(data.store, data.evaluated_split, stores)
    if copies and leaves_nothing(data.store, data.evaluated_split, copies):
        raise UserError(
            f"every {data.evaluated_split} video of {data.name!r} duplicates a training video of "
            "another dataset. To evaluate on them all the same, add --data.keep_duplicates true."
        )
    return copies


def _training_stores(data: CommentData, checkpoint: str | Path) -> list[Store]:
    """Those that are at hand: none is downloaded for this."""
    options = read_checkpoint(checkpoint).get("datamodule_hyper_parameters", {})
    stores = []
    for name in filter(None, [options.get("name"), *options.get("others", ())]):
        places = (dataset_folder(name, root) for root in (options.get("root"), data.root))
        folder = next((f for f in places if (f / MANIFEST).exists()), None)
        if folder is None:
            warnings.warn(
                f"the checkpoint's training set {name!r} is not here, so videos of {data.name!r} "
                "that duplicate it cannot be left out.",
                stacklevel=1,
            )
        elif name == options["name"] and folder.samefile(data.store.dataset):
            return []  # a mixture has left the copies out of its training
        else:
            stores.append(Store.open(folder))
    return stores
