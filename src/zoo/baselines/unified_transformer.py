"""Unified Transformer: the text encoder reads the video, and the decoder reads both.

Paper: Ma et al., "LiveBot", AAAI 2019, https://arxiv.org/abs/1809.04938. Sizes that it
leaves open come from the authors' code.
Departure: frames of another width than the model's are projected to it.
"""

from collections.abc import Sequence
from typing import Any

from torch import Tensor, nn

from zoo.data.batch import TEXT_INPUTS, Context
from zoo.generative import GenerativeModel
from zoo.model import Stage
from zoo.nn.ragged import Ragged
from zoo.nn.transformer import Design, Stack, with_positions
from zoo.nn.tree import Nodes
from zoo.nn.words import Words
from zoo.signals import SignalLayer


class UnifiedTransformer(GenerativeModel[tuple[Ragged, Ragged]]):
    """The Unified Transformer of LiveBot (Ma et al. 2019).

    Args:
        width: Size of embeddings and states.
        layers: Blocks in each of the three stacks.
        heads: Attention heads.
        hidden: Size of the feed-forward layers.
        dropout: On embeddings and sublayers.
        max_context_tokens: The context's text is cut here.
        quick_start: For short training: tie the embeddings to the output layer, and start out
            favouring the words of the context. The paper does neither.
    """

    reads = (*TEXT_INPUTS, "frames")
    stages = (Stage("train", max_epochs=50),)

    def __init__(
        self,
        width: int = 512,
        layers: int = 6,
        heads: int = 8,
        hidden: int = 2048,
        dropout: float = 0.1,
        max_context_tokens: int = 100,
        quick_start: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.layers, self.design = layers, Design(width, heads, hidden, dropout)
        self.max_context_tokens, self.quick_start = max_context_tokens, quick_start
        self.dropout = nn.Dropout(dropout)

    def build(self) -> None:
        self.frames = SignalLayer(self.features, "frames", self.design.width)
        self.words = Words(len(self.tokenizer), self.design.width, tied=self.quick_start)
        self.video_encoder = Stack(self.layers, self.design)
        self.text_encoder = Stack(self.layers, self.design, memories=1)
        self.decoder = Stack(self.layers, self.design, memories=2)
        self.head = self.words.output_layer()
        if self.quick_start:
            self.text_encoder.start_as_identity()
            self.decoder.start_as_identity(copy_from=2)

    def encode(self, contexts: Sequence[Context]) -> tuple[Ragged, Ragged]:
        video = self.video_encoder.encode(self.frames(contexts))
        ids = self.tokenizer.encode_joined([c.texts() for c in contexts], self.max_context_tokens)
        tokens = Ragged.of_tokens(ids, self.device)
        words = tokens.with_values(self.embed(tokens.values, tokens.rows.positions))
        return video, self.text_encoder.encode(words, video)

    def decode(self, memory: tuple[Ragged, Ragged], nodes: Nodes) -> Tensor:
        return self.decoder.decode(self.embed(nodes.tokens, nodes.positions), nodes, *memory)

    def embed(self, tokens: Tensor, positions: Tensor) -> Tensor:
        embedded: Tensor = self.dropout(with_positions(self.words(tokens), positions))
        return embedded
