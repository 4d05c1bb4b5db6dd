"""Similarity of texts by shared characters, which needs no word boundaries."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_matrix
from sklearn.feature_extraction.text import TfidfVectorizer

MAX_TEXTS = 200_000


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
