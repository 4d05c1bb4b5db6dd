"""Run a `transformers` causal LM on packed prompts and prefix trees.

The LM sees one long row of real tokens. Only its attention is replaced, through the
library's own interface, by one that knows which tokens belong together.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AttentionInterface

from zoo.nn.attention import attend, head_grid
from zoo.nn.ragged import Ragged, Rows, to_device
from zoo.nn.tree import Nodes

ATTENTION = "zoo-packed"


@dataclass
class Prompts:
    """Encoded prompts: for each attention layer, (B, G, S, E) keys and values."""

    rows: Rows
    layers: dict[nn.Module, tuple[Tensor, Tensor]] = field(default_factory=dict)

    def attend(self, layer: nn.Module, q: Tensor, k: Tensor, v: Tensor, **options: Any) -> Tensor:
        keys, values = self.layers[layer] = head_grid(self.rows, k), head_grid(self.rows, v)
        return attend(q, self.rows, keys, values, mask=None, **options)


@dataclass
class _Continuation:
    """Comment tokens, which see their context's prompt and their own prefix."""

    prompts: Prompts
    nodes: Nodes

    @cached_property
    def mask(self) -> Tensor:
        prompt = self.prompts.rows.visible.expand(-1, -1, self.nodes.rows.width, -1)
        return torch.cat([prompt, self.nodes.ancestry], dim=3)

    def attend(self, layer: nn.Module, q: Tensor, k: Tensor, v: Tensor, **options: Any) -> Tensor:
        keys, values = (
            torch.cat([prompt, head_grid(self.nodes.all_rows, self.nodes.remember(key, new))], 2)
            for prompt, key, new in zip(
                self.prompts.layers[layer], [(layer, "k"), (layer, "v")], (k, v), strict=True
            )
        )
        return attend(q, self.nodes.rows, keys, values, self.mask, **options)


def _packed_attention(
    module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    *,
    packing: Prompts | _Continuation,
    dropout: float = 0.0,
    scaling: float | None = None,
    **_: Any,
) -> tuple[Tensor, None]:
    """(1, H, N, E) each -> (1, N, H, E)."""
    q, k, v = (tensor[0].transpose(0, 1) for tensor in (query, key, value))
    return packing.attend(module, q, k, v, dropout=dropout, scale=scaling)[None], None


AttentionInterface.register(ATTENTION, _packed_attention)


def _run(body: nn.Module, inputs: Tensor, positions: Tensor, packing: object) -> Tensor:
    output = body(
        inputs_embeds=inputs[None], position_ids=positions[None], use_cache=False, packing=packing
    )
    states: Tensor = output.last_hidden_state[0]
    return states


def encode_prompts(body: nn.Module, embedded: Ragged) -> Prompts:
    """Read each context's prompt once. None may be empty."""
    prompts = Prompts(embedded.rows)
    _run(body, embedded.values, embedded.rows.positions, prompts)
    return prompts


def continue_prompts(body: nn.Module, prompts: Prompts, nodes: Nodes, embedded: Tensor) -> Tensor:
    """(N, D) the LM's last states at the nodes, whose positions go on from their prompt's."""
    positions = prompts.rows.counts[nodes.rows.owners] + nodes.depths
    return _run(
        body, embedded, to_device(positions, embedded.device), _Continuation(prompts, nodes)
    )
