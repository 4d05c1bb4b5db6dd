"""What the releases share: JSON Lines of segmented text, and features by video and second."""

import json
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import polars as pl
from numpy.typing import NDArray
from tqdm import tqdm

from zoo.data.batch import Features
from zoo.data.releases.torch_files import StoredArray, StoredTensor, load_tensors
from zoo.data.source import MAX_SECONDS, SignalSource
from zoo.errors import UserError
from zoo.files import read_json

T = TypeVar("T")
MALFORMED = (ValueError, KeyError, TypeError, AttributeError)
GET_AGAIN = "Download or unpack the file again."
REAL_SPACE = re.compile(" {2,}")


def as_text(value: Any) -> str:
    if not isinstance(value, str):
        raise ValueError(f"it has {value!r} in place of a text")
    return value


def as_id(value: Any) -> str:
    """Tables write 7 as 7.0."""
    if not isinstance(value := _whole(value), int | str):
        raise ValueError(f"it has {value!r} in place of a video's id")
    return str(value)


def _whole(value: Any) -> Any:
    return int(value) if isinstance(value, float) and value.is_integer() else value


def unsegment(text: str) -> str:
    """Undo word segmentation. A space that the viewer typed was cut out as a word of its own."""
    if "  " not in as_text(text):
        return text.replace(" ", "")
    return " ".join(part.replace(" ", "") for part in REAL_SPACE.split(text.strip()))


def moment(record: dict[str, Any]) -> tuple[str, int]:
    """The video id and second of a record."""
    video_id, second = as_id(record["video"]), _whole(record["time"])
    if not isinstance(second, int) or not 0 <= second <= MAX_SECONDS:
        raise ValueError(f"its time is {second!r}, not a second from 0 to {MAX_SECONDS}")
    return video_id, second


def human_comments(record: dict[str, Any]) -> list[str]:
    """A record's comment, or its list of them."""
    said = record["comment"]
    return [unsegment(text) for text in ([said] if isinstance(said, str) else said)]


def shipped_clip(record: dict[str, Any]) -> dict[str, Any]:
    """A record with references and labelled candidates, as a row of `Source.clips`."""
    video_id, second = moment(record)
    said = human_comments(record)
    labels = record["candidate"].items()
    humans = dict.fromkeys(unsegment(text) for text, label in labels if label == 1)
    if not humans or not said:
        raise ValueError("it has no comment, or no candidate with label 1")
    others = dict.fromkeys(unsegment(text) for text, _ in labels)
    return {
        "video_id": video_id,
        "second": second,
        "references": said,
        "humans": list(humans),
        "distractors": [text for text in others if text not in humans],
    }


def timed_texts(rows: list[tuple[str, int, str]], column: str) -> pl.DataFrame:
    """A table of video_id, `column` and text, without the empty texts."""
    schema = {"video_id": pl.String, column: pl.Int32, "text": pl.String}
    return pl.DataFrame(rows, schema=schema, orient="row").filter(pl.col("text") != "")


class Splits(dict[str, str]):
    """The split of each video id."""

    def add(self, split: str, video_ids: Iterable[str]) -> None:
        for video_id in video_ids:
            if self.setdefault(video_id, split) != split:
                raise UserError(
                    f"video {video_id} is in both the {self[video_id]} and the {split} records. "
                    "Use the files of one release."
                )

    def table(self, **columns: Mapping[str, Any]) -> pl.DataFrame:
        """`Source.videos`. Each further column is given by video id."""
        more = {name: [values.get(key) for key in self] for name, values in columns.items()}
        return pl.DataFrame(
            {"video_id": list(self), "split": list(self.values()), **more}, strict=False
        )


class MissingFiles(UserError):
    """Part of a release is absent; whoever knows the release adds where to get it."""


def require(folder: Path, *names: str) -> None:
    if missing := [name for name in names if not (folder / name).is_file()]:
        raise MissingFiles(f"{folder} lacks {', '.join(missing)}.")


def read_document(path: Path, parse: Callable[[Any], T]) -> T:
    """Parse a file that is one JSON value."""
    try:
        return parse(read_json(path))
    except MALFORMED as error:
        raise UserError(f"{path} is not whole: {_cause(error)}.\n{GET_AGAIN}") from error


def _cause(error: Exception) -> str:
    return f"it has no field {error}" if isinstance(error, KeyError) else str(error)


def read_records(path: Path, parse: Callable[[dict[str, Any]], T]) -> list[T]:
    """Parse each line of a JSON Lines file, naming the line that is torn or malformed."""
    records = []
    with path.open("rb") as file:
        lines = tqdm(file, path.name, unit=" records", leave=False, disable=None, delay=1)
        for number, line in enumerate(lines, start=1):
            try:
                if line.strip():
                    records.append(parse(json.loads(line)))
            except MALFORMED as error:
                raise UserError(
                    f"{path}, line {number}, is not a whole record: {_cause(error)}.\n{GET_AGAIN}"
                ) from error
    if not records:
        raise UserError(f"{path} holds no records. Download or unpack it again.")
    return records


def read_frames(
    path: Path, features: Features, video_ids: Collection[str], first_second: int
) -> SignalSource:
    """Features saved as {video: {index: vector}}, where index 0 is `first_second`."""
    saved = load_tensors(path)
    remedy = "Use the feature file that came with these records."
    if not isinstance(saved, dict) or not all(isinstance(v, dict) for v in saved.values()):
        raise UserError(f"{path} does not map videos to seconds to vectors. {remedy}")
    videos = {str(video): frames for video, frames in saved.items()}
    if missing := sorted(set(video_ids) - videos.keys()):
        raise UserError(
            f"{path} lacks {len(missing)} of the videos, such as {missing[0]}. {remedy}"
        )

    def vector(tensor: Any) -> NDArray[Any]:
        if not isinstance(tensor, StoredTensor | StoredArray):
            raise ValueError(f"a frame is a {type(tensor).__name__}, not a tensor")
        if tuple(tensor.shape) != features.shape:
            raise ValueError(f"a frame has size {tuple(tensor.shape)}, not {features.shape}")
        return tensor.read()

    def each_video() -> Iterator[tuple[str, NDArray[np.float32], NDArray[np.float32]]]:
        for video_id in tqdm(sorted(video_ids), path.name, leave=False, disable=None, delay=1):
            try:
                indices = sorted(videos[video_id])
                times = np.array(indices, dtype=np.float32) + first_second
                values = np.array([vector(videos[video_id][i]) for i in indices], dtype=np.float32)
            except (ValueError, TypeError, AttributeError) as error:
                raise UserError(f"{path}, video {video_id}: {error}. {remedy}") from error
            if indices:
                yield video_id, times, values

    return SignalSource(features, each_video())
