"""`zoo demo`."""

import sys
from argparse import ArgumentParser
from pathlib import Path

from zoo.cli import COMMANDS
from zoo.cli.lightning import ZooCLI, carry_out, quiet_libraries
from zoo.registry import CONTROLS, MODELS
from zoo.report.terminal import print_metrics, print_samples
from zoo.runs.folders import RUNS, new_folder

QUIET = ("--trainer.devices", "1", "--trainer.enable_progress_bar", "false")


def main(command: str, arguments: list[str]) -> None:
    parser = ArgumentParser(
        "zoo demo",
        description=f"{COMMANDS[command][1]}. Other options go to each `zoo fit`.",
        epilog="Example: zoo demo --data demo-hot",
    )
    parser.add_argument("--out", type=Path, help="the folder for the runs (default: runs/demo)")
    options, for_fit = parser.parse_known_args(arguments)
    out = options.out or new_folder(RUNS / "demo")
    folders = {}
    with quiet_libraries():
        for number, name in enumerate(MODELS, start=1):
            print(f"[{number}/{len(MODELS)}] {name}", file=sys.stderr)
            recipe = [] if name in CONTROLS else ["--config", "small", "--config", "demo"]
            given = ["--model", name, *recipe, "--data", "demo", *QUIET, "--out", str(out / name)]
            folders[name] = carry_out(ZooCLI("fit", given + for_fit))
    print_metrics(list(folders.values()))
    print_samples([folder for name, folder in folders.items() if name not in CONTROLS], clips=3)
    print(f"Written to {out}")
