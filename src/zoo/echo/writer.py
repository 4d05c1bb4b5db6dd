"""An LSTM that writes a comment, and at each step may point at a token of the context instead."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from zoo.data.batch import SIGNALS, Batch, Context
from zoo.echo.reading import shown
from zoo.echo.senses import Senses
from zoo.model import Loss
from zoo.nn.decoding import Decoding, decode
from zoo.nn.likelihood import token_log_probs
from zoo.nn.ragged import Ragged, Rows, to_device
from zoo.nn.recurrent import TreeLstm
from zoo.nn.tokenizer import Tokenizer
from zoo.nn.tree import Nodes, Tree
from zoo.nn.words import Words
from zoo.signals import KnownFeatures

MAX_CONTEXT_TOKENS = 128
RUN = 3  # the pointer knows whether up to so many tokens have just been copied
KEY_WIDTH = 32
NEVER = -1e4  # a log-probability


class Memory(NamedTuple):
    """B contexts, each with up to S tokens to point at.

    Attributes:
        summary: (B, D).
        keys: (B, S, KEY_WIDTH).
        tokens: (B, S, 1 + RUN) each token, then those before it, latest first.
        real: (B, S).
    """

    summary: Tensor
    keys: Tensor
    tokens: Tensor
    real: Tensor


class Writer(nn.Module):
    """A pointer-sentinel mixture (Merity et al. 2016) whose pointer follows the runs it copies."""

    def __init__(
        self,
        tokenizer: Tokenizer,
        features: KnownFeatures,
        width: int,
        dropout: float,
        max_tokens: int,
    ) -> None:
        super().__init__()
        self.tokenizer, self.max_tokens = tokenizer, max_tokens
        self.words = Words(len(tokenizer), width, tied=True)
        self.senses = Senses(features, width)
        self.trust = nn.Parameter(torch.zeros(len(SIGNALS)))  # useless features stay shut out
        self.read = nn.Linear(width, width)
        self.lstm = TreeLstm(width, width)
        self.merge = nn.Linear(2 * width, width)
        self.head = self.words.output_layer()
        self.key, self.query = nn.Linear(2 * width, KEY_WIDTH), nn.Linear(width, KEY_WIDTH)
        self.sentinel = nn.Linear(width, 1)
        nn.init.constant_(self.sentinel.bias, 5.0)
        self.run_bonus = nn.Parameter(torch.full((RUN,), 1.5))
        self.dropout = nn.Dropout(dropout)

    def sources(self, context: Context) -> list[list[int]]:
        """Each token that can be copied, followed by the RUN before it in its text."""
        texts = [text for _, text in shown(context)][:MAX_CONTEXT_TOKENS]
        found = []
        for ids in self.tokenizer.encode_comments(texts, self.max_tokens):
            backwards = [*reversed(ids), *[self.tokenizer.start] * RUN]
            found += [backwards[at : at + 1 + RUN] for at in reversed(range(len(ids)))]
        return found[:MAX_CONTEXT_TOKENS]

    def encode(self, contexts: Sequence[Context]) -> Memory:
        device = self.trust.device
        sources = [self.sources(context) for context in contexts]
        flat = np.array([row for own in sources for row in own], dtype=np.int64)
        rows = Rows.of_sizes(list(map(len, sources)), device)
        tokens = to_device(flat.reshape(-1, 1 + RUN), device)
        words = self.words(tokens[:, :2])
        sensed = (self.senses(contexts) * self.trust[:, None]).sum(dim=1)
        summary = self.read(Ragged(words[:, 0], rows).mean()) + sensed
        real = to_device(np.arange(rows.width) < rows.counts[:, None], device)
        keys = rows.grid(self.key(words.flatten(1)))
        return Memory(self.dropout(summary), keys, rows.grid(tokens), real)

    def forward(self, memory: Memory, nodes: Nodes) -> tuple[Tensor, Tensor]:
        """(N, D) states, and (N, 1 + S) log-shares of the vocabulary and of each context token."""
        rows, summary = nodes.rows, nodes.rows.spread(memory.summary)
        states = self.lstm(self.dropout(self.words(nodes.tokens)) + summary, nodes)
        states = self.dropout(states)
        pointed = (
            rows.ungrid(rows.grid(self.query(states)) @ memory.keys.mT).float() / KEY_WIDTH**0.5
        )
        before, running = rows.spread(memory.tokens[:, :, 1:]), rows.spread(memory.real)
        pointed = pointed.masked_fill(~running, NEVER)
        for back, (bonus, written) in enumerate(
            zip(self.run_bonus, self.written(nodes), strict=True)
        ):
            running = running & (before[:, :, back] == written[:, None])
            pointed = pointed + bonus * running
        shares = torch.cat([self.sentinel(states).float(), pointed], dim=1).log_softmax(dim=1)
        return self.merge(torch.cat([states, summary], dim=1)), shares

    def written(self, nodes: Nodes) -> list[Tensor]:
        """RUN × (N,) each node's token, its parent's, and so on. A root is its own parent."""
        own = nodes.first + np.arange(len(nodes))
        above = to_device(np.where(nodes.depths > 0, nodes.parents, own), nodes.tokens.device)
        written = [nodes.tokens]
        for back in range(1, RUN):
            written.append(nodes.remember((self, back), written[-1])[above])
        return written

    def log_probs(self, contexts: Sequence[Context], tree: Tree) -> Tensor:
        """(T,) of the tree's tokens: `next_log_probs`, without mixing the whole vocabulary."""
        memory, device = self.encode(contexts), self.trust.device
        states, shares = self(memory, tree.nodes)
        spelt = token_log_probs(states, self.head, len(self.tokenizer), tree.sources, tree.targets)
        shares = shares.index_select(0, to_device(tree.sources, device))
        offered = memory.tokens[to_device(tree.nodes.rows.owners[tree.sources], device), :, 0]
        copied = torch.where(offered == to_device(tree.targets[:, None], device), 0.0, NEVER)
        return torch.logsumexp(shares + torch.cat([spelt[:, None], copied], dim=1), dim=1)

    def tree(self, batch: Batch) -> Tree:
        sequences = self.tokenizer.encode_comments(batch.texts, self.max_tokens)
        start, device = self.tokenizer.start, self.trust.device
        return Tree.of(sequences, batch.owners.tolist(), start, len(batch.contexts), device)

    def loss(self, batch: Batch) -> Loss:
        tree = self.tree(batch)
        return Loss(-self.log_probs(batch.contexts, tree).sum(), len(tree.targets))

    def fluency(self, batch: Batch) -> NDArray[np.float64]:
        """(C,) the mean log-probability of each comment's tokens."""
        tree = self.tree(batch)
        log_probs = self.log_probs(batch.contexts, tree).cpu().numpy()
        return np.bincount(tree.comments, log_probs) / np.bincount(tree.comments)

    def next_log_probs(self, memory: Memory, nodes: Nodes) -> Tensor:
        """(N, V) for the token after each node."""
        states, shares = self(memory, nodes)
        chances = self.head(states).softmax(dim=1, dtype=torch.float32) * shares[:, :1].exp()
        offered = nodes.rows.spread(memory.tokens[:, :, 0])
        log_probs: Tensor = chances.scatter_add(1, offered, shares[:, 1:].exp()).log()
        return log_probs

    def write(self, contexts: Sequence[Context], options: Decoding) -> list[list[str]]:
        memory = self.encode(contexts)
        roots = Nodes.roots(self.tokenizer.start, len(contexts), self.trust.device)
        step = partial(self.next_log_probs, memory)
        comments = decode(step, roots, self.tokenizer, options, self.max_tokens)
        return [[self.tokenizer.decode(ids) for ids in group] for group in comments]
