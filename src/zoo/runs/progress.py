"""Tell the user how training is going."""

import sys
import time
from collections.abc import Callable
from contextlib import redirect_stdout
from datetime import timedelta
from typing import Any

from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.callbacks import Timer, TQDMProgressBar
from lightning.pytorch.callbacks.progress.tqdm_progress import Tqdm

TIMED_SECONDS = 10
TIMED_BATCHES = 100


def say(trainer: Trainer, message: str) -> None:
    if trainer.is_global_zero:
        print(message, file=sys.stderr, flush=True)


def _on_stderr(create: Callable[[Any], Tqdm]) -> Any:
    def create_there(bar: Any) -> Tqdm:
        with redirect_stdout(sys.stderr):
            return create(bar)

    return create_there


class ProgressBar(TQDMProgressBar):
    """Lightning's bar on stderr, sparing a log file, and complete when a run resumes."""

    init_sanity_tqdm = _on_stderr(TQDMProgressBar.init_sanity_tqdm)
    init_train_tqdm = _on_stderr(TQDMProgressBar.init_train_tqdm)
    init_test_tqdm = _on_stderr(TQDMProgressBar.init_test_tqdm)
    init_predict_tqdm = _on_stderr(TQDMProgressBar.init_predict_tqdm)

    def __init__(self) -> None:
        super().__init__(refresh_rate=1 if sys.stderr.isatty() else 200)
        self._loss: dict[str, float] = {}

    @_on_stderr
    def init_validation_tqdm(self) -> Tqdm:
        """It is drawn under the training bar, which would fill a log file with cursor codes."""
        return super().init_validation_tqdm() if sys.stderr.isatty() else Tqdm(disable=True)

    def on_train_start(self, *arguments: Any) -> None:
        super().on_train_start(*arguments)
        self.on_train_epoch_start(*arguments)

    def get_metrics(self, trainer: Trainer, pl_module: LightningModule) -> dict[str, Any]:
        """Reading the loss waits for the device, so it is renewed only as often as it is logged."""
        due = not self._loss or trainer.global_step % max(1, trainer.log_every_n_steps) == 0  # type: ignore[attr-defined]
        if due and "train/loss" in trainer.callback_metrics:
            self._loss = {"train/loss": float(trainer.callback_metrics["train/loss"])}
        metrics = super().get_metrics(trainer, pl_module)
        return self._loss | {name: value for name, value in metrics.items() if name != "v_num"}


class TimeEstimate(Callback):
    """Times the first steps of a stage and prints how long the rest should take."""

    def __init__(self, stage: str) -> None:
        self.stage = stage
        self._start: float | None = None
        self._batches = 0
        self._told = False

    def on_train_batch_end(self, trainer: Trainer, *_: Any) -> None:
        if self._start is None:  # the first batch is slower than the others
            self._start = time.monotonic()
            return
        self._batches += 1
        elapsed = time.monotonic() - self._start
        if self._told or (elapsed < TIMED_SECONDS and self._batches < TIMED_BATCHES):
            return
        self._told = True
        steps = trainer.estimated_stepping_batches - trainer.global_step
        seconds = [steps * trainer.accumulate_grad_batches * elapsed / self._batches]
        timers = (c for c in trainer.callbacks if isinstance(c, Timer))  # type: ignore[attr-defined]
        seconds += filter(None, (timer.time_remaining() for timer in timers))
        if min(seconds) < float("inf"):
            left = timedelta(seconds=round(min(seconds)))
            say(trainer, f"\nStage {self.stage} should take about {left} more, plus validation.")
