"""Add exports, subtitles and video files to what a dataset holds."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from zoo.data.headers import NoHeader, Table, plain
from zoo.data.manifest import WHOLE_VIDEO, ContextRecipe, Kind
from zoo.data.scanning import comment_counts
from zoo.data.source import EXTRACTABLE, VIDEOS, Source, conform, video_table
from zoo.data.splits import assign_splits
from zoo.data.spool import Spool
from zoo.data.store import Store
from zoo.errors import UserError
from zoo.ingest.fields import NAME_COLUMNS, Fields
from zoo.ingest.matching import (
    SUBTITLE_SUFFIXES,
    VIDEO_SUFFIXES,
    match_files,
    moved,
    one_each,
    title_in,
)
from zoo.ingest.merging import merged_parts
from zoo.ingest.notes import Notes
from zoo.ingest.privacy import masked
from zoo.ingest.readers.formats import files_in, read_tables
from zoo.ingest.readers.subtitles import read_transcript
from zoo.ingest.tables import STAND_IN, Incoming, latest
from zoo.quiet import progress

TABLES = "tables"


@dataclass(frozen=True)
class Exports:
    """The files of one import.

    Attributes:
        columns: The header of each field that is not under a known one.
        earlier: The dataset that they add to.
    """

    paths: Sequence[Path]
    columns: Mapping[str, str]
    earlier: Store | None
    notes: Notes

    def read(
        self, comments: Spool, finish: Callable[[pl.DataFrame], pl.DataFrame]
    ) -> tuple[Source, dict[str, Path]]:
        """The dataset with the files added, and the video file of each id.

        Args:
            comments: Receives all comments, each part as `finish` returns it.
        """
        files = files_in(self.paths)
        films, subtitles = (_of_kind(files, kind) for kind in (VIDEO_SUFFIXES, SUBTITLE_SUFFIXES))
        exports = [
            f for f in files if f.suffix.lower() not in {*VIDEO_SUFFIXES, *SUBTITLE_SUFFIXES}
        ]
        with Spool(comments.folder) as arrivals:
            incoming = Incoming(arrivals, self.notes)
            owners, unread = self._read_tables(incoming, self._without_twins(exports))
            kind = self._kind(incoming)
            stored = self._stored_videos()
            named = latest([stored, incoming.counts.select("video_id"), incoming.videos])
            titles = {k: t for k, t in named.select("video_id", "title").rows() if k[0] != STAND_IN}
            owners = moved(films, self.earlier.video_files if self.earlier else {}) | owners
            ids = match_files([*films, *subtitles, *incoming.nameless.values()], titles, owners)
            stand_ins = {key: ids[file] for key, file in incoming.nameless.items()}
            self._note_shared(incoming.nameless, stand_ins)
            video_files = one_each(films, ids, self.notes.file)
            videos = self._videos(incoming, stored, stand_ins, ids, video_files)
            videos = self._with_transcripts(videos, one_each(subtitles, ids, self.notes.file))
            held = self.earlier is not None or incoming.counts["count"].sum() or films
            if not held and (unread or videos["description"].is_null().all()):
                raise next(iter(unread.values()), self._no_comments())

            numbers = {video_id: number for number, video_id in enumerate(videos["video_id"])}
            numbers |= {key: numbers[video_id] for key, video_id in stand_ins.items()}
            parts = merged_parts(incoming, self.earlier, numbers)
            for part in progress(parts, "Merging"):
                comments.add(finish(part))
        recipe = WHOLE_VIDEO if kind == "hot" else ContextRecipe()
        videos = assign_splits(videos, comments)
        return Source(TABLES, kind, videos, parts=comments, recipe=recipe), video_files

    def _without_twins(self, files: list[Path]) -> list[Path]:
        """Downloaders save the same live comments as XML and as ASS, whose times are rounded."""
        originals = {file.with_suffix("") for file in _of_kind(files, [".xml"])}
        twins = {f for f in _of_kind(files, [".ass", ".ssa"]) if f.with_suffix("") in originals}
        for file in sorted(twins):
            self.notes.file(file, "skipped file, its XML is read instead")
        return [file for file in files if file not in twins]

    def _read_tables(
        self, incoming: Incoming, files: list[Path]
    ) -> tuple[dict[Path, str], dict[Path, NoHeader]]:
        """Returns the video that each .info.json describes, and the files that held no table."""
        owners: dict[Path, str] = {}
        unread: dict[Path, NoHeader] = {}
        seen: set[str] = set()

        def tables() -> Iterator[tuple[Path, Table]]:
            for file, table in read_tables(files, self.paths, Fields(self.columns), unread):
                seen.update(map(plain, table.headers.values()))
                if file.name.lower().endswith(".info.json") and "video_id" in table.headers:
                    owners.setdefault(file, next(table.batches())["video_id"][0])
                yield file, table

        incoming.read(tables())
        if absent := [name for name in self.columns.values() if name and plain(name) not in seen]:
            raise UserError(
                f"no file has a column {absent[0]!r}. Check the spelling after --column."
            )
        for file in unread:
            self.notes.file(file, "skipped file, no comments or videos in it")
        for file in _of_kind(list(incoming.nameless.values()), [".xml", ".ass", ".ssa"], False):
            self.notes.file(file, "a file without video ids, taken as one video")
        return {file: video_id for file, video_id in owners.items() if video_id}, unread

    def _note_shared(self, files: Mapping[str, Path], ids: Mapping[str, str]) -> None:
        first: dict[str, Path] = {}
        for key, file in files.items():
            if first.setdefault(ids[key], file) != file:
                self.notes.file(file, "a file whose name gives it the video of another")

    def _kind(self, incoming: Incoming) -> Kind:
        untimed = incoming.commenting - incoming.timed
        if incoming.timed and untimed:
            live, hot = (self.notes.name(min(origins)) for origins in (incoming.timed, untimed))
            raise UserError(
                f"the comments of {live} have times and those of {hot} do not. "
                "Import live and whole-video comments as two datasets."
            )
        kind: Kind = "live" if incoming.timed else "hot"
        if self.earlier is None or not comment_counts(self.earlier).any():
            return kind
        if incoming.commenting and kind != self.earlier.manifest.kind:
            raise UserError(
                f"the dataset holds {self.earlier.manifest.kind} comments and these are {kind} "
                "ones.\nChoose another name, or discard it with --replace."
            )
        return self.earlier.manifest.kind

    def _stored_videos(self) -> pl.DataFrame:
        """One that nothing could have been trained on may still change its split."""
        if self.earlier is None:
            return VIDEOS.to_frame()
        used = pl.Series(comment_counts(self.earlier) > 0)
        split = pl.when(pl.col("description").is_not_null() | used).then("split")
        return video_table(self.earlier).with_columns(split)

    def _videos(
        self,
        incoming: Incoming,
        stored: pl.DataFrame,
        stand_ins: Mapping[str, str],
        ids: Mapping[Path, str],
        video_files: Mapping[str, Path],
    ) -> pl.DataFrame:
        files = [*video_files.values(), *incoming.nameless.values()]
        by_name = pl.DataFrame(
            [(ids[file], title_in(file)) for file in files],
            {"video_id": pl.String, "title": pl.String},
            orient="row",
        )
        new = latest([incoming.counts.select("video_id"), incoming.videos])
        new = new.with_columns(pl.col("video_id").replace(stand_ins))
        videos = imported_over(latest([by_name, stored]), latest([new]))
        return videos.with_columns(masked(videos[name]) for name in ("title", "description"))

    def _with_transcripts(self, videos: pl.DataFrame, files: Mapping[str, Path]) -> pl.DataFrame:
        known, said = set(videos["video_id"]), {}
        for video_id, file in files.items():
            if video_id not in known:
                self.notes.file(file, "skipped file, subtitles of no known video")
            elif transcript := read_transcript(file):
                said[video_id] = transcript
            else:
                self.notes.file(file, "skipped file, no subtitles in it")
        found = pl.DataFrame({"video_id": list(said), "transcript": list(said.values())})
        return imported_over(videos, found)

    def _no_comments(self) -> UserError:
        notes = [f"{what}: {count:,}" for what, count in self.notes.counts.items()]
        return UserError("\n".join(["these files hold no comments.", *notes, NAME_COLUMNS]))


def imported_over(videos: pl.DataFrame, new: pl.DataFrame) -> pl.DataFrame:
    """The videos of both, in order. A new value replaces an earlier one, extracted or not."""
    new = conform(new, VIDEOS)
    given = pl.concat_list(pl.when(pl.col(n).is_not_null()).then(pl.lit(n)) for n in EXTRACTABLE)
    merged = latest([videos, new]).join(new.select("video_id", given=given), "video_id", "left")
    left = pl.col("extracted").list.set_difference(pl.col("given").fill_null([]))
    extracted = pl.when(left.list.len() > 0).then(left.list.sort())
    return merged.with_columns(extracted).drop("given").sort("video_id")


def _of_kind(files: Sequence[Path], suffixes: Sequence[str], wanted: bool = True) -> list[Path]:
    return [file for file in files if (file.suffix.lower() in suffixes) == wanted]
