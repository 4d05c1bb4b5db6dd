import json
import logging
import os
import signal
import subprocess
import sys
from itertools import count
from logging.handlers import BufferingHandler
from pathlib import Path

import pytest
import torch
from helpers import TINY, read_lines, snapshot, tiny_flags, tiny_model, weights
from lightning import Callback, Trainer
from torch.testing import assert_close
from toy import TwoStages

from zoo.data.datamodule import CommentData
from zoo.errors import UserError
from zoo.files import read_json
from zoo.runs import checkpointer, folders
from zoo.runs.evaluation import evaluate
from zoo.runs.training import fit

pytestmark = pytest.mark.usefixtures("tiny")
TOY = "--model toy.TwoStages --data tiny --data.batch_size 100"
QUIET = {"enable_progress_bar": False, "accelerator": "cpu"}


def shell(line, **environment):
    return subprocess.run(
        [sys.executable, "-m", "zoo", *line.split(), "--trainer.accelerator", "cpu"],
        env=os.environ
        | {"PYTHONPATH": str(Path(__file__).parent), "OMP_NUM_THREADS": "1"}
        | environment,
        capture_output=True,
        text=True,
        timeout=300,
        check=False,
    )


def assert_same_run(first, second):
    for name in ("best.ckpt", "last.ckpt"):
        assert_close(weights(Path(first, name)), weights(Path(second, name)), atol=0, rtol=0)


def test_each_stage_has_its_folder_budget_and_optimiser_and_hands_over(zoo):
    starts = {}

    class Watch(Callback):
        def on_train_start(self, trainer, model):
            starts[model.stage.name] = (model.head.bias.clone(), len(trainer.optimizers[0].state))

    options = QUIET | {"callbacks": [Watch()]}
    run = fit(TwoStages(), CommentData("tiny", batch_size=100), trainer=options)
    assert run == Path("runs/TwoStages-tiny")
    steps = {s: torch.load(run / s / "last.ckpt")["global_step"] for s in ("warm", "tune")}
    assert steps == {"warm": 4, "tune": 8}
    assert_close(starts["tune"][0], weights(run / "warm/best.ckpt")["head.bias"])
    assert starts["tune"][1] == 0
    assert_same_run(run, run / "tune")
    assert {"config.yaml", "metrics.json", "predictions.jsonl", "provenance.json"} < {
        path.name for path in run.iterdir()
    }


def test_stages_run_alone_and_chain_by_checkpoint(zoo):
    zoo(f"fit {TOY} --out whole")
    zoo(f"fit {TOY} --stages warm --out first")
    assert not Path("first/tune").exists()
    zoo("fit --ckpt_path first/best.ckpt --stages tune --out second")
    assert_same_run("whole", "second")
    assert "Did you mean 'tune'" in zoo.error(f"fit {TOY} --stages tuen")


def test_the_best_checkpoint_is_the_best_validated_one():
    losses = []

    class Spoil(Callback):
        def on_train_epoch_start(self, trainer, model):
            model.head.bias.data[:100] += 30 * (trainer.current_epoch == 2)

        def on_validation_end(self, trainer, model):
            losses.append(float(trainer.callback_metrics["val/loss"]))

    options = QUIET | {"callbacks": [Spoil()], "max_steps": 10}
    run = fit(TwoStages(), CommentData("tiny", batch_size=100), trainer=options, stages=["tune"])
    assert len(losses) == 3  # two epochs, and the final weights
    best = torch.load(run / "best.ckpt")
    assert (best["global_step"], best["run"]["best"]) == (8, min(losses))


class Killed(BaseException):
    pass


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"max_steps": 6, "val_check_interval": 3},
        {"max_epochs": 2, "accumulate_grad_batches": 3},
        {"max_steps": 7, "val_check_interval": 5, "check_val_every_n_epoch": None},
    ],
    ids=str,
)
def test_a_run_killed_before_any_write_resumes_to_the_same_weights(options, monkeypatch):
    """A checkpoint is saved at every step here, so this resumes from every possible state."""
    monkeypatch.setattr(checkpointer, "SECONDS_BETWEEN_SAVES", 0)
    replace = Path.replace

    def run(out, dies_at=None):
        writes = count(1)

        def dying(source, target):
            if next(writes) == dies_at:
                raise Killed
            return replace(source, target)

        monkeypatch.setattr(Path, "replace", dying)
        data = CommentData("tiny", batch_size=100, max_clips=2, lists=["same-video"])
        fit(TwoStages(), data, out, trainer=QUIET | options)
        return next(writes) - 1

    for point in range(1, run("unbroken") + 1, 1 if not options else 2):
        with pytest.raises(Killed):
            run(str(point), dies_at=point)
        if not folders.is_finished(Path(str(point))):
            run(str(point))
        assert_same_run("unbroken", str(point))
        assert read_json(Path(f"{point}/metrics.json")) == read_json(Path("unbroken/metrics.json"))


@pytest.mark.parametrize(("name", "workers"), [(name, int(name == "comheat")) for name in TINY])
def test_real_models_resume_exactly(name, workers):
    class Kill(Callback):
        def on_train_batch_end(self, trainer, *_):
            if trainer.global_step == 8:
                raise Killed

    def run(out, *callbacks):
        options = QUIET | {"max_steps": 11, "val_check_interval": 2, "callbacks": list(callbacks)}
        data = CommentData("tiny", batch_size=100, num_workers=workers)
        fit(tiny_model(name), data, out, trainer=options, test=False)

    run("unbroken")
    with pytest.raises(Killed):
        run("broken", Kill())
    run("broken")
    assert_same_run("unbroken", "broken")


