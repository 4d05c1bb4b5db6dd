"""LSTMs over packed rows and over prefix trees."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

from zoo.nn.ragged import Ragged, to_device
from zoo.nn.tree import Nodes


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
        states, _ = self.lstm(PackedSequence(steps, torch.from_numpy(np.bincount(rows.slots))))
        return inputs.with_values(
            states.data.index_select(0, to_device(order.argsort(), rows.device))
        )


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

        levels = []
        steps = inputs.index_select(0, to_device(order, device)).split(sizes.tolist())
        for step, parents in zip(
            steps, to_device(links, device).split(sizes.tolist()), strict=True
        ):
            before = torch.cat(self.cell(step, before.index_select(0, parents).chunk(2, dim=1)), 1)
            levels.append(before)
        states = torch.cat(levels).index_select(0, to_device(places, device))
        nodes.remember(self, states)
        return states[:, :width]
