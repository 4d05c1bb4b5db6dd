"""A report as a W&B Report, with panels on the mirrored runs. Saving it again updates it."""

from collections.abc import Iterable, Iterator, Sequence
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from zoo.data.batch import LIST_KINDS
from zoo.errors import UserError
from zoo.files import write_json
from zoo.report.building import by_test_set
from zoo.report.document import METHOD, PUBLISHED, PUBLISHED_NOTE, Report, Section
from zoo.report.entries import entries_of, grouped
from zoo.report.finding import find_runs
from zoo.report.formats.markdown import bullets, table_text
from zoo.report.records import Run, decoded
from zoo.runs import mirror

if TYPE_CHECKING:
    import wandb

RECORD = "wandb-report.json"
LONGEST_TITLE = 128
WIDTH, HEIGHT = 12, 8  # of a panel, in a grid 24 wide
AGAIN = "The local report is written. To try again, repeat the command."


class _Known(Struct):
    """A run or a report in wandb."""

    id: str


def publish(report: Report, folder: Path) -> str:
    """Send the runs that wandb lacks, then create or update the Report. Returns its address."""
    if not mirror.has_login():
        raise UserError(f"wandb is offline or has no login. Run: wandb login\n{AGAIN}")
    import wandb  # only now that `has_login` has turned its error reports off

    wr = import_module("wandb_workspaces.reports.v2")
    try:
        api = wandb.Api()  # fails soon if the server is out of reach, before any run waits for it
        runs, _ = find_runs(folder)
        _send_runs(folder, runs)
        page = wr.Report(
            project=mirror.project(),
            entity=api.settings["entity"] or api.default_entity,
            title=report.title[:LONGEST_TITLE],
            description="Written by zoo report, which replaces any edits when it runs again.",
            width="fluid",
            blocks=list(_blocks(wr, report, runs)),
        )
        page.id = _earlier_id(api, folder, page.entity, page.project)
        write_json(folder / RECORD, {"id": page.save().id})
        return str(page.url)
    except (UserError, OSError):
        raise
    except Exception as error:  # the SDK's errors share no base, and some are a bare Exception
        raise UserError(f"wandb did not take the report: {error}\n{AGAIN}") from error


def _send_runs(folder: Path, runs: Sequence[Run]) -> None:
    for grid, own in grouped(runs, lambda run: run.grid).items():
        if grid:
            mirror.mirror_grid(grid)
            continue
        done = [run for run in own if run.status in ("finished", "untested") and not run.error]
        places = (place for run in done for place in (run.training, run.folder) if place)
        for place in dict.fromkeys(places):
            if place.is_relative_to(folder.resolve()):  # what lies elsewhere was not asked for
                mirror.mirror_run(place)


def _earlier_id(api: "wandb.Api", folder: Path, entity: str, project: str) -> str:
    """Of this folder's Report, unless it was deleted or belongs to another project."""
    if not (folder / RECORD).exists():
        return ""
    if not any(known.name == project for known in api.projects(entity)):
        return ""
    earlier = decoded(folder / RECORD, _Known).id
    return earlier if any(one.id == earlier for one in api.reports(f"{entity}/{project}")) else ""


def _blocks(wr: Any, report: Report, runs: Sequence[Run]) -> Iterator[Any]:
    def tables(section: Section) -> Iterator[Any]:
        if section.notes:
            yield wr.MarkdownBlock(bullets(section.notes))
        yield from (wr.MarkdownBlock(table_text(t)) for t in section.tables if not t.detail)

    yield wr.MarkdownBlock(bullets(report.notes))
    if report.problems:
        yield wr.MarkdownBlock(table_text(report.problems))
    sets = by_test_set(runs)
    for section in report.sections:
        yield wr.H1(section.title)
        yield from tables(section)
        if section.title in sets:
            yield from _results(wr, section, sets[section.title])
    if report.curves:
        yield wr.H1("Learning curves")
        yield from _curves(wr, report, runs)
    if report.published:
        yield from (wr.H1(PUBLISHED), wr.P(PUBLISHED_NOTE))
    for section in report.published:
        yield from (wr.H2(section.title), *tables(section))
    yield from (wr.H1(METHOD), wr.MarkdownBlock(bullets(report.method)))


def _results(wr: Any, section: Section, runs: Sequence[Run]) -> Iterator[Any]:
    """A bar for each row of the leaderboards. A grid holds only the runs of one test set."""
    rows = {e.name: _ids(run.folder for run in e.runs) for e in entries_of(runs)}
    runsets = [_runset(wr, name, ids, merged=True) for name, ids in rows.items() if ids]
    leads = [table.lead for table in section.tables if table.lead]
    panels = [
        wr.BarPlot(
            title=lead + ", by each run's default rule" * (lead.split("/")[0] in LIST_KINDS),
            metrics=[lead],
            max_bars_to_show=len(runsets),
        )
        for lead in leads
        if leads.count(lead) == 1  # else its definition differs between the runs
    ]
    if any(table.kind == "comments" for table in section.tables):
        panels.append(wr.WeavePanelSummaryTable(table_name="samples"))
    if runsets and panels:
        yield wr.PanelGrid(runsets=runsets, panels=_placed(wr, panels))


def _curves(wr: Any, report: Report, runs: Sequence[Run]) -> Iterator[Any]:
    curves = grouped(report.curves, lambda curve: curve.title)
    for entry in entries_of(runs):
        if entry.name in curves and (ids := _ids(run.training for run in entry.runs)):
            panels = [
                wr.LinePlot(
                    title=f"{entry.name}, stage {curve.stage}",
                    x=f"{curve.stage}/step",
                    y=[f"{curve.stage}/{part}/{curve.quantity}" for part in ("train", "val")],
                )
                for curve in curves[entry.name]
            ]
            runsets = [_runset(wr, entry.name, ids, merged=False)]
            yield wr.PanelGrid(runsets=runsets, panels=_placed(wr, panels), hide_run_sets=True)


def _ids(folders: Iterable[Path | None]) -> list[str]:
    records = dict.fromkeys(folder / mirror.RECORD for folder in folders if folder)
    return [decoded(record, _Known).id for record in records if record.exists()]


def _runset(wr: Any, name: str, ids: list[str], merged: bool) -> Any:
    return wr.Runset(name=name, filters=f"ID in {ids!r}", groupby=["config.label"] * merged)


def _placed(wr: Any, panels: list[Any]) -> list[Any]:
    for place, panel in enumerate(panels):
        panel.layout = wr.Layout(x=place % 2 * WIDTH, y=place // 2 * HEIGHT, w=WIDTH, h=HEIGHT)
    return panels
