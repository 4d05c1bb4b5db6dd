"""What a model reads: a few contexts, each with any number of comments."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, Self, get_args

import numpy as np
from numpy.typing import NDArray

Input = Literal[
    "nearby",
    "frames",
    "audio",
    "title",
    "description",
    "transcript",
    "captions",
    "knowledge",
    "retrieved",
]
INPUTS: tuple[Input, ...] = get_args(Input)
VIDEO_TEXTS: tuple[Input, ...] = ("title", "description", "transcript", "captions")
TEXT_INPUTS: tuple[Input, ...] = ("nearby", *VIDEO_TEXTS)
SIGNALS: tuple[Input, ...] = ("frames", "audio")

Split = Literal["train", "dev", "test"]
SPLITS: tuple[Split, ...] = get_args(Split)
HELD_OUT: tuple[Split, ...] = ("dev", "test")

ListKind = Literal["balanced", "same-video", "release", "likes"]
LIST_KINDS: tuple[ListKind, ...] = get_args(ListKind)


@dataclass(frozen=True)
class Features:
    """What made a dataset's frame or audio features, and the shape of one."""

    extractor: str
    shape: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Signal:
    """At least one feature from around a clip, in time order.

    Attributes:
        values: (F, *shape) float32.
        offsets: (F,) seconds from the clip's own.
        features: What made the values.
        origin: The file and the rows that the values were copied from, if they were.
    """

    values: NDArray[np.float32]
    offsets: NDArray[np.float32]
    features: Features
    origin: tuple[str, list[int]] | None = field(default=None, init=False, repr=False)


@dataclass(frozen=True)
class Nearby:
    """Another viewer's comment, `offset` seconds from the clip."""

    text: str
    offset: int


@dataclass(frozen=True)
class Context:
    """All that a clip shows. An absent input is empty, and `Context()` shows nothing.

    Attributes:
        nearby: Closest first, and never from the clip's own second.
        captions: Text on the screen.
        knowledge: Facts, one string each.
        retrieved: Comments of other, training videos, each at the second that it resembles.
        progress: How far into its video a live clip is, from 0 to 1.
    """

    nearby: tuple[Nearby, ...] = ()
    frames: Signal | None = None
    audio: Signal | None = None
    title: str = ""
    description: str = ""
    transcript: str = ""
    captions: str = ""
    knowledge: tuple[str, ...] = ()
    retrieved: tuple[Nearby, ...] = ()
    progress: float | None = None

    def without(self, inputs: Iterable[Input]) -> Self:
        emptied = {name: getattr(Context, name) for name in inputs}
        if "nearby" in emptied:
            emptied["retrieved"] = ()  # they were found by the nearby comments
        return replace(self, **emptied) if emptied else self

    def texts(self) -> list[str]:
        """The nearby comments, then what is written or said in the video."""
        return [comment.text for comment in self._placed()]

    def texts_by_second(self, retrieved: bool = False) -> dict[int, list[str]]:
        """The same texts by their offset, with the video's own at 0."""
        seconds: dict[int, list[str]] = {}
        for comment in (*self._placed(), *(self.retrieved if retrieved else ())):
            seconds.setdefault(comment.offset, []).append(comment.text)
        return seconds

    def _placed(self) -> list[Nearby]:
        about = (getattr(self, name) for name in VIDEO_TEXTS)
        return [*self.nearby, *(Nearby(text, 0) for text in about if text)]


@dataclass(frozen=True)
class CandidateList:
    """Texts to rank. The first `humans` are the right answers."""

    kind: ListKind
    texts: Sequence[str]
    humans: int


@dataclass(frozen=True)
class Clip:
    """A held-out moment with its answers. Only the evaluator reads it.

    Attributes:
        index: Position among the clips of its split.
        second: None for a whole-video clip.
        needs: The one input that predicts the references; known for generated data only.
    """

    index: int
    video_id: str
    second: int | None
    references: Sequence[str]
    lists: Sequence[CandidateList]
    needs: Input | None = None


class Batch:
    """Contexts and their comments. It holds text, since each model has its own tokenizer.

    It is no dataclass, so Lightning leaves it alone: a model moves what it reads to its device.

    Args:
        comments: For each context, its targets (training) or candidates (ranking).
        clips: In evaluation, the clip behind each context.
        moments: In training, equal for contexts that are parts of one split group.
        filler: A repeat that keeps an idle device in step with the rest. It counts for nothing.
        engagement: In a rated stage, (C,) from 0 to 1, or NaN where unknown.
    """

    def __init__(
        self,
        contexts: Sequence[Context],
        comments: Sequence[Sequence[str]],
        clips: Sequence[Clip] = (),
        moments: Sequence[Hashable] = (),
        filler: bool = False,
        engagement: NDArray[np.float64] | None = None,
    ) -> None:
        self.contexts, self.comments, self.clips = contexts, comments, clips
        self.moments, self.filler, self.engagement = moments, filler, engagement

    @property
    def texts(self) -> list[str]:
        """All comments, context by context: the order of every per-comment result."""
        return [text for group in self.comments for text in group]

    @property
    def owners(self) -> NDArray[np.int64]:
        """(C,) the context of each comment."""
        return np.repeat(np.arange(len(self.contexts)), [len(group) for group in self.comments])
