"""The names of models and datasets. Nothing heavy is imported, so listing them is instant."""

import os
import re
from pathlib import Path

from zoo.errors import UserError, unknown_name

CONTROLS = {
    "random": "zoo.baselines.controls.Random",
    "popular": "zoo.baselines.controls.Popular",
    "unseen": "zoo.baselines.controls.Unseen",
    "overlap": "zoo.baselines.controls.Overlap",
}
MODELS = {
    "unified-transformer": "zoo.baselines.unified_transformer.UnifiedTransformer",
    "comheat": "zoo.comheat.ComHeat",
    **CONTROLS,
}
GENERATED_DATASETS = ("demo", "demo-hot")
BUILT_IN_DATASETS = ("livebot", *GENERATED_DATASETS)
MANIFEST = "manifest.json"


def model_class_path(name: str) -> str:
    """The class path of a short name. A class path stands for itself."""
    if "." in name:
        return name
    if name not in MODELS:
        raise unknown_name("model", name, MODELS, "For your own, give a class path: my_file.MyModel")
    return MODELS[name]


def model_name(class_path: str) -> str:
    """The short name of a class path, or the path itself if it has none."""
    return next((name for name, path in MODELS.items() if path == class_path), class_path)


def data_root(root: str | Path | None = None) -> Path:
    return Path(root or os.environ.get("ZOO_DATA") or "data").expanduser()


def dataset_folder(name: str, root: str | Path | None = None) -> Path:
    if not re.fullmatch(r"\w[\w-]{0,99}", name):
        raise UserError(f"{name!r} cannot name a dataset. Use letters, digits, '-' and '_'.")
    return data_root(root) / name


def dataset_names(root: str | Path | None = None) -> list[str]:
    """The built-in datasets, then the imported ones."""
    imported = sorted(path.parent.name for path in data_root(root).glob(f"*/{MANIFEST}"))
    return list(dict.fromkeys([*BUILT_IN_DATASETS, *imported]))
