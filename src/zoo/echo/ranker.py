"""Weigh the evidence that a candidate belongs to a context."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from zoo.data.timeline import spans
from zoo.echo.associations import VIEWS, Vectors
from zoo.echo.grams import ORDERS
from zoo.echo.lexicon import KNOWN_ORDERS
from zoo.echo.reading import ROLES, Reading
from zoo.nn.ragged import Indices, to_device

HIDDEN, POOLED = 32, 16
COSINE_SCALE = 4  # like the other constants below, it brings an input to about unit size


class Pairs(NamedTuple):
    """P pairs to score.

    Attributes:
        contexts: (P,) as is `candidates`.
        encoders: (B, K) how much each context hears of each of the dual encoders.
    """

    contexts: Indices
    candidates: Indices
    encoders: NDArray[np.float32]


def _network(*sizes: int) -> nn.Sequential:
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(sizes):
        layers += [nn.ReLU(), nn.Linear(inputs, outputs)]
    return nn.Sequential(*layers)


def _columns(like: Tensor, *columns: NDArray[Any]) -> Tensor:
    return to_device(np.column_stack(columns).astype(np.float32), like.device).to(like.dtype)


def _expand(starts: Indices, sizes: Indices) -> tuple[Indices, Indices]:
    """For each element of these ranges: the number of its range, and the element."""
    return np.repeat(np.arange(len(sizes)), sizes), spans(starts, sizes)


def _take(values: Tensor, rows: Indices) -> Tensor:
    return values.index_select(0, to_device(rows, values.device))


def _sum(values: Tensor, owners: Indices, count: int) -> Tensor:
    totals = values.new_zeros(count, values.shape[1], dtype=torch.float32)
    return totals.index_add(0, to_device(owners, values.device), values.float()).to(values.dtype)


class Ranker(nn.Module):
    """A small network over three kinds of evidence: by unit, by shown text, and by context.

    It sees how common and how similar things are, and not what they say. So it has little to
    memorise, and carries over to other videos.
    """

    def __init__(self) -> None:
        super().__init__()
        self.unit = nn.Sequential(nn.Linear(4 * KNOWN_ORDERS + 2, HIDDEN), _network(HIDDEN, HIDDEN))
        self.echo, self.echo_out = nn.Linear(4 * ORDERS + 1, HIDDEN), _network(HIDDEN, POOLED)
        self.roles, self.text = nn.Embedding(ROLES, POOLED), nn.Linear(7, POOLED)
        # A title then counts as a comment does, unless training shows some and finds otherwise.
        nn.init.zeros_(self.roles.weight)
        nn.init.zeros_(self.echo.weight[:, 1::2])
        self.style = nn.Linear(HIDDEN, HIDDEN)
        evidence = 2 * POOLED + VIEWS + 3
        self.direct, self.mix = nn.Linear(evidence, 1), nn.Linear(evidence, HIDDEN)
        self.out = _network(HIDDEN, HIDDEN, 1)

    def forward(self, reading: Reading, vectors: Vectors, pairs: Pairs) -> Tensor:
        """(P,) scores. Each depends on its own pair alone."""
        grams, count = reading.grams, reading.candidates
        units = self.units(reading)
        sizes = _columns(self.direct.weight, grams.sizes[:count])
        styles = self.style(_sum(units.relu(), grams.texts[: len(units)], count) / sizes)
        evidence = torch.cat(
            [
                self.by_unit(reading, units, pairs),
                self.by_text(reading, vectors, pairs),
                self.by_context(reading, vectors, pairs),
            ],
            dim=1,
        )
        mixed = self.out(self.mix(evidence) + _take(styles, pairs.candidates))
        scores: Tensor = mixed.float() + self.direct(evidence)
        return scores[:, 0]

    def units(self, reading: Reading) -> Tensor:
        """(T, H) for each place of the candidates: how common it is, with its neighbours."""
        grams, like = reading.grams, self.direct.weight
        places = slice(grams.sizes[: reading.candidates].sum())
        rows = reading.rows[grams.ids[places, :KNOWN_ORDERS]]
        common = np.log1p(reading.lexicon.counts[rows]).reshape(-1, 2 * KNOWN_ORDERS) / 4 - 1
        following = np.roll(common, -1, axis=0) * ~grams.is_end[places, None]
        length = np.log(grams.sizes[grams.texts[places]]) - 2
        described = _columns(like, common, following, grams.repeats()[places], length)
        states: Tensor = self.unit(described)
        return states

    def by_unit(self, reading: Reading, units: Tensor, pairs: Pairs) -> Tensor:
        """(P, POOLED) over the candidate's units that the context has too: in how long runs."""
        grams, echoes = reading.grams, reading.echoes()
        pair, place = _expand(grams.starts[pairs.candidates], grams.sizes[pairs.candidates] - 1)
        echoed = echoes[pairs.contexts[pair], 0, grams.ids[place, 0]] > 0
        pair, place = pair[echoed], place[echoed]
        context = pairs.contexts[pair]
        around = np.concatenate([grams.ids[place], grams.ids[place + 1]], axis=1)
        counts = np.log1p(echoes[context[:, None], :, around]).reshape(-1, 4 * ORDERS)
        shown = np.bincount(reading.owners, grams.sizes[reading.candidates :], len(echoes))
        found = self.echo(_columns(self.direct.weight, counts, np.log(shown[context] / 40)))
        total = _sum(self.echo_out(found + _take(units, place)), pair, len(pairs.contexts))
        sizes = _columns(total, grams.sizes[pairs.candidates])
        return torch.asinh(total * 8 / sizes)

    def by_text(self, reading: Reading, vectors: Vectors, pairs: Pairs) -> Tensor:
        """(P, POOLED) over the texts that the context shows: how like each the candidate is."""
        counts, sizes, like = reading.counts, reading.grams.sizes, self.direct.weight
        pair, text = _expand((counts.cumsum() - counts)[pairs.contexts], counts[pairs.contexts])
        candidate = pairs.candidates[pair]
        cosine = reading.cosines()[text, candidate]
        meant = COSINE_SCALE * reading.meaning_cosines()[text, candidate]
        numbers = {own: number for number, own in enumerate(reading.texts)}
        names = np.array([numbers[own] for own in reading.texts])
        same = names[reading.candidates + text] == names[candidate]
        longer = np.log(sizes[candidate] / sizes[reading.candidates + text])
        heard = _heard(vectors.cosines(vectors.texts), pairs.encoders[reading.owners])
        associated = _take(heard.flatten(), text * reading.candidates + candidate)
        likeness = 2 * cosine, 2 * np.sqrt(cosine), 2 * same, longer, abs(longer), meant
        found = torch.cat([_columns(like, *likeness), COSINE_SCALE * associated[:, None]], dim=1)
        found = self.text(found) + self.roles(to_device(reading.roles[text], like.device))
        texts = _columns(like, np.maximum(counts, 1)[pairs.contexts])
        return _sum(found.relu(), pair, len(pairs.contexts)) / texts

    def by_context(self, reading: Reading, vectors: Vectors, pairs: Pairs) -> Tensor:
        """(P, VIEWS + 3) the dual encoders' cosines, how sure they are, and how much is shown."""
        cosines = _heard(vectors.cosines(vectors.contexts), pairs.encoders[:, None])
        cells = pairs.contexts * reading.candidates + pairs.candidates
        associated = _take(cosines.transpose(1, 2).flatten(0, 1), cells)
        weights = to_device(pairs.encoders[pairs.contexts], cosines.device).to(cosines.dtype)
        norms = (
            _take(own.norm(dim=-1).add(0.1).log(), rows).mul(weights).sum(dim=1, keepdim=True)
            for own, rows in (
                (vectors.contexts[:, 0], pairs.contexts),
                (vectors.candidates, pairs.candidates),
            )
        )
        amounts = np.log1p(reading.counts[pairs.contexts]) - 1
        return torch.cat([COSINE_SCALE * associated, *norms, _columns(cosines, amounts)], dim=1)


def _heard(cosines: Tensor, encoders: NDArray[np.float32]) -> Tensor:
    """(..., K, C) -> (..., C), by (..., K) weights."""
    return (cosines * to_device(encoders, cosines.device).to(cosines.dtype)[..., None]).sum(dim=-2)
