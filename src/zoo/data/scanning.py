"""Read a stored dataset's comments without holding them all."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
from numpy.typing import NDArray

from zoo.data.batch import Split
from zoo.data.derived import Parts
from zoo.data.spool import Spool, part_numbers
from zoo.data.store import Store
from zoo.data.timeline import Timeline, keyed


def comment_counts(store: Store) -> NDArray[np.int64]:
    """The number of comments of each video."""
    found = lazy_comments(store).group_by("video").len().collect(engine="streaming")
    counts = np.zeros(len(store.groups), dtype=np.int64)
    counts[found["video"].to_numpy()] = found["len"].to_numpy()
    return counts


def scan(store: Store, columns: Sequence[str] | None = None) -> Iterator[pl.DataFrame]:
    """The comments in their stored order, a few whole videos at a time. Yields at least once."""
    counts = comment_counts(store)
    firsts = np.flatnonzero(np.diff(part_numbers(counts), prepend=-1))
    edges = [*(counts.cumsum() - counts)[firsts].tolist(), int(counts.sum())]
    comments = lazy_comments(store).select(columns or pl.all())
    for start, stop in pairwise(edges):
        yield comments.slice(start, stop - start).collect()


def scan_split(store: Store, split: Split, columns: Sequence[str]) -> Iterator[pl.DataFrame]:
    """The same for one split. `columns` includes `video`."""
    wanted = store.in_split(split)
    return (part.filter(wanted[part["video"].to_numpy()]) for part in scan(store, columns))


def spool_near(store: Store, groups: Sequence[Sequence[tuple[int, int]]], spool: Spool) -> None:
    """Fill one part for each group of moments with the comments that their clips need."""
    reach = store.manifest.recipe.comment_reach
    rows = [(part, *moment) for part, moments in enumerate(groups) for moment in moments]
    near = (
        pl.DataFrame(rows, dict.fromkeys(("part", "video", "second"), pl.Int32), orient="row")
        .join(pl.select(offset=pl.int_range(-reach, reach + 1, dtype=pl.Int32)), how="cross")
        .select("part", "video", pl.col("second") + pl.col("offset"))
        .unique()
    )
    columns, videos = ["video", "second", "text", "likes"], near["video"].unique().implode()
    for part in range(len(groups)):
        spool.add(lazy_comments(store).select(columns).clear().collect(), part)
    for comments in scan(store, columns) if rows else ():
        found = comments.filter(pl.col("video").is_in(videos))
        found = found.join(near, ["video", "second"], maintain_order="left")
        spool.scatter(found, pl.col("part"))


class Excerpt(Store):
    """A store that has only some of its comments: a part that `spool_near` filled."""

    def __init__(self, store: Store, comments: pl.DataFrame) -> None:
        super().__init__(store.folder, store.manifest)
        self._whole, self._comments = store, comments.to_arrow()
        self.comments = Timeline(keyed(self._comments))
        self.groups = store.groups

    @cached_property
    def videos(self) -> list[dict[str, Any]]:
        return self._whole.videos

    def derived(self, name: str, parts: Parts, *settings: Any) -> pa.Table:
        return self._whole.derived(name, parts, *settings)

    def table(self, name: str, columns: list[str] | None = None) -> pa.Table:
        if name != "comments":
            return super().table(name, columns)
        return self._comments.select(columns) if columns else self._comments


def lazy_comments(store: Store) -> pl.LazyFrame:
    return pl.scan_parquet(store.folder / "comments.parquet", glob=False)
