"""DeepSpeed ZeRO: gradients and Adam's state are sharded, and in stage 3 the frozen layers too.

DeepSpeed's engine sees only the weights that train. Given the whole model, it would need all
devices to call the same modules, and would keep each layer gathered from a step's second pass on.
"""

import logging
import os
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from importlib import import_module
from importlib.util import find_spec
from typing import Any, Literal, cast

import torch
from lightning import Trainer
from torch import Tensor, nn
from torch.optim import Optimizer

from zoo.errors import UserError
from zoo.nn.processes import touch_weights
from zoo.runs.sharding.strategy import Sharded, frozen_linear

MOMENTS = ("exp_avg", "exp_avg_sq")
BUCKET_SIZE = 1 << 24  # weights; DeepSpeed's default would reserve 2 GB


class ZeRO(Sharded):
    """The strategies `deepspeed_stage_2` and `deepspeed_stage_3`.

    The Trainer's optimiser keeps the learning rate and the checkpoint's layout. The engine steps
    a second one, which has this device's share of the state.
    """

    def __init__(self, stage: Literal[2, 3] = 2, **options: Any) -> None:
        if find_spec("deepspeed") is None:
            raise UserError("DeepSpeed needs an extra: pip install 'video-comment-zoo[deepspeed]'")
        super().__init__(**options)
        self.shards_backbone = stage == 3
        self.engine: Any = None

    def setup_environment(self) -> None:
        if self.precision_plugin.precision not in ("32-true", "bf16-mixed", "bf16-true"):
            raise UserError(
                "with DeepSpeed, --trainer.precision is 32-true, bf16-mixed or bf16-true."
            )
        if self.root_device.index not in (None, self.local_rank):
            raise UserError(
                "DeepSpeed takes the first GPUs. Choose others by CUDA_VISIBLE_DEVICES."
            )
        super().setup_environment()
        os.environ["LOCAL_RANK"] = str(self.local_rank)
        os.environ.setdefault("DS_ACCELERATOR", self.root_device.type)
        self.deepspeed: Any = import_module("deepspeed")
        self.deepspeed.utils.logger.setLevel(logging.WARNING)
        self.deepspeed.ops.__compatible_ops__ = {}  # or it would look for kernels to compile
        self.deepspeed.init_distributed(self.process_group_backend)

    # The frozen layers

    def shard(self, weights: Mapping[str, Tensor]) -> nn.Module:
        layer = frozen_linear(_PartitionedLinear, weights)
        self.deepspeed.zero.Init(module=layer, dtype=layer.weight.dtype)
        return layer

    def gather(self, layer: Any) -> dict[str, Tensor]:
        with layer.gathered():
            return {key: p.detach().to("cpu", copy=True) for key, p in layer.named_parameters()}

    # The weights that train

    def configure_ddp(self) -> None:
        """The engine averages the gradients."""

    def setup_optimizers(self, trainer: Trainer) -> None:
        super().setup_optimizers(trainer)
        if trainer.gradient_clip_algorithm == "value":
            raise UserError("DeepSpeed clips by norm. Leave out --trainer.gradient_clip_algorithm.")
        weights = self._trained()
        self.engine, *_ = self.deepspeed.initialize(
            model=nn.ParameterList(weights),
            optimizer=torch.optim.Adam([dict(group) for group in self._groups()]),
            config={
                "train_micro_batch_size_per_gpu": 1,  # only for its statistics
                "gradient_clipping": trainer.gradient_clip_val or 0.0,
                "bf16": {"enabled": weights[0].dtype == torch.bfloat16},
                "zero_optimization": {"stage": 2, "reduce_bucket_size": BUCKET_SIZE},
            },
        )
        self.engine.set_gradient_accumulation_boundary(False)
        # The engine finds the state once, after stepping the first group, so all must have it then.
        adam = self.engine.basic_optimizer
        for share in (group["params"][0] for group in adam.param_groups):
            moments = {name: torch.zeros_like(share) for name in MOMENTS}
            adam.state[share] = {"step": share.new_zeros(()), **moments}

    def backward(self, closure_loss: Tensor, *_: Any, **__: Any) -> Tensor:
        self.engine.backward(self.precision_plugin.pre_backward(closure_loss, self.comment_model))
        return self.precision_plugin.post_backward(closure_loss, self.comment_model)

    def optimizer_step(
        self, optimizer: Optimizer, closure: Callable[[], Any], *arguments: Any, **options: Any
    ) -> Any:
        rates = [group["lr"] for group in self._groups()]
        # The engine leaves no gradients, so the Trainer's optimiser changes nothing.
        return super().optimizer_step(
            optimizer, lambda: self._step(closure, rates), *arguments, **options
        )

    def _step(self, closure: Callable[[], Any], rates: list[float]) -> Any:
        self.engine.set_gradient_accumulation_boundary(True)
        loss = closure()
        for group, rate in zip(self.engine.basic_optimizer.param_groups, rates, strict=True):
            group["lr"] = rate
        self.engine.step()
        self.engine.set_gradient_accumulation_boundary(False)
        return loss

    def _groups(self) -> list[dict[str, Any]]:
        return [group for group in self.optimizers[0].param_groups if group["params"]]

    def _trained(self) -> list[nn.Parameter]:
        return [weight for group in self._groups() for weight in group["params"]]

    # Checkpoints, in the form of plain Adam's

    def optimizer_state(self, optimizer: Optimizer) -> dict[str, Any]:
        saved: dict[str, Any] = super().optimizer_state(optimizer)
        step = next(iter(self.engine.basic_optimizer.state.values()))["step"].cpu()
        if step > 0:
            whole = self.deepspeed.utils.safe_get_full_optimizer_state
            for number, weight in enumerate(self._trained()):
                moments = {name: whole(weight, name).cpu() for name in MOMENTS}
                saved["state"][number] = {"step": step.clone(), **moments}
        return saved

    def load_optimizer_state_dict(self, checkpoint: Mapping[str, Any]) -> None:
        [saved] = checkpoint["optimizer_states"]
        self.optimizers[0].load_state_dict(saved | {"state": {}})
        if not saved["state"]:
            return
        # The engine gives access to the state after a step, so take one that moves nothing.
        rates = [0.0] * len(self._groups())
        self._step(lambda: self.engine.backward(touch_weights(self.comment_model)), rates)
        for share in self.engine.basic_optimizer.state.values():
            share["step"].fill_(max(float(state["step"]) for state in saved["state"].values()))
        weights = self._trained()
        for number, state in saved["state"].items():
            for name in MOMENTS:
                self.deepspeed.utils.safe_set_full_optimizer_state(
                    weights[number], state[name], name
                )

    def teardown(self) -> None:
        if self.engine is not None:
            self.engine.destroy()
            self.engine = None
            for weight in self._trained():  # views of the engine's buffer, with its attributes
                weight.data = weight.data.clone()
                vars(weight).clear()
        super().teardown()


class _PartitionedLinear(nn.Linear):
    def gathered(self) -> AbstractContextManager[None]:
        zero = import_module("deepspeed").zero
        return cast(AbstractContextManager[None], zero.GatheredParameters(self.parameters()))

    def forward(self, input: Tensor) -> Tensor:
        return cast(Tensor, _GatherTwice.apply(input, self))


class _GatherTwice(torch.autograd.Function):
    """A frozen layer's product. Autograd's own would keep the gathered weights for backward."""

    @staticmethod
    def forward(ctx: Any, inputs: Tensor, layer: _PartitionedLinear) -> Tensor:
        ctx.layer = layer
        with layer.gathered():
            return nn.functional.linear(inputs, layer.weight, layer.bias)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        with ctx.layer.gathered():
            return gradients[0] @ ctx.layer.weight.to(gradients[0].dtype), None
