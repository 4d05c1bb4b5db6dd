"""Read features that a user extracted: frames/VIDEO_ID.npy and audio/VIDEO_ID.npy."""

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from zoo.data.batch import SIGNALS, Features, Input
from zoo.data.source import SignalSource, VideoSignal
from zoo.data.store import Store
from zoo.data.text_files import read_text
from zoo.errors import UserError

EXTRACTOR = "extractor.txt"
AXES: dict[Input, tuple[str, ...]] = {
    "frames": ("frames", "features"),
    "audio": ("seconds", "steps", "mels"),
}


def read_signals(
    paths: Sequence[Path], video_ids: Collection[str], earlier: Store | None
) -> dict[Input, SignalSource]:
    """The features in the given folders. They must be of the kind that `earlier` has."""
    signals = {}
    for name in SIGNALS:
        files = {
            f.stem: f for path in paths for f in sorted((path / name).glob("[!.]*.[nN][pP][yY]"))
        }
        if unknown := sorted(files.keys() - set(video_ids)):
            raise UserError(f"{files[unknown[0]]} names no video. Call each file VIDEO_ID.npy.")
        kinds = {_features(file, name) for file in files.values()}
        if earlier and name in earlier.tracks:
            kinds.add(earlier.tracks[name].features)
        if len(kinds) > 1:
            found = " and ".join(sorted(f"{kind.extractor} {kind.shape}" for kind in kinds))
            raise UserError(f"the {name} differ in extractor or size: {found}. Use one kind.")
        if files:
            signals[name] = SignalSource(kinds.pop(), _each_video(name, files))
    return signals


def _load(file: Path, name: Input) -> NDArray[np.float32]:
    try:
        array = np.lib.format.open_memmap(file, "r")  # never unpickles
        if array.ndim != len(AXES[name]) or array.dtype.kind not in "fiu" or not array.size:
            raise ValueError(f"it holds {array.dtype} of shape {array.shape}")
    except (ValueError, EOFError) as error:
        raise UserError(
            f"cannot read {file}: {error}.\nSave numbers of shape ({', '.join(AXES[name])}) "
            "with numpy.save."
        ) from error
    return array


def _features(file: Path, name: Input) -> Features:
    label = file.with_name(EXTRACTOR)
    extractor = read_text(label).strip() if label.is_file() else ""
    if not extractor:
        raise UserError(
            f"write the name of what made the {name} into {label}, so that a model is never "
            "given another extractor's."
        )
    return Features(extractor, _load(file, name).shape[1:])


def _each_video(name: Input, files: dict[str, Path]) -> Iterator[VideoSignal]:
    for video_id in sorted(files):
        values = _load(files[video_id], name)
        yield video_id, np.arange(len(values), dtype=np.float32), values
