import os
import re
import shlex
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
import torch
import yaml
from helpers import RunsCode, read_lines, snapshot, tiny_flags
from manual import PROJECT, parse_only
from releases import write_livebot

from zoo import extras
from zoo.cli import COMMANDS, grids
from zoo.cli.groups import GROUPS
from zoo.cli.lightning import ZooCLI
from zoo.cli.running import EXAMPLES, described
from zoo.data.manifest import Manifest
from zoo.errors import UserError
from zoo.files import read_json
from zoo.ingest.importer import import_dataset
from zoo.ingest.video.steps import Step, require_extras
from zoo.registry import MODELS, recipes
from zoo.runs.index import Cell, Index

SHORT = "--trainer.max_steps 2 --decoding.max_tokens 4"
EVERY_COMMAND = [*(name for name in COMMANDS if name != "rate"), "rate export", "rate import"]


def test_help_and_commands_without_a_model_do_not_import_torch():
    write_livebot("release")
    Path("c.csv").write_text("video_id,text\na,hello")
    script = """
import contextlib, sys
from zoo.cli import COMMANDS, main
assert main(["--help"]) == main(["list"]) == 0
assert not {"numpy", "polars", "yaml"} & set(sys.modules)
for command in COMMANDS:
    with contextlib.suppress(SystemExit):
        main([command, "--help"])
for line in ("import livebot release", "import mine c.csv", "stats livebot", "stats demo"):
    assert main(line.split()) == 0
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)


def test_list_names_models_and_imported_datasets(zoo, tiny):
    names = zoo.json("list")
    assert names["models"] == list(MODELS)
    assert {"livebot", "demo", "demo-hot", "tiny"} <= set(names["datasets"])


@pytest.mark.parametrize("data", ["tiny", "tiny-hot"])
@pytest.mark.parametrize("name", ["comheat", "matching-transformer"])
def test_a_checkpoint_alone_validates_tests_and_predicts(zoo, tiny, name, data):
    fitted = zoo.json(f"fit {tiny_flags(name)} --data {data} {SHORT} --out run")
    assert "text/copy_rate/training" in fitted
    assert ("likes/accuracy" in fitted) == (data == "tiny-hot")
    Path("run/best.ckpt").rename("alone.ckpt")
    tested = zoo.json("test --ckpt_path alone.ckpt --generate false --out test")
    ranked = {k: v for k, v in fitted.items() if not k.startswith(("hotness/", "text/"))}
    assert tested == ranked | {"folder": "test"}
    assert not any(clip["generated"] for clip in read_lines("test/predictions.jsonl"))

    zoo("validate --ckpt_path alone.ckpt --data.lists [release] --generate false --out dev")
    assert read_json(Path("dev/provenance.json"))["split"] == "dev"
    assert {key.split("/")[0] for key in read_json(Path("dev/metrics.json"))} == {"release"}

    beam = "--decoding.strategy beam --decoding.n 3 --decoding.max_tokens 4"
    assert "Machine-written" in zoo(f"predict --ckpt_path alone.ckpt {beam} --out new").out
    assert {len(clip["generated"]) for clip in read_lines("new/predictions.jsonl")} == {3}


@pytest.mark.parametrize(("name", "recall"), [("random", 50), ("popular", 0), ("unseen", 200 / 3)])
def test_controls_need_no_fit(zoo, name, recall):
    """Each release list holds two human comments, a training comment and an unseen one."""
    zoo("import livebot", write_livebot("release"))
    metrics = zoo.json(f"test --model {name} --data livebot")
    assert metrics["release/recall@1"] == pytest.approx(recall)


def test_flags_beat_the_checkpoint_and_the_checkpoint_beats_defaults(zoo, tiny):
    zoo(f"fit {tiny_flags('comheat')} --data tiny --data.without [nearby] {SHORT} --out run")
    cli = ZooCLI(
        "test",
        ["--model.max_comment_tokens", "7", "--ckpt_path", "run/best.ckpt", "--data", "tiny-hot"],
    )
    assert (cli.model.max_comment_tokens, cli.model.backbone) == (7, "scratch")
    assert (cli.datamodule.name, cli.datamodule.without) == ("tiny-hot", ["nearby"])
    assert "does not fit" in zoo.error("test --ckpt_path run/best.ckpt --model.scratch_width 32")
    assert "holds a comheat" in zoo.error("test --ckpt_path run/best.ckpt --model random")


def test_frames_of_another_extractor_are_left_out_and_recorded(zoo, tiny):
    zoo(f"fit {tiny_flags('unified-transformer')} --data tiny {SHORT} --out run")
    import_dataset("livebot", [write_livebot("release")], root="other")
    line = "test --ckpt_path run/best.ckpt --data livebot --data.root other"
    assert "running without frames" in zoo(line).err
    provenance = read_json(Path("run/test-livebot/provenance.json"))
    assert (provenance["inputs"], provenance["inputs_left_out"]) == (["nearby"], ["frames"])
    zoo(f"{line} --data.without [frames] --out blind")
    assert read_lines("blind/predictions.jsonl") == read_lines("run/test-livebot/predictions.jsonl")


@pytest.mark.parametrize("recipe", [name for name in recipes() if "/" in name])
def test_recipes_parse(recipe):
    cli = ZooCLI("fit", ["--config", recipe, "--data", "demo"])
    assert cli.config["model"]["class_path"] == MODELS[recipe.split("/")[0]]


def test_print_config_gives_a_file_that_sets_the_same_options(zoo, capsys):
    line = "--model.width 64 --model unified-transformer --data demo --data.batch_size 5"
    with pytest.raises(SystemExit):
        zoo(f"fit {line} --print_config")
    Path("mine.yaml").write_text(capsys.readouterr().out)
    assert yaml.safe_load(Path("mine.yaml").read_text())["model"]["init_args"]["layers"] == 6
    cli = ZooCLI("fit", ["--config", "mine.yaml"])
    assert (cli.model.design.width, cli.datamodule.batch_size, cli.datamodule.name) == (
        64,
        5,
        "demo",
    )


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fti", "Did you mean 'fit'"),
        ("fit --model comhaet --data tiny", "Did you mean 'comheat'"),
        ("fit --model no.Such --data tiny", "cannot import no.Such"),
        ("fit --model random --data tinny", "Did you mean 'tiny'"),
        ("fit --model comheat", "--data"),
        ("fit --data tiny", "--model"),
        ("fit --model comheat --data tiny --config smal", "unknown config"),
        ("fit --data tiny --config frnn/smal", "Did you mean 'frnn/small'"),
        ("benchmark cross-datset", "Did you mean 'cross-dataset'"),
        ("fit --model frnn --data tiny --model.widht 3", "Did you mean --model.width?"),
        ("fit --model frnn --data tiny --max_steps 3", "Did you mean --trainer.max_steps?"),
        ("fit --model frnn --data tiny --trainer.batch_size 3", "Did you mean --data.batch_size?"),
        ("fit --model frnn --data tiny --model.width wide", "--model.width takes a whole number"),
        ("fit --model frnn --data tiny --data.without [frame]", "Did you mean 'frames'"),
        ("evaluate a --hotness.varaint paper", "Did you mean --hotness.variant?"),
        ("evaluate a --hotness.variant", "needs a value"),
        ("evaluate a --hotness.weights [0,0,0,1]", "cannot be negative"),
        ("report runs --rule pmii", "Did you mean 'pmi'"),
        ("fit --model comheat --data tiny --data.batch_size 0", "at least 1"),
        ("fit --model frnn --data tiny --model.learning_rate 0", "above 0"),
        ("fit --model unified-transformer --data tiny --model.heads 7", "7 heads"),
        ("fit --model random --data tiny --trainer.strategy nope", "strategy"),
        ("test --model comheat --data tiny", "--ckpt_path"),
        ("test --model random --data tiny --trainer.strategy ddp_fork", "ddp_spawn"),
        ("test --model random --data tiny --data.lists [likes]", "has no likes lists"),
        ("test --ckpt_path missing.ckpt", "not a file"),
        ("stats nothing", "zoo import nothing"),
        ("import mine missing.csv", "does not exist"),
    ],
)
def test_a_mistake_gets_its_cause_and_leaves_nothing(zoo, tiny, line, message):
    assert message in zoo.error(line)
    assert not list(Path().iterdir())


def test_a_checkpoint_cannot_run_code(zoo, tiny):
    zoo(f"fit {tiny_flags('comheat')} --data tiny {SHORT} --out run --test false")
    good = torch.load("run/best.ckpt")
    Path("planted.py").write_text("open('hacked', 'w')")
    torch.save(good | {"extra": RunsCode()}, "pickle.ckpt")
    torch.save(good | {"zoo": good["zoo"] | {"class_path": "planted.Model"}}, "class.ckpt")
    torch.save(good | {"zoo": good["zoo"] | {"format": 99}}, "newer.ckpt")
    Path("torn.ckpt").write_bytes(Path("run/best.ckpt").read_bytes()[:-500])
    assert "refuses to run" in zoo.error("test --ckpt_path pickle.ckpt")
    assert "--model planted.Model" in zoo.error("test --ckpt_path class.ckpt")
    assert "newer zoo" in zoo.error("test --ckpt_path newer.ckpt")
    assert "not a whole" in zoo.error("test --ckpt_path torn.ckpt")
    assert not Path("hacked").exists()


def test_comments_stay_text_in_the_terminal(zoo):
    rows = [f"v{n},[bold]{n}:smile:\x1b[2J" for n in range(3)]
    Path("c.csv").write_text("\n".join(["video_id,text", *rows]))
    zoo("import mine c.csv")
    printed = zoo("predict --model popular --data mine").out
    assert "[bold]" in printed
    assert ":smile:" in printed
    assert "\x1b" not in printed


def help_of(zoo, capsys, line):
    with suppress(SystemExit):
        return zoo(line).out
    return capsys.readouterr().out


@pytest.mark.parametrize("command", EVERY_COMMAND)
def test_help_is_short_and_its_examples_parse(zoo, capsys, monkeypatch, command):
    monkeypatch.setenv("COLUMNS", "80")
    printed = help_of(zoo, capsys, f"{command} --help")
    assert len(printed.splitlines()) <= 45
    examples = printed.partition("\nexample:\n")[2].splitlines()
    assert examples
    Path("my-grid.yaml").write_text("models: [frnn]")
    for _, *words in map(str.split, examples):
        assert " ".join(words).startswith(command)
        parse_only(zoo, words)
    for group in re.findall(r"--(\w+)\.help", printed):
        assert (
            len(re.findall(rf"--{group}\.\w+", help_of(zoo, capsys, f"{command} --{group}.help")))
            > 3
        )


def test_the_help_of_fit_has_every_option_outside_the_groups():
    flags = ZooCLI("fit", ["--model", "random", "--data", "demo"]).parser._option_string_actions
    names = {re.split(r"[.+:]", flag)[0] for flag in flags} - {"-c", "--print_shtab"}
    assert names == {*described("fit").flags, *(f"--{group}" for group in GROUPS)}


@pytest.mark.parametrize("line", ["--model.help klvcg", "--model klvcg --model.help"])
def test_a_models_options_are_explained_by_its_short_name(zoo, capsys, line):
    assert "mask_share" in help_of(zoo, capsys, f"fit {line}")


@pytest.mark.parametrize("command", EVERY_COMMAND)
def test_a_mistyped_option_gets_the_right_one(zoo, command):
    needed = {"list": "", "demo": "", "export": "a b"}.get(command, "a")
    needed = "--model random --data demo" if command in EXAMPLES else needed
    assert "Did you mean --json?" in zoo.error(f"{command} {needed} --jsoon")


@pytest.mark.parametrize("launcher", ["TORCHELASTIC_RUN_ID", "SLURM_STEP_NUM_TASKS"])
@pytest.mark.parametrize("line", ["demo", "benchmark demo"])
def test_a_grid_refuses_to_run_once_for_each_process(zoo, monkeypatch, launcher, line):
    monkeypatch.setenv(launcher, "2")
    assert "Start it once" in zoo.error(line)
    assert not list(Path().iterdir())


def test_an_interrupted_demo_resumes_in_its_folder_and_a_finished_one_stays(zoo, monkeypatch):
    chosen = []
    monkeypatch.setattr(grids, "benchmark", lambda grid, out, options: chosen.append(out.name))
    zoo("demo")
    for status in ("pending", "finished"):
        Index("demo", "", cells=[Cell("a", "a", None, "demo", 0, status)]).write(Path("runs/demo"))
        zoo("demo")
    assert chosen == ["demo", "demo", "demo-2"]


def test_an_interrupted_import_leaves_the_dataset_as_it_was(zoo, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    Path("a.csv").write_text("video_id,text\na,hello")
    Path("b.csv").write_text("video_id,text\nb,again")
    zoo("import mine a.csv")
    before = snapshot("data")
    with monkeypatch.context() as patch:
        patch.setattr(Manifest, "write", interrupt)  # the last step
        outcome = zoo.attempt("import mine b.csv")
    assert outcome.code == 130 and "as it was" in outcome.err
    assert before.items() <= snapshot("data").items()
    assert zoo.json("import mine b.csv")["comments"] == 2


def test_an_import_names_video_files_that_got_no_comments(zoo):
    Path("c.csv").write_text("video_id,text\nfirst,hello")
    for name in ("first.mp4", "second.mp4"):
        Path(name).touch()
    printed = zoo("import mine c.csv first.mp4 second.mp4").out
    assert re.search(r"without comments: 1 .*second.mp4", printed)


def test_a_terminal_shows_downloads_but_no_other_bar_of_hugging_face():
    script = """
