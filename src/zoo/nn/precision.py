"""When bfloat16 pays, and how to get its whole gain."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import nn

from zoo.nn.linear import HAS_AVX512

LARGE = 10_000_000  # weights in linear layers. With fewer, casting costs what it saves.


def has_bfloat16(device: torch.device) -> bool:
    """Whether the device has bfloat16 instructions. Others emulate them, slowly."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    return device.type == "cpu" and HAS_AVX512 and bool(torch.cpu._is_avx512_bf16_supported())


def fastest_precision(network: nn.Module, device: torch.device) -> str:
    """In Lightning's terms. Trained weights, losses and scores are float32 in both."""
    weights = sum(
        x.in_features * x.out_features for x in network.modules() if isinstance(x, nn.Linear)
    )
    return "bf16-mixed" if weights >= LARGE and has_bfloat16(device) else "32-true"


@contextmanager
def casting_once(device: torch.device) -> Iterator[None]:
    """Without gradients, let mixed precision keep the weights that it has cast.

    Under Lightning it would cast them again for each decoding step and each chunk of logits.
    """
    if torch.is_grad_enabled() or not torch.is_autocast_enabled(device.type):
        yield
        return
    keeping = torch.autocast(device.type, torch.get_autocast_dtype(device.type), cache_enabled=True)
    try:
        with torch.inference_mode(False), torch.no_grad(), keeping:
            yield
    finally:
        torch.clear_autocast_cache()  # training must not find casts that have no gradient
