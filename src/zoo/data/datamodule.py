"""The datamodule that serves every stored dataset."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Protocol, runtime_checkable

import numpy as np
from lightning import LightningDataModule
from lightning.pytorch.utilities import rank_zero_only
from torch.utils.data import DataLoader, Dataset

from zoo.data.batch import (
    INPUTS,
    LIST_KINDS,
    Batch,
    Clip,
    Features,
    Input,
    ListKind,
    Split,
)
from zoo.data.batching import (
    ClipBatches,
    Position,
    Positions,
    Shard,
    TrainingBatches,
    TrainingSource,
    candidates,
    global_seed,
    references,
)
from zoo.data.catalog import open_dataset
from zoo.data.cleaning import count_unjudged, summary
from zoo.data.contexts import ContextBuilder, available_inputs
from zoo.data.facts import Facts
from zoo.data.rated import RatedBatches
from zoo.data.ratings import read_ratings
from zoo.data.reactions import Reactions
from zoo.data.retrieval import Retriever
from zoo.data.store import Clips, Store
from zoo.data.variants import Targets, variant_of
from zoo.data.workers import loader
from zoo.errors import UserError

DEFAULT_BATCH_SIZE = 64
VALIDATION_CLIPS = 1000
VOCABULARY_COMMENTS = 500_000


class StageNeeds(Protocol):
    """What a stage of training asks of its batches."""

    name: str
    batch_size: int
    rated: bool


@runtime_checkable
class Reader(Protocol):
    """What a model tells its data, as `CommentModel` does. Any other module gets every input."""

    reads: Sequence[Input]
    stages: Sequence[StageNeeds]
    stage: StageNeeds | None


class CommentData(LightningDataModule):
    """A dataset from the store, as batches of contexts and their comments.

    Args:
        name: A built-in or imported dataset; see `zoo list`.
        root: The folder of datasets. Default: $ZOO_DATA, else ./data.
        batch_size: Comments in a training step, over all devices together. Default: the
            model's own.
        without: Inputs to withhold, such as [frames].
        drop_context: Share of training clips that show nothing. The pmi rule needs some.
        drop_nearby: Share of other training clips that show no nearby comments.
        retrieve: For models that read them, find similar comments of other training videos.
        triples: A table of subject, relation and object. Subjects in a context bring their facts.
        ratings: A table of video_id, text and rating (1 to 5), to use in place of engagement.
        clean: The comments to leave out: none, standard, paper, or rules joined by +. Default:
            the dataset's own choice, as `zoo stats` shows it.
        targets: Learn and evaluate the videos' descriptions instead, which clips then never show.
        keep_duplicates: Also evaluate held-out videos that duplicate a training video.
        lists: The kinds of candidate list to rank. Default: all that the dataset has.
        max_clips: Evaluate only this many clips of a split, a fixed random sample.
        clips_per_batch: Clips in an evaluation step, on each device.
        num_workers: Loader processes for each device.
    """

    name: str

    def __init__(
        self,
        name: str,
        root: str | None = None,
        batch_size: int | None = None,
        without: list[Input] | None = None,
        drop_context: float = 0.1,
        drop_nearby: float = 0.1,
        retrieve: bool = True,
        triples: str | None = None,
        keep_duplicates: bool = False,
        lists: list[ListKind] | None = None,
        max_clips: int | None = None,
        clips_per_batch: int = 16,
        num_workers: int = 0,
        ratings: str | None = None,
        clean: str | None = None,
        targets: Targets = "comments",
    ) -> None:
        super().__init__()
        if any(n is not None and n < 1 for n in (batch_size, clips_per_batch, max_clips)):
            raise UserError("batch_size, clips_per_batch and max_clips must be at least 1.")
        if min(drop_context, drop_nearby) < 0 or drop_context + drop_nearby > 1:
            raise UserError("drop_context and drop_nearby are shares: together, from 0 to 1.")
        self.save_hyperparameters(logger=False)
        self.name, self.root, self.without, self.lists = name, root, without or [], lists
        self.batch_size, self.clips_per_batch = batch_size, clips_per_batch
        self.drop_context, self.drop_nearby = drop_context, drop_nearby
        self.max_clips, self.num_workers = max_clips, num_workers
        self.retrieve, self.triples, self.keep_duplicates = retrieve, triples, keep_duplicates
        self.ratings, self.clean, self.targets = ratings, clean, targets
        self.evaluated_split: Split = "test"  # what test and predict read
        self.left_out: Sequence[str] = ()  # videos that the tested model may have trained on

    def prepare_data(self) -> None:
        """Download, clean and derive on one process of each node, while the others wait."""
        for store in self.stores:
            store.prepare()

    @cached_property
    def store(self) -> Store:
        return self.open(self.name)

    def open(self, name: str) -> Store:
        """A dataset, cleaned and with the targets that this run asks for."""
        whole = open_dataset(name, self.root, shared=True)
        store = variant_of(whole, self.clean, self.targets)
        if store.manifest.removed:
            choice = self.clean or whole.manifest.cleaning
            said = summary(choice, store.manifest.removed, count_unjudged(store))
            rank_zero_only(print)(f"{name}: cleaning {said}", file=sys.stderr)
        return store

    @property
    def stores(self) -> list[Store]:
        """Every dataset that training reads. The first is also the one evaluated."""
        return [self.store]

    @cached_property
    def facts(self) -> Facts | None:
        return Facts.read(Path(self.triples)) if self.triples else None

    @cached_property
    def reactions(self) -> list[Reactions]:
        """How viewers took the comments of each store. Ratings belong to the first."""
        first, *others = self.stores
        ratings = read_ratings(Path(self.ratings), first) if self.ratings else None
        return [Reactions(first, ratings), *map(Reactions, others)]

    @property
    def fingerprint(self) -> str:
        """Changes whenever the data does."""
        digests = [store.manifest.fingerprint for store in self.stores]
        if self.facts:
            digests.append(self.facts.digest)
        if self.ratings:
            digests.append(self.reactions[0].ratings_digest)
        return "+".join(digests)

    @property
    def inputs(self) -> list[Input]:
        """The inputs that evaluated clips show."""
        built = {"retrieved": self.retrieve, "knowledge": self.facts}
        shown = {*available_inputs(self.store), *filter(built.get, built)}
        if self.store.retrieved and ("nearby" in self.without or not self.retrieve):
            shown.remove("retrieved")
        return [name for name in INPUTS if name in shown and name not in self.without]

    @property
    def features(self) -> dict[Input, list[Features]]:
        """The kinds of frame and audio features in training."""
        found: dict[Input, list[Features]] = {}
        for store in self.stores:
            for name, features in store.manifest.features.items():
                if name not in self.without and features not in found.setdefault(name, []):
                    found[name].append(features)
        return found

    def training_texts(self) -> list[str]:
        """Text of the training splits to learn a vocabulary from."""
        texts: list[str] = []
        for store in self.stores:
            rows = store.sample_rows("train", VOCABULARY_COMMENTS)
            texts += store.comments.texts.take(rows).to_pylist()
            for about in map(store.about, np.flatnonzero(store.in_split("train")).tolist()):
                facts = about.pop("knowledge", ())
                texts += filter(None, [*about.values(), *facts])
        return texts

    def training_sources(self) -> list[TrainingSource]:
        return [TrainingSource(self.contexts_of(self.store))]

    def contexts_of(self, store: Store, excluded: Sequence[int] = ()) -> ContextBuilder:
        """Knowledge is looked up only for a model that reads it, and not in excluded videos."""
        store.prepare()  # before any worker is forked
        wanted = set(self.reader.reads if self.reader else INPUTS) - set(self.without)
        retrieves = self.retrieve and "retrieved" in wanted
        return ContextBuilder(
            store,
            self.without if retrieves else [*self.without, "retrieved"],
            Retriever(store, excluded) if retrieves and not store.retrieved else None,
            self.facts if "knowledge" in wanted else None,
        )

    def clips(self, split: Split, limit: int | None = None) -> Clips:
        """The clips of a held-out split, with the wanted kinds of list."""
        limit = min(filter(None, [limit, self.max_clips]), default=None)
        rows = self.store.clip_rows(split, self.keep_duplicates, self.left_out)[:limit]
        clips = Clips(self.store, split, rows, self.lists)
        if not clips and len(self.store.clip_rows(split, keep_duplicates=True)):
            raise UserError(
                f"every {split} video of {self.name!r} duplicates a training video. "
                "To evaluate on them all the same, add --data.keep_duplicates true."
            )
        if not clips:
            raise UserError(
                f"dataset {self.name!r} has no {split} videos: it needs at least three "
                f"different videos with comments. Add some: zoo import {self.name} PATH"
            )
        held = clips.held_kinds()
        if absent := [kind for kind in self.lists or () if kind not in held]:
            known = ", ".join(kind for kind in LIST_KINDS if kind in held)
            raise UserError(f"{self.name!r} has no {absent[0]} lists. Choose from: {known}")
        return clips

    def check(self, split: Split) -> None:
        """Raise now what evaluating this split would raise later."""
        self.clips(split)

    def train_dataloader(self) -> DataLoader[Batch]:
        batches = TrainingBatches(
            self.training_sources(),
            self.batch_size or (self.stage.batch_size if self.stage else DEFAULT_BATCH_SIZE),
            global_seed(),
            self.drop_context,
            self.drop_nearby,
            self._shard,
        )
        return self._loader(self._rated(batches), Positions(batches, self._training_position))

    def val_dataloader(self) -> DataLoader[Batch]:
        batches = self._clip_batches(self.clips("dev", VALIDATION_CLIPS), references)
        return self._loader(self._rated(batches), Positions(batches))

    def test_dataloader(self) -> DataLoader[Batch]:
        return self._clip_loader(self.clips(self.evaluated_split))

    def predict_dataloader(self) -> DataLoader[Batch]:
        return self._clip_loader(replace(self.clips(self.evaluated_split), kinds=()))

    @property
    def reader(self) -> Reader | None:
        model: object = self.trainer and self.trainer.lightning_module
        return model if isinstance(model, Reader) else None

    @property
    def stage(self) -> StageNeeds | None:
        """The stage that the attached model is in, if any."""
        return self.reader.stage if self.reader else None

    @property
    def _shard(self) -> Shard:
        return Shard(self.trainer.global_rank, self.trainer.world_size) if self.trainer else Shard()

    def _training_position(self) -> Position:
        if self.trainer is None:
            return 0, 0
        done = self.trainer.fit_loop.epoch_loop.batch_progress.current.completed
        return self.trainer.current_epoch, done

    def _rated(self, batches: Dataset[Batch]) -> Dataset[Batch]:
        return RatedBatches(batches, self.reactions) if self.stage and self.stage.rated else batches

    def _clip_batches(
        self, clips: Sequence[Clip], comments_of: Callable[[Clip], Sequence[str]]
    ) -> ClipBatches:
        contexts = self.contexts_of(self.store)
        return ClipBatches(contexts, clips, comments_of, self.clips_per_batch, self._shard)

    def _clip_loader(self, clips: Sequence[Clip]) -> DataLoader[Batch]:
        batches = self._clip_batches(clips, candidates)
        return self._loader(batches, Positions(batches))

    def _loader(self, batches: Dataset[Batch], positions: Positions) -> DataLoader[Batch]:
        return loader(batches, positions, self.num_workers)
