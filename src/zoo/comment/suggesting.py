"""From video files to ranked comments."""

import math
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from tqdm import tqdm

from zoo.chat.client import Chat
from zoo.comment.results import Comment, Comments, Video
from zoo.comment.trained import Trained
from zoo.comment.zero_shot import ZeroShot
from zoo.errors import UserError
from zoo.ingest.matching import VIDEO_SUFFIXES, title_in
from zoo.ingest.video.steps import CHAT_MODEL, Step, check_language, make_plan, require_extras
from zoo.nn.decoding import Decoding
from zoo.nn.pretrained import best_device
from zoo.quiet import progress

MAX_COMMENTS = 100  # for one video or second
Paths = str | Path | Iterable[str | Path]


def comment(
    videos: Paths,
    ckpt_path: str | Path | None = None,
    n: int = 5,
    *,
    title: str | None = None,
    at: float | Sequence[float] = (),
    every: float | None = None,
    language: str | None = None,
    steps: Sequence[str] | None = None,
    use: Mapping[str, str] | None = None,
    denoise: bool | None = None,
    chat: Chat | None = None,
    decoding: Decoding | None = None,
    seed: int = 0,
    tell: Callable[[str], object] = warnings.warn,
) -> Comments:
    """Up to `n` machine-written comments for each video, or for each second asked for.

    A video that cannot be read is reported and left out. If none can be, that is an error.

    Args:
        videos: Files, and folders to search for them.
        ckpt_path: Default: no training; `chat` writes the comments.
        title: Of one video. Default: the file's name, if it reads like a title.
        at: Seconds for live comments. `every` gives one at this interval.
        language: Of a chat model's comments, "zh" or "en". Default: the video's.
        steps: What to extract. Default: what the checkpoint was trained on, or else the
            transcript, captions and description.
        use: By step, its model.
        tell: Is given each remark as it arises.
    """
    files = video_files(videos)
    moments = sorted({at} if isinstance(at, int | float) else set(at))
    if not 1 <= n <= MAX_COMMENTS or seed < 0:
        raise UserError(f"ask for 1 to {MAX_COMMENTS} comments, with a seed from 0.")
    if (
        not all(0 <= second < math.inf for second in moments)
        or not 1 <= (1 if every is None else every) < math.inf
    ):
        raise UserError("--at takes seconds from 0, and --every from 1.")
    if title and len(files) > 1:
        raise UserError("a title belongs to one video. Without it, each file's name is used.")
    if language and ckpt_path:
        raise UserError("a checkpoint writes the language that it learnt. Leave out --language.")
    check_language(language)
    require_extras({})
    from zoo.ingest.video.container import Unreadable
    from zoo.ingest.video.extractor import Extractor

    decoding = replace(decoding or Decoding(), n=n)
    writer = (
        Trained(ckpt_path, decoding, chat, seed)
        if ckpt_path
        else ZeroShot(chat or Chat(CHAT_MODEL), decoding, language, seed)
    )
    names = writer.default_steps if steps is None else steps
    plan = make_plan(names, writer.recorded, use or {}, denoise=denoise)
    require_extras(plan)
    timed = bool(moments or every)
    plan, notes = writer.checked(plan, title, timed)
    if writer.live and not timed:
        notes.append("This checkpoint writes live comments: these are for the middle. See --at.")
    if not plan or ("frames" in plan and not (timed or writer.live)):
        plan["keyframes"] = Step()  # even with nothing else to get, the file is checked and timed
    extractor = Extractor(plan, best_device())
    result = Comments(writer.name)

    def note(remark: str) -> None:
        result.notes.append(remark)
        tell(remark)

    for remark in notes:
        note(remark)
    for path in tqdm(files, "Commenting", unit="video", leave=False, disable=None):
        try:
            found = extractor(path)
            if found.fault:
                note(f"{path}: {found.fault}.")
            seconds = _seconds(moments, every, found.duration, writer.live)
            if not seconds:
                raise Unreadable(f"it ends at {found.duration:.1f} seconds, before --at")
            if moments and moments[-1] > found.duration:
                note(f"{path}: it ends at {found.duration:.1f} seconds; later ones are left out.")
            texts = writer.texts(found, title or title_in(path) or "")
            if not texts and not ckpt_path:
                raise Unreadable("nothing was seen or heard in it. Give a --title")
            groups = writer.suggest(found, texts, progress(seconds, "Writing"))
            if not any(groups):
                raise Unreadable("the model gave no usable comment. Try another model or --seed")
        except Unreadable as error:
            result.failed[path] = str(error)
            if len(result.failed) == len(files):
                raise UserError(f"{path}: {error}.") from error
            tell(f"No comments for {path}: {error}.")
            continue
        result.videos[path] = Video(found.duration, texts)
        for second, group in zip(seconds, groups, strict=True):
            result.extend(
                Comment(**vars(suggestion), video=path, second=second, rank=rank)
                for rank, suggestion in enumerate(group, 1)
            )
    return result


def video_files(videos: Paths) -> list[Path]:
    """Each file once, and the videos in each folder and below it."""
    files: list[Path] = []
    for path in map(Path, [videos] if isinstance(videos, str | Path) else videos):
        if not path.exists():
            raise UserError(f"{path} does not exist. Give video files, or folders of them.")
        inside = (file for file in path.rglob("[!.]*") if file.suffix.lower() in VIDEO_SUFFIXES)
        files += sorted(filter(Path.is_file, inside)) if path.is_dir() else [path]
    if not files:
        raise UserError(f"found no video files ({', '.join(VIDEO_SUFFIXES)}).")
    return list(dict.fromkeys(files))


def _seconds(
    moments: Sequence[float], every: float | None, duration: float, live: bool
) -> Sequence[float | None]:
    if not (moments or every):
        return [duration // 2 if live else None]
    regular = (step * every for step in range(math.ceil(duration / every) or 1)) if every else ()
    return sorted({float(second) for second in (*moments, *regular) if second <= duration})
