"""Multimodal Matching Transformer: a candidate and the clip's streams attend to each other.

Paper: Duan et al. 2020, https://arxiv.org/abs/2002.02649. No code was released.
Reconstruction: post-norm sublayers; each stream has its own weights; gates are a softmax over
the streams that are present; negatives are other clips' comments of the same batch.
Addition: it generates by retrieving training comments and ranking them.
"""

from collections.abc import Sequence
from typing import Any, Literal, get_args

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cosine_similarity

from zoo.data.batch import TEXT_INPUTS, Batch, Context, Input
from zoo.data.datamodule import CommentData
from zoo.data.overlap import CommentPool
from zoo.errors import UserError
from zoo.metrics.rules import OWN_SCORE
from zoo.model import CommentModel, Loss, Stage
from zoo.nn.attention import Attention
from zoo.nn.ragged import Indices, Ragged, Rows, budget, to_device
from zoo.nn.transformer import Design, Residual, with_positions
from zoo.signals import SignalLayer

Modality = Literal["text", "frames", "audio"]
INPUTS: dict[Modality, tuple[Input, ...]] = {
    "text": TEXT_INPUTS,
    "frames": ("frames",),
    "audio": ("audio",),
}
PAIRS_PER_PASS = 64  # bounds memory when ranking


class AudioSlices(nn.Module):
    """(S, steps, mels) seconds of log-mel audio -> (S, D), a GRU's last state for each."""

    def __init__(self, mels: int, width: int) -> None:
        super().__init__()
        self.gru = nn.GRU(mels, width, batch_first=True)

    def forward(self, seconds: Tensor) -> Tensor:
        last: Tensor = self.gru(seconds)[1][0]
        return last


class Gate(nn.Module):
    """Merges K vectors, feature by feature, with weights computed from all of them."""

    def __init__(self, count: int, width: int) -> None:
        super().__init__()
        self.weights = nn.Sequential(
            nn.Linear(count * width, width), nn.ReLU(), nn.Linear(width, count * width)
        )

    def forward(self, vectors: Sequence[Tensor], present: Tensor) -> Tensor:
        """K × (N, D) and (N, K) bool -> (N, D); zeros where none is present."""
        stacked = torch.stack(list(vectors), dim=1) * present[:, :, None]
        logits: Tensor = self.weights(stacked.flatten(1)).view(stacked.shape)
        return (logits.masked_fill(~present[:, :, None], -1e4).softmax(dim=1) * stacked).sum(dim=1)


def presence(streams: Sequence[Ragged], rows: Rows) -> Tensor:
    """(N, K) whether the pair behind each row has anything in each stream."""
    found = np.stack([stream.rows.counts[rows.owners] > 0 for stream in streams], axis=1)
    return to_device(found, rows.device)


class GatedCrossAttention(nn.Module):
    def __init__(self, design: Design, others: int) -> None:
        super().__init__()
        self.attentions = nn.ModuleList(
            Attention(design.width, design.heads) for _ in range(others)
        )
        self.gate = Gate(others, design.width)

    def forward(self, states: Tensor, rows: Rows, others: Sequence[Ragged]) -> Tensor:
        read = [
            layer(states, rows, other) for layer, other in zip(self.attentions, others, strict=True)
        ]
        merged: Tensor = self.gate(read, presence(others, rows))
        return merged


class MatchingLayer(nn.Module):
    """One stream's share of a matching block."""

    def __init__(self, design: Design, others: int) -> None:
        super().__init__()
        self.own, self.first = design.attention(), design.feed_forward()
        self.cross = Residual(GatedCrossAttention(design, others), design)
        self.second = design.feed_forward()

    def alone(self, stream: Ragged) -> Ragged:
        return stream.map(self.own, stream.rows, stream.rows).map(self.first)

    def together(self, stream: Ragged, others: Sequence[Ragged]) -> Ragged:
        return stream.map(self.cross, stream.rows, others).map(self.second)


