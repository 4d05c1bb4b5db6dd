import json
import os
from contextlib import ExitStack
from dataclasses import dataclass

import pytest
import torch
from hypothesis import settings
from servers import Server

from zoo.cli import main
from zoo.data import demo
from zoo.data.datamodule import CommentData
from zoo.data.writer import write_dataset

settings.register_profile("quick", max_examples=60, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")
torch.set_num_threads(1)  # the models are tiny


def pytest_runtest_setup(item):
    if item.get_closest_marker("hub") and not os.environ.get("ZOO_TEST_HUB"):
        pytest.skip("downloads a model; set ZOO_TEST_HUB=1")
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    """Each test has its own working folder, datasets and environment."""
    environment = dict(os.environ)
    monkeypatch.chdir(tmp_path)
    os.environ["ZOO_DATA"] = str(tmp_path / "data")
    os.environ["ZOO_CACHE"] = str(tmp_path / "cache")
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"  # TRL's trainers report their use
    yield
    os.environ.clear()
    os.environ.update(environment)


@pytest.fixture(scope="session")
def generated_root(tmp_path_factory):
    """Holds `tiny` and `tiny-hot`, short versions of the demos. Tests only read them."""
    root = tmp_path_factory.mktemp("generated")
    write_dataset(root / "tiny", demo.live(videos=20))
    write_dataset(root / "tiny-hot", demo.hot(videos=30))
    return root


@pytest.fixture
def tiny(generated_root):
    os.environ["ZOO_DATA"] = str(generated_root)
    return CommentData("tiny")


@pytest.fixture
def server():
    """Starts HTTP servers on loopback: `server(respond)`, see `servers.Server`."""
    with ExitStack() as started:
        yield lambda respond: started.enter_context(Server(respond))


@dataclass
class Outcome:
    code: int
    out: str
    err: str


class Zoo:
    """The command line, called in this process."""

    def __init__(self, capsys):
        self.capsys = capsys

    def attempt(self, line, *more):
        self.capsys.readouterr()
        code = main([*line.split(), *map(str, more)])
        return Outcome(code, *self.capsys.readouterr())

    def __call__(self, line, *more):
        outcome = self.attempt(line, *more)
        assert outcome.code == 0, outcome.err
        return outcome

    def json(self, line, *more):
        return json.loads(self(line, *more, "--json").out)

    def error(self, line, *more):
        outcome = self.attempt(line, *more)
        assert outcome.code == 1, outcome.out
        assert "error: " in outcome.err
        return outcome.err


@pytest.fixture
def zoo(capsys):
    return Zoo(capsys)
