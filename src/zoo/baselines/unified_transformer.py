"""Unified Transformer: the text encoder reads the video, and the decoder reads both.

Paper: Ma et al., "LiveBot", AAAI 2019, https://arxiv.org/abs/1809.04938. Sizes that it
leaves open come from the authors' code.

Departures: byte pairs instead of jieba words; no padding, which the authors' code attends
to; no dropout on attention weights; frames of another width are projected; a title,
description or transcript follows the nearby comments.
"""

from collections.abc import Sequence
from typing import Any

from torch import Tensor, nn

from zoo.data.batch import Context
from zoo.generative import GenerativeModel
from zoo.model import Stage
from zoo.nn.ragged import Ragged
from zoo.nn.transformer import Stack, sinusoids
from zoo.nn.tree import Nodes


class UnifiedTransformer(GenerativeModel[tuple[Ragged, Ragged]]):
    """The Unified Transformer of LiveBot (Ma et al. 2019).

    Args:
        width: Size of embeddings and states.
        layers: Blocks in each of the three stacks.
        heads: Attention heads.
        hidden: Size of the feed-forward layers.
        dropout: On embeddings and sublayers.
        max_context_tokens: The context's text is cut here.
        tie_embeddings: Share the output layer with the embeddings. The paper does not.
    """

    reads = ("nearby", "frames", "title", "description", "transcript")
    stages = (Stage("train", max_epochs=50),)

    def __init__(
        self,
        width: int = 512,
        layers: int = 6,
        heads: int = 8,
        hidden: int = 2048,
        dropout: float = 0.1,
        max_context_tokens: int = 100,
        tie_embeddings: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.width, self.sizes = width, (layers, width, heads, hidden, dropout)
        self.max_context_tokens, self.tie_embeddings = max_context_tokens, tie_embeddings
        self.dropout = nn.Dropout(dropout)

    def build(self) -> None:
        frames = self.features.get("frames")
        size = frames.shape[0] if frames else 1
        self.project = nn.Identity() if size == self.width else nn.Linear(size, self.width)
        self.words = nn.Embedding(len(self.tokenizer), self.width)
        self.video_encoder = Stack(*self.sizes)
        self.text_encoder = Stack(*self.sizes, memories=1)
        self.decoder = Stack(*self.sizes, memories=2)
        self.head = nn.Linear(self.width, len(self.tokenizer))
        self.scale = self.width**0.5 if self.tie_embeddings else 1.0
        if self.tie_embeddings:
            self.head.weight = self.words.weight
            nn.init.normal_(self.words.weight, std=0.5 / self.scale)

    def encode(self, contexts: Sequence[Context]) -> tuple[Ragged, Ragged]:
        frames = self.signal(contexts, "frames")
        video = self.video_encoder.encode(frames.with_values(self.project(frames.values)))
        ids = self.tokenizer.encode_joined([c.texts() for c in contexts], self.max_context_tokens)
        tokens = Ragged.of_tokens(ids, self.device)
        words = tokens.with_values(self.embed(tokens.values, tokens.rows.positions))
        return video, self.text_encoder.encode(words, video)

    def decode(self, memory: tuple[Ragged, Ragged], nodes: Nodes) -> Tensor:
        states: Tensor = self.decoder(self.embed(nodes.tokens, nodes.positions), nodes, *memory)
        return states

    def embed(self, tokens: Tensor, positions: Tensor) -> Tensor:
        words = self.words(tokens) * self.scale
        embedded: Tensor = self.dropout(words + sinusoids(positions, self.width).to(words.dtype))
        return embedded
