"""`zoo rate export` and `zoo rate import`."""

import sys
from pathlib import Path
from typing import Any

from zoo.cli import COMMANDS
from zoo.cli.common import Parser, print_json
from zoo.data.catalog import open_dataset
from zoo.data.variants import variant_of
from zoo.errors import UserError, unknown_name
from zoo.files import write_json, write_text
from zoo.rating import results
from zoo.rating.agreement import CUT
from zoo.rating.filled import read_sheets
from zoo.rating.sampling import find_runs, study_of_runs, study_of_training
from zoo.rating.sheets import write_sheets
from zoo.rating.study import KEY, RESULTS, SHEETS, Study
from zoo.report.terminal import console, table
from zoo.text import printable

MAX_RATERS = 100
HELP = f"""usage: zoo rate export|import [OPTIONS]

{COMMANDS["rate"][1]}.

  zoo rate export RUN... --out FOLDER       sheets that compare runs
  zoo rate export --data NAME --out FOLDER  sheets of training comments, for --data.ratings
  zoo rate import FOLDER                    means, agreement and hotness weights

Each has its own --help.

example:
  zoo rate export runs/comheat-mine runs/frnn-mine --out ratings"""


def main(command: str, arguments: list[str]) -> None:
    actions = {"export": _export, "import": _import}
    action, *rest = arguments or ["--help"]
    if action in ("-h", "--help"):
        print(HELP)
    elif action in actions:
        actions[action](rest)
    else:
        raise unknown_name("action", action, actions)


def _export(arguments: list[str]) -> None:
    example = "runs/comheat-mine runs/frnn-mine --out ratings"
    parser = Parser("rate export", example, about="Make blind rating sheets.")
    add = parser.add_argument
    add("runs", nargs="*", type=Path, metavar="RUN", help="run folders, or folders that hold some")
    add("--data", help="only the runs on this dataset; without runs, its training comments")
    add("--out", type=Path, default=Path("ratings"), help="a new folder (default: ratings)")
    add("--raters", type=int, default=3, help="how many sheets (default: 3)")
    add("--clips", type=int, default=100, help="how many clips (default: 100)")
    add("--format", choices=["csv", "xlsx"], default="csv", help="xlsx is better for Excel")
    add("--no_human", action="store_true", help="add no human comment to each clip")
    add("--seed", type=int, default=0, help="another gives other clips")
    options = parser.read(arguments)
    if not (options.runs or options.data):
        raise UserError("name the runs to compare, or a dataset with --data. See: zoo rate --help")
    if options.clips < 1 or not 1 <= options.raters <= MAX_RATERS:
        raise UserError(f"--clips must be at least 1, and --raters from 1 to {MAX_RATERS}.")
    if options.runs:
        runs = find_runs(options.runs, options.data)
        study = study_of_runs(runs, options.clips, options.seed, not options.no_human)
        store = variant_of(open_dataset(study.dataset), None)
    else:
        store = variant_of(open_dataset(options.data), None)
        study = study_of_training(store, options.clips, options.seed)
    out = options.out
    paths = write_sheets(study, store, out, options.raters, options.seed, options.format)
    clips = len({(item.video_id, item.second) for item in study.items.values()})
    if options.json:
        counts = {"systems": list(study.systems), "clips": clips, "comments": len(study.items)}
        print_json({"folder": str(out), "sheets": list(map(str, paths)), **counts})
        return
    print(f"{len(study.items):,} comments on {clips:,} {study.split} clips of {study.dataset}")
    print(printable(f"From: {', '.join(study.systems)}"))
    print(f"Give each rater one sheet of {out / SHEETS} and the instructions, but not {KEY}.")
    print(f"Put the filled sheets back there, then run: zoo rate import {out}")


def _import(arguments: list[str]) -> None:
    about = "Read filled rating sheets."
    parser = Parser("rate import", "ratings", groups=["hotness", "chat"], about=about)
    parser.add_argument("folder", type=Path, help="as zoo rate export wrote it")
    parser.add_argument(
        "sheets",
        nargs="*",
        type=Path,
        default=[],
        help=f"one for each rater; default: all in {SHEETS}/",
    )
    parser.add_argument("--keep_all", action="store_true", help=f"ignore the cut at {CUT}")
    options = parser.read(arguments)
    folder = options.folder
    study = Study.read(folder)
    ratings, empty = read_sheets(folder, options.sheets, study)
    for path in empty:
        print(f"warning: {path} holds no ratings, and is left out.", file=sys.stderr)
    criteria = results.criteria_of(study, ratings, None if options.keep_all else CUT)
    chat, engagement = options.chat if options.chat.model else None, criteria["engagement"]
    found = results.summary(study, criteria)
    found["fit"] = results.fit(study, engagement, options.hotness, chat)
    write_json(folder / RESULTS / "ratings.json", found)
    write_text(path := folder / RESULTS / "engagement.csv", results.engagement_table(engagement))
    if options.json:
        print_json({"folder": str(folder / RESULTS), **found})
        return
    _print_ratings(found)
    _print_fit(found["fit"])
    if study.split != "train":
        print("Training needs ratings of training videos: see zoo rate export --data.")
    elif engagement.kept.any():
        print(f"To train on these ratings: --data.ratings {path}")
    print(f"Written to {folder / RESULTS}")


def _number(value: float | None) -> str:
    return "–" if value is None else f"{value:.2f}"


def _print_ratings(found: dict[str, Any]) -> None:
    print(
        "Raters: {raters}. Comments: {comments:,}, on {split} clips of {dataset}.".format(**found)
    )
    for name, whole in found["criteria"].items():
        title = f"{name.capitalize()}: Krippendorff's alpha {_number(whole['alpha'])}"
        shown = table(title, "System", "Mean (95% interval)", "Alpha", "Kept", "Mean of kept")
        for system, rated in found["systems"].items():
            if own := rated.get(name):
                interval = f" ({own['low']:.2f}–{own['high']:.2f})" if "low" in own else ""
                cells = _number(own["alpha"]), f"{own['kept']} of {own['rated']}"
                mean = _number(own["mean"]) + interval
                shown.add_row(printable(system), mean, *cells, _number(own["mean_kept"]))
        console().print(shown)
    if found["cut"] is not None:
        print(f"\nA comment is kept unless its raters' agreement is below {found['cut']}.")


def _print_fit(fit: dict[str, Any]) -> None:
    if "absent" in fit:
        print(f"No hotness weights were fitted: {fit['absent']}.")
        return
    title = f"Telling engagement above 3 from the rest, on {fit['comments']:,} kept comments"
    labels = {"fitted": "hotness, fitted to other videos", "default": "hotness, default weights"}
    shown = table(title, "Score", "AUC")
    for name, auc in fit["auc"].items():
        shown.add_row(labels.get(name, name), f"{auc:.3f}")
    console().print(shown)
    print("\nChance is 0.5. Keep the default weights unless the fitted ones are clearly ahead.")
    print(f"To use the fitted weights: --hotness.weights '{fit['weights']}'")
