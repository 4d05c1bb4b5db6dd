"""What the commands share."""

import json
from argparse import ArgumentParser
from typing import Any

from zoo.cli import COMMANDS


def new_parser(command: str, example: str) -> ArgumentParser:
    parser = ArgumentParser(
        f"zoo {command}", description=f"{COMMANDS[command][1]}.", epilog=f"Example: {example}"
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    return parser


def print_json(value: dict[str, Any]) -> None:
    print(json.dumps(value))
