"""`zoo import`."""

from pathlib import Path

from zoo.cli.common import Parser, print_json
from zoo.cli.stats import print_stats
from zoo.data.cleaning import PRESETS, RULES
from zoo.data.scanning import comment_counts
from zoo.data.stats import dataset_stats
from zoo.errors import UserError
from zoo.ingest.importer import import_dataset
from zoo.ingest.notes import NOTES
from zoo.text import printable


def main(command: str, arguments: list[str]) -> None:
    parser = Parser(command, "mine downloads/", "mine comments.csv --column text=body")
    parser.add_argument("name", help="the dataset to create or add to")
    parser.add_argument(
        "paths",
        nargs="*",
        type=Path,
        default=[],
        help="a release, or exports, subtitles, videos and folders",
    )
    parser.add_argument(
        "--column",
        action="append",
        default=[],
        metavar="FIELD=HEADER",
        help="read a field from the column with this header; FIELD= leaves it unread",
    )
    parser.add_argument("--replace", action="store_true", help="discard what the dataset holds")
    parser.add_argument(
        "--clean",
        metavar="RULES",
        help=f"what runs leave out by default: {', '.join(PRESETS)}, or rules joined by + "
        f"({', '.join(RULES)})",
    )
    parser.add_argument("--judge", metavar="MODEL", help="a chat model to label comments for that")
    parser.add_argument("--judge_url", metavar="URL", help="its OpenAI-compatible endpoint, if any")
    options = parser.read(arguments)
    if malformed := [pair for pair in options.column if "=" not in pair]:
        raise UserError(f"--column takes FIELD=HEADER, such as text=body, not {malformed[0]!r}.")
    columns = dict(pair.split("=", 1) for pair in options.column)
    store, notes = import_dataset(
        options.name,
        options.paths,
        columns,
        options.replace,
        clean=options.clean,
        judge=options.judge,
        judge_url=options.judge_url,
    )
    with store:
        stats = {"name": options.name, **dataset_stats(store)}
        counts, numbers = comment_counts(store), store.video_numbers
        silent = [file for key, file in store.video_files.items() if not counts[numbers[key]]]
    if options.json:
        print_json(stats | {"notes": notes.counts, "notes_file": str(store.dataset / NOTES)})
        return
    print_stats(stats)
    if not stats["comments"]:
        print("It has no comments yet. If a table holds some, name them: --column text=HEADER")
    elif silent:
        print(f"Video files without comments: {len(silent):,} (first: {printable(silent[0])})")
        print("A file gets the comments of the video whose id or title is in its name.")
    if options.judge and (unjudged := stats["cleaning"]["unjudged"]):
        print(f"The judge failed on {unjudged:,} comments. The same command asks for them again.")
    if notes.counts:
        print(f"Notes, all listed in {store.dataset / NOTES}")
    for what, count in notes.counts.items():
        print(f"  {what}: {count:,} (first: {notes.first[what]})")
    if stats["video_files"] and "frames" not in stats["inputs"]:
        print(f"To give models the picture and the sound, run: zoo extract {options.name}")
