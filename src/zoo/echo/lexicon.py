"""The 1- and 2-grams that several training videos use. All others are equally unknown."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from zoo.data.datamodule import VOCABULARY_COMMENTS, CommentData
from zoo.data.timeline import SECOND_BITS
from zoo.echo.grams import Grams, binary, sums
from zoo.nn.ragged import Indices

KNOWN_ORDERS = 2
MIN_VIDEOS = 4
SMOOTHING = 30  # comments added to each n-gram's count, for its IDF


@dataclass(frozen=True, eq=False)
class Lexicon:
    """Row 0 stands for every unknown n-gram, and row i + 1 for `keys[i]`.

    Attributes:
        keys: Sorted hashes.
        counts: (rows, 2) how many videos, and how many of their distinct comments, hold each.
    """

    keys: NDArray[np.int64]
    counts: NDArray[np.float32]

    def __len__(self) -> int:
        return len(self.counts)

    @classmethod
    def of(cls, comments: Sequence[tuple[int, str]], size: int) -> Self:
        """At most `size` n-grams, the most widely used, of (video, text) pairs."""
        videos, texts = zip(*dict.fromkeys(comments), strict=True)
        grams = Grams(texts)
        held = grams.held(KNOWN_ORDERS)
        spread = binary(sums(np.array(videos), max(videos) + 1, held)).sum(axis=0)
        widest = np.argsort(-spread, kind="stable")[:size]
        kept = np.sort(widest[spread[widest] >= MIN_VIDEOS])
        counts = np.stack([spread[kept], held.sum(axis=0)[kept]], axis=1)
        return cls(grams.keys[kept], np.pad(counts, ((1, 0), (0, 0))))

    @classmethod
    def of_training(cls, data: CommentData, size: int) -> Self:
        comments: list[tuple[int, str]] = []
        first = 0
        for store in data.stores:
            rows = store.sample_rows("train", VOCABULARY_COMMENTS)
            videos = first + (store.comments.keys[rows] >> SECOND_BITS)
            texts = store.comments.texts.take(rows).to_pylist()
            comments += zip(videos.tolist(), texts, strict=True)
            first += len(store.groups)
        return cls.of(comments, size)

    def state(self) -> dict[str, Tensor]:
        return {name: torch.from_numpy(array) for name, array in vars(self).items()}

    @classmethod
    def of_state(cls, state: dict[str, Tensor]) -> Self:
        return cls(**{name: saved.cpu().numpy().copy() for name, saved in state.items()})

    def rows(self, keys: NDArray[np.int64]) -> Indices:
        before, after = self.keys.searchsorted(keys), self.keys.searchsorted(keys, "right")
        return np.where(after > before, after, 0)

    def idf(self, rows: Indices) -> NDArray[np.float32]:
        """0 for what every comment holds, which is its end."""
        comments = self.counts[:, 1] + SMOOTHING
        return np.asarray(np.log(comments.max() / comments[rows]))
