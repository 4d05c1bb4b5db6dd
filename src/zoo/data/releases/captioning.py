"""MSVD (Chen and Dolan, ACL 2011) and MSR-VTT (Xu et al., CVPR 2016), in their standard splits."""

import re
from bisect import bisect
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import polars as pl

from zoo.data.batch import SPLITS
from zoo.data.delimited import read_table
from zoo.data.manifest import WHOLE_VIDEO
from zoo.data.releases.common import GET_AGAIN, Splits, as_text, read_document, require
from zoo.data.source import Source
from zoo.data.text_files import read_text
from zoo.errors import UserError

MSVD_ENGLISH, MSVD_CORPUS = "AllVideoDescriptions.txt", "video_corpus.csv"
MSVD_NUMBERS = "youtube_mapping.txt"
MSVD_LISTS = ("train_list.txt", "val_list.txt", "test_list.txt")
MSVD_ENDS = (1200, 1300, 1970)  # of each split, with the clips in the order of their names
MSRVTT_PARTS = ("train_val_videodatainfo.json", "test_videodatainfo.json")
MSRVTT_WHOLE = "MSRVTT_data.json"
MSRVTT_ENDS = (6513, 7010, 10_000)
MSRVTT_SPLITS = {"train": "train", "validate": "dev", "test": "test"}
Captions = list[tuple[str, str]]


def read_msvd(folder: Path) -> Source:
    if (folder / MSVD_ENGLISH).is_file():
        captions = _pairs(folder / MSVD_ENGLISH, r"\S+_\d+_\d+", r".*")
    else:
        captions = _english(folder / MSVD_CORPUS)
    splits = Splits()
    if any((folder / name).is_file() for name in MSVD_LISTS):
        require(folder, *MSVD_LISTS)
        for split, name in zip(SPLITS, MSVD_LISTS, strict=True):
            splits.add(split, read_text(folder / name).split())
    elif (folder / MSVD_NUMBERS).is_file():
        for clip, number in _pairs(folder / MSVD_NUMBERS, r"\S+", r"vid\d+"):
            splits.add(_split_of(int(number[3:]) - 1, MSVD_ENDS), [clip])
    elif len(clips := sorted({clip for clip, _ in captions})) == MSVD_ENDS[-1]:
        splits.update({clip: _split_of(place, MSVD_ENDS) for place, clip in enumerate(clips)})
    else:
        raise UserError(
            f"{folder} has captions of {len(clips):,} clips, but the standard split is of "
            f"{MSVD_ENDS[-1]:,}.\nGet the whole {MSVD_ENGLISH}, or put {MSVD_NUMBERS} or "
            f"{', '.join(MSVD_LISTS)} beside it."
        )
    return _source("msvd", splits.table(), captions)


def _pairs(path: Path, key: str, value: str) -> Captions:
    pairs = []
    for number, line in enumerate(map(str.strip, read_text(path).split("\n")), start=1):
        if line and not line.startswith("#"):
            first, second = (*line.split(maxsplit=1), "")[:2]
            if not (re.fullmatch(key, first) and re.fullmatch(value, second)):
                raise UserError(f"{path}, line {number}, is not a whole record.\n{GET_AGAIN}")
            pairs.append((first, second))
    return pairs


def _english(path: Path) -> Captions:
    names = ("VideoID", "Start", "End", "Language", "Description")
    english = read_table(path, names, GET_AGAIN).filter(Language="English")
    return (
        english.select(pl.concat_str(names[:3], separator="_"), "Description").drop_nulls().rows()
    )


def read_msrvtt(folder: Path) -> Source:
    whole = (folder / MSRVTT_WHOLE).is_file() and not (folder / MSRVTT_PARTS[0]).is_file()
    names = [MSRVTT_WHOLE] if whole else MSRVTT_PARTS
    require(folder, *names)
    splits, captions = Splits(), list[tuple[str, str]]()

    def add(document: dict[str, Any]) -> None:
        for video in document["videos"]:
            # The file with all videos comes from a later challenge, which trains on all of them.
            video_id = video["video_id"]
            number = int(video_id.removeprefix("video"))
            split = _split_of(number, MSRVTT_ENDS) if whole else MSRVTT_SPLITS[video["split"]]
            splits.add(split, [video_id])
        captions.extend((str(s["video_id"]), as_text(s["caption"])) for s in document["sentences"])

    for name in names:
        read_document(folder / name, add)
    return _source("msrvtt", splits.table(), captions)


def _split_of(place: int, ends: Sequence[int]) -> str:
    return SPLITS[bisect(ends[:-1], place)]


def _source(name: str, videos: pl.DataFrame, captions: Captions) -> Source:
    """Each video is its own group, so that none of the standard test split is left out."""
    said = pl.DataFrame(captions, {"video_id": pl.String, "text": pl.String}, orient="row")
    said = said.with_columns(pl.col("text").str.strip_chars()).filter(pl.col("text") != "")
    if silent := sorted(set(videos["video_id"]) - set(said["video_id"])):
        raise UserError(
            f"{len(silent):,} videos, such as {silent[0]}, have no caption. {GET_AGAIN}"
        )
    said = said.filter(pl.col("video_id").is_in(videos["video_id"].implode()))
    videos = videos.sort("video_id").with_row_index("group")
    return Source(name, "caption", videos, said, recipe=WHOLE_VIDEO)
