"""Explain a mistake in the options of `zoo fit`, `validate`, `test` or `predict`."""

import re
from argparse import ArgumentError
from collections.abc import Iterator
from contextlib import contextmanager

from zoo.cli.groups import GROUPS, group_options
from zoo.cli.mistakes import explained, own_errors
from zoo.cli.running import described
from zoo.errors import UserError

NAMED_CLASS = re.compile(r"""Parser key "(\w+)".*?class_path '([\w.]+)'""", re.DOTALL)


@contextmanager
def option_errors(program: str) -> Iterator[None]:
    """Turn LightningCLI's complaints into messages with the remedy."""
    try:
        with own_errors():
            yield
    except ArgumentError as error:
        classes = dict(NAMED_CLASS.findall(str(error)))

        def known() -> list[str]:
            return [*described("fit").flags, *group_options(GROUPS, classes)]

        raise UserError(explained(str(error), program, known)) from error
