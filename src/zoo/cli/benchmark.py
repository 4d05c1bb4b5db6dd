"""`zoo benchmark` and `zoo demo`."""

import os
from argparse import Namespace
from pathlib import Path

from zoo.cli.common import Pairs, Parser
from zoo.cli.groups import GROUPS, show_group_help
from zoo.cli.mistakes import unknown_option
from zoo.cli.running import OPTIONS
from zoo.errors import UserError
from zoo.registry import grids
from zoo.runs.folders import INDEX, RUNS, numbered
from zoo.runs.index import read_index

EXAMPLES = {
    "benchmark": ("hotvcom-table-3 --dry-run", "my-grid.yaml --seeds 0,1 --config small"),
    "demo": ("--data demo-hot",),
}


def main(command: str, arguments: list[str]) -> None:
    options, overrides = _read(_parser(command), arguments)
    if "TORCHELASTIC_RUN_ID" in os.environ or int(os.environ.get("SLURM_STEP_NUM_TASKS", 1)) > 1:
        raise UserError(
            "a grid starts its runs itself, so it cannot run under torchrun or as several tasks.\n"
            "Start it once, with --trainer.devices N. For several nodes, launch each zoo fit."
        )
    from zoo.benchmark.grid import read_grid  # after --help, since these take seconds
    from zoo.cli.grids import benchmark

    if command == "demo":
        grid, usual = (
            read_grid(str(grids()["demo"])),
            next(filter(_is_open, numbered(RUNS / "demo"))),
        )
    else:
        grid = read_grid(options.grid)
        usual = RUNS / grid.about.name
    benchmark(grid.overridden(overrides), options.out or usual, options)


def _parser(command: str) -> Parser:
    parser = Parser(command, *EXAMPLES[command], groups=list(GROUPS))
    parser.description = f"{parser.description}\nOther options go to each `zoo fit` and `zoo test`."
    add = parser.add_argument
    if command == "benchmark":
        add("grid", metavar="GRID", help="a YAML file, or a name from `zoo list`")
    add("--out", type=Path, metavar="DIR", help="the folder to write (default: one under runs/)")
    add("--runs", type=Path, metavar="DIR", help="keep the runs here, for other grids to share")
    add("--data", metavar="NAME[,NAME]", help="train and test on each of these datasets instead")
    add("--seeds", metavar="N[,N]", help="use these seeds instead")
    add("--dry-run", action="store_true", help="list the cells and the missing inputs")
    add("--isolate", action="store_true", help="give each run a process, so a crash costs one")
    add("--wandb", action="store_true", help="mirror the runs in Weights & Biases")
    return parser


def _read(parser: Parser, arguments: list[str]) -> tuple[Namespace, Pairs]:
    """The parser's own options, and those for the grid. Planning checks those of the groups."""
    show_group_help(parser.prog, GROUPS, arguments)
    own, passed = parser.split(arguments, lambda _: True)
    for name, _ in passed:
        if f"--{name}" not in OPTIONS and name.partition(".")[0] not in GROUPS:
            parser.error(unknown_option(f"--{name}", [*OPTIONS, *parser.known()]))
    options = parser.parse_args(own)
    axes = [(key, value) for key in ("data", "seeds") if (value := getattr(options, key))]
    return options, axes + passed


def _is_open(folder: Path) -> bool:
    """Whether it is new, or holds a demo that was interrupted."""
    if not (folder / INDEX).exists():
        return not folder.exists()
    return any(cell.status == "pending" for cell in read_index(folder).cells)
