"""The processed Livebot release (Ma et al., AAAI 2019, https://github.com/lancopku/livebot)."""

from pathlib import Path
from typing import Any

import polars as pl

from zoo.data.batch import HELD_OUT, Features
from zoo.data.manifest import ContextRecipe
from zoo.data.releases.common import (
    Splits,
    moment,
    read_frames,
    read_records,
    require,
    shipped_clip,
    timed_texts,
    unsegment,
)
from zoo.data.source import Source

RECORDS = {
    "train": "train-context.json",
    "dev": "dev-candidate.json",
    "test": "test-candidate.json",
}
FRAMES = "res18.pkl"
FEATURES = Features("livebot-resnet18", (512,))


def read(folder: Path) -> Source:
    """Read the release's files from `folder`.

    The training contexts are not read: they can hold the target's own second and comments of
    another video. The store rebuilds them by the recipe of the test contexts.
    """
    require(folder, *RECORDS.values(), FRAMES)
    comments = read_records(folder / RECORDS["train"], _training_comment)
    splits = Splits()
    splits.add("train", (video_id for video_id, _, _ in comments))
    clips = []
    for split in HELD_OUT:
        found = read_records(folder / RECORDS[split], _clip)
        splits.add(split, (clip["video_id"] for clip in found))
        clips += found
    comments += [(c["video_id"], c["second"], text) for c in clips for text in c["references"]]

    shipped = pl.from_dicts(clips, infer_schema_length=None)
    return Source(
        name="livebot",
        kind="live",
        videos=splits.table(),
        comments=timed_texts(comments, "time"),
        contexts=shipped,
        clips=shipped,
        signals={"frames": read_frames(folder / FRAMES, FEATURES, splits, first_second=1)},
        recipe=ContextRecipe(timed=False),
    )


def _training_comment(record: dict[str, Any]) -> tuple[str, int, str]:
    return *moment(record), unsegment(record["comment"])


def _clip(record: dict[str, Any]) -> dict[str, Any]:
    nearby = [text for part in record["context"].split("<&&&>") if (text := unsegment(part))]
    return shipped_clip(record) | {"nearby": nearby}
