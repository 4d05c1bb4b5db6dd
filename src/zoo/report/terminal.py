"""Print the results in run folders as tables."""

import json
import re
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Column, Table

from zoo.data.batch import LIST_KINDS
from zoo.files import read_json
from zoo.runs.folders import METRICS, PREDICTIONS, PROVENANCE

CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f]")
COLUMNS = {"recall@5": "R@5", "recall@10": "R@10", "mr": "MR", "mrr": "MRR"}


def console() -> Console:
    """Prints text as it is: brackets and colons in a comment are not markup."""
    return Console(markup=False, emoji=False, highlight=False)


def table(title: str, *columns: str) -> Table:
    return Table(
        *(Column(name, overflow="fold") for name in columns),
        title=f"\n{title}",
        title_justify="left",
        box=box.SIMPLE_HEAD,
        show_edge=False,
        pad_edge=False,
        min_width=len(title),
    )


def print_metrics(folders: Sequence[Path]) -> None:
    """One table for each kind of list, with a row for each run. The runs share a dataset."""
    runs = [(read_json(f / PROVENANCE), read_json(f / METRICS)) for f in folders]
    about, first = runs[0]
    generated = " (generated data)" if about["source"] == "generated" else ""
    console().print(
        f"\nMeasured on {about['clips']} {about['split']} clips of {about['dataset']}{generated}"
    )
    if duplicates := about["duplicate_videos_left_out"]:
        console().print(f"Videos left out as duplicates of training videos: {duplicates}")
    for provenance, _ in runs:
        if left_out := " and ".join(provenance["inputs_left_out"]):
            console().print(f"{provenance['model']} ran without {left_out}: not what it trained on")
    for kind in LIST_KINDS:
        if f"{kind}/size" not in first:
            continue
        lead, label = ("accuracy", "Accuracy") if kind == "likes" else ("recall@1", "R@1")
        others = {} if kind == "likes" else COLUMNS
        title = f"{kind} lists, {first[f'{kind}/size']:.0f} candidates on average"
        shown = table(title, "Model", "Rule", f"{label} (95% interval)", *others.values())
        for provenance, metrics in runs:
            cells = [f"{metrics[f'{kind}/{key}']:.{3 if key == 'mrr' else 1}f}" for key in others]
            headline = _with_interval(metrics, f"{kind}/{lead}")
            shown.add_row(provenance["model"], provenance["rules"][kind], headline, *cells)
        console().print(shown)
    needs = [m[1] for key in first if (m := re.fullmatch(r"balanced/needs-(\w+)/recall@1", key))]
    if needs:
        shown = table("balanced R@1, by the input that a clip needs", "Model", *needs)
        for provenance, metrics in runs:
            cells = [f"{metrics[f'balanced/needs-{name}/recall@1']:.1f}" for name in needs]
            shown.add_row(provenance["model"], *cells)
        console().print(shown)


def print_samples(folders: Sequence[Path], clips: int = 5) -> None:
    """What each run generated for the first clips, beside a reference."""
    records = [_first_records(folder, clips) for folder in folders]
    if not any(record["generated"] for run in records for record in run):
        return
    models = [read_json(folder / PROVENANCE)["model"] for folder in folders]
    shown = table("Machine-written comments, under a reference", "Clip", "From", "Comment")
    for row in zip(*records, strict=True):
        clip = row[0]
        moment = clip["video_id"] + ("" if clip["second"] is None else f" {clip['second']}s")
        shown.add_row(_printable(moment), "the dataset", _printable(clip["references"][0]))
        for model, record in zip(models, row, strict=True):
            shown.add_row("", model, "\n".join(map(_printable, record["generated"])))
        shown.add_section()
    console().print(shown)


def _first_records(folder: Path, count: int) -> list[dict[str, Any]]:
    with (folder / PREDICTIONS).open("rb") as file:
        return [json.loads(line) for line in islice(file, count)]


def _printable(text: str) -> str:
    return CONTROL_CHARACTERS.sub(" ", text)


def _with_interval(metrics: dict[str, float], key: str) -> str:
    if f"{key}/low" not in metrics:
        return f"{metrics[key]:.1f}"
    return f"{metrics[key]:.1f} ({metrics[f'{key}/low']:.1f}–{metrics[f'{key}/high']:.1f})"
