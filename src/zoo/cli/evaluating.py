"""`zoo evaluate`."""

from pathlib import Path

from zoo.cli.common import Parser, print_json
from zoo.data.catalog import open_dataset
from zoo.data.variants import variant_of
from zoo.metrics.text.names import LABELS, TOKENS
from zoo.metrics.text.scoring import TextScores
from zoo.outside.reading import read_outputs
from zoo.outside.scoring import score_outputs
from zoo.report.terminal import console, table
from zoo.text import printable


def main(command: str, arguments: list[str]) -> None:
    parser = Parser(command, "outputs.jsonl --data demo", groups=["text", "hotness", "chat"])
    parser.add_argument("file", type=Path, help='JSON Lines of {"text": ..., "references": [...]}')
    parser.add_argument("--data", help="a dataset, for hotness and the copy rate")
    options = parser.read(arguments)
    outputs = read_outputs(options.file)
    store = variant_of(open_dataset(options.data), None) if options.data else None
    chat = options.chat if options.chat.model else None
    scores = score_outputs(outputs, store, options.text, options.hotness, chat)
    counts = {"clips": len(outputs), "comments": sum(len(output.comments) for output in outputs)}
    if options.json:
        about = {"variants": scores.variants, "absent": scores.absent}
        print_json(counts | dict.fromkeys(scores.absent) | scores.metrics | about)
    else:
        _print(scores, "Measured on {comments:,} comments for {clips:,} clips".format(**counts))


def _print(scores: TextScores, title: str) -> None:
    shown = table(title, "Metric", "Value", "95% interval", "Variant")
    for key, value in scores.metrics.items():
        name, _, part = key.partition("/")
        if not key.endswith(("/low", "/high")):
            digits = 3 if scores.variants.get(name, "").startswith("raw") else 1
            ends = (scores.metrics.get(f"{key}/{end}") for end in ("low", "high"))
            interval = " to ".join(f"{end:.{digits}f}" for end in ends if end is not None)
            variant = scores.variants.get(name, "") if part in ("", "total") else ""
            label = LABELS.get(name, name) + f": {part.replace('_', ' ')}" * bool(part)
            variant = printable(variant.removesuffix(f"; {TOKENS}"))
            shown.add_row(label, f"{value:.{digits}f}", interval, variant)
    console().print(shown)
    print(f"\nUnless a variant names others, {TOKENS}.")
    for name, reason in scores.absent.items():
        print(f"{LABELS[name]} is absent: {reason}.")
