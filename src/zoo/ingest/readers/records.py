"""Tables whose values have types: JSON, JSON Lines, yt-dlp's .info.json, and Parquet."""

import json
import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow as pa
import pyarrow.json
import pyarrow.parquet as pq

from zoo.data.headers import HEADER_ROWS, NoHeader, Table, cells_table, headers_at, plain
from zoo.data.text_files import Lines, check_size, encoding_of, read_text
from zoo.errors import UserError
from zoo.ingest.fields import NAME_COLUMNS, WANTED, Fields
from zoo.ingest.tables import READERS

Record = Mapping[str, Any]
Numbered = Sequence[tuple[int, Record]]
BATCH_ROWS = 100_000
EXACT = {16: 2**11, 32: 2**24, 64: 2**53}  # a float of so many bits has lost digits above this
INFO = {
    "video_id": "id",
    "title": "title",
    "description": "description",
    "duration": "duration",
    "category": "category",
    "video_likes": "like_count",
    "video_comments": "comment_count",
    "shares": "repost_count",
}


def read_json(path: Path, fields: Fields) -> Iterator[Table]:
    """Whatever the suffix says, a file whose first lines are whole objects is JSON Lines."""
    with path.open(encoding=(encoding := encoding_of(path)), errors="replace") as file:
        start = file.read(1 << 20).lstrip("\ufeff \t\r\n")
    first, _, rest = start.partition("\n")
    whole_lines = first.startswith("{") and first.rstrip().endswith("}") and rest.strip()
    if whole_lines or (path.suffix.lower() != ".json" and start.startswith("{")):
        yield from _read_lines(path, encoding, fields)
        return
    document = _parse(read_text(path), str(path)) if start else []
    if isinstance(document, dict) and not _is_info(document):
        lists = [value for value in document.values() if _are_records(value)]
        about = {key: value for key, value in document.items() if _is_video_key(key, fields)}
        document = [about | r for r in lists[0]] if len(lists) == 1 else about and document
    records = [document] if document and isinstance(document, dict) else document
    if not _are_records(records):
        raise NoHeader(f"{path} holds no list of comments or videos.")
    yield from _tables(path, list(enumerate(records, start=1)), {}, fields, "record")


def _read_lines(path: Path, encoding: str, fields: Fields) -> Iterator[Table]:
    """A table for each block, since a later line may bring a key that earlier ones lack."""
    keys: dict[str, None] = {}
    first = 1
    with closing(Lines(path, encoding)) as lines:
        while block := lines.block():
            count = block.count("\n")
            if table := _fast(path, block, first, count, keys, fields):
                yield table
            elif records := _plain(path, block, first):
                yield from _tables(path, records, keys, fields, "line")
            first += count


def _plain(path: Path, block: str, first: int) -> Numbered:
    lines = enumerate(block.lstrip("\ufeff").split("\n"), start=first)
    records = [(n, _parse(line, f"{path}, line {n},")) for n, line in lines if line.strip()]
    for number, record in records:
        if not isinstance(record, dict):
            raise UserError(f"{path}, line {number}, is not an object. Mend or delete it.")
    return records


def _fast(
    path: Path, block: str, first: int, count: int, keys: dict[str, None], fields: Fields
) -> Table | None:
    """None unless each line is an object, and the wanted values are all texts or integers."""
    data = block.encode()
    try:
        options = pyarrow.json.ReadOptions(use_threads=False, block_size=len(data) + 1)
        table = pyarrow.json.read_json(pa.BufferReader(data), options)
        sample = table[:HEADER_ROWS].to_pylist()
    except (pa.ArrowException, UnicodeError, OverflowError):
        return None
    if len(table) != count or _is_info(sample[0]) or not keys.keys() <= set(table.column_names):
        return None
    headers = _headers(str(path), table.column_names, sample, fields)
    if any(table[key].type not in (pa.string(), pa.int64(), pa.null()) for key in headers.values()):
        return None
    keys |= dict.fromkeys(table.column_names)
    cells = _typed_cells(path, table, headers, first)
    return Table(str(path), headers, lambda: iter([cells]))


def _parse(text: str, where: str) -> Any:
    try:
        return json.loads(text, strict=False)
    except (ValueError, RecursionError) as error:
        raise UserError(
            f"{where} is not whole JSON ({error}). Mend it, or export the file again."
        ) from error


def _are_records(value: Any) -> bool:
    return bool(value) and isinstance(value, list) and all(isinstance(x, dict) for x in value)


def _is_video_key(key: str, fields: Fields) -> bool:
    return key != "id" and any(plain(key) in fields.of_comments[f] for f in ("video_id", "title"))


def _is_info(record: Record) -> bool:
    return "id" in record and ("extractor" in record or isinstance(record.get("comments"), list))


def _tables(
    path: Path, records: Numbered, keys: dict[str, None], fields: Fields, unit: str
) -> Iterator[Table]:
    if _is_info(records[0][1]):
        yield from _info_tables(path, records, fields, unit)
        return
    keys |= dict.fromkeys(key for _, record in records for key in record)
    sample = [record for _, record in records[:HEADER_ROWS]]
    yield _table(str(path), records, _headers(str(path), list(keys), sample, fields), unit)


