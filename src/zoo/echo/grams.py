"""Texts as hashed n-grams of units, so that what training never saw can still be matched."""

import re
import unicodedata
import zlib
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from zoo.nn.ragged import Indices
from zoo.text import UNSPACED

ORDERS = 4  # the longest n-gram
MAX_CHARACTERS = 1000  # of a text
STEM = 6  # letters that count of a word
START, END = -1, -2
MULTIPLIER = 1_099_511_628_211  # products wrap around, as a hash should
UNIT = re.compile(rf"[^\W\d_{UNSPACED}]+|\S")
HELD_KEY = re.compile(r"(.)\1\1+")


def units(text: str) -> list[str]:
    """Each Chinese character, digit and symbol, and the stem of each word."""
    found = UNIT.findall(unicodedata.normalize("NFKC", text[:MAX_CHARACTERS]).casefold())
    return [unit if len(unit) < 3 else HELD_KEY.sub(r"\1\1", unit)[:STEM] for unit in found]


@lru_cache(maxsize=1 << 18)
def _hashes(text: str) -> NDArray[np.int64]:
    hashes = (zlib.crc32(unit.encode(errors="replace")) for unit in units(text))
    return np.array([START, *hashes, END], dtype=np.int64)


class Grams:
    """The T places of some texts: one for each unit, and one for each text's end.

    Attributes:
        keys: (U,) the distinct n-grams' hashes, sorted.
        ids: (T, ORDERS) into `keys`: the 1-gram, 2-gram, ... that ends at each place. The start of
            a text counts as a unit, and an n-gram reaches no further back.
        texts: (T,) the text of each place; `starts` and `sizes` give each text's places.
    """

    def __init__(self, texts: Sequence[str]) -> None:
        hashes = [_hashes(text) for text in texts]
        flat = np.concatenate([np.zeros(0, dtype=np.int64), *hashes])
        real = flat != START
        orders = [flat]
        for _ in range(1, ORDERS):
            orders.append(np.where(real, np.roll(orders[-1], 1) * MULTIPLIER + flat, START))
        self.keys, self.ids = np.unique(np.stack(orders, axis=1)[real], return_inverse=True)
        self.sizes = np.array([len(text) - 1 for text in hashes], dtype=np.int64)
        self.starts = self.sizes.cumsum() - self.sizes
        self.texts = np.repeat(np.arange(len(texts)), self.sizes)
        self.is_end = flat[real] == END

    def held(self, orders: int = ORDERS) -> csr_array:
        """(texts, U) 1 where a text holds an n-gram of up to so many units."""
        ids = self.ids[:, :orders].flatten()
        edges = np.append(self.starts, len(self.ids)) * orders
        shape = len(self.sizes), len(self.keys)
        return binary(csr_array((np.ones(len(ids), dtype=np.float32), ids, edges), shape))

    def repeats(self) -> NDArray[np.bool_]:
        """(T,) whether a place's unit stands earlier in its text too."""
        repeated = np.ones(len(self.ids), dtype=bool)
        repeated[np.unique(self.texts * len(self.keys) + self.ids[:, 0], True)[1]] = False
        return repeated


def binary(counts: csr_array) -> csr_array:
    counts.sum_duplicates()
    counts.data[:] = 1
    return counts


def sums(owners: Indices, count: int, rows: csr_array) -> csr_array:
    """(count, U) the sum of each owner's rows."""
    ones, columns = np.ones(len(owners), dtype=np.float32), np.arange(len(owners))
    return csr_array((ones, (owners, columns)), (count, len(owners))) @ rows
