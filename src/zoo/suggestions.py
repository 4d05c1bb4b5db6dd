"""Turn generated texts into suggestions: distinct, short enough, clean, and flagged if copied."""

import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
import pyarrow as pa
import torch
from numpy.typing import NDArray

from zoo.data.batch import Context
from zoo.data.batching import TrainingSource
from zoo.data.blocklist import read_blocklist
from zoo.text import UNIT, copied_share, shortened, wording

USUAL_LENGTH = 50  # units; HotVCom's longest comment
COPIED = 0.8  # share of a comment
Origin = Literal["training", "title", "context"]
Refinement = Literal["rewritten", "kept", "failed", "skipped"]


@dataclass  # not frozen: Lightning rebuilds what `predict_step` returns
class Suggestion:
    """A machine-written comment.

    Attributes:
        copied_from: Where it stands already.
        reward: The reward model's prediction, if the model has one.
        refinement: What Tree-of-Thought did with the draft, and `trace` how, step by step.
    """

    text: str
    copied_from: tuple[Origin, ...] = ()
    reward: float | None = None
    refinement: Refinement | None = None
    trace: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class TrainingComments:
    """What a checkpoint knows of its training targets, without holding their text.

    Attributes:
        checksums: Sorted CRC-32 of each wording. A million give a false match in 4,000.
        length: Units that 95% of the targets stay within.
        datasets: The fingerprints of those that they came from.
    """

    checksums: NDArray[np.int32]
    length: int
    datasets: tuple[str, ...] = ()

    @classmethod
    def of(cls, texts: Iterable[str], dataset: str = "", earlier: Self | None = None) -> Self:
        """The targets of a dataset, added to any earlier ones."""
        rows = ((_checksum(said), said.count(" ") + 1) for said in map(wording, texts))
        checksums, lengths = np.fromiter(rows, np.dtype((np.int32, 2))).T
        length = int(np.quantile(lengths, 0.95)) if len(lengths) else 0
        return cls(_distinct(checksums), length, (dataset,))._after(earlier)

    @classmethod
    def of_source(cls, source: TrainingSource, earlier: Self | None = None) -> Self:
        """The same for a stored dataset, which keeps them for later runs."""

        def parts() -> list[pa.Table]:
            found = cls.of(source.targets())
            return [pa.table({"checksum": found.checksums}, metadata={"length": str(found.length)})]

        store = source.contexts.store
        table = store.derived("wordings", parts, UNIT.pattern, *source.settings)
        length, datasets = int(table.schema.metadata[b"length"]), (store.manifest.fingerprint,)
        return cls(table["checksum"].to_numpy(), length, datasets)._after(earlier)

    def _after(self, earlier: Self | None) -> Self:
        if earlier is None:
            return self
        known = _distinct(np.concatenate([self.checksums, earlier.checksums]))
        length, datasets = max(self.length, earlier.length), (*earlier.datasets, *self.datasets)
        return type(self)(known, length, datasets)

    @classmethod
    def of_state(cls, state: dict[str, Any]) -> Self:
        return cls(
            state["checksums"].numpy().copy(), state["length"], tuple(state.get("datasets", ()))
        )

    def state(self) -> dict[str, Any]:
        return vars(self) | {"checksums": torch.tensor(self.checksums)}

    def __contains__(self, text: str) -> bool:
        checksum = np.int32(_checksum(wording(text)))
        place = self.checksums.searchsorted(checksum)
        return checksum in self.checksums[place : place + 1]


def _distinct(values: NDArray[np.int32]) -> NDArray[np.int32]:
    """`np.unique`, whose hash table takes many times the memory."""
    values = np.sort(values)
    return np.delete(values, np.flatnonzero(values[1:] == values[:-1]))


def _checksum(said: str) -> int:
    return zlib.crc32(said.encode(errors="replace")) - (1 << 31)


class Screen:
    """What every generated comment passes through.

    Args:
        max_length: In Chinese characters or words.
        blocklist: A file of terms to bar, besides profanity.
        trained_on: Without it, nothing is flagged as copied from training.
    """

    def __init__(
        self,
        max_length: int | None = None,
        blocklist: str | None = None,
        trained_on: TrainingComments | None = None,
    ) -> None:
        self.max_length = max_length or max(USUAL_LENGTH, trained_on.length if trained_on else 0)
        self.blocklist, self.trained_on = read_blocklist(blocklist), trained_on

    def select(self, texts: Iterable[str], context: Context) -> list[Suggestion]:
        """In order, the first text of each wording that is neither empty nor blocked."""
        chosen: dict[str, str] = {}
        for text in texts:
            text = shortened(" ".join(text.split()), self.max_length)
            if text and not self.blocklist.blocks(text):
                chosen.setdefault(wording(text), text)
        return [Suggestion(text, self.origins(text, context)) for text in chosen.values()]

    def origins(self, text: str, context: Context) -> tuple[Origin, ...]:
        rest = context.without(["title"])
        shown = [*rest.texts(), *rest.knowledge, *(comment.text for comment in rest.retrieved)]
        found: dict[Origin, bool] = {
            "training": self.trained_on is not None and text in self.trained_on,
            "title": copied_share(text, [context.title]) >= COPIED,
            "context": copied_share(text, shown) >= COPIED,
        }
        return tuple(origin for origin, copied in found.items() if copied)