def test_after_sigkill_the_same_command_or_the_checkpoint_alone_resumes(zoo):
    line = f"fit {TOY} --trainer.max_epochs 3 --seed_everything 7"
    assert shell(line, TOY_DIES_AT="tune:6").returncode == -signal.SIGKILL
    subprocess.run(["cp", "-r", "runs/TwoStages-tiny", "copy"], check=True)
    assert "model.init_args.dropout: 0.3, not 0.5" in zoo.error(
        f"{line} --model.dropout 0.5 --out copy"
    )
    assert "resuming" in zoo(f"{line} --trainer.accelerator cpu").err
    assert "resuming" in zoo("fit --ckpt_path copy/last.ckpt --trainer.accelerator cpu").err
    zoo(f"{line} --out unbroken --trainer.accelerator cpu")
    assert_same_run("unbroken", "runs/TwoStages-tiny")
    assert_same_run("unbroken", "copy")


def test_a_finished_run_is_never_overwritten(zoo):
    zoo(f"fit {TOY}")
    run = Path("runs/TwoStages-tiny")
    before = snapshot(run)
    assert "holds a finished run" in zoo.error(f"fit {TOY} --out", run)
    assert "would replace" in zoo.error(f"validate --ckpt_path {run}/best.ckpt --out", run)
    assert "would replace" in zoo.error("test --model random --data tiny --out", run)
    assert zoo.json(f"fit --config {run}/config.yaml")["folder"] == f"{run}-2"
    assert_same_run(run, f"{run}-2")
    longer = zoo.json(f"fit --ckpt_path {run}/last.ckpt --trainer.max_epochs 3")["folder"]
    assert torch.load(f"{longer}/last.ckpt")["global_step"] == 12
    assert snapshot(run) == before


def test_a_folder_in_use_is_refused():
    with folders.locked(Path("run")), pytest.raises(UserError, match="another process"):
        fit(TwoStages(), CommentData("tiny"), "run", trainer=QUIET)


@pytest.mark.parametrize("strategy", ["ddp", "ddp_spawn"])
def test_two_processes_train_and_test_like_one(zoo, strategy):
    """With an odd number of clips, and a last batch that leaves one process without work."""
    line = (
        "fit --model toy.TwoStages --model.dropout 0 --data tiny --data.batch_size 383 "
        "--data.max_clips 5 --data.clips_per_batch 2"
    )
    both = shell(f"{line} --trainer.devices 2 --trainer.strategy {strategy} --json")
    assert both.returncode == 0, both.stderr
    assert json.loads(both.stdout)["folder"] == "runs/TwoStages-tiny"
    zoo(f"{line} --out one")
    two = Path("runs/TwoStages-tiny")
    assert_close(weights(two / "best.ckpt"), weights("one/best.ckpt"), atol=1e-4, rtol=0)
    zoo(f"test --ckpt_path {two}/best.ckpt --data.max_clips 5 --out alone")
    assert read_json(two / "metrics.json") == read_json(Path("alone/metrics.json"))
    assert read_lines(two / "predictions.jsonl") == read_lines("alone/predictions.jsonl")


def test_a_plain_trainer_fits_tests_and_loads(tiny):
    model = tiny_model("unified-transformer")
    trainer = Trainer(max_steps=2, logger=False, **QUIET)
    trainer.fit(model, tiny)
    [metrics] = trainer.test(model, tiny, verbose=False)
    trainer.save_checkpoint("plain.ckpt")
    loaded = type(model).load_from_checkpoint("plain.ckpt", weights_only=True)
    assert Trainer(logger=False, **QUIET).test(loaded, tiny, verbose=False) == [metrics]
    assert metrics["balanced/lists"] == 8
    [answers] = trainer.predict(model, tiny)
    assert len(answers.comments) == 8


@pytest.mark.parametrize("precision", ["bf16-mixed", "bf16-true"])
@pytest.mark.parametrize("name", TINY)
def test_every_model_runs_in_bf16(zoo, name, precision):
    line = f"fit {tiny_flags(name)} --data tiny --trainer.max_steps 1 --decoding.max_tokens 2"
    found = zoo.json(f"{line} --data.max_clips 2 --trainer.precision {precision}")
    assert read_json(Path(found["folder"], "provenance.json"))["precision"] == precision
    assert found["balanced/lists"] == 2


def test_the_python_interface_hides_lightnings_notices(tiny):
    logger, heard = logging.getLogger("lightning.pytorch"), BufferingHandler(100)
    logger.addHandler(heard)
    try:
        fit(TwoStages(), tiny, trainer=QUIET | {"max_steps": 1}, test=False)
        assert not heard.buffer
        Trainer(logger=False, **QUIET)
        assert heard.buffer
    finally:
        logger.removeHandler(heard)


def test_evaluations_that_overlap_in_time_get_their_own_folders(tiny):
    class Another(Callback):
        def on_test_start(self, *_):
            evaluate(tiny_model("random"), CommentData("tiny", max_clips=3), trainer=QUIET)

    evaluate(tiny_model("random"), tiny, trainer=QUIET | {"callbacks": [Another()]})
    counts = [len(read_lines(path)) for path in Path("runs").glob("*/predictions.jsonl")]
    assert sorted(counts) == [3, 8]
