"""Grids: what runs, what is reused, and what a failure costs."""

import json
import os
import shutil
import signal
import subprocess
import sys
from collections import Counter
from pathlib import Path

import polars as pl
import pytest
import yaml
from helpers import read_lines, snapshot, tiny_options, weights
from manual import blocks

from zoo.benchmark.grid import read_grid
from zoo.benchmark.jobs import Job
from zoo.data import demo
from zoo.data.source import Source
from zoo.data.writer import write_dataset
from zoo.errors import UserError
from zoo.files import read_json
from zoo.registry import BUILT_IN_DATASETS, grids
from zoo.runs.curves import read_curves
from zoo.runs.index import read_index

TOY = "toy.TwoStages"
QUICK = {
    "trainer": {"max_steps": 2, "accelerator": "cpu", "enable_progress_bar": False},
    "data.max_clips": 4,
    "data.lists": ["balanced"],
    "generate": False,
}
OUT = Path("runs/grid")


def write_grid(options=(), **grid):
    grid = {"models": [TOY], "train": ["tiny"], "options": QUICK | dict(options)} | grid
    Path("grid.yaml").write_text(yaml.safe_dump(grid), encoding="utf-8")


def results(out):
    return {c.name: read_json(Path(out, c.folder, "metrics.json")) for c in read_index(out).cells}


@pytest.fixture(autouse=True)
def no_report(monkeypatch):
    """The demo's test has one written."""
    monkeypatch.setattr("zoo.cli.grids.write_report", lambda out, show: out / "page")


@pytest.fixture
def ran(monkeypatch):
    """Returns the folder names, less their digests, of the jobs since it was last called."""
    jobs, run = [], Job.run

    def recorded(job, *arguments):
        jobs.append(job.folder.name.rpartition("-")[0])
        run(job, *arguments)

    def since():
        found, jobs[:] = jobs[:], []
        return found

    monkeypatch.setattr(Job, "run", recorded)
    return since


def test_a_model_trains_once_and_each_saved_config_repeats_its_run(zoo, tiny, ran):
    write_grid(models=[TOY, "popular"], test=["tiny", "tiny-hot"], seeds=[0, 1])
    zoo("benchmark grid.yaml")
    fits = {"TwoStages-tiny-seed0": 1, "TwoStages-tiny-seed1": 1}
    assert Counter(ran()) == fits | {"test-tiny": 3, "test-tiny-hot": 3}
    cell = read_index(OUT).cells[3]
    assert (cell.test, cell.seed, cell.status) == ("tiny-hot", 1, "finished")
    assert cell.weights == sum(
        w.numel() for w in weights(OUT / cell.training_folder / "best.ckpt").values()
    )
    assert min(cell.training_seconds, cell.test_seconds) > 0

    zoo(f"fit --config {OUT / cell.training_folder}/config.yaml --out again")
    line = f"test --config {OUT / cell.folder}/config.yaml"
    for number, retrained in enumerate(["", "--ckpt_path again/best.ckpt"]):
        zoo(f"{line} {retrained} --out {number}")
        assert read_lines(f"{number}/predictions.jsonl") == read_lines(
            OUT / cell.folder / "predictions.jsonl"
        )


def test_a_change_reruns_what_it_affects_and_loses_nothing(zoo, generated_root, ran):
    for name in ("a", "b"):
        shutil.copytree(generated_root / "tiny", Path("data", name))

    def rerun(options=(), models=(TOY, "random")):
        write_grid(options, models=list(models), train=["a"], test=["a", "b"])
        zoo("benchmark grid.yaml")
        return ran()

    fit, both = ["TwoStages-a-seed0"], ["test-a", "test-b"]
    assert rerun() == fit + both + both
    first, kept = results(OUT), snapshot(OUT / read_index(OUT).cells[0].training_folder)
    assert rerun({"trainer.devices": 1}, [{"model": TOY, "label": "Renamed"}, "random"]) == []
    assert rerun({"model.dropout": 0.1}) == fit + both
    assert rerun() == []
    assert results(OUT) == first
    write_dataset(Path("data/b"), demo.live(videos=20, seed=5))
    assert rerun() == ["test-b", "test-b"]
    for terms in ("one", "two"):
        Path("barred.txt").write_text(terms)
        assert rerun({"decoding.blocklist": "barred.txt"}, [TOY]) == both
    assert kept.items() <= snapshot(OUT).items()


