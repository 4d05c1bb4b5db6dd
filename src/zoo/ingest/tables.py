"""Turn tables of videos and comments into the store's columns."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from zoo.data.batch import VIDEO_TEXTS
from zoo.data.delimited import read_table
from zoo.data.manifest import Kind
from zoo.data.source import COMMENTS, VIDEOS, conform
from zoo.errors import UserError, unknown_name
from zoo.ingest import values

COMMENT_FIELDS = ("text", "time", "likes", "replies", "posted_at")
VIDEO_FIELDS = (*VIDEO_TEXTS, "category", "duration", "knowledge")
FIELDS = ("video_id", *COMMENT_FIELDS, *VIDEO_FIELDS)
NAME_COLUMNS = "Name your columns, as in: --column video_id=HEADER --column text=HEADER"
MAX_CHARACTERS = 5000  # of a comment
ROUNDED_ID = re.compile(r"\d[.,]\d+E\+\d+", re.IGNORECASE)
Notes = dict[str, list[str]]  # what happened to a row -> the files and lines


@dataclass(frozen=True)
class Tables:
    """One table of videos and one of comments for each file, oldest first."""

    kind: Kind | None
    videos: list[pl.DataFrame]
    comments: list[pl.DataFrame]
    notes: Notes


def read_tables(paths: Sequence[Path], columns: Mapping[str, str]) -> Tables:
    """A file with a `text` column holds comments. Any file may describe videos."""
    for field in columns:
        if field not in FIELDS:
            raise unknown_name("field", field, FIELDS)
    notes: Notes = defaultdict(list)
    videos, comments, seen = [], [], set()
    kinds: dict[Kind, Path] = {}
    for path in paths:
        table = read_table(path, FIELDS, columns, NAME_COLUMNS)
        seen.update(table.columns)
        if not {"text", *VIDEO_FIELDS} & set(table.columns):
            raise UserError(f"{path} has no text column. Name it with --column text=HEADER.")
        table = _Cleaner(path, notes).clean(table)
        videos.append(conform(table, VIDEOS))
        if "text" in table.columns:
            kinds["live" if "time" in table.columns else "hot"] = path
            comments.append(conform(table, COMMENTS))
    if absent := [header for field, header in columns.items() if field not in seen]:
        raise UserError(f"no file has a column {absent[0]!r}. Check the spelling after --column.")
    if len(kinds) > 1:
        raise UserError(
            f"the comments of {kinds['live']} have times and those of {kinds['hot']} do not. "
            "Import live and whole-video comments as two datasets."
        )
    return Tables(next(iter(kinds), None), videos, comments, dict(notes))


class _Cleaner:
    """Parses one file's cells, and notes each row that it skips."""

    def __init__(self, path: Path, notes: Notes) -> None:
        self.path, self.notes = path, notes

    def clean(self, table: pl.DataFrame) -> pl.DataFrame:
        table = self.skip(table, pl.col("video_id").is_null(), "no video id")
        table = self.parse(table, "video_id", _video_id, pl.String())
        if "text" in table.columns:
            table = self.skip(table, pl.col("text").is_null(), "no text")
            too_long = pl.col("text").str.len_chars() > MAX_CHARACTERS
            table = self.skip(table, too_long, f"over {MAX_CHARACTERS} characters")
        for field in ("time", "duration"):
            table = self.parse(table, field, values.seconds, pl.Float64())
        for field in ("likes", "replies"):
            table = self.parse(table, field, values.count, pl.Int64())
        if "time" in table.columns and table["time"].is_null().all():
            table = table.drop("time")
        if "time" in table.columns:
            table = self.skip(table, pl.col("time").is_null(), "no time")
        if "posted_at" in table.columns:
            written = table["posted_at"]
            order = values.day_comes_first(written.drop_nulls().unique().to_list())
            table = self.parse(
                table, "posted_at", partial(values.date, day_first=order), pl.Datetime()
            )
            unread = table.filter(written.is_not_null() & table["posted_at"].is_null())
            self.note(unread, "kept without its unreadable date")
        if "knowledge" in table.columns:
            table = table.with_columns(pl.col("knowledge").str.split("\n"))
        return table

    def note(self, rows: pl.DataFrame, what: str) -> None:
        for line in rows["line"]:
            self.notes[what].append(f"{self.path}, line {line}")

    def skip(self, table: pl.DataFrame, condition: pl.Expr, reason: str) -> pl.DataFrame:
        self.note(table.filter(condition), f"skipped, {reason}")
        return table.remove(condition)

    def parse(
        self, table: pl.DataFrame, field: str, read: Callable[[str], Any], dtype: pl.DataType
    ) -> pl.DataFrame:
        """Read each distinct cell of a column once."""
        if field not in table.columns:
            return table
        cells = table[field].drop_nulls().unique(maintain_order=True)
        parsed = []
        for cell in cells:
            try:
                parsed.append(read(cell))
            except ValueError as error:
                line = table.filter(pl.col(field) == cell)["line"][0]
                raise UserError(
                    f"{self.path}, line {line}: cannot read {cell[:60]!r} as {field}: {error}.\n"
                    f"Mend the cell, or name the right column with --column {field}=HEADER."
                ) from error
        new = pl.Series(parsed, dtype=dtype)
        return table.with_columns(pl.col(field).replace_strict(cells, new, default=None))


def _video_id(text: str) -> str:
    if ROUNDED_ID.fullmatch(text):
        raise ValueError("a spreadsheet rounded the ids; export them again as text")
    return text
