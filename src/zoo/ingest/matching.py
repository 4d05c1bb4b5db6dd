"""Find the video that a file's name stands for."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from zoo.text import file_name

VIDEO_SUFFIXES = ".mp4 .mkv .webm .mov .m4v .flv .avi .ts .mpg .mpeg .wmv .3gp .ogv".split()
SUBTITLE_SUFFIXES = [".srt", ".vtt"]
SIDECAR = re.compile(r"\.(info|danmaku|danmu|cmt|comments)$", re.IGNORECASE)
LANGUAGE = re.compile(r"\.(ai-)?[a-z]{2,3}([-_][a-z0-9]{2,8})*$", re.IGNORECASE)
GENERIC = re.compile(r"video|danmaku|danmu|comments?|subtitles?|视频|弹幕|评论|字幕", re.IGNORECASE)
# As yt-dlp ends a name: an id of YouTube, of Bilibili, or of Douyin and TikTok.
BRACKETED_ID = re.compile(
    r"\[([\w-]{10}[AEIMQUYcgkosw048]|BV\w{10}(?:_p\d+)?|\d{15,})\]$", re.ASCII
)
SHORTEST_ID = 6  # a shorter one may be in a name by chance


def base_name(path: Path) -> str:
    """The name that a video shares with the files that were downloaded beside it."""
    name = file_name(path.stem)
    if path.suffix.lower() in SUBTITLE_SUFFIXES:
        name = LANGUAGE.sub("", name)
    return SIDECAR.sub("", name).strip() or name


def title_in(path: Path) -> str | None:
    """The name of a file, if it reads like a title rather than an id."""
    name = BRACKETED_ID.sub("", base_name(path)).strip()
    return name if re.search(r"[^\x00-\x7f]|\w \w", name) and not GENERIC.fullmatch(name) else None


def match_files(
    files: Sequence[Path], titles: Mapping[str, str | None], owners: Mapping[Path, str]
) -> dict[Path, str]:
    """The video id of each file that holds none.

    A name that is or contains a known id, or is one video's title, stands for that video. Any
    other name is a new id. Different video files never share an id.

    Args:
        titles: Of each known video id.
        owners: The id in each file that describes one video, and so names the files beside it.
    """
    titled = defaultdict(list)
    for video_id, title in titles.items():
        titled[_letters(title or "")].append(video_id)
    titled.pop("", None)
    beside = {_place(path): video_id for path, video_id in owners.items()}

    def wanted(place: Path) -> str:
        name = place.name
        endings = ("/".join(place.parts[start:]) for start in range(1, len(place.parts)))
        if known := beside.get(place) or next(filter(titles.__contains__, endings), None):
            return known
        if GENERIC.fullmatch(name):
            name = place.parent.name or name
        words = [*re.findall(r"[\w-]+", name, re.ASCII), *re.findall(r"[A-Za-z0-9]+", name)]
        named = [word for word in words if len(word) >= SHORTEST_ID and word in titles]
        named += BRACKETED_ID.findall(name)
        if named and name not in titles:
            return str(named[0])
        same_title = titled.get(_letters(name), [])
        return same_title[0] if len(same_title) == 1 and name not in titles else name

    places = {file: _place(file) for file in files}
    taken = {
        place for file, place in places.items() if file.suffix.lower() not in SUBTITLE_SUFFIXES
    }
    for file in files:  # the end of my.cat.srt is no language if there is a my.cat.mp4
        whole = places[file].with_name(file_name(file.stem))
        places[file] = whole if whole in taken or whole.name in titles else places[file]
    ids = {place: wanted(place) for place in places.values()}
    videos = {place for file, place in places.items() if file.suffix.lower() in VIDEO_SUFFIXES}
    for depth in range(1, max((len(place.parts) for place in videos), default=0) + 1):
        claims = Counter(ids[place] for place in videos)
        ids |= {p: "/".join(p.parts[-depth:]) for p in videos if claims[ids[p]] > 1}
    return {file: ids[place] for file, place in places.items()}


def moved(files: Sequence[Path], earlier: Mapping[str, Path]) -> dict[Path, str]:
    """The id of each file whose name only one earlier file had, which is gone or is this one."""
    names = Counter(file.name for file in earlier.values())
    ids = {file.name: key for key, file in earlier.items() if names[file.name] == 1}
    return {
        file: ids[file.name]
        for file in files
        if file.name in ids and not GENERIC.fullmatch(file.stem)
        if not (old := earlier[ids[file.name]]).exists() or old == file.absolute()
    }


def one_each(
    files: Sequence[Path], ids: Mapping[Path, str], note: Callable[[Path, str], None]
) -> dict[str, Path]:
    """One file for each video: that with the plainest name, then the most usual format."""
    suffixes = [*VIDEO_SUFFIXES, *SUBTITLE_SUFFIXES]
    chosen: dict[str, Path] = {}
    for file in sorted(files, key=lambda f: (len(f.stem), suffixes.index(f.suffix.lower()))):
        if chosen.setdefault(ids[file], file) != file:
            note(file, "skipped file, its video has another")
    return chosen


def _place(path: Path) -> Path:
    return Path(file_name(os.path.abspath(path.parent)), base_name(path))  # noqa: PTH100


def _letters(name: str) -> str:
    """Downloaders replace the punctuation that a file system forbids."""
    return re.sub(r"[\W_]", "", name).casefold()
