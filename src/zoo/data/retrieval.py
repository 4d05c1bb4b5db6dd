"""Find comments of other training videos that share keywords with a context."""

import math
import re
from collections.abc import Sequence

import numpy as np

from zoo.data.batch import Context, Nearby
from zoo.data.store import Store

KEYWORDS = 10
MIN_SHARED = 2
RESULTS = 5
MAX_POOL = 1_000_000
MAX_POSTINGS = 2000  # a term of more comments is no keyword
MAX_CHARACTERS = 300  # of each text that is searched for keywords
TERMS = re.compile(r"(?=([\u3400-\u9fff]{2}))|([^\W\u3400-\u9fff]{2,})")


def terms(text: str) -> list[str]:
    """Pairs of Chinese characters, and words of other scripts."""
    return [pair or word for pair, word in TERMS.findall(text[:MAX_CHARACTERS].casefold())]


class Retriever:
    """An inverted index over the training comments.

    Keywords are the context's own terms with the highest TF-IDF. A clip's video and its
    re-uploads count for neither the frequencies nor the results, so no target has a say.
    """

    def __init__(self, store: Store, excluded: Sequence[int] = ()) -> None:
        videos = store.comments.videos
        training = store.in_split("train")[videos] & ~np.isin(videos, excluded)
        groups = store.groups[videos]
        rows = np.flatnonzero(training & (groups % (training.sum() // MAX_POOL + 1) == 0))
        rows = rows[groups[rows].argsort(kind="stable")]
        pairs = zip(groups[rows].tolist(), store.comments.texts.take(rows).to_pylist(), strict=True)
        distinct = list(dict.fromkeys(pairs))
        self.groups = np.array([group for group, _ in distinct])
        self.texts = [text for _, text in distinct]
        postings: dict[str, list[int]] = {}
        for row, text in enumerate(self.texts):
            for term in set(terms(text)):
                postings.setdefault(term, []).append(row)
        self.postings = {term: np.array(found) for term, found in postings.items()}

    def __call__(self, context: Context, group: int) -> tuple[Nearby, ...]:
        """The best matches, each at the second of its strongest keyword."""
        own = self.groups.searchsorted([group, group + 1])
        others = len(self.texts) - (own[1] - own[0])
        offsets: dict[str, list[int]] = {}
        for offset, texts in context.texts_by_second().items():
            for term in (term for text in texts for term in terms(text)):
                offsets.setdefault(term, []).append(offset)

        keywords = []
        for term in offsets.keys() & self.postings.keys():
            rows = self.postings[term]
            start, stop = rows.searchsorted(own).tolist()
            if 0 < (count := len(rows) - (stop - start)) <= MAX_POSTINGS:
                weight = len(offsets[term]) * math.log(1 + others / count)
                keywords.append((weight, term, start, stop))
        keywords = sorted(keywords, reverse=True)[:KEYWORDS]
        if len(keywords) < MIN_SHARED:
            return ()

        hits = [np.delete(self.postings[term], slice(*span)) for _, term, *span in keywords]
        sources = np.repeat(np.arange(len(hits)), list(map(len, hits)))
        rows, first, inverse, shared = np.unique(np.concatenate(hits), True, True, True)
        scores = np.bincount(inverse, np.array([weight for weight, *_ in keywords])[sources])
        found: dict[str, int] = {}
        for hit in np.argsort(-scores * (shared >= MIN_SHARED), kind="stable"):
            if shared[hit] < MIN_SHARED or len(found) == RESULTS:
                break
            found.setdefault(self.texts[rows[hit]], offsets[keywords[sources[first[hit]]][1]][0])
        return tuple(Nearby(text, offset) for text, offset in found.items())
