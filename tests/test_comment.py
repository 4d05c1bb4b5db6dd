"""`zoo comment`, with a checkpoint and without, and the files that it writes."""

import csv
import io
import json
import re
import shutil
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pysubs2
import pytest
import torch
from films import (
    ScriptedChat,
    import_videos,
    scene,
    subtitled,
    tiny_describer,
    tiny_timm,
    write_video,
)
from helpers import tiny_flags
from hypothesis import given
from hypothesis import strategies as st
from manual import blocks

from zoo.comment import Comment, Comments, comment
from zoo.comment.formats import MARK, as_ass, as_csv, as_json, as_xml
from zoo.comment.results import Video
from zoo.comment.zero_shot import excerpt
from zoo.data.batch import SIGNALS
from zoo.data.catalog import open_dataset
from zoo.data.contexts import context_at
from zoo.ingest.video import steps
from zoo.model import CommentModel
from zoo.text import first_comment

CKPT = "--ckpt_path run/best.ckpt"


def fit(zoo, model, data):
    zoo(f"fit {tiny_flags(model)} --data {data} --out run --trainer.max_steps 2 --test false")


@pytest.fixture
def shown(monkeypatch):
    """The contexts that models are given."""
    contexts, suggest = [], CommentModel.suggest
    monkeypatch.setattr(CommentModel, "suggest", lambda m, c: contexts.extend(c) or suggest(m, c))
    return contexts


@pytest.mark.parametrize("live", [False, True])
def test_from_video_files_to_comments(zoo, shown, live):
    import_videos(zoo, "mine", live)
    frames, eye = tiny_timm(Path("model")), tiny_describer(Path("eye"))
    zoo(f"extract mine --use frames={frames} --use description={eye}")
    fit(zoo, "unified-transformer", "mine")
    store = open_dataset("mine")
    trained_on = context_at(store, 0, 3 * live).without(["nearby", "audio"])
    shutil.rmtree("data")  # the checkpoint alone must be enough

    line = f"comment mine/v0.mp4 {CKPT} -n 2 --title 第一集" + " --at 3.5" * live
    result = zoo.json(line)
    [video] = result["videos"]
    assert result["machine_written"] and video["description"] == trained_on.description
    assert [(c["second"], c["rank"]) for c in video["comments"]] == [
        (3.5 if live else None, n) for n in (1, 2)
    ]
    assert vars(shown[-1].without(SIGNALS)) == vars(trained_on.without(SIGNALS))
    assert shown[-1].frames.features == trained_on.frames.features
    np.testing.assert_array_equal(shown[-1].frames.values, trained_on.frames.values)
    np.testing.assert_array_equal(shown[-1].frames.offsets, trained_on.frames.offsets)
    assert zoo.json(line) == result != zoo.json(f"{line} --seed 1")

    Path("model").rename("moved")
    assert "--use frames=" in zoo.error(line.replace("v0", "v1") + " --use frames=mine")
    assert zoo.json(f"{line} --use frames=moved") == result
    assert "is not the model" in zoo.error(f"{line} --use frames={tiny_timm(Path('new'), 1)}")
    assert "without frames: that step was left out" in zoo(f"{line} --steps description").err


def test_a_model_that_hears_gets_the_audio_of_its_second(zoo, shown):
    import_videos(zoo, "mine", live=True)
    zoo("extract mine --steps audio")
    fit(zoo, "matching-transformer", "mine")
    assert "these are for the middle" in zoo(f"comment mine/v0.mp4 {CKPT}").err
    expected = context_at(open_dataset("mine"), 0, 2).audio
    np.testing.assert_array_equal(shown[-1].audio.values, expected.values)


