"""CommentModel, the LightningModule that every model extends."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal, NamedTuple, TypeVar
from zlib import crc32

import numpy as np
import torch
from lightning import Callback, LightningModule
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import Tensor, nn
from torch.optim import Optimizer

from zoo.chat.client import Chat
from zoo.data.batch import Batch, Context, Features, Input
from zoo.data.batching import global_seed
from zoo.data.datamodule import DEFAULT_BATCH_SIZE, CommentData
from zoo.errors import UserError
from zoo.evaluator import Answers, Evaluator
from zoo.hotness.options import HotnessOptions
from zoo.metrics.text.options import TextOptions
from zoo.nn.decoding import Decoding
from zoo.nn.linear import use_fast_linear
from zoo.nn.processes import gathered, touch_weights
from zoo.nn.tokenizer import Tokenizer
from zoo.registry import class_path
from zoo.suggestions import Screen, Suggestion, TrainingComments

CHECKPOINT_FORMAT = 1
OVERSAMPLING = (1, 2, 4)  # times the wanted comments, in each try to find enough distinct ones
Schedule = Literal["constant", "linear"]
Value = TypeVar("Value")


@dataclass(frozen=True)
class Stage:
    """One phase of training, with its own Trainer, optimiser and subfolder.

    Attributes:
        max_epochs: With `max_steps`, the budget unless the user gives one.
        batch_size: In comments, unless the user gives one; likewise `gradient_clip`, a norm.
        monitor: The logged value that picks the best checkpoint.
        patience: Stop after this many validations in which it did not improve.
        step_limit: Ends the stage here even if the user's budget is larger.
        rated: Its batches hold any comments of a clip with their engagement, not the targets.
        ranks: It trains the weights that `score` uses.
    """

    name: str
    max_epochs: int
    max_steps: int = -1
    batch_size: int = DEFAULT_BATCH_SIZE
    gradient_clip: float | None = None
    monitor: str = "val/loss"
    mode: Literal["min", "max"] = "min"
    patience: int | None = None
    step_limit: int | None = None
    rated: bool = False
    ranks: bool = True


class Loss(NamedTuple):
    """A sum and the number of its terms, so that the mean can be taken over all devices.

    Attributes:
        weight: Of that mean in the objective. With 0, it is only measured.
    """

    total: Tensor
    terms: int
    weight: float = 1.0


def objective(parts: Iterable[Loss]) -> Tensor:
    """The weighted sum of the parts' means."""
    return torch.stack([part.weight * part.total / max(part.terms, 1) for part in parts]).sum()


class Backbone(NamedTuple):
    """What a sharded strategy may split between devices.

    Attributes:
        body: A `transformers` model without its head.
        layers: The names of frozen linear layers. Each call of `body` runs each of them once.
        idle: Makes one short call of `body`.
    """

    body: nn.Module
    layers: list[str]
    idle: Callable[[], object]


