"""Make all devices run the same passes through a sharded backbone, whatever work each has.

A layer's weights are gathered by all devices together, but their work differs: samples end at
different steps, comments need more or fewer passes, and a chat model's answers may be cached.
So before each pass they vote on its kind, and a device that needs no such pass runs an idle one.
"""

from collections.abc import Callable
from enum import IntEnum
from typing import Any

import torch
from torch import Tensor

from zoo.nn.processes import highest


class Need(IntEnum):
    """The highest goes first, so a device in a frozen role never idles with gradients."""

    NOTHING = 0
    WITH_GRADIENTS = 1
    WITHOUT_GRADIENTS = 2


class Lockstep:
    """Stands in for a backbone's `forward`.

    Args:
        idle: Makes one short pass, by calling the backbone.
    """

    def __init__(self, forward: Callable[..., Any], idle: Callable[[], object]) -> None:
        self.forward, self.idle = forward, idle
        self._idling = False
        self._ends: list[Tensor] = []

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        trains = torch.is_grad_enabled()
        if not self._idling:
            self._wait_for(Need.WITH_GRADIENTS if trains else Need.WITHOUT_GRADIENTS)
        if trains and not options["inputs_embeds"].requires_grad:
            # Or backward would reach the first layer only on the devices that have frames.
            options["inputs_embeds"] = options["inputs_embeds"].detach().requires_grad_()
        output = self.forward(*arguments, **options)
        if trains:
            self._ends.append(output.last_hidden_state[..., :0].sum())
        return output

    def catch_up(self) -> None:
        """Idle until no device needs a pass. This must precede any other exchange between them."""
        self._wait_for(Need.NOTHING)

    def tie(self, loss: Tensor) -> Tensor:
        """The same loss, whose backward goes through every layer of every pass, latest first."""
        ends, self._ends = self._ends, []
        return sum(ends, loss)

    def _wait_for(self, need: Need) -> None:
        while (turn := highest(int(need))) != need:
            self._idling = True
            try:
                with torch.set_grad_enabled(turn == Need.WITH_GRADIENTS):
                    self.idle()
            finally:
                self._idling = False