def test_features_that_cannot_be_repeated_are_left_out_and_named(zoo, generated_root, shown):
    shutil.copytree(generated_root / "tiny-hot", "data/tiny-hot")
    fit(zoo, "unified-transformer", "tiny-hot")
    write_video("今天的 clip.mp4", [scene(0)])
    outcome = zoo(f"comment {CKPT} --decoding.max_length 3 .")
    assert re.search("Running without frames: .* demo-frames, which zoo cannot", outcome.err)
    assert "Machine-written by run/best.ckpt" in outcome.out
    assert (shown[-1].frames, shown[-1].title) == (None, "今天的 clip")
    assert "cannot read zoo's frames" in zoo.error(f"comment . {CKPT} --steps frames")

    checkpoint = torch.load("run/best.ckpt", weights_only=True)
    del checkpoint["run"]["shown"]  # as zoo 0.1 wrote it
    torch.save(checkpoint, "earlier.ckpt")
    with pytest.warns(UserWarning, match="Running without frames|gets nothing"):
        assert [found.rank for found in comment(".", "earlier.ckpt", n=2)] == [1, 2]


def test_a_checkpoint_cannot_have_a_models_code_run(zoo):
    import_videos(zoo, "mine")
    zoo(f"extract mine --steps description --use description={tiny_describer(Path('eye'))}")
    fit(zoo, "unified-transformer", "mine")
    config = json.loads(Path("eye/config.json").read_text())
    classes = dict.fromkeys(["AutoConfig", "AutoModelForImageTextToText"], "own.Model")
    Path("eye/config.json").write_text(
        json.dumps(config | {"model_type": "own", "auto_map": classes})
    )
    Path("eye/own.py").write_text("open('hacked', 'w')")
    assert "cannot load the description model" in zoo.error(
        f"comment {write_video('new.mp4', [scene(9)])} {CKPT}"
    )
    assert not Path("hacked").exists()


@pytest.fixture
def chat(monkeypatch):
    """A chat model that numbers its answers, and names the first word on the screen in some."""

    def reply(question, number):
        topic = re.search(r"(?:On screen|字幕): (\w+)", question)
        word = topic[1] if topic and number % 2 else "Wow"
        return f'Comment: "{word} number {number}"\nHope it helps'

    write_video("clips/a.mp4", [subtitled("Garlic goes in")] * 2)
    return ScriptedChat(monkeypatch, reply)


def test_zero_shot_comments_for_a_folder(zoo, chat):
    Path("clips/b.mp4").write_bytes(b"broken")
    write_video("clips/blank.mp4", [subtitled("")])
    result = zoo.json("comment clips --steps captions -n 3 --out {name}.xml")
    [video] = result["videos"]
    assert [c["text"] for c in video["comments"]] == [f"Garlic number {n}" for n in (1, 3, 5)]
    assert "not a video" in result["failed"]["clips/b.mp4"]
    assert "Give a --title" in result["failed"]["clips/blank.mp4"]
    assert [path.name for path in Path().glob("*.xml")] == ["a.xml"]
    assert len(ElementTree.parse("a.xml").findall("d")) == 3


def test_the_language_follows_the_video_unless_it_is_given(zoo, chat):
    zoo("comment clips --steps none --title 蒜蓉炒菜")
    assert chat.asked[-1][-1]["content"] == "标题: 蒜蓉炒菜\n你的评论："
    zoo("comment clips --steps none --title 蒜蓉炒菜 --language en")
    assert "in English" in chat.asked[-1][0]["content"]


def test_repeats_examples_and_blocked_words_are_dropped(zoo, chat):
    Path("barred.txt").write_text("spam")
    answers = ["Nice garlic!", "nice garlic", "That puppy is so happy in the waves!", "Buy spam"]
    chat.reply = lambda _, number: answers[number % 4]
    result = zoo.json("comment clips --steps captions --decoding.blocklist barred.txt")
    assert [c["text"] for c in result["videos"][0]["comments"]] == ["nice garlic"]
    chat.reply = lambda *_: "Buy spam"
    line = "comment clips --steps captions --decoding.blocklist barred.txt --seed 1"
    assert "no usable comment" in zoo.error(line)


def test_live_comments_become_danmaku_and_no_file_is_overwritten(zoo, chat):
    line = "comment clips --steps captions -n 1 --every 1 --at 0.5,9 --out a.ass"
    assert "later ones are left out" in zoo(line).err
    assert [event.start for event in pysubs2.load("a.ass")] == [0, 500, 1000]
    Path("a.ass").write_text("edited")
    assert "--overwrite" in zoo.error(line)
    assert Path("a.ass").read_text() == "edited"
    zoo(f"{line} --overwrite")
    assert len(pysubs2.load("a.ass")) == 3


