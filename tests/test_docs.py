"""The manual's examples. They run as printed, apart from placeholders and tiny budgets."""

import os
import re
import runpy
import shutil
import sys
import zlib
from argparse import ArgumentParser
from itertools import pairwise
from pathlib import Path

import polars as pl
import pytest
import yaml
from backbones import save_backbone
from films import scene, tiny_timm, write_video
from helpers import tiny_options
from manual import (
    PAGES,
    PROJECT,
    ROOT,
    Parsed,
    blocks,
    commands,
    parse_only,
    saved_files,
    then_stop,
    value_of,
)
from releases import write_livebot

import zoo as package
from zoo.cli import COMMANDS
from zoo.cli.groups import GROUPS, group_options
from zoo.cli.running import EXAMPLES as LIGHTNING_COMMANDS
from zoo.data import demo
from zoo.data.writer import write_dataset
from zoo.files import read_json
from zoo.ingest.video.steps import DEFAULT_MODELS
from zoo.rating.study import CRITERIA
from zoo.registry import MODELS, dataset_names, grids

FIRST_PAGES = ("README.md", "videos.md", "rating.md", "comheat.md")  # later ones use their runs
MEASUREMENTS = ("results.md", "speed.md")  # of real data or at full size, so they are only parsed
PLACEHOLDERS = {"NAME": "demo-hot", "RUN": "runs/comheat-mine", "S": "0", "N": "1"}
NEEDS_MORE = re.compile(  # than this machine's CPU, offline
    r"http|--wandb|Qwen|HuggingFaceTB|timm/|whisper|bert|sentence-transformers|wikidata"
    r"|comheat/(smollm|\d+b)|--trainer\.(devices|num_nodes|strategy|accelerator|precision)"
)
SHORT = (
    "--trainer.max_steps 1 --data.max_clips 2 --data.batch_size 4 --decoding.max_tokens 2".split()
)


def filled_in(words):
    words = ["frnn" if pair == ("--model", "NAME") else pair[1] for pair in pairwise(["", *words])]
    return [re.sub(r"^[A-Z]+\b", lambda m: PLACEHOLDERS.get(m[0], m[0]), word) for word in words]


def check_other_program(words):
    if "pip" in words[:3]:
        for extras in re.findall(r"\[(.+?)\]", " ".join(words)):
            assert set(extras.split(",")) <= PROJECT["optional-dependencies"].keys()
    elif words[0] == "make":
        assert f"\n{words[1]}:" in (ROOT / "Makefile").read_text()
    for start in (n for n, word in enumerate(words) if re.fullmatch(r"benchmarks/\w+\.py", word)):
        script = ROOT / words[start]
        if "parse_args" in script.read_text("utf-8"):
            with pytest.MonkeyPatch.context() as patch, pytest.raises(Parsed):
                patch.setattr(sys, "argv", words[start:])
                patch.syspath_prepend(script.parent)
                patch.setattr(ArgumentParser, "parse_args", then_stop(ArgumentParser.parse_args))
                runpy.run_path(str(script), run_name="__main__")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_command_parses(zoo, monkeypatch, page):
    save_files(page, monkeypatch)
    for words in map(filled_in, commands(page)):
        print(*words)
        if "zoo" in words[:-1] and not {"pip", "git"} & set(words):
            parse_only(zoo, words[words.index("zoo") + 1 :], page.stem)
        else:
            check_other_program(words)


