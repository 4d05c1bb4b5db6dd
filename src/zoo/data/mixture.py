"""Train on several datasets at once."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
from numpy.typing import NDArray

from zoo.data.batching import TrainingSource
from zoo.data.datamodule import CommentData
from zoo.data.splits import duplicate_groups
from zoo.data.spool import Spool
from zoo.data.store import Store
from zoo.data.timeline import SECOND_BITS
from zoo.errors import unknown_name


class Mixture(CommentData):
    """Trains on `name` and `others`, each target once an epoch, and evaluates on `name`.

    Videos of the others that duplicate a held-out video of `name` are left out.

    Args:
        others: The datasets to add.
        stages: Add them only in these stages of the model. Default: in all.
    """

    def __init__(self, others: list[str], stages: list[str] | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.others, self.stages = [n for n in dict.fromkeys(others) if n != self.name], stages

    @property
    def stores(self) -> list[Store]:
        return [self.store, *self._other_stores]

    def training_sources(self) -> list[TrainingSource]:
        known = [stage.name for stage in self.reader.stages] if self.reader else []
        for name in self.stages or ():
            if known and name not in known:
                raise unknown_name("stage", name, known)
        sources = super().training_sources()
        if self.stages is None or self.stage is None or self.stage.name in self.stages:
            for store in self._other_stores:
                excluded = copies_of(self.store, ~self.store.in_split("train"), store)
                sources.append(TrainingSource(self.contexts_of(store, excluded), excluded))
        return sources

    @cached_property
    def _other_stores(self) -> list[Store]:
        return [self.open(name) for name in self.others]


def copies_of(store: Store, among: NDArray[np.bool_], other: Store) -> list[int]:
    """The videos of `other` that duplicate one of `store`'s for which `among` is True."""
    if "generated" in (store.manifest.source, other.manifest.source):
        return []  # templates make videos look like re-uploads
    settings = store.manifest.fingerprint, np.flatnonzero(among).tolist()
    table = other.derived("copies", lambda: [_copies(store, among, other)], *settings)
    return list(table["video"].to_pylist())


def _copies(store: Store, among: NDArray[np.bool_], other: Store) -> pa.Table:
    titles = pl.concat(pl.DataFrame(each.table("videos", ["title"])) for each in (store, other))
    with Spool() as said:
        for first, each in ((0, store), (len(among), other)):
            for part in _said(each):
                said.add(part.with_columns(pl.col("video") + first))
        groups = duplicate_groups(titles.with_row_index("video_id"), said).to_numpy()
    own, theirs = np.split(groups, [len(among)])
    return pa.table({"video": np.flatnonzero(np.isin(theirs, own[among]))})


def _said(store: Store) -> Iterator[pl.DataFrame]:
    """The `video` and `text` of all comments, targets or shown, some whole videos at a time."""
    edges = {line: line.edges(len(store.groups)) for line in (store.comments, store.shown)}
    for videos in store.video_parts():
        rows = {line: slice(*at[[videos.start, videos.stop]]) for line, at in edges.items()}
        yield pl.concat(
            pl.DataFrame({"video": line.keys[own] >> SECOND_BITS, "text": line.texts[own]})
            for line, own in rows.items()
        )
