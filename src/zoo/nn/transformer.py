"""Transformer blocks over packed rows."""

import math

import torch
from torch import Tensor, nn

from zoo.nn.attention import Attention
from zoo.nn.ragged import Ragged, Rows
from zoo.nn.tree import Nodes


def sinusoids(positions: Tensor, width: int) -> Tensor:
    """(N,) -> (N, width): sines in the even columns, cosines in the odd."""
    rates = torch.exp(torch.arange(0, width, 2, device=positions.device) * (-math.log(1e4) / width))
    angles = positions[:, None] * rates
    return torch.stack([angles.sin(), angles.cos()], dim=2).flatten(1)[:, :width]


class Block(nn.Module):
    """Self-attention, attention to each memory in turn, then a feed-forward layer; pre-norm."""

    def __init__(self, width: int, heads: int, hidden: int, dropout: float, memories: int) -> None:
        super().__init__()
        self.attentions = nn.ModuleList(Attention(width, heads) for _ in range(1 + memories))
        self.feed_forward = nn.Sequential(
            nn.Linear(width, hidden), nn.ReLU(), nn.Dropout(dropout), nn.Linear(hidden, width)
        )
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(2 + memories))
        self.dropout = nn.Dropout(dropout)

    def forward(self, states: Tensor, rows: Rows, *sources: Ragged | Nodes | None) -> Tensor:
        for attention, norm, source in zip(self.attentions, self.norms[:-1], sources, strict=True):
            states = states + self.dropout(attention(norm(states), rows, source))
        output: Tensor = states + self.dropout(self.feed_forward(self.norms[-1](states)))
        return output


class Stack(nn.Module):
    """Blocks and a final norm: an encoder over `Rows`, a causal decoder over `Nodes`."""

    def __init__(
        self, layers: int, width: int, heads: int, hidden: int, dropout: float, memories: int = 0
    ) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(
            Block(width, heads, hidden, dropout, memories) for _ in range(layers)
        )
        self.norm = nn.LayerNorm(width)

    def forward(self, states: Tensor, layout: Rows | Nodes, *memories: Ragged) -> Tensor:
        """(N, D) -> (N, D)."""
        rows, tree = (layout.rows, layout) if isinstance(layout, Nodes) else (layout, None)
        for block in self.blocks:
            states = block(states, rows, tree, *memories)
        output: Tensor = self.norm(states)
        return output

    def encode(self, inputs: Ragged, *memories: Ragged) -> Ragged:
        return inputs.with_values(self(inputs.values, inputs.rows, *memories))
