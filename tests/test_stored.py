"""What a released zoo stored must open whole in every later one.

Each archive in tests/stored/ holds a generated dataset and miniature runs, written by the
release that introduced its format. Never rewrite one. For a new format, add one with:

    python tests/test_stored.py tests/stored/format-N.tar.xz
"""

import os
import shutil
import sys
import tarfile
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from helpers import TINY, tiny_model
from lightning import Callback

from zoo.data import demo
from zoo.data.batch import Batch, Context
from zoo.data.datamodule import CommentData
from zoo.data.writer import write_dataset
from zoo.files import read_json, write_json
from zoo.runs.loading import load_model
from zoo.runs.training import fit

ARCHIVES = sorted(Path(__file__).with_name("stored").glob("*.tar.xz"))


@pytest.fixture(params=ARCHIVES, ids=lambda path: path.name)
def stored(request):
    with tarfile.open(request.param) as archive:
        archive.extractall(filter="data")


def test_stored_checkpoints_give_their_stored_results(zoo, stored):
    checkpoints = sorted(Path("runs").glob("*/best.ckpt"))
    assert len(checkpoints) >= 7
    for checkpoint in checkpoints:
        expected = read_json(checkpoint.with_name("metrics.json"))
        found = zoo.json("test --generate false --data.lists [balanced] --ckpt_path", checkpoint)
        for key in expected.keys() & {"balanced/mr", "balanced/sum/mr"}:
            assert found[key] == pytest.approx(expected[key], abs=0.2), checkpoint


def later_roles(checkpoint):
    """What ComHeat's reward model and RL policy make of two comments."""
    model = load_model(checkpoint)
    batch = Batch([Context(title="橘猫")], [["快看橘猫", "来了"]])
    with model.acting_as("rl"):
        return [*model.rewards(batch).tolist(), *model.likelihood(batch).log_probs.tolist()]


def test_stored_comheat_stages_keep_their_weights(stored):
    checkpoint = Path("runs/comheat/best.ckpt")
    if checkpoint.with_name("roles.json").exists():
        expected = read_json(checkpoint.with_name("roles.json"))
        assert later_roles(checkpoint) == pytest.approx(expected, abs=1e-2)
    else:
        assert load_model(checkpoint).roles == ["sft"]


def test_a_stored_run_resumes(zoo, stored):
    outcome = zoo("fit --ckpt_path unfinished/last.ckpt")
    assert "resuming" in outcome.err
    assert read_json(Path("unfinished/run.json"))["finished"]


class Stop(Callback):
    def on_train_batch_end(self, trainer, *_):
        if trainer.global_step == 3:
            raise InterruptedError


def write_archive(target):
    source = demo.live(videos=20)
    signals = {
        name: replace(
            signal,
            features=replace(signal.features, shape=(*signal.features.shape[:-1], 2)),
            videos=[(key, times, x[..., :2].round()) for key, times, x in signal.videos],
        )
        for name, signal in source.signals.items()
    }
    write_dataset(Path("data/old"), replace(source, signals=signals))
    sizes = {"width": 4, "hidden": 4, "layers": 1, "scratch_width": 32, "scratch_layers": 1}

    def train(name, out, **options):
        small = {key: value for key, value in sizes.items() if key in TINY[name]}
        model = tiny_model(name, vocabulary_size=270, max_comment_tokens=12, **small)
        fit(model, CommentData("old", lists=["balanced"]), out, trainer={"max_steps": 4, **options})

    for name in TINY:
        train(name, f"whole/{name}")
        Path("runs", name).mkdir(parents=True)
        for file in ("best.ckpt", "metrics.json"):
            shutil.copy(f"whole/{name}/{file}", f"runs/{name}")
    write_json(Path("runs/comheat/roles.json"), later_roles("runs/comheat/best.ckpt"))
    with pytest.raises(InterruptedError):
        train("s2s-ic", "unfinished", val_check_interval=2, callbacks=[Stop()])
    shutil.rmtree(next(Path("data/old").glob("*/derived")))
    with tarfile.open(target, "x:xz") as archive:
        for folder in ("data/old", "runs", "unfinished"):
            archive.add(folder, filter=lambda entry: entry.replace(uname="", gname="", deep=False))


if __name__ == "__main__":
    path = Path(sys.argv[1]).resolve()
    with TemporaryDirectory() as scratch:
        os.chdir(scratch)
        os.environ["ZOO_DATA"] = "data"
        write_archive(path)
