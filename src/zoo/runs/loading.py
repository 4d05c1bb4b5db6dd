"""Open a checkpoint without running anything from it."""

import sys
from pathlib import Path
from typing import Any

import torch
from jsonargparse import ArgumentParser

from zoo.errors import UserError
from zoo.model import CHECKPOINT_FORMAT, CommentModel
from zoo.registry import MODELS, import_class

Checkpoint = dict[str, Any]


def read_checkpoint(path: str | Path) -> Checkpoint:
    """The checkpoint's tensors and plain values. Tensors are read from disk when used."""
    if not Path(path).is_file():
        raise UserError(f"{path} is not a file. Give a checkpoint, such as RUN_FOLDER/best.ckpt.")
    try:
        checkpoint: Checkpoint = torch.load(path, "cpu", weights_only=True, mmap=True)
        version = checkpoint["zoo"]["format"]
    except Exception as error:  # a broken pickle can raise anything
        raise UserError(
            f"{path} is not a whole zoo checkpoint, or holds objects that zoo refuses to run.\n"
            "Use best.ckpt or last.ckpt from a run folder, or copy the file again."
        ) from error
    if version > CHECKPOINT_FORMAT:
        raise UserError(f"{path} has format {version}, from a newer zoo. Upgrade zoo.")
    return checkpoint


def saved_class(checkpoint: Checkpoint) -> type[CommentModel]:
    """The checkpoint's model class, if it is zoo's or its module is loaded already.

    Importing whatever module a file names would run code at the file's request.
    """
    path = checkpoint["zoo"]["class_path"]
    module, _, name = path.rpartition(".")
    if path in MODELS.values():
        import_class(path)
    found = vars(sys.modules[module]).get(name) if module in sys.modules else None
    if not (isinstance(found, type) and issubclass(found, CommentModel)):
        raise UserError(
            f"this checkpoint's model, {path}, is not part of zoo. If you trust that code, add "
            f"--model {path} (in Python, import it first)."
        )
    return found


def constructor_options(cls: type, hyperparameters: Any) -> dict[str, Any]:
    """Those hyperparameters that the class takes as options; it may fix others of its bases."""
    accepted = ArgumentParser().add_class_arguments(cls, fail_untyped=False)
    return {name: value for name, value in hyperparameters.items() if name in accepted}


def load_weights(model: CommentModel, checkpoint: Checkpoint) -> None:
    """Give the model the checkpoint's tokenizer, features and weights."""
    model.on_load_checkpoint(checkpoint)
    try:
        model.load_state_dict(checkpoint["state_dict"])
    except RuntimeError as error:
        raise UserError(
            f"the checkpoint does not fit this model: {str(error).splitlines()[1].strip()[:200]}\n"
            "Leave out --model and the options that change its size."
        ) from error


def load_model(path: str | Path, **options: Any) -> CommentModel:
    """The model in a checkpoint, ready to score and generate. `options` replace saved ones."""
    checkpoint = read_checkpoint(path)
    cls = saved_class(checkpoint)
    model = cls(**constructor_options(cls, checkpoint["hyper_parameters"]) | options)
    load_weights(model, checkpoint)
    return model.eval()
