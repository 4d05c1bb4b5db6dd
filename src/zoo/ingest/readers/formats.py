"""Find the files to import, and the reader of each."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from zoo.data.delimited import open_table
from zoo.data.headers import NoHeader, Table
from zoo.data.releases.layouts import RELEASES
from zoo.errors import UserError
from zoo.ingest.fields import NAME_COLUMNS, WANTED, Fields
from zoo.ingest.matching import SUBTITLE_SUFFIXES, VIDEO_SUFFIXES
from zoo.ingest.readers import danmaku, records, sheets
from zoo.registry import MANIFEST
from zoo.text import file_name


def read_delimited(path: Path, fields: Fields) -> Iterator[Table]:
    yield open_table(path, fields, WANTED, NAME_COLUMNS)


READERS: dict[str, Callable[[Path, Fields], Iterable[Table]]] = {
    **dict.fromkeys((".csv", ".tsv", ".txt"), read_delimited),
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), records.read_json),
    **dict.fromkeys((".xlsx", ".xlsm"), sheets.read_workbook),
    **dict.fromkeys((".ass", ".ssa"), danmaku.read_ass),
    ".parquet": records.read_parquet,
    ".xml": danmaku.read_xml,
}
SUFFIXES = {*READERS, *SUBTITLE_SUFFIXES, *VIDEO_SUFFIXES}
GENERAL = (".txt", ".json", ".xml")  # a folder may hold such files for any purpose
UNREAD = {".xls": "Save it as .xlsx", ".ods": "Save it as .xlsx"} | dict.fromkeys(
    (".zip", ".gz", ".tar", ".7z", ".rar"), "Unpack it"
)
PROFILES = re.compile(r"(search|detail|creator)_(creators?|contacts|dynamics)(_|$)")  # MediaCrawler
NOT_EXPORTS = (MANIFEST, "run.json", "provenance.json")  # zoo's own folders


def files_in(paths: Sequence[Path]) -> list[Path]:
    """The files named, and those of known kinds in and below the folders named. Each comes once."""
    files: dict[str, Path] = {}
    for path in paths:
        found = list(_walk(path)) if path.is_dir() else [path]
        if not found:
            raise UserError(
                f"{path} holds neither a release nor any file that zoo reads: "
                f"{' '.join(sorted(SUFFIXES))}"
            )
        for file in found:
            files.setdefault(os.path.abspath(file), file)  # noqa: PTH100
    return list(files.values())


def _walk(top: Path) -> Iterator[Path]:
    markers = [*NOT_EXPORTS, *(name for release in RELEASES.values() for name in release.markers)]
    seen = set()
    for place, folders, names in os.walk(top, onerror=_raise, followlinks=True):
        folder = Path(place)
        if folder.resolve() in seen or (folder != top and not set(markers).isdisjoint(names)):
            folders.clear()
            continue
        seen.add(folder.resolve())
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__")))
        for name in sorted(names):
            wanted = Path(name).suffix.lower() in {*SUFFIXES, ".xls", ".ods"}
            if wanted and not name.startswith((".", "~$")) and name != "extractor.txt":
                yield folder / name


def _raise(error: OSError) -> None:
    raise error


def read_tables(
    files: Iterable[Path], named: Sequence[Path], fields: Fields, unread: dict[Path, NoHeader]
) -> Iterator[tuple[Path, Table]]:
    """The tables of each file.

    Args:
        named: The files that the user named. Each must hold a table.
        unread: Receives the others that hold none, if a folder may well have such a file.
    """
    for file in files:
        suffix = file.suffix.lower()
        if suffix in UNREAD:
            raise UserError(f"zoo does not read {file_name(file)}. {UNREAD[suffix]} first.")
        if not file.is_file():
            raise UserError(f"{file_name(file)} is not a plain file. Save the data in one.")
        try:
            if PROFILES.search(file.stem):
                raise NoHeader(f"{file} holds people's profiles, which zoo does not store.")
            for table in READERS.get(suffix, read_delimited)(file, fields):
                if set(table.headers) == {"video_id"}:
                    advice = "has no text column. Name it with --column text=HEADER."
                    raise (NoHeader if suffix in GENERAL else UserError)(f"{table.name} {advice}")
                yield file, table
        except NoHeader as error:
            expected = suffix in GENERAL or PROFILES.search(file.stem) or file.stat().st_size < 8
            if (
                not expected
                or named == [file]
                or (file in named and not PROFILES.search(file.stem))
            ):
                raise
            unread[file] = error
