"""The texts of some contexts and candidates, prepared on the host once for all parts."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from zoo.data.batch import VIDEO_TEXTS, Context
from zoo.echo.grams import Grams, sums
from zoo.echo.lexicon import KNOWN_ORDERS, Lexicon
from zoo.echo.meanings import Meanings
from zoo.nn.ragged import Indices

REACH = 3  # seconds; comments further away share one role
COMMENT_ROLES = 2 * REACH + 1
ROLES = COMMENT_ROLES + len(VIDEO_TEXTS) + 1


def shown(context: Context) -> Iterator[tuple[int, str]]:
    """Each text with its role: a comment's distance, or which of the video's texts, or a fact."""
    for comment in context.nearby:
        yield REACH + max(-REACH, min(comment.offset, REACH)), comment.text
    for role, name in enumerate(VIDEO_TEXTS, COMMENT_ROLES):
        if text := getattr(context, name):
            yield role, text
    yield from ((ROLES - 1, fact) for fact in context.knowledge)


class Reading:
    """C candidates, followed by the M texts that B contexts show.

    Attributes:
        owners: (M,) the context of each shown text, and `roles` its role.
        counts: (B,) how many texts each context shows.
        rows: (U,) the lexicon's row for each of `grams.keys`.
        meanings: (C + M, E) from the sentence encoder, if the model has one.
    """

    def __init__(
        self,
        contexts: Sequence[Context],
        candidates: Sequence[str],
        lexicon: Lexicon,
        meanings: Meanings | None,
    ) -> None:
        found = [list(shown(context)) for context in contexts]
        self.contexts, self.candidates, self.lexicon = contexts, len(candidates), lexicon
        self.texts = [*candidates, *(text for own in found for _, text in own)]
        self.counts = np.array(list(map(len, found)), dtype=np.int64)
        self.owners = np.repeat(np.arange(len(found)), self.counts)
        self.roles = np.array([role for own in found for role, _ in own], dtype=np.int64)
        self.grams = Grams(self.texts)
        self.rows = lexicon.rows(self.grams.keys)
        self.meanings = meanings(self.texts) if meanings else None

    @cached_property
    def short_grams(self) -> csr_array:
        return self.grams.held(KNOWN_ORDERS)

    @cached_property
    def bags(self) -> tuple[Indices, Indices]:
        """The known n-grams of all texts as rows of the lexicon, and how many each text has."""
        known = self.rows[self.short_grams.indices]
        before = np.append(0, (known > 0).cumsum())
        return known[known > 0], np.diff(before[self.short_grams.indptr])

    def cosines(self) -> NDArray[np.float32]:
        """(M, C) between the IDF-weighted 1- and 2-grams of shown texts and candidates."""
        weighted = self.short_grams * self.lexicon.idf(self.rows)
        norms = np.sqrt((weighted * weighted).sum(axis=1)).clip(min=1e-6)
        unit = (weighted / norms[:, None]).tocsr()
        unit.eliminate_zeros()
        return np.asarray((unit[self.candidates :] @ unit[: self.candidates].T).toarray())

    def meaning_cosines(self) -> NDArray[np.float32]:
        """(M, C) the same between their meanings; zeros without a sentence encoder."""
        if self.meanings is None:
            return np.zeros((len(self.owners), self.candidates), dtype=np.float32)
        return self.meanings[self.candidates :] @ self.meanings[: self.candidates].T

    def echoes(self) -> NDArray[np.int16]:
        """(B, 2, U) how many shown texts hold each n-gram, and how many that are no comments."""
        groups = 2 * self.owners + (self.roles >= COMMENT_ROLES)
        counts = sums(groups, 2 * len(self.counts), self.grams.held()[self.candidates :])
        echoes: NDArray[np.int16] = counts.astype(np.int16).toarray()
        echoes[::2] += echoes[1::2]
        return echoes.reshape(len(self.counts), 2, -1)
