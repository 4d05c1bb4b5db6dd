"""How viewers took each comment, as a percentile among the comments of its video."""

import hashlib
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
from numpy.typing import NDArray

from zoo.data.engagement import ATTENTION, LATENESS, age_slope
from zoo.data.scanning import comment_counts, lazy_comments, scan
from zoo.data.store import Store
from zoo.data.timeline import Timeline, keyed, moment_keys

ECHO_SECONDS = 5
SAMPLED_COMMENTS = 1_000_000


class Reactions:
    """Engagement from 0 to 1: of likes and replies, of echoes (live comments), or of ratings.

    Args:
        ratings: As `read_ratings` gives them. They replace the dataset's own comments.
    """

    def __init__(self, store: Store, ratings: pl.DataFrame | None = None) -> None:
        self.store, self.ratings = store, ratings

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.store, self.ratings)

    @property
    def ratings_digest(self) -> str:
        text = "" if self.ratings is None else self.ratings.write_ndjson()
        return hashlib.sha256(text.encode()).hexdigest()[:16]

    def of(self, videos: Iterable[int]) -> pl.DataFrame:
        """`video`, `second`, `text` and `engagement`, which is null where unknown.

        Comments with likes also have `likes`, `replies` and `lateness` (see `engagement.py`).
        """
        if self.ratings is not None:
            return self.ratings.filter(pl.col("video").is_in(list(videos)))
        return self._rate(self._read(videos))

    @cached_property
    def rated(self) -> tuple[Timeline, NDArray[np.float64]]:
        """Every comment and its engagement, which is NaN where unknown."""
        if self.ratings is not None:
            return Timeline(keyed(self.ratings.to_arrow())), self.ratings["engagement"].to_numpy()

        def parts() -> Iterator[pa.Table]:
            for comments in scan(self.store):
                yield pa.table({"engagement": self._rate(comments)["engagement"].to_numpy()})

        table = self.store.derived("engagement", parts, ECHO_SECONDS, SAMPLED_COMMENTS)
        return self.store.comments, table["engagement"].to_numpy()

    @cached_property
    def sample(self) -> list[int]:
        """Training videos in a seeded order, up to about SAMPLED_COMMENTS comments in all."""
        training = np.flatnonzero(self.store.in_split("train"))
        if self.ratings is not None:
            training = np.intersect1d(training, self.ratings["video"].to_numpy())
        videos = np.random.default_rng(0).permutation(training)
        sizes = comment_counts(self.store)[videos]
        return list(videos[sizes.cumsum() - sizes < SAMPLED_COMMENTS].tolist())

    def _rate(self, comments: pl.DataFrame) -> pl.DataFrame:
        """`comments` holds whole videos."""
        if self.store.manifest.kind == "live":
            comments = comments.select("video", "second", "text", value=_echoes(comments))
        else:
            comments = comments.with_columns(lateness=LATENESS)
            comments = comments.with_columns(value=ATTENTION - self._slope * pl.col("lateness"))
        value = pl.col("value").round(9)
        percentile = ((value.rank() - 0.5) / value.count()).over("video")
        return comments.with_columns(engagement=percentile).drop("value")

    @cached_property
    def _slope(self) -> float:
        return age_slope(self._read(self.sample))

    def _read(self, videos: Iterable[int]) -> pl.DataFrame:
        return lazy_comments(self.store).filter(pl.col("video").is_in(list(videos))).collect()


def _echoes(comments: pl.DataFrame) -> pl.Series:
    """For each live comment, how many others within ECHO_SECONDS have its text."""
    group = comments.select(pl.struct("video", "text").rank("dense")).to_series().to_numpy()
    keys = moment_keys(group, comments["second"].to_numpy())
    ordered = np.sort(keys)
    near = ordered.searchsorted(keys + ECHO_SECONDS, "right")
    return pl.Series(near - ordered.searchsorted(keys - ECHO_SECONDS) - 1, dtype=pl.Float64)
