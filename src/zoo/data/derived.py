"""Tables that are computed once from a dataset, and then memory-mapped by every process."""

import warnings
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, suppress
from itertools import chain
from mmap import ACCESS_READ, mmap
from pathlib import Path
from tempfile import TemporaryFile

import numpy as np
import pyarrow as pa
from filelock import FileLock

from zoo.files import atomic

FORMAT = 1  # raise it when the contents of any derived table change
Parts = Callable[[], Iterable[pa.Table]]
"""Yields a table in at least one part. Unless it has nested columns, it has no nulls."""


def mapped(name: str, parts: Parts, folders: Sequence[Path]) -> pa.Table:
    """The table from the first folder that has it, else written to the first that takes it.

    A table without nested columns is in one piece, so numpy can view its columns.
    """
    paths = [folder / f"{name}.arrow" for folder in folders]
    for path in paths:
        if (table := _read(path)) is not None:
            return table
    for path in paths:
        with suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(path.with_suffix(".lock")):
                if _read(path) is None:  # another process may have written it meanwhile
                    _write(path, parts())
            if (table := _read(path)) is not None:
                return table
    if folders:
        warnings.warn(
            f"cannot write to {' or '.join(map(str, folders))}, so each process holds its own copy "
            "of the dataset. To share one, set ZOO_CACHE to a folder that you can write.",
            stacklevel=1,
        )
    return pa.concat_tables(parts()).combine_chunks()


def array_of(column: pa.ChunkedArray) -> pa.Array:
    """A column as one array. Unlike `combine_chunks`, it copies none that is in one piece."""
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def _read(path: Path) -> pa.Table | None:
    """None if the file is absent or torn."""
    try:
        with pa.memory_map(str(path)) as file:
            table = pa.ipc.open_file(file).read_all()
        table.validate()
    except (OSError, pa.ArrowException):
        return None
    return table


def _write(path: Path, tables: Iterable[pa.Table]) -> None:
    parts = iter(tables)
    first = next(parts)
    schema, parts = first.schema, chain([first], parts)
    if not any(map(pa.types.is_nested, schema.types)):
        parts = iter([_joined(parts, schema, path.parent)])
    with (
        atomic(path) as partial,
        pa.OSFile(str(partial), "wb") as file,
        pa.ipc.new_file(file, schema) as writer,
    ):
        for part in parts:
            writer.write_table(part)
    pa.default_memory_pool().release_unused()


def _joined(parts: Iterable[pa.Table], schema: pa.Schema, folder: Path) -> pa.Table:
    """Columns of numbers or large strings, joined on disk. Arrow would join them in memory."""
    with ExitStack() as stack:
        files = [
            [stack.enter_context(TemporaryFile(dir=folder)) for _ in range(kind.num_buffers - 1)]
            for kind in schema.types
        ]
        rows = 0
        for batch in (batch for part in parts for batch in part.to_batches() if len(batch)):
            for column, (values, *texts) in zip(batch.columns, files, strict=True):
                if texts:
                    _, offsets, data = column.buffers()
                    edges = np.frombuffer(offsets, np.int64)[column.offset :][: len(column) + 1]
                    values.write((edges - edges[0] + texts[0].tell())[1 if rows else 0 :])
                    texts[0].write(data[edges[0] : edges[-1]])
                else:
                    values.write(column.to_numpy())
            rows += len(batch)
        if not rows:
            return schema.empty_table()
        columns = []
        for kind, own in zip(schema.types, files, strict=True):
            sizes = [file.seek(0, 2) for file in own]  # which flushes them
            buffers = [
                pa.py_buffer(mmap(file.fileno(), size, access=ACCESS_READ) if size else b"")
                for file, size in zip(own, sizes, strict=True)
            ]
            columns.append(pa.Array.from_buffers(kind, rows, [None, *buffers]))
        return pa.table(columns, schema=schema)
