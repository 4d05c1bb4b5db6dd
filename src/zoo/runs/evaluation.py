"""Evaluate a model, and write its metrics, predictions and provenance."""

import json
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal

from lightning import LightningModule, Trainer, seed_everything

import zoo
from zoo.data.datamodule import CommentData
from zoo.errors import UserError
from zoo.evaluator import Evaluator
from zoo.files import write_json, write_text
from zoo.metrics.text.scoring import TextScorer
from zoo.model import CommentModel
from zoo.registry import class_path, model_name
from zoo.runs import folders
from zoo.runs.configs import run_name
from zoo.runs.copies import copies_to_leave_out
from zoo.runs.folders import CONFIG, METRICS, PREDICTIONS, PROVENANCE, TRACES, Config
from zoo.runs.launch import Launch
from zoo.runs.mirror import mirror_run
from zoo.runs.trainers import TrainerOptions, new_trainer, quiet_lightning
from zoo.text import printable

Command = Literal["validate", "test", "predict"]
LIBRARIES = ("torch", "lightning", "torchmetrics", "transformers", "tokenizers", "peft", "trl")


@quiet_lightning()
def evaluate(
    model: CommentModel,
    data: CommentData,
    out: str | Path | None = None,
    *,
    command: Command = "test",
    trainer: TrainerOptions | None = None,
    seed: int = 0,
    weights_from: str | Path | None = None,
    config: Config | None = None,
    held_out_from: Sequence[str] = (),
    wandb: bool = False,
) -> Path:
    """Rank and generate on the dev or test clips, or (predict) only generate on the test clips.

    Args:
        out: The folder for the results. Default: a new one, inside the checkpoint's run.
        trainer: Keyword arguments for the Trainer.
        weights_from: The checkpoint that the model was loaded from. Videos that duplicate its
            training videos are left out, like those of the datasets `held_out_from`.
        config: What to save as config.yaml.
        wandb: Mirror the results in Weights & Biases.

    Returns:
        The folder.
    """
    if model.stages and not model.is_built:
        raise UserError("this model has no trained weights. Run zoo fit, then give --ckpt_path.")
    seed_everything(seed, workers=True, verbose=False)
    data.evaluated_split = "dev" if command == "validate" else "test"
    launch = Launch(trainer or {})
    launch.agree(lambda: data.check(data.evaluated_split))
    if not model.stages:
        model.adapt(data)
    subject = {
        "command": command,
        "model": model_name(class_path(type(model))),
        "dataset": data.name,
    }
    model.check_options()
    measures_text = model.generates_in_test and command != "predict"
    text = TextScorer(model.text_options) if measures_text else None
    copies = copies_to_leave_out(data, weights_from, held_out_from)

    def choose_folder() -> Path:
        if out is not None:
            return folders.results_folder(out, subject)
        run = folders.run_of(weights_from) if weights_from else None
        name = data.name if run else run_name(model, data)
        return folders.new_folder((run or folders.RUNS) / f"{command}-{name}")

    folder = launch.agree(choose_folder)
    left_out = [
        name for name in model.unreadable(data.store.manifest.features) if name in data.inputs
    ]
    duplicates = data.store.duplicate_videos(data.evaluated_split)
    provenance = {
        "format": folders.FORMAT,
        **subject,
        "source": data.store.manifest.source,
        "fingerprint": data.fingerprint,
        "split": data.evaluated_split,
        "inputs": [name for name in data.inputs if name in model.reads and name not in left_out],
        "inputs_left_out": left_out,
        "duplicate_videos_left_out": 0 if data.keep_duplicates else duplicates,
        "copies_left_out": copies,
        "checkpoint": weights_from and str(weights_from),
        "seed": seed,
        "decoding": asdict(model.decoding),
        "hotness": asdict(model.hotness),
        "trained_for_hotness": model.trained_for_hotness,
        "chat_model": chat.model if (chat := model.chat_model()) else None,
        "versions": {"zoo": zoo.__version__} | {name: version(name) for name in LIBRARIES},
    }
    recorder = _Recorder(folder, provenance, config, text)
    runner = new_trainer(launch.options_for(model), folder, recorder)
    data.left_out = copies
    try:
        if command == "predict":
            runner.predict(model, datamodule=data, return_predictions=False)
        else:
            runner.test(model, datamodule=data, verbose=False)
    finally:
        data.left_out = ()
    if wandb and runner.is_global_zero:
        mirror_run(folder)
    return folder


class _Recorder(Evaluator):
    """Writes the results in the process that has them, which need not be the caller's."""

    def __init__(
        self,
        folder: Path,
        provenance: dict[str, Any],
        config: Config | None,
        text: TextScorer | None,
    ) -> None:
        super().__init__(text)
        self.folder, self.provenance, self.config = folder, provenance, config
        self._started = time.monotonic()

    def on_test_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        super().on_test_epoch_end(trainer, pl_module)
        if trainer.is_global_zero:
            self._write(trainer)
        trainer.strategy.barrier()

    def _write(self, trainer: Trainer) -> None:
        results = self.results
        lines = (json.dumps(clip, ensure_ascii=False) + "\n" for clip in results.predictions)
        write_text(self.folder / PREDICTIONS, "".join(lines))
        if self.config:
            trained_here = (self.folder / folders.STATE).exists()
            name = f"{self.provenance['command']}-{CONFIG}" if trained_here else CONFIG
            folders.write_config(self.folder / name, self.config)
        suggested = [(clip, one) for clip in results.predictions for one in clip["suggestions"]]
        refinements = Counter(one["refinement"] for _, one in suggested if one["refinement"])
        if refinements.keys() - {"skipped"}:
            write_text(self.folder / TRACES, "\n".join(_trace(*both) for both in suggested))
        else:
            (self.folder / TRACES).unlink(missing_ok=True)
        measured = {
            "clips": len(results.predictions),
            "rules": results.rules,
            "text_metrics": results.text_metrics,
            "absent_metrics": results.absent_metrics,
            "refinements": refinements,
            "chat_calls": results.chat_calls,
            "seconds": round(time.monotonic() - self._started, 2),
            "precision": trainer.precision,
            "devices": f"{trainer.world_size} × {trainer.strategy.root_device.type}",
        }
        write_json(self.folder / PROVENANCE, self.provenance | measured)
        if trainer.testing:
            write_json(self.folder / METRICS, results.metrics)


def _trace(clip: dict[str, Any], suggestion: dict[str, Any]) -> str:
    moment = clip["video_id"] + ("" if clip["second"] is None else f" at {clip['second']} s")
    lines = [f"{moment}, machine-written: {suggestion['text']}", *suggestion["trace"]]
    return "\n    ".join(map(printable, lines)) + "\n"
