"""LSTMs over packed rows and over prefix trees."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

from zoo.nn.linear import fast_linear, weight_gradient
from zoo.nn.ragged import Ragged, to_device
from zoo.nn.tree import Nodes


class _OneGradient(torch.autograd.Function):
    """Passes on the gates of all steps, and gives the recurrent weights one gradient for them all.

    Adding up one for each step would take longer than the steps themselves.
    """

    @staticmethod
    def forward(ctx: Any, gates: Tensor, weight: Tensor, read: list[Tensor]) -> Tensor:
        ctx.read = read  # filled as the steps are taken
        return gates.view_as(gates)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, Tensor, None]:
        return gradients[0], weight_gradient(gradients[0], torch.cat(ctx.read)), None


def _unroll(
    inputs: Tensor, weights: Sequence[Tensor], before: Tensor, parents: Sequence[Tensor]
) -> Tensor:
    """(N, I) -> (N, 2 D): an LSTM's state and cell after each input, level by level.

    Args:
        weights: For the input and the state, then their biases, as PyTorch orders them.
        before: (P, 2 D) what the first level continues from.
        parents: For each level, the row of the level above that each of its rows continues.
    """
    to_input, to_state, input_bias, state_bias = weights
    read: list[Tensor] = []
    gates = fast_linear(inputs, to_input, input_bias + state_bias)
    if torch.is_grad_enabled():
        gates = _OneGradient.apply(gates, to_state, read)
    to_state = to_state.detach().to(gates.dtype)
    levels = []
    for from_input, rows in zip(gates.split(list(map(len, parents))), parents, strict=True):
        state, cell = before.index_select(0, rows).chunk(2, dim=1)
        read.append(state.detach())
        total = (from_input + fast_linear(state, to_state)).float()
        admit, keep, _, show = total.sigmoid().chunk(4, dim=1)
        cell = torch.addcmul(keep * cell, admit, total.chunk(4, dim=1)[2].tanh())
        before = torch.cat([show * cell.tanh(), cell], dim=1).to(to_input.dtype)
        levels.append(before)
    return torch.cat(levels)


class Lstm(nn.Module):
    """Reads each context's rows in order."""

    def __init__(self, inputs: int, width: int, layers: int = 1) -> None:
        super().__init__()
        self.lstm = nn.LSTM(inputs, width, layers)

    @torch.no_grad()
    def start_as_sum(self) -> None:
        """Initialise each layer to hold a slowly fading sum of its inputs, of its own width.

        See `Stack.start_as_identity` for why.
        """
        for layer in range(self.lstm.num_layers):
            inputs, states, bias = (
                self.lstm.get_parameter(f"{name}_l{layer}").chunk(4)
                for name in ("weight_ih", "weight_hh", "bias_ih")
            )
            nn.init.eye_(inputs[2])
            states[2].zero_()
            for gate, value in zip(bias, (-1.0, 3.0, 0.0, 2.0), strict=True):  # in, keep, new, out
                gate.fill_(value)

    def forward(self, inputs: Ragged) -> Ragged:
        """The state after each row. `Ragged.last` gives the final ones."""
        rows = inputs.rows
        if not len(rows.owners):
            return inputs.with_values(inputs.values.new_zeros(0, self.lstm.hidden_size))
        # PyTorch's packed order: step by step, and within a step the longest sequence first.
        order = np.lexsort((rows.owners, -rows.counts[rows.owners], rows.slots))
        steps = inputs.values.index_select(0, to_device(order, rows.device))
        sizes, width = np.bincount(rows.slots), self.lstm.hidden_size
        if steps.is_cpu:  # where PyTorch's backward pass is quadratic in the length
            parents = [torch.arange(size) for size in sizes]
            zeros = steps.new_zeros(sizes[0], 2 * width)
            for weights in self.lstm.all_weights:
                steps = _unroll(steps, weights, zeros, parents)[:, :width]
        else:
            steps = self.lstm(PackedSequence(steps, torch.from_numpy(sizes)))[0].data
        return inputs.with_values(steps.index_select(0, to_device(order.argsort(), rows.device)))


class TreeLstm(nn.Module):
    """An LSTM decoder that takes one step for each node, from its parent's state."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.cell = nn.LSTMCell(inputs, width)

    def forward(self, inputs: Tensor, nodes: Nodes, initial: Tensor | None = None) -> Tensor:
        """(N, I) -> (N, D). `initial` is (B, 2 D): each context's state and cell. Default: 0."""
        device, width = inputs.device, self.cell.hidden_size
        order = nodes.depths.argsort(kind="stable")
        sizes = np.unique(nodes.depths, return_counts=True)[1]
        starts = sizes.cumsum() - sizes
        places = order.argsort()

        # The first level continues from the cache or from `initial`; each other from the one above.
        before = nodes.past(self)
        above = (nodes.rows.owners if before is None else nodes.parents)[order[: sizes[0]]]
        if before is None:
            before = (
                inputs.new_zeros(nodes.rows.contexts, 2 * width) if initial is None else initial
            )
        later = places[nodes.parents[order[sizes[0] :]] - nodes.first]
        links = np.concatenate([above, later - np.repeat(starts[:-1], sizes[1:])])

        steps = inputs.index_select(0, to_device(order, device))
        parents = to_device(links, device).split(sizes.tolist())
        states = _unroll(steps, list(self.cell.parameters()), before, parents)
        states = states.index_select(0, to_device(places, device))
        nodes.remember(self, states)
        return states[:, :width]
