"""The names of models and datasets. Nothing heavy is imported, so listing them is instant."""

import os
import re
import sys
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

from zoo.errors import UserError, unknown_name

CONTROLS = {
    "random": "zoo.baselines.controls.Random",
    "popular": "zoo.baselines.controls.Popular",
    "unseen": "zoo.baselines.controls.Unseen",
    "overlap": "zoo.baselines.controls.Overlap",
}
MODELS = {
    "s2s-ic": "zoo.baselines.s2s.S2S",
    "frnn": "zoo.baselines.frnn.FusionalRNN",
    "unified-transformer": "zoo.baselines.unified_transformer.UnifiedTransformer",
    "mml-cg": "zoo.baselines.mml_cg.MMLCG",
    "klvcg": "zoo.baselines.klvcg.KLVCG",
    "matching-transformer": "zoo.baselines.matching_transformer.MatchingTransformer",
    "comheat": "zoo.comheat.model.ComHeat",
    "echo": "zoo.echo.model.Echo",
    **CONTROLS,
}
GENERATED_DATASETS = ("demo", "demo-hot")
BUILT_IN_DATASETS = (
    "hotvcom",
    "livebot",
    "livebot-opennmt",
    "videoic",
    "movielc",
    "msvd",
    "msrvtt",
    *GENERATED_DATASETS,
)
MANIFEST = "manifest.json"
GRIDS = "grids/"  # within configs/


def model_class_path(name: str) -> str:
    """The class path of a short name. A class path stands for itself."""
    if "." in name:
        return name
    if name not in MODELS:
        raise unknown_name(
            "model", name, MODELS, "For your own, give a class path: my_file.MyModel"
        )
    return MODELS[name]


def model_name(path: str) -> str:
    """The short name of a class path, or the path itself if it has none."""
    return next((name for name, known in MODELS.items() if known == path), path)


def class_path(cls: type) -> str:
    return f"{cls.__module__}.{cls.__qualname__}"


def import_class(path: str) -> type:
    """The class at a path that the user gave. Files in the working folder are found too."""
    module, _, name = path.rpartition(".")
    try:
        if find_spec(module.partition(".")[0]) is None:
            sys.path.append(str(Path.cwd()))
        found = getattr(import_module(module), name)
    except (ImportError, AttributeError, ValueError, TypeError) as error:
        raise UserError(
            f"cannot import {path}: {error}.\nA class path is module.Class, where the module "
            "is installed or is a file in the working folder."
        ) from error
    if not isinstance(found, type):
        raise UserError(f"{path} is not a class.")
    return found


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


def recipes() -> dict[str, Path]:
    """The config files that come with zoo, by names such as `comheat/small`."""
    return {name: file for name, file in _configs().items() if not name.startswith(GRIDS)}


def grids() -> dict[str, Path]:
    """The benchmark grids that come with zoo."""
    return {file.stem: file for name, file in _configs().items() if name.startswith(GRIDS)}


def _configs() -> dict[str, Path]:
    package = Path(__file__).parent
    folder = (
        package / "configs" if (package / "configs").is_dir() else package.parents[1] / "configs"
    )
    files = sorted(folder.rglob("*.yaml"))
    return {file.relative_to(folder).with_suffix("").as_posix(): file for file in files}
