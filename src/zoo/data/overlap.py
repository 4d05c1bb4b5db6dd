"""Similarity of texts by shared characters, which needs no word boundaries."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from scipy.sparse import csr_matrix
from sklearn.feature_extraction.text import TfidfVectorizer

MAX_TEXTS = 200_000
POPULAR = PLAUSIBLE = 20


def by_frequency(texts: pa.Array) -> tuple[list[str], list[int]]:
    """The distinct texts, most frequent first, and their counts."""
    counted = pa.Table.from_struct_array(texts.value_counts())
    counted = counted.sort_by([("counts", "descending"), ("values", "ascending")])
    return counted["values"].to_pylist(), counted["counts"].to_pylist()


def thin(texts: Sequence[str], limit: int = MAX_TEXTS) -> Sequence[str]:
    """At most `limit` of the texts, evenly spaced."""
    return texts[:: max(1, -(-len(texts) // limit))]


class CharacterTfidf:
    """Unit TF-IDF vectors of character 1- and 2-grams, weighted by `texts`."""

    def __init__(self, texts: Sequence[str]) -> None:
        self._vectorizer = TfidfVectorizer(analyzer="char", ngram_range=(1, 2), dtype=np.float32)
        self.vectors: csr_matrix = self._vectorizer.fit_transform(texts)

    def __call__(self, texts: Sequence[str]) -> csr_matrix:
        return self._vectorizer.transform(texts)


class CommentPool:
    """Distinct comments, most frequent first, to suggest for a context."""

    def __init__(self, texts: list[str]) -> None:
        self.texts = texts

    @classmethod
    def of(cls, comments: pa.Array, size: int) -> "CommentPool":
        """The most frequent of the comments, and an even sample of the others."""
        texts, _ = by_frequency(comments)
        return cls([*texts[:POPULAR], *thin(texts[POPULAR:], max(1, size - POPULAR))])

    def suggest(self, query: str, at_least: int = 0) -> list[str]:
        """The most frequent comments, then those closest to the query."""
        closest = sorted(self._closest(query).tolist()) if query and self.texts else []
        popular = self.texts[: max(POPULAR, at_least)]
        return list(dict.fromkeys([*popular, *(self.texts[row] for row in closest)]))

    def _closest(self, query: str) -> NDArray[np.int64]:
        tfidf, by_gram = self._index
        grams = tfidf([query])
        closeness = grams.data @ by_gram[grams.indices]
        # The best of some slices put a floor under the best of all.
        edges = np.linspace(0, len(closeness), PLAUSIBLE + 1, endpoint=False).astype(int)
        floor = np.maximum.reduceat(closeness, edges).min() if len(closeness) > PLAUSIBLE else 0
        near = np.flatnonzero(closeness >= floor if floor else closeness > 0)
        best = near[np.argsort(-closeness[near])[: PLAUSIBLE + 1]]
        if len(best) <= PLAUSIBLE or not math.isclose(*closeness[best[-2:]], rel_tol=1e-5):
            return best[:PLAUSIBLE]
        # Frozen lists depend on how a tie for the last place falls in the slower, sparse product.
        sparse = grams @ by_gram
        return np.asarray(sparse.indices[np.argpartition(-sparse.data, PLAUSIBLE - 1)[:PLAUSIBLE]])

    @cached_property
    def _index(self) -> tuple[CharacterTfidf, csr_matrix]:
        tfidf = CharacterTfidf(self.texts)
        return tfidf, tfidf.vectors.T.tocsr()
