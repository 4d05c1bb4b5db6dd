"""Score comments on videos, with statistics and a predictor from a dataset's training split."""

from collections.abc import Sequence
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import Any, Literal, cast

import numpy as np
import polars as pl

from zoo.chat.client import Chat
from zoo.data.batch import VIDEO_TEXTS, Batch, Context
from zoo.data.reactions import Reactions
from zoo.data.store import Store
from zoo.errors import UserError
from zoo.hotness import equations
from zoo.hotness.equations import Values, Weights
from zoo.hotness.judges import ChatJudge, EmbeddedJudge, Judge
from zoo.hotness.lexicon import Lexicon
from zoo.hotness.options import HotnessOptions
from zoo.hotness.predictor import Embed, EngagementPredictor
from zoo.text import copied_share, holds, units, wording

NAMES = (*Weights._fields, "total")
MAX_COMMENTS, MAX_VIDEOS = 30_000, 3000  # of the training split, to learn from
MAX_CHARACTERS = 2000  # of each of a video's texts
MIN_RATED = 20
Role = Literal["training", "grading"]


def video_texts(context: Context) -> list[str]:
    """What is written, said or known about a clip's video, apart from its comments."""
    texts = (*context.without(["nearby"]).texts(), *context.knowledge)
    return [text[:MAX_CHARACTERS] for text in texts]


def stored_text(store: Store, video: int) -> str:
    """The same for a whole video of a dataset, joined."""
    row = store.videos[video]
    texts = filter(None, [*(row[name] for name in VIDEO_TEXTS), *(row["knowledge"] or ())])
    return "\n".join(text[:MAX_CHARACTERS] for text in texts)


def with_video_text(comments: pl.DataFrame, store: Store) -> pl.DataFrame:
    about = {video: stored_text(store, video) for video in comments["video"].unique()}
    return comments.with_columns(about=pl.col("video").replace_strict(about))


@lru_cache(maxsize=4)
def _learnt_from(fingerprint: str) -> dict[Any, Any]:
    """Kept for a process's next tests of that data. On disk, it would have to be pickled."""
    return {}


