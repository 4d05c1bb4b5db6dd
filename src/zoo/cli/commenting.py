"""Carry out `zoo comment`: print the comments, and write their files."""

import sys
from argparse import Namespace
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

from tqdm import tqdm

from zoo.chat.client import Chat
from zoo.cli.comment import EACH_VIDEO
from zoo.cli.common import print_json
from zoo.cli.extract import step_options
from zoo.comment import Comments, comment
from zoo.comment.formats import DANMAKU, FORMATS, as_object
from zoo.comment.suggesting import video_files
from zoo.errors import UserError
from zoo.files import write_text
from zoo.registry import import_class, model_class_path
from zoo.report.terminal import console, table
from zoo.text import printable


def carry_out(options: Namespace) -> None:
    given = vars(options)
    files = video_files(options.videos)
    targets = _targets(options.out, files, options.overwrite) if options.out else {}
    if options.model:
        if not options.ckpt_path:
            raise UserError("--model needs --ckpt_path. For zero-shot comments, use --chat.model.")
        import_class(model_class_path(options.model))
    chat = given["chat.model"], given["chat.url"]
    comments = comment(
        files,
        options.ckpt_path,
        options.n,
        title=options.title,
        at=options.at,
        every=options.every,
        **step_options(options),
        chat=Chat(*chat) if any(chat) else None,
        decoding=options.decoding,
        seed=options.seed,
        tell=_tell,
    )
    for target, video in targets.items():
        if video is None or video in comments.videos:
            write = FORMATS[target.suffix.lower()]
            write_text(target, write(comments if video is None else comments.of(video)))
            _tell(f"Wrote {target}")
    if options.json:
        print_json(as_object(comments))
    else:
        _print_tables(comments)


def _tell(remark: str) -> None:
    tqdm.write(printable(remark), sys.stderr)


def _targets(out: str, videos: Sequence[Path], overwrite: bool) -> dict[Path, Path | None]:
    """Each file to write, with the video that it is for, or None for all of them."""
    suffix = Path(out).suffix.lower()
    if suffix not in FORMATS:
        raise UserError(f"--out takes a file that ends in one of {', '.join(FORMATS)}.")
    targets: dict[Path, Path | None] = {Path(out): None}
    if EACH_VIDEO in out:
        targets = {Path(out.replace(EACH_VIDEO, video.stem)): video for video in videos}
        if len(targets) < len(videos):
            raise UserError(
                "two videos have the same name, so they would share a file. Rename one."
            )
    elif suffix in DANMAKU and len(videos) > 1:
        raise UserError(f"danmaku belong to one video. Use: --out 'danmaku/{EACH_VIDEO}{suffix}'")
    for target in targets:
        if target.exists() and not overwrite:
            raise UserError(f"{target} exists. Choose another --out, or add --overwrite.")
    return targets


def _print_tables(comments: Comments) -> None:
    for video, group in groupby(comments, lambda found: found.video):
        rows = [
            {
                "Second": "" if found.second is None else f"{found.second:g}",
                "Rank": str(found.rank),
                "Comment": printable(found.text),
                "Predicted reward": "" if found.reward is None else f"{found.reward:.2f}",
                "Copied from": ", ".join(found.copied_from),
            }
            for found in group
        ]
        columns = [name for name in rows[0] if any(row[name] for row in rows)]
        listing = table(printable(video), *columns)
        for row in rows:
            listing.add_row(*(row[name] for name in columns))
        console().print(listing)
    console().print(f"\nMachine-written by {printable(comments.model)}. Nothing was posted.")
