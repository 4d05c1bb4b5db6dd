"""Read tensors and arrays saved by `torch.save` without importing torch or running the file's code.

They stay on disk until used, so a feature file of many gigabytes is never held in memory.
"""

import mmap
import pickle
import struct
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from zoo.errors import UserError

LEGACY_MAGIC = 0x1950A86A20F9469CFC6C
LONG_STRING = 1024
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


@dataclass(slots=True)
class _Span:
    """A long string of a pickle, left in the file."""

    file: mmap.mmap
    start: int
    stop: int


class _DType:
    """What a pickle says of a numpy dtype."""

    __slots__ = ("code",)

    def __init__(self, code: str, *_: Any) -> None:
        self.code = code

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.code = state[1] + self.code  # the byte order


class StoredArray:
    """A numpy array in a file. Pickle's protocol 2 writes its bytes as Latin-1 text, in UTF-8."""

    __slots__ = ("data", "dtype", "shape")

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        _, self.shape, self.dtype, _, self.data = state

    def read(self) -> NDArray[Any]:
        """The values in stored order. Raises ValueError unless they are floats of this shape."""
        if np.dtype(self.dtype.code).kind != "f":
            raise ValueError(f"an array holds {self.dtype.code}, not floats")
        data = self.data
        if isinstance(data, _Span):
            data = data.file[data.start : data.stop].decode()
        raw = data.encode("latin-1") if isinstance(data, str) else data
        return np.frombuffer(raw, self.dtype.code).reshape(self.shape)


class _TensorUnpickler(pickle._Unpickler):
    """Builds plain containers and stored tensors and arrays, and refuses every other object.

    It extends the unpickler written in Python, since only that one lets it skip a string.
    """

    def __init__(self, file: mmap.mmap, storages: dict[str, _Storage]) -> None:
        super().__init__(file)
        self.file, self.storages = file, storages

    def find_class(self, module: str, name: str) -> Any:
        if module == "torch._utils" and name in ("_rebuild_tensor", "_rebuild_tensor_v2"):
            return lambda *fields: StoredTensor(*fields[:4])
        if module in ("torch", "torch.cuda") and name in DTYPES:
            return DTYPES[name]
        stand_ins: dict[str, Any] = {
            "collections.OrderedDict": lambda *pairs: dict(*pairs),
            "numpy.core.multiarray._reconstruct": lambda *_: StoredArray(),
            "numpy._core.multiarray._reconstruct": lambda *_: StoredArray(),
            "numpy.ndarray": None,
            "numpy.dtype": lambda *fields: _DType(*fields),
            "_codecs.encode": lambda text, _encoding: text,
        }
        if f"{module}.{name}" not in stand_ins:
            raise pickle.UnpicklingError(f"it asks to run {module}.{name}, which zoo never does")
        return stand_ins[f"{module}.{name}"]

    def load_binunicode(self: Any) -> None:
        (size,) = struct.unpack("<I", self.read(4))
        if size < LONG_STRING or self.proto > 3:  # later protocols are read ahead, in frames
            self.append(self.read(size).decode())
        else:
            self.append(_Span(self.file, start := self.file.tell(), start + size))
            self.file.seek(start + size)

    dispatch = pickle._Unpickler.dispatch | {pickle.BINUNICODE[0]: load_binunicode}

    def persistent_load(self, pid: Any) -> _Storage:
        _, dtype, key, _device, size, *view = pid
        if any(view) or dtype not in DTYPES.values():
            raise pickle.UnpicklingError("it holds a storage that is not plain floats")
        return self.storages.setdefault(key, _Storage(np.dtype(dtype), size))


def load_tensors(path: Path) -> Any:
    """The object in a `torch.save` file of either format, with `StoredTensor`s for tensors."""
    try:
        with path.open("rb") as file:
            mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
            storages: dict[str, _Storage] = {}
            zipped = mapped[:2] == b"PK"
            value = _read_zip(file, mapped, storages) if zipped else _read_legacy(mapped, storages)
        for storage in storages.values():
            storage.file = mapped
            if not 0 < storage.start <= len(mapped) - storage.size * storage.dtype.itemsize:
                raise EOFError("it ends before its last tensor")
    except Exception as error:  # a broken pickle can raise anything
        raise UserError(
            f"{path} is not a whole file of tensors: {error}.\nDownload it again from the authors."
        ) from error
    return value


def _read_legacy(mapped: mmap.mmap, storages: dict[str, _Storage]) -> Any:
    """Five pickles (magic, version, system, object, storage order), then each storage."""
    pickles = (_TensorUnpickler(mapped, storages).load() for _ in range(5))
    if next(pickles) != LEGACY_MAGIC:
        raise ValueError("torch.save did not write it")
    _, _, value, order = pickles
    position = mapped.tell()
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

    def start(name: str) -> int:
        header = entries[name].header_offset
        return header + 30 + int(sum(struct.unpack_from("<HH", mapped, header + 26)))

    mapped.seek(start("data.pkl"))
    value = _TensorUnpickler(mapped, storages).load()
    for key, storage in storages.items():
        storage.start = start(f"data/{key}")
    return value
