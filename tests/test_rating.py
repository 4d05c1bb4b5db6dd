"""Rating sheets. Every rating here is made up by the test; no person gave any."""

import csv
import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import xlsxwriter
from helpers import read_lines, snapshot, write_lines
from nltk.metrics import AnnotationTask, interval_distance
from python_calamine import CalamineWorkbook

from zoo.data.datamodule import CommentData
from zoo.files import read_json, write_json
from zoo.rating.agreement import alpha
from zoo.rating.study import CRITERIA, Study
from zoo.rating.weights import fit_weights
from zoo.runs.index import Cell, Index
from zoo.text import units

FOLDER = Path("ratings")
FIRST = FOLDER / "sheets/rater-1.csv"


@pytest.fixture
def runs(tiny):
    """Two runs' files: `long` writes one comment everywhere, and `odd` what spreadsheets run."""
    about = {"dataset": "tiny", "fingerprint": tiny.fingerprint, "split": "test"}
    for model, text in {"long": "这是一条很长的评论", "odd": "=1+1"}.items():
        clips = [vars(clip) | {"generated": [text], "lists": []} for clip in tiny.clips("test")]
        write_lines(Path(f"runs/{model}/predictions.jsonl"), clips)
        write_json(Path(f"runs/{model}/provenance.json"), about | {"model": model})


def rows_of(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def save(path, rows, delimiter=",", encoding="utf-8"):
    with path.open("w", encoding=encoding, newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows([rows[0], *map(dict.values, rows)])


def fill(rate):
    items = Study.read(FOLDER).items
    for rater, path in enumerate(sorted(FOLDER.glob("sheets/*.csv"))):
        rows = rows_of(path)
        save(path, [row | dict.fromkeys(CRITERIA, rate(items[row["item"]], rater)) for row in rows])


def by_system(item, rater):
    return {"human": 5, "long": 1 + 2 * rater, "odd": 1}[item.systems[0]]


def test_sheets_are_blind_shuffled_and_repeatable(zoo, runs):
    found = zoo.json("rate export runs --clips 6")
    assert (found["systems"], found["comments"]) == (["long", "odd", "human"], 18)
    sheets = [rows_of(Path(path)) for path in found["sheets"]]
    orders = {tuple(row["item"] for row in rows) for rows in sheets}
    assert len(orders) == 3
    assert len(set(map(frozenset, orders))) == 1
    assert not any(name in FIRST.read_text("utf-8") for name in found["systems"])
    places = {n % 3 for rows in sheets for n, row in enumerate(rows) if row["comment"] == "'=1+1"}
    assert places == {0, 1, 2}
    assert all(row["nearby"] for row in sheets[0])
    zoo("rate export runs --clips 6 --out again")
    assert sorted(snapshot("again").values()) == sorted(snapshot(FOLDER).values())


def test_a_benchmark_below_the_folder_gives_only_its_current_cells(zoo, runs):
    for name in ("current", "superseded"):
        shutil.copytree("runs/odd", f"runs/grid/{name}")
    cell = Cell("Row", "odd", None, "tiny", 0, "finished", folder="current")
    Index("grid", "", cells=[cell]).write(Path("runs/grid"))
    assert zoo.json("rate export runs")["systems"] == ["Row", "long", "odd", "human"]


def test_a_workbook_holds_comments_as_text(zoo, runs):
    [path] = zoo.json("rate export runs/odd --no_human --raters 1 --format xlsx")["sheets"]
    header, *rows = (
        CalamineWorkbook.from_path(path).get_sheet_by_index(0, load_merged_cells=False).to_python()
    )
    assert {row[header.index("comment")] for row in rows} == {"=1+1"}
    assert "no sheet holds a rating" in zoo.error("rate import ratings")


def test_equal_comments_are_rated_once_for_both_runs(zoo, runs):
    shutil.copytree("runs/odd", "runs/other")
    assert zoo.json("rate export runs/odd runs/other --no_human --clips 4")["comments"] == 4
    fill(lambda item, rater: 2)
    systems = zoo.json("rate import ratings")["systems"]
    assert [own["fluency"]["rated"] for own in systems.values()] == [4, 4]


def test_export_refuses_to_overwrite_or_to_mix_data(zoo, runs):
    zoo("rate export runs")
    fill(by_system)
    before = snapshot(FOLDER)
    assert "may hold ratings" in zoo.error("rate export runs")
    assert snapshot(FOLDER) == before
    path = Path("runs/odd/provenance.json")
    write_json(path, read_json(path) | {"dataset": "tiny-hot"})
    assert "different datasets" in zoo.error("rate export runs --out new")
    assert zoo.json("rate export runs --data tiny --out new")["systems"] == ["long", "human"]
    path = Path("runs/long/predictions.jsonl")
    write_lines(path, [clip | {"generated": []} for clip in read_lines(path)])
    assert "no generated comments" in zoo.error("rate export runs/long --out none")


def test_means_agreement_and_the_cut(zoo, runs):
    zoo("rate export runs --clips 6")
    fill(by_system)
    found = zoo.json("rate import ratings")
    assert found == read_json(FOLDER / "results/ratings.json") | {"folder": found["folder"]}
    fluency = {name: own["fluency"] for name, own in found["systems"].items()}
    shown = {name: (x["mean"], x["kept"], x["mean_kept"]) for name, x in fluency.items()}
    assert shown == {"long": (3, 0, None), "odd": (1, 6, 1), "human": (5, 6, 5)}
    # A third of the items have variance 4, and the 54 ratings have a sum of squares of 192.
    assert found["criteria"]["fluency"]["alpha"] == pytest.approx(1 - (4 / 3) / (192 / 53))
    assert "30 comments" in found["fit"]["absent"]
    assert "0 of 6" in zoo("rate import ratings").out
    assert zoo.json("rate import ratings --keep_all")["criteria"]["fluency"]["kept"] == 18


def test_sheets_saved_in_other_ways_give_the_same_result(zoo, runs):
    zoo("rate export runs --clips 6")
    fill(by_system)
    clean = zoo.json("rate import ratings")
    first, second, third = sorted(FOLDER.glob("sheets/*.csv"))
    rows = [
        {k.upper(): f"{v},0" if k in CRITERIA else v for k, v in r.items()} for r in rows_of(first)
    ]
    save(first, rows[::-1], ";", "gb18030")
    second.write_text(f"My ratings\n\n{second.read_text('utf-8')}\n\n", "utf-16")
    rows = rows_of(third)
    with xlsxwriter.Workbook(third.with_suffix(".xlsx"), {"strings_to_numbers": True}) as workbook:
        sheet = workbook.add_worksheet()
        for number, row in enumerate([rows[0], *map(dict.values, rows)]):
            sheet.write_row(number, 0, list(row))
    assert "one rater's sheet twice" in zoo.error("rate import ratings")
    save(third, [row | dict.fromkeys(CRITERIA, "") for row in rows])
    outcome = zoo("rate import ratings --json")
    assert json.loads(outcome.out) == clean
    assert "rater-3.csv holds no ratings" in outcome.err
    copy = shutil.copy(first, first.with_name("Copy of rater-1.csv"))
    assert "one rater's sheet twice" in zoo.error("rate import ratings")
    assert zoo.json("rate import ratings", copy, second)["raters"] == 2


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"fluency": "6"}, "'6' for fluency"),
        ({"relevance": "3.5"}, "'3.5' for relevance"),
        ({"item": "c123"}, "not of this export"),
        ({"comment": "这是一条很长的评论"}, "another item's comment"),
    ],
)
def test_a_bad_row_is_named(zoo, runs, change, cause):
    zoo("rate export runs --clips 2")
    fill(by_system)
    rows = sorted(rows_of(FIRST), key=lambda row: row["comment"] != "'=1+1")
    save(FIRST, [rows[0] | change, *rows[1:]])
    error = zoo.error("rate import ratings")
    assert "rater-1.csv, line 2," in error
    assert cause in error


