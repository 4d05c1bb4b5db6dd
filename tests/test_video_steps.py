"""Each step of extraction, on its own."""

import io
import json

import numpy as np
import pytest
import torch
from films import scene, subtitled, tiny_clip, tiny_describer, tiny_timm, tiny_whisper, tone
from helpers import RunsCode
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from zoo.errors import UserError
from zoo.ingest.video import keyframes, steps
from zoo.ingest.video.decoding import SAMPLE_RATE, Picture
from zoo.ingest.video.describing import Describer, Description
from zoo.ingest.video.encoders import Encoder, Frames
from zoo.ingest.video.keyframes import Keyframes
from zoo.ingest.video.mel import FILTERS, log_mel
from zoo.ingest.video.screen import Captions, Ocr
from zoo.ingest.video.speech import WINDOW, Speech, Whisper, denoised
from zoo.ingest.video.steps import Step, make_plan

CPU = torch.device("cpu")


def watch(reader, images):
    reader.rows = io.BytesIO()
    for number, image in enumerate(images):
        reader.see(Picture(number / reader.rate, image))
    return reader.finish()


def listen(reader, samples):
    for second in samples.reshape(-1, SAMPLE_RATE):
        reader.hear(second)
    return reader.finish()["lines"]


@given(st.builds(Step, st.text(), st.text(), st.sampled_from(["", "zh"]), st.booleans()))
def test_a_label_gives_its_step_back(step):
    assert Step.parse(step.label) == step


@pytest.mark.parametrize("label", ["", "resnet18", "it's", "zoo-2 model=a", "zoo-1 model=a code=b"])
def test_another_extractors_label_is_no_step(label):
    assert Step.parse(label) is None


def test_a_plan_keeps_what_was_recorded_unless_told_otherwise():
    recorded = {"frames": Step("a/b", "digest"), "transcript": Step("c/d", denoise=True)}
    assert make_plan(recorded, recorded, {}) == recorded
    changed = make_plan(["description"], recorded, {"frames": "e/f"}, "zh")
    assert changed == {
        "frames": Step("e/f"),
        "description": Step(steps.DEFAULT_MODELS["description"], language="zh"),
    }


@settings(max_examples=15)
@given(st.lists(st.integers(2, 9), min_size=1, max_size=4))
def test_each_shot_gets_one_keyframe(lengths):
    shots = np.repeat(np.arange(len(lengths)), lengths)
    noise = np.random.default_rng(0).integers(-3, 4, (len(shots), 64, 96, 3))
    images = (np.stack([scene(shot) for shot in shots]) + noise).clip(0, 255).astype(np.uint8)
    found = watch(Keyframes(), images)
    assert shots[found["seconds"]].tolist() == list(range(len(lengths)))
    assert found["sizes"] == lengths
    assert found["passed"] and found["ssim"] > 0.95 and found["psnr"] > 35


def test_the_check_fails_when_the_keyframes_allowed_are_too_few(monkeypatch):
    monkeypatch.setattr(keyframes, "MAX_KEYFRAMES", 3)
    found = watch(Keyframes(), [scene(seed) for seed in range(9)])
    assert (len(found["seconds"]), found["passed"]) == (3, False)


