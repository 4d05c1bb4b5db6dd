"""Carry out a grid for `zoo benchmark` or `zoo demo`, and print how it went."""

import sys
from argparse import Namespace
from collections import Counter
from contextlib import redirect_stdout
from dataclasses import asdict
from pathlib import Path
from textwrap import indent

from zoo.benchmark.grid import Grid
from zoo.benchmark.plan import Plan, Task, make_plan
from zoo.benchmark.running import run_plan
from zoo.cli.common import print_json
from zoo.cli.lightning import ZooCLI, quiet_libraries
from zoo.errors import UserError
from zoo.report import remove_report, write_report
from zoo.report.terminal import console, table
from zoo.runs.folders import METRICS, STATE, locked
from zoo.text import printable


def benchmark(grid: Grid, out: Path, options: Namespace) -> None:
    if out.is_file() or (out / STATE).exists() or (out / METRICS).exists():
        raise UserError(f"{out} is a file or a single run. Give --out a folder for the grid.")
    with quiet_libraries(), redirect_stdout(sys.stderr):
        plan = make_plan(grid, out, options.runs or out, ZooCLI, download=not options.dry_run)
    page = None if options.dry_run else _run(plan, options)
    cells = plan.index.cells
    counts = Counter(cell.status for cell in cells)
    if options.json:
        found = {"missing": plan.inputs.missing, "downloads": sorted(plan.inputs.uncached)}
        where = {"folder": str(out), "report": page and str(page)}
        print_json(where | asdict(plan.index) | found)
    elif options.dry_run:
        _print_plan(plan)
    elif page:
        print(f"\nReport: {page}")
    if options.dry_run and plan.mistakes:
        raise UserError(f"{plan.mistakes} of {len(cells)} cells have a mistake in their options.")
    if counts["failed"] and not options.dry_run:
        raise UserError(
            f"{counts['failed']} of {len(cells)} cells failed. Repeating the command retries them."
        )


def _run(plan: Plan, options: Namespace) -> Path | None:
    """Returns the report's page, if any cell has a result."""
    print(_causes(plan), end="", file=sys.stderr)  # now, as the other cells may take days
    with locked(plan.out):
        remove_report(plan.out)  # it may be stale, and this run may not live to replace it
        with quiet_libraries(), redirect_stdout(sys.stderr):
            run_plan(plan, ZooCLI, options.isolate, options.wandb)
        finished = any(cell.status == "finished" for cell in plan.index.cells)
        return write_report(plan.out, show=not options.json) if finished else None


def _print_plan(plan: Plan) -> None:
    shown = table(plan.index.title, "Row", "Training set", "Test set", "Seed", "To do")
    trained: set[Path] = set()
    for task in plan.tasks:
        cell = task.cell
        test = cell.test + (f" less {cell.videos_left_out} videos" if cell.videos_left_out else "")
        to_do = _to_do(task, trained)
        shown.add_row(printable(cell.label), cell.train or "–", test, str(cell.seed), to_do)
    console().print(shown)
    counts = Counter(cell.status for cell in plan.index.cells)
    print(
        f"\nCells in {plan.out}: {counts['finished']} finished, {counts['failed']} blocked, "
        f"{counts['pending']} to test. Trainings to do: {len(trained)}."
    )
    print(_causes(plan), end="")
    told = {cell.error for cell in plan.index.cells}
    for cause in plan.inputs.missing.values():
        if cause not in told:
            print(f"\nAlso missing:\n{indent(cause, '  ')}")
    if plan.inputs.uncached:
        print(f"\nPretrained models to download: {', '.join(sorted(plan.inputs.uncached))}")


def _to_do(task: Task, trained: set[Path]) -> str:
    if task.cell.status != "pending":
        return "nothing" if task.cell.status == "finished" else "blocked"
    if task.fit is None or task.fit.finished or task.fit.folder in trained:
        return "test"
    trained.add(task.fit.folder)
    return "resume, test" if (task.fit.folder / STATE).exists() else "fit, test"


def _causes(plan: Plan) -> str:
    """Each cause of failure once, under the rows that it stops."""
    labels: dict[str, list[str]] = {}
    for cell in plan.index.cells:
        if cell.error is not None:
            labels.setdefault(cell.error, []).append(printable(cell.label))
    return "".join(
        f"\nNo result in {len(found)} {'cell' if len(found) == 1 else 'cells'} of "
        f"{', '.join(dict.fromkeys(found))}:\n{indent(cause, '  ')}\n"
        for cause, found in labels.items()
    )
