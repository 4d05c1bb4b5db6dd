"""Read tensors saved by `torch.save` without importing torch or running the file's code.

Tensors stay on disk until used, so a feature file of many gigabytes is never held in memory.
"""

import io
import mmap
import pickle
import struct
import zipfile
from collections import OrderedDict
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from zoo.errors import UserError

LEGACY_MAGIC = 0x1950A86A20F9469CFC6C
DTYPES = {"FloatStorage": "<f4", "DoubleStorage": "<f8", "HalfStorage": "<f2"}


@dataclass(slots=True)
class _Storage:
    dtype: np.dtype[Any]
    size: int
    file: Any = None
    start: int = 0


@dataclass(slots=True)
class StoredTensor:
    """A tensor in a file."""

    storage: _Storage
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    def read(self) -> NDArray[Any]:
        """Raises ValueError if the tensor reaches outside its storage."""
        storage, width = self.storage, self.storage.dtype.itemsize
        values = np.frombuffer(storage.file, storage.dtype, storage.size, storage.start)
        strides = [stride * width for stride in self.strides]
        return np.ndarray(self.shape, storage.dtype, values, self.offset * width, strides)


class _TensorUnpickler(pickle.Unpickler):
    """Builds plain containers and `StoredTensor`s, and refuses every other object."""

    def __init__(self, file: IO[bytes], storages: dict[str, _Storage]) -> None:
        super().__init__(file)
        self.storages = storages

    def find_class(self, module: str, name: str) -> Any:
        if module == "torch._utils" and name in ("_rebuild_tensor", "_rebuild_tensor_v2"):
            return lambda *fields: StoredTensor(*fields[:4])
        if module in ("torch", "torch.cuda") and name in DTYPES:
            return np.dtype(DTYPES[name])
        if (module, name) == ("collections", "OrderedDict"):
            return OrderedDict
        raise pickle.UnpicklingError(f"it asks to run {module}.{name}, which zoo never does")

    def persistent_load(self, pid: Any) -> _Storage:
        _, dtype, key, _device, size, *view = pid
        if any(view):
            raise pickle.UnpicklingError("it holds views of storages")
        return self.storages.setdefault(key, _Storage(dtype, size))


def load_tensors(path: Path) -> Any:
    """The object in a `torch.save` file of either format, with `StoredTensor`s for tensors."""
    try:
        with path.open("rb") as file:
            mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
            storages: dict[str, _Storage] = {}
            read = _read_zip if mapped[:2] == b"PK" else _read_legacy
            value = read(file, mapped, storages)
        for storage in storages.values():
            storage.file = mapped
            if not 0 < storage.start <= len(mapped) - storage.size * storage.dtype.itemsize:
                raise EOFError("it ends before its last tensor")
    except Exception as error:  # a broken pickle can raise anything
        raise UserError(
            f"{path} is not a whole file of tensors: {error}.\nDownload it again from the authors."
        ) from error
    return value


def _read_legacy(file: IO[bytes], mapped: mmap.mmap, storages: dict[str, _Storage]) -> Any:
    """Five pickles (magic, version, system, object, storage order), then each storage."""
    pickles = (_TensorUnpickler(file, storages).load() for _ in range(5))
    if next(pickles) != LEGACY_MAGIC:
        raise ValueError("torch.save did not write it")
    _, _, value, order = pickles
    position = file.tell()
    for key in order:
        storage = storages[key]
        storage.start = position + 8  # after its length
        position = storage.start + storage.size * storage.dtype.itemsize
    return value


def _read_zip(file: IO[bytes], mapped: mmap.mmap, storages: dict[str, _Storage]) -> Any:
    """An uncompressed archive of data.pkl and one entry for each storage."""
    with zipfile.ZipFile(file) as archive:
        entries = {entry.filename.partition("/")[2]: entry for entry in archive.infolist()}
        if any(entry.compress_type != zipfile.ZIP_STORED for entry in entries.values()):
            raise ValueError("it is a compressed archive")
        value = _TensorUnpickler(io.BytesIO(archive.read(entries["data.pkl"])), storages).load()
    for key, storage in storages.items():
        header = entries[f"data/{key}"].header_offset
        storage.start = header + 30 + sum(struct.unpack_from("<HH", mapped, header + 26))
    return value
