"""Create the Trainer of a stage or an evaluation from the user's options."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from pathlib import Path
from typing import Any

from lightning import Callback, Trainer
from lightning.fabric.utilities.exceptions import MisconfigurationException
from lightning.fabric.utilities.warnings import PossibleUserWarning
from lightning.pytorch import callbacks as lightning_callbacks
from lightning.pytorch.plugins.io import CheckpointIO

from zoo.errors import UserError
from zoo.runs.checkpointer import AtomicCheckpointIO
from zoo.runs.progress import ProgressBar
from zoo.runs.strategies import check_processes, chosen_strategy

TrainerOptions = dict[str, Any]
NULLABLE = ("check_val_every_n_epoch",)  # for the other options, None means "not given"
IGNORED_WARNINGS = (
    ".*LeafSpec",
    "predict returned None",
    ".*all_gather_into_tensor` is deprecated",
)


def new_trainer(
    options: TrainerOptions, folder: Path, *callbacks: Callback, **defaults: Any
) -> Trainer:
    """A Trainer that shares no state with earlier ones, apart from the user's loggers.

    Those are added to the default logger, not put in its place.
    """
    given = {
        name: value if name == "logger" else deepcopy(value)
        for name, value in options.items()
        if value is not None or name in NULLABLE
    }
    given["strategy"] = chosen_strategy(given.get("strategy", "auto"))
    if "logger" in defaults and given.get("logger"):
        added = [] if given["logger"] is True else listed(given["logger"])
        given["logger"] = [*added, defaults["logger"]]
    theirs, plugins = listed(given.pop("callbacks", [])), listed(given.pop("plugins", []))
    if given.get("enable_progress_bar", True) and not _has(theirs, lightning_callbacks.ProgressBar):
        theirs.append(ProgressBar())
    if not _has(plugins, CheckpointIO):
        plugins.append(AtomicCheckpointIO())
    settings: TrainerOptions = {
        "default_root_dir": folder,
        "enable_checkpointing": _has(theirs, lightning_callbacks.Checkpoint),
        "enable_model_summary": False,
        "num_sanity_val_steps": 0,
        "logger": False,
    }
    try:
        trainer = Trainer(
            callbacks=[*theirs, *callbacks], plugins=plugins, **(settings | defaults | given)
        )
        check_processes(trainer)
    except (ValueError, MisconfigurationException) as error:
        raise UserError(f"the Trainer refuses its options: {error}") from error
    return trainer


@contextmanager
def quiet_lightning() -> Iterator[None]:
    """Hide Lightning's notices, and its advice, which does not apply to zoo."""
    loggers = [logging.getLogger(f"lightning.{name}") for name in ("pytorch", "fabric")]
    levels = [logger.level for logger in loggers]
    for logger in loggers:
        logger.setLevel(max(logger.level, logging.WARNING))
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", PossibleUserWarning)
            for message in IGNORED_WARNINGS:
                warnings.filterwarnings("ignore", message)
            yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)


def listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _has(items: list[Any], kind: type) -> bool:
    return any(isinstance(item, kind) for item in items)
