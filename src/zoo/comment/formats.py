"""Write comments as JSON, as CSV for review, or as danmaku. Each says that a machine wrote them."""

import json
from collections.abc import Callable, Iterator
from dataclasses import asdict
from typing import Any
from xml.etree import ElementTree

import pysubs2

from zoo.comment.results import Comments
from zoo.spreadsheets import csv_text
from zoo.text import file_name, printable

MARK = "[AI] "  # a player shows no metadata
ASS_SYNTAX = str.maketrans("{}\\", "｛｝＼")  # the format has no escapes that all players know
WIDTH, HEIGHT, FONT_SIZE, LANES = 1280, 720, 36, 12
CROSSING_SECONDS = 8


def as_object(comments: Comments) -> dict[str, Any]:
    videos = {
        path: {"video": file_name(path), "duration": video.duration, **video.texts, "comments": []}
        for path, video in comments.videos.items()
    }
    for found in comments:
        fields = asdict(found)
        videos[fields.pop("video")]["comments"].append(fields)  # type: ignore[attr-defined]
    return {
        "machine_written": True,
        "model": file_name(comments.model),
        "videos": list(videos.values()),
        "failed": {file_name(path): cause for path, cause in comments.failed.items()},
        "notes": list(map(printable, comments.notes)),
    }


def as_json(comments: Comments) -> str:
    return json.dumps(as_object(comments), ensure_ascii=False, indent=2) + "\n"


def as_csv(comments: Comments) -> str:
    header = "video second rank text approved reward copied_from machine_written_by".split()
    rows = (
        (
            *(
                printable(found.video),
                found.second,
                found.rank,
                printable(found.text),
                "",
                found.reward,
            ),
            *(" ".join(found.copied_from), printable(comments.model)),
        )
        for found in comments
    )
    return csv_text([header, *rows])


def as_ass(comments: Comments) -> str:
    """Comments that cross the top of the picture, each in the lane that has been free longest."""
    script = pysubs2.SSAFile()
    script.info.update(
        Title="Machine-written comments", PlayResX=str(WIDTH), PlayResY=str(HEIGHT), WrapStyle="2"
    )
    script.styles["Default"] = pysubs2.SSAStyle(
        fontsize=FONT_SIZE, alignment=pysubs2.Alignment.TOP_LEFT, outline=1.5, shadow=0
    )
    for number, (second, text) in enumerate(_danmaku(comments)):
        top, start = number % LANES * (FONT_SIZE + 4), round(1000 * second)
        move = rf"{{\move({WIDTH},{top},{-FONT_SIZE * len(text)},{top})}}"
        end = start + 1000 * CROSSING_SECONDS
        script.append(pysubs2.SSAEvent(start, end, move + text.translate(ASS_SYNTAX)))
    return script.to_string("ass")


def as_xml(comments: Comments) -> str:
    """Bilibili's format: time, scrolling, size, white, date, pool, sender, number."""
    root = ElementTree.Element("i")
    ElementTree.SubElement(root, "source").text = "machine-written"
    for number, (second, text) in enumerate(_danmaku(comments), 1):
        fields = f"{second:.3f},1,25,16777215,0,0,0,{number}"
        ElementTree.SubElement(root, "d", p=fields).text = text
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{ElementTree.tostring(root, "unicode")}\n'


def _danmaku(comments: Comments) -> Iterator[tuple[float, str]]:
    """Comments on the whole video are spread evenly over it."""
    for number, found in enumerate(comments):
        spread = comments.videos[found.video].duration * number / len(comments)
        yield spread if found.second is None else found.second, MARK + printable(found.text)


FORMATS: dict[str, Callable[[Comments], str]] = {
    ".json": as_json,
    ".csv": as_csv,
    ".ass": as_ass,
    ".xml": as_xml,
}
DANMAKU = (".ass", ".xml")
