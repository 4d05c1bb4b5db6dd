"""Token log-probabilities, without holding a whole batch of vocabulary-sized logits."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from zoo.nn.linear import padded_rows
from zoo.nn.ragged import Indices, budget, to_device

MAX_LOGITS = 1 << 22
MIN_ROWS = 128  # fewer would leave the matrix product waiting for memory
Head = Callable[[Tensor], Tensor]


def token_log_probs(
    states: Tensor, head: Head, vocabulary: int, sources: Indices, targets: Indices
) -> Tensor:
    """(T,) log p(targets[i]) under the distribution that `head` gives `states[sources[i]]`."""

    def pick(chunk: Tensor, rows: Indices, tokens: Indices) -> Tensor:
        log_probs = head(chunk).log_softmax(dim=1, dtype=torch.float32)
        cells = to_device(rows * log_probs.shape[1] + tokens, chunk.device)
        return log_probs.view(-1).index_select(0, cells)

    size = padded_rows(max(MIN_ROWS, budget(MAX_LOGITS, states.device) // vocabulary))
    if len(states) <= size:
        return pick(states, sources, targets)
    parts = []
    for number, chunk in enumerate(states.split(size)):
        inside = sources // size == number
        where = chunk, sources[inside] % size, targets[inside]
        if torch.is_grad_enabled():  # the backward pass computes the logits again
            parts.append(checkpoint(pick, *where, use_reentrant=False))
        else:
            parts.append(pick(*where))
    order = np.argsort(np.argsort(sources // size, kind="stable"))
    return torch.cat(parts).index_select(0, to_device(order, states.device))