def test_a_long_video_keeps_a_bounded_even_sample(monkeypatch):
    monkeypatch.setattr(keyframes, "MAX_CANDIDATES", 8)
    reader = Keyframes()
    found = watch(reader, [scene(second // 25) for second in range(50)])
    assert (reader.count, reader.stride, found["sizes"]) == (7, 8, [32, 24])
    assert [second // 25 for second in found["seconds"]] == [0, 1]


def test_local_binary_patterns_by_hand():
    grey = np.array([[9, 0, 5], [0, 5, 0], [0, 0, 6]], np.uint8)
    assert keyframes.local_binary_patterns(grey).tolist() == [[0b10101]]


def test_the_central_frame_is_the_member_nearest_its_clusters_mean():
    points = np.array([[0], [50], [1], [53], [3], [51]], np.float32)
    assert keyframes.central_frames(points, 2).tolist() == [2, 5, 2, 5, 2, 5]


def test_batched_features_are_those_of_timm_itself(tmp_path):
    import timm

    folder = tiny_timm(tmp_path / "model")
    still = scene(0)
    images = [still, still, *map(scene, range(1, 7))]
    reader = Frames(Encoder(str(folder), CPU))
    shape = watch(reader, images)["shape"]
    network = timm.create_model(f"local-dir:{folder}", pretrained=True, num_classes=0).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(network))
    expected = torch.cat([network(transform(Image.fromarray(x))[None]) for x in images]).detach()
    rows = np.frombuffer(reader.rows.getvalue(), "<f4").reshape(-1, *shape)
    np.testing.assert_allclose(rows, expected, atol=1e-5)


def test_the_image_tower_alone_gives_open_clips_own_features(tmp_path):
    import open_clip

    folder = tiny_clip(tmp_path / "clip")
    whole, transform = open_clip.create_model_from_pretrained(f"local-dir:{folder}")
    config = json.loads((folder / "open_clip_config.json").read_text())
    config["model_cfg"]["text_cfg"] = {"hf_model_name": "never/loaded"}
    (folder / "open_clip_config.json").write_text(json.dumps(config))
    image, encoder = Image.fromarray(scene(0)), Encoder(str(folder), CPU)
    expected = whole.eval().encode_image(transform(image)[None])
    torch.testing.assert_close(encoder([encoder.transform(image)]), expected)


def test_pickled_weights_are_never_opened(tmp_path):
    for folder in (tiny_timm(tmp_path / "timm"), tiny_describer(tmp_path / "vlm")):
        (folder / "model.safetensors").unlink()
        torch.save(RunsCode(), folder / "pytorch_model.bin")
    with pytest.raises(UserError, match=r"no model\.safetensors"):
        Encoder(str(tmp_path / "timm"), CPU)
    with pytest.raises(UserError, match=r"model\.safetensors"):
        Describer(Step(str(tmp_path / "vlm"), language="en"), CPU)
    assert not (tmp_path / "hacked").exists()


@pytest.mark.parametrize("hertz", [250, 1000, 4000])
def test_a_tone_is_loudest_in_its_own_mel_band(hertz):
    levels = log_mel(tone(hertz, 1))
    assert levels.shape == (25, 64)
    assert set(levels[1:].argmax(axis=1)) == {FILTERS[hertz * 1024 // SAMPLE_RATE].argmax()}
    np.testing.assert_allclose(log_mel(0 * tone(hertz, 1)), -1)


def nonzero_spans(samples):
    edges = np.flatnonzero(np.diff(samples != 0, prepend=False, append=False))
    return edges.reshape(-1, 2).tolist()


@settings(max_examples=30)
@given(st.lists(st.tuples(st.integers(1, 80), st.integers(1, 90)), max_size=5))
def test_each_utterance_is_heard_once_and_whole_if_it_fits(pauses_and_lengths):
    half = SAMPLE_RATE // 2
    said = [[0] * pause + [n + 1] * length for n, (pause, length) in enumerate(pauses_and_lengths)]
    samples = np.repeat(np.concatenate([[0], *said]), half).astype(np.float32)
    samples = np.pad(samples, (0, -len(samples) % SAMPLE_RATE))
    heard = []
    lines = listen(Speech(nonzero_spans, lambda part: heard.append(part) or "words"), samples)
    assert all(len(part) <= WINDOW for part in heard)
    assert sum(map(np.count_nonzero, heard)) == np.count_nonzero(samples)
    for number, (_, length) in enumerate(pauses_and_lengths):
        assert length > 56 or sum(number + 1 in part for part in heard) == 1
    assert all(samples[round(time * SAMPLE_RATE)] for time, _ in lines)


def test_silence_a_tone_and_noise_give_no_transcript():
    whisper = Whisper(Step("never/loaded"), CPU)
    noise = np.random.default_rng(0).normal(0, 0.05, 3 * SAMPLE_RATE).astype(np.float32)
    for samples in (0 * noise, tone(440, 3), noise):
        assert listen(Speech(whisper.voices, whisper.transcribe), samples) == []


@pytest.mark.parametrize(
    ("language", "expected"), [("<|zh|>", "这是测试 OK 哈"), ("<|en|>", "這是測試 OK 哈")]
)
def test_only_chinese_speech_is_simplified(tmp_path, monkeypatch, language, expected):
    whisper = Whisper(Step(str(tiny_whisper(tmp_path)), denoise=True), CPU)
    assert set(whisper.transcribe(tone(440, 1))) & set("abcdef")
    processor, network = whisper._loaded
    token = processor.tokenizer.convert_tokens_to_ids(language)
    monkeypatch.setattr(network, "detect_language", lambda **_: torch.tensor([token]))
    monkeypatch.setattr(processor, "decode", lambda *_, **__: " 這是測試\nOK " + "哈" * 99)
    assert whisper.transcribe(tone(440, 1)) == expected


def test_noise_reduction_lowers_the_noise_more_than_the_signal():
    samples = np.random.default_rng(0).normal(0, 0.02, 4 * SAMPLE_RATE).astype(np.float32)
    burst, rest = slice(32_000, 35_200), slice(4_000, 16_000)
    samples[burst] += sum(tone(hertz, 0.2) for hertz in range(200, 2000, 100)) / 3
    cleaned = denoised(samples)
    assert (
        cleaned[burst].std() / cleaned[rest].std()
        > 1.5 * samples[burst].std() / samples[rest].std()
    )


def test_subtitles_are_read_once_each():
    texts = ["Chop the garlic"] * 3 + ["", "Heat the pan", "Heat the pan", "Chop the garlic"]
    ocr, calls = Ocr(), []
    found = watch(Captions(lambda image: calls.append(1) or ocr(image)), map(subtitled, texts))
    assert found["lines"] == [(0, "Chop the garlic"), (2, "Heat the pan")]
    assert len(calls) == 4  # an unchanged picture is not read again
    assert ocr(np.array(Image.fromarray(subtitled("Brand name")).rotate(15, expand=True))) == []


def test_readings_of_one_line_merge_and_different_lines_do_not():
    readings = iter(
        [
            [("我进去帮地吧", 0.85), ("Recipe step 1", 0.9)],
            [],
            [("我进去帮他吧", 0.99), ("Recipe step 2", 0.9)],
        ]
    )
    found = watch(Captions(lambda _: next(readings)), map(scene, range(3)))
    assert found["lines"] == [(0, "我进去帮他吧"), (0, "Recipe step 1"), (1, "Recipe step 2")]


def test_a_description_skips_blank_frames_repeats_and_cut_sentences():
    answers = ["A 2.5 kg pan. A pan. A pan.", "A pan.\n有人切菜。有人", "No full stop"]
    images = [scene(0), scene(1), np.full((64, 96, 3), 250, np.uint8), scene(2)]
    found = watch(Description(lambda shown: answers[: len(shown)]), images)
    assert found["lines"] == [(0, "A 2.5 kg pan. A pan."), (1, "有人切菜。"), (3, "No full stop")]


def test_a_long_video_is_described_by_the_pictures_of_its_keyframes(monkeypatch):
    monkeypatch.setattr(keyframes, "MAX_CANDIDATES", 4)

    def name_scenes(images):
        gaps = [[np.abs(scene(n).astype(int) - image).mean() for n in (0, 1)] for image in images]
        return [f"Scene {np.argmin(gap)}." for gap in gaps]

    found = watch(Description(name_scenes), [scene(second // 10) for second in range(20)])
    assert [(at // 10, text) for at, text in found["lines"]] == [(0, "Scene 0."), (1, "Scene 1.")]


def test_a_vision_language_model_answers_without_its_prompt(tmp_path):
    describe = Describer(Step(str(tiny_describer(tmp_path)), language="zh"), CPU)
    texts = describe([Image.fromarray(scene(0)), Image.fromarray(scene(1, 50, 90))])
    assert [len(text) for text in texts] == [64, 64]
    assert set("".join(texts)) <= set("abcdef")


@pytest.mark.hub
def test_whisper_alone_would_invent_words_for_silence():
    whisper = Whisper(Step("openai/whisper-base"), CPU)
    silence = np.zeros(3 * SAMPLE_RATE, np.float32)
    assert whisper.transcribe(silence)
    assert listen(Speech(whisper.voices, whisper.transcribe), silence) == []
