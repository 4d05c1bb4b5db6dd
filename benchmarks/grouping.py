"""Does sharing a context between comments cost quality? Time to the same validation loss.

    python benchmarks/grouping.py --data livebot [--steps 3000]

Trains the small Unified Transformer twice: as usual, and with comments drawn one by one, each with
its own context, as the authors' code draws them. Times are CPU seconds, without validation.
"""

import argparse
import tempfile
import time

import yaml
from lightning import Callback

from zoo.baselines.unified_transformer import UnifiedTransformer
from zoo.data import batching
from zoo.data.datamodule import CommentData
from zoo.registry import recipes
from zoo.runs.training import fit

VALIDATIONS = 10


class Curve(Callback):
    def __init__(self):
        self.points, self.seconds, self.since = [], 0.0, 0.0

    def __deepcopy__(self, memo):  # each Trainer copies its callbacks
        return self

    def on_train_start(self, *_):
        self.since = time.process_time()

    def on_validation_start(self, *_):
        self.seconds += time.process_time() - self.since

    def on_validation_end(self, trainer, _):
        loss = float(trainer.callback_metrics["val/loss"])
        self.points.append((trainer.global_step, self.seconds, loss))
        self.since = time.process_time()


def train(group_size, arguments):
    batching.GROUP_SIZE = group_size
    recipe = yaml.safe_load(recipes()["unified-transformer/small"].read_text(encoding="utf-8"))
    curve = Curve()
    trainer = recipe["trainer"] | {
        "max_steps": arguments.steps,
        "val_check_interval": arguments.steps // VALIDATIONS,
        "check_val_every_n_epoch": None,
        "accelerator": "cpu",
        "enable_progress_bar": False,
        "callbacks": [curve],
    }
    model, data = UnifiedTransformer(**recipe["model"]["init_args"]), CommentData(arguments.data)
    with tempfile.TemporaryDirectory() as folder:
        fit(model, data, folder, trainer=trainer, seed=arguments.seed, test=False)
    return curve.points


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", required=True)
    parser.add_argument("--steps", type=int, default=3000)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()

    sizes = {"grouped": batching.GROUP_SIZE, "one by one": 1}
    curves = {name: train(size, arguments) for name, size in sizes.items()}
    goal = max(min(loss for *_, loss in points) for points in curves.values())
    print(f"| Comments | Final loss | Seconds | Steps to {goal:.3f} | Seconds to it |")
    for name, points in curves.items():
        steps, seconds, _ = next(point for point in points if point[2] <= goal)
        print(f"| {name} | {points[-1][2]:.3f} | {points[-1][1]:.0f} | {steps} | {seconds:.0f} |")


if __name__ == "__main__":
    main()