def _info_tables(path: Path, infos: Numbered, fields: Fields, unit: str) -> Iterator[Table]:
    """yt-dlp lists replies among the comments, each with its `parent`."""
    infos = [(n, info) for n, info in infos if info.get("_type", "video") == "video"]
    if not infos:
        raise NoHeader(f"{path} describes a playlist, not a video.")
    videos = [
        (n, {key: i.get(key) for key in INFO.values()} | {"category": _category(i)})
        for n, i in infos
    ]
    wanted = {field: key for field, key in INFO.items() if fields.named.get(field) != ""}
    yield _table(str(path), videos, wanted, unit)
    for number, info in infos:
        if not _are_records(comments := info.get("comments", [])):
            continue
        replies = Counter(str(comment.get("parent", "root")) for comment in comments)
        threaded = replies.keys() != {"root"}
        records = [
            {"replies": replies[str(comment.get("id"))] if threaded else None}
            | comment
            | {"video_id": info.get("id"), "comment_id": comment.get("id")}
            for comment in comments
        ]
        name = f"{path}, {unit} {number}" if len(infos) > 1 else str(path)
        keys = list(dict.fromkeys(key for record in records for key in record))
        headers = _headers(name, keys, records[:HEADER_ROWS], fields)
        yield _table(name, list(enumerate(records, start=1)), headers, "comment")


def _category(info: Record) -> Any:
    return next(iter(info.get("categories") or ()), None)


def _headers(
    name: str, keys: list[str], sample: Sequence[Record], fields: Fields
) -> dict[str, str]:
    rows = [["" if r.get(key) is None else str(r[key]) for key in keys] for r in sample]
    if not (places := fields(keys, rows)):
        raise NoHeader(f"{name} lacks {WANTED}. It has: {', '.join(keys)[:200]}\n{NAME_COLUMNS}")
    return {field: keys[places[field]] for field in headers_at(name, keys, places)}


def _table(name: str, records: Numbered, headers: Mapping[str, str], unit: str) -> Table:
    def text(field: str, value: Any) -> str | None:
        if isinstance(value, str):
            return value.encode(errors="ignore").decode()  # JSON can hold half an emoji
        if isinstance(value, list) and field == "knowledge":
            return "\n".join(map(str, value))
        if isinstance(value, list | dict):
            raise _nested(name, field, headers[field])
        if isinstance(value, float):
            return _float_text(value, EXACT[64])
        return None if value is None else str(value)

    def batches() -> Iterator[pl.DataFrame]:
        for start in range(0, len(records), BATCH_ROWS):
            rows = [
                (number, *(text(field, record.get(key)) for field, key in headers.items()))
                for number, record in records[start : start + BATCH_ROWS]
            ]
            yield cells_table(rows, list(headers))

    return Table(name, headers, batches, unit)


def _float_text(value: float, exact: int) -> str | None:
    """A column of whole numbers with gaps is often saved as floats, with NaN for the gaps."""
    if math.isnan(value):
        return None
    if abs(value) > exact:
        return f"{value:.9E}"  # as a spreadsheet rounds, which is refused for an id
    return str(int(value) if value.is_integer() else value)


def _nested(name: str | Path, field: str, key: str) -> UserError:
    return UserError(
        f"{name}: {key!r} holds lists or objects, not plain values.\nFlatten it, name another "
        f"column with --column {field}=HEADER, or leave it unread with --column {field}="
    )


def read_parquet(path: Path, fields: Fields) -> Iterator[Table]:
    check_size(path, streamed=True)

    def read(rows: int, columns: list[str] | None = None) -> Iterator[pa.RecordBatch]:
        try:
            with path.open("rb") as file:
                parquet = pq.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
                for batch in parquet.iter_batches(rows, columns=columns):
                    batch.validate(full=True)
                    yield batch
        except (pa.ArrowException, OSError) as error:
            raise UserError(f"{path} is not whole Parquet ({error}). Export it again.") from error

    def batches() -> Iterator[pl.DataFrame]:
        first = 1
        for batch in read(BATCH_ROWS, list({*headers.values()})):
            yield _typed_cells(path, batch, headers, first)
            first += len(batch)

    if (head := next(read(HEADER_ROWS), None)) is not None:
        columns = dict(zip(head.schema.names, map(_column, head.columns), strict=True))
        readable = (key for key, own in columns.items() if not _is_opaque(own))
        sample = pl.DataFrame({key: columns[key].cast(pl.String, strict=False) for key in readable})
        headers = _headers(str(path), head.schema.names, sample.to_dicts(), fields)
        yield Table(str(path), headers, batches, "row")


def _typed_cells(
    path: Path, rows: pa.Table | pa.RecordBatch, headers: Mapping[str, str], first: int
) -> pl.DataFrame:
    cells = {"line": pl.int_range(first, first + len(rows), eager=True)}
    for field, key in headers.items():
        column = _column(rows[key], unit_ms=1 if field == "time_ms" else 1000)
        if column.dtype == pl.List(pl.String) and field == "knowledge":
            column = column.list.join("\n")
        elif column.dtype.is_nested():
            raise _nested(path, field, key)
        elif _is_opaque(column):
            raise UserError(f"{path}: {key!r} holds bytes. Save it as text.")
        elif column.dtype.is_float() and field not in READERS:  # those take floats, and faster
            exact = EXACT[rows[key].type.bit_width]
            texts = [None if x is None else _float_text(x, exact) for x in column.to_list()]
            column = pl.Series(texts, dtype=pl.String)
        cells[field] = column.cast(pl.String)
    return pl.DataFrame(cells)


def _column(values: pa.Array | pa.ChunkedArray, unit_ms: int = 1000) -> pl.Series:
    """Arrow writes dates, in UTC, and decimals as text: polars lacks some zones and widths."""
    if pa.types.is_duration(values.type):
        return pl.Series(values).dt.total_milliseconds() / unit_ms
    if pa.types.is_timestamp(values.type):
        values = values.cast(pa.timestamp(values.type.unit))
    if pa.types.is_decimal(values.type):
        return pl.Series(values.cast(pa.string())).str.replace(r"\.0+$", "")
    return pl.Series(values.cast(pa.string()) if pa.types.is_temporal(values.type) else values)


def _is_opaque(column: pl.Series) -> bool:
    return column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Object, pl.Extension)
