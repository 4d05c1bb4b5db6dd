"""Train Echo's ranker briefly without each of its parts, and rank the dev lists.

python benchmarks/echo_parts.py --data livebot --out FOLDER
"""

import argparse
from contextlib import nullcontext
from pathlib import Path
from unittest.mock import patch

import numpy as np

from zoo.data.datamodule import CommentData
from zoo.echo.associations import FOLDS, Associations, Vectors
from zoo.echo.model import Echo
from zoo.echo.negatives import Negatives
from zoo.echo.ranker import Ranker
from zoo.files import read_json
from zoo.runs.evaluation import evaluate
from zoo.runs.training import fit

METRICS = ("balanced/recall@1", "balanced/mrr", "same-video/recall@1", "same-video/mrr")


def changing(owner, name, change):
    """Pass what a method returns, and its object, through `change`."""
    method = getattr(owner, name)
    return patch.object(owner, name, lambda own, *a, **k: change(method(own, *a, **k), own))


def hear_all_encoders(_, negatives):
    negatives.encoders = np.full_like(negatives.encoders, 1 / FOLDS)


WITHOUT = {
    "nothing": nullcontext(),
    "units": changing(Ranker, "by_unit", lambda found, _: 0 * found),
    "texts": changing(Ranker, "by_text", lambda found, _: 0 * found),
    "associations": changing(
        Associations, "forward", lambda found, _: Vectors(*(0 * part.detach() for part in found))
    ),
    "folds": changing(Negatives, "__init__", hear_all_encoders),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", required=True)
    parser.add_argument("--out", required=True, type=Path)
    parser.add_argument("--steps", type=int, default=500)
    arguments = parser.parse_args()

    quiet = {"enable_progress_bar": False}
    print("| Without |", " | ".join(METRICS), "|")
    for part, removal in WITHOUT.items():
        model, out = Echo(), arguments.out / part
        model.generates_in_test = False
        data = CommentData(arguments.data, lists=["balanced", "same-video"])
        with removal:
            trainer = quiet | {"max_steps": arguments.steps}
            fit(model, data, out, trainer=trainer, stages=["rank"], test=False)
            evaluate(model, data, out / "dev", trainer=quiet, command="validate")
        found = read_json(out / "dev" / "metrics.json")
        print(f"| {part} |", " | ".join(f"{found[key]:.3g}" for key in METRICS), "|", flush=True)


if __name__ == "__main__":
    main()
