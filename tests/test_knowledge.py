from pathlib import Path

import polars as pl
import pytest
from helpers import tiny_flags, tiny_model
from lightning import Callback

from zoo.data.batch import Context, Nearby
from zoo.data.datamodule import CommentData
from zoo.data.facts import Facts
from zoo.data.mixture import Mixture
from zoo.data.source import Source
from zoo.data.writer import write_dataset
from zoo.errors import UserError
from zoo.files import read_json
from zoo.runs.training import fit

CUE = "这只橘猫在弹钢琴"


def dataset(name, videos):
    """`videos` maps an id to its split, title and comments by second."""
    table = pl.DataFrame(
        [(v, *about[:2]) for v, about in videos.items()],
        ["video_id", "split", "title"],
        orient="row",
    )
    rows = [(v, t, text) for v, about in videos.items() for t, text in about[2].items()]
    comments = pl.DataFrame(rows, ["video_id", "time", "text"], orient="row")
    write_dataset(Path("data", name), Source("tables", "live", table, comments))
    return CommentData(name)


def cats(name, target="橘猫在弹钢琴的答案"):
    return dataset(
        name,
        {
            "a": ("train", "甲", {9: CUE, 10: target}),
            "copy": ("train", "甲！", {10: target}),
            "dev": ("dev", "乙", {1: "橘猫弹钢琴真好", 9: CUE}),
            "other": ("train", "丙", {1: "橘猫会弹钢琴吗", 2: "只有橘猫", 3: "毫不相干"}),
            "test": ("test", "丁", {1: "橘猫弹钢琴厉害", 9: CUE}),
        },
    )


def test_retrieval_uses_other_training_videos_and_ignores_the_target():
    first, second = cats("first"), cats("second", target="毫不相干的另一个答案")
    found = [data.contexts_of(data.store)(0, 10).retrieved for data in (first, second)]
    assert found[0] == found[1] == (Nearby("橘猫会弹钢琴吗", -1),)
    held_out = first.contexts_of(first.store)(4, 10).retrieved
    assert {c.text for c in held_out} == {CUE, "橘猫在弹钢琴的答案", "橘猫会弹钢琴吗"}


def test_withheld_comments_do_not_come_back_through_knowledge():
    cats("cats")
    Path("facts.csv").write_text("subject,relation,object\n橘猫,属于,家猫", encoding="utf-8")
    data = CommentData("cats", triples="facts.csv")
    build = data.contexts_of(data.store)
    assert build(0, 10).knowledge == ("橘猫 属于 家猫",)
    lonely = build(0, 10, without=["nearby"])
    assert lonely.retrieved == lonely.knowledge == ()


def test_facts_follow_two_hops_and_match_whole_words():
    facts = Facts([("Cat", "is a", "Feline"), ("feline", "eats", "meat"), ("钢琴", "是", "乐器")])
    assert facts(Context(title="A CAT弹钢琴")) == [
        "Cat is a Feline",
        "钢琴 是 乐器",
        "feline eats meat",
    ]
    assert facts(Context(title="concatenate cats")) == []


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b,c", "subject,relation,object"),
        ("subject,object\na,b", "no relation column"),
        ("Subject\tRelation\tObject\na\t\tc", "line 2, has an empty cell"),
    ],
)
def test_a_faulty_triples_file_is_named(text, message):
    Path("facts.tsv").write_text(text)
    with pytest.raises(UserError, match=message):
        Facts.read(Path("facts.tsv"))


def test_klvcg_reads_built_knowledge_and_records_it(zoo):
    cats("cats")
    Path("facts.csv").write_text("subject,relation,object\n橘猫,属于,家猫", encoding="utf-8")
    knowing = "--data cats --data.triples facts.csv"
    zoo(f"fit {tiny_flags('klvcg')} {knowing} --trainer.max_steps 1 --out run")
    inputs = read_json(Path("run/provenance.json"))["inputs"]
    assert inputs == ["nearby", "title", "knowledge", "retrieved"]
    assert Path("run/pretrain/best.ckpt").exists()


def test_a_mixture_can_serve_one_stage_and_never_trains_on_a_held_out_copy():
    cats("cats")
    dataset(
        "more",
        {
            "x": ("train", "丁", {1: "泄露"}),
            "y": ("train", "戊", {1: "新的"}),
            "z": ("test", "己", {1: "留出"}),
        },
    )
    seen = {}

    class Watch(Callback):
        def on_train_batch_start(self, trainer, model, batch, _):
            seen.setdefault(model.stage.name, []).extend(batch.texts)

    data = Mixture(name="cats", others=["cats", "more"], stages=["pretrain"])
    fit(tiny_model("klvcg"), data, trainer={"max_epochs": 1, "callbacks": [Watch()]}, test=False)
    assert sorted(seen["finetune"]) == sorted(data.store.split_texts("train").to_pylist())
    assert sorted(seen["pretrain"]) == sorted([*seen["finetune"], "新的"])