class Scorer:
    """The parts of the hotness score. What it learns from the dataset is fitted on first use.

    Args:
        role: The two roles fit their predictors to different halves of the training videos, so
            that no model is graded by the predictor that it was trained to please.
        chat: The judge, if the options ask for a chat model.
    """

    def __init__(
        self,
        reactions: Reactions,
        options: HotnessOptions | None = None,
        role: Role = "grading",
        chat: Chat | None = None,
    ) -> None:
        self.reactions, self.options, self.role = reactions, options or HotnessOptions(), role
        self.store = reactions.store
        self.literal = self.options.variant == "paper"
        self.chat = self.options.judging_chat(chat)
        self.embed: Embed | None = None
        if self.options.encoder:
            from zoo.hotness.encoder import SentenceEncoder  # imports transformers

            self.embed = SentenceEncoder(self.options.encoder)

    def __call__(self, batch: Batch) -> Values:
        """(C, 5) the values of NAMES. Engagement is the batch's own, else predicted, else NaN."""
        texts, owners = batch.texts, batch.owners
        if not texts:
            return np.zeros((0, len(NAMES)))
        nearby = [[comment.text for comment in context.nearby] for context in batch.contexts]
        own_texts = [video_texts(context) for context in batch.contexts]
        about = ["\n".join([*said, *own]) for said, own in zip(nearby, own_texts, strict=True)]
        judge: Judge = ChatJudge(self.chat) if self.chat else EmbeddedJudge(self.lexicon)
        literal = self.literal

        tokens = [list(text) if literal else units(text) for text in texts]
        lengths = list(map(len, tokens))
        bigrams = [list(pairwise(own)) for own in tokens]
        diverse = equations.diversity(
            list(map(len, bigrams)), [len(set(own)) for own in bigrams], literal
        )
        keywords = [list(map(wording, own)) for own in judge.keywords(about)]
        pairs = list(zip(map(wording, texts), owners, strict=True))
        matched = [sum(holds(said, word) for word in keywords[owner]) for said, owner in pairs]
        devices, trending = np.array(judge.counts(texts)).T
        terms = [
            (equations.length_score(lengths, literal), diverse),
            (
                equations.keyword_match(matched, [len(keywords[owner]) for owner in owners]),
                equations.context_match(self._cosines(texts, about, owners), literal),
            ),
            (equations.count_score(devices, literal), equations.count_score(trending, literal)),
        ]
        engagement = self._engagement(batch, ["\n".join(own_texts[owner]) for owner in owners])
        parts = np.stack([*(equations.pair(*both, literal) for both in terms), engagement], axis=1)
        if not literal:
            copied, echoed = (
                equations.originality([copied_share(said, shown[owner]) for said, owner in pairs])
                for shown in (own_texts, nearby)
            )
            parts *= (equations.variety(lengths, diverse) * copied)[:, None]
            parts[:, 1] *= echoed  # viewers do repeat each other, but that shows no relevance
        total = equations.total(parts, Weights(*self.options.weights), literal)
        return np.column_stack([parts, total])

    @cached_property
    def lexicon(self) -> Lexicon:
        store = self.store
        if Lexicon in (learnt := _learnt_from(store.manifest.fingerprint)):
            return cast(Lexicon, learnt[Lexicon])
        rows = store.sample_rows("train", MAX_COMMENTS)
        videos = store.edges.searchsorted(rows, "right") - 1
        about = [stored_text(store, video) for video in np.unique(videos)[:MAX_VIDEOS]]
        texts = store.comments.texts.take(rows).to_pylist()
        learnt[Lexicon] = lexicon = Lexicon(texts, videos.tolist(), list(filter(None, about)))
        return lexicon

    @cached_property
    def rated(self) -> pl.DataFrame:
        """The comments that this role's predictor learns from."""
        groups, videos = self.store.groups, np.array(self.reactions.sample, dtype=int)
        halves = np.unique(groups[videos], return_inverse=True)[1] % 2  # re-uploads stay together
        table = self.reactions.of(videos[halves == (self.role == "grading")].tolist())
        table = table.drop_nulls("engagement")
        return table.gather_every(len(table) // MAX_COMMENTS + 1)

    @cached_property
    def predictor(self) -> EngagementPredictor | None:
        """None where the dataset tells nothing about engagement."""
        rated = self.rated
        if len(rated) < MIN_RATED or rated["engagement"].n_unique() == 1:
            if self.reactions.ratings is not None and self.role == "training":
                raise UserError(
                    f"the ratings are too few to train on: half of the rated training videos "
                    f"have {len(rated)}, and at least {MIN_RATED} are needed, not all equal.\n"
                    "Rate more comments, or leave out --data.ratings."
                )
            return None
        # One with an encoder is not kept, as that would hold a device's memory.
        learnt = {} if self.embed else _learnt_from(self.store.manifest.fingerprint)
        if (key := (self.role, self.reactions.ratings_digest)) not in learnt:
            rated = with_video_text(rated, self.store)
            learnt[key] = EngagementPredictor(rated, self.lexicon, self.embed)
        return cast(EngagementPredictor, learnt[key])

    def _cosines(self, texts: Sequence[str], about: Sequence[str], owners: np.ndarray) -> Values:
        if self.embed:
            cosines = (self.embed(texts) * self.embed(about)[owners]).sum(axis=1)
            return np.asarray(cosines * np.array(list(map(bool, about)))[owners], dtype=float)
        vectors = self.lexicon.vectors([*texts, *about])
        return np.ravel(vectors[: len(texts)].multiply(vectors[len(texts) + owners]).sum(axis=1))

    def _engagement(self, batch: Batch, about: Sequence[str]) -> Values:
        known = np.full(len(about), np.nan) if batch.engagement is None else batch.engagement
        if self.predictor is None:
            return np.full(len(about), np.nan)
        percentiles = np.where(np.isnan(known), self.predictor(batch.texts, about), known)
        if not (self.literal and "likes" in self.rated.columns):
            return percentiles
        counts = self.rated["likes"] + self.rated["replies"].fill_null(0)
        return equations.printed_engagement(np.quantile(counts.to_numpy(), percentiles))
