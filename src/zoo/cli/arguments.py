"""Rewrite a command line for LightningCLI: short names, recipes and a checkpoint's settings."""

import json
import re
from pathlib import Path
from typing import Any

import yaml

from zoo.data.datamodule import CommentData
from zoo.data.mixture import Mixture
from zoo.errors import UserError, unknown_name
from zoo.registry import class_path, import_class, model_class_path, model_name, recipes
from zoo.runs.configs import plain_options
from zoo.runs.folders import Config
from zoo.runs.loading import Checkpoint, constructor_options, read_checkpoint, saved_class

SECTIONS = ("model", "data")
FLAGS = ("--model", "--data", "--config", "-c", "--ckpt_path")
EVALUATION_OPTIONS = ("lists", "max_clips")
# The Trainer options that decide what is learnt. None of them can name a class to import.
TRAINING_OPTIONS = (
    "max_epochs",
    "max_steps",
    "max_time",
    "limit_train_batches",
    "limit_val_batches",
    "val_check_interval",
    "check_val_every_n_epoch",
    "accumulate_grad_batches",
    "gradient_clip_val",
    "gradient_clip_algorithm",
    "precision",
    "deterministic",
)


def expand(command: str, arguments: list[str]) -> list[str]:
    """Equivalent arguments with class paths. The user's come last, so they beat saved ones."""
    pairs = _pairs(arguments)
    named = [(flag, value) for flag, value in pairs if value is not None]
    model = next(
        (_section("model", v)["class_path"] for f, v in named[::-1] if f == "--model"), None
    )

    expanded: list[str] = []
    chosen: Config = {}
    for flag, value in pairs:
        if value is None:
            expanded.append(flag)
            continue
        config: Config = (
            _read_config(value, model) if flag in ("--config", "-c") else {flag[2:]: value}
        )
        config |= {key: _section(key, config[key]) for key in SECTIONS if config.get(key)}
        chosen |= {
            key: config[key]["class_path"]
            for key in SECTIONS
            if "class_path" in (config.get(key) or {})
        }
        chosen |= {"ckpt_path": config["ckpt_path"]} if config.get("ckpt_path") else {}
        expanded += _as_arguments(config)

    for key in SECTIONS:
        if key in chosen:
            import_class(chosen[key])
    base: Config = {"data": {"class_path": chosen.get("data", class_path(CommentData))}}
    if "model" in chosen:
        base["model"] = {"class_path": chosen["model"]}
    if "ckpt_path" in chosen:
        base |= _saved_settings(command, read_checkpoint(chosen["ckpt_path"]), base)
    elif not any(flag.endswith(("help", "-h")) or "print_config" in flag for flag, _ in pairs):
        if "model" not in chosen:
            raise UserError("name a model with --model, or give --ckpt_path. See: zoo list")
        if "data" not in chosen and not re.search(
            r'"name"|--data\.(init_args\.)?name', " ".join(expanded)
        ):
            raise UserError("name a dataset with --data. See: zoo list")
    return _as_arguments(base) + expanded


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
        value = _parse_yaml(value, f"--{key}")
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


def _read_config(name: str, model: str | None) -> Config:
    """A file, or a recipe. `small` is short for the `small` recipe of the model given."""
    known = recipes()
    path = Path(name) if Path(name).is_file() else known.get(name)
    path = path or known.get(f"{model_name(model or '')}/{name}")
    if path is None:
        raise unknown_name("config file or recipe", name, known)
    return _parse_yaml(path.read_bytes(), str(path))


def _parse_yaml(text: str | bytes, origin: str) -> Config:
    try:
        config = yaml.safe_load(text) or {}
    except yaml.YAMLError as error:
        raise UserError(f"{origin} is not valid YAML: {error}") from error
    if not isinstance(config, dict):
        raise UserError(f"{origin} should hold options, such as `model: comheat`.")
    return config


def _saved_settings(command: str, checkpoint: Checkpoint, chosen: Config) -> Config:
    """The checkpoint's model and data; for continuing a run, also its seed and Trainer options."""
    cls = (
        import_class(chosen["model"]["class_path"])
        if "model" in chosen
        else saved_class(checkpoint)
    )
    saved_name = checkpoint["zoo"]["class_path"]
    if cls.__qualname__ != saved_name.rpartition(".")[2]:
        raise UserError(f"this checkpoint holds a {model_name(saved_name)}. Leave out --model.")
    continues = command == "fit" and "optimizer_states" in checkpoint
    data = checkpoint.get("datamodule_hyper_parameters", {})
    data = {k: v for k, v in data.items() if continues or k not in EVALUATION_OPTIONS}
    model = constructor_options(cls, checkpoint["hyper_parameters"])
    data_class = import_class(chosen["data"]["class_path"])
    if continues and data_class is CommentData and "others" in data:
        data_class = Mixture
    data = constructor_options(data_class, data)
    if "class_path" in json.dumps([model, data], default=str):
        raise UserError("this checkpoint's options name classes to create, which zoo refuses.")
    settings: Config = {
        "model": {"class_path": class_path(cls), "init_args": model},
        "data": {"class_path": class_path(data_class), "init_args": data},
    }
    run = checkpoint.get("run", {}).get("config", {})
    kept = ["seed_everything", *(["stages", "test", "generate"] if continues else [])]
    settings |= plain_options({key: run.get(key) for key in kept})
    if continues:
        trainer = plain_options(run.get("trainer", {}))
        settings["trainer"] = {key: trainer[key] for key in TRAINING_OPTIONS if key in trainer}
    return settings
