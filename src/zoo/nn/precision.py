"""When bfloat16 pays, and how to get its whole gain."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from zoo.nn.linear import HAS_AVX512


def has_bfloat16(device: torch.device) -> bool:
    """Whether the device has bfloat16 instructions. Others emulate them, slowly."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    return device.type == "cpu" and HAS_AVX512 and bool(torch.cpu._is_avx512_bf16_supported())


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
