"""Decide what a clip shows. Training and evaluation both get their contexts here."""

import numpy as np

from zoo.data.batch import INPUTS, Context, Input, Nearby, Signal
from zoo.data.store import Store, Track, moment_keys


def context_at(store: Store, video: int, second: int) -> Context:
    """The context of one moment. It never holds a comment of that moment."""
    about = store.videos[video]
    live = store.manifest.kind == "live"
    shipped = store.shipped_context(video, second) or {}
    if shipped:
        texts, offsets = shipped["nearby"], shipped["offsets"]
    else:
        texts, offsets = _nearby(store, video, second) if live else ([], [])
    if not store.manifest.recipe.timed:
        offsets = _outwards(len(texts))
    signals = {name: _signal(store, track, video, second) for name, track in store.tracks.items()}
    return Context(
        nearby=tuple(map(Nearby, texts, offsets or ())),
        frames=signals.get("frames"),
        audio=signals.get("audio"),
        title=about["title"] or "",
        description=about["description"] or "",
        transcript=about["transcript"] or "",
        knowledge=tuple(shipped.get("knowledge") or about["knowledge"] or ()),
        progress=min(second / store.durations[video], 1.0) if live else None,
    )


def available_inputs(store: Store) -> list[Input]:
    """The inputs that at least some of the dataset's clips show."""
    found = {name for name in INPUTS if any(video.get(name) for video in store.videos)}
    found.update(store.manifest.features)
    if store.manifest.kind == "live":
        found.add("nearby")
    if any(store.table("contexts", ["knowledge"])["knowledge"].is_valid().to_numpy()):
        found.add("knowledge")
    return [name for name in INPUTS if name in found]


def _outwards(count: int) -> list[int]:
    """-1, 1, -2, 2, ..."""
    return [(index // 2 + 1) * (1 if index % 2 else -1) for index in range(count)]


def _nearby(store: Store, video: int, second: int) -> tuple[list[str], list[int]]:
    recipe = store.manifest.recipe
    reach = recipe.comment_reach
    seconds = np.arange(second - reach, second + reach + 2)
    starts = store.keys.searchsorted(moment_keys(video, seconds)).tolist()
    texts: list[str] = []
    offsets: list[int] = []
    for offset in _outwards(2 * reach):
        start, stop = starts[reach + offset : reach + offset + 2]
        if count := min(stop - start, recipe.comments - len(texts)):
            texts += store.texts.slice(start, count).to_pylist()
            offsets += [offset] * count
    return texts, offsets


def _signal(store: Store, track: Track, video: int, second: int) -> Signal | None:
    recipe = store.manifest.recipe
    start, stop = track.spans[video]
    times = track.times[start:stop]
    if store.manifest.kind == "live":
        low = times.searchsorted(np.float32(second - recipe.frame_reach))
        high = times.searchsorted(np.float32(second + recipe.frame_reach), side="right")
        nearest = np.abs(times[low:high] - second).argsort(kind="stable")[: recipe.frames]
        rows = low + np.sort(nearest)
    else:
        rows = np.linspace(0, len(times) - 1, min(recipe.frames, len(times))).round().astype(int)
    if not len(rows):
        return None
    return Signal(track.values[start + rows], times[rows] - second, track.features)
