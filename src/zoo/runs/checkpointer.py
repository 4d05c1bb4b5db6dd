"""Save a stage's best weights, and points from which it resumes exactly."""

import math
import time
from pathlib import Path
from typing import Any

import torch
from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.loggers import CSVLogger
from lightning.pytorch.plugins.io import TorchCheckpointIO

from zoo.errors import UserError
from zoo.files import atomic, link
from zoo.model import Stage
from zoo.nn.processes import gathered
from zoo.runs.folders import BEST, LAST
from zoo.runs.loading import read_checkpoint

SECONDS_BETWEEN_SAVES = 60.0


class AtomicCheckpointIO(TorchCheckpointIO):
    """Writes a checkpoint beside its destination, then renames it."""

    def save_checkpoint(
        self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None
    ) -> None:
        with atomic(Path(path)) as partial:
            torch.save(checkpoint, partial)


class Checkpointer(Callback):
    """Keeps best.ckpt and last.ckpt in the stage's folder, and links to them in the run's.

    last.ckpt is always written between two steps, after any validation that is due: at the
    start, after each validation, every minute, and at the end.

    Args:
        record: Plain values to keep in each checkpoint.
    """

    def __init__(self, run: Path, stage: Stage, record: dict[str, Any]) -> None:
        self.run, self.stage, self.record = run, stage, record
        self.folder = run / stage.name
        self.best: float | None = None
        if (self.folder / BEST).exists():
            self.best = read_checkpoint(self.folder / BEST)["run"]["best"]
        self.finished = False
        self._saving: str | None = None
        self._next_save = 0.0
        self._earlier_seconds = 0.0
        self._started = time.monotonic()

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._started, self._next_save = time.monotonic(), 0.0

    def on_train_batch_start(self, trainer: Trainer, *_: Any) -> None:
        # The step that loggers are told. Lightning counts one too many after some restarts.
        trainer.fit_loop.epoch_loop._batches_that_stepped = trainer.global_step
        between_steps = trainer.fit_loop.batch_idx % trainer.accumulate_grad_batches == 0
        if between_steps and any(gathered(time.monotonic() >= self._next_save, trainer.world_size)):
            self._save(trainer, LAST)
            self._next_save = time.monotonic() + SECONDS_BETWEEN_SAVES

    def on_train_batch_end(self, trainer: Trainer, *_: Any) -> None:
        if trainer.global_step == trainer.max_steps:
            trainer.should_stop = True  # makes Lightning validate the final weights too

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.sanity_checking:
            return
        value = float(trainer.callback_metrics[self.stage.monitor])
        if not math.isfinite(value):
            raise UserError(
                f"training diverged: {self.stage.monitor} is {value}. Lower --model.learning_rate."
            )
        sign = 1 if self.stage.mode == "max" else -1
        if self.best is None or sign * value > sign * self.best:
            self.best = value
            self._save(trainer, BEST)
        self._next_save = 0.0

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if self.best is None:  # never validated
            self._save(trainer, BEST)
        self.finished = True
        self._save(trainer, LAST)

    def on_save_checkpoint(
        self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        seconds = self._earlier_seconds + time.monotonic() - self._started
        progress = {"finished": self.finished, "best": self.best, "seconds": seconds}
        checkpoint["run"] = self.record | progress
        _rewind_to_next_batch(checkpoint["loops"]["fit_loop"], trainer.num_training_batches)
        if self._saving == BEST:  # Lightning's own weights_only would skip this hook
            for key in ("optimizer_states", "lr_schedulers", "loops", "callbacks"):
                del checkpoint[key]

    def on_load_checkpoint(
        self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        self._earlier_seconds = checkpoint.get("run", {}).get("seconds", 0.0)

    def _save(self, trainer: Trainer, name: str) -> None:
        for logger in trainer.loggers:
            if isinstance(logger, CSVLogger):
                logger.save()  # or a resumed run's curves would have a gap
        self._saving = name
        trainer.save_checkpoint(self.folder / name, weights_only=False)
        self._saving = None
        if trainer.is_global_zero:
            link(self.folder / name, self.run / name)


def _rewind_to_next_batch(loop: dict[str, Any], batches: float) -> None:
    """Make a saved fit loop say "inside an epoch, before a batch that has not begun".

    From other states, such as the end of an epoch, Lightning's restart skips or repeats work.
    """
    epochs, steps = loop["epoch_progress"], loop["epoch_loop.batch_progress"]
    epoch, done = epochs["total"]["started"] - 1, steps["current"]["completed"]
    if done >= batches:
        epoch, done = epoch + 1, 0
    for scope, count in (("total", steps["total"]["completed"]), ("current", done)):
        epochs[scope].update(ready=epoch + 1, started=epoch + 1, processed=epoch, completed=epoch)
        steps[scope] = dict.fromkeys(steps[scope], count)
    steps["is_last_batch"] = False
