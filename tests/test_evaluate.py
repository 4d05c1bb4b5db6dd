"""Text metrics in `zoo test`, in `zoo evaluate` and as a torchmetric."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from helpers import read_lines, write_lines
from manual import blocks

from zoo.files import read_json
from zoo.metrics.text.learned import BertScore
from zoo.metrics.text.metric import TextMetrics
from zoo.outside import scoring

FILE = Path("mine.jsonl")
LINES = [
    {"text": "这只猫也太可爱了", "references": ["这只猫太可爱了", "好想养一只猫"]},
    {"text": "the cats run", "references": ["the cat runs home"]},
    {"text": "666", "references": ["前方高能", "666"]},
]
COMMENTS, REFERENCES = [[x["text"]] for x in LINES], [x["references"] for x in LINES]


def save_bert(folder, architecture=transformers.BertModel, **options):
    """An untrained encoder that knows the words of LINES."""
    special = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
    words = [*special, *"这只猫也太可爱了好想养一前方高能", *"the cat ##s run home 666".split()]
    vocabulary = {word: number for number, word in enumerate(words)}
    transformers.BertTokenizer(vocab=vocabulary, model_max_length=32).save_pretrained(folder)
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
    config = transformers.BertConfig(
        vocab_size=len(words), intermediate_size=16, initializer_range=0.5, **sizes, **options
    )
    model = architecture(config).eval()
    model.save_pretrained(folder)
    return model


def test_identical_chinese_sentences_get_full_bleu_and_rouge(zoo):
    write_lines(
        FILE, [{"text": x, "references": [x]} for x in ("今天天气真好！", "这只猫太可爱了")]
    )
    found = zoo.json(f"evaluate {FILE}")
    assert [found[key] for key in ("bleu", "rouge_l", "cider")] == pytest.approx([100, 100, 1000])
    assert found["meteor"] > 99
    assert found["cosmic"] is found["hotness"] is None
    assert "--data" in found["absent"]["hotness"]
    printed = zoo(f"evaluate {FILE}").out
    assert "BLEU-4" in printed
    assert "COSMic is absent: it has no usable public weights" in printed


def test_a_runs_comments_score_the_same_from_outside(zoo, tiny):
    tested = zoo.json("test --model overlap --data tiny --decoding.n 2 --out run")
    clips, about = read_lines("run/predictions.jsonl"), read_json(Path("run/provenance.json"))
    for name in ("rouge_l", "meteor", "cider", "self_cider"):
        mean = np.mean([clip["text"][name] for clip in clips])
        assert 0 < tested[f"text/{name}"] == pytest.approx(mean, abs=1e-3)
        assert "tokens: " in about["text_metrics"][name]
    assert about["absent_metrics"].keys() == {"bertscore", "bleurt", "cosmic"}

    bare = [
        {"text": c["generated"], "video_id": c["video_id"], "second": c["second"]} for c in clips
    ]
    write_lines(FILE, bare)
    expected = {
        key.removeprefix("text/"): value
        for key, value in tested.items()
        if key.startswith(("text/", "hotness/"))
    }
    assert {"bleu/low", "distinct_1", "copy_rate/high", "hotness/total"} < expected.keys()
    for file in (FILE, "run/predictions.jsonl"):
        found = zoo.json(f"evaluate {file} --data tiny")
        keys = [key for key in expected if file == FILE or not key.startswith("hotness")]
        assert [found[key] for key in keys] == pytest.approx([expected[key] for key in keys])
    write_lines(FILE, [bare[0] | {"video_id": "nowhere"}])
    assert 'line 1, needs the "video_id"' in zoo.error(f"evaluate {FILE} --data tiny")


def test_the_manuals_examples(zoo, capsys):
    FILE.write_text(blocks("evaluation.md", "json")[0], encoding="utf-8")
    assert zoo.json(f"evaluate {FILE}")["comments"] == 3
    exec(blocks("evaluation.md", "python")[0], {})
    assert "tensor(92." in capsys.readouterr().out


def test_a_lines_own_context_shows_copies(zoo):
    write_lines(FILE, [LINES[0] | {"title": "这只猫也太可爱了！"}, LINES[2] | {"nearby": ["好"]}])
    found = zoo.json(f"evaluate {FILE}")
    assert (found["copy_rate/title"], found["copy_rate/context"]) == (50, 0)
    assert found["copy_rate"] is None


def test_a_file_saved_in_another_way_scores_the_same(zoo):
    write_lines(FILE, LINES)
    clean = zoo.json(f"evaluate {FILE}")
    text = FILE.read_text("utf-8")
    for other, encoding in [
        (text.replace("\n", "\r\n\r\n"), "utf-8-sig"),
        (text.replace('"text": "666"', '"Text": 666'), "utf-16"),
        (text.replace('["the cat runs home"]', '"the cat runs home"'), "gb18030"),
        (json.dumps(LINES, indent=2), "ascii"),
    ]:
        FILE.write_bytes(other.encode(encoding))
        assert zoo.json(f"evaluate {FILE}") == clean


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"text": "a", "references": ["b"', "is not whole JSON"),
        ('"a"', "is not an object"),
        ('{"comment": "a", "references": ["b"]}', 'has no "text"'),
        ('{"text": "a", "references": [" "]}', 'has no "references"'),
        ('{"text": "a", "references": [["b"]]}', "needs a text or a list of texts"),
        ('{"text": "a", "references": "b", "second": "1:30"}', "needs a number"),
        (json.dumps({"text": ["a"] * 101, "references": "b"}), "is over the limit"),
    ],
)
def test_a_bad_line_is_named(zoo, line, cause):
    FILE.write_text(f"{json.dumps(LINES[0])}\n\n{line}\n")
    assert f"line 3, {cause}" in zoo.error(f"evaluate {FILE}")


def test_too_much_to_compare_is_refused(zoo, monkeypatch):
    monkeypatch.setattr(scoring, "MAX_COMPARED", 50)
    write_lines(FILE, LINES)
    assert "Score a sample" in zoo.error(f"evaluate {FILE}")


def test_the_torchmetric_merges_devices_exactly():
    whole, first, second, idle = (TextMetrics() for _ in range(4))
    whole.update(COMMENTS, REFERENCES)
    first.update(COMMENTS[2:], REFERENCES[2:])
    assert second(COMMENTS[:2], REFERENCES[:2])["rouge_l"] < 100
    idle.update([], [])
    first.merge_state(second)
    first.merge_state(idle)
    assert first.compute() == whole.compute()
    assert whole.compute()["cider"] > 0
    with pytest.raises(ValueError, match="list of comments"):
        whole.update(["a bare text"], [["a reference"]])


def test_bertscore_equals_the_reference_implementation(zoo):
    import bert_score

    save_bert("bert")
    write_lines(FILE, LINES)
    found = zoo.json(f"evaluate {FILE} --text.bertscore bert --text.bertscore_layer 1")
    texts = [line["text"] for line in LINES]
    expected = bert_score.score(texts, REFERENCES, model_type="bert", num_layers=1, nthreads=0)[2]
    assert 100 > found["bertscore"] == pytest.approx(100 * float(expected.mean()), abs=1e-3)
    assert "layer 1 of bert" in found["variants"]["bertscore"]
    assert BertScore("bert")([""], ["好"]) == 0
    write_lines(FILE, [{"text": "别的语言写成的评论" * 9, "references": ["好"]}])
    assert "cannot read" in zoo(f"evaluate {FILE} --text.bertscore bert").err


def test_bleurt_reads_the_reference_first_and_takes_the_best(zoo):
    model = save_bert("scorer", transformers.BertForSequenceClassification, num_labels=1)
    tokenizer = transformers.AutoTokenizer.from_pretrained("scorer")
    best = [
        max(model(**tokenizer(x, text, return_tensors="pt")).logits.item() for x in references)
        for [text], references in zip(COMMENTS, REFERENCES, strict=True)
    ]
    write_lines(FILE, LINES)
    found = zoo.json(f"evaluate {FILE} --text.bleurt scorer --text.learned.mine scorer")
    assert found["bleurt"] == found["mine"] == pytest.approx(np.mean(best), abs=1e-4)


def test_a_wrong_checkpoint_is_refused_before_any_work(zoo, tiny):
    save_bert("bert")
    save_bert("classifier", transformers.BertForSequenceClassification)
    line = "test --model popular --data tiny --out run"
    assert "would be random" in zoo.error(f"{line} --text.bleurt bert")
    assert "2 outputs" in zoo.error(f"{line} --text.bleurt classifier")
    assert "cannot load" in zoo.error(f"{line} --text.bertscore ./no/such/folder")
    assert "2 layers" in zoo.error(f"{line} --text.bertscore bert --text.bertscore_layer 3")
    assert "cannot be called" in zoo.error(f"{line} --text.learned.bleu bert")
    assert not Path("run").exists()
    assert "text/bertscore/low" in zoo.json(f"{line} --text.bertscore bert")
    assert "bertscore" not in read_json(Path("run/provenance.json"))["absent_metrics"]
