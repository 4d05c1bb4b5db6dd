"""Errors that the user can fix."""

from collections.abc import Iterable
from difflib import get_close_matches


class UserError(Exception):
    """A cause and its remedy. The command line prints it without a traceback."""


def unknown_name(kind: str, name: str, known: Iterable[str], remedy: str = "") -> UserError:
    """The error for a name that is not among `known`, with the closest one suggested."""
    names = list(known)
    close = get_close_matches(name.lower(), names, n=1)
    suggestion = f" Did you mean {close[0]!r}?" if close else ""
    lines = [f"unknown {kind} {name!r}.{suggestion}", f"Known: {', '.join(names)}", remedy]
    return UserError("\n".join(filter(None, lines)))
