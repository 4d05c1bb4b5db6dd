"""Cut a dataset into batches. A batch depends only on the seed, the epoch and its number."""

import os
from collections.abc import Callable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from itertools import pairwise
from tempfile import TemporaryFile
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from torch.utils.data import Dataset, DistributedSampler

from zoo.data.batch import Batch, Clip, Context
from zoo.data.contexts import ContextBuilder, Wanted
from zoo.data.store import REFERENCES
from zoo.data.timeline import SECOND_BITS, spans

GROUP_SIZE = 8
BLOCK = 256  # groups of an epoch's order, between two running counts of their targets
STEP = 256 * BLOCK  # groups that are worked on at a time
Position = tuple[int, int]  # epoch, batch


def global_seed() -> int:
    """The seed given to Lightning's `seed_everything`, or 0."""
    return int(os.environ.get("PL_GLOBAL_SEED", 0))


@dataclass(frozen=True)
class Shard:
    """Which of the processes this one is."""

    rank: int = 0
    processes: int = 1


@dataclass(frozen=True)
class TrainingSource:
    """A dataset to train on, and the numbers of its videos to leave out."""

    contexts: ContextBuilder
    excluded: Sequence[int] = ()

    def groups(self) -> tuple[NDArray[np.int64], NDArray[np.uint8]]:
        """The first row and the size of each group of targets, memory-mapped."""
        table = self.contexts.store.derived("groups", self._group_parts, *self.settings)
        return table["start"].to_numpy(), table["size"].to_numpy()

    @property
    def settings(self) -> tuple[Any, ...]:
        """What decides the groups, besides the store."""
        return GROUP_SIZE, REFERENCES, list(map(int, self.excluded))

    def targets(self) -> Iterator[str]:
        starts, sizes = self.groups()
        for first in range(0, len(starts), STEP):
            rows = spans(starts[first : first + STEP], sizes[first : first + STEP])
            yield from self.contexts.store.comments.texts.take(rows).to_pylist()

    def _group_parts(self) -> Iterator[pa.Table]:
        store = self.contexts.store
        wanted = store.in_split("train")
        wanted[list(self.excluded)] = False
        for videos in store.video_parts():
            starts, counts = store.moments_of(videos)
            if store.manifest.kind == "hot":
                counts = np.minimum(counts, REFERENCES)
            counts = counts * wanted[store.comments.keys[starts] >> SECOND_BITS]
            parts = -(-counts // GROUP_SIZE)
            before = GROUP_SIZE * spans(np.zeros_like(parts), parts)
            sizes = np.minimum(np.repeat(counts, parts) - before, GROUP_SIZE).astype(np.uint8)
            yield pa.table({"start": np.repeat(starts, parts) + before, "size": sizes})


class Order:
    """The groups of all sources, shuffled for one epoch, with a random number for each place.

    It keeps four bytes a group, in a nameless file.

    Args:
        groups: Of each source, as `TrainingSource.groups` gives them.
    """

    def __init__(self, groups: Sequence[Sequence[NDArray[Any]]], seed: int, epoch: int) -> None:
        self.groups, self.epoch = groups, epoch
        self._edges = np.cumsum([0, *(len(starts) for starts, _ in groups)])
        count = int(self._edges[-1])
        with TemporaryFile() as file:
            self._order = np.asarray(np.memmap(file, np.uint32, "w+", shape=count))
        steps = range(0, count, STEP)
        for first in steps:
            self._order[first : first + STEP] = np.arange(first, min(first + STEP, count))
        self._rng = np.random.default_rng([seed, epoch])
        self._rng.shuffle(self._order)
        sizes = (self._at(first, first + STEP)[2] for first in steps)
        blocks = (np.add.reduceat(part, np.arange(0, len(part), BLOCK)) for part in sizes)
        self._before = np.concatenate([[0], *blocks]).cumsum()

    def between(self, low: int, high: int) -> list[tuple[int, int, int, float]]:
        """The source, rows and random number of each group that has targets `low` to `high`."""
        block = int(self._before.searchsorted(low, "right")) - 1
        first, before = block * BLOCK, self._before[block]
        origins, starts, sizes = self._at(first, BLOCK * int(self._before.searchsorted(high)))
        ends = before + sizes.cumsum()
        begins = ends - sizes  # a group may straddle two batches
        stops = starts + np.minimum(high - begins, sizes)
        starts = starts + np.maximum(low - begins, 0)
        places = slice(ends.searchsorted(low, "right"), ends.searchsorted(high) + 1)
        bits: Any = copy(self._rng.bit_generator)
        luck = np.random.Generator(bits.advance(first)).random(places.stop)
        return list(zip(*(x[places].tolist() for x in (origins, starts, stops, luck)), strict=True))

    def _at(self, first: int, stop: int) -> NDArray[np.int64]:
        """(3, G) the source, first row and size of the groups at these places."""
        numbers = self._order[first:stop].astype(np.int64)
        found = np.empty((3, len(numbers)), dtype=np.int64)
        for origin, (low, high) in enumerate(pairwise(self._edges)):
            own = np.flatnonzero((low <= numbers) & (numbers < high))
            found[0, own] = origin
            found[1:, own] = [column[numbers[own] - low] for column in self.groups[origin]]
        return found


class Plan(NamedTuple):
    """All that a worker needs to make a training batch: a part of `Order.between`."""

    epoch: int
    groups: list[tuple[int, int, int, float]]
    filler: bool


class TrainingBatches(Dataset[Batch]):
    """The training comments, grouped by moment. An epoch holds each target once.

    Every batch but the last has `batch_size` comments over all processes together, so the
    number of devices changes neither the batches nor the gradients.
    """

    def __init__(
        self,
        sources: Sequence[TrainingSource],
        batch_size: int,
        seed: int,
        drop_context: float,
        drop_nearby: float,
        shard: Shard,
    ) -> None:
        self.sources, self.batch_size, self.seed, self.shard = sources, batch_size, seed, shard
        self.drop_context, self.drop_nearby = drop_context, drop_nearby
        self.targets = sum(int(source.groups()[1].sum()) for source in sources)
        self._order: Order | None = None

    def __len__(self) -> int:
        return -(-self.targets // self.batch_size)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_order": None}

    def plan(self, position: Position) -> Plan:
        """The sampler calls this, so that workers need no order of their own."""
        epoch, number = position
        if self._order is None or self._order.epoch != epoch:
            self._order = Order([source.groups() for source in self.sources], self.seed, epoch)
        low = number * self.batch_size
        groups = self._order.between(low, min(low + self.batch_size, self.targets))
        mine = groups[self.shard.rank :: self.shard.processes]
        return Plan(epoch, mine or groups[:1], not mine)

    def __getitem__(self, position: Position | Plan) -> Batch:
        plan = position if isinstance(position, Plan) else self.plan(position)
        comments, moments = [], []
        wanted: list[dict[int, Wanted]] = [{} for _ in self.sources]
        for place, (origin, start, stop, luck) in enumerate(plan.groups):
            store = self.sources[origin].contexts.store
            moment = store.moment_of(start)
            comments.append(store.comments.between(start, stop))
            moments.append((origin, *moment))
            if luck >= self.drop_context:
                lonely = luck < self.drop_context + self.drop_nearby
                wanted[origin][place] = (*moment, ["nearby"] if lonely else [])
        contexts = [Context()] * len(comments)
        for source, own in zip(self.sources, wanted, strict=True):
            for place, context in zip(own, source.contexts.many([*own.values()]), strict=True):
                contexts[place] = context
        return Batch(contexts, comments, moments=moments, filler=plan.filler)


class ClipBatches(Dataset[Batch]):
    """Held-out clips. All processes take equally many steps, and each clip counts once."""

    def __init__(
        self,
        contexts: ContextBuilder,
        clips: Sequence[Clip],
        comments_of: Callable[[Clip], Sequence[str]],
        clips_per_batch: int,
        shard: Shard,
    ) -> None:
        self.contexts, self.clips, self.comments_of = contexts, clips, comments_of
        self.size, self.shard = clips_per_batch, shard

    def __len__(self) -> int:
        return -(-len(self.clips) // (self.size * self.shard.processes))

    def __getitem__(self, position: Position) -> Batch:
        start = (position[1] * self.shard.processes + self.shard.rank) * self.size
        mine = self.clips[start : start + self.size]
        clips = mine or self.clips[:1]
        numbers = self.contexts.store.video_numbers
        contexts = self.contexts.many([(numbers[c.video_id], c.second or 0, ()) for c in clips])
        return Batch(contexts, [self.comments_of(clip) for clip in clips], clips, filler=not mine)


def references(clip: Clip) -> Sequence[str]:
    return clip.references


def candidates(clip: Clip) -> Sequence[str]:
    """Each text of the clip's lists once, sorted, so that order gives no answer away."""
    return sorted({text for candidate_list in clip.lists for text in candidate_list.texts})


class Positions(DistributedSampler[Position | Plan]):
    """The batches that remain of an epoch, from where `start` says that it stands.

    The batches shard themselves. Being a DistributedSampler keeps Lightning from adding its
    own, which repeats samples to fill the last batch.
    """

    def __init__(
        self,
        batches: TrainingBatches | ClipBatches,
        start: Callable[[], Position] = lambda: (0, 0),
    ) -> None:
        self.batches, self.start = batches, start

    def __len__(self) -> int:
        return len(self.batches)

    def __iter__(self) -> Iterator[Position | Plan]:
        epoch, first = self.start()
        positions = ((epoch, number) for number in range(first, len(self)))
        if isinstance(self.batches, TrainingBatches):
            return map(self.batches.plan, positions)
        return positions