def test_editing_a_users_class_reruns_it_but_a_comment_does_not(zoo, tiny, ran, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    write_grid(models=["my_control.Mine"])
    source = "from zoo.baselines.controls import Random\nclass Mine(Random):\n    level = 1\n"
    for edit, expected in [("", ["test-tiny"]), ("# a note", []), ("LEVEL = 2", ["test-tiny"])]:
        Path("my_control.py").write_text(source + edit)
        zoo("benchmark grid.yaml")
        assert ran() == expected


def test_failed_cells_are_shown_and_retried_and_the_rest_go_on(zoo, tiny, ran, monkeypatch):
    typo = {"model": "frnn", "options": {"model.widht": 3}}
    write_grid(models=[TOY, typo, "no.Such", "random"], test=["tiny", "tiny-hot", "absent"])
    with monkeypatch.context() as broken:
        broken.setattr("toy.TwoStages.loss", lambda *_: 1 / 0)
        outcome = zoo.attempt("benchmark grid.yaml --json")
    assert outcome.code == 1
    assert "10 of 12 cells failed" in outcome.err
    assert ran() == ["TwoStages-tiny-seed0", "test-tiny", "test-tiny-hot"]
    errors = [cell["error"] for cell in json.loads(outcome.out)["cells"]]
    assert errors[:2] == ["ZeroDivisionError: division by zero"] * 2
    assert "zoo import absent" in errors[2]
    assert "widht" in errors[3]
    assert "cannot import no.Such" in errors[6]
    assert errors[9:11] == [None, None]
    assert "8 of 12 cells failed" in zoo.error("benchmark grid.yaml")


def test_a_killed_grid_resumes_to_the_results_of_an_unbroken_one(zoo, tiny):
    options = {"trainer.max_steps": 6, "trainer.log_every_n_steps": 1, "data.batch_size": 100}
    write_grid(options | {"generate": True}, models=["popular", TOY], test=["tiny", "tiny-hot"])
    paths = os.pathsep.join([str(Path(__file__).parent), os.environ.get("PYTHONPATH", "")])
    killed = subprocess.run(
        [sys.executable, "-m", "zoo", "benchmark", "grid.yaml"],
        env=os.environ | {"PYTHONPATH": paths, "TOY_DIES_AT": "tune:5", "OMP_NUM_THREADS": "1"},
        capture_output=True,
        check=False,
    )
    assert killed.returncode == -signal.SIGKILL, killed.stderr
    assert [cell.status for cell in read_index(OUT).cells] == ["finished"] * 2 + ["pending"] * 2
    assert "resume, test" in zoo("benchmark grid.yaml --dry-run").out
    assert "resuming" in zoo("benchmark grid.yaml").err
    zoo("benchmark grid.yaml --out unbroken")
    assert results(OUT) == results(Path("unbroken"))
    run = read_index(OUT).cells[-1].training_folder
    assert read_curves(OUT / run) == read_curves(Path("unbroken", run))
    assert [point.stage for point in read_curves(OUT / run)] == ["warm"] * 8 + ["tune"] * 8


def test_a_crash_in_an_isolated_run_costs_only_its_cell(zoo, tiny, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent), prepend=os.pathsep)
    monkeypatch.setenv("TOY_DIES_AT", "warm:1")
    write_grid()
    assert "killed by signal 9" in zoo.error("benchmark grid.yaml --isolate")


def test_grids_share_runs(zoo, tiny, ran):
    write_grid()
    zoo("benchmark grid.yaml --runs pool --out first")
    zoo("benchmark grid.yaml --runs pool --out second")
    assert ran() == ["TwoStages-tiny-seed0", "test-tiny"]
    assert results(Path("first")) == results(Path("second"))


def test_copies_of_training_videos_are_left_out_for_every_row(zoo):
    def comments(name, videos, trained):
        rows = [(f"{name}{v}", f"remark {n} on film {v}") for v in videos for n in range(4)]
        table = pl.DataFrame(rows, ["video_id", "text"], orient="row")
        splits = ["train"] * trained + ["dev"] * 2 + ["test"] * (len(videos) - trained - 2)
        listed = pl.DataFrame({"video_id": [f"{name}{v}" for v in videos], "split": splits})
        write_dataset(Path("data", name), Source("tables", "hot", listed, table))

    comments("a", range(10), trained=6)
    comments("b", [20, 21, 22, 23, 24, 25, 0, 8, 26], trained=4)  # 0 is trained on, 8 is not
    write_grid(models=[TOY, "random"], train=["a", "b"], test=["b"])
    zoo("benchmark grid.yaml")
    cells = read_index(OUT).cells
    assert [cell.videos_left_out for cell in cells] == [1, 1, 1]
    assert len({cell.clips for cell in cells}) == 1
    for cell in cells:
        tested = {clip["video_id"] for clip in read_lines(OUT / cell.folder / "predictions.jsonl")}
        assert tested == {"b8", "b26"}

    line = f"test --ckpt_path {OUT / cells[0].training_folder}/best.ckpt --data b --generate false"
    zoo(f"{line} --out alone")
    assert read_json(Path("alone/provenance.json"))["copies_left_out"] == ["b0"]
    assert zoo.json(f"{line} --data.keep_duplicates true")["release/lists"] == 3
    Path("data/a").rename("elsewhere")
    assert "training set 'a' is not here" in zoo(line).err


