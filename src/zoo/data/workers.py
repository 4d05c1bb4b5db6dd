"""Make batches in worker processes, and hand them over cheaply."""

import gc
from collections.abc import Callable, Sequence
from copy import copy
from typing import Any

import numpy as np
from torch.utils.data import DataLoader, Dataset, Sampler

from zoo.data.batch import SIGNALS, Batch, Context, Features, Nearby, Signal
from zoo.data.tracks import copy_rows


def loader(batches: Dataset[Batch], sampler: Sampler[Any], workers: int) -> DataLoader[Batch]:
    """Its workers start once, not in every epoch."""
    return DataLoader(
        batches,
        batch_size=None,
        sampler=sampler,
        num_workers=workers,
        persistent_workers=workers > 0,
        worker_init_fn=_start,
        collate_fn=_packed if workers else None,
    )


def _start(_: int) -> None:
    gc.freeze()  # or collecting would write to, and so copy, each object of the parent process


class _Call:
    """Unpickles as the result of a call."""

    def __init__(self, function: Callable[..., Any], *arguments: Any) -> None:
        self.call = function, arguments

    def __reduce__(self) -> tuple[Any, ...]:
        return self.call


def _packed(batch: Any) -> Any:
    """What arrives as this batch, though no stored feature passes through the pipe."""
    batch = copy(batch)
    batch.contexts = [_Call(Context, *_fields(context).values()) for context in batch.contexts]
    return batch


def _fields(context: Context) -> dict[str, Any]:
    texts, offsets = [c.text for c in context.nearby], [c.offset for c in context.nearby]
    fields: dict[str, Any] = vars(context) | {"nearby": _Call(_nearby, texts, offsets)}
    for name in SIGNALS:
        if (signal := fields[name]) and signal.origin:
            fields[name] = _Call(_signal, *signal.origin, signal.offsets.tolist(), signal.features)
    return fields


def _nearby(texts: Sequence[str], offsets: Sequence[int]) -> tuple[Nearby, ...]:
    return tuple(map(Nearby, texts, offsets))


def _signal(file: str, rows: list[int], offsets: list[float], features: Features) -> Signal:
    values = copy_rows(file, rows, features.shape)
    return Signal(values, np.array(offsets, dtype=np.float32), features)
