"""`zoo list`."""

from zoo.cli.common import Parser, print_json
from zoo.registry import MODELS, dataset_names, grids, recipes


def main(command: str, arguments: list[str]) -> None:
    options = Parser(command, "--json").read(arguments)
    names = {
        "models": list(MODELS),
        "datasets": dataset_names(),
        "recipes": list(recipes()),
        "grids": list(grids()),
    }
    if options.json:
        print_json(names)
        return
    for kind, listed in names.items():
        print(f"{kind}:", *listed, sep="\n  ")
