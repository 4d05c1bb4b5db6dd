"""One vector for what a clip shows, and one for what it plays."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from zoo.data.batch import SIGNALS, Context
from zoo.signals import KnownFeatures, SignalLayer


class Senses(nn.Module):
    def __init__(self, features: KnownFeatures, width: int) -> None:
        super().__init__()

        def layer(shape: tuple[int, ...]) -> nn.Module:
            size = math.prod(shape)
            return nn.Sequential(nn.Flatten(), nn.LayerNorm(size), nn.Linear(size, width))

        self.layers = nn.ModuleList(SignalLayer(features, name, width, layer) for name in SIGNALS)

    def forward(self, contexts: Sequence[Context]) -> Tensor:
        """(B, 2, D) the means over time; zeros for an absent input."""
        return torch.stack([layer(contexts).mean() for layer in self.layers], dim=1)
