"""Open a dataset by name, generating or downloading a built-in one on first use."""

import shutil
from pathlib import Path

from zoo.data.store import Store
from zoo.data.versions import writing
from zoo.errors import UserError, unknown_name
from zoo.registry import BUILT_IN_DATASETS, MANIFEST, data_root, dataset_folder, dataset_names


def open_dataset(name: str, root: str | Path | None = None, shared: bool = False) -> Store:
    folder = dataset_folder(name, root)
    if not (folder / MANIFEST).exists():
        if name not in BUILT_IN_DATASETS:
            remedy = f"Create it in {data_root(root)} with: zoo import {name} PATH"
            raise unknown_name("dataset", name, dataset_names(root), remedy)
        _build(name, folder)
    return Store.open(folder, shared)


def _build(name: str, folder: Path) -> None:
    # Imported here, so that opening a stored dataset does not pay for the writer's libraries.
    from zoo.data import demo
    from zoo.data.releases.layouts import HOTVCOM, RELEASES, downloaded
    from zoo.data.writer import write_dataset

    absent = f"{name} is not in {folder.parent}"
    if name == "hotvcom":
        raise UserError(f"{absent}.\n{HOTVCOM}")
    if name in RELEASES and RELEASES[name].url is None:
        raise UserError(f"{absent}.\n{RELEASES[name].how_to_get}")
    with writing(folder):
        if (folder / MANIFEST).exists():  # another process built it while this one waited
            return
        if name not in RELEASES:
            write_dataset(folder, demo.live() if name == "demo" else demo.hot())
            return
        downloads = folder.with_name(f".{name}.download")
        try:
            source = downloaded(RELEASES[name], downloads)
        except UserError as error:
            raise UserError(f"{absent}, and {error}\n{RELEASES[name].how_to_get}") from error
        write_dataset(folder, source)
        shutil.rmtree(downloads, ignore_errors=True)