def test_rows_on_other_clips_do_not_share_a_column(zoo, tiny):
    def row(label, **options):
        return {"model": "overlap", "label": label, "options": {"data": options}}

    write_grid(models=["overlap", row("blind", without=["nearby"]), row("few", max_clips=2)])
    same, blind, few = (c["clips"] for c in zoo.json("benchmark grid.yaml --dry-run")["cells"])
    assert same == blind != few


@pytest.mark.parametrize("name", grids())
def test_each_grid_lacks_nothing_but_data(zoo, generated_root, name):
    shutil.copytree(generated_root / "tiny", "data/demo")
    found = zoo.json(f"benchmark {name} --dry-run")
    assert {cell["error"] for cell in found["cells"]} <= {None, *found["missing"].values()}
    assert bool(found["missing"]) == (name != "demo")
    assert set(found["missing"]) <= {*BUILT_IN_DATASETS, "english", "livebot-raw", "danmaku", "hot"}
    assert [path.name for path in Path().iterdir()] == ["data"]


def test_the_transfer_row_and_klvcg_plus_train_on_other_data(zoo, generated_root):
    for name in ("hotvcom", "livebot", "videoic", "movielc"):
        shutil.copytree(generated_root / "tiny", Path("data", name))
    cells = {c["label"]: c for c in zoo.json("benchmark hotvcom-table-5 --dry-run")["cells"]}
    assert {(cell["test"], cell["status"]) for cell in cells.values()} == {("movielc", "pending")}
    assert cells["KLVCG+"]["training_folder"].startswith("klvcg-movielc+livebot+videoic-")
    table_2 = zoo.json("benchmark hotvcom-table-2 --dry-run")["cells"]
    assert cells["ComHeat (transfer)"]["training_folder"] == table_2[3]["training_folder"]


@pytest.mark.parametrize(
    ("name", "model", "data", "trainings"),
    [
        ("hotvcom-table-7", "comheat", "tiny-hot", 5),
        ("matching-transformer-ablation", "matching-transformer", "tiny", 7),
    ],
)
def test_the_ablations_run_at_a_tiny_size(zoo, tiny, name, model, data, trainings):
    small = " ".join(f"--model.{key} {value}" for key, value in tiny_options(model).items())
    short = "--trainer.max_steps 1 --data.batch_size 4 --data.max_clips 2 --generate false"
    cells = zoo.json(f"benchmark {name} --data {data} {small} {short} --data.lists [balanced]")[
        "cells"
    ]
    assert len({cell["training_folder"] for cell in cells} - {None}) == trainings
    assert len({cell["folder"] for cell in cells}) == len(cells)


def test_a_dataset_without_a_needed_input_is_refused(zoo, tiny):
    write_grid(needs=["frames", "transcript"])
    assert "needs transcript, which 'tiny' lacks" in zoo.error("benchmark grid.yaml")


def test_the_manuals_grid(zoo, tiny):
    [example] = blocks("benchmarks.md", "yaml")
    Path("grid.yaml").write_text(example.replace("demo", "tiny"))
    assert "14 to test. Trainings to do: 4." in zoo("benchmark grid.yaml --dry-run").out


def test_names_stay_text():
    Path("grid.yaml").write_text("models: frnn\ntrain: [no, 010, 2024-01-01]\ntitle: 1.10")
    grid = read_grid("grid.yaml")
    assert (grid.shared.train, grid.about.title) == (["no", "010", "2024-01-01"], "1.10")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "names no model"),
        ("modles: [frnn]", "Did you mean 'models'"),
        ("models: frnn, random", "in brackets"),
        ("models: [frnn, frnn]", "own `label`"),
        ("models: [frnn]\nmodels: [random]", "stands twice"),
        ("models: {frnn: {width: 3}}", "as a list"),
        ("models: [frnn]\nseeds: [-1]", "whole numbers"),
        ("models: [frnn]\ntest: a+b", "one dataset"),
        ("models: [frnn]\noptions: {out: here}", "Use --out"),
        ("models: [frnn]\noptions: [--model.width, 3]", "options are a mapping"),
        ("models: [frnn]\nrule: summ", "Did you mean 'sum'"),
        ("models: [frnn", "not valid YAML"),
    ],
)
def test_a_mistake_in_a_grid_is_named(text, message):
    Path("grid.yaml").write_text(text)
    with pytest.raises(UserError, match=message):
        read_grid("grid.yaml")
