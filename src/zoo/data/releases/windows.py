"""The VideoIC and MovieLC releases, whose records show the ten seconds around a comment.

https://github.com/AIM3-RUC/VideoIC and https://github.com/AIM3-RUC/MovieLC. Records repeat
each second's comments for all its neighbours; here each second is kept once.
"""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from sys import intern
from typing import Any

import polars as pl

from zoo.data.batch import SPLITS, Features, Split
from zoo.data.manifest import ContextRecipe
from zoo.data.releases.common import (
    MissingFiles,
    Splits,
    human_comments,
    moment,
    read_document,
    read_frames,
    read_records,
    require,
    shipped_clip,
    timed_texts,
    unsegment,
)
from zoo.data.source import CLIPS, CONTEXTS, Source

REACH = 5
SEPARATOR = "<SEP>"
VIDEOIC_FRAMES = "image.pkl"
MOVIELC_FRAMES = "*101.pkl"
DURATIONS = "vid_duration.json"
KNOWLEDGE_SETUPS = ("setup_knowledge_AC", "setup_knowledge_KG_AC")
Moment = tuple[str, int]


class _Setup:
    """The three record files of one folder."""

    def __init__(self, folder: Path, pattern: str = "{}-all.json", targets: bool = True) -> None:
        require(folder, *map(pattern.format, SPLITS))
        self.keeps_targets = targets
        self.splits = Splits()
        self.comments: list[tuple[str, int, str]] = []
        self.clips: list[dict[str, Any]] = []
        self.seconds: dict[Moment, list[str]] = {}
        self.facts: dict[Moment, list[str]] = {}
        for split in SPLITS:
            videos = read_records(folder / pattern.format(split), partial(self._add, split))
            self.splits.add(split, videos)

    def _add(self, split: Split, record: dict[str, Any]) -> str:
        video_id, second = moment(record)
        video_id = intern(video_id)
        for key, said in record["context"].items():
            if abs(int(key) - second) > REACH:
                raise ValueError(f"its context has second {key}, too far from {second}")
            if said and int(key) >= 0 and (video_id, int(key)) not in self.seconds:
                texts = said.split(SEPARATOR) if isinstance(said, str) else said
                self.seconds[video_id, int(key)] = list(map(unsegment, texts))
        if facts := [
            fact for part in record.get("kg", "").split(SEPARATOR) if (fact := part.strip())
        ]:
            self.facts.setdefault((video_id, second), facts)
        if self.keeps_targets:
            self.comments += [(video_id, second, text) for text in human_comments(record)]
            if split != "train" and "candidate" in record:
                self.clips.append(shipped_clip(record))
        return video_id

    def source(self, name: str, frames: Path, per_second: int, **videos: dict[str, Any]) -> Source:
        features = Features(f"{name}-frames", (2048,))
        return Source(
            name=name,
            kind="live",
            videos=self.splits.table(**videos),
            comments=timed_texts(self.comments, "time"),
            shown=_timeline(self.seconds.items()),
            clips=pl.DataFrame(self.clips, schema=CLIPS),
            signals={"frames": read_frames(frames, features, self.splits, first_second=0)},
            recipe=ContextRecipe(
                comments=2 * REACH * per_second,
                comment_reach=REACH,
                per_second=per_second,
                frames=2 * REACH + 1,
                frame_reach=REACH,
            ),
        )


def _timeline(seconds: Iterable[tuple[Moment, Iterable[str]]]) -> pl.DataFrame:
    return timed_texts([(*at, text) for at, texts in seconds for text in texts], "second")


def read_videoic(folder: Path) -> Source:
    """`folder` is processed_data. Titles come from the download's data/info.json, if present."""
    setup = _Setup(folder / "setup") if (folder / "setup").is_dir() else _Setup(folder, "{}.json")

    def columns(info: dict[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
        return {"title": {video_id: about["title"] for video_id, about in info.items()}}

    places = (parent / "data" / "info.json" for parent in folder.resolve().parents[:3])
    info = next((path for path in places if path.is_file()), None)
    about = read_document(info, columns) if info else {}
    return setup.source("videoic", folder / VIDEOIC_FRAMES, per_second=15, **about)


def read_movielc(folder: Path) -> Source:
    """`folder` is processed_data. Its knowledge setups, if any, add to the plain one."""
    frames = [path for path in sorted(folder.glob(MOVIELC_FRAMES)) if "audio" not in path.name]
    if not frames:
        raise MissingFiles(f"{folder} lacks the frame features, a file ending in 101.pkl.")
    require(folder, DURATIONS)
    durations = read_document(
        folder / DURATIONS, lambda ends: {k: float(v) for k, v in ends.items()}
    )
    plain = _Setup(folder / "setup")
    source = plain.source("movielc", frames[0], per_second=100, duration=durations)

    added: dict[Moment, list[str]] = {}
    facts: dict[Moment, list[str]] = {}
    for name in KNOWLEDGE_SETUPS:
        if (folder / name).is_dir():
            setup = _Setup(folder / name, targets=False)
            added, facts = setup.seconds | added, setup.facts | facts
    retrieved = _timeline(
        (at, [text for text in texts if text not in plain.seconds.get(at, ())])
        for at, texts in added.items()
        if at[0] in plain.splits
    )
    rows = [(*at, None, found) for at, found in facts.items() if at[0] in plain.splits]
    return replace(
        source,
        retrieved=_from_other_training_videos(retrieved, source),
        contexts=pl.DataFrame(rows, schema=CONTEXTS, orient="row"),
    )


def _from_other_training_videos(retrieved: pl.DataFrame, source: Source) -> pl.DataFrame:
    """The release also retrieves from dev videos and the clip's own, which holds the target."""
    bare = pl.col("text").str.replace_all(r"[^\p{L}\p{N}]", "").alias("bare")
    training = source.videos.filter(split="train").select("video_id")
    said = pl.concat(table.select("video_id", bare) for table in (source.comments, source.shown))
    origins = (
        said.join(training, on="video_id")
        .group_by("bare")
        .agg(first=pl.col("video_id").min(), last=pl.col("video_id").max())
    )
    found = retrieved.with_columns(bare).join(origins, on="bare", maintain_order="left")
    return found.filter(
        (pl.col("first") != pl.col("video_id")) | (pl.col("last") != pl.col("video_id"))
    )