class CommentModel(LightningModule):
    """Scores and generates comments for contexts. It computes no metrics.

    A subclass takes its options in `__init__`, creates its layers in `build`, and gives
    `loss`, `score` and `generate`. To get those three from an encoder and a decoder, extend
    `zoo.generative.GenerativeModel`.

    Args:
        learning_rate: The peak rate of Adam.
        weight_decay: Decoupled, on matrices only.
        warmup_steps: Steps over which the rate rises from 0.
        schedule: After warm-up, keep the rate or lower it to 0 over the stage's budget.
        vocabulary_size: At most this many tokens are learnt from the training text.
    """

    reads: tuple[Input, ...] = ()
    """The inputs that the model can use."""
    stages: tuple[Stage, ...] = (Stage("train", max_epochs=10),)
    decoding = Decoding()
    decoupled_decay = True
    adam_epsilon = 1e-8

    tokenizer: Tokenizer
    features: dict[Input, list[Features]]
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
        if learning_rate <= 0 or min(weight_decay, warmup_steps) < 0:
            raise UserError("learning_rate must be above 0; decay and warm-up cannot be negative.")
        self.save_hyperparameters()
        self.learning_rate, self.weight_decay = learning_rate, weight_decay
        self.warmup_steps, self.schedule = warmup_steps, schedule
        self.vocabulary_size = vocabulary_size
        self.stage = self.stages[0] if self.stages else None
        self.is_built = False
        self.generates_in_test = True
        self.chat, self.hotness = Chat(), HotnessOptions()
        self.text_options = TextOptions()
        self.trained_on: TrainingComments | None = None
        self._validation: list[dict[str, Loss]] = []

    # What a model defines

    def build(self) -> None:
        """Create the layers. `self.tokenizer` and `self.features` are set by now."""

    def loss(self, batch: Batch) -> dict[str, Loss]:
        """The named parts of the batch's loss in the current `self.stage`."""
        raise NotImplementedError

    def score(self, batch: Batch) -> dict[str, Tensor]:
        """By rule, (C,) scores of the batch's comments. Higher is better."""
        raise NotImplementedError

    def generate(self, contexts: Sequence[Context]) -> list[list[str]]:
        """Comments for each context, by `self.decoding`."""
        raise NotImplementedError

    def suggest(self, contexts: Sequence[Context]) -> list[list[Suggestion]]:
        """For each context, up to `decoding.n` distinct comments that pass `self.screen()`."""
        screen, wanted = self.screen(), self.decoding
        found: list[list[Suggestion]] = [[] for _ in contexts]
        for factor in (1,) if wanted.strategy == "greedy" else OVERSAMPLING:
            if not (short := [row for row, own in enumerate(found) if len(own) < wanted.n]):
                break
            self.decoding = replace(wanted, n=wanted.n * factor)
            try:
                drafts = self.generate([contexts[row] for row in short])
            finally:
                self.decoding = wanted
            for row, texts in zip(short, drafts, strict=True):
                earlier = [suggestion.text for suggestion in found[row]]
                found[row] = screen.select([*earlier, *texts], contexts[row])[: wanted.n]
        return found

    def screen(self) -> Screen:
        return Screen(self.decoding.max_length, self.decoding.blocklist, self.trained_on)

    @property
    def trained_for_hotness(self) -> bool:
        """If so, tables say that hotness is no independent measure of this model."""
        return False

    def chat_model(self) -> Chat | None:
        """The chat model that serves this one's judge and refinement, if there is any."""
        return self.chat if self.chat.model else None

    def check_options(self) -> None:
        """Raise now what the run's options would raise only after training."""
        self.screen()
        self.hotness.judging_chat(self.chat_model())

    def begin(self, stage: Stage) -> None:
        """Called before a stage trains or resumes. Only weights that then require grad train."""
        self.stage = stage

    def rate(self, step: int) -> float:
        """The share of the peak learning rate to use at a step."""
        share = min(1.0, (step + 1) / (self.warmup_steps + 1))
        # Not at step 0: counting steps starts the loader, before a resumed run has its position.
        if self.schedule == "linear" and step > 0:
            share *= max(0.0, 1 - step / self.trainer.estimated_stepping_batches)
        return share

    def validated(self, means: dict[str, float]) -> None:
        """Called after each validation in training, with the mean of each part of the loss."""

    def make_tokenizer(self, data: CommentData) -> Tokenizer:
        return Tokenizer.train(data.training_texts(), self.vocabulary_size)

    def unsaved_weights(self) -> set[str]:
        """Keys of the state dict that `build` restores by itself, so checkpoints omit them."""
        return set()

    def restore(self, checkpoint: dict[str, Any]) -> None:
        """Called when a checkpoint's layers are built, before its weights are loaded."""

    def frozen_backbone(self) -> Backbone | None:
        """Asked before each stage and evaluation under a sharded strategy."""
        return None

    # Several devices

    def from_all_devices(self, value: Value) -> list[Value]:
        """In training, the value of each device that shares the batch. All must call this."""
        shared = self._trainer is not None and self.trainer.training
        if shared:
            self.catch_up()
        return gathered(value, self.trainer.world_size if shared else 1)

    def draws(self, batch: Batch) -> list[np.random.Generator]:
        """Random numbers for each context, the same whichever device gets it.

        All devices must call this, and before anything else in `loss` draws from torch.
        """
        seed = self.from_all_devices(int(torch.randint(1 << 62, ())))[0]
        names = zip(batch.moments, batch.comments, strict=True) if batch.moments else None
        keys = (crc32(repr(name).encode()) for name in names or range(len(batch.contexts)))
        return [np.random.default_rng([seed, key]) for key in keys]

    def catch_up(self) -> None:
        """Help other devices through their passes of a sharded backbone. Strategies set this."""

    # Building, saving and loading

    def adapt(self, data: CommentData) -> None:
        """Take the vocabulary and the feature sizes from a dataset, and build the layers."""
        self.tokenizer = self.make_tokenizer(data)
        self.features = {name: f for name, f in data.features.items() if name in self.reads}
        self._build()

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
            "features": {name: list(map(asdict, found)) for name, found in self.features.items()},
            "trained_on": self.trained_on and self.trained_on.state(),
        }

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        saved = checkpoint["zoo"]
        features = {
            name: [Features(**f) for f in found] for name, found in saved["features"].items()
        }
        same = self.is_built and self.tokenizer.state() == saved["tokenizer"]
        if not (same and self.features == features):
            self.tokenizer, self.features = Tokenizer(**saved["tokenizer"]), features
            self._build()
        self.stage = next((s for s in self.stages if s.name == saved["stage"]), self.stage)
        known = saved.get("trained_on")
        self.trained_on = known and TrainingComments.of_state(known)
        self.restore(checkpoint)
        # Not from `state_dict`, where quantised layers put entries that they cannot load.
        own = [*self.named_parameters(remove_duplicate=False), *self.named_buffers()]
        unsaved = self.unsaved_weights()
        checkpoint["state_dict"].update({key: x.detach() for key, x in own if key in unsaved})

    def unreadable(self, offered: dict[Input, Features]) -> list[Input]:
        """The offered signals that this model reads, but from another extractor or none."""
        wanted = (name for name in offered if name in self.reads)
        return [name for name in wanted if offered[name] not in self.features.get(name, ())]

    # Lightning's hooks

    def on_train_start(self) -> None:
        data = self.trainer.datamodule  # type: ignore[attr-defined]
        for source in data.training_sources() if isinstance(data, CommentData) else ():
            dataset = source.contexts.store.manifest.fingerprint
            if self.trained_on is None or dataset not in self.trained_on.datasets:
                self.trained_on = TrainingComments.of_source(source, self.trained_on)

    def on_train_batch_start(self, batch: Batch, batch_idx: int) -> None:
        # Dropout depends on the position alone, so a resumed run repeats an unbroken one.
        self._seed(self.current_epoch, batch_idx, self.global_rank)

    def training_step(self, batch: Batch) -> Tensor:
        named = self.loss(batch)
        parts = named.values()
        loss = objective(parts)
        means = {f"train/{name}": p.total / max(p.terms, 1) for name, p in named.items()}
        self.log_dict(means, batch_size=1)
        self.log("train/loss", loss, batch_size=1)  # `prog_bar` would wait for the device
        counts = self.from_all_devices([0 if batch.filler else part.terms for part in parts])
        if len(counts) == 1:
            return loss
        # Devices average their gradients, so each divides by the mean number of terms.
        shares = (0 if batch.filler else len(counts)) / np.sum(counts, axis=0).clip(min=1)
        terms = (p.weight * float(share) * p.total for p, share in zip(parts, shares, strict=True))
        return sum(terms, touch_weights(self))

    def backward(self, loss: Tensor, *arguments: Any, **options: Any) -> None:
        super().backward(loss, *arguments, **options)
        for weight in self.parameters():  # Adam would skip it on one device, but not on several
            if weight.requires_grad and weight.grad is None:
                weight.grad = torch.zeros_like(weight)

    def validation_step(self, batch: Batch) -> None:
        self._seed(batch.clips[0].index)
        parts = self.loss(batch)
        self.catch_up()
        nothing = {name: Loss(part.total * 0, 0, part.weight) for name, part in parts.items()}
        self._validation.append(nothing if batch.filler else parts)

    def on_validation_epoch_end(self) -> None:
        batches, self._validation = self._validation, []
        means = {}
        for name in batches[0]:
            totals, terms, _ = zip(*(parts[name] for parts in batches), strict=True)
            own = float(torch.stack(totals).cpu().double().sum()), sum(terms)
            total, count = np.sum(gathered(own, self.trainer.world_size), axis=0)
            means[name] = float(total / max(count, 1))
        loss = sum(part.weight * means[name] for name, part in batches[0].items())
        self.log_dict({f"val/{name}": mean for name, mean in means.items()}, sync_dist=True)
        self.log("val/loss", loss, prog_bar=True, sync_dist=True)
        if not self.trainer.sanity_checking:
            self.validated(means)

    def test_step(self, batch: Batch) -> Answers:  # type: ignore[override]
        scores = self.score(batch) if batch.texts else {}
        arrays = {rule: values.float().cpu().numpy() for rule, values in scores.items()}
        suggested = self.predict_step(batch).suggested if self.generates_in_test else []
        return Answers(arrays, suggested)

    def predict_step(self, batch: Batch) -> Answers:
        self._seed(batch.clips[0].index)
        return Answers({}, self.suggest(batch.contexts))

    def on_test_batch_end(self, *_: Any, **__: Any) -> None:
        self.catch_up()  # not in the step: the evaluator's judge may use the backbone too

    on_predict_batch_end = on_test_batch_end

    def configure_callbacks(self) -> list[Callback]:
        callbacks = self.trainer.callbacks  # type: ignore[attr-defined]
        return [] if any(isinstance(c, Evaluator) for c in callbacks) else [Evaluator()]

    def configure_optimizers(self) -> OptimizerLRScheduler:
        weights = [p for p in self.parameters() if p.requires_grad]
        groups = [
            {"params": [p for p in weights if p.ndim > 1], "weight_decay": self.weight_decay},
            {"params": [p for p in weights if p.ndim <= 1], "weight_decay": 0.0},
        ]
        # A fused optimiser would undo float16's loss scale only after the gradients are clipped.
        fused = self.trainer.precision != "16-mixed"
        optimizer = torch.optim.Adam(
            groups,
            lr=self.learning_rate,
            eps=self.adam_epsilon,
            decoupled_weight_decay=self.decoupled_decay,
            fused=fused or None,
        )
        scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: self.rate(step))
        return {
            "optimizer": optimizer,
            "lr_scheduler": {"scheduler": scheduler, "interval": "step"},
        }

    def configure_gradient_clipping(
        self,
        optimizer: Optimizer,
        gradient_clip_val: float | None = None,
        gradient_clip_algorithm: str | None = None,
    ) -> None:
        """As Lightning's, which refuses a fused optimiser even in bfloat16, with no loss scale."""
        plugin = self.trainer.precision_plugin
        by_value = gradient_clip_algorithm == "value"
        if gradient_clip_val:
            clip = plugin.clip_grad_by_value if by_value else plugin.clip_grad_by_norm
            clip(optimizer, gradient_clip_val)

    def _build(self) -> None:
        self.build()
        use_fast_linear(self)
        self.is_built = True

    def _seed(self, *position: int) -> None:
        sequence = np.random.SeedSequence([global_seed(), *position])
        torch.manual_seed(int(sequence.generate_state(1)[0]))
