"""Reword the complaints of argparse and jsonargparse: one cause, and the likeliest remedy."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from difflib import get_close_matches

from zoo.errors import UserError, unknown_name

UNKNOWN_FLAG = re.compile(r"unrecognized arguments:.*? --([^\s=]+)")
UNKNOWN_KEY = re.compile(r"(?:Group '(\w+)' does not accept option|Option) '(.+?)'")
KEY = re.compile(r'Parser key "(.+?)"')
WRONG_CHOICE = re.compile(r"argument (\S+): invalid choice: '(.*)' \(choose from (.*)\)")
WRONG_VALUE = re.compile(r"Expected a (?:<class '(\w+)'>|typing.Literal\[(.*)\])\. Got value: (.*)")
KINDS = {"int": "a whole number", "float": "a number", "bool": "true or false", "str": "text"}


def explained(complaint: str, program: str, known: Callable[[], Sequence[str]]) -> str:
    """A complaint of an unfamiliar form is kept as it is. `known` gives the command's flags."""
    keys = KEY.findall(complaint)
    if found := UNKNOWN_FLAG.search(complaint) or UNKNOWN_KEY.search(complaint):
        parts = [*keys, *filter(None, found.groups())]
        complaint = unknown_option(f"--{'.'.join(parts)}", known())
    elif found := WRONG_CHOICE.search(complaint):
        complaint = _wrong_choice(*found.groups())
    elif keys and (found := WRONG_VALUE.search(complaint)):
        flag, (kind, choices, value) = f"--{'.'.join(keys)}", found.groups()
        if choices:
            complaint = _wrong_choice(flag, value, choices)
        elif kind in KINDS:
            complaint = f"{flag} takes {KINDS[kind]}, not {value!r}."
    return f"{complaint}\nSee: {program} --help"


def unknown_option(flag: str, known: Sequence[str]) -> str:
    """Suggests the closest flag, also one whose group was left out, as in --max_steps."""
    group, dot, name = flag[2:].rpartition(".")
    flags = [one for one in known if one.startswith("--") and not one.endswith(("+", ".help"))]
    if dot and (own := [one for one in flags if one.startswith(f"--{group}.")]):
        same = [one for one in flags if one.endswith(f".{name}")]
        meanings = {one.rpartition(".")[2]: one for one in (*same, *own)}
    else:
        name = flag[2:]
        meanings = {one.rpartition(".")[2]: one for one in reversed(flags)}
        meanings |= {one[2:]: one for one in flags}
    close = get_close_matches(name, meanings, n=1, cutoff=0.7)
    return f"unknown option {flag}." + (f" Did you mean {meanings[close[0]]}?" if close else "")


def _wrong_choice(flag: str, value: str, choices: str) -> str:
    return str(unknown_name(flag, value, (choice.strip("'") for choice in choices.split(", "))))


@contextmanager
def own_errors() -> Iterator[None]:
    """jsonargparse wraps what a constructor raises."""
    try:
        yield
    except ValueError as error:
        if isinstance(error.__cause__, UserError):
            raise error.__cause__ from None
        raise
