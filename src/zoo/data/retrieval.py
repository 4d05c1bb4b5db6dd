"""Find comments of other training videos that share keywords with a context."""

import re
from collections.abc import Sequence
from functools import cache, lru_cache
from hashlib import blake2b
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from zoo.data.batch import Context, Nearby
from zoo.data.store import PART_ROWS, Store
from zoo.data.timeline import spans

KEYWORDS = 10
MIN_SHARED = 2
RESULTS = 5
MAX_POOL = 1_000_000
MAX_POSTINGS = 2000  # a term of more comments is no keyword
MAX_CHARACTERS = 300  # of each text that is searched for keywords
FIRST_CHINESE, LAST_CHINESE = 0x3400, 0x9FFF
WORD = re.compile(r"[^\W\u3400-\u9fff]{2,}")
BITS, LOW = 32, (1 << 32) - 1  # two numbers are packed into one, to sort by both
Integers = NDArray[np.int64]


class Retriever:
    """A memory-mapped inverted index over the training comments.

    Terms are pairs of Chinese characters, and words of other scripts. Keywords are the context's
    own terms with the highest TF-IDF. A clip's video and its re-uploads count for neither the
    frequencies nor the results, so no target has a say.
    """

    def __init__(self, store: Store, excluded: Sequence[int] = ()) -> None:
        self.store, self.excluded = store, list(map(int, excluded))
        index = cache(lambda: _index(store, self.excluded))

        def column(name: str) -> NDArray[Any]:
            settings = MAX_POOL, MAX_CHARACTERS, self.excluded
            table = store.derived(
                f"retrieval-{name}", lambda: [pa.table({name: index()[name]})], *settings
            )
            return np.asarray(table[name].to_numpy())

        self._rows, self._groups = column("rows"), column("groups")
        self._codes, self._ranks = column("codes"), column("ranks")
        self._edges, self._postings = column("edges"), column("postings")
        self._used, self._uses = column("used"), column("uses")

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.store, self.excluded)

    def __call__(
        self, contexts: Sequence[Context], groups: NDArray[np.int32]
    ) -> list[tuple[Nearby, ...]]:
        """For each context and its video's group, the best matches.

        Each is at the second of its strongest keyword.
        """
        if not (contexts and len(self._codes)):
            return [()] * len(contexts)
        owners, terms, weights, offsets = self._keywords(contexts, groups)
        sizes = self._edges[terms + 1] - self._edges[terms]
        keywords = np.repeat(np.arange(len(terms)), sizes)
        entries = self._postings[spans(self._edges[terms], sizes)]
        # Sorted by context, then comment, then keyword from the strongest down.
        hits = np.sort((owners[keywords] * len(self._rows) + entries) * len(terms) + keywords)
        pairs, keywords = np.divmod(hits, max(len(terms), 1))
        firsts, shared = _runs(pairs)
        scores = np.bincount(np.repeat(np.arange(len(firsts)), shared), weights[keywords])
        firsts, scores = firsts[shared >= MIN_SHARED], scores[shared >= MIN_SHARED]
        owners, entries = np.divmod(pairs[firsts], len(self._rows))
        order = np.lexsort((-scores, owners))
        order = order[(self._groups[entries] != groups[owners])[order]]
        rows, seconds = self._rows[entries[order]], offsets[keywords[firsts[order]]]

        texts, results = self.store.comments.texts, []
        edges = owners[order].searchsorted(np.arange(len(contexts) + 1)).tolist()
        for start, stop in pairwise(edges):
            found: dict[str, int] = {}
            for hit in range(start, stop):
                found.setdefault(texts[rows.item(hit)].as_py(), seconds.item(hit))
                if len(found) == RESULTS:
                    break
            results.append(tuple(map(Nearby, found, found.values())))
        return results

    def _keywords(
        self, contexts: Sequence[Context], groups: NDArray[np.int32]
    ) -> tuple[Integers, Integers, NDArray[np.float64], Integers]:
        """The context, term, weight and first offset of each keyword, the strongest first."""
        owners, offsets, joined = [], [], []
        for owner, context in enumerate(contexts):
            for offset, texts in context.texts_by_second().items():
                owners.append(owner)
                offsets.append(offset)
                joined.append("\n".join([text[:MAX_CHARACTERS] for text in texts]))
        sources, codes, _ = _terms(joined)
        order = codes.argsort()  # a search for sorted values stays in the cache
        terms, known = _look_up(self._codes, codes[order])
        said = np.sort(terms[known] << BITS | sources[order[known]])
        terms, sources = said >> BITS, said & LOW
        of_term = np.array(owners, dtype=np.int64)[sources]
        firsts, frequencies = _runs(terms << BITS | of_term)
        terms, sources, of_term = terms[firsts], sources[firsts], of_term[firsts]

        places, used = _look_up(self._used, terms << BITS | groups[of_term])
        counts = self._edges[terms + 1] - self._edges[terms] - self._uses[places] * used
        own = self._groups.searchsorted(groups + 1) - self._groups.searchsorted(groups)
        fit = np.flatnonzero((counts > 0) & (counts <= MAX_POSTINGS))
        terms, sources, of_term = terms[fit], sources[fit], of_term[fit]
        weights = frequencies[fit] * np.log(1 + (len(self._rows) - own)[of_term] / counts[fit])
        strength = np.unique(weights, return_inverse=True)[1]
        order = ((of_term * len(fit) - strength) * len(self._codes) - self._ranks[terms]).argsort()
        firsts, sizes = _runs(of_term[order])
        best = order[spans(firsts, np.minimum(sizes, KEYWORDS))]
        return of_term[best], terms[best], weights[best], np.array(offsets, int)[sources[best]]


