"""The OpenNMT re-release of Livebot (https://github.com/fireflyHunter/OpenNMT-Livebot).

It ships whole comment streams and titles, so its clips and lists are built here.
"""

from pathlib import Path
from typing import Any

from zoo.data.batch import SPLITS, Features
from zoo.data.releases.common import (
    MissingFiles,
    Splits,
    as_id,
    moment,
    read_document,
    read_frames,
    require,
    timed_texts,
    unsegment,
)
from zoo.data.source import Source

TITLES = "video_map.json"
FRAMES = "resnet18.pkl"
FEATURES = Features("livebot-opennmt-resnet18", (512,))


def read(folder: Path) -> Source:
    require(folder, TITLES, *(f"{split}.json" for split in SPLITS))
    places = (folder, folder / "visual", folder.parent, folder.parent / "visual")
    frames = next((place / FRAMES for place in places if (place / FRAMES).is_file()), None)
    if frames is None:
        raise MissingFiles(f"{folder} lacks visual/{FRAMES}.")
    titles = read_document(folder / TITLES, lambda ids: {as_id(v): k for k, v in ids.items()})
    splits = Splits()
    comments = []
    for split in SPLITS:
        found = read_document(folder / f"{split}.json", _comments)
        splits.add(split, (video_id for video_id, _, _ in found))
        comments += found
    return Source(
        name="livebot-opennmt",
        kind="live",
        videos=splits.table(title=titles),
        comments=timed_texts(comments, "time"),
        signals={"frames": read_frames(frames, FEATURES, splits, first_second=0)},
    )


def _comments(videos: dict[str, list[dict[str, Any]]]) -> list[tuple[str, int, str]]:
    return [
        (*moment({"video": video, "time": record["time"]}), unsegment(record["danmu"]))
        for video, records in videos.items()
        for record in records
    ]
