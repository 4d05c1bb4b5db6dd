"""Read people's ratings of comments, which stand in for engagement."""

from pathlib import Path

import polars as pl

from zoo.data.store import Store
from zoo.errors import UserError
from zoo.spreadsheets import FORMULA

FIELDS = ("rating", "video_id", "text")
HEADER = "Its first row must be: video_id,text,rating (and second, for live comments)"


def read_ratings(path: Path, store: Store) -> pl.DataFrame:
    """`video`, `second`, `text` and `engagement`: the mean rating, from 1–5 scaled to 0–1."""
    from zoo.data.delimited import read_table  # its libraries are needed only here

    if not path.is_file():
        raise UserError(f"{path} is not a file. Give --data.ratings a table, or null.")
    live = store.manifest.kind == "live"
    table = read_table(path, (*FIELDS, "second") if live else FIELDS, HEADER)

    def number(name: str) -> pl.Expr:
        return pl.col(name).str.replace(",", ".").cast(pl.Float64, strict=False)

    guarded = pl.col("video_id", "text")  # against a spreadsheet's formulas; an id may begin with -
    table = table.with_columns(guarded.str.replace(f"^'({FORMULA.pattern})", "$1")).with_columns(
        video=pl.col("video_id").replace_strict(
            store.video_numbers, default=None, return_dtype=pl.Int32
        ),
        second=(number("second").floor() if live else pl.lit(0)).cast(pl.Int32, strict=False),
        engagement=(number("rating") - 1) / 4,
    )
    for needed, right in {
        f"a video of {store.name!r}": pl.col("video").is_not_null(),
        "a comment": pl.col("text").is_not_null(),
        "a second": pl.col("second") >= 0,
        "a rating from 1 to 5": pl.col("engagement").is_between(0, 1),
    }.items():
        if lines := table.filter(~right.fill_null(False))["line"].to_list():
            raise UserError(f"{path}, line {lines[0]}, needs {needed}. Mend or delete that row.")
    if not store.in_split("train")[table["video"].to_numpy()].any():
        raise UserError(f"{path} rates no comment on a training video of {store.name!r}.")
    keys = ["video", "second", "text"]
    return table.group_by(keys).agg(pl.col("engagement").mean()).sort(keys)
