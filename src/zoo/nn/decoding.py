"""Greedy, sampled and beam decoding. Each step computes only the comments still going."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from zoo.errors import UserError
from zoo.nn.ragged import Indices, to_device
from zoo.nn.tokenizer import Tokenizer
from zoo.nn.tree import Nodes

NextLogits = Callable[[Nodes], Tensor]  # (N, V) for the token after each node
Sequences = list[list[list[int]]]  # context, comment, token
Luck = NDArray[np.float32]  # (comments, max_tokens), uniform from 0 up to 1


@dataclass(frozen=True)
class Decoding:
    """How comments are generated.

    Args:
        strategy: Sample, take the likeliest token, or search with a beam.
        n: Comments for each clip. Greedy decoding has only one to give.
        temperature: Below 1, sampling favours likely tokens.
        top_k: Sample among this many of the likeliest tokens.
        top_p: And among the fewest of those that hold this share of the probability.
        beams: Width of the beam, raised to n if smaller.
        length_penalty: A finished beam's log-probability is divided by its length to this power.
        max_tokens: Longest comment. Default: the model's max_comment_tokens.
        max_length: Cut a comment to this many Chinese characters or words. Default: 50, or more
            if over 5% of the model's training targets were longer.
        blocklist: A file of terms, one on each line, that no comment may hold, besides profanity.
        rewrites: In ComHeat's Tree-of-Thought, how many to write of each draft.
        knowledge: Where that checks facts: a table of triples, or "wikidata" (online). Default:
            the dataset's own facts.
    """

    strategy: Literal["sample", "greedy", "beam"] = "sample"
    n: int = 1
    temperature: float = 0.8
    top_k: int = 100
    top_p: float = 0.95
    beams: int = 5
    length_penalty: float = 1.0
    max_tokens: int | None = None
    max_length: int | None = None
    blocklist: str | None = None
    rewrites: int = 3
    knowledge: str | None = None

    def __post_init__(self) -> None:
        for name in ("n", "beams", "top_k", "max_tokens", "max_length", "rewrites"):
            if (value := getattr(self, name)) is not None and value < 1:
                raise UserError(f"decoding's {name} must be at least 1.")
        if self.temperature <= 0 or not 0 < self.top_p <= 1:
            raise UserError("decoding needs a temperature above 0, and a top_p above 0 up to 1.")
        if self.strategy == "greedy" and self.n > 1:
            raise UserError("greedy decoding gives one comment. For more, choose sample or beam.")


def decode(
    next_logits: NextLogits,
    roots: Nodes,
    tokenizer: Tokenizer,
    options: Decoding,
    max_tokens: int,
    luck: Luck | None = None,
) -> Sequences:
    """Generate from each root. A comment is never empty, and its end token is left off.

    Args:
        luck: When sampling from the whole distribution, decides each token in torch's place.
    """
    special = np.array([t for t in tokenizer.special if t != tokenizer.end], dtype=np.int64)
    banned = to_device(special, roots.rows.device)

    def log_probs(nodes: Nodes) -> Tensor:
        scores = next_logits(nodes).log_softmax(dim=1, dtype=torch.float32)[:, : len(tokenizer)]
        scores = scores.index_fill(1, banned, -torch.inf)
        if nodes is roots:
            scores[:, tokenizer.end] = -torch.inf
        return scores

    search = _beam_search if options.strategy == "beam" else partial(_sample, luck=luck)
    return search(log_probs, roots, tokenizer.end, options, options.max_tokens or max_tokens)


def _pick(scores: Tensor, options: Decoding, luck: Tensor | None = None) -> Tensor:
    if options.strategy == "greedy":
        return scores.argmax(dim=1)
    if options.top_k >= scores.shape[1] and options.top_p == 1:  # nothing to cut, so no sorting
        bounds = (scores / options.temperature).softmax(dim=1).cumsum(dim=1)
        uniform = torch.rand_like(bounds[:, :1]) if luck is None else luck[:, None]
        drawn = (1 - uniform) * bounds[:, -1:]
        return torch.searchsorted(bounds, drawn)[:, 0]
    best, tokens = (scores / options.temperature).topk(min(options.top_k, scores.shape[1]))
    chances = best.softmax(dim=1)
    chances = chances.masked_fill(chances.cumsum(dim=1) - chances >= options.top_p, 0)
    return tokens.gather(1, torch.multinomial(chances, 1))[:, 0]


def _sample(
    log_probs: NextLogits,
    nodes: Nodes,
    end: int,
    options: Decoding,
    max_tokens: int,
    luck: Luck | None,
) -> Sequences:
    """Samples that agree so far share a node."""
    comments: list[list[int]] = [[] for _ in range(len(nodes) * options.n)]
    going = np.arange(len(comments))
    at: Indices = going // options.n
    device = nodes.rows.device
    for step in range(max_tokens):
        own = None if luck is None else to_device(luck[going, step], device)
        tokens = _pick(log_probs(nodes)[to_device(at, device)], options, own).cpu().numpy()
        going, at, tokens = (array[tokens != end] for array in (going, at, tokens))
        if not len(going):
            break
        for comment, token in zip(going, tokens.tolist(), strict=True):
            comments[comment].append(token)
        steps, at = np.unique(np.stack([at, tokens], axis=1), axis=0, return_inverse=True)
        nodes = nodes.grow(*steps.T.copy())
    return [comments[start : start + options.n] for start in range(0, len(comments), options.n)]


def _beam_search(
    log_probs: NextLogits, nodes: Nodes, end: int, options: Decoding, max_tokens: int
) -> Sequences:
    """Each finished comment keeps its place, so a beam narrows until all places are finished."""
    width = max(options.beams, options.n)
    finished: list[list[tuple[float, list[int]]]] = [[] for _ in range(len(nodes))]
    prefixes: list[list[int]] = [[] for _ in range(len(nodes))]
    totals = np.zeros(len(nodes))
    for length in range(1, max_tokens + 1):
        scores = log_probs(nodes)
        best, tokens = (x.cpu().numpy() for x in scores.topk(min(width, scores.shape[1])))
        reached = totals[:, None] + best
        kept = []
        for context in np.unique(nodes.rows.owners):
            beams = np.flatnonzero(nodes.rows.owners == context)
            places = width - len(finished[context])
            for choice in np.argsort(-reached[beams], axis=None, kind="stable")[:places]:
                beam, rank = beams[choice // best.shape[1]], choice % best.shape[1]
                token, total = int(tokens[beam, rank]), reached[beam, rank]
                if total == -np.inf:
                    break
                comment = prefixes[beam] + ([] if token == end else [token])
                if token == end or length == max_tokens:
                    finished[context].append((total / length**options.length_penalty, comment))
                else:
                    kept.append((beam, token, total, comment))
        if not kept:
            break
        among, chosen, sums, comments = zip(*kept, strict=True)
        nodes = nodes.grow(np.array(among), np.array(chosen))
        totals, prefixes = np.array(sums), list(comments)
    return [[ids for _, ids in sorted(found, reverse=True)[: options.n]] for found in finished]
