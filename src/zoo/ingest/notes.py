"""What an import skipped or changed: counted by reason, and listed in a file."""

import shutil
from collections import Counter
from pathlib import Path
from tempfile import TemporaryFile

import polars as pl

from zoo.files import atomic
from zoo.text import file_name

NOTES = "import-notes.csv"


class Notes:
    """Rows are noted by their `origin`, the number of a table, and their `line` in it.

    Attributes:
        counts: Of each thing that happened.
        first: Where each first happened.
    """

    def __init__(self, folder: Path) -> None:
        self.counts: Counter[str] = Counter()
        self.first: dict[str, str] = {}
        self._origins: dict[tuple[str, str], int] = {}
        self._names: list[tuple[str, str]] = []
        self._list = TemporaryFile(dir=folder)  # noqa: SIM115
        self._list.write("\ufefffile,row,note\n".encode())

    def origin(self, name: str, unit: str) -> int:
        """Number a table. The stored dataset is -1."""
        if (name, unit) not in self._origins:
            self._origins[name, unit] = len(self._names)
            self._names.append((file_name(name), unit))
        return self._origins[name, unit]

    def name(self, origin: int) -> str:
        return self._names[origin][0]

    def where(self, origin: int, line: int) -> str:
        name, unit = self._names[origin]
        return f"{name}, {unit} {line}"

    def rows(self, rows: pl.DataFrame, what: str) -> None:
        if len(rows):
            self.first.setdefault(what, self.where(rows["origin"][0], rows["line"][0]))
            names = {origin: _as_text(self.name(origin)) for origin in rows["origin"].unique()}
            self._add(rows.select(pl.col("origin").replace_strict(names), "line"), what)

    def file(self, name: str | Path, what: str) -> None:
        self.first.setdefault(what, file_name(name))
        self._add(pl.DataFrame({"file": [_as_text(file_name(name))], "row": [None]}), what)

    def save(self, dataset: Path) -> None:
        """Replace the list of the import before."""
        self._list.seek(0)
        with atomic(dataset / NOTES) as partial, partial.open("wb") as file:
            shutil.copyfileobj(self._list, file)

    def close(self) -> None:
        self._list.close()

    def _add(self, rows: pl.DataFrame, what: str) -> None:
        self.counts[what] += len(rows)
        lines = rows.with_columns(note=pl.lit(what)).write_csv(include_header=False)
        self._list.write(lines.encode())


def _as_text(name: str) -> str:
    """A spreadsheet would take a name such as =1.csv for a formula."""
    return f"./{name}" if name[0] in "=+-@\t\r" else name
