"""PyTorch's FSDP2 for the frozen layers, and DDP for the weights that train."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

from torch import Tensor, nn
from torch import distributed as dist
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor

from zoo.runs.sharding.strategy import Sharded, frozen_linear


class FSDP2(Sharded):
    """The strategy `fsdp2`. It takes the options of Lightning's `DDPStrategy`."""

    def setup_environment(self) -> None:
        super().setup_environment()
        assert dist.group.WORLD is not None
        self._mesh = DeviceMesh.from_group(dist.group.WORLD, self.root_device.type)

    def shard(self, weights: Mapping[str, Tensor]) -> nn.Module:
        layer = frozen_linear(nn.Linear, weights)
        fully_shard(layer, mesh=self._mesh, reshard_after_forward=True)
        layer.register_forward_pre_hook(_gather_for_recomputation)
        return layer

    def gather(self, layer: Any) -> dict[str, Tensor]:
        layer.unshard()
        whole = {key: p.detach().to("cpu", copy=True) for key, p in layer.named_parameters()}
        layer.reshard()
        return whole

    def around_pass(self, forward: Callable[..., Any]) -> Callable[..., Any]:
        root = _Root(self._layers.values())
        fully_shard(root, mesh=self._mesh)
        return lambda *arguments, **options: root(partial(forward, *arguments, **options))


class _Root(nn.Module):
    """Lets the layers share streams and prefetch. The backbone's own modules get no hooks."""

    def __init__(self, layers: Iterable[nn.Module]) -> None:
        super().__init__()
        self.layers = nn.ModuleList(layers)

    def forward(self, run: Callable[[], Any]) -> Any:
        return run()


def _gather_for_recomputation(layer: Any, _: Any) -> None:
    """Gradient checkpointing over several passes: older FSDP2 gathers only for the first."""
    if isinstance(layer.weight, DTensor):
        layer.unshard()
