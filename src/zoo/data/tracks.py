"""Memory-mapped frame and audio features, and which of them a clip shows."""

from collections.abc import Iterable
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from zoo.data.batch import Features, Signal
from zoo.data.manifest import ContextRecipe

_mapped = WeakValueDictionary[str, NDArray[np.float32]]()


def map_features(file: str, shape: tuple[int, ...]) -> NDArray[np.float32]:
    """(rows, *shape)"""
    values = _mapped[file] = np.asarray(np.memmap(file, "<f4", "r")).reshape(-1, *shape)
    return values


def copy_rows(file: str, rows: list[int], shape: tuple[int, ...]) -> NDArray[np.float32]:
    """The values at a signal's `origin`, through a track's mapping if one is open."""
    values = _mapped.get(file)
    return (map_features(file, shape) if values is None else values)[rows]


def video_spans(parts: Iterable[pa.Table], videos: int) -> pa.Table:
    """From the `video` of each row, the row where each video starts, then where it stops."""
    starts, counts = np.zeros((2, videos), dtype=np.int64)
    before = 0
    for part in parts:
        found, first, count = np.unique(part["video"].to_numpy(), True, False, True)
        starts[found] = np.where(counts[found], starts[found], before + first)
        counts[found] += count
        before += len(part)
    return pa.table({"edge": np.stack([starts, starts + counts], axis=1).ravel()})


def shown_rows(
    times: NDArray[np.float32], recipe: ContextRecipe, second: int | None
) -> NDArray[Any]:
    """Which of one video's features a clip shows. `second` is None for a whole-video clip."""
    if second is None:
        return np.linspace(0, len(times) - 1, min(recipe.frames, len(times))).round().astype(int)
    low = times.searchsorted(np.float32(second - recipe.frame_reach))
    high = times.searchsorted(np.float32(second + recipe.frame_reach), side="right")
    if high - low <= recipe.frames:
        return np.arange(low, high)
    nearest = np.abs(times[low:high] - second).argsort(kind="stable")[: recipe.frames]
    return np.asarray(low + np.sort(nearest))


class Track:
    """The frame or audio features of all videos.

    Attributes:
        spans: (videos, 2) the rows where each video starts and stops.
    """

    def __init__(self, file: str, features: Features, times: pa.Table, spans: pa.Table) -> None:
        self.file, self.features = file, features
        self.values = map_features(file, features.shape)
        self.times: NDArray[np.float32] = times["time"].to_numpy()
        self.spans: NDArray[np.int64] = spans["edge"].to_numpy().reshape(-1, 2)

    def signal(self, video: int, second: int | None, recipe: ContextRecipe) -> Signal | None:
        start, stop = self.spans[video].tolist()
        rows = start + shown_rows(self.times[start:stop], recipe, second)
        if not len(rows):
            return None
        signal = Signal(self.values[rows], self.times[rows] - (second or 0), self.features)
        object.__setattr__(signal, "origin", (self.file, rows.tolist()))
        return signal
