"""Read a CSV or TSV file as people save it, a block at a time."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.csv

from zoo.data.headers import (
    HEADER_ROWS,
    IGNORED,
    Chooser,
    NoHeader,
    Places,
    Row,
    Table,
    best_header,
    cells_table,
    headers_at,
    is_data,
    places_of,
    plain,
    stripped,
)
from zoo.data.text_files import MAX_LINE_CHARACTERS, Lines, encoding_of
from zoo.errors import UserError

DELIMITERS = ",\t;|"
NO_DELIMITER = "\x1f"  # for one column, whose cells need no quotes
STRAY_RETURN = "\ufdd0"  # stands in for a carriage return that ends no line
HEAD_CHARACTERS = 100_000
CELL_LINES = 200  # a block grows by at most so many lines to end outside quotes
QUOTE, LINE_FEED = b'"\n'


def read_table(path: Path, names: Sequence[str], remedy: str) -> pl.DataFrame:
    """These columns, as text, with each row's `line`. Empty cells are null.

    Args:
        remedy: What to advise if one is missing.
    """

    def choose(row: Row, _: Sequence[Row]) -> Places:
        places = places_of(row, {name: [plain(name)] for name in names})
        return places if names[0] in places else {}

    table = open_table(path, choose, f"a {names[0]} column", remedy)
    if missing := [name for name in names if name not in table.headers]:
        raise UserError(f"{path} has no {missing[0]} column. {remedy}")
    return stripped(pl.concat([cells_table([], names), *table.batches()]))


def open_table(path: Path, choose: Chooser, wanted: str, remedy: str) -> Table:
    """Find the encoding, separator and header. `wanted` says what a header must have."""
    encoding = encoding_of(path)
    with closing(Lines(path, encoding, newline="")) as lines:
        head = lines.block(HEAD_CHARACTERS)
    # Where lines end in line feeds, a carriage return on its own is text.
    newline = None if re.match(r"[^\r\n]*\r+[^\r\n]", head) else "\n"
    if newline:
        head = _line_feeds(head.encode()).decode()
    found = []
    for delimiter in DELIMITERS:
        source = io.StringIO(head, newline=None)
        rows = list(islice(_rows(path, source, delimiter, strict=False), 2 * HEADER_ROWS))
        if best := best_header([cells for _, _, cells in rows], choose):
            merit, index, places = best
            found.append((merit, delimiter, rows[index], places))
            if merit[0] > 1 and index == 0:
                break
    if not found:
        start = head[:1000].strip().partition("\n")[0][:80]
        raise NoHeader(f"{path} has no header row with {wanted}. It begins: {start!r}\n{remedy}")
    _, delimiter, (_, last, header), places = max(found, key=lambda candidate: candidate[0])
    delimiter = delimiter if len(header) > 1 else NO_DELIMITER
    layout = Layout(path, encoding, newline, delimiter, header, places, last)
    return Table(str(path), headers_at(str(path), header, places), layout.batches)


@dataclass(frozen=True)
class Layout:
    """How one file is written. Pyarrow reads its regular blocks, and `csv` reads the others.

    Attributes:
        newline: As for `open`.
        header_end: The last line of the header.
    """

    path: Path
    encoding: str
    newline: str | None
    delimiter: str
    header: Row
    places: Places
    header_end: int

    def batches(self) -> Iterator[pl.DataFrame]:
        with closing(Lines(self.path, self.encoding, self.newline)) as lines:
            for _ in range(self.header_end):
                lines.line()
            first = self.header_end + 1
            while block := _line_feeds(lines.block().encode()):
                more = (_line_feeds(line.encode()) for line in iter(lines.line, ""))
                if block.count(b'"') % 2:
                    block += b"".join(_to_closing_quote(more))
                table, first = self.fast(block, first) or self.plain(block, first, more)
                yield table.with_columns(
                    table[field].str.replace_all(STRAY_RETURN, "\n", literal=True)
                    for field in self.places
                    if table[field].str.contains(STRAY_RETURN, literal=True).any()
                )

    def plain(
        self, block: bytes, first: int, more: Iterable[bytes] = ()
    ) -> tuple[pl.DataFrame, int]:
        """The rows that start in a block whose first line is `first`, and the next line."""
        width = max(place for place, name in enumerate(self.header) if name.strip()) + 1
        stop, rows = first + block.count(b"\n"), []
        source = (line.decode() for line in chain(io.BytesIO(block), more))
        for line, last, cells in _rows(self.path, source, self.delimiter, True, first):
            if is_data(cells, self.header):
                if len(cells) < width or "".join(cells[len(self.header) :]).strip():
                    raise UserError(
                        f"{self.path}, line {line}, has {len(cells)} cells where the header has "
                        f"{width}.\nMend or delete that row. Text that holds the separator needs "
                        "quotes."
                    )
                rows.append((line, *(cells[place] for place in self.places.values())))
            if last + 1 >= stop:
                break
        return cells_table(rows, list(self.places)), last + 1

    def fast(self, block: bytes, first: int) -> tuple[pl.DataFrame, int] | None:
        """The same, or None if the block has stray quotes, odd rows or the header again."""
        data = np.frombuffer(block, dtype=np.uint8)
        quotes, ends = np.flatnonzero(data == QUOTE), np.flatnonzero(data == LINE_FEED)
        outside = np.concatenate([data[quotes[::2] - 1], data[quotes[1::2] + 1]])
        edges = [QUOTE, LINE_FEED, ord(self.delimiter)]
        if len(quotes) % 2 or not np.isin(outside, edges).all():
            return None
        last_lines = np.flatnonzero(quotes.searchsorted(ends) % 2 == 0)
        is_row = np.diff(ends[last_lines], prepend=-1) > 1
        lines = first + np.concatenate([[0], last_lines[:-1] + 1])[is_row]

        names = [str(place) for place in range(len(self.header))]
        wanted = dict.fromkeys((names[place] for place in self.places.values()), pa.string())
        try:
            parsed = pyarrow.csv.read_csv(
                pa.BufferReader(block),
                pyarrow.csv.ReadOptions(block_size=len(block) + 1, column_names=names),
                pyarrow.csv.ParseOptions(delimiter=self.delimiter, newlines_in_values=True),
                pyarrow.csv.ConvertOptions(column_types=wanted, include_columns=list(wanted)),
            )
        except pa.ArrowInvalid:
            return None
        table = pl.DataFrame(parsed)
        key = min(self.places.values())
        letters = map(pl.escape_regex, plain(self.header[key]))
        empty_or_header = f"(?i)^{IGNORED}*({f'{IGNORED}*'.join(letters)}{IGNORED}*)?$"
        if len(table) != len(lines) or table[names[key]].str.contains(empty_or_header).any():
            return None
        cells = {field: table[names[place]] for field, place in self.places.items()}
        return pl.DataFrame({"line": lines.astype(np.int64), **cells}), first + len(ends)


def _line_feeds(block: bytes) -> bytes:
    """Writers leave a carriage return in a cell unquoted, and some double the one of a line."""
    for old, new in ((b"\r\n", b"\n"), (b"\r\n", b"\n"), (b"\r", STRAY_RETURN.encode())):
        block = block.replace(old, new) if b"\r" in block else block
    return block


def _to_closing_quote(lines: Iterator[bytes]) -> Iterator[bytes]:
    for line in islice(lines, CELL_LINES):
        yield line
        if line.count(b'"') % 2:
            return


def _rows(
    path: Path, lines: Iterable[str], delimiter: str, strict: bool, first: int = 1
) -> Iterator[tuple[int, int, list[str]]]:
    """Each row, after the lines that it starts and ends on."""
    csv.field_size_limit(MAX_LINE_CHARACTERS)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
    line = first
    try:
        for cells in reader:
            yield line, first + reader.line_num - 1, cells
            line = first + reader.line_num
    except csv.Error as error:
        raise UserError(
            f"{path}, line {line}, is not a whole row ({error}).\n"
            "Look for an unclosed quote there, or export the file again."
        ) from error
