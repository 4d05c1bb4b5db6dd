"""Decide what a clip shows. Training and evaluation both get their contexts here."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import repeat

import numpy as np
from numpy.typing import NDArray

from zoo.data.batch import INPUTS, Context, Features, Input, Nearby, Signal
from zoo.data.facts import Facts
from zoo.data.manifest import ContextRecipe
from zoo.data.retrieval import Retriever
from zoo.data.store import ABOUT, WIDE_PART_ROWS, Store
from zoo.data.timeline import Timeline
from zoo.data.tracks import shown_rows

Wanted = tuple[int, int, Sequence[Input]]  # a video, a second, and the inputs to withhold


def context_at(store: Store, video: int, second: int) -> Context:
    """What the store holds for one moment. It never shows a comment of that moment."""
    about = store.about(video)
    live, recipe = store.manifest.kind == "live", store.manifest.recipe
    shipped = store.shipped_context(video, second) or {}
    nearby = _around(store, store.shown, video, second) if live else ()
    if not recipe.timed:
        texts = shipped.get("nearby")
        texts = [comment.text for comment in nearby] if texts is None else texts
        nearby = tuple(map(Nearby, texts, _outwards(len(texts))))
    moment = video, second if live else None
    signals = {name: track.signal(*moment, recipe) for name, track in store.tracks.items()}
    return Context(
        nearby=nearby,
        frames=signals.get("frames"),
        audio=signals.get("audio"),
        knowledge=(*(shipped.get("knowledge") or ()), *about.pop("knowledge", ())),
        retrieved=_around(store, store.retrieved, video, second) if store.retrieved else (),
        progress=min(second / store.durations[video], 1.0) if live else None,
        **about,
    )


@dataclass(frozen=True)
class ContextBuilder:
    """A store's contexts, less the inputs withheld, plus knowledge found for what is left."""

    store: Store
    without: Sequence[Input] = ()
    retriever: Retriever | None = None
    facts: Facts | None = None

    def __call__(self, video: int, second: int, without: Sequence[Input] = ()) -> Context:
        return self.many([(video, second, without)])[0]

    def many(self, wanted: Sequence[Wanted]) -> list[Context]:
        """Several at once, for which retrieval is faster."""
        contexts = [
            context_at(self.store, video, second).without([*self.without, *without])
            for video, second, without in wanted
        ]
        if self.retriever:
            found = self.retriever(contexts, self.store.groups[[video for video, *_ in wanted]])
            contexts = [replace(c, retrieved=own) for c, own in zip(contexts, found, strict=True)]
        if self.facts:
            contexts = [replace(c, knowledge=(*c.knowledge, *self.facts(c))) for c in contexts]
        return contexts


def available_inputs(store: Store) -> list[Input]:
    """The inputs that the store holds for at least some clips."""

    def has(table: str, column: str) -> bool:
        parts = store.parts(table, [column], WIDE_PART_ROWS)
        return any(any(part[column].to_pylist()) for part in parts)

    found = {*store.manifest.features, *(name for name in ABOUT if has("videos", name))}
    if store.manifest.kind == "live":
        found.add("nearby")
    if has("retrieved", "text"):
        found.add("retrieved")
    if has("contexts", "knowledge"):
        found.add("knowledge")
    return [name for name in INPUTS if name in found]


@cache
def _outwards(count: int) -> list[int]:
    """-1, 1, -2, 2, ..."""
    return [(index // 2 + 1) * (1 if index % 2 else -1) for index in range(count)]


def _around(store: Store, timeline: Timeline, video: int, second: int) -> tuple[Nearby, ...]:
    recipe = store.manifest.recipe
    reach = recipe.comment_reach
    starts = timeline.starts(video, second - reach, second + reach)
    found: list[Nearby] = []
    for offset in _outwards(2 * reach):
        start, stop = starts[reach + offset : reach + offset + 2]
        if count := min(stop - start, recipe.per_second, recipe.comments - len(found)):
            found += map(Nearby, timeline.between(start, start + count), repeat(offset))
    return tuple(found)


def signal_at(
    features: Features,
    times: NDArray[np.float32],
    values: NDArray[np.float32],
    recipe: ContextRecipe,
    second: int | None,
) -> Signal | None:
    """What a clip shows of one video's features. `second` is None for a whole-video clip."""
    rows = shown_rows(times, recipe, second)
    return Signal(values[rows], times[rows] - (second or 0), features) if len(rows) else None
