"""The help and the option errors of `zoo fit`, `validate`, `test` and `predict`."""

import re
from argparse import ArgumentError
from collections.abc import Iterator
from contextlib import contextmanager

from zoo.cli.common import Parser
from zoo.cli.groups import GROUPS, group_options, show_group_help
from zoo.cli.mistakes import explained, own_errors
from zoo.errors import UserError

EXAMPLES = {
    "fit": (
        "--model comheat --config small --data demo",
        "--model frnn --data demo --model.width 64 --trainer.max_steps 200",
    ),
    "validate": ("--ckpt_path runs/comheat-demo/best.ckpt --generate false",),
    "test": ("--ckpt_path runs/comheat-demo/best.ckpt", "--model overlap --data demo"),
    "predict": ("--ckpt_path runs/comheat-demo/best.ckpt --decoding.n 5",),
}
# Each flag's placeholder and meaning.
OPTIONS = {
    "--model": ("NAME", "a name from `zoo list`, or a class path"),
    "--data": ("NAME", "a dataset; a+b trains on both"),
    "--ckpt_path": ("FILE", "a checkpoint; it supplies --model and --data"),
    "--config": ("NAME", "a recipe, such as small, or a YAML file; repeatable"),
    "--out": ("DIR", "the folder to write (default: a new one under runs/)"),
    "--stages": ("A,B", "run only these stages"),
    "--test": ("false", "do not test the best checkpoint"),
    "--generate": ("false", "when testing, only rank"),
    "--held_out_from": ("[A,B]", "do not test on copies of these datasets' training videos"),
    "--seed_everything": ("N", "the seed (default: 0)"),
    "--wandb": (None, "mirror the run in Weights & Biases"),
    "--print_config": (None, "print every option as YAML, and exit"),
}
ONLY_IN_FIT = ("--stages", "--test")
NAMED_CLASS = re.compile(r"""Parser key "(\w+)".*?class_path '([\w.]+)'""", re.DOTALL)


def main(command: str, arguments: list[str]) -> None:
    parser = described(command)
    show_group_help(parser.prog, GROUPS, arguments)
    if {"-h", "--help"} & set(arguments):
        parser.parse_args(["--help"])
    from zoo.cli import lightning  # takes seconds

    lightning.main(command, arguments)


def described(command: str) -> Parser:
    parser = Parser(command, *EXAMPLES[command], groups=list(GROUPS))
    needed = "--model NAME --data NAME" if command == "fit" else "--ckpt_path FILE"
    parser.usage = f"{parser.prog} {needed} [OPTIONS]"
    for flag, (placeholder, meaning) in OPTIONS.items():
        if placeholder is None:
            parser.add_argument(flag, action="store_true", help=meaning)
        elif command == "fit" or flag not in ONLY_IN_FIT:
            parser.add_argument(flag, metavar=placeholder, help=meaning)
    return parser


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
