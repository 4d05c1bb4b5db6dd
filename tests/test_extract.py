"""`zoo extract`: caching, resuming, faults, and what it may overwrite."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import astuple
from pathlib import Path

import numpy as np
import pytest
from films import (
    ScriptedChat,
    import_videos,
    scene,
    subtitled,
    tiny_clip,
    tiny_describer,
    tiny_timm,
    tiny_whisper,
    tone,
    write_video,
)
from helpers import snapshot

from zoo.data.catalog import open_dataset
from zoo.ingest.video import extractor
from zoo.ingest.video.speech import Whisper
from zoo.ingest.video.themes import THEMES, named_theme


@pytest.fixture(scope="module")
def frames(tmp_path_factory):
    return f"--use frames={tiny_timm(tmp_path_factory.mktemp('timm'))}"


@pytest.fixture
def opened(monkeypatch):
    """The names of the files that are decoded."""
    names, open_video = [], extractor.open_video
    monkeypatch.setattr(extractor, "open_video", lambda p: names.append(p.stem) or open_video(p))
    return names


def times_of(store, name, video_id):
    track = store.tracks[name]
    return track.times[slice(*track.spans[store.video_numbers[video_id]])].tolist()


def test_live_comments_get_each_second_and_hot_ones_the_keyframes(zoo, frames):
    for name in ("live", "hot"):
        import_videos(zoo, name, live=name == "live")
        report = zoo.json(f"extract {name} {frames}")
        assert (report["videos"], report["keyframes"]["mean"], report["failed"]) == (4, 2, {})
    live, hot = open_dataset("live"), open_dataset("hot")
    assert times_of(live, "frames", "v0") == times_of(hot, "audio", "v0") == [0, 1, 2, 3]
    first, second = map(int, times_of(hot, "frames", "v0"))
    assert first < 2 <= second
    np.testing.assert_array_equal(
        hot.tracks["frames"].values[:2], live.tracks["frames"].values[[first, second]]
    )
    assert live.manifest.features == hot.manifest.features
    assert live.manifest.features["audio"].shape == (25, 64)
    assert (hot.videos[0]["keyframes"], hot.videos[0]["duration"]) == (2, pytest.approx(4, abs=0.1))


def test_all_steps_share_one_pass_and_imported_text_stays(zoo, frames, opened, monkeypatch):
    write_video("mine/v1.mp4", [subtitled("Heat the pan")] * 2, sound=tone(440, 2))
    import_videos(zoo, "mine", count=3, transcript="Typed by hand", category="Own")
    monkeypatch.setattr(Whisper, "voices", lambda _, samples: [(0, len(samples))])
    chat = ScriptedChat(monkeypatch, lambda text, _: "Food." if "pan" in text else "No idea")
    models = f"--use transcript={tiny_whisper(Path('ear'))}"
    models += f" --use description={tiny_describer(Path('eye'))}"
    _, out, err = astuple(zoo(f"extract mine --steps all {frames} {models}"))
    assert "warning: a call to the chat model failed: malformed answer.\n" in err
    assert opened == ["v0", "v1", "v2"]
    assert "keep their imported transcript: 1" in out and "no theme was found: 1" in out
    store = open_dataset("mine")
    first, second, third = store.videos
    assert (first["transcript"], first["category"]) == ("Typed by hand", "Own")
    assert (second["captions"], second["category"]) == ("Heat the pan", "Food")
    assert third["transcript"] and third["description"] and third["category"] is None
    assert len(chat.asked) == 2
    assert store.manifest.texts["description"].endswith("eye language=zh")  # as the title is

    import_videos(zoo, "mine", count=4, transcript="Typed by hand", category="Own")
    zoo("extract mine")  # the same models as before
    assert opened[3:] == ["v3"]
    assert open_dataset("mine").videos[3]["description"]


def test_an_interrupted_run_resumes_and_a_finished_one_repeats_nothing(
    zoo, frames, opened, monkeypatch
):
    import_videos(zoo, "mine")
    before, finish = snapshot("data/mine"), extractor.Frames.finish

    def interrupted(reader):
        if opened[-1] == "v2":
            raise KeyboardInterrupt
        return finish(reader)

    with monkeypatch.context() as patch:
        patch.setattr(extractor.Frames, "finish", interrupted)
        assert zoo.attempt(f"extract mine {frames}").code == 130
    assert snapshot("data/mine") == before
    zoo(f"extract mine {frames}")
    assert opened == ["v0", "v1", "v2", "v2", "v3"]
    fingerprint = open_dataset("mine").manifest.fingerprint
    zoo("extract mine")
    assert (len(opened), open_dataset("mine").manifest.fingerprint) == (5, fingerprint)


def test_a_changed_file_a_damaged_cache_and_other_weights_are_noticed(zoo, opened):
    import_videos(zoo, "mine", live=True)
    zoo(f"extract mine --use frames={tiny_timm(Path('model'))}")
    write_video("mine/v1.mp4", [scene(9)])
    zoo("extract mine")
    assert opened[4:] == ["v1"]
    assert times_of(open_dataset("mine"), "frames", "v1") == [0]
    assert times_of(open_dataset("mine"), "audio", "v1") == []
    for file in Path("cache").rglob("frames-*.f32"):
        file.write_bytes(file.read_bytes()[:-4])
    zoo("extract mine")
    assert len(opened) == 9
    tiny_timm(Path("model"), seed=1)
    assert "is not the model that the earlier frames came from" in zoo.error("extract mine")
    zoo(f"extract mine --use frames={tiny_clip(Path('clip'))}")
    assert open_dataset("mine").manifest.features["frames"].shape == (12,)


def test_odd_videos_work_and_broken_ones_are_named(zoo, frames):
    write_video("mine/v0.mp4", [scene(0)])
    write_video("mine/v1.mp4", [scene(1)] * 3, set_up=lambda video: video.set_display_rotation(90))
    write_video("mine/v2.mp4", [scene(seed) for seed in range(3)], 25, times=[0, 0.04, 5.5])
    for name, options in (("v3", {"movflags": "faststart"}), ("v4", {})):
        path = write_video(f"mine/{name}.mp4", list(map(scene, range(40))), options=options)
        path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    Path("mine/v5.mp4").write_text("<html>Sign in to download</html>")
    import_videos(zoo, "mine", live=True, count=7)
    Path("mine/v6.mp4").unlink()
    report = zoo.json(f"extract mine {frames}")
    assert [Path(path).stem for path in report["failed"]] == ["v4", "v5", "v6"]
    assert [Path(path).stem for path in report["faulty"]] == ["v3"]
    store = open_dataset("mine")
    assert [len(times_of(store, "frames", f"v{video}")) for video in range(3)] == [1, 3, 6]
    assert list(store.manifest.features) == ["frames"]
    out = zoo("extract mine").out
    assert "v3.mp4: cut short" in out and "v6.mp4: there is no such file" in out
    for file in Path("mine").glob("*.mp4"):
        file.unlink()
    assert "none of the 7 video files can be read" in zoo.error("extract mine")


def test_imported_features_are_replaced_only_when_asked(zoo, frames):
    Path("mine/frames").mkdir(parents=True)
    Path("mine/frames/extractor.txt").write_text("theirs")
    np.save("mine/frames/v0.npy", np.ones((3, 5)))
    import_videos(zoo, "mine")
    assert "Kept as they are" in zoo("extract mine").out
    assert "--replace" in zoo.error(f"extract mine {frames}")
    assert open_dataset("mine").manifest.features["frames"].extractor == "theirs"
    zoo(f"extract mine {frames} --replace")
    assert open_dataset("mine").manifest.features["frames"].extractor.startswith("zoo-1 ")


@pytest.mark.parametrize(
    ("options", "remedy"),
    [
        ("--steps frame", "Did you mean 'frames'?"),
        ("--use frames", "STEP=MODEL"),
        ("--use audio=x", "frames, transcript"),
        ("--use frames=mine", "no config.json"),
        ("--steps audio --trainer.accelerator abacus", "refuses these devices"),
    ],
)
def test_mistakes_get_a_remedy(zoo, options, remedy):
    import_videos(zoo, "mine", count=1)
    assert remedy in zoo.error(f"extract mine {options}")


def test_a_dataset_without_files_says_how_to_add_them(zoo, tiny):
    assert "zoo import tiny FOLDER" in zoo.error("extract tiny")


def test_an_answer_must_choose_one_theme():
    assert len(set(THEMES.values())) == 20
    answers = ["**Food**.", "这是宠物视频", "Food, Travel or Music", "Seafood"]
    assert list(map(named_theme, answers)) == ["Food", "Pets", None, None]


def test_two_processes_give_the_dataset_of_one(zoo, frames):
    Path("mine").mkdir()
    Path("mine/v1.mp4").write_bytes(b"broken")  # the second process must report this one
    import_videos(zoo, "mine", count=5)
    shutil.copytree("data", "shared")
    alone = zoo.json(f"extract mine {frames}")
    line = f"-m zoo extract mine {frames} --json --trainer.accelerator cpu --trainer.devices 2"
    done = subprocess.run(
        [sys.executable, *line.split()],
        env=os.environ | {"ZOO_DATA": "shared", "OMP_NUM_THREADS": "1"},
        capture_output=True,
        timeout=300,
    )
    assert b"Starting with 2 processes" in done.stderr
    assert json.loads(done.stdout) == alone
    assert open_dataset("mine", "shared").manifest == open_dataset("mine").manifest


@pytest.mark.hub
@pytest.mark.parametrize(
    ("model", "width"), [("resnet18.a1_in1k", 512), ("vit_base_patch32_clip_224.openai", 512)]
)
def test_pretrained_features_tell_shots_apart(zoo, model, width):
    import_videos(zoo, "mine", live=True, count=1)
    zoo(f"extract mine --use frames=timm/{model}")
    values = open_dataset("mine").tracks["frames"].values
    distances = np.linalg.norm(values - values[0], axis=1)
    assert values.shape == (4, width)
    assert 3 * distances[1] < distances[2]
