"""Which comments go with which contexts, even with no word in common: a few dual encoders."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from zoo.data.batch import SIGNALS, Context
from zoo.echo.reading import Reading
from zoo.echo.senses import Senses
from zoo.nn.ragged import to_device
from zoo.signals import KnownFeatures

FOLDS = 4
VIEWS = 1 + len(SIGNALS)  # of a context: its text, its frames and its audio
PERIODS = 16  # of a video
SHARPNESS = 7.0  # a higher one would spend the vectors on exact matches, which are counted anyway


def period(context: Context) -> int:
    """Short at the start, where comments change fastest. PERIODS stands for no time."""
    if context.progress is None:
        return PERIODS
    return min(int(PERIODS * context.progress**0.5), PERIODS - 1)


class Vectors(NamedTuple):
    """What each of the K encoders makes of a reading.

    Attributes:
        contexts: (B, VIEWS, K, D).
        texts: (M, K, D) those that the contexts show.
        candidates: (C, K, D).
    """

    contexts: Tensor
    texts: Tensor
    candidates: Tensor

    def cosines(self, vectors: Tensor) -> Tensor:
        """(..., K, D) -> (..., K, C) with the candidates."""
        units = normalize(vectors, dim=-1), normalize(self.candidates, dim=-1)
        return torch.einsum("...kd,ckd->...kc", *units)


class Associations(nn.Module):
    """FOLDS encoders side by side. Each sums a vector for each known n-gram of a text.

    With a sentence encoder, it adds a projection of the text's meaning.
    Encoder k never trains on the videos of fold k, so on those it is as wrong as on new videos.
    """

    def __init__(
        self, grams: int, meaning_size: int, features: KnownFeatures, width: int, dropout: float
    ) -> None:
        super().__init__()
        self.dropout = nn.Dropout(dropout)
        self.grams = nn.EmbeddingBag(grams, FOLDS * width, mode="sum")
        self.meanings = nn.Linear(meaning_size, FOLDS * width, False) if meaning_size else None
        self.periods = nn.Embedding(PERIODS + 1, FOLDS * width)
        self.senses = Senses(features, FOLDS * width)
        self.trust = nn.Parameter(torch.full((FOLDS, len(SIGNALS)), 0.2))
        for table in (self.grams, self.periods):
            nn.init.normal_(table.weight, std=0.05)

    def forward(self, reading: Reading, noisy: bool = False) -> Vectors:
        """With `noisy`, training drops some n-grams."""
        device = self.trust.device
        rows, sizes = reading.bags
        weights = to_device(np.repeat(sizes, sizes).astype(np.float32) ** -0.5, device)
        texts = self.grams(
            to_device(rows, device),
            to_device(sizes.cumsum() - sizes, device),
            (self.dropout(weights) if noisy else weights).to(self.trust.dtype),
        )
        if self.meanings and reading.meanings is not None:
            texts = texts + 2 * self.meanings(to_device(reading.meanings, device).to(texts.dtype))
        candidates, texts = texts.split([reading.candidates, len(reading.owners)])
        periods = self.periods(to_device(np.array(list(map(period, reading.contexts))), device))
        said = periods.index_add(0, to_device(reading.owners, device), texts)
        contexts = torch.cat([said[:, None], self.senses(reading.contexts)], dim=1)
        return Vectors(*(x.unflatten(-1, (FOLDS, -1)) for x in (contexts, texts, candidates)))

    def scores(self, reading: Reading) -> Tensor:
        """(B, K, C) each encoder's own score, by which it learns."""
        vectors: Vectors = self(reading, noisy=True)
        cosines = vectors.cosines(vectors.contexts)  # (B, VIEWS, K, C)
        sensed = (cosines[:, 1:] * self.trust.T[:, :, None]).sum(dim=1)
        return SHARPNESS * (cosines[:, 0].float() + sensed)
