"""Tiny models and files for the tests."""

import json
from pathlib import Path

import torch
from torch.testing import assert_close

from zoo.registry import MODELS, import_class
from zoo.testing import TOLERANCE

BLOCKS = {"width": 32, "heads": 2, "hidden": 48}
TINY = {
    "s2s-ic": {"width": 32},
    "frnn": {"width": 32},
    "unified-transformer": {**BLOCKS, "layers": 2},
    "mml-cg": {**BLOCKS, "layers": 2},
    "klvcg": {**BLOCKS, "encoder_layers": 1, "quick_start": True},
    "matching-transformer": {**BLOCKS, "layers": 2},
    "echo": {"width": 8, "writer_width": 32, "gram_dropout": 0.0},
    "comheat": {
        "backbone": "scratch",
        "scratch_width": 64,
        "scratch_layers": 2,
        "max_sample_tokens": 8,
    },
}


def tiny_options(name):
    return {"vocabulary_size": 700, **TINY[name]} if name in TINY else {}


def tiny_model(name, **options):
    return import_class(MODELS[name])(**tiny_options(name) | options)


def tiny_flags(name):
    options = (f"--model.{key} {value}" for key, value in tiny_options(name).items())
    return " ".join([f"--model {name}", *options])


def assert_same_with_gradients(model, fast, expected):
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    both = [
        (values, torch.autograd.grad(values.mean(), weights, materialize_grads=True))
        for values in (fast, expected)
    ]
    assert_close(*both, **TOLERANCE)


def read_lines(path):
    return [json.loads(line) for line in Path(path).read_bytes().splitlines()]


def write_lines(path, records):
    path.parent.mkdir(parents=True, exist_ok=True)
    lines = (json.dumps(record, ensure_ascii=False) + "\n" for record in records)
    path.write_text("".join(lines), encoding="utf-8")


def weights(path):
    saved = torch.load(path, weights_only=True)["state_dict"]
    return {key: value for key, value in saved.items() if torch.is_tensor(value)}


def snapshot(folder):
    """The contents of every file under a folder, locks aside."""
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path: path.read_bytes() for path in files if not path.name.endswith(".lock")}


class RunsCode:
    """Unpickling this creates the file `hacked`."""

    def __reduce__(self):
        return open, ("hacked", "w")
