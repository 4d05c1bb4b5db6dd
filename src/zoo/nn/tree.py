"""Comments as a prefix tree, so that each distinct prefix of a context is computed once.

Scoring builds the whole tree at once. Decoding grows it by one level a step, and the
earlier levels are its cache.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from zoo.nn.ragged import Indices, Rows, to_device

ROOT = -1


class Nodes:
    """The N newest nodes of a tree. A node is a token after a given prefix in a given context.

    Nodes are numbered in order of creation, earlier levels included. A parent comes before
    its children.

    Attributes:
        tokens: (N,) on the device, as are `positions`, which count from 0 at a root.
        parents: (N,) node numbers, or ROOT.
        rows: The contexts of these nodes; `all_rows` adds those of the earlier ones.
    """

    def __init__(
        self,
        tokens: Indices,
        parents: Indices,
        depths: Indices,
        rows: Rows,
        earlier: "Nodes | None" = None,
    ) -> None:
        self.tokens = to_device(tokens, rows.device)
        self.positions = to_device(depths, rows.device)
        self.parents, self.depths, self.rows = parents, depths, rows
        self.first: int = earlier.first + len(earlier) if earlier else 0
        self._past: dict[Hashable, Tensor] = earlier._present if earlier else {}
        self._present: dict[Hashable, Tensor] = {}
        if earlier:
            owners = np.concatenate([earlier.all_rows.owners, rows.owners])
            self.all_rows: Rows = Rows(owners, rows.contexts, rows.device)
            self._all_parents: Indices = np.concatenate([earlier._all_parents, parents])
        else:
            self.all_rows, self._all_parents = rows, parents

    def __len__(self) -> int:
        return len(self.parents)

    @classmethod
    def roots(cls, token: int, contexts: int, device: torch.device) -> "Nodes":
        zeros = np.zeros(contexts, dtype=np.int64)
        return cls(zeros + token, zeros + ROOT, zeros, Rows.one_each(contexts, device))

    def grow(self, among: Indices, tokens: Indices) -> "Nodes":
        """The next level: `tokens[i]` follows the `among[i]`-th of these nodes."""
        rows = Rows(self.rows.owners[among], self.rows.contexts, self.rows.device)
        return Nodes(tokens, self.first + among, self.depths[among] + 1, rows, earlier=self)

    def past(self, key: Hashable) -> Tensor | None:
        """What `remember` returned for the level before, if there was one."""
        return self._past.get(key)

    def remember(self, key: Hashable, values: Tensor) -> Tensor:
        """Cache one row for each of these nodes, and return the rows of all nodes so far."""
        past = self.past(key)
        self._present[key] = values if past is None else torch.cat([past, values])
        return self._present[key]

    @cached_property
    def ancestry(self) -> Tensor:
        """(B, 1, Q, K) attention mask: each of these nodes sees itself and its ancestors."""
        rows, keys = self.rows, self.all_rows
        mask = np.zeros((rows.contexts, rows.width, keys.width), dtype=bool)
        mask[np.arange(rows.width) >= rows.counts[:, None], 0] = True  # keeps unused cells finite
        owners, slots = rows.owners, rows.slots
        seen = self.first + np.arange(len(self))
        while len(seen):
            mask[owners, slots, keys.slots[seen]] = True
            seen = self._all_parents[seen]
            above = seen != ROOT
            owners, slots, seen = owners[above], slots[above], seen[above]
        return to_device(mask[:, None], rows.device)


@dataclass(frozen=True)
class Tree:
    """Comments over their prefixes. Token i of all comments is predicted at node `sources[i]`.

    Attributes:
        sources: (T,) as are `targets`, the tokens, and `comments`, the comment of each.
    """

    nodes: Nodes
    sources: Indices
    targets: Indices
    comments: Indices

    @classmethod
    def of(
        cls,
        sequences: Sequence[Sequence[int]],
        owners: Sequence[int],
        start: int,
        contexts: int,
        device: torch.device,
    ) -> "Tree":
        """Merge the common prefixes of each context's comments.

        Args:
            sequences: The tokens to predict for each comment.
            owners: The context of each comment.
            start: The token at each context's root.
        """
        numbers: dict[tuple[int, int, int, int], int] = {}
        sources, targets = [], []
        for sequence, owner in zip(sequences, owners, strict=True):
            node, token = ROOT, start
            for depth, target in enumerate(sequence):
                node = numbers.setdefault((token, node, depth, owner), len(numbers))
                sources.append(node)
                targets.append(token := target)
        tokens, parents, depths, node_owners = np.array(list(numbers), dtype=np.int64).T.copy()
        nodes = Nodes(tokens, parents, depths, Rows(node_owners, contexts, device))
        comments = np.repeat(np.arange(len(sequences)), list(map(len, sequences)))
        return cls(nodes, np.array(sources), np.array(targets), comments)