class WeightedPooling(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.weights = nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, 1))

    def forward(self, stream: Ragged) -> Tensor:
        rows = stream.rows
        logits = rows.grid(self.weights(stream.values)).transpose(1, 2)  # (B, 1, W)
        shares = logits.masked_fill(~rows.visible[:, 0], -torch.inf).softmax(dim=2)
        return (shares @ rows.grid(stream.values))[:, 0]


class MatchingTransformer(CommentModel):
    """The Multimodal Matching Transformer (Duan et al. 2020).

    Args:
        modalities: The context streams, any of text, frames and audio. Default: all.
        width: Size of embeddings and states.
        layers: Matching blocks.
        heads: Attention heads.
        hidden: Size of the feed-forward layers.
        dropout: On embeddings and sublayers.
        margin: By how much a human comment should outscore a negative.
        max_context_tokens: The context's text is cut here.
        max_comment_tokens: A candidate is cut here.
        pool_size: How many training comments the checkpoint keeps to generate from.
        learning_rate: Of Adam; halved whenever the dev accuracy drops.
    """

    reads = (*TEXT_INPUTS, "frames", "audio")
    stages = (Stage("train", max_epochs=50, monitor="val/accuracy", mode="max", patience=5),)

    def __init__(
        self,
        modalities: list[Modality] | None = None,
        width: int = 512,
        layers: int = 6,
        heads: int = 8,
        hidden: int = 2048,
        dropout: float = 0.2,
        margin: float = 0.1,
        max_context_tokens: int = 100,
        max_comment_tokens: int = 64,
        pool_size: int = 50_000,
        learning_rate: float = 9e-5,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate=learning_rate, **kwargs)
        self.modalities = [m for m in get_args(Modality) if modalities is None or m in modalities]
        if not self.modalities:
            raise UserError("modalities needs at least one of text, frames and audio.")
        self.reads = tuple(name for modality in self.modalities for name in INPUTS[modality])
        self.layers, self.design = layers, Design(width, heads, hidden, dropout, post_norm=True)
        self.margin, self.pool_size = margin, pool_size
        self.max_context_tokens, self.max_comment_tokens = max_context_tokens, max_comment_tokens
        self.dropout = nn.Dropout(dropout)
        self.pool = CommentPool([])
        self.halvings, self.last_accuracy = 0, 0.0

    def adapt(self, data: CommentData) -> None:
        self.pool = CommentPool.of(data.store.split_texts("train"), self.pool_size)
        super().adapt(data)

    def build(self) -> None:
        width = self.design.width
        # A signal that training lacks gets no stream, unless there would be none at all.
        self.streams = [m for m in self.modalities if m == "text" or m in self.features]
        self.streams = self.streams or self.modalities[:1]
        count = len(self.streams)
        self.words = nn.Embedding(len(self.tokenizer), width)
        self.frames = SignalLayer(self.features, "frames", width)
        self.audio = SignalLayer(self.features, "audio", width, lambda s: AudioSlices(s[-1], width))
        self.blocks: Any = nn.ModuleList(
            nn.ModuleList(MatchingLayer(self.design, count) for _ in range(1 + count))
            for _ in range(self.layers)
        )
        self.poolers = nn.ModuleList(WeightedPooling(width) for _ in range(1 + count))
        self.gate = Gate(count, width)

    def embed(self, vectors: Ragged) -> Ragged:
        return vectors.map(with_positions, vectors.rows.positions).map(self.dropout)

    def encode(self, contexts: Sequence[Context]) -> list[Ragged]:
        """The context streams, as far as they go before they first see a candidate."""
        streams = []
        for modality, layer in zip(self.streams, self.blocks[0][1:], strict=True):
            if modality == "text":
                texts = [context.texts() for context in contexts]
                ids = self.tokenizer.encode_joined(texts, self.max_context_tokens)
                vectors = Ragged.of_tokens(ids, self.device).map(self.words)
            else:
                vectors = (self.frames if modality == "frames" else self.audio)(contexts)
            streams.append(layer.alone(self.embed(vectors)))
        return streams

    def match(self, memory: Sequence[Ragged], owners: Indices, texts: Sequence[str]) -> Tensor:
        """(P,) the cosine between each text and its context."""
        ids = self.tokenizer.encode_comments(texts, self.max_comment_tokens)
        candidates = self.embed(Ragged.of_tokens(ids, self.device).map(self.words))
        streams = [self.blocks[0][0].alone(candidates), *(part.take(owners) for part in memory)]
        for depth, block in enumerate(self.blocks):
            if depth:
                streams = [layer.alone(s) for layer, s in zip(block, streams, strict=True)]
            streams = [
                layer.together(streams[own], streams[:own] + streams[own + 1 :])
                for own, layer in enumerate(block)
            ]
        candidate, *clip = (pool(s) for pool, s in zip(self.poolers, streams, strict=True))
        pairs = Rows.one_each(len(texts), self.device)
        merged = self.gate(clip, presence(streams[1:], pairs))
        return cosine_similarity(candidate.float(), merged.float())

    @torch.no_grad()
    def score(self, batch: Batch) -> dict[str, Tensor]:
        memory, owners, texts = self.encode(batch.contexts), batch.owners, batch.texts
        size = budget(PAIRS_PER_PASS, self.device)
        passes = (slice(start, start + size) for start in range(0, len(texts), size))
        return {OWN_SCORE: torch.cat([self.match(memory, owners[p], texts[p]) for p in passes])}

    def negatives(self, batch: Batch) -> list[str]:
        """For each comment, one that differs from all that its moment has in this batch.

        The batch is that of all devices, so their number changes no negative.
        """
        draws = self.draws(batch)
        mine = list(zip(batch.moments or range(len(batch.comments)), batch.comments, strict=True))
        shares = self.from_all_devices([] if batch.filler else mine)
        groups = [group for share in shares for group in share]
        drawn, everything = [], sorted(text for _, texts in groups for text in texts)
        for (moment, texts), rng in zip(mine, draws, strict=True):
            own = {text for other, group in groups if other == moment for text in group}
            others = [t for t in everything if t not in own]
            others = others or [t for t in self.pool.texts if t not in own] or [""]
            drawn += [others[row] for row in rng.integers(len(others), size=len(texts))]
        return drawn

    def loss(self, batch: Batch) -> dict[str, Loss]:
        texts = batch.texts + self.negatives(batch)
        scores = self.match(self.encode(batch.contexts), np.tile(batch.owners, 2), texts)
        human, negative = scores.chunk(2)
        return {
            "margin": Loss((self.margin - human + negative).relu().sum(), len(human)),
            "accuracy": Loss((human > negative).float().sum(), len(human), weight=0.0),
        }

    def generate(self, contexts: Sequence[Context]) -> list[list[str]]:
        queries = (" ".join(c.texts()) if "text" in self.streams else "" for c in contexts)
        offered = [self.pool.suggest(query, self.decoding.n) for query in queries]
        scores = self.score(Batch(contexts, offered))[OWN_SCORE].split(list(map(len, offered)))
        return [
            [
                texts[row]
                for row in values.argsort(descending=True, stable=True)[: self.decoding.n].tolist()
            ]
            for texts, values in zip(offered, scores, strict=True)
        ]

    def rate(self, step: int) -> float:
        return float(super().rate(step) * 0.5**self.halvings)

    def on_train_start(self) -> None:
        super().on_train_start()
        if self.global_step == 0:
            self.halvings, self.last_accuracy = 0, 0.0

    def validated(self, means: dict[str, float]) -> None:
        self.halvings += means["accuracy"] < self.last_accuracy
        self.last_accuracy = means["accuracy"]

    def get_extra_state(self) -> dict[str, Any]:
        return {"pool": self.pool.texts, "halvings": self.halvings, "accuracy": self.last_accuracy}

    def set_extra_state(self, state: dict[str, Any]) -> None:
        self.pool = CommentPool(state["pool"])
        self.halvings, self.last_accuracy = state["halvings"], state["accuracy"]