def test_the_manuals_python_example(chat, monkeypatch, capsys):
    monkeypatch.setitem(steps.DEFAULT_MODELS, "description", str(tiny_describer(Path("eye"))))
    shutil.copy("clips/a.mp4", "clip.mp4")
    exec(blocks("videos.md", "python")[0], {})
    assert capsys.readouterr().out.count("Garlic number") == 3


@pytest.mark.parametrize(
    ("options", "remedy"),
    [
        ("absent.mp4", "does not exist"),
        ("-n 0", "1 to 100"),
        ("--at nan", "seconds from 0"),
        ("--every 0", "--every from 1"),
        ("--at 60", "before --at"),
        ("--out a.txt", ".csv"),
        ("other.mp4 --out a.ass", "{name}.ass"),
        ("other.mp4 --title Both", "one video"),
        ("--steps frames", "only text"),
        ("--decoding.temperature warm", "decoding.temperature"),
        ("--ckpt_path other.mp4", "not a whole zoo checkpoint"),
    ],
)
def test_mistakes_get_a_remedy(zoo, chat, options, remedy):
    shutil.copy("clips/a.mp4", "other.mp4")
    assert remedy in zoo.error(f"comment clips --steps captions {options}")


def test_a_long_text_is_cut_to_what_is_near_the_second():
    lines = [(10 * row, f"line{row} " * 60) for row in range(9)]
    assert set(excerpt(lines, 52).split()) == {"line5", "line6"}
    assert set(excerpt(lines, None).split()) == {"line0", "line1"}


def test_only_quotation_marks_around_a_whole_answer_are_dropped():
    assert first_comment("评论：“好香啊”\n解释") == "好香啊"
    assert first_comment('"Easy", he says') == '"Easy", he says'


def comments_of(*texts, video=Path("clip.mp4")):
    comments = Comments("model")
    comments.videos[video] = Video(10.0, {})
    first = Comment("", video=video, second=None, rank=1)
    comments.extend(replace(first, text=text) for text in texts)
    return comments


SYNTAX = st.sampled_from([*'=+-@\t\r\n\x1b",<>&{}\\N ', r"{\pos(1,1)}", "]]>", "\ufffe", "好"])


@given(
    st.lists(st.lists(SYNTAX | st.characters(codec="utf-8"), max_size=6).map("".join), max_size=3)
)
def test_any_text_stays_text_in_each_format(texts):
    comments = comments_of(*texts, video=Path("=cmd.mp4"))
    assert [c["text"] for c in json.loads(as_json(comments))["videos"][0]["comments"]] == texts

    _, *rows = csv.reader(io.StringIO(as_csv(comments)))
    assert len(rows) == len(texts)
    assert not any(cell.lstrip().startswith(tuple("=+-@")) for row in rows for cell in row)

    nodes = ElementTree.fromstring(as_xml(comments).encode()).findall("d")
    events = pysubs2.SSAFile.from_string(as_ass(comments))
    for text, node, event in zip(texts, nodes, events, strict=True):
        assert node.text == MARK + text or not text.isprintable()
        assert re.fullmatch(r"\{\\move\([-\d,]+\)\}\[AI\][^{}\\]*", event.text)


def test_comments_on_a_whole_video_are_spread_over_it():
    nodes = ElementTree.fromstring(as_xml(comments_of("a", "b")).encode()).findall("d")
    assert [node.get("p").split(",")[0] for node in nodes] == ["0.000", "5.000"]


@pytest.mark.hub
def test_small_pretrained_models_comment_on_what_is_written(zoo):
    write_video("clip.mp4", [subtitled("Frying garlic in a pan")] * 2)
    models = "--use description=HuggingFaceTB/SmolVLM-256M-Instruct"
    result = zoo.json(f"comment clip.mp4 {models} --chat.model HuggingFaceTB/SmolLM2-135M-Instruct")
    [video] = result["videos"]
    assert video["captions"] == "Frying garlic in a pan" and video["description"]
    assert re.search("garlic|pan|fry", video["comments"][0]["text"], re.IGNORECASE)
