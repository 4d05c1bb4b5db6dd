"""The manual's pages, and the examples in them."""

import re
import shlex
import tomllib
from itertools import groupby
from pathlib import Path

import pytest

from zoo.cli import grids
from zoo.cli.common import Parser
from zoo.cli.lightning import ZooCLI
from zoo.cli.running import EXAMPLES as LIGHTNING_COMMANDS
from zoo.registry import MODELS

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.glob("*.md"))]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL)


def saved_files(page):
    """The text of each file that the page asks the reader to save, by its name."""
    asked = r"Save this as `(.+?)`:\n\n```\w+\n(.*?)```"
    return dict(re.findall(asked, (DOCS / page).read_text("utf-8"), re.DOTALL))


def commands(page):
    """The words of each shell command. `python -m zoo`, or zoo under a launcher, begins at zoo."""
    for block in blocks(page, "(?:sh|bash)"):
        for line in block.replace("\\\n", " ").splitlines():
            words = shlex.split(re.sub(r"\s[|>].*", "", line), comments=True)
            for joins, own in groupby(words, lambda word: word in ("&&", "&", ";")):
                if not joins:
                    yield list(own)


class Parsed(BaseException):
    """Ends a command once its options are read."""


def stop(*_):
    raise Parsed


def then_stop(function):
    return lambda *arguments: stop(function(*arguments))


def value_of(flag, words):
    return words[words.index(flag) + 1] if flag in words else ""


def parse_only(zoo, words, subject=""):
    """Fails unless the real parser takes them. `subject` may name a checkpoint's model."""
    with pytest.MonkeyPatch.context() as patch, pytest.raises((Parsed, SystemExit)) as ended:
        if words[0] in LIGHTNING_COMMANDS:
            patch.setattr(ZooCLI, "before_instantiate_classes", stop)
            if checkpoint := value_of("--ckpt_path", words):  # its model stands in for it
                model = next((name for name in MODELS if name in checkpoint + subject), "comheat")
                rest = (word for word in words[1:] if word not in ("--ckpt_path", checkpoint))
                words = [words[0], "--model", model, "--data", "demo", *rest]
        patch.setattr(Parser, "read", then_stop(Parser.read))
        patch.setattr(grids, "benchmark", stop)
        zoo("", *words)
    assert not getattr(ended.value, "code", 0)
