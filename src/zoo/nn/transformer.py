"""Transformer blocks over packed rows."""

import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from zoo.nn.attention import Attention
from zoo.nn.ragged import Ragged, Rows
from zoo.nn.tree import Nodes


def sinusoids(positions: Tensor, width: int) -> Tensor:
    """(N,) -> (N, width): sines in the even columns, cosines in the odd."""
    columns = torch.arange(0, width, 2, dtype=torch.float32, device=positions.device)
    rates = torch.exp(columns * (-math.log(1e4) / width))
    angles = positions[:, None] * rates
    return torch.stack([angles.sin(), angles.cos()], dim=2).flatten(1)[:, :width]


def with_positions(states: Tensor, positions: Tensor) -> Tensor:
    return states + sinusoids(positions, states.shape[1]).to(states.dtype)


@dataclass(frozen=True)
class Design:
    """The sizes and style of a transformer's sublayers.

    Attributes:
        hidden: Size of the feed-forward layers.
        post_norm: Normalise after each residual sum, as BERT does, not before each sublayer.
    """

    width: int
    heads: int
    hidden: int
    dropout: float
    post_norm: bool = False
    activation: type[nn.Module] = nn.ReLU
    norm_epsilon: float = 1e-5

    def norm(self) -> nn.LayerNorm:
        return nn.LayerNorm(self.width, eps=self.norm_epsilon)

    def attention(self) -> "Residual":
        return Residual(Attention(self.width, self.heads), self)

    def feed_forward(self) -> "Residual":
        widen, narrow = nn.Linear(self.width, self.hidden), nn.Linear(self.hidden, self.width)
        return Residual(nn.Sequential(widen, self.activation(), narrow), self)


class Residual(nn.Module):
    """A sublayer with its norm, dropout and skip connection."""

    def __init__(self, inner: nn.Module, design: Design) -> None:
        super().__init__()
        self.inner: Any = inner
        self.norm, self.post_norm = design.norm(), design.post_norm
        self.dropout = nn.Dropout(design.dropout)

    def forward(self, states: Tensor, *arguments: Any) -> Tensor:
        inputs = states if self.post_norm else self.norm(states)
        states = states + self.dropout(self.inner(inputs, *arguments))
        output: Tensor = self.norm(states) if self.post_norm else states
        return output


class Block(nn.Module):
    """Self-attention, attention to each memory in turn, then a feed-forward layer."""

    def __init__(self, design: Design, memories: int) -> None:
        super().__init__()
        self.attentions = nn.ModuleList(design.attention() for _ in range(1 + memories))
        self.feed_forward = design.feed_forward()

    def forward(self, states: Tensor, rows: Rows, *sources: Ragged | Nodes | Rows) -> Tensor:
        for attention, source in zip(self.attentions, sources, strict=True):
            states = attention(states, rows, source)
        output: Tensor = self.feed_forward(states)
        return output


class Stack(nn.Module):
    """Blocks, and a final norm if they are pre-norm."""

    def __init__(self, layers: int, design: Design, memories: int = 0) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(Block(design, memories) for _ in range(layers))
        self.norm = nn.Identity() if design.post_norm else design.norm()

    def forward(self, states: Tensor, rows: Rows, own: Nodes | Rows, *memories: Ragged) -> Tensor:
        """(N, D) -> (N, D). `rows` gives their contexts, and `own` what self-attention sees."""
        for block in self.blocks:
            states = block(states, rows, own, *memories)
        output: Tensor = self.norm(states)
        return output

    def encode(self, inputs: Ragged, *memories: Ragged) -> Ragged:
        """Each row sees all rows of its context."""
        return inputs.with_values(self(inputs.values, inputs.rows, inputs.rows, *memories))

    def decode(self, states: Tensor, nodes: Nodes, *memories: Ragged) -> Tensor:
        """Each node sees its ancestors."""
        output: Tensor = self(states, nodes.rows, nodes, *memories)
        return output

    def start_as_identity(self, copy_from: int | None = None) -> None:
        """Initialise each sublayer to add nothing, and attention `copy_from` to add what it reads.

        With tied embeddings, a decoder that copies favours the words of its context from the
        first step. A small model takes many epochs to find that by itself.
        """
        for block in self.blocks:
            assert isinstance(block, Block)
            nn.init.zeros_(block.feed_forward.inner[-1].weight)
            for index, attention in enumerate(block.attentions):
                assert isinstance(attention, Residual)
                if index == copy_from:
                    attention.inner.start_as_copy()
                else:
                    nn.init.zeros_(attention.inner.out.weight)
