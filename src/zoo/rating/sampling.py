"""Choose the comments to rate: those of runs on the same clips, or of training videos."""

import json
import random
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from zoo.cache import key_of
from zoo.data.store import Store
from zoo.errors import UserError
from zoo.files import read_json
from zoo.rating.study import HUMAN, Item, Study
from zoo.runs.folders import INDEX, PREDICTIONS, PROVENANCE
from zoo.runs.index import read_index

Moment = tuple[str, int | None]
TRAINING_COMMENTS = 5  # of a clip


@dataclass(frozen=True)
class Run:
    """A run's results.

    Attributes:
        about: Its provenance.
        clips: For each clip that it commented on, its first comment and the references.
    """

    name: str
    folder: Path
    about: dict[str, Any]
    clips: dict[Moment, tuple[str, list[str]]]


def find_runs(paths: Sequence[Path], dataset: str | None) -> list[Run]:
    """The runs in and below these folders that wrote comments. They must share their data."""
    folders = {found[0].resolve(): found for path in paths for found in _folders(path)}
    runs = [run for run in (_read(*found, dataset) for found in folders.values()) if run.clips]
    if not runs:
        raise UserError(
            "these runs hold no generated comments" + f" for {dataset!r}" * bool(dataset) + ". "
            "Write some with zoo test or zoo predict."
        )
    first = runs[0]
    for run in runs:
        if _data(run) != _data(first):
            raise UserError(
                f"{first.folder} and {run.folder} ran on different datasets, versions or splits.\n"
                "Name runs on the same clips, or pick a dataset with --data."
            )
    return runs


def study_of_runs(runs: Sequence[Run], clips: int, seed: int, humans: bool) -> Study:
    """Each run's first comment on a sample of the clips that all of them commented on."""
    shared = sorted(set.intersection(*(set(run.clips) for run in runs)))
    if not shared:
        raise UserError("no clip has a comment from each of these runs. Leave some out.")
    models = Counter([HUMAN, *(run.name for run in runs)])
    named = {run.name + f" ({run.folder})" * (models[run.name] > 1): run for run in runs}
    rng, written = random.Random(seed), []
    for moment in rng.sample(shared, min(clips, len(shared))):
        written += [(moment, run.clips[moment][0], name) for name, run in named.items()]
        if humans:
            written.append((moment, rng.choice(runs[0].clips[moment][1]), HUMAN))
    systems: dict[str, str | None] = {name: str(run.folder) for name, run in named.items()}
    if humans:
        systems[HUMAN] = None
    return Study(*_data(runs[0]), systems, _items(written))


def study_of_training(store: Store, clips: int, seed: int) -> Study:
    """Viewers' comments on training videos, which a reward model may learn from."""
    rng, written = random.Random(seed), []
    starts, _ = store.moments("train")
    for place in rng.sample(range(len(starts)), min(clips, len(starts))):
        video, second = store.moment_of(int(starts[place]))
        texts = list(dict.fromkeys(store.comments.at(video, second)))
        moment = store.videos[video]["video_id"], second if store.manifest.kind == "live" else None
        chosen = rng.sample(texts, min(TRAINING_COMMENTS, len(texts)))
        written += [(moment, text, HUMAN) for text in chosen]
    return Study(store.name, store.manifest.fingerprint, "train", {HUMAN: None}, _items(written))


def _items(written: Iterable[tuple[Moment, str, str]]) -> dict[str, Item]:
    """Equal comments on a clip are rated once. A code is no number or date to a spreadsheet."""
    items: dict[str, Item] = {}
    for moment, text, system in written:
        code = f"c{key_of(*moment, text)[:12]}"
        items.setdefault(code, Item(*moment, text, [])).systems.append(system)
    return items


def _data(run: Run) -> tuple[str, str, str]:
    return run.about["dataset"], run.about["fingerprint"].partition("+")[0], run.about["split"]


def _folders(path: Path) -> Iterator[tuple[Path, str | None]]:
    """Each with its label, if it has one. Of a benchmark, each row's first finished seed."""
    if (path / PREDICTIONS).exists():
        yield path, None
    elif (path / INDEX).exists():
        rows: dict[tuple[str, str], Path] = {}
        for cell in read_index(path).cells:
            if cell.folder and cell.status == "finished":
                label = ", ".join(filter(None, [cell.label, cell.train]))
                rows.setdefault((label, cell.test), path / cell.folder)
        yield from ((folder, label) for (label, _), folder in rows.items())
    elif below := sorted(file.parent for file in path.rglob(PREDICTIONS)):
        grids = sorted(file.parent for file in path.rglob(INDEX))  # they also hold superseded runs
        yield from (found for grid in grids for found in _folders(grid))
        yield from ((run, None) for run in below if not any(map(run.is_relative_to, grids)))
    else:
        raise UserError(f"{path} holds no run. Give folders that zoo fit, test or predict wrote.")


def _read(folder: Path, label: str | None, dataset: str | None) -> Run:
    try:
        about = read_json(folder / PROVENANCE)
        run = Run(label or about["model"], folder, about, {})
        if dataset in (None, _data(run)[0]):
            with (folder / PREDICTIONS).open("rb") as file:
                for clip in map(json.loads, file):
                    if clip["generated"]:
                        moment = clip["video_id"], clip["second"]
                        run.clips[moment] = clip["generated"][0], clip["references"]
    except (ValueError, KeyError, TypeError) as error:
        raise UserError(f"the results in {folder} are damaged ({error}). Test again.") from error
    return run
