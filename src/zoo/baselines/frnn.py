"""Fusional RNN: comments attend to the video, and the decoder attends to both.

Paper: Ma et al., "LiveBot", AAAI 2019, https://arxiv.org/abs/1809.04938. No code was released.
Reconstruction: one-way LSTMs of one layer; the bilinear attention that the authors' repository
keeps unused; a linear layer merges the decoder's two attention results.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from zoo.data.batch import TEXT_INPUTS, Context
from zoo.generative import GenerativeModel
from zoo.model import Stage
from zoo.nn.attention import dot_attention
from zoo.nn.ragged import Ragged, Rows
from zoo.nn.recurrent import Lstm, TreeLstm
from zoo.nn.tree import Nodes
from zoo.nn.words import Words
from zoo.signals import SignalLayer


class BilinearAttention(nn.Module):
    """tanh(W' [c; q]), where c weighs the memory m by softmax(m · W q)."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.query = nn.Linear(width, width)
        self.merge = nn.Linear(2 * width, width)

    def forward(self, states: Tensor, rows: Rows, memory: Ragged) -> Tensor:
        read = dot_attention(self.query(states), rows, memory)
        return torch.tanh(self.merge(torch.cat([read, states], dim=1)))


class FusionalRNN(GenerativeModel[tuple[Ragged, Ragged]]):
    """The Fusional RNN of LiveBot (Ma et al. 2019).

    Args:
        width: Size of embeddings and states.
        max_text_tokens: Each comment, title or transcript of the context is cut here.
        quick_start: For short training: tie the embeddings to the output layer. The paper
            does not.
    """

    reads = (*TEXT_INPUTS, "frames")
    stages = (Stage("train", max_epochs=50),)

    def __init__(
        self, width: int = 512, max_text_tokens: int = 20, quick_start: bool = False, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.width, self.max_text_tokens, self.quick_start = width, max_text_tokens, quick_start

    def build(self) -> None:
        width = self.width
        self.frames = SignalLayer(self.features, "frames", width)
        self.words = Words(len(self.tokenizer), width, tied=self.quick_start)
        self.video_encoder, self.word_encoder, self.comment_encoder = (
            Lstm(width, width) for _ in range(3)
        )
        self.fuse, self.to_video, self.to_comments = (BilinearAttention(width) for _ in range(3))
        self.decoder = TreeLstm(width, width)
        self.merge = nn.Linear(2 * width, width)
        self.head = self.words.output_layer()

    def encode(self, contexts: Sequence[Context]) -> tuple[Ragged, Ragged]:
        video = self.video_encoder(self.frames(contexts))
        groups = [context.texts() for context in contexts]
        ids = self.tokenizer.encode(
            [text for texts in groups for text in texts], self.max_text_tokens
        )
        words = Ragged.of_tokens(ids, self.device).map(self.words)
        rows = Rows.of_sizes(list(map(len, groups)), self.device)
        comments = self.comment_encoder(Ragged(self.word_encoder(words).last(), rows))
        return video, comments.map(self.fuse, rows, video)

    def decode(self, memory: tuple[Ragged, Ragged], nodes: Nodes) -> Tensor:
        video, comments = memory
        states = self.decoder(self.words(nodes.tokens), nodes)
        read = (
            self.to_video(states, nodes.rows, video),
            self.to_comments(states, nodes.rows, comments),
        )
        merged: Tensor = self.merge(torch.cat(read, dim=1))
        return merged
