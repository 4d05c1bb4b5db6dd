"""`zoo export`."""

from pathlib import Path

from zoo.cli.common import Parser, print_json


def main(command: str, arguments: list[str]) -> None:
    parser = Parser(command, "runs/comheat-mine/best.ckpt adapter")
    parser.add_argument("checkpoint", type=Path, help="of a trained ComHeat")
    parser.add_argument("folder", type=Path, help="a new folder")
    parser.add_argument("--stage", choices=["sft", "rl"], help="default: the later of the two")
    options = parser.read(arguments)
    from zoo.comheat.export import export_adapter  # after --help, since these take seconds
    from zoo.runs.loading import read_checkpoint

    stage = export_adapter(read_checkpoint(options.checkpoint), options.folder, options.stage)
    if options.json:
        print_json({"folder": str(options.folder), "stage": stage})
    else:
        print(f"Wrote the {stage} adapter to {options.folder}")
