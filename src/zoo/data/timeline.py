"""Texts sorted by their moment: one second of one video."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from zoo.data.derived import array_of

SECOND_BITS = 32


def moment_keys(videos: Any, seconds: Any) -> Any:
    """Integers that sort by video, then second. Seconds may be a little out of range."""
    return (np.asarray(videos, dtype=np.int64) << SECOND_BITS) + seconds


def keyed(table: pa.Table) -> pa.Table:
    """A table's `video` and `second` as one `key`, with its `text` if it has one."""
    columns = {"key": moment_keys(table["video"].to_numpy(), table["second"].to_numpy())}
    if "text" in table.column_names:
        columns["text"] = table["text"].cast(pa.large_string())
    return pa.table(columns)


def spans(starts: NDArray[Any], sizes: NDArray[Any]) -> NDArray[np.int64]:
    """`range(start, start + size)` for each pair, joined."""
    sizes = sizes.astype(np.int64)
    shifts = np.repeat(starts - (sizes.cumsum() - sizes), sizes)
    return np.asarray(np.arange(len(shifts)) + shifts)


class Timeline:
    """The texts of a `keyed` table.

    Attributes:
        keys: The moment of each, as `moment_keys` gives it.
    """

    def __init__(self, table: pa.Table) -> None:
        self.keys: NDArray[np.int64] = table["key"].to_numpy()
        self.texts = array_of(table["text"])

    def __len__(self) -> int:
        return len(self.keys)

    @property
    def videos(self) -> NDArray[np.int64]:
        """The video of each text."""
        return self.keys >> SECOND_BITS

    def edges(self, videos: int) -> NDArray[np.int64]:
        """The row where each of so many videos begins, and the one where the last has ended."""
        return np.asarray(self.keys.searchsorted(moment_keys(np.arange(videos + 1), 0)))

    def starts(self, video: int, first: int, last: int) -> list[int]:
        """The same for each of these seconds."""
        key = int(video) << SECOND_BITS
        return list(self.keys.searchsorted(np.arange(key + first, key + last + 2)).tolist())

    def at(self, video: int, second: int) -> list[str]:
        return self.between(*self.starts(video, second, second))

    def between(self, start: int, stop: int) -> list[str]:
        texts: list[str] = self.texts.slice(start, stop - start).to_pylist()
        return texts
