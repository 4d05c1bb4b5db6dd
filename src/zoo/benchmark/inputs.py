"""The datasets and pretrained models that a grid needs, and which of them are missing."""

from pathlib import Path

from zoo.cache import key_of
from zoo.data.catalog import open_dataset
from zoo.data.datamodule import CommentData
from zoo.data.releases.layouts import RELEASES
from zoo.errors import UserError
from zoo.registry import MANIFEST, dataset_folder
from zoo.runs.folders import Config, flat

PRETRAINED = (
    "model.init_args.backbone",
    "model.init_args.encoder",
    "hotness.encoder",
    "text.bertscore",
    "text.bleurt",
)


class MissingInput(UserError):
    """The grid is right, but something that it names is not at hand."""


class Inputs:
    """Opens each dataset once, and tries each download once.

    Args:
        download: Fetch a public dataset that is absent.

    Attributes:
        uncached: The pretrained models that the runs would have to download.
    """

    def __init__(self, download: bool) -> None:
        self.download = download
        self.uncached: set[str] = set()
        self._opened: dict[str, CommentData] = {}
        self._failures: dict[Path, str] = {}

    def opened(self, data: CommentData, config: Config) -> CommentData:
        """`data` or an equal datamodule, with all that it reads."""
        options = dict(flat(config))
        self.uncached.update(filter(_is_uncached, filter(None, map(options.get, PRETRAINED))))
        key = key_of(config["data"])
        if key not in self._opened:
            if type(data).__module__.startswith("zoo."):
                self._check(data)
            data.fingerprint  # noqa: B018
            self._opened[key] = data
        return self._opened[key]

    def _check(self, data: CommentData) -> None:
        names = [data.name, *getattr(data, "others", ())]
        folders = [dataset_folder(name, data.root) for name in names]
        for folder in folders:
            if (folder / MANIFEST).exists() or folder in self._failures:
                continue
            release = RELEASES.get(folder.name)
            if release and release.url and not self.download:
                absent = f"{folder.name} is not in {folder.parent}"
                self._failures[folder] = f"{absent}. A run would download it from {release.url}"
                continue
            try:
                open_dataset(folder.name, data.root)
            except UserError as error:
                self._failures[folder] = str(error)
        if causes := [self._failures[folder] for folder in folders if folder in self._failures]:
            raise MissingInput(causes[0])

    @property
    def missing(self) -> dict[str, str]:
        """Each absent dataset, with the remedy."""
        return {folder.name: cause for folder, cause in self._failures.items()}


def _is_uncached(name: str) -> bool:
    # Imported here, so that a grid of baselines does not wait for them.
    from transformers.utils.hub import cached_file

    from zoo.comheat.backbone import SCRATCH

    try:
        return name != SCRATCH and not cached_file(name, "config.json", local_files_only=True)
    except (OSError, ValueError):
        return True
