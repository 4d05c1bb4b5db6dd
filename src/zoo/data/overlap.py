"""Similarity of texts by shared characters, which needs no word boundaries."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pyarrow as pa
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
        closest: list[int] = []
        if query and self.texts:
            tfidf, by_gram = self._index
            closeness = tfidf([query]) @ by_gram
            count = min(PLAUSIBLE, closeness.nnz)
            closest = closeness.indices[
                np.argpartition(-closeness.data, count - 1)[:count]
            ].tolist()
        popular = self.texts[: max(POPULAR, at_least)]
        return list(dict.fromkeys([*popular, *(self.texts[row] for row in sorted(closest))]))

    @cached_property
    def _index(self) -> tuple[CharacterTfidf, csr_matrix]:
        tfidf = CharacterTfidf(self.texts)
        return tfidf, tfidf.vectors.T.tocsr()
