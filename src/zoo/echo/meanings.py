"""Vectors from a frozen sentence encoder, which knows more words than a few videos teach."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from zoo.data.overlap import thin
from zoo.errors import UserError
from zoo.nn.linear import use_fast_linear

SAMPLE = 4000  # training texts that the whitening is fitted to
SHRINKAGE = 0.3  # of the mean variance, added to that of each direction


class Meanings:
    """Unit vectors, whitened so that a few common directions do not decide every cosine."""

    centre: NDArray[np.float32]
    whitening: NDArray[np.float32]

    def __init__(self, name: str) -> None:
        from zoo.hotness.encoder import SentenceEncoder  # slow to import

        self.encoder = SentenceEncoder(name)
        use_fast_linear(self.encoder.model)

    def fit(self, texts: Sequence[str]) -> None:
        vectors = self.encoder(thin(texts, SAMPLE))
        self.centre = vectors.mean(axis=0)
        centred = vectors - self.centre
        variances, directions = np.linalg.eigh(centred.T @ centred / len(centred))
        self.whitening = directions / np.sqrt(variances + SHRINKAGE * variances.mean() + 1e-9)

    def __call__(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """(N, E)."""
        vectors = (self.encoder(texts) - self.centre) @ self.whitening
        return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-6))

    def state(self) -> dict[str, Any]:
        centre, whitening = map(torch.tensor, (self.centre, self.whitening))
        return {"digest": self.encoder.digest, "centre": centre, "whitening": whitening}

    def load(self, state: dict[str, Any] | None) -> None:
        if not state or state["digest"] != self.encoder.digest:
            raise UserError(
                f"this checkpoint was not trained with the weights of {self.encoder.name!r}. "
                "Leave out --model.encoder, or name the encoder that it was trained with."
            )
        self.centre, self.whitening = (
            state[name].cpu().numpy() for name in ("centre", "whitening")
        )
