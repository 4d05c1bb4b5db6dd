"""Linear layers that reach a CPU's full speed on any number of rows.

PyTorch multiplies float32 matrices with MKL, which runs at half speed on AMD's AVX-512 cores.
oneDNN does not, and it serves bfloat16 anyway. But it compiles a kernel for each new shape, which
takes longer than most products here, so the rows are padded to one of a few counts.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import linear, pad

HAS_AVX512 = torch.backends.mkldnn.is_available() and (
    torch.backends.cpu.get_cpu_capability() == "AVX512"
)
MIN_WEIGHTS = 1 << 16  # smaller layers, such as LoRA's, gain less than padding costs
SIZES_PER_DOUBLING = 8


def padded_rows(rows: int) -> int:
    step = max(1, (1 << rows.bit_length()) // (2 * SIZES_PER_DOUBLING))
    return -(-rows // step) * step


def _uses_onednn(rows: Tensor) -> bool:
    return HAS_AVX512 and rows.is_cpu and rows.numel() > 0


def _padded(rows: Tensor) -> Tensor:
    """Also contiguous: on other strides, oneDNN is a hundred times slower."""
    extra = padded_rows(len(rows)) - len(rows)
    return (pad(rows, (0, 0, 0, extra)) if extra else rows).contiguous()


def _product(rows: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    output: Tensor = torch.ops.mkldnn._linear_pointwise(rows, weight, bias, "none", [], "")
    return output


class _Product(torch.autograd.Function):
    """`linear` by oneDNN's operator, which has no gradient of its own."""

    @staticmethod
    def forward(ctx: Any, rows: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(rows if weight.requires_grad else None, weight)
        return _product(rows, weight, bias)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        gradient, (rows, weight) = gradients[0].contiguous(), ctx.saved_tensors
        to_rows, to_weight, to_bias = ctx.needs_input_grad
        return (
            _product(gradient, weight.T) if to_rows else None,
            _product(gradient.T, rows.T) if to_weight else None,
            gradient.sum(dim=0) if to_bias else None,
        )


def fast_linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """The same as `torch.nn.functional.linear`."""
    dtype = torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else weight.dtype
    if not _uses_onednn(inputs) or (dtype == torch.float32 and weight.numel() < MIN_WEIGHTS):
        return linear(inputs, weight, bias)
    rows = inputs.reshape(-1, inputs.shape[-1]).to(dtype)
    # In other precisions PyTorch uses oneDNN by itself, and keeps the weights that it has cast.
    output: Tensor = (_Product.apply if dtype == torch.float32 else linear)(
        _padded(rows), weight, bias
    )
    return (output[: len(rows)] if len(output) > len(rows) else output).view(*inputs.shape[:-1], -1)


def weight_gradient(gradient: Tensor, rows: Tensor) -> Tensor:
    """(O, I) of a linear layer's weights, from (N, I) inputs and the (N, O) outputs' gradient."""
    rows = rows.to(gradient.dtype)
    if not _uses_onednn(rows):
        return gradient.T @ rows
    return _product(_padded(gradient).T, _padded(rows).T)


class Linear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        return fast_linear(input, self.weight, self.bias)


def use_fast_linear(network: nn.Module) -> None:
    """Turn each plain linear layer into a `Linear`, in place. Weights and their keys stay."""
    for layer in network.modules():
        if type(layer) is nn.Linear:
            layer.__class__ = Linear
