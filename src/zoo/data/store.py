"""Read a stored dataset: Parquet tables, and memory-mapped features and derived tables."""

import os
import weakref
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any, Self, overload

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray

from zoo.cache import Cache, key_of
from zoo.data.batch import VIDEO_TEXTS, CandidateList, Clip, Features, Input, ListKind, Split
from zoo.data.derived import FORMAT, Parts, mapped
from zoo.data.manifest import Manifest, damaged
from zoo.data.timeline import SECOND_BITS, Timeline, keyed
from zoo.data.tracks import Track, video_spans
from zoo.data.versions import hold
from zoo.data.video_files import read_video_files

ABOUT: list[str] = [*VIDEO_TEXTS, "knowledge"]
REFERENCES = 5  # of a clip; also the targets of a hot-comment video
PART_ROWS = 65_536  # read at a time
WIDE_PART_ROWS = 256  # the same for videos and clips


class Store:
    """One version of a dataset. Tables are read when first used.

    An opened version stays on disk until its store is closed or dropped, whatever is imported.

    Videos are numbered by their row. Comments are sorted by video, then by time (live) or
    by engagement (hot). A *moment* is one second of a video; all comments of a hot-comment
    video share second 0.

    Args:
        shared: Keep derived tables in files that all processes map, not in this one's memory.
            Runs do; importing and describing a dataset do not.
    """

    def __init__(self, folder: Path, manifest: Manifest, shared: bool = False) -> None:
        self.folder, self.manifest, self.shared = folder, manifest, shared
        self._derived: dict[str, pa.Table] = {}
        self.base: Store | None = None  # what this is a variant of
        self._release: Callable[[], object] = lambda: None

    @classmethod
    def open(cls, dataset: Path, shared: bool = False) -> "Store":
        manifest = Manifest.read(dataset)
        store = cls(dataset / manifest.fingerprint, manifest, shared)
        if (descriptor := hold(store.folder)) is not None:
            store._release = weakref.finalize(store, os.close, descriptor)
        for name, size in manifest.files.items():
            file = store.folder / name
            if not file.is_file() or file.stat().st_size != size:
                if Manifest.read(dataset) != manifest:  # an import has just replaced it
                    return cls.open(dataset, shared)
                fault = f"should have {size} bytes" if file.is_file() else "is missing"
                raise damaged(dataset, f"{file} {fault}")
        return store

    def close(self) -> None:
        """Let a later import delete this version."""
        self._release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        # A worker process maps the files again instead of receiving a copy.
        return type(self), (self.folder, self.manifest, self.shared), {"base": self.base}

    @property
    def dataset(self) -> Path:
        """The folder of the dataset that this is a version of."""
        return (self.base or self).folder.parent

    @cached_property
    def video_files(self) -> dict[str, Path]:
        """The file of each video id that has one, where it lay when it was last imported."""
        files = read_video_files(self.dataset)
        return {key: file for key, file in files.items() if key in self.video_numbers}

    @property
    def name(self) -> str:
        return self.dataset.name

    def table(self, name: str, columns: list[str] | None = None) -> pa.Table:
        return pq.ParquetFile(self.folder / f"{name}.parquet").read(columns)

    def parts(
        self, name: str, columns: list[str] | None = None, rows: int | None = None
    ) -> Iterator[pa.Table]:
        """A table, some rows at a time. Yields at least once."""
        with pq.ParquetFile(self.folder / f"{name}.parquet", pre_buffer=False) as file:
            if not file.metadata.num_rows:
                yield file.read(columns)
                return
            for batch in file.iter_batches(rows or PART_ROWS, columns=columns, use_threads=False):
                yield pa.Table.from_batches([batch])

    def derived(self, name: str, parts: Parts, *settings: Any) -> pa.Table:
        """A table that follows from this version and the JSON `settings`, computed only once."""
        name = f"{name}-{key_of(FORMAT, *settings)[:12]}"
        if name not in self._derived:
            spare = Cache("derived").path.with_suffix("") / self.manifest.fingerprint
            folders = [self.folder / "derived", spare] if self.shared else []
            self._derived[name] = mapped(name, parts, folders)
        return self._derived[name]

    def prepare(self) -> None:
        """Map all that contexts are made of, deriving what is not there yet."""
        _ = self.comments, self.shown, self.retrieved, self.tracks, self.durations
        _ = self._about, self._shipped_contexts

    @cached_property
    def videos(self) -> list[dict[str, Any]]:
        """Every column of every video, in memory. Batches are made without it."""
        return list(self.table("videos").to_pylist())

    @cached_property
    def video_ids(self) -> list[str]:
        return list(self._of_videos("video_id").to_pylist())

    @cached_property
    def video_numbers(self) -> dict[str, int]:
        return {video_id: number for number, video_id in enumerate(self.video_ids)}

    def about(self, video: int) -> dict[str, Any]:
        """Those of a video's texts and knowledge that it has."""
        return {name: value for name, column in self._about if (value := column[video].as_py())}

    @cached_property
    def comments(self) -> Timeline:
        return self._timeline("comments")

    @cached_property
    def shipped(self) -> Timeline:
        """The comments that a release selected for contexts, if it did."""
        return self._timeline("shown")

    @cached_property
    def shown(self) -> Timeline:
        """What contexts draw on: the release's own selection if it has one, else all comments."""
        return self.shipped or self.comments

    @cached_property
    def retrieved(self) -> Timeline:
        return self._timeline("retrieved")

    @cached_property
    def groups(self) -> NDArray[np.int32]:
        """For each video, a number that it shares with its re-uploads."""
        return np.array(self._of_videos("group"), dtype=np.int32)

    @cached_property
    def leaked(self) -> NDArray[np.bool_]:
        """For each video, whether it is held out but duplicates a training video."""
        training = self.in_split("train")
        return np.isin(self.groups, self.groups[training]) & ~training

    @cached_property
    def tracks(self) -> dict[Input, Track]:
        return {name: self._track(name, kind) for name, kind in self.manifest.features.items()}

    @cached_property
    def edges(self) -> NDArray[np.int64]:
        """The row of `comments` where each video begins, and their number."""
        return self.comments.edges(len(self.groups))

    @cached_property
    def durations(self) -> list[float]:
        """Each video's length: as stated, else up to its last frame, else its last comment."""
        ends = np.ones(len(self.groups))
        said = np.diff(self.edges) > 0
        ends[said] = self.comments.keys[self.edges[1:][said] - 1] % (1 << SECOND_BITS) + 1
        if frames := self.tracks.get("frames"):
            shown = frames.spans[:, 1] > 0
            ends[shown] = frames.times[frames.spans[shown, 1] - 1] + 1
        stated = self._of_videos("duration").fill_null(0).to_numpy()
        return list(np.where(stated, stated, ends).tolist())

    def shipped_context(self, video: int, second: int) -> dict[str, Any] | None:
        """The release's own context for this moment, if it has one."""
        keys, table = self._shipped_contexts
        key = (int(video) << SECOND_BITS) + second
        row = int(keys.searchsorted(key))
        found = row < len(keys) and keys[row] == key
        return table.slice(row, 1).to_pylist()[0] if found else None

    def video_parts(self) -> Iterator[range]:
        """All videos, in runs that have about PART_ROWS comments."""
        firsts = np.flatnonzero(np.diff(self.edges[:-1] // PART_ROWS, prepend=-1))
        return (range(*ends) for ends in pairwise([*firsts.tolist(), len(self.groups)]))

    def moments_of(self, videos: range) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """The first row and the number of comments of each moment of these videos."""
        first, stop = self.edges[[videos.start, videos.stop]]
        starts = first + np.flatnonzero(np.diff(self.comments.keys[first:stop], prepend=-1))
        return starts, np.diff(starts, append=stop)

    def moments(self, split: Split) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """The same for a split."""
        starts, counts = self.moments_of(range(len(self.groups)))
        wanted = self.in_split(split)[self.comments.keys[starts] >> SECOND_BITS]
        return starts[wanted], counts[wanted]

    def moment_of(self, row: int) -> tuple[int, int]:
        """The video and second of a comment."""
        return divmod(int(self.comments.keys[row]), 1 << SECOND_BITS)

    def split_texts(self, split: Split) -> pa.Array:
        """A copy, in memory."""
        return self.comments.texts.filter(np.repeat(self.in_split(split), np.diff(self.edges)))

    def sample_rows(self, split: Split, most: int) -> NDArray[np.int64]:
        """At most so many rows of a split's comments, evenly spaced."""
        counts = np.diff(self.edges) * self.in_split(split)
        ends = counts.cumsum()
        places = np.arange(0, ends[-1], ends[-1] // most + 1)
        return np.asarray(places + (self.edges[1:] - ends)[ends.searchsorted(places, "right")])

    def clip_rows(
        self, split: Split, keep_duplicates: bool = False, left_out: Sequence[str] = ()
    ) -> NDArray[np.int64]:
        """Which of a split's frozen clips count."""
        barred = self.leaked.copy()
        barred[[self.video_numbers[video_id] for video_id in left_out]] = True
        videos = self.table(f"{split}-clips", ["video"])["video"].to_numpy()
        return np.flatnonzero(~barred[videos] | keep_duplicates)

    def clips(
        self,
        split: Split,
        limit: int | None = None,
        keep_duplicates: bool = False,
        left_out: Sequence[str] = (),
    ) -> list[Clip]:
        """The frozen clips of a held-out split. Their order is random, so any head is a sample."""
        return list(Clips(self, split, self.clip_rows(split, keep_duplicates, left_out)[:limit]))

    def duplicate_videos(self, split: Split) -> int:
        """How many videos of a held-out split duplicate a training video."""
        return int((self.leaked & self.in_split(split)).sum())

    def in_split(self, split: Split) -> NDArray[np.bool_]:
        return np.asarray(self._splits == split)

    @cached_property
    def _splits(self) -> NDArray[np.str_]:
        return np.array(self._of_videos("split").to_pylist(), dtype=str)

    def _of_videos(self, column: str) -> pa.ChunkedArray:
        return self.table("videos", [column])[column]

    def _track(self, name: Input, features: Features) -> Track:
        times = self.derived(f"{name}-times", lambda: self.parts(name, ["time"]))
        spans = self.derived(
            f"{name}-spans", lambda: [video_spans(self.parts(name, ["video"]), len(self.groups))]
        )
        return Track(str((self.folder / f"{name}.f32").absolute()), features, times, spans)

    def _timeline(self, name: str) -> Timeline:
        columns = ["video", "second", "text"]
        return Timeline(self.derived(name, lambda: map(keyed, self.parts(name, columns))))

    @cached_property
    def _about(self) -> list[tuple[str, pa.ChunkedArray]]:
        table = self.derived("videos", lambda: self.parts("videos", ABOUT, WIDE_PART_ROWS))
        return [(name, table[name]) for name in ABOUT if table[name].null_count < len(table)]

    @cached_property
    def _shipped_contexts(self) -> tuple[NDArray[np.int64], pa.Table]:
        moments, texts = ["video", "second"], ["nearby", "knowledge"]
        keys = self.derived("context-keys", lambda: map(keyed, self.parts("contexts", moments)))
        table = self.derived("contexts", lambda: self.parts("contexts", texts))
        return keys["key"].to_numpy(), table


@dataclass(frozen=True, eq=False)
class Clips(Sequence[Clip]):
    """Some rows of a split's frozen clips. Each is read when it is asked for.

    Attributes:
        kinds: The lists to keep, or None for all.
    """

    store: Store
    split: Split
    rows: NDArray[np.int64]
    kinds: Sequence[ListKind] | None = None

    def __len__(self) -> int:
        return len(self.rows)

    @overload
    def __getitem__(self, index: int) -> Clip: ...
    @overload
    def __getitem__(self, index: slice) -> list[Clip]: ...
    def __getitem__(self, index: int | slice) -> Clip | list[Clip]:
        chosen, table = range(len(self))[index], self.table
        if isinstance(chosen, int):
            return self._clip(table, chosen)
        return [self._clip(table, place) for place in chosen]

    @property
    def table(self) -> pa.Table:
        """All clips of the split."""
        name = f"{self.split}-clips"
        return self.store.derived(name, lambda: self.store.parts(name, rows=WIDE_PART_ROWS))

    def held_kinds(self) -> set[ListKind]:
        """The kinds of list that these clips have in the store."""
        lists = self.table["lists"]
        owners = pc.list_parent_indices(lists).to_numpy()
        kinds = pc.struct_field(pc.list_flatten(lists), "kind")
        return set(kinds.filter(np.isin(owners, self.rows)).unique().to_pylist())

    def _clip(self, table: pa.Table, index: int) -> Clip:
        row = int(self.rows[index])
        lists = [
            CandidateList(**found.as_py())
            for found in table["lists"][row]
            if self.kinds is None or found["kind"].as_py() in self.kinds
        ]
        video, second, references, needs = (
            table[name][row].as_py() for name in ("video", "second", "references", "needs")
        )
        live = self.store.manifest.kind == "live"
        video_id = self.store.video_ids[video]
        return Clip(index, video_id, second if live else None, references, lists, needs)
