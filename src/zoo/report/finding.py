"""Find the runs under a folder. A damaged one is named, and the rest go on."""

import os
from collections.abc import Iterator
from pathlib import Path

from zoo.errors import UserError
from zoo.registry import model_name
from zoo.report.clips import read_clips
from zoo.report.labels import Settings, label, settings_of, training_set
from zoo.report.records import (
    UNKNOWN,
    Cost,
    Provenance,
    Run,
    State,
    decoded,
    option,
    read_cost,
    read_run,
    unreadable,
)
from zoo.runs.folders import INDEX, METRICS, PREDICTIONS, PROVENANCE, STATE
from zoo.runs.index import Index, read_index
from zoo.text import file_name


def find_runs(root: Path) -> tuple[list[Run], Index | None]:
    """The runs, and the index if the folder is a benchmark's."""
    if not root.is_dir():
        raise UserError(f"{root} is not a folder. Give a benchmark's folder, or one such as runs.")
    root = root.resolve()
    if (root / INDEX).exists():
        index = read_index(root)
        return list(_cells(root, index)), index
    runs: list[Run] = []
    plain = []
    for folder, files in _walk(root):
        name = folder.relative_to(root).as_posix() if folder != root else root.name
        name = file_name(name)
        try:
            if INDEX in files:
                runs += _cells(folder, read_index(folder), f" [{name}]")
            elif found := _ordinary(root, folder, files, name):
                plain.append(found)
        except UserError as error:
            about = Provenance(name, "")
            runs.append(Run(name, about, name, status="damaged", error=str(error)))
    tested = {run.training for run, _ in plain if run.status == "finished"}
    plain = [(r, s) for r, s in plain if r.status != "untested" or r.training not in tested]
    label(plain)
    return [run for run, _ in plain] + runs, None


def add_clips(run: Run, samples: int) -> None:
    """Read the predictions of a finished run. Its metrics stand without them."""
    if run.folder is None or run.status != "finished" or run.error:
        return
    path = run.folder / PREDICTIONS
    try:
        run.clips = read_clips(path, run.about.rules, run.about.clips, samples)
    except (OSError, ValueError, KeyError) as error:
        run.error = f"{unreadable(path, error)} The run has no paired tests and no comments."


def _walk(root: Path) -> Iterator[tuple[Path, list[str]]]:
    """Each folder once, through links too. A benchmark's folder also holds superseded runs."""
    seen = set()
    for folder, inner, files in os.walk(root, followlinks=True):
        known = (real := os.path.realpath(folder)) in seen
        seen.add(real)
        inner[:] = [] if known or INDEX in files else sorted(n for n in inner if n[0] != ".")
        if not known:
            yield Path(folder), files


def _cells(folder: Path, index: Index, suffix: str = "") -> Iterator[Run]:
    for cell in index.cells:
        about, name = Provenance(model_name(cell.model), cell.test), cell.name + suffix
        run = Run(name, about, "", status=cell.status, error=cell.error or "")
        if cell.status == "finished" and cell.folder:
            try:
                run = read_run(folder / cell.folder, name)
            except UserError as error:
                run.status, run.error = "damaged", str(error)
        run.label, run.trained_on, run.seed = cell.label + suffix, cell.train or "", cell.seed
        run.training = folder / cell.training_folder if cell.training_folder else None
        run.cost, run.clips_digest = Cost(cell.training_seconds, cell.weights), cell.clips
        run.grid = folder
        if index.rule:
            for kind in [index.lists] if index.lists else list(run.about.rules):
                run.use_rule(kind, index.rule)
        yield run


def _ordinary(root: Path, folder: Path, files: list[str], name: str) -> tuple[Run, Settings] | None:
    predicted = (
        PROVENANCE in files and decoded(folder / PROVENANCE, Provenance).command == "predict"
    )
    if METRICS in files or (PROVENANCE in files and not predicted):
        run = read_run(folder, name)
        run.training = _training_of(root, folder, run.about)
    elif STATE in files:
        state = decoded(folder / STATE, State)
        dataset = training_set(state.config).partition("+")[0]
        about = Provenance(_model(state), dataset)
        run = Run(name, about, about.model, training=folder, config=state.config)
        run.status = "untested" if state.finished else "pending"
    else:
        return None
    if run.training is None:
        run.trained_on = UNKNOWN if run.about.checkpoint else ""
        return run, settings_of(run, None)
    state = decoded(run.training / STATE, State)
    if not run.is_control:
        run.trained_on, run.cost = training_set(state.config), read_cost(run.training)
    if isinstance(seed := state.config.get("seed_everything"), int):
        run.seed = seed
    return run, settings_of(run, None if run.is_control else state)


def _model(state: State) -> str:
    return model_name(str(option(state.config, "model", "class_path")))


def _training_of(root: Path, folder: Path, about: Provenance) -> Path | None:
    """The folder that trained the tested weights. The runs may have been moved since."""
    if not about.checkpoint:
        return folder if (folder / STATE).exists() else None
    homes = Path(about.checkpoint).parents[:2]  # a checkpoint lies in a run, or in its stage
    names = {home.name for home in homes}
    near = [f for f in (folder, folder.parent) if f == folder or f.name in names]
    tails = [home.parts[start:] for home in homes for start in range(len(home.parts))]
    below = [root.joinpath(*tail) for tail in sorted(tails, key=len, reverse=True)]
    for place in (*near, *below, *homes):
        if (place / STATE).is_file() and _model(decoded(place / STATE, State)) == about.model:
            return place.resolve()
    return None
