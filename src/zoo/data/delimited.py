"""Read a CSV or TSV file as people save it."""

import csv
import io
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path

import chardet
import polars as pl

from zoo.errors import UserError

MAX_BYTES = 1 << 30
HEADER_ROWS = 30  # the header is among the first rows
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "gb18030", "cp1252"]
DELIMITERS = ",\t;|"


def read_table(
    path: Path, names: Sequence[str], columns: Mapping[str, str], remedy: str
) -> pl.DataFrame:
    """The fields that the file has, as text, with each row's `line`. Empty cells are null.

    Args:
        names: The fields to look for. The header must have the first.
        columns: The header of each field that is not under its own name.
        remedy: What to advise if there is no such header.
    """
    text = _text(path)
    fields = {_plain(name): name for name in names} | {_plain(h): f for f, h in columns.items()}
    key = names[0]
    found = _find_header(path, text, fields, key)
    if found is None:
        start = text[:1000].strip().partition("\n")[0][:80]
        raise UserError(
            f"{path} has no header row with a {key} column. It begins: {start!r}\n{remedy}"
        )
    delimiter, header_line, header = found
    named = {_plain(name) for name in columns.values()}
    overridden = {fields[name] for name in header if name in named}
    places: dict[str, int] = {}
    for place, name in enumerate(header):
        wanted = name in named or (name in fields and fields[name] not in overridden)
        if wanted and places.setdefault(fields[name], place) != place:
            raise UserError(f"{path} has two columns for {fields[name]}. Rename or delete one.")

    width = max(place for place, name in enumerate(header) if name) + 1
    rows = []
    for line, cells in _rows(path, text, delimiter, strict=True):
        if line <= header_line or not "".join(cells).strip():
            continue
        if len(cells) < width or any(cell.strip() for cell in cells[len(header) :]):
            raise UserError(
                f"{path}, line {line}, has {len(cells)} cells where the header has {width}.\n"
                "Mend or delete that row. Text that holds the separator needs quotes."
            )
        if _plain(cells[places[key]]) != header[places[key]]:  # a repeated header
            rows.append((line, *(cells[place].strip() or None for place in places.values())))
    schema = {"line": pl.Int64(), **dict.fromkeys(places, pl.String())}
    return pl.DataFrame(rows, schema=schema, orient="row")


def _plain(header: str) -> str:
    return re.sub(r"[\s_\-\ufeff]", "", header).lower()


def _text(path: Path) -> str:
    if path.stat().st_size > MAX_BYTES:
        raise UserError(f"{path} is over the limit of 1 GiB for a table. Split it into several.")
    data = path.read_bytes()
    encoding = chardet.detect(data, include_encodings=ENCODINGS, max_bytes=MAX_BYTES)["encoding"]
    try:
        return data.decode(encoding or "utf-8")
    except UnicodeDecodeError as error:
        raise UserError(
            f"{path} is cut off, or is not text ({error}). Save it again as CSV in UTF-8."
        ) from error


def _rows(path: Path, text: str, delimiter: str, strict: bool) -> Iterator[tuple[int, list[str]]]:
    """Each row, with the line that it starts on."""
    csv.field_size_limit(MAX_BYTES)
    lines = io.StringIO(text, newline=None)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
    line = 1
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise UserError(
            f"{path}, line {line}, is not a whole row ({error}).\n"
            "Look for an unclosed quote there, or export the file again."
        ) from error


def _find_header(
    path: Path, text: str, fields: Mapping[str, str], key: str
) -> tuple[str, int, list[str]] | None:
    """The delimiter, line and cells of the early row that names `key` and most other fields."""
    head = text[:100_000]
    found = []
    for delimiter in DELIMITERS:
        for line, cells in islice(_rows(path, head, delimiter, strict=False), HEADER_ROWS):
            header = [_plain(cell) for cell in cells]
            known = {fields[name] for name in header if name in fields}
            if key in known and len(header) > 1:
                found.append((-len(known), line, delimiter, header))
    if not found:
        return None
    _, line, delimiter, header = min(found)
    return delimiter, line, header
