"""Draw the candidate lists of held-out clips. The store freezes them, so all models share them."""

from collections.abc import Container, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from zoo.data.batch import CandidateList, ListKind
from zoo.data.overlap import MAX_TEXTS, CommentPool
from zoo.data.scanning import comment_counts, scan_split
from zoo.data.store import Store

LIST_SIZE = 100
SAME_VIDEO_GAP = 20  # seconds
PAIRS_PER_VIDEO = 20
POOL_COMMENTS = 1_000_000  # of more training comments, an even sample gives the distractors


def candidate_list(
    kind: ListKind, humans: Sequence[str], offered: Iterable[str], barred: Container[str]
) -> list[CandidateList]:
    """The human comments and the first distinct offered texts that are not barred.

    Returns:
        One list, or none if nothing is left to rank against.
    """
    texts = dict.fromkeys(humans)
    count = len(texts)
    for text in offered:
        if text not in barred:
            texts[text] = None
        if len(texts) >= LIST_SIZE:
            break
    return [CandidateList(kind, list(texts), count)] if len(texts) > count else []


class ReferencePool:
    """The references of a split's clips, to draw distractors the way a true comment is drawn."""

    def __init__(self, store: Store, clips: Sequence[dict[str, Any]]) -> None:
        sizes = np.array([len(clip["references"]) for clip in clips])
        self.texts = np.array([text for clip in clips for text in clip["references"]], dtype=object)
        self.videos = np.repeat([clip["video"] for clip in clips], sizes)
        self.seconds = np.repeat([clip["second"] for clip in clips], sizes)
        self.clip_sizes = np.repeat(sizes, sizes)
        self.groups, self.leaked = store.groups[self.videos], store.leaked[self.videos]

    def other_videos(self, group: int, rng: np.random.Generator) -> Iterable[str]:
        """Not of this video's re-uploads, nor of videos that training has seen."""
        return self._shuffled(np.flatnonzero((self.groups != group) & ~self.leaked), rng)

    def other_moments(self, video: int, second: int, rng: np.random.Generator) -> Iterable[str]:
        far = np.abs(self.seconds - second) >= SAME_VIDEO_GAP
        return self._shuffled(np.flatnonzero((self.videos == video) & far), rng)

    def _shuffled(self, rows: np.ndarray, rng: np.random.Generator) -> Iterable[str]:
        # Sorting scaled exponentials draws without replacement, each clip being equally likely.
        draws = rng.exponential(size=len(rows)) * self.clip_sizes[rows]
        return chain.from_iterable(self.texts[rows[part]].tolist() for part in _ascending(draws))


def _ascending(draws: np.ndarray) -> Iterator[np.ndarray]:
    """`draws.argsort()` in parts, since a list seldom needs more than the first."""
    head = min(len(draws), 2 * LIST_SIZE)
    first = draws.argpartition(head - 1)[:head] if head else np.arange(0)
    yield first[draws[first].argsort()]
    yield draws.argsort()[head:]


class TrainingPool:
    """Distractors by Livebot's recipe: popular, plausible, then random training comments."""

    def __init__(self, store: Store) -> None:
        self._store = store

    @cached_property
    def _pool(self) -> CommentPool:
        total = comment_counts(self._store)[self._store.in_split("train")].sum()
        step, seen, sample = max(1, -(-int(total) // POOL_COMMENTS)), 0, []
        for part in scan_split(self._store, "train", ["video", "text"]):
            sample.append(part["text"].gather_every(step, -seen % step).to_arrow())
            seen += len(part)
        return CommentPool.of(pa.concat_arrays(sample), MAX_TEXTS)

    def offer(self, query: str, rng: np.random.Generator) -> Iterable[str]:
        texts = self._pool.texts
        drawn = rng.choice(len(texts), min(len(texts), 2 * LIST_SIZE), replace=False)
        return chain(self._pool.suggest(query), (texts[row] for row in drawn))


def like_pairs(
    texts: Sequence[str], likes: np.ndarray, rng: np.random.Generator
) -> list[CandidateList]:
    """Pairs of one video's comments where the first has at least 2 × + 5 the other's likes.

    Args:
        likes: (C,) float, NaN where unknown.
    """
    order = np.argsort(likes, kind="stable")[: np.isfinite(likes).sum()]
    beaten = likes[order].searchsorted((likes[order] - 5) / 2, side="right")
    ends = beaten.cumsum()
    total = int(beaten.sum())
    pairs = []
    for pair in rng.choice(total, min(total, PAIRS_PER_VIDEO), replace=False):
        winner = ends.searchsorted(pair, side="right")
        loser = ends[winner] - 1 - pair
        pairs += candidate_list("likes", [texts[order[winner]]], [texts[order[loser]]], ())
    return pairs
