"""Echo ranks by how a comment echoes its context, and writes with a pointer into it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from zoo.data.batch import SIGNALS, TEXT_INPUTS, Batch, Context
from zoo.data.datamodule import CommentData
from zoo.echo.associations import FOLDS, Associations
from zoo.echo.lexicon import Lexicon
from zoo.echo.meanings import Meanings
from zoo.echo.negatives import Negatives, groups_of
from zoo.echo.ranker import Pairs, Ranker
from zoo.echo.reading import Reading, shown
from zoo.echo.writer import Writer
from zoo.errors import UserError
from zoo.metrics.rules import OWN_SCORE
from zoo.model import CommentModel, Loss, Schedule, Stage
from zoo.nn.ragged import to_device
from zoo.suggestions import COPIED
from zoo.text import copied_share

SAME_VIDEO_WEIGHT = 0.3
FLUENCY_WEIGHT = 2.0  # the ranker has seen human comments only, so it does not mind garbled ones
RANK = Stage("rank", 40, 2000, batch_size=512, gradient_clip=1.0, monitor="val/videos")
WRITE = Stage("write", 20, 4000, batch_size=128, gradient_clip=1.0, patience=3, ranks=False)


class Echo(CommentModel):
    """Echo, zoo's own model. It ranks with a network over matches, and writes with a pointer.

    Args:
        encoder: A pretrained sentence encoder for the ranker, by hub name or folder. It stays
            frozen, and outside the checkpoint.
        width: Size of each dual encoder's vectors.
        lexicon_size: At most this many 1- and 2-grams have vectors.
        gram_dropout: Share of a text's n-grams that the dual encoders miss in training.
        writer_width: Size of the writer's embeddings and states.
        dropout: In the writer.
        drafts: Write at least so many comments for a clip, and keep those that rank best.
        max_comment_tokens: The writer cuts each text here.
        learning_rate: The peak rate of Adam. The writer takes half of it.
        weight_decay: Decoupled, on matrices only.
        warmup_steps: Steps over which the rate rises from 0.
        schedule: After warm-up, keep the rate or lower it to 0 over the stage's budget.
        vocabulary_size: At most this many tokens are learnt for the writer.
    """

    reads = (*TEXT_INPUTS, "knowledge", *SIGNALS)
    stages = (RANK, WRITE)
    lexicon: Lexicon

    def __init__(
        self,
        encoder: str | None = None,
        width: int = 128,
        lexicon_size: int = 25_000,
        gram_dropout: float = 0.3,
        writer_width: int = 256,
        dropout: float = 0.1,
        drafts: int = 8,
        max_comment_tokens: int = 64,
        learning_rate: float = 0.01,
        weight_decay: float = 0.1,
        warmup_steps: int = 20,
        schedule: Schedule = "linear",
        vocabulary_size: int = 5000,
    ) -> None:
        super().__init__(learning_rate, weight_decay, warmup_steps, schedule, vocabulary_size)
        if min(width, lexicon_size, writer_width, drafts, max_comment_tokens) < 1:
            raise UserError("the widths, lexicon_size, drafts and max_comment_tokens start at 1.")
        if not (0 <= gram_dropout < 1 and 0 <= dropout < 1):
            raise UserError("gram_dropout and dropout are shares: from 0 to below 1.")
        self.width, self.lexicon_size, self.gram_dropout = width, lexicon_size, gram_dropout
        self.writer_width, self.dropout, self.drafts = writer_width, dropout, drafts
        self.encoder, self.max_comment_tokens = encoder, max_comment_tokens

    @cached_property
    def meanings(self) -> Meanings | None:
        return Meanings(self.encoder) if self.encoder else None

    def adapt(self, data: CommentData) -> None:
        if self.meanings:
            self.meanings.fit(data.training_texts())
        self.lexicon = Lexicon.of_training(data, self.lexicon_size)
        super().adapt(data)

    def build(self) -> None:
        grams, meaning = len(self.lexicon), len(self.meanings.centre) if self.meanings else 0
        self.associations = Associations(
            grams, meaning, self.features, self.width, self.gram_dropout
        )
        self.ranker = Ranker()
        self.writer = Writer(
            self.tokenizer, self.features, self.writer_width, self.dropout, self.max_comment_tokens
        )

    def begin(self, stage: Stage) -> None:
        super().begin(stage)
        self.requires_grad_(stage == RANK)
        self.writer.requires_grad_(stage == WRITE)

    def rate(self, step: int) -> float:
        return super().rate(step) * (0.5 if self.stage == WRITE else 1)

    def loss(self, batch: Batch) -> dict[str, Loss]:
        if self.stage == WRITE:
            return {"tokens": self.writer.loss(batch)}
        mine = groups_of(batch)
        shares = self.from_all_devices([] if batch.filler else mine)
        negatives = Negatives(mine, [group for share in shares for group in share])
        reading = Reading(batch.contexts, negatives.texts, self.lexicon, self.meanings)
        rows, columns = negatives.needed()
        found = self._scores(reading, Pairs(rows, columns, negatives.encoders))
        cells = to_device(rows * reading.candidates + columns, self.device)
        scores = found.new_zeros(len(mine) * reading.candidates).index_copy(0, cells, found)
        scores = scores.view(len(mine), -1)
        return {
            "videos": negatives.loss(scores, negatives.other_videos),
            "moments": negatives.loss(scores, negatives.same_video, SAME_VIDEO_WEIGHT),
            "associations": negatives.loss(self.associations.scores(reading), negatives.by_encoder),
        }

    def match(self, batch: Batch) -> Tensor:
        """(C,) the score of each comment, with all dual encoders heard alike."""
        numbers: dict[str, int] = {}
        columns = np.array([numbers.setdefault(t, len(numbers)) for t in batch.texts], np.int64)
        encoders = np.full((len(batch.contexts), FOLDS), 1 / FOLDS, dtype=np.float32)
        reading = Reading(batch.contexts, list(numbers), self.lexicon, self.meanings)
        return self._scores(reading, Pairs(batch.owners, columns, encoders))

    @torch.no_grad()
    def score(self, batch: Batch) -> dict[str, Tensor]:
        return {OWN_SCORE: self.match(batch)}

    @torch.no_grad()
    def generate(self, contexts: Sequence[Context]) -> list[list[str]]:
        """The drafts that rank and read best, with copies of the context last."""
        wanted = self.decoding
        drafts = 1 if wanted.strategy == "greedy" else max(wanted.n, self.drafts)
        groups = self.writer.write(contexts, replace(wanted, n=drafts))
        groups = [list(dict.fromkeys(texts)) for texts in groups]
        batch = Batch(contexts, groups)
        scores = iter(self.match(batch).cpu().numpy() + FLUENCY_WEIGHT * self.writer.fluency(batch))
        chosen = []
        for context, texts in zip(contexts, groups, strict=True):
            sources = [text for _, text in shown(context)]
            keys = [(copied_share(t, sources) >= COPIED, -next(scores), t) for t in texts]
            chosen.append([text for *_, text in sorted(keys)[: wanted.n]])
        return chosen

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_save_checkpoint(checkpoint)
        checkpoint["lexicon"] = self.lexicon.state()
        checkpoint["meanings"] = self.meanings and self.meanings.state()

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        if self.meanings:
            self.meanings.load(checkpoint["meanings"])
        saved = Lexicon.of_state(checkpoint["lexicon"])
        self.is_built = self.is_built and len(saved) == len(self.lexicon)
        self.lexicon = saved
        super().on_load_checkpoint(checkpoint)

    def _scores(self, reading: Reading, pairs: Pairs) -> Tensor:
        with torch.no_grad():  # or the encoders would learn from the videos that they leave out
            vectors = self.associations(reading)
        scores: Tensor = self.ranker(reading, vectors, pairs)
        return scores
