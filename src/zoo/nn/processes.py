"""Exchange small values between a job's processes, on the host, so that no device is waited for."""

from functools import cache
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch import distributed as dist

Value = TypeVar("Value")


def gathered(value: Value, processes: int) -> list[Value]:
    """Each process's value, in the order of their ranks. All of them must call this."""
    values = [value] * processes
    if processes > 1:
        dist.all_gather_object(values, value, _host_group())
    return values


def highest(number: int) -> int:
    """The maximum over all processes."""
    found = torch.tensor(number)
    dist.all_reduce(found, dist.ReduceOp.MAX, _host_group())
    return int(found)


def touch_weights(model: nn.Module) -> Tensor:
    """Zero. Added to a loss, it gives each trained weight a gradient, as devices expect."""
    return 0 * torch.stack([p.sum() for p in model.parameters() if p.requires_grad]).sum()


def _host_group() -> Any:
    return None if dist.get_backend() == "gloo" else _gloo_beside(dist.group.WORLD)


@cache
def _gloo_beside(world: object) -> Any:
    return dist.new_group(backend="gloo")
