"""What FSDP2 and ZeRO share: a backbone's frozen layers are sharded while a Trainer runs.

Trained weights stay whole. So checkpoints are the same under every strategy, and between
stages the model is an ordinary one.
"""

import warnings
from collections.abc import Callable, Mapping
from typing import Any, TypeVar, cast

import torch
from lightning import Trainer
from lightning.pytorch.strategies import DDPStrategy
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from zoo.model import Backbone, CommentModel
from zoo.nn.processes import touch_weights
from zoo.runs.sharding.lockstep import Lockstep

Linear = TypeVar("Linear", bound=nn.Linear)


def frozen_linear(kind: type[Linear], weights: Mapping[str, Tensor]) -> Linear:
    """A layer that holds these tensors, without copying them."""
    outputs, inputs = weights["weight"].shape
    layer = kind(inputs, outputs, bias="bias" in weights, device="meta")
    layer.load_state_dict(weights, assign=True)
    return layer.requires_grad_(False)


class Sharded(DDPStrategy):
    """A subclass says how a frozen layer is sharded and gathered."""

    shards_backbone = True

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._layers: dict[str, nn.Module] = {}  # by their name in the model
        self._classes: dict[str, Any] = {}  # that they had before
        self._backbone: Backbone | None = None
        self._lockstep: Lockstep | None = None
        self._failed = False

    def shard(self, weights: Mapping[str, Tensor]) -> nn.Module:
        """A linear layer that keeps this device's part of the weights."""
        raise NotImplementedError

    def gather(self, layer: Any) -> dict[str, Tensor]:
        """A sharded layer's whole weights, on the CPU. All devices must call this."""
        raise NotImplementedError

    def around_pass(self, forward: Callable[..., Any]) -> Callable[..., Any]:
        """The backbone's `forward`, with whatever the sharded layers need before and after."""
        return forward

    @property
    def comment_model(self) -> CommentModel:
        return cast(CommentModel, self.lightning_module)

    def setup(self, trainer: Trainer) -> None:
        for loop in (trainer.validate_loop, trainer.test_loop, trainer.predict_loop):
            loop.inference_mode = False  # gathering writes into the weights
        super().setup(trainer)

    def model_to_device(self) -> None:
        """Shards one layer at a time, so that no device ever holds the whole backbone."""
        if self.shards_backbone:
            backbone = self.comment_model.frozen_backbone()
            if backbone and backbone.layers:
                self._shard_backbone(backbone)
            elif self.is_global_zero:
                message = "there are no frozen layers to shard, so each device holds all weights."
                warnings.warn(message, stacklevel=1)
        super().model_to_device()

    def _shard_backbone(self, backbone: Backbone) -> None:
        model = self.comment_model
        for name in backbone.layers:
            layer = model.get_submodule(name)
            self._layers[name], self._classes[name] = self.shard(layer.state_dict()), type(layer)
            model.set_submodule(name, self._layers[name])
        keys = [f"{name}.{key}" for name in self._layers for key in ("weight", "bias")]
        DistributedDataParallel._set_params_and_buffers_to_ignore_for_model(model, keys)
        self._backbone = backbone
        self._lockstep = Lockstep(self.around_pass(backbone.body.forward), backbone.idle)
        backbone.body.forward, model.catch_up = self._lockstep, self._lockstep.catch_up  # type: ignore[method-assign]

    def training_step(self, *arguments: Any, **options: Any) -> Tensor:
        # Backward runs what came first last. So gradients are complete, and are exchanged, in one
        # order on all devices and after the last gather, even if an input is absent on some.
        first = touch_weights(self.comment_model)
        loss = first + cast(Tensor, super().training_step(*arguments, **options))
        return self._lockstep.tie(loss) if self._lockstep else loss

    def lightning_module_state_dict(self) -> dict[str, Any]:
        state, unsaved = super().lightning_module_state_dict(), self.comment_model.unsaved_weights()
        for name, layer in self._layers.items():
            if f"{name}.weight" not in unsaved:
                state.update({f"{name}.{key}": x for key, x in self.gather(layer).items()})
        return state

    def on_exception(self, exception: BaseException) -> None:
        self._failed = True  # the other devices may be gone, so nothing can be gathered
        super().on_exception(exception)

    @torch.no_grad()
    def teardown(self) -> None:
        model = self.comment_model
        if self._backbone:
            del self._backbone.body.forward, model.catch_up
            self._backbone = self._lockstep = None
        if self._layers and self._failed:
            return
        while self._layers:
            name, layer = self._layers.popitem()
            model.set_submodule(name, frozen_linear(self._classes[name], self.gather(layer)))
        super().teardown()
