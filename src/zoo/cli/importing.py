"""`zoo import`."""

from pathlib import Path

from zoo.cli.common import new_parser, print_json
from zoo.cli.stats import print_stats
from zoo.data.stats import dataset_stats
from zoo.errors import UserError
from zoo.ingest.importer import import_dataset


def main(command: str, arguments: list[str]) -> None:
    parser = new_parser(command, "zoo import mine videos.csv comments.csv --column text=body")
    parser.add_argument("name", help="the dataset to create or add to")
    parser.add_argument("paths", nargs="+", type=Path, help="a release folder, or tables")
    parser.add_argument(
        "--column",
        action="append",
        default=[],
        metavar="FIELD=HEADER",
        help="read a field from the column with this header",
    )
    parser.add_argument("--replace", action="store_true", help="discard what the dataset holds")
    options = parser.parse_intermixed_args(arguments)
    if malformed := [pair for pair in options.column if "=" not in pair]:
        raise UserError(f"--column takes FIELD=HEADER, such as text=body, not {malformed[0]!r}.")
    columns = dict(pair.split("=", 1) for pair in options.column)
    store, notes = import_dataset(options.name, options.paths, columns, options.replace)
    stats = {"name": options.name, **dataset_stats(store)}
    if options.json:
        print_json(stats | {"notes": {what: len(where) for what, where in notes.items()}})
        return
    print_stats(stats)
    for what, where in notes.items():
        print(f"{what}: {len(where):,} (first: {where[0]})")
