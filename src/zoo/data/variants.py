"""A dataset as a run sees it: cleaned, or with descriptions as its targets.

A variant is written on first use, inside the version that it comes from, and shares its features.
"""

import hashlib
import json
from collections.abc import Callable
from pathlib import Path
from typing import Literal

import polars as pl
import pyarrow as pa

from zoo.data.cleaning import PATTERNS, check_judged, count_removed, labelled_parts, rules_of
from zoo.data.manifest import WHOLE_VIDEO
from zoo.data.source import Source, video_table
from zoo.data.spool import Spool, ahead
from zoo.data.store import Store
from zoo.data.versions import writing
from zoo.errors import UserError
from zoo.registry import MANIFEST

Targets = Literal["comments", "descriptions"]


def variant_of(store: Store, clean: str | None = None, targets: Targets = "comments") -> Store:
    """The store itself if nothing would differ. `clean` defaults to the dataset's own choice."""
    if targets == "descriptions":
        if clean not in (None, "none"):
            raise UserError("cleaning is for comments, not descriptions. Leave out --data.clean.")
        if store.manifest.kind == "caption":
            return store
        return _stored(store, targets, lambda _: _described(store))
    cleaning = clean or store.manifest.cleaning
    rules = rules_of(cleaning)
    check_judged(store, cleaning)
    if not rules:
        return store
    digest = hashlib.sha256(json.dumps([(r, PATTERNS.get(r)) for r in rules]).encode()).hexdigest()
    name, removed = f"cleaned-{digest[:16]}", {}
    if not (_folder(store, name) / MANIFEST).exists():
        [removed] = store.derived(
            "removed", lambda: [pa.Table.from_pylist([count_removed(store, cleaning)])], digest
        ).to_pylist()
        if not any(removed.values()):
            return store
    return _stored(store, name, lambda kept: _cleaned(store, cleaning, removed, kept))


def _folder(store: Store, name: str) -> Path:
    return store.folder / "variants" / name


def _stored(store: Store, name: str, source: Callable[[Spool], Source]) -> Store:
    from zoo.data.writer import write_dataset  # its libraries are needed only here

    folder = _folder(store, name)
    try:
        if not (folder / MANIFEST).exists():
            with writing(folder), Spool(folder.parent) as spool:
                if not (folder / MANIFEST).exists():  # another process may have written it
                    write_dataset(folder, source(spool))
    except OSError as error:
        raise UserError(
            f"cannot write {folder} ({error}).\nMake the dataset writable once, or use it as it "
            "is with --data.clean none."
        ) from error
    try:
        variant = Store.open(folder, store.shared)
    except UserError as error:
        raise UserError(f"{folder} is damaged. Delete it, and it is written again.") from error
    variant.base = store
    return variant


def _cleaned(store: Store, cleaning: str, removed: dict[str, int], kept: Spool) -> Source:
    training, left = pl.Series(store.in_split("train")), 0
    for part in ahead(labelled_parts(store, list(removed))):
        part = part.filter(pl.col("rule").is_null()).drop("rule")
        left += int(training.gather(part["video"]).sum())
        kept.add(part)
    if not left:
        raise UserError(
            f"cleaning {cleaning!r} leaves {store.name!r} no training comments. Choose other "
            "rules, or none."
        )
    manifest = store.manifest
    return Source(
        manifest.source,
        manifest.kind,
        video_table(store),
        parts=kept,
        recipe=manifest.recipe,
        earlier=store,
        frozen=manifest.source != "tables",
        judge=manifest.judge,
        removed=removed,
    )


def _described(store: Store) -> Source:
    """No clip shows its description, nor another text that is a copy of it."""
    videos, description = video_table(store), pl.col("description")
    worded = videos.filter(description.str.contains(r"\w"))  # Bilibili writes - for none
    captions = worded.select("video_id", "split", text=description)
    if "train" not in captions["split"]:
        raise UserError(
            f"no training video of {store.name!r} has a description. Import a `description` "
            f"column, or see: zoo extract --help"
        )

    def unless_copied(name: str) -> pl.Expr:
        text = pl.col(name)
        copied = text.str.contains(description, literal=True) | description.str.starts_with(text)
        return pl.when(~copied.fill_null(False)).then(text)

    shown = videos.with_columns(
        *map(unless_copied, ("title", "transcript", "captions")), description=None
    )
    return Source(
        store.manifest.source, "caption", shown, captions, recipe=WHOLE_VIDEO, earlier=store
    )
