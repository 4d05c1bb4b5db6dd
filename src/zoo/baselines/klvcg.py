"""KLVCG: visual, comment and knowledge encoders, a cross encoder, and masked pre-training.

Paper: Chen et al. 2023, https://arxiv.org/abs/2304.14657; built from
https://github.com/AIM3-RUC/MovieLC.
Departures: facts are kept in fine-tuning by default; seconds without comments are left out;
a video's own text (title, transcript) takes the free slot of the clip's own second; Adam
corrects its bias.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor, nn

from zoo.data.batch import TEXT_INPUTS, Batch, Context
from zoo.generative import GenerativeModel
from zoo.model import Loss, Schedule, Stage
from zoo.nn.likelihood import token_log_probs
from zoo.nn.ragged import Indices, Ragged, Rows, to_device
from zoo.nn.tokenizer import MASK, SPECIAL_TOKENS
from zoo.nn.transformer import Design, Stack
from zoo.nn.tree import Nodes
from zoo.signals import SignalLayer, normalised_linear

PRETRAIN = Stage("pretrain", max_epochs=100, batch_size=128, gradient_clip=1.0)
FINETUNE = Stage("finetune", max_epochs=100, batch_size=128, gradient_clip=1.0)
REACH = 5  # seconds with a position of their own, on each side
PERIODS = 5
POSITIONS = 512


def period(progress: float | None) -> int:
    """The fifth of the video that holds the clip, upper bounds included; PERIODS for all of it."""
    return PERIODS if progress is None else sum(progress > n / PERIODS for n in range(1, PERIODS))


def mask_words(
    tokens: Indices, share: float, vocabulary: int, rng: np.random.Generator
) -> tuple[Indices, NDArray[np.bool_]]:
    """Choose `share` of the tokens; mask 80% of those, replace 10% and keep 10%."""
    luck = rng.random(len(tokens)) / share
    others = rng.integers(len(SPECIAL_TOKENS), vocabulary, len(tokens))
    return np.where(luck < 0.8, MASK, np.where(luck < 0.9, others, tokens)), luck < 1


class Embeddings(nn.Module):
    """Learnt positions added to vectors, then a norm and dropout."""

    def __init__(self, positions: int, design: Design) -> None:
        super().__init__()
        self.positions = nn.Embedding(positions, design.width)
        self.finish = nn.Sequential(design.norm(), nn.Dropout(design.dropout))

    def forward(self, vectors: Tensor, positions: Tensor) -> Tensor:
        places = self.positions(positions.clamp(0, self.positions.num_embeddings - 1))
        embedded: Tensor = self.finish(vectors + places)
        return embedded


class KLVCG(GenerativeModel[Ragged]):
    """Knowledge-enhanced live video comment generation (Chen et al. 2023).

    Args:
        width: Size of embeddings and states.
        encoder_layers: Blocks in the visual, word, context and cross encoders.
        decoder_layers: Blocks in the decoder.
        heads: Attention heads; the cross encoder and the decoder have twice as many.
        hidden: Size of the feed-forward layers.
        dropout: On embeddings and sublayers.
        max_second_tokens: The comments of one second, retrieved ones included, are cut here.
        max_fact_tokens: The facts are cut here.
        mask_share: Share of a comment's tokens to predict in pre-training.
        facts_after_pretraining: The paper drops facts after pre-training, as noise.
        quick_start: For short training: start out favouring the words of the context and the
            facts. The paper does not.
        learning_rate: Of AdamW. The authors' nominal 1e-4 is halved by their schedule.
        weight_decay: Decoupled, on matrices only.
        schedule: After warm-up, keep the rate or lower it to 0 over the stage's budget.
    """

    reads = (*TEXT_INPUTS, "frames", "knowledge", "retrieved")
    stages = (PRETRAIN, FINETUNE)
    adam_epsilon = 1e-6
    head: nn.Sequential

    def __init__(
        self,
        width: int = 384,
        encoder_layers: int = 2,
        decoder_layers: int = 1,
        heads: int = 6,
        hidden: int = 1536,
        dropout: float = 0.1,
        max_second_tokens: int = 100,
        max_fact_tokens: int = 80,
        mask_share: float = 0.3,
        facts_after_pretraining: bool = True,
        quick_start: bool = False,
        learning_rate: float = 5e-5,
        weight_decay: float = 0.01,
        schedule: Schedule = "linear",
        **kwargs: Any,
    ) -> None:
        super().__init__(
            learning_rate=learning_rate, weight_decay=weight_decay, schedule=schedule, **kwargs
        )
        self.design, self.fine_design = (
            Design(width, count, hidden, dropout, True, nn.GELU, 1e-12)
            for count in (heads, 2 * heads)
        )
        self.encoder_layers, self.decoder_layers = encoder_layers, decoder_layers
        self.max_second_tokens, self.max_fact_tokens = max_second_tokens, max_fact_tokens
        self.mask_share, self.facts_after_pretraining = mask_share, facts_after_pretraining
        self.quick_start = quick_start

    def build(self) -> None:
        design, width, vocabulary = self.design, self.design.width, len(self.tokenizer)
        self.frames = SignalLayer(self.features, "frames", width, normalised_linear(width))
        self.timeline = Embeddings(2 * REACH + 1, design)  # of frames and of seconds
        self.words, self.fact_words = (nn.Embedding(vocabulary, width) for _ in range(2))
        self.text, self.fact_text = (Embeddings(POSITIONS, design) for _ in range(2))
        self.visual_encoder, self.word_encoder, self.context_encoder = (
            Stack(self.encoder_layers, design) for _ in range(3)
        )
        self.pooler = nn.Sequential(nn.Linear(width, width), nn.Tanh())
        self.fact_attention, self.fact_query = design.attention(), design.attention()
        self.fact_feed_forward = design.feed_forward()
        self.periods = nn.Embedding(PERIODS + 1, width)
        self.types = Embeddings(4, design)
        self.cross_encoder = Stack(self.encoder_layers, self.fine_design)
        self.decoder = Stack(self.decoder_layers, self.fine_design, memories=1)
        output = nn.Linear(width, vocabulary)
        self.head = nn.Sequential(nn.Linear(width, width), nn.GELU(), design.norm(), output)
        for layer in self.modules():
            if isinstance(layer, nn.Linear | nn.Embedding):
                nn.init.normal_(layer.weight, std=0.02)
            if isinstance(layer, nn.Linear):
                nn.init.zeros_(layer.bias)
        output.weight = self.words.weight
        # A second without text is all zeros, where these norms' gradient would overflow.
        nn.init.normal_(
            self.word_encoder.get_parameter("blocks.0.attentions.0.inner.out.bias"), std=0.02
        )
        if self.quick_start:
            self.start_as_copy()

    def start_as_copy(self) -> None:
        """Open a path from the words of the context and the facts to the output layer."""
        nn.init.normal_(self.words.weight, std=self.design.width**-0.5)
        self.fact_words.load_state_dict(self.words.state_dict())
        for dense in (self.pooler[0], self.head[0]):
            nn.init.eye_(dense.get_parameter("weight"))
        self.fact_query.inner.start_as_copy()
        self.decoder.start_as_identity(copy_from=1)

    def encode(self, contexts: Sequence[Context]) -> Ragged:
        frames = self.frames(contexts)
        live = np.array([context.progress is not None for context in contexts])[frames.rows.owners]
        moments = np.where(live, self.frames.offsets(contexts).round() + REACH, frames.rows.slots)
        moments = to_device(moments.astype(np.int64), self.device)
        visual = self.visual_encoder.encode(frames.map(self.timeline, moments))

        by_second: list[dict[int, list[str]]] = [
            {0: []} | context.texts_by_second(retrieved=True) for context in contexts
        ]
        seconds = Ragged(
            self.read_seconds([texts for found in by_second for texts in found.values()]),
            Rows.of_sizes(list(map(len, by_second)), self.device),
        )
        offsets = to_device(np.array([t for found in by_second for t in found]), self.device)
        comments = self.context_encoder.encode(seconds.map(self.timeline, offsets + REACH))
        facts = self.read_facts(contexts)
        knowledge = seconds.map(self.fact_query, seconds.rows, facts).map(self.fact_feed_forward)

        mean = Ragged.join(visual, comments, knowledge).mean()
        parts = Ragged(mean, Rows.one_each(len(mean), self.device)), visual, comments, knowledge
        joined = Ragged.join(*parts)
        types = np.repeat(np.arange(len(parts)), [len(part.values) for part in parts])
        periods = to_device(np.array([period(c.progress) for c in contexts]), self.device)
        values = joined.values + joined.rows.spread(self.periods(periods))
        values = self.types(values, to_device(types, self.device))
        return self.cross_encoder.encode(joined.with_values(values))

    def read_seconds(self, groups: Sequence[Sequence[str]]) -> Tensor:
        """(S, D) each second's comments, summed up in a slot that starts as their mean."""
        ids = self.tokenizer.encode_joined(groups, self.max_second_tokens)
        words = Ragged.of_tokens(ids, self.device).map(self.words)
        words = words.map(self.text, words.rows.positions)
        slots = Ragged(words.mean(), Rows.one_each(len(groups), self.device))
        pooled: Tensor = self.pooler(
            self.word_encoder.encode(Ragged.join(slots, words)).values[: len(groups)]
        )
        return pooled

    def read_facts(self, contexts: Sequence[Context]) -> Ragged:
        wanted = self.stage == PRETRAIN or self.facts_after_pretraining
        groups = [context.knowledge if wanted else () for context in contexts]
        ids = self.tokenizer.encode_joined(groups, self.max_fact_tokens)
        words = Ragged.of_tokens(ids, self.device).map(self.fact_words)
        words = words.map(self.fact_text, words.rows.positions)
        return words.map(self.fact_attention, words.rows, words.rows)

    def decode(self, memory: Ragged, nodes: Nodes) -> Tensor:
        words = self.text(self.words(nodes.tokens), nodes.positions)
        return self.decoder.decode(words, nodes, memory)

    def loss(self, batch: Batch) -> dict[str, Loss]:
        if self.stage != PRETRAIN:
            return super().loss(batch)
        sequences = self.tokenizer.encode_comments(batch.texts, self.max_comment_tokens)
        comments = Rows.of_sizes(list(map(len, sequences)), self.device)
        targets = np.concatenate(sequences)
        contexts = Rows(batch.owners[comments.owners], len(batch.contexts), self.device)
        masked = (
            mask_words(own, self.mask_share, len(self.tokenizer), rng)
            for own, rng in zip(
                np.split(targets, contexts.starts[1:]), self.draws(batch), strict=True
            )
        )
        inputs, chosen = map(np.concatenate, zip(*masked, strict=True))
        words = self.text(self.words(to_device(inputs, self.device)), comments.positions + 1)
        # Attention within a comment sees both ways.
        states = self.decoder(words, contexts, comments, self.encode(batch.contexts))
        rows = np.flatnonzero(chosen)
        states = states.index_select(0, to_device(rows, self.device))
        log_probs = token_log_probs(
            states, self.logits, len(self.tokenizer), np.arange(len(rows)), targets[rows]
        )
        return {"masked": Loss(-log_probs.sum(), len(rows))}
