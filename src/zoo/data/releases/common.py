"""What the releases share: JSON Lines of segmented text, and features by video and second."""

import json
import re
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from zoo.data.batch import Features
from zoo.data.releases.torch_files import StoredTensor, load_tensors
from zoo.data.source import MAX_SECONDS, SignalSource
from zoo.errors import UserError

T = TypeVar("T")
REAL_SPACE = re.compile(" {2,}")


def unsegment(text: str) -> str:
    """Undo word segmentation. A space that the viewer typed was cut out as a word of its own."""
    if "  " not in text:
        return text.replace(" ", "")
    return " ".join(part.replace(" ", "") for part in REAL_SPACE.split(text.strip()))


def moment(record: dict[str, Any]) -> tuple[str, int]:
    """The video id and second of a record."""
    video, second = record["video"], record["time"]
    if not isinstance(video, int | str):
        raise ValueError(f"its video is {video!r}")
    if not isinstance(second, int) or not 0 <= second <= MAX_SECONDS:
        raise ValueError(f"its time is {second!r}, not a second from 0 to {MAX_SECONDS}")
    return str(video), second


def read_records(path: Path, parse: Callable[[dict[str, Any]], T]) -> list[T]:
    """Parse each line of a JSON Lines file, naming the line that is torn or malformed."""
    records = []
    with path.open("rb") as file:
        lines = tqdm(file, path.name, unit=" records", leave=False, disable=None, delay=1)
        for number, line in enumerate(lines, start=1):
            try:
                if line.strip():
                    records.append(parse(json.loads(line)))
            except (ValueError, KeyError, TypeError, AttributeError) as error:
                cause = f"it has no field {error}" if isinstance(error, KeyError) else error
                raise UserError(
                    f"{path}, line {number}, is not a whole record: {cause}.\n"
                    "Download or unpack the file again."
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
        if not isinstance(tensor, StoredTensor):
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
