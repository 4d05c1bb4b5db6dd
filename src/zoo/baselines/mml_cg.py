"""MML-CG: comment generation, trained together with telling earlier seconds from later ones.

Paper: Wang et al., "VideoIC", ACM MM 2020; built from https://github.com/AIM3-RUC/VideoIC.
Departures: seconds without comments are left out, not filled with unknown words; a video's
own text (title, transcript) is one more "second", outside the temporal task.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from zoo.data.batch import TEXT_INPUTS, Batch, Context
from zoo.generative import GenerativeModel
from zoo.model import Loss, Stage
from zoo.nn.attention import dot_attention
from zoo.nn.ragged import Indices, Ragged, Rows, to_device
from zoo.nn.recurrent import Lstm
from zoo.nn.transformer import Design, Stack
from zoo.nn.tree import Nodes
from zoo.nn.words import Words
from zoo.signals import SignalLayer


class Memory(NamedTuple):
    vectors: Ragged  # each second's summary, then the global and local video vectors
    seconds: Ragged  # (S, D) the summaries
    offsets: Indices  # (S,) their seconds from the clip
    local: Tensor  # (B, D)


class MMLCG(GenerativeModel[Memory]):
    """The multimodal multitask model of VideoIC (Wang et al. 2020).

    Args:
        width: Size of embeddings and states.
        layers: Decoder blocks. The authors use 6 on VideoIC and 1 on Livebot.
        lstm_layers: Depth of the frame and comment LSTMs.
        heads: Attention heads.
        hidden: Size of the feed-forward layers.
        frame_width: Width of the local video encoder. Default: that of the frame features.
        dropout: On attention and feed-forward sublayers.
        max_text_tokens: Each comment, title or transcript of the context is cut here.
        temporal_weight: Share of the temporal task in the loss.
        quick_start: For short training: tie the embeddings to the output layer, and start out
            favouring the words of the context. The paper does neither.
        learning_rate: Of Adam.
        weight_decay: An L2 penalty.
    """

    reads = (*TEXT_INPUTS, "frames")
    stages = (Stage("train", max_epochs=100, batch_size=32, patience=20),)
    decoupled_decay = False

    def __init__(
        self,
        width: int = 512,
        layers: int = 6,
        lstm_layers: int = 2,
        heads: int = 8,
        hidden: int = 512,
        frame_width: int | None = None,
        dropout: float = 0.2,
        max_text_tokens: int = 20,
        temporal_weight: float = 0.3,
        quick_start: bool = False,
        learning_rate: float = 1e-3,
        weight_decay: float = 1e-3,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate=learning_rate, weight_decay=weight_decay, **kwargs)
        self.design = Design(width, heads, hidden, dropout)
        self.layers, self.lstm_layers, self.frame_width = layers, lstm_layers, frame_width
        self.max_text_tokens, self.temporal_weight = max_text_tokens, temporal_weight
        self.quick_start = quick_start

    def build(self) -> None:
        width = self.design.width
        sizes = (features.shape[-1] for features in self.features.get("frames", ()))
        visual = replace(self.design, width=self.frame_width or next(sizes, width))
        self.frames = SignalLayer(self.features, "frames", visual.width)
        self.global_encoder = Lstm(visual.width, width, self.lstm_layers)
        self.local_attention, self.local_feed_forward = visual.attention(), visual.feed_forward()
        self.local_output = nn.Sequential(nn.Linear(visual.width, width), nn.LayerNorm(width))
        self.words = Words(len(self.tokenizer), width, tied=self.quick_start)
        self.comment_encoder = Lstm(width, width, self.lstm_layers)
        self.temporal_head = nn.Linear(2 * width, 2)
        self.decoder = Stack(self.layers, self.design, memories=1)
        self.head = self.words.output_layer()
        if self.quick_start:
            self.comment_encoder.start_as_sum()
            self.decoder.start_as_identity(copy_from=1)

    def encode(self, contexts: Sequence[Context]) -> Memory:
        each = Rows.one_each(len(contexts), self.device)
        frames = self.frames(contexts)
        whole = self.global_encoder(frames).last()  # (B, D)
        centre = frames.pick(-np.abs(self.frames.offsets(contexts)))
        local = self.local_output(
            self.local_feed_forward(self.local_attention(centre, each, frames))
        )

        by_second = [context.texts_by_second() for context in contexts]
        groups = [texts for seconds in by_second for texts in seconds.values()]
        ids = self.tokenizer.encode(
            [text for texts in groups for text in texts], self.max_text_tokens
        )
        words = Ragged.of_tokens(ids, self.device).map(self.words)
        comments = Ragged(
            self.comment_encoder(words).last(), Rows.of_sizes(list(map(len, groups)), self.device)
        )
        rows = Rows.of_sizes(list(map(len, by_second)), self.device)
        each_second = Rows.one_each(len(groups), self.device)
        seconds = Ragged(dot_attention(rows.spread(whole), each_second, comments), rows)

        offsets = np.array([offset for found in by_second for offset in found], dtype=np.int64)
        vectors = Ragged.join(seconds, Ragged(whole, each), Ragged(local, each))
        return Memory(vectors, seconds, offsets, local)

    def decode(self, memory: Memory, nodes: Nodes) -> Tensor:
        return self.decoder.decode(self.words(nodes.tokens), nodes, memory.vectors)  # no positions

    def loss(self, batch: Batch) -> dict[str, Loss]:
        memory = self.encode(batch.contexts)
        rows = memory.seconds.rows
        logits = self.temporal_head(
            torch.cat([memory.seconds.values, rows.spread(memory.local)], 1)
        )
        earlier = to_device((memory.offsets < 0).astype(np.int64), self.device)
        # A context counts once for each of its comments, as it would without grouping.
        counts = np.array(list(map(len, batch.comments)))[rows.owners] * (memory.offsets != 0)
        temporal = cross_entropy(logits, earlier, reduction="none") * to_device(counts, self.device)
        return {
            "tokens": self.likelihood(batch, memory).loss(1 - self.temporal_weight),
            "temporal": Loss(temporal.sum(), int(counts.sum()), self.temporal_weight),
        }
