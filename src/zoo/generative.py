"""Training, ranking and generation for any model that predicts a comment token by token."""

from collections.abc import Iterator, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from zoo.data.batch import Batch, Context
from zoo.errors import UserError
from zoo.metrics.rules import apply_rules
from zoo.model import CommentModel, Loss
from zoo.nn.decoding import Decoding, Luck, Sequences, decode
from zoo.nn.likelihood import token_log_probs
from zoo.nn.precision import casting_once
from zoo.nn.ragged import Indices, budget, to_device
from zoo.nn.tree import Nodes, Tree

Memory = TypeVar("Memory")

TOKENS_PER_PASS = 1536  # bounds memory when ranking
TOKENS_PER_CONTEXT = 256  # attention over a context's tree is quadratic in this
EMPTY_CONTEXTS = 12  # copies over which the candidates of the pmi rule are spread


class Likelihood(NamedTuple):
    """(C,) for each comment: its summed log-probability, and how many tokens that covers."""

    log_probs: Tensor
    tokens: Indices

    def loss(self, weight: float = 1.0) -> Loss:
        """Cross-entropy, as a mean over tokens."""
        return Loss(-self.log_probs.sum(), int(self.tokens.sum()), weight)


class GenerativeModel(CommentModel, Generic[Memory]):
    """A model that encodes each context once and decodes any number of comments against it.

    A subclass gives `build`, `encode` and `decode`, and sets `self.head` in `build`.

    Args:
        max_comment_tokens: Longer comments are cut, in training and in ranking.
    """

    head: nn.Module
    """(N, D) states -> (N, V) logits, where V is at least the tokenizer's size."""

    def __init__(self, max_comment_tokens: int = 64, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if max_comment_tokens < 1:
            raise UserError("max_comment_tokens must be at least 1.")
        self.max_comment_tokens = max_comment_tokens
        self._without_context: dict[str, float] | None = None

    def encode(self, contexts: Sequence[Context]) -> Memory:
        """All that `decode` needs to know about the contexts."""
        raise NotImplementedError

    def decode(self, memory: Memory, nodes: Nodes) -> Tensor:
        """(N, D) the state after each node, from which `head` predicts the next token."""
        raise NotImplementedError

    def logits(self, states: Tensor) -> Tensor:
        logits: Tensor = self.head(states)
        return logits

    def likelihood(self, batch: Batch, memory: Memory | None = None) -> Likelihood:
        """How likely each comment is given its context. Training and ranking both call this."""
        if memory is None:
            memory = self.encode(batch.contexts)
        sequences = self.tokenizer.encode_comments(batch.texts, self.max_comment_tokens)
        return self.token_likelihood(memory, sequences, batch)

    def token_likelihood(
        self, memory: Memory, sequences: Sequence[Sequence[int]], batch: Batch
    ) -> Likelihood:
        """The same, where `sequences` are the tokens of the batch's comments."""
        totals = torch.zeros(len(sequences), dtype=torch.float32, device=self.device)
        with casting_once(self.device):
            for chosen, tree, states in self.decode_trees(memory, sequences, batch):
                log_probs = token_log_probs(
                    states, self.logits, len(self.tokenizer), tree.sources, tree.targets
                )
                comments = to_device(chosen[tree.comments], self.device)
                totals = totals.index_add(0, comments, log_probs)
        return Likelihood(totals, np.array(list(map(len, sequences)), dtype=np.int64))

    def decode_trees(
        self, memory: Memory, sequences: Sequence[Sequence[int]], batch: Batch
    ) -> Iterator[tuple[Indices, Tree, Tensor]]:
        """For each decoder pass: its comments, their tree, and the states of its nodes."""
        owners = batch.owners
        share = budget(TOKENS_PER_CONTEXT, self.device)
        if not torch.is_grad_enabled():  # with gradients, every pass stays in memory anyway
            contexts = max(1, sum(map(bool, batch.comments)))
            share = max(1, min(share, budget(TOKENS_PER_PASS, self.device) // contexts))
        for chosen in _passes(sequences, owners, share):
            tree = Tree.of(
                [sequences[comment] for comment in chosen],
                owners[chosen].tolist(),
                self.tokenizer.start,
                len(batch.contexts),
                self.device,
            )
            yield chosen, tree, self.decode(memory, tree.nodes)

    def loss(self, batch: Batch) -> dict[str, Loss]:
        return {"tokens": self.likelihood(batch).loss()}

    @torch.no_grad()
    def score(self, batch: Batch) -> dict[str, Tensor]:
        log_probs, tokens = self.likelihood(batch)
        return apply_rules(log_probs, to_device(tokens, self.device), self._priors(batch.texts))

    @torch.no_grad()
    def generate(self, contexts: Sequence[Context]) -> list[list[str]]:
        comments = self.generate_tokens(self.encode(contexts), len(contexts), self.decoding)
        return [[self.tokenizer.decode(ids) for ids in group] for group in comments]

    @torch.no_grad()
    def generate_tokens(
        self, memory: Memory, contexts: int, options: Decoding, luck: Luck | None = None
    ) -> Sequences:
        with casting_once(self.device):
            return decode(
                lambda nodes: self.logits(self.decode(memory, nodes)),
                Nodes.roots(self.tokenizer.start, contexts, self.device),
                self.tokenizer,
                options,
                self.max_comment_tokens,
                luck,
            )

    def on_test_start(self) -> None:
        self._without_context = {}  # the weights stay as they are until the test ends

    def on_test_end(self) -> None:
        self._without_context = None

    def _priors(self, texts: Sequence[str]) -> Tensor:
        """(C,) log p(text | empty context), computed once for each distinct text."""
        known = {} if self._without_context is None else self._without_context
        if new := sorted({text for text in texts if text not in known}):
            size = -(-len(new) // EMPTY_CONTEXTS)
            groups = [new[start : start + size] for start in range(0, len(new), size)]
            log_probs, _ = self.likelihood(Batch([Context()] * len(groups), groups))
            known.update(zip(new, log_probs.tolist(), strict=True))
        return to_device(np.array([known[text] for text in texts], dtype=np.float32), self.device)


def _passes(sequences: Sequence[Sequence[int]], owners: Indices, share: int) -> Iterator[Indices]:
    """The comments of each decoder pass: about `share` tokens for each context.

    Sorting keeps those with a common prefix together.
    """
    counts = np.bincount(owners)
    order = np.array(sorted(range(len(owners)), key=lambda i: (owners[i], sequences[i])), dtype=int)
    lengths = np.array([len(sequences[comment]) for comment in order], dtype=int)
    before = lengths.cumsum() - lengths
    numbers = (before - before[np.repeat(counts.cumsum() - counts, counts)]) // share
    for number in np.unique(numbers):
        yield order[numbers == number]
