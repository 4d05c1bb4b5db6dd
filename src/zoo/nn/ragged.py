"""Rows of many contexts in one tensor, without padding.

Indices are worked out on the host with numpy, so a step never waits for the device.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

Indices = NDArray[np.int64]
ACCELERATOR_SCALE = 16


def to_device(array: NDArray[Any], device: torch.device) -> Tensor:
    tensor = torch.from_numpy(array)
    # Only a copy from pinned memory is sure not to wait for the GPU.
    return (tensor.pin_memory() if device.type == "cuda" else tensor).to(device, non_blocking=True)


def budget(on_cpu: int, device: torch.device) -> int:
    """The size of one piece of work. A CPU wants it in its cache; a GPU wants few launches."""
    return on_cpu if device.type == "cpu" else on_cpu * ACCELERATOR_SCALE


class Rows:
    """Which context owns each of N rows, and their places in a (contexts, width) grid.

    Only attention and pooling need the grid; all other layers work on the rows.

    Attributes:
        order: (N,) the rows sorted by context, and `starts`, (B,) where each context begins in it.
        slots: (N,) each row's number among those of its context.
    """

    def __init__(self, owners: Indices, contexts: int, device: torch.device) -> None:
        self.owners, self.contexts, self.device = owners, contexts, device
        self.counts = np.bincount(owners, minlength=contexts)
        self.width = max(1, int(self.counts.max(initial=0)))
        self.order = owners.argsort(kind="stable")
        self.starts = self.counts.cumsum() - self.counts
        self.slots = np.empty_like(owners)
        self.slots[self.order] = np.arange(len(owners)) - self.starts[owners[self.order]]
        cells = owners * self.width + self.slots
        is_grid = np.array_equal(cells, np.arange(contexts * self.width))
        self._cells = None if is_grid else to_device(cells, device)

    @classmethod
    def of_sizes(cls, sizes: Sequence[int], device: torch.device) -> Self:
        owners = np.repeat(np.arange(len(sizes)), np.array(sizes, dtype=np.int64))
        return cls(owners, len(sizes), device)

    @classmethod
    def one_each(cls, contexts: int, device: torch.device) -> Self:
        return cls(np.arange(contexts), contexts, device)

    @cached_property
    def positions(self) -> Tensor:
        return to_device(self.slots, self.device)

    @cached_property
    def visible(self) -> Tensor:
        """(B, 1, 1, W) attention mask. A context with no rows shows one cell of zeros."""
        shown = np.arange(self.width) < np.maximum(self.counts, 1)[:, None]
        return to_device(shown[:, None, None], self.device)

    @cached_property
    def side_by_side(self) -> tuple["Rows", Tensor]:
        """A fuller grid for self-attention, in which short contexts share a line.

        Returns:
            The rows by line, and the (lines, 1, W, W) mask that keeps their contexts apart.
        """
        lines, line, room = np.zeros(self.contexts, dtype=np.int64), 0, self.width
        for context in np.argsort(-self.counts, kind="stable"):
            if self.counts[context] > room:
                line, room = line + 1, self.width
            lines[context], room = line, room - self.counts[context]
        shared = Rows(lines[self.owners], line + 1, self.device)
        owners = shared.grid(to_device(self.owners + 1, self.device))  # 0 in unused cells
        return shared, owners[:, None, :, None] == owners[:, None, None, :]

    def spread(self, per_context: Tensor) -> Tensor:
        """(B, ...) -> (N, ...), each row getting its context's."""
        return per_context.index_select(0, to_device(self.owners, self.device))

    def grid(self, rows: Tensor) -> Tensor:
        """(N, ...) -> (B, W, ...), with zeros in unused cells."""
        if self._cells is not None:
            cells = rows.new_zeros(self.contexts * self.width, *rows.shape[1:])
            rows = cells.index_copy_(0, self._cells, rows)
        return rows.reshape(self.contexts, self.width, *rows.shape[1:])

    def ungrid(self, grid: Tensor) -> Tensor:
        """(B, W, ...) -> (N, ...)."""
        cells = grid.flatten(0, 1)
        return cells if self._cells is None else cells.index_select(0, self._cells)


@dataclass(frozen=True)
class Ragged:
    """Any number of rows for each context.

    Attributes:
        values: (N, ...).
        projections: Attention keeps its keys and values of these rows here, so they are
            computed once for all the comments and decoding steps that read them.
    """

    values: Tensor
    rows: Rows
    projections: dict[Hashable, tuple[Tensor, Tensor]] = field(default_factory=dict)

    @classmethod
    def of_tokens(cls, sequences: Sequence[Sequence[int]], device: torch.device) -> Self:
        tokens = np.fromiter(chain.from_iterable(sequences), dtype=np.int64)
        return cls(to_device(tokens, device), Rows.of_sizes(list(map(len, sequences)), device))

    @classmethod
    def join(cls, *parts: "Ragged") -> Self:
        """Each context's rows of the first part, then of the second, and so on."""
        owners = np.concatenate([part.rows.owners for part in parts])
        rows = Rows(owners, parts[0].rows.contexts, parts[0].rows.device)
        return cls(torch.cat([part.values for part in parts]), rows)

    def with_values(self, values: Tensor) -> Self:
        return type(self)(values, self.rows)

    def map(self, layer: Callable[..., Tensor], *arguments: Any) -> Self:
        """The same rows, holding `layer(values, *arguments)`."""
        return self.with_values(layer(self.values, *arguments))

    def take(self, contexts: Indices) -> Self:
        """The rows of these contexts, repeated as often as each is named."""
        rows = Rows.of_sizes(self.rows.counts[contexts].tolist(), self.rows.device)
        sources = self.rows.order[self.rows.starts[contexts][rows.owners] + rows.slots]
        return type(self)(self.values.index_select(0, to_device(sources, rows.device)), rows)

    def pick(self, preference: NDArray[Any]) -> Tensor:
        """(B, D) each context's row with the highest (N,) preference; zeros if it has none."""
        order = np.append(np.lexsort((-preference, self.rows.owners)), len(preference))
        chosen = order[np.where(self.rows.counts > 0, self.rows.starts, -1)]
        padded = torch.cat([self.values, self.values.new_zeros(1, *self.values.shape[1:])])
        return padded.index_select(0, to_device(chosen, self.rows.device))

    def last(self) -> Tensor:
        return self.pick(self.rows.slots)

    def mean(self) -> Tensor:
        """(B, D) the mean row of each context; zeros for one that has none."""
        counts = to_device(np.maximum(self.rows.counts, 1), self.rows.device)
        return self.rows.grid(self.values).sum(dim=1) / counts[:, None]
