"""Attention between rows of the same context."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention

from zoo.errors import UserError
from zoo.nn.ragged import Ragged, Rows
from zoo.nn.tree import Nodes

# Not cuDNN's, which plans anew for each shape.
KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


def head_grid(rows: Rows, heads: Tensor) -> Tensor:
    """(N, H, E) -> (B, H, W, E), the layout that `attend` reads."""
    return rows.grid(heads).transpose(1, 2)


def attend(
    queries: Tensor,
    rows: Rows,
    keys: Tensor,
    values: Tensor,
    mask: Tensor | None,
    dropout: float = 0.0,
    scale: float | None = None,
) -> Tensor:
    """(N, H, E) queries over (B, G, K, E) keys and values -> (N, H, E). No mask means causal."""
    if not len(queries):
        return queries
    grid = head_grid(rows, queries)
    options: dict[str, Any] = {"is_causal": mask is None, "dropout_p": dropout, "scale": scale}
    if queries.is_cpu:  # whose kernel is no faster in bfloat16, and compiles for each shape
        with torch.autocast("cpu", enabled=False):
            mixed = scaled_dot_product_attention(
                grid.float(), keys.float(), values.float(), mask, enable_gqa=True, **options
            ).to(queries.dtype)
    else:
        if (repeats := grid.shape[1] // keys.shape[1]) > 1:  # the masked kernel has no head groups
            keys, values = (x.repeat_interleave(repeats, dim=1) for x in (keys, values))
        with sdpa_kernel(KERNELS):
            mixed = scaled_dot_product_attention(grid, keys, values, mask, **options)
    return rows.ungrid(mixed.transpose(1, 2))


def dot_attention(queries: Tensor, rows: Rows, memory: Ragged) -> Tensor:
    """(N, D) -> (N, D): the memory's rows, weighted by the softmax of unscaled dot products."""
    grid = head_grid(memory.rows, memory.values[:, None])
    return attend(queries[:, None], rows, grid, grid, memory.rows.visible, scale=1.0)[:, 0]


class Attention(nn.Module):
    """Multi-head attention from packed rows to a memory, or along a prefix tree."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        if heads < 1 or width % heads:
            raise UserError(f"a width of {width} cannot be split into {heads} heads.")
        self.heads = heads
        self.query = nn.Linear(width, width)
        self.key_value = nn.Linear(width, 2 * width)
        self.out = nn.Linear(width, width)

    def forward(self, states: Tensor, rows: Rows, source: Ragged | Nodes | Rows) -> Tensor:
        """(N, D) -> (N, D).

        Args:
            source: A memory to read; the tree that the states lie on, for causal
                self-attention; or their groups, for self-attention within each.
        """
        if isinstance(source, Nodes):
            known = source.remember(self, self.key_value(states))
            keys, values = self._split(source.all_rows, known)
            mask = source.ancestry
        elif isinstance(source, Rows):
            rows, mask = source.side_by_side
            keys, values = self._split(rows, self.key_value(states))
        else:
            if self not in source.projections:
                source.projections[self] = self._split(source.rows, self.key_value(source.values))
            keys, values = source.projections[self]
            mask = source.rows.visible
        queries = self.query(states).unflatten(1, (self.heads, -1))
        mixed: Tensor = self.out(attend(queries, rows, keys, values, mask).flatten(1))
        return mixed

    def start_as_copy(self) -> None:
        """Initialise the layer to pass on the rows that it attends to, unchanged."""
        nn.init.eye_(self.key_value.weight.detach().chunk(2)[1])
        nn.init.eye_(self.out.weight)

    def _split(self, rows: Rows, both: Tensor) -> tuple[Tensor, Tensor]:
        keys, values = head_grid(rows, both.unflatten(1, (2 * self.heads, -1))).chunk(2, dim=1)
        return keys, values