def _index(store: Store, excluded: list[int]) -> dict[str, NDArray[Any]]:
    """The arrays of an index. An *entry* is one distinct comment of one group of videos.

    Returns:
        rows, groups: Of each entry, sorted by group.
        codes, ranks: Of each term, sorted by code: its place in the alphabet, which breaks ties.
        edges, postings: Where each term's entries start, and those entries.
        used, uses: Sorted pairs of term and group, and the number of entries of each.
    """
    counts = np.diff(store.edges) * store.in_split("train")
    counts[excluded] = 0
    counts *= store.groups % (counts.sum() // MAX_POOL + 1) == 0
    videos = store.groups.argsort(kind="stable")
    rows = spans(store.edges[videos], counts[videos])
    groups = np.repeat(store.groups[videos], counts[videos])
    numbers = store.comments.texts.take(rows).dictionary_encode().indices.to_numpy()
    distinct = np.sort(np.unique(groups.astype(np.int64) << BITS | numbers, return_index=True)[1])
    rows, groups = rows[distinct], groups[distinct]

    found, words = [], {}
    for first in range(0, len(rows) + 1, PART_ROWS):
        texts = store.comments.texts.take(rows[first : first + PART_ROWS]).to_pylist()
        sources, codes, spelled = _terms([text[:MAX_CHARACTERS] for text in texts])
        known, terms = np.unique(codes, return_inverse=True)
        found.append((known, terms.astype(np.int32), (first + sources).astype(np.int32)))
        words.update(spelled)
    codes = np.sort(np.concatenate([known for known, _, _ in found]))
    codes = codes[_runs(codes)[0]]
    pairs = np.concatenate([codes.searchsorted(k)[t] << BITS | entry for k, t, entry in found])
    del found
    pairs.sort()
    pairs = pairs[_runs(pairs)[0]]
    postings = (pairs & LOW).astype(np.int32)
    pairs += groups[postings] - postings
    firsts, uses = _runs(pairs)
    names = (words.get(code) or chr(code >> BITS) + chr(code & LOW) for code in map(int, codes))
    return {
        "rows": rows,
        "groups": groups,
        "codes": codes,
        "ranks": pc.rank(pa.array(names, pa.large_string())).to_numpy().astype(np.int32) - 1,
        "edges": pairs.searchsorted(np.arange(len(codes) + 1) << BITS),
        "postings": postings,
        "used": pairs[firsts],
        "uses": uses.astype(np.int32),
    }


def _terms(texts: Sequence[str]) -> tuple[Integers, Integers, dict[int, str]]:
    """The text and the code of each use of a term, and the words by their codes."""
    texts = [text.casefold() for text in texts]
    joined = "\n".join(texts)
    letters = np.frombuffer(joined.encode("utf-32-le", "replace"), "<u4").astype(np.int64)
    chinese = (letters >= FIRST_CHINESE) & (letters <= LAST_CHINESE)
    pairs = np.flatnonzero(chinese[:-1] & chinese[1:])
    words = {found.start(): found[0] for found in WORD.finditer(joined)}
    hashes = list(map(_word_code, words.values()))
    places = np.concatenate([pairs, np.fromiter(words, np.int64)])
    codes = np.concatenate([letters[pairs] << BITS | letters[pairs + 1], np.array(hashes, int)])
    sources = np.repeat(np.arange(len(texts)), [len(text) + 1 for text in texts])[places]
    return sources, codes, dict(zip(hashes, words.values(), strict=True))


@lru_cache(maxsize=4096)
def _word_code(word: str) -> int:
    """A 63-bit hash. It is negative, as no pair's code is."""
    return ~(int.from_bytes(blake2b(word.encode(), digest_size=8).digest()) >> 1)


def _look_up(ordered: Integers, wanted: Integers) -> tuple[Integers, NDArray[np.bool_]]:
    """A valid place for each wanted value, and whether it is there."""
    places = np.minimum(ordered.searchsorted(wanted), len(ordered) - 1)
    return places, ordered[places] == wanted


def _runs(values: Integers) -> tuple[Integers, Integers]:
    """Where each run of equal values starts, and its length."""
    changes = np.ones(len(values) + 1, dtype=np.bool_)
    changes[1:-1] = values[1:] != values[:-1]
    edges = np.flatnonzero(changes)
    return edges[:-1], edges[1:] - edges[:-1]
