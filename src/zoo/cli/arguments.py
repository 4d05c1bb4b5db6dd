"""Rewrite a command line for LightningCLI: short names, recipes and a checkpoint's settings."""

import json
import re
from pathlib import Path
from typing import Any

from zoo.cli.saved import saved_settings
from zoo.data.datamodule import CommentData
from zoo.data.mixture import Mixture
from zoo.errors import UserError
from zoo.registry import class_path, import_class, model_class_path
from zoo.runs.folders import Config
from zoo.runs.loading import read_checkpoint
from zoo.runs.recipes import parse_yaml, read_config

SECTIONS = ("model", "data")
CONFIG_FLAGS = ("--config", "-c")
FLAGS = ("--model", "--data", "--ckpt_path", *CONFIG_FLAGS)
ASKS_FOR_TEXT = re.compile(r"-h|--(\S+\.)?help(=.*)?|--print_config(=.*)?")
NAMES_DATASET = re.compile(r"--data\.(init_args\.)?name(=.*)?")


def expand(command: str, arguments: list[str]) -> list[str]:
    """Equivalent arguments with class paths. The user's come last, so they beat saved ones."""
    pairs = _pairs(arguments)
    given = {flag: value for flag, value in pairs if value is not None}
    model = _section("model", given["--model"]).get("class_path") if "--model" in given else None

    expanded: list[str] = []
    classes: dict[str, type] = {}
    ckpt_path, has_data = None, any(map(NAMES_DATASET.fullmatch, arguments))
    for flag, value in pairs:
        if value is None:
            expanded.append(flag)
            continue
        config: Config = read_config(value, model) if flag in CONFIG_FLAGS else {flag[2:]: value}
        for key in filter(config.get, SECTIONS):
            config[key] = section = _section(key, config[key])
            if "class_path" in section:
                classes[key] = import_class(section["class_path"])
            has_data |= key == "data" and "name" in section.get("init_args", section)
        ckpt_path = config.get("ckpt_path", ckpt_path)
        expanded += _as_arguments(config)

    if ckpt_path:
        return (
            _as_arguments(saved_settings(command, read_checkpoint(ckpt_path), classes)) + expanded
        )
    if not any(map(ASKS_FOR_TEXT.fullmatch, arguments)):
        if "model" not in classes:
            raise UserError("name a model with --model, or give --ckpt_path. See: zoo list")
        if "data" not in classes and not has_data:
            raise UserError("name a dataset with --data. See: zoo list")
    # The classes come first, so that their options may stand anywhere.
    classes = {"data": CommentData, **classes}
    return _as_arguments({k: {"class_path": class_path(c)} for k, c in classes.items()}) + expanded


def _pairs(arguments: list[str]) -> list[tuple[str, str | None]]:
    """Each of FLAGS with its value, and every other word with None."""
    pairs: list[tuple[str, str | None]] = []
    words = iter(arguments)
    for word in words:
        flag, joined, value = word.partition("=")
        if flag not in FLAGS:
            pairs.append((word, None))
        elif value := value if joined else next(words, ""):
            pairs.append((flag, value))
        else:
            raise UserError(f"{flag} needs a value.")
    return pairs


def _as_arguments(config: Config) -> list[str]:
    return ["--config", json.dumps(config, ensure_ascii=False, default=str)]


def _section(key: str, value: Any) -> Config:
    """A model or data section, from a short name, a class path or a mapping."""
    if isinstance(value, str) and value.startswith("{"):
        value = parse_yaml(value, f"--{key}")
    section: Config = dict(value) if isinstance(value, dict) else {"class_path": str(value)}
    name = section.get("class_path")
    if name and key == "model":
        section["class_path"] = model_class_path(name)
    elif name and ("." not in name or Path(name).exists()):
        first, *others = section.pop("class_path").split("+")
        section["init_args"] = {**section.get("init_args", {}), "name": first}
        if others:
            section["class_path"] = class_path(Mixture)
            section["init_args"]["others"] = others
    return section
