"""Draw the candidate lists of held-out clips. The store freezes them, so all models share them."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import chain

import numpy as np

from zoo.data.batch import CandidateList, ListKind
from zoo.data.overlap import CharacterTfidf, by_frequency, thin
from zoo.data.store import Store

LIST_SIZE = 100
SAME_VIDEO_GAP = 20  # seconds
POPULAR = PLAUSIBLE = 20
PAIRS_PER_VIDEO = 20


def candidate_list(
    kind: ListKind, humans: Sequence[str], offered: Iterable[str], barred: Iterable[str]
) -> list[CandidateList]:
    """The human comments and the first distinct offered texts that are not barred.

    Returns:
        One list, or none if nothing is left to rank against.
    """
    texts = dict.fromkeys(humans)
    count = len(texts)
    barred = set(barred)
    for text in offered:
        if text not in barred:
            texts[text] = None
        if len(texts) >= LIST_SIZE:
            break
    return [CandidateList(kind, list(texts), count)] if len(texts) > count else []


class ReferencePool:
    """The references of a split's clips, to draw distractors the way a true comment is drawn."""

    def __init__(
        self, videos: Sequence[int], seconds: Sequence[int], references: Sequence[Sequence[str]]
    ) -> None:
        sizes = np.array([len(texts) for texts in references])
        self.texts = np.array([text for texts in references for text in texts], dtype=object)
        self.videos = np.repeat(videos, sizes)
        self.seconds = np.repeat(seconds, sizes)
        self.clip_sizes = np.repeat(sizes, sizes)

    def other_videos(self, video: int, rng: np.random.Generator) -> Iterable[str]:
        return self._shuffled(np.flatnonzero(self.videos != video), rng)

    def other_moments(self, video: int, second: int, rng: np.random.Generator) -> Iterable[str]:
        far = np.abs(self.seconds - second) >= SAME_VIDEO_GAP
        return self._shuffled(np.flatnonzero((self.videos == video) & far), rng)

    def _shuffled(self, rows: np.ndarray, rng: np.random.Generator) -> Iterable[str]:
        # Sorting scaled exponentials draws without replacement, each clip being equally likely.
        order = (rng.exponential(size=len(rows)) * self.clip_sizes[rows]).argsort()
        return (self.texts[row] for row in rows[order])


class TrainingPool:
    """Distractors by Livebot's recipe: popular, plausible, then random training comments."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def offer(self, query: str, rng: np.random.Generator) -> Iterable[str]:
        popular, texts = self._texts
        if not texts:
            return ()
        tfidf, by_gram = self._index
        closeness = (tfidf([query]) @ by_gram).tocoo()
        count = min(PLAUSIBLE, closeness.nnz)
        closest = closeness.col[np.argpartition(-closeness.data, count - 1)[:count]]
        drawn = rng.choice(len(texts), min(len(texts), 2 * LIST_SIZE), replace=False)
        return chain(popular, (texts[row] for row in chain(closest, drawn)))

    @cached_property
    def _texts(self) -> tuple[list[str], Sequence[str]]:
        texts, _ = by_frequency(self._store.split_texts("train"))
        return texts[:POPULAR], thin(texts)

    @cached_property
    def _index(self) -> tuple[CharacterTfidf, object]:
        tfidf = CharacterTfidf(self._texts[1])
        return tfidf, tfidf.vectors.T.tocsr()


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
