"""Keep a user's terminal to what matters: no advice for programmers, and no bar for short work."""

import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

Item = TypeVar("Item")
PATIENCE = 3  # seconds


def progress(items: Iterable[Item], doing: str, total: int | None = None) -> Iterable[Item]:
    """The items, with a bar on a terminal if they take long. It is gone afterwards."""
    from tqdm import tqdm

    return tqdm(items, doing, total, leave=False, disable=None, delay=PATIENCE)


@contextmanager
def one_line_warnings() -> Iterator[None]:
    """Show each warning once, without its place in the source."""
    shown = set()

    def show(message: Warning | str, *_: Any, **__: Any) -> None:
        if str(message) not in shown:
            shown.add(str(message))
            print(f"warning: {message}", file=sys.stderr)

    with warnings.catch_warnings():
        warnings.showwarning = show
        yield


@contextmanager
def quiet_transformers() -> Iterator[None]:
    """Hold back its reports on unused weights, and the advice that `generate` repeats."""
    from transformers.utils import logging

    level = logging.get_verbosity()
    logging.set_verbosity_error()
    try:
        yield
    finally:
        logging.set_verbosity(level)
