"""Store a dataset. The earlier version stays whole until the new one is complete."""

import hashlib
import json
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import polars as pl
from filelock import FileLock

from zoo.data.batch import HELD_OUT, Input
from zoo.data.clips import freeze_clips
from zoo.data.engagement import by_engagement
from zoo.data.lists import TrainingPool
from zoo.data.manifest import Manifest
from zoo.data.source import (
    CLIPS,
    COMMENTS,
    CONTEXTS,
    TIMELINE,
    VIDEOS,
    SignalSource,
    Source,
    conform,
)
from zoo.data.splits import duplicate_groups
from zoo.data.store import Store
from zoo.errors import UserError
from zoo.files import flush_to_disk

DRAFT = ".draft"
FINGERPRINT_DIGITS = 16


@contextmanager
def writing(dataset: Path) -> Iterator[None]:
    """Wait until no other process writes this dataset, and keep others out meanwhile."""
    dataset.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(dataset.resolve().with_name(f".{dataset.name}.lock"), is_singleton=True):
        yield


def write_dataset(dataset: Path, source: Source) -> Store:
    """Write `source` as the current version of the dataset in folder `dataset`."""
    with writing(dataset):
        draft = _Draft(dataset.with_name(f".{dataset.name}{DRAFT}"))
        try:
            manifest = draft.fill(source)
            _publish(draft.folder, dataset, manifest)
        finally:
            shutil.rmtree(draft.folder, ignore_errors=True)
    return Store.open(dataset)


def _publish(draft: Path, dataset: Path, manifest: Manifest) -> None:
    version = dataset / manifest.fingerprint
    version.mkdir(parents=True, exist_ok=True)
    for file in draft.iterdir():
        flush_to_disk(file)
        shutil.move(file, version / file.name)
    manifest.write(dataset)
    for other in dataset.iterdir():
        if other != version and re.fullmatch(f"[0-9a-f]{{{FINGERPRINT_DIGITS}}}", other.name):
            shutil.rmtree(other, ignore_errors=True)


class _Draft:
    """A version being written, with a running digest of its contents."""

    def __init__(self, folder: Path) -> None:
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        self.folder = folder
        self.digest = hashlib.sha256()

    def fill(self, source: Source) -> Manifest:
        videos = conform(source.videos, VIDEOS).sort("video_id")
        if videos["group"].has_nulls():
            said = (conform(table, TIMELINE) for table in (source.comments, source.shown))
            videos = videos.with_columns(duplicate_groups(videos, pl.concat(said)))
        numbers = {video_id: number for number, video_id in enumerate(videos["video_id"])}

        def numbered(table: pl.DataFrame, schema: pl.Schema) -> pl.DataFrame:
            video = pl.col("video_id").replace_strict(numbers, return_dtype=pl.Int32)
            return conform(table, schema).select(video.alias("video"), pl.exclude("video_id"))

        comments = numbered(source.comments, COMMENTS)
        if source.kind == "live":
            comments = comments.sort("video", "time", maintain_order=True)
            comments = comments.with_columns(second=pl.col("time").floor().cast(pl.Int32))
        else:
            training = (videos["split"] == "train").arg_true().to_list()
            comments = by_engagement(comments, pl.col("video").is_in(training))
            comments = comments.with_columns(second=pl.lit(0, pl.Int32))
        self.add_table("videos", videos)
        self.add_table("comments", comments)
        for label, table, schema in (
            ("shown", source.shown, TIMELINE),
            ("retrieved", source.retrieved, TIMELINE),
            ("contexts", source.contexts, CONTEXTS),
        ):
            self.add_table(
                label, numbered(table, schema).sort("video", "second", maintain_order=True)
            )
        for name, signal in source.signals.items():
            self.add_signal(name, signal, numbers)

        features = {name: signal.features for name, signal in source.signals.items()}
        manifest = Manifest(source.name, source.kind, source.recipe, features, "", {})
        store = Store(self.folder, manifest)
        shipped, pool = numbered(source.clips, CLIPS), TrainingPool(store)
        for split in HELD_OUT:
            self.add_table(f"{split}-clips", freeze_clips(store, split, shipped, pool))

        self.digest.update(json.dumps(asdict(manifest)).encode())
        return replace(
            manifest,
            fingerprint=self.digest.hexdigest()[:FINGERPRINT_DIGITS],
            files={file.name: file.stat().st_size for file in sorted(self.folder.iterdir())},
        )

    def add_table(self, name: str, table: pl.DataFrame) -> None:
        table.write_parquet(self.folder / f"{name}.parquet")
        for rows in table.iter_slices(100_000):  # values, since Parquet's bytes vary by version
            self.digest.update(rows.write_ndjson().encode())

    def add_signal(self, name: Input, signal: SignalSource, numbers: dict[str, int]) -> None:
        index = []
        with (self.folder / f"{name}.f32").open("wb") as file:
            for video_id, times, values in signal.videos:
                if video_id not in numbers:
                    continue
                if not np.isfinite(values).all():
                    raise UserError(
                        f"the {name} of video {video_id} hold NaN or infinity. Extract them again."
                    )
                data = values.astype("<f4", copy=False).tobytes()
                file.write(data)
                self.digest.update(data)
                video = np.full(len(times), numbers[video_id], dtype=np.int32)
                index.append(pl.DataFrame({"video": video, "time": times.astype(np.float32)}))
        if not index:
            raise UserError(f"the {name} belong to none of these videos. Check the feature file.")
        self.add_table(name, pl.concat(index))