import sys
from zoo import cli
cli.main, sys.argv, sys.stderr.isatty, sys.exit = print, ["zoo", "fit"], lambda: True, print
cli.run()
from huggingface_hub.utils import are_progress_bars_disabled
from transformers.utils.logging import is_progress_bar_enabled
assert not is_progress_bar_enabled() and not are_progress_bars_disabled("huggingface_hub.http_get")
"""
    os.environ.pop("HF_HUB_DISABLE_PROGRESS_BARS", None)
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)


@pytest.mark.parametrize(
    ("package", "wanted"),
    [
        ("/a clone/src/zoo", ["--editable", "/a clone[ocr]"]),
        ("/env/site-packages/zoo", ["video-comment-zoo[ocr]"]),
    ],
)
def test_a_missing_extra_names_its_install_command(monkeypatch, package, wanted):
    monkeypatch.setattr(extras, "PACKAGE", Path(package))
    monkeypatch.setattr(extras, "find_spec", lambda name: None if name == "rapidocr" else name)
    require_extras({"frames": Step()})
    with pytest.raises(UserError, match="needs rapidocr") as refusal:
        require_extras({"captions": Step()})
    command = shlex.split(str(refusal.value).splitlines()[-1])
    assert command == [sys.executable, "-m", "pip", "install", *wanted]
    assert extras.EXTRAS.keys() == PROJECT["optional-dependencies"].keys() - {"all", "dev"}
