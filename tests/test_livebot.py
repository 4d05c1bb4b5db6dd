import os
import pickle
import shutil
import subprocess
import sys
import threading
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import RunsCode, snapshot, tiny_flags
from releases import write_livebot

from zoo.data.batch import Nearby
from zoo.data.catalog import open_dataset
from zoo.data.contexts import context_at
from zoo.data.releases.layouts import RELEASES
from zoo.data.releases.torch_files import load_tensors


@pytest.mark.parametrize("legacy", [True, False])
def test_the_release_is_read(zoo, legacy):
    write_livebot("download/data", legacy=legacy)
    stats = zoo.json("import livebot download")
    assert (stats["videos"], stats["comments"], stats["likes"]) == (6, 108, None)
    store = open_dataset("livebot")
    clip = next(c for c in store.clips("test") if (c.video_id, c.second) == ("4", 6))
    release = next(found for found in clip.lists if found.kind == "release")
    assert release.texts == ["视频4第6秒评论0", "视频4第6秒评论1", "视频0第1秒评论0", "别的话"]
    assert release.humans == 2
    context = context_at(store, 4, 6)
    assert context.nearby == (Nearby("前一秒", -1), Nearby("good job", 1))
    assert context.frames.values[:, 0].tolist() == [403, 404, 405, 406, 407]  # second 6 is frame 5
    assert context_at(store, 4, 1).nearby == ()
    assert context_at(store, 4, 1).frames.offsets.tolist() == [0, 1, 2, 3, 4]


def test_training_contexts_follow_the_test_recipe(zoo):
    zoo("import livebot", write_livebot("release"))
    nearby = context_at(open_dataset("livebot"), 1, 6).nearby
    assert [comment.text[4] for comment in nearby] == list("55774")
    assert [comment.offset for comment in nearby] == [-1, 1, -2, 2, -3]


@pytest.mark.parametrize("legacy", [True, False])
def test_tensors_are_read_as_torch_reads_them(legacy):
    whole = torch.randn(6, 8)
    saved = {
        "row": whole[2],
        "column": whole[:, 3],
        "half": whole.half().T,
        "double": whole.double(),
    }
    torch.save(saved, "tensors.pkl", _use_new_zipfile_serialization=not legacy)
    for key, tensor in load_tensors(Path("tensors.pkl")).items():
        assert np.array_equal(tensor.read(), saved[key].numpy())


def test_features_saved_on_a_gpu_are_read(zoo, monkeypatch):
    monkeypatch.setattr(torch.serialization, "location_tag", lambda storage: "cuda:0")
    release = write_livebot("release")
    assert b"cuda:0" in (release / "res18.pkl").read_bytes()
    assert zoo.json("import livebot release")["inputs"] == ["nearby", "frames"]


def cut(path, keep):
    path.write_bytes(path.read_bytes()[:keep])


FAULTS = {
    "lacks res18.pkl": lambda r: (r / "res18.pkl").unlink(),
    "train-context.json, line 48": lambda r: cut(r / "train-context.json", -20),
    "line 1, is not a whole record: it has no field": lambda r: (
        r / "dev-candidate.json"
    ).write_text("{}"),
    "holds no records": lambda r: cut(r / "test-candidate.json", 0),
    "size (2048,), not (512,)": lambda r: write_livebot(r, size=2048),
    "ends before its last tensor": lambda r: cut(r / "res18.pkl", -100),
    "lacks 5 of the videos": lambda r: torch.save({0: {0: torch.zeros(512)}}, r / "res18.pkl"),
    "open, which zoo never does": lambda r: torch.save({0: RunsCode()}, r / "res18.pkl"),
    "it asks to run": lambda r: (r / "res18.pkl").write_bytes(pickle.dumps(RunsCode())),
}


@pytest.mark.parametrize("message", FAULTS)
def test_a_faulty_release_is_named_and_changes_nothing(zoo, message):
    release = write_livebot("release")
    zoo("import livebot release")
    before = snapshot("data")
    FAULTS[message](release)
    assert message in zoo.error("import livebot release")
    assert snapshot("data") == before
    assert not Path("hacked").exists()


KILLED_IMPORT = """
import os, sys
from zoo.cli import main
import zoo.ingest.importer

def die(event, arguments):
    global left
    if event in ("os.rename", "os.remove", "os.rmdir", "os.mkdir") and not (left := left - 1):
        os._exit(9)

for point in range(1, 100):
    if not os.fork():
        left = point
        sys.addaudithook(die)
        os._exit(main(["import", "livebot", "new"]))
    code = os.waitstatus_to_exitcode(os.wait()[1])
    os.system(f"cp -r data after-{point} && rm -r data && cp -r before data")
    if code != 9:
        sys.exit(code)
"""


def test_an_import_killed_at_any_file_operation_leaves_a_whole_dataset(zoo):
    old = zoo.json("import livebot", write_livebot("old"))
    shutil.copytree("data", "before")
    records = write_livebot("new") / "train-context.json"
    records.write_bytes(b"".join(records.read_bytes().splitlines(keepends=True)[:-1]))
    subprocess.run(
        [sys.executable, "-c", KILLED_IMPORT], check=True, capture_output=True, timeout=120
    )
    counts = []
    for point in range(1, len(list(Path().glob("after-*"))) + 1):
        os.environ["ZOO_DATA"] = f"after-{point}"
        counts.append(zoo.json("stats livebot")["comments"])
        assert zoo.json("import livebot new")["comments"] == old["comments"] - 1
    assert set(counts) == {old["comments"], old["comments"] - 1}
    assert counts == sorted(counts, reverse=True)


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Serves the folder `site`, in place of the release's host."""
    (tmp_path / "site").mkdir()
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / "site")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as running:
        threading.Thread(target=running.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        url = f"http://127.0.0.1:{running.server_port}/release"
        monkeypatch.setitem(RELEASES, "livebot", replace(RELEASES["livebot"], url=url))
        yield tmp_path / "site/release"
        running.shutdown()


@pytest.mark.parametrize("kind", ["zip", "gztar"])
def test_fit_downloads_the_release_once(zoo, server, kind):
    write_livebot("release/data")
    Path(shutil.make_archive("packed", kind, "release")).rename(server)
    metrics = zoo.json(f"fit {tiny_flags('comheat')} --data livebot --trainer.max_steps 1")
    assert metrics["release/lists"] == 6
    server.unlink()
    assert zoo.json("stats livebot")["videos"] == 6
    assert not list(Path("data").rglob("res18.pkl"))


@pytest.mark.parametrize(
    "answer", [None, b"<html>Quota exceeded</html>", b"PK\x05\x06" + bytes(18)]
)
def test_a_failed_download_says_where_to_get_the_files(zoo, server, answer):
    if answer:
        server.write_bytes(answer)
    message = zoo.error("fit --model unified-transformer --data livebot")
    assert "drive.google.com" in message
    assert "zoo import livebot FOLDER" in message
    assert not Path("data/livebot").exists()
    assert not Path("runs").exists()