def save_files(page, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    for name, text in saved_files(page).items():
        Path(name).write_text(text, encoding="utf-8")
        sys.modules.pop(Path(name).stem, None)


@pytest.fixture
def belongings(zoo, monkeypatch):
    """What the manual takes its reader to have, with untrained models for the default ones."""
    rows = [
        (f"v{v}", f"{chr(ord('一') + v)}集{'真' * n}好看", n) for v in range(16) for n in range(6)
    ]
    table = pl.DataFrame(rows, ["video_id", "text", "likes"], orient="row")
    for video in range(16):
        write_video(f"videos/v{video}.mp4", [scene(video)] * 2)
    shutil.copytree("videos", "downloads")
    for name in ("downloads/comments.csv", "comments.csv"):
        table.write_csv(name)
    table.rename({"text": "body"}).write_csv("export.csv")
    write_video("clips/one.mp4", [scene(99)] * 2)
    write_video("clip.mp4", [scene(99)] * 22)
    Path("mine.jsonl").write_text(blocks("evaluation.md", "json")[0], encoding="utf-8")
    zoo("import livebot", write_livebot("release"))
    write_dataset(Path(os.environ["ZOO_DATA"], "demo"), demo.live(videos=10))
    write_dataset(Path(os.environ["ZOO_DATA"], "demo-hot"), demo.hot(videos=20))
    zoo("test --model popular --data demo --generate false --out runs/demo")
    monkeypatch.setitem(DEFAULT_MODELS, "frames", str(tiny_timm(Path("encoder"))))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    save_backbone("llama")


def can_run(words, unwritten):
    """`unwritten` says that an earlier command of the page could not."""
    stored = {name for name in dataset_names() if Path(os.environ["ZOO_DATA"], name).exists()}
    datasets, checkpoint = (
        re.findall("[^+,]+", value_of("--data", words)),
        value_of("--ckpt_path", words),
    )
    if words[0] == "extract":
        datasets = [words[1]]
    return not (
        NEEDS_MORE.search(" ".join(words))
        or not stored.issuperset(datasets)
        or (unwritten and checkpoint and not Path(checkpoint).exists())
        or (words[0] == "comment" and not checkpoint)  # by a downloaded chat model
        or (words[0] == "benchmark" and words[1] in grids() and "--dry-run" not in words)
        or words[0] == "demo"  # test_demo.py runs it
    )


def budget(words):
    if words[0] not in (*LIGHTNING_COMMANDS, "benchmark") or "--dry-run" in words:
        return []
    model = value_of("--model", words) if words[0] == "fit" else ""
    options = tiny_options(model)
    if model == "comheat" and "small" not in words:
        options = {"backbone": "backbone", "max_sample_tokens": 2}
    return [*SHORT, *(f"--model.{key}={value}" for key, value in options.items())]


def fill_sheets(folder):
    """With made-up ratings, on which all raters agree."""
    for path in Path(folder).glob("sheets/*.csv"):
        sheet = pl.read_csv(path, infer_schema=False)
        ratings = pl.Series([1 + zlib.crc32(item.encode()) % 5 for item in sheet["item"]])
        sheet.with_columns(**dict.fromkeys(CRITERIA, ratings)).write_csv(path)


def test_the_commands_that_need_no_download_run(zoo, belongings, monkeypatch):
    done = []
    for page in sorted(PAGES, key=lambda page: (*FIRST_PAGES, page.name).index(page.name)):
        save_files(page, monkeypatch)
        unwritten = False
        for program, *words in map(filled_in, commands(page)):
            if page.name in MEASUREMENTS or program != "zoo" or not can_run(words, unwritten):
                unwritten = True
                continue
            if words in done and words[0] != "import":
                continue
            if words[:2] == ["rate", "import"]:
                fill_sheets(words[2])
            if "runs/frnn-mine" in " ".join(words) and not Path("runs/frnn-mine").exists():
                zoo("fit --model frnn --model.width 16 --data mine", *SHORT)
            outcome = zoo.attempt("", *words, *budget(words))
            assert outcome.code == 0, f"{page.name}: zoo {' '.join(words)}\n{outcome.err[-800:]}"
            done.append(words)
    assert {words[0] for words in done} == COMMANDS.keys() - {"demo"}
    assert "Bag of words" in Path("runs/compare/report/report.tex").read_text("utf-8")


def test_the_options_named_in_the_text_exist():
    paths = [{"model": path} for path in MODELS.values()] + [{"data": "zoo.data.mixture.Mixture"}]
    known = {flag for own in paths for flag in group_options(own, own)} | {*group_options(GROUPS)}
    for page in PAGES:
        named = re.findall(rf"--(?:{'|'.join(GROUPS)})\.[a-z_]+", page.read_text("utf-8"))
        assert {flag for flag in named if not flag.endswith((".help", ".init_args"))} <= known, page


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8").lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings]


def test_the_readme_lists_every_page_and_the_citation_has_this_version():
    readme = PAGES[0].read_text("utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []
    citation = yaml.safe_load((ROOT / "CITATION.cff").read_bytes())
    assert (citation["version"], citation["license"]) == (package.__version__, PROJECT["license"])


def test_a_model_in_a_users_own_file(zoo, monkeypatch):
    save_files("extending.md", monkeypatch)
    model, contract = blocks("extending.md", "python")
    assert len(model.splitlines()) < 40
    for line in blocks("extending.md", "sh")[0].splitlines():
        zoo(line.removeprefix("zoo "))
    metrics = read_json(Path("runs/mine/test-demo/metrics.json"))
    assert metrics["balanced/needs-frames/recall@1"] > 30
    exec(contract, {})


def test_training_from_python(capsys):
    [example] = blocks("training.md", "python")
    exec(example, {})
    assert re.search(r"\[\['.+'\]\]", capsys.readouterr().out)


def test_hotness_from_python(capsys):
    [example] = blocks("hotness.md", "python")
    exec(example, {})
    assert "predicted_engagement" in capsys.readouterr().out
