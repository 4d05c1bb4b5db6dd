"""The datamodule that serves every stored dataset."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property

from lightning import LightningDataModule
from torch.utils.data import DataLoader

from zoo.data.batch import LIST_KINDS, Batch, Clip, Features, Input, ListKind, Split
from zoo.data.batching import (
    ClipBatches,
    Position,
    Positions,
    Shard,
    TrainingBatches,
    candidates,
    references,
)
from zoo.data.catalog import open_dataset
from zoo.data.contexts import available_inputs
from zoo.data.store import Store
from zoo.errors import UserError

VALIDATION_CLIPS = 1000
VOCABULARY_COMMENTS = 500_000


class CommentData(LightningDataModule):
    """A dataset from the store, as batches of contexts and their comments.

    Args:
        name: A built-in or imported dataset; see `zoo list`.
        root: The folder of datasets. Default: $ZOO_DATA, else ./data.
        batch_size: Comments in a training step, over all devices together.
        without: Inputs to withhold, such as [frames].
        drop_context: Share of training clips that show nothing. The pmi rule needs some.
        drop_nearby: Share of other training clips that show no nearby comments.
        lists: The kinds of candidate list to rank. Default: all that the dataset has.
        max_clips: Evaluate only this many clips of a split, a fixed random sample.
        clips_per_batch: Clips in an evaluation step, on each device.
        num_workers: Loader processes for each device.
    """

    def __init__(
        self,
        name: str,
        root: str | None = None,
        batch_size: int = 64,
        without: list[Input] | None = None,
        drop_context: float = 0.1,
        drop_nearby: float = 0.1,
        lists: list[ListKind] | None = None,
        max_clips: int | None = None,
        clips_per_batch: int = 16,
        num_workers: int = 0,
    ) -> None:
        super().__init__()
        if min(batch_size, clips_per_batch, 1 if max_clips is None else max_clips) < 1:
            raise UserError("batch_size, clips_per_batch and max_clips must be at least 1.")
        if min(drop_context, drop_nearby) < 0 or drop_context + drop_nearby > 1:
            raise UserError("drop_context and drop_nearby are shares: together, from 0 to 1.")
        self.save_hyperparameters(logger=False)
        self.name, self.root, self.without, self.lists = name, root, without or [], lists
        self.batch_size, self.clips_per_batch = batch_size, clips_per_batch
        self.drop_context, self.drop_nearby = drop_context, drop_nearby
        self.max_clips, self.num_workers = max_clips, num_workers
        self.evaluated_split: Split = "test"  # what test and predict read

    @cached_property
    def store(self) -> Store:
        return open_dataset(self.name, self.root)

    @property
    def inputs(self) -> list[Input]:
        """The inputs that clips show."""
        return [name for name in available_inputs(self.store) if name not in self.without]

    @property
    def features(self) -> dict[Input, Features]:
        found = self.store.manifest.features
        return {name: features for name, features in found.items() if name not in self.without}

    def training_texts(self) -> list[str]:
        """Text of the training split to learn a vocabulary from."""
        comments = self.store.split_texts("train")
        texts = list(comments[:: len(comments) // VOCABULARY_COMMENTS + 1].to_pylist())
        for video in self.store.videos:
            if video["split"] == "train":
                about = [video["title"], video["description"], video["transcript"]]
                texts += filter(None, [*about, *(video["knowledge"] or ())])
        return texts

    def clips(self, split: Split, limit: int | None = None) -> list[Clip]:
        """The clips of a held-out split, with the wanted kinds of list."""
        clips = self.store.clips(split, min(filter(None, [limit, self.max_clips]), default=None))
        if not clips:
            raise UserError(
                f"dataset {self.name!r} has no {split} videos: it needs at least three "
                f"different videos with comments. Add some: zoo import {self.name} PATH"
            )
        if self.lists is None:
            return clips
        held = {found.kind for clip in clips for found in clip.lists}
        if absent := [kind for kind in self.lists if kind not in held]:
            known = ", ".join(kind for kind in LIST_KINDS if kind in held)
            raise UserError(f"{self.name!r} has no {absent[0]} lists. Choose from: {known}")
        return [replace(c, lists=[x for x in c.lists if x.kind in self.lists]) for c in clips]

    def train_dataloader(self) -> DataLoader[Batch]:
        batches = TrainingBatches(
            self.store,
            self.batch_size,
            int(os.environ.get("PL_GLOBAL_SEED", 0)),  # set by seed_everything
            self.without,
            self.drop_context,
            self.drop_nearby,
            self._shard,
        )
        return self._loader(batches, Positions(len(batches), self._training_position))

    def val_dataloader(self) -> DataLoader[Batch]:
        return self._clip_loader(self.clips("dev", VALIDATION_CLIPS), references)

    def test_dataloader(self) -> DataLoader[Batch]:
        return self._clip_loader(self.clips(self.evaluated_split), candidates)

    def predict_dataloader(self) -> DataLoader[Batch]:
        clips = [replace(clip, lists=()) for clip in self.clips(self.evaluated_split)]
        return self._clip_loader(clips, candidates)

    @property
    def _shard(self) -> Shard:
        return Shard(self.trainer.global_rank, self.trainer.world_size) if self.trainer else Shard()

    def _training_position(self) -> Position:
        if self.trainer is None:
            return 0, 0
        done = self.trainer.fit_loop.epoch_loop.batch_progress.current.completed
        return self.trainer.current_epoch, done

    def _clip_loader(
        self, clips: Sequence[Clip], comments_of: Callable[[Clip], Sequence[str]]
    ) -> DataLoader[Batch]:
        batches = ClipBatches(
            self.store, clips, comments_of, self.clips_per_batch, self.without, self._shard
        )
        return self._loader(batches, Positions(len(batches)))

    def _loader(
        self, batches: TrainingBatches | ClipBatches, positions: Positions
    ) -> DataLoader[Batch]:
        return DataLoader(batches, batch_size=None, sampler=positions, num_workers=self.num_workers)
