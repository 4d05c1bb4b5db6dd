"""`zoo stats`."""

import textwrap
from pathlib import Path
from typing import Any

from zoo.cli.common import Parser, print_json
from zoo.data.catalog import open_dataset
from zoo.data.cleaning import summary
from zoo.data.distributions import Summary, distributions
from zoo.data.stats import dataset_stats
from zoo.data.variants import variant_of
from zoo.errors import UserError

MEASURES = ("known", "mean", "median", "max", "min", "std")


def main(command: str, arguments: list[str]) -> None:
    parser = Parser(command, "mine --clean paper")
    parser.add_argument("name", help="a built-in or imported dataset")
    parser.add_argument("--clean", metavar="RULES", help="describe what this cleaning leaves")
    parser.add_argument("--out", type=Path, help="the folder for plots; default: the dataset's")
    parser.add_argument(
        "--utc_offset", type=float, default=0, metavar="HOURS", help="added to posting times"
    )
    options = parser.read(arguments)
    if not -24 < options.utc_offset < 24:
        raise UserError("--utc_offset is in hours, such as 8 for China.")
    from zoo.report.dataset_plots import write_plots  # `zoo import` needs no matplotlib

    with open_dataset(options.name) as whole:
        store = variant_of(whole, options.clean or "none")
        stats = {"name": options.name, **dataset_stats(store, options.clean)}
        found = distributions(store, options.utc_offset)
    folder = options.out or store.dataset / "plots"
    try:
        plots, lacking = write_plots(found, folder)
    except OSError as error:
        raise UserError(f"cannot write plots ({error}). Choose a folder with --out.") from error
    if options.json:
        print_json(stats | {"table": found.table, "plots": list(map(str, plots))})
        return
    print_stats(stats)
    _print_table(found.table)
    print()
    for path in plots:
        fonts = (
            " (for a PNG, install a font such as Noto Sans CJK)" if path.suffix == ".svg" else ""
        )
        print(f"Plot: {path}{fonts}")
    for name, needs in lacking.items():
        print(f"No plot of {name}: it needs {needs}")


def _print_table(rows: dict[str, Summary | None]) -> None:
    def number(value: float) -> str:
        return f"{value:,.0f}" if value % 1 == 0 or value >= 1000 else f"{value:.1f}"

    known = {name.replace("_", " "): row for name, row in rows.items() if row}
    lines = [
        ["", *MEASURES],
        *([k, *(number(row[m]) for m in MEASURES)] for k, row in known.items()),
    ]
    first, *widths = (max(map(len, column)) for column in zip(*lines, strict=True))
    print()
    for label, *cells in lines:
        print(label.ljust(first), *map(str.rjust, cells, widths), sep="  ")
    if unknown := [name.replace("_", " ") for name, row in rows.items() if row is None]:
        print(textwrap.fill(f"Unknown: {', '.join(unknown)}", 80))


def print_stats(stats: dict[str, Any]) -> None:
    likes = "unknown" if stats["likes"] is None else f"{stats['likes']:,}"
    files = f" ({stats['video_files']:,} with a file)" if stats["video_files"] else ""
    print(f"{stats['name']}: {stats['kind']} comments (source: {stats['source']})")
    print(f"  videos    {stats['videos']:,}{files}")
    print(
        f"  comments  {stats['comments']:,} ({stats['distinct_comments']:,} distinct, "
        f"{stats['mean_characters']:.1f} characters on average)"
    )
    print(f"  likes     {likes}")
    print(f"  inputs    {', '.join(stats['inputs']) or 'none'}")
    if (cleaning := stats["cleaning"])["removed"]:
        print(f"  cleaning  {summary(cleaning['name'], cleaning['removed'], cleaning['unjudged'])}")
    for split, counts in stats["splits"].items():
        print(f"  {split:<10}" + ", ".join(f"{count:,} {what}" for what, count in counts.items()))
    for split, found in stats["leaks"].items():
        print(f"Leak audit of the {split} split")
        print(
            f"  videos that duplicate a training video    {found['duplicate_videos']:,} "
            f"(their {found['duplicate_clips']:,} clips are left out of evaluation)"
        )
        print(f"  videos that are in both dev and test      {found['shared_videos']:,}")
        print(f"  clips whose context repeats a reference   {found['targets_in_context']:,}")
        for kind, recall in found["unseen_recall@1"].items():
            print(f"  {f'R@1 of `unseen` on {kind} lists':<42}{recall:.1f}")
