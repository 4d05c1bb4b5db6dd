"""`zoo report`."""

import sys
from contextlib import redirect_stdout
from pathlib import Path

from zoo.cli.common import Parser, print_json
from zoo.errors import UserError

RULES = ("pmi", "sum", "mean", "mean-bos", "reversed")


def main(command: str, arguments: list[str]) -> None:
    parser = Parser(command, "runs")
    parser.add_argument("folder", type=Path, help="a benchmark's folder, or any that holds runs")
    parser.add_argument("--out", type=Path, help="the folder to write; default: FOLDER/report")
    parser.add_argument("--replace", action="store_true", help="also replace files you edited")
    parser.add_argument("--rule", choices=RULES, help="rank by this rule where a model has it")
    parser.add_argument(
        "--samples", type=int, metavar="N", help="clips to show comments of; default: 6"
    )
    parser.add_argument(
        "--wandb", action="store_true", help="also send the runs, and save a W&B Report"
    )
    options = parser.read(arguments)
    if (options.samples or 0) < 0:
        raise UserError("--samples is a number of clips: 0 or more.")

    from msgspec import to_builtins  # after --help, which should be instant

    from zoo.report.building import SAMPLES, build_report
    from zoo.report.terminal import print_document
    from zoo.report.writing import FOLDER, FORMATS, write

    samples = SAMPLES if options.samples is None else options.samples
    report = build_report(options.folder, options.rule, samples)
    try:
        page = write(report, options.out or options.folder / FOLDER, options.replace)
    except OSError as error:
        raise UserError(
            f"cannot write the report ({error}). Choose a folder with --out."
        ) from error
    places = {"page": str(page)}
    if not options.json:
        print_document(report)
        print(f"\nWritten to {page.parent}: {', '.join(FORMATS)}\nReport: {page}", flush=True)
    if options.wandb:
        from zoo.report.weights_and_biases import publish

        with redirect_stdout(sys.stderr):
            places["wandb"] = publish(report, options.folder)
        if not options.json:
            print(f"W&B Report: {places['wandb']}")
    if options.json:
        print_json(places | to_builtins(report))
