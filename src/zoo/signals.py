"""Feed frame or audio features to a model, with one input layer for each extractor."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from zoo.data.batch import Context, Features, Input, Signal
from zoo.nn.ragged import Ragged, Rows, to_device

KnownFeatures = Mapping[Input, Sequence[Features]]


def normalised_linear(width: int) -> Callable[[tuple[int, ...]], nn.Module]:
    """A `layer` for SignalLayer that first brings each frame to zero mean and unit variance."""
    return lambda shape: nn.Sequential(nn.LayerNorm(shape[-1]), nn.Linear(shape[-1], width))


class SignalLayer(nn.Module):
    """Maps each frame, or each second of audio, to a vector of one width.

    Features from an extractor that the model was not built for are left out, with a warning.

    Args:
        known: The model's `features`.
        name: "frames" or "audio".
        layer: Makes the layer for features of a shape. Default: linear, or none if they fit.
    """

    def __init__(
        self,
        known: KnownFeatures,
        name: Input,
        width: int,
        layer: Callable[[tuple[int, ...]], nn.Module] | None = None,
    ) -> None:
        super().__init__()
        self.name, self.features = name, list(known.get(name, ()))

        def linear(shape: tuple[int, ...]) -> nn.Module:
            return nn.Flatten() if shape == (width,) else nn.Linear(shape[-1], width)

        self.layers = nn.ModuleList((layer or linear)(found.shape) for found in self.features)
        self.nothing = nn.Buffer(torch.zeros(0, width), persistent=False)

    def forward(self, contexts: Sequence[Context]) -> Ragged:
        """Each context's vectors in time order; none for a context without this input."""
        device = self.nothing.device
        values, owners = [], [np.zeros(0, dtype=np.int64)]
        for layer, found in zip(self.layers, self._by_extractor(contexts), strict=True):
            if found:
                arrays = [signal.values for signal in found.values()]
                values.append(
                    layer(to_device(np.concatenate(arrays), device).to(self.nothing.dtype))
                )
                owners.append(np.repeat(list(found), list(map(len, arrays))))
        rows = Rows(np.concatenate(owners), len(contexts), device)
        return Ragged(torch.cat(values) if values else self.nothing, rows)

    def offsets(self, contexts: Sequence[Context]) -> NDArray[Any]:
        """For each row that `forward` gives, its seconds from the clip."""
        groups = self._by_extractor(contexts)
        return np.concatenate([[], *(s.offsets for found in groups for s in found.values())])

    def _by_extractor(self, contexts: Sequence[Context]) -> list[dict[int, Signal]]:
        groups: dict[Features, dict[int, Signal]] = {features: {} for features in self.features}
        for index, context in enumerate(contexts):
            signal: Signal | None = getattr(context, self.name)
            if signal and signal.features in groups:
                groups[signal.features][index] = signal
            elif signal:
                trained = ", ".join(features.extractor for features in groups) or "none"
                warnings.warn(
                    f"running without {self.name}: these come from {signal.features.extractor}, "
                    f"and the model was trained on {trained}.",
                    stacklevel=1,
                )
        return list(groups.values())
