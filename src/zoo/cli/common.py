"""What the commands share."""

import json
from argparse import ArgumentParser, Namespace, RawDescriptionHelpFormatter
from collections.abc import Callable, Sequence
from textwrap import fill
from typing import Any, NoReturn

from zoo.cli import COMMANDS
from zoo.cli.groups import create_groups, group_options, show_group_help
from zoo.cli.mistakes import explained, unknown_option
from zoo.errors import UserError

Pairs = list[tuple[str, str]]


class Parser(ArgumentParser):
    """A command's parser: its help ends in examples, and its complaints are UserErrors.

    Args:
        groups: Those that the command also takes, such as `decoding` for --decoding.n.
    """

    def __init__(
        self, command: str, *examples: str, groups: Sequence[str] = (), about: str = ""
    ) -> None:
        more = ", ".join(f"--{name}.help" + " NAME" * (name == "model") for name in groups)
        more = fill(more, initial_indent="  ", subsequent_indent="  ", break_on_hyphens=False)
        ending = [f"more options:\n{more}"] if groups else []
        ending.append("example:" + "".join(f"\n  zoo {command} {line}" for line in examples))
        super().__init__(
            f"zoo {command}",
            description=about or f"{COMMANDS[command][1]}.",
            epilog="\n\n".join(ending),
            formatter_class=RawDescriptionHelpFormatter,
        )
        self.groups = groups
        self.add_argument("--json", action="store_true", help="print one JSON object")

    @property
    def flags(self) -> list[str]:
        return list(self._option_string_actions)

    def error(self, message: str) -> NoReturn:
        raise UserError(explained(message, self.prog, self.known))

    def known(self) -> list[str]:
        return [*self.flags, *group_options(self.groups)]

    def read(self, arguments: list[str]) -> Namespace:
        """The options, with each group as an object of its class."""
        show_group_help(self.prog, self.groups, arguments)
        own, grouped = self.split(arguments, lambda name: name.partition(".")[0] in self.groups)
        options = self.parse_intermixed_args(own)
        if self.groups:
            vars(options).update(create_groups(self.groups, grouped, self.error))
        return options

    def split(self, arguments: list[str], passes: Callable[[str], bool]) -> tuple[list[str], Pairs]:
        """The parser's own arguments, and the name and value of each option that it passes on."""
        own: list[str] = []
        passed: Pairs = []
        words = iter(arguments)
        for word in words:
            flag, joined, value = word.partition("=")
            if not flag.startswith("--") or flag in self.flags or not passes(flag[2:]):
                own.append(word)
            elif (value := value if joined else next(words, "")) and not value.startswith("--"):
                passed.append((flag[2:], value))
            elif flag in (known := self.known()):
                self.error(f"{flag} needs a value.")
            else:
                self.error(unknown_option(flag, known))
        return own, passed


def print_json(value: dict[str, Any]) -> None:
    print(json.dumps(value))
