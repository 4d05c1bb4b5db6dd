"""The processed Livebot release (Ma et al., AAAI 2019, https://github.com/lancopku/livebot)."""

from pathlib import Path
from typing import Any

import polars as pl

from zoo.data.batch import HELD_OUT, Features
from zoo.data.manifest import ContextRecipe
from zoo.data.releases.common import moment, read_frames, read_records, unsegment
from zoo.data.source import Source
from zoo.errors import UserError

URL = "https://drive.google.com/uc?id=13hLJ4yCJVJjz02YB0dyugeE_fcl6EI-B"
MIRROR = "https://pan.baidu.com/s/1xdfnZKtBpESEuLvhyU0RBw"
HOW_TO_GET = (
    f"Get the processed release from {URL}\n"
    f"or {MIRROR}, unpack it, and run:\n"
    "  zoo import livebot FOLDER"
)
RECORDS = {
    "train": "train-context.json",
    "dev": "dev-candidate.json",
    "test": "test-candidate.json",
}
FRAMES = "res18.pkl"
FILES = (*RECORDS.values(), FRAMES)
FEATURES = Features("livebot-resnet18", (512,))


def read(folder: Path) -> Source:
    """Read the release's files from `folder`.

    The training contexts are not read: they can hold the target's own second and comments of
    another video. The store rebuilds them by the recipe of the test contexts.
    """
    if missing := [name for name in FILES if not (folder / name).is_file()]:
        raise UserError(
            f"the Livebot release in {folder} lacks {', '.join(missing)}.\n{HOW_TO_GET}"
        )

    comments = read_records(folder / RECORDS["train"], _training_comment)
    splits = {video_id: "train" for video_id, _, _ in comments}
    clips = []
    for split in HELD_OUT:
        for clip in read_records(folder / RECORDS[split], _clip):
            video_id = clip["video_id"]
            if splits.setdefault(video_id, split) != split:
                raise UserError(
                    f"video {video_id} is in both {RECORDS[splits[video_id]]} and "
                    f"{RECORDS[split]}. Use the files of one release."
                )
            clips.append(clip)
            comments += [(video_id, clip["second"], text) for text in clip["references"]]

    shipped = pl.from_dicts(clips, infer_schema_length=None)
    table = pl.DataFrame(comments, schema=["video_id", "time", "text"], orient="row")
    return Source(
        name="livebot",
        kind="live",
        videos=pl.DataFrame({"video_id": list(splits), "split": list(splits.values())}),
        comments=table.filter(pl.col("text") != ""),
        contexts=shipped,
        clips=shipped,
        signals={"frames": read_frames(folder / FRAMES, FEATURES, splits, first_second=1)},
        recipe=ContextRecipe(timed=False),
    )


def _training_comment(record: dict[str, Any]) -> tuple[str, int, str]:
    return *moment(record), unsegment(record["comment"])


def _clip(record: dict[str, Any]) -> dict[str, Any]:
    video_id, second = moment(record)
    if not isinstance(record["comment"], list) or not record["comment"]:
        raise ValueError("its comment field is not a list of comments")
    labels = record["candidate"].items()
    humans = dict.fromkeys(unsegment(text) for text, label in labels if label == 1)
    if not humans:
        raise ValueError("none of its candidates has label 1")
    others = dict.fromkeys(unsegment(text) for text, _ in labels)
    return {
        "video_id": video_id,
        "second": second,
        "references": [unsegment(text) for text in record["comment"]],
        "nearby": list(filter(None, map(unsegment, record["context"].split("<&&&>")))),
        "humans": list(humans),
        "distractors": [text for text in others if text not in humans],
    }