def test_ratings_of_training_comments_give_weights_and_a_table_to_train_on(zoo, generated_root):
    os.environ["ZOO_DATA"] = str(generated_root)
    zoo("rate export --data tiny-hot --clips 20")
    middle = np.median([len(units(item.text)) for item in Study.read(FOLDER).items.values()])
    fill(lambda item, rater: 5 if len(units(item.text)) > middle else 2)
    printed = zoo("rate import ratings").out
    fit = read_json(FOLDER / "results/ratings.json")["fit"]
    assert sum(fit["weights"]) == pytest.approx(1, abs=0.01)
    assert fit["auc"]["fitted"] > 0.5
    weights = printed.partition("--hotness.weights '")[2].partition("'")[0]
    table = printed.partition("--data.ratings ")[2].split()[0]
    ratings = CommentData("tiny-hot", ratings=table).reactions[0].ratings
    assert (len(ratings), set(ratings["engagement"])) == (fit["comments"], {0.25, 1})
    zoo(
        f"test --model popular --data tiny-hot --data.ratings {table} --out run --hotness.weights",
        weights,
    )
    assert read_json(Path("run/provenance.json"))["hotness"]["weights"] == fit["weights"]


def test_planted_weights_are_found_and_noise_has_no_auc():
    rng = np.random.default_rng(0)
    parts, videos = rng.random((400, 4)), [str(n // 4) for n in range(400)]
    fit = fit_weights(parts, 1 + 4 * parts @ [0.1, 0.6, 0.3, 0], videos)
    assert fit["weights"] == [0.1, 0.6, 0.3, 0]
    assert fit["auc"]["default"] < fit["auc"]["fitted"] == 1
    assert "absent" in fit_weights(parts, 5 - parts.sum(axis=1), videos)
    parts[:, 3] = np.nan
    fit = fit_weights(parts, rng.uniform(1, 5, 400), videos)
    assert fit["auc"]["fitted"] == pytest.approx(0.5, abs=0.08)
    assert fit["weights"][3] == 0


@pytest.mark.parametrize("seed", range(5))
def test_alpha_equals_nltks(seed):
    rng = np.random.default_rng(seed)
    ratings = (
        (rng.integers(1, 6, 20) + rng.integers(-1, 2, (2 + seed, 20))).clip(1, 5).astype(float)
    )
    ratings[rng.random(ratings.shape) < 0.3] = np.nan
    known = [(rater, item, x) for (rater, item), x in np.ndenumerate(ratings) if np.isfinite(x)]
    assert alpha(ratings) == pytest.approx(AnnotationTask(known, interval_distance).alpha())


def test_alpha_is_undefined_without_pairs_or_differences():
    assert alpha(np.array([[1.0, 5.0]])) is alpha(np.full((3, 4), 5.0)) is None
