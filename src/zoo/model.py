"""CommentModel, the LightningModule that every model extends."""

import os
import warnings
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from lightning import Callback, LightningModule
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import Tensor
from torchmetrics import MeanMetric

from zoo.data.batch import SIGNALS, Batch, Context, Features, Input
from zoo.data.datamodule import CommentData
from zoo.evaluator import Answers, Evaluator
from zoo.nn.decoding import Decoding
from zoo.nn.ragged import Ragged
from zoo.nn.tokenizer import Tokenizer
from zoo.registry import class_path

CHECKPOINT_FORMAT = 1
Schedule = Literal["constant", "linear"]


@dataclass(frozen=True)
class Stage:
    """One phase of training, with its own Trainer, optimiser and subfolder.

    Attributes:
        max_epochs: With `max_steps`, the budget unless the user gives one.
        monitor: The logged value that picks the best checkpoint.
    """

    name: str
    max_epochs: int
    max_steps: int = -1
    monitor: str = "val/loss"
    mode: Literal["min", "max"] = "min"


class Loss(NamedTuple):
    """A sum and the number of its terms, so that the mean can be taken over all devices."""

    total: Tensor
    terms: int


class CommentModel(LightningModule):
    """Scores and generates comments for contexts. It computes no metrics.

    A subclass takes its options in `__init__`, creates its layers in `build`, and gives
    `loss`, `score` and `generate`. To get those three from an encoder and a decoder, extend
    `zoo.generative.GenerativeModel`.

    Args:
        learning_rate: The peak rate of AdamW.
        weight_decay: Decoupled, on matrices only.
        warmup_steps: Steps over which the rate rises from 0.
        schedule: After warm-up, keep the rate or lower it to 0 over the stage's budget.
        vocabulary_size: At most this many tokens are learnt from the training text.
    """

    reads: tuple[Input, ...] = ()
    """The inputs that the model can use."""
    stages: tuple[Stage, ...] = (Stage("train", max_epochs=10),)
    decoding = Decoding()

    tokenizer: Tokenizer
    features: dict[Input, Features]
    """The frame and audio features that the model was built for."""

    def __init__(
        self,
        learning_rate: float = 3e-4,
        weight_decay: float = 0.0,
        warmup_steps: int = 0,
        schedule: Schedule = "constant",
        vocabulary_size: int = 30_000,
    ) -> None:
        super().__init__()
        self.save_hyperparameters()
        self.learning_rate, self.weight_decay = learning_rate, weight_decay
        self.warmup_steps, self.schedule = warmup_steps, schedule
        self.vocabulary_size = vocabulary_size
        self.stage = self.stages[0] if self.stages else None
        self.is_built = False
        self.generates_in_test = True
        self.validation_loss = MeanMetric(nan_strategy="disable")

    # What a model defines

    def build(self) -> None:
        """Create the layers. `self.tokenizer` and `self.features` are set by now."""

    def loss(self, batch: Batch) -> Loss:
        """The loss of the batch's comments in the current `self.stage`."""
        raise NotImplementedError

    def score(self, batch: Batch) -> dict[str, Tensor]:
        """By rule, (C,) scores of the batch's comments. Higher is better."""
        raise NotImplementedError

    def generate(self, contexts: Sequence[Context]) -> list[list[str]]:
        """Comments for each context, by `self.decoding`."""
        raise NotImplementedError

    def make_tokenizer(self, data: CommentData) -> Tokenizer:
        return Tokenizer.train(data.training_texts(), self.vocabulary_size)

    def unsaved_weights(self) -> set[str]:
        """Keys of the state dict that `build` restores by itself, so checkpoints omit them."""
        return set()

    # Building, saving and loading

    def adapt(self, data: CommentData) -> None:
        """Take the vocabulary and the feature sizes from a dataset, and build the layers."""
        self.tokenizer = self.make_tokenizer(data)
        self.features = {name: f for name, f in data.features.items() if name in self.reads}
        self.build()
        self.is_built = True

    def setup(self, stage: str) -> None:
        if not self.is_built:
            self.adapt(self.trainer.datamodule)  # type: ignore[attr-defined]

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        for key in self.unsaved_weights():
            checkpoint["state_dict"].pop(key, None)
        checkpoint["zoo"] = {
            "format": CHECKPOINT_FORMAT,
            "class_path": class_path(type(self)),
            "stage": self.stage.name if self.stage else None,
            "tokenizer": self.tokenizer.state(),
            "features": {name: asdict(features) for name, features in self.features.items()},
        }

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        saved = checkpoint["zoo"]
        features = {name: Features(**fields) for name, fields in saved["features"].items()}
        if not self.is_built or (self.tokenizer.state(), self.features) != (
            saved["tokenizer"],
            features,
        ):
            self.tokenizer, self.features = Tokenizer(**saved["tokenizer"]), features
            self.build()
            self.is_built = True
        self.stage = next((s for s in self.stages if s.name == saved["stage"]), self.stage)
        own = self.state_dict()
        checkpoint["state_dict"].update({key: own[key] for key in self.unsaved_weights()})

    # Reading a context

    def unreadable(self, offered: dict[Input, Features]) -> list[Input]:
        """The offered signals that this model reads, but was not trained on."""
        wanted = (name for name in SIGNALS if name in self.reads and name in offered)
        return [name for name in wanted if offered[name] != self.features.get(name)]

    def signal(self, contexts: Sequence[Context], name: Input) -> Ragged:
        """The frames or audio of each context. Another extractor's are left out, with a warning."""
        own = self.features.get(name)
        nothing = np.zeros((0, *(own.shape if own else (1,))), dtype=np.float32)
        arrays = []
        for context in contexts:
            signal = getattr(context, name)
            if signal and signal.features != own:
                trained = f"features from {own.extractor}" if own else "none"
                warnings.warn(
                    f"running without {name}: these come from {signal.features.extractor}, "
                    f"and the model was trained on {trained}.",
                    stacklevel=1,
                )
            arrays.append(signal.values if signal and signal.features == own else nothing)
        return Ragged.of_arrays(arrays, next(self.parameters()).dtype, self.device)

    # Lightning's hooks

    def on_train_batch_start(self, batch: Batch, batch_idx: int) -> None:
        # Dropout depends on the position alone, so a resumed run repeats an unbroken one.
        self._seed(self.current_epoch, batch_idx, self.global_rank)

    def training_step(self, batch: Batch) -> Tensor:
        total, terms = self.loss(batch)
        if self.trainer.world_size == 1:
            loss = total / max(terms, 1)
        else:
            share = float(not batch.filler)
            count = torch.tensor(terms * share, device=self.device)
            loss = total * share / self.trainer.strategy.reduce(count).clamp(min=1e-9)
            # Every device must have a gradient for every weight, even of an absent input.
            loss = loss + 0 * sum(p.sum() for p in self.parameters() if p.requires_grad)
        self.log("train/loss", total.detach() / max(terms, 1), prog_bar=True, batch_size=1)
        return loss

    def validation_step(self, batch: Batch) -> None:
        self._seed(batch.clips[0].index)
        total, terms = self.loss(batch)
        self.validation_loss.update(total / max(terms, 1), 0 if batch.filler else terms)
        self.log("val/loss", self.validation_loss, prog_bar=True, batch_size=1)

    def test_step(self, batch: Batch) -> Answers:
        scores = self.score(batch) if batch.texts else {}
        arrays = {rule: values.float().cpu().numpy() for rule, values in scores.items()}
        answers = self.predict_step(batch) if self.generates_in_test else Answers({}, [])
        return replace(answers, scores=arrays)

    def predict_step(self, batch: Batch) -> Answers:
        self._seed(batch.clips[0].index)
        return Answers({}, self.generate(batch.contexts))

    def configure_callbacks(self) -> list[Callback]:
        callbacks = self.trainer.callbacks  # type: ignore[attr-defined]
        return [] if any(isinstance(c, Evaluator) for c in callbacks) else [Evaluator()]

    def configure_optimizers(self) -> OptimizerLRScheduler:
        weights = [p for p in self.parameters() if p.requires_grad]
        groups = [
            {"params": [p for p in weights if p.ndim > 1], "weight_decay": self.weight_decay},
            {"params": [p for p in weights if p.ndim <= 1], "weight_decay": 0.0},
        ]
        # Lightning cannot clip gradients for a fused optimiser under mixed precision.
        fused = "mixed" not in self.trainer.precision
        optimizer = torch.optim.AdamW(groups, lr=self.learning_rate, fused=fused or None)
        scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: self._rate(step))
        return {
            "optimizer": optimizer,
            "lr_scheduler": {"scheduler": scheduler, "interval": "step"},
        }

    def _rate(self, step: int) -> float:
        """The share of the peak learning rate to use at a step."""
        share = min(1.0, (step + 1) / (self.warmup_steps + 1))
        # Not at step 0: counting steps starts the loader, before a resumed run has its position.
        if self.schedule == "linear" and step > 0:
            share *= max(0.0, 1 - step / self.trainer.estimated_stepping_batches)
        return share

    def _seed(self, *position: int) -> None:
        seed = int(os.environ.get("PL_GLOBAL_SEED", 0))  # set by seed_everything
        torch.manual_seed(int(np.random.SeedSequence([seed, *position]).generate_state(1)[0]))
