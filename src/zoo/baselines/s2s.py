"""S2S-IC: an LSTM for the frames, one for the comments, and an LSTM decoder without attention.

Paper: Ma et al., "LiveBot", AAAI 2019, https://arxiv.org/abs/1809.04938. No code was released.
Reconstruction: one layer each; the two final states, concatenated, set the decoder's initial
state and join its input at every step; the text is read backwards, so the closest comments
come last.
"""

from collections.abc import Sequence
from typing import Any, Literal

import torch
from torch import Tensor, nn

from zoo.data.batch import TEXT_INPUTS, Context
from zoo.generative import GenerativeModel
from zoo.model import Stage
from zoo.nn.ragged import Ragged
from zoo.nn.recurrent import Lstm, TreeLstm
from zoo.nn.tree import Nodes
from zoo.nn.words import Words
from zoo.signals import SignalLayer


class S2S(GenerativeModel[Tensor]):
    """The sequence-to-sequence baselines of LiveBot (Ma et al. 2019).

    Args:
        variant: Read images and comments (ic), only images (i) or only comments (c).
        width: Size of embeddings and states.
        max_context_tokens: The context's text is cut here.
        quick_start: For short training: tie the embeddings to the output layer, and start out
            favouring the words of the context. The paper does neither.
    """

    reads = (*TEXT_INPUTS, "frames")
    stages = (Stage("train", max_epochs=50),)

    def __init__(
        self,
        variant: Literal["ic", "i", "c"] = "ic",
        width: int = 512,
        max_context_tokens: int = 100,
        quick_start: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.variant, self.width = variant, width
        self.max_context_tokens, self.quick_start = max_context_tokens, quick_start
        if variant != "ic":
            self.reads = ("frames",) if variant == "i" else TEXT_INPUTS

    def build(self) -> None:
        width, summary = self.width, len(self.variant) * self.width
        self.words = Words(len(self.tokenizer), width, tied=self.quick_start)
        if "i" in self.variant:
            self.frames = SignalLayer(self.features, "frames", width)
            self.video_encoder = Lstm(width, width)
        if "c" in self.variant:
            self.text_encoder = Lstm(width, width)
        self.initial = nn.Linear(summary, 2 * width)
        self.decoder = TreeLstm(width + summary, width)
        self.head = self.words.output_layer()
        if self.quick_start and "c" in self.variant:
            self.text_encoder.start_as_sum()
            nn.init.eye_(self.decoder.cell.weight_ih.detach().chunk(4)[2][:, -width:])

    def encode(self, contexts: Sequence[Context]) -> Tensor:
        finals = []
        if "i" in self.variant:
            finals.append(self.video_encoder(self.frames(contexts)).last())
        if "c" in self.variant:
            texts = [context.texts() for context in contexts]
            ids = self.tokenizer.encode_joined(texts, self.max_context_tokens)
            tokens = Ragged.of_tokens([tokens[::-1] for tokens in ids], self.device)
            finals.append(self.text_encoder(tokens.map(self.words)).last())
        return torch.cat(finals, dim=1)  # (B, D) for each encoder

    def decode(self, memory: Tensor, nodes: Nodes) -> Tensor:
        inputs = torch.cat([self.words(nodes.tokens), nodes.rows.spread(memory)], dim=1)
        states: Tensor = self.decoder(inputs, nodes, self.initial(memory))
        return states
