"""Read the options that `--config` names."""

from pathlib import Path

import yaml

from zoo.errors import UserError, unknown_name
from zoo.registry import model_name, recipes
from zoo.runs.folders import Config


def read_config(name: str, model: str | None) -> Config:
    """A file, a recipe or a mapping. `small` is short for the `small` recipe of the model given."""
    if name.startswith("{"):
        return parse_yaml(name, "--config")
    known = recipes()
    path = Path(name) if Path(name).is_file() else known.get(name)
    path = path or known.get(f"{model_name(model or '')}/{name}")
    if path is None:
        own = f"{model_name(model or '')}/"
        raise unknown_name("config file or recipe", name, (r.removeprefix(own) for r in known))
    return parse_yaml(path.read_bytes(), str(path))


def inline(config: Config) -> str:
    """The value of `--config` that gives these options."""
    return yaml.safe_dump(config, default_flow_style=True, sort_keys=False, width=float("inf"))


def parse_yaml(
    text: str | bytes,
    origin: str,
    loader: type[yaml.SafeLoader] = yaml.SafeLoader,
    example: str = "model: comheat",
) -> Config:
    try:
        config = yaml.load(text, loader) or {}
    except yaml.YAMLError as error:
        raise UserError(f"{origin} is not valid YAML: {error}") from error
    if not isinstance(config, dict):
        raise UserError(f"{origin} should hold options, such as `{example}`.")
    return config
