"""Importing in blocks and parts gives what a plain reading gives, and is safe to repeat."""

import csv
import io
import json
import pickle
import tarfile
from collections import Counter
from datetime import datetime
from itertools import combinations
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from helpers import write_lines
from hypothesis import given
from hypothesis import strategies as st

from zoo.data import delimited, lists, spool, text_files
from zoo.data.batch import Features
from zoo.data.catalog import open_dataset
from zoo.data.contexts import context_at
from zoo.data.overlap import CharacterTfidf, CommentPool
from zoo.data.source import SignalSource, conform
from zoo.data.splits import duplicate_groups
from zoo.data.writer import update_dataset
from zoo.errors import UserError
from zoo.ingest import columns, tables, values
from zoo.ingest.fields import Fields
from zoo.ingest.merging import STORED, TRACED, merge
from zoo.ingest.readers import records

CELL = st.text(st.sampled_from(',;"\n a好'), max_size=5)


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("scratch") / "file.csv"


def outcome(read):
    try:
        return read()
    except (UserError, ValueError) as error:
        return str(error)


@given(
    st.lists(st.tuples(CELL, CELL, CELL), max_size=8),
    st.sampled_from(",;\t"),
    st.sampled_from(["\n", "\r\n", "\r\r\n", "\r"]),
    st.sampled_from([1, 20, 1000]),
)
def test_any_cells_come_back_from_blocks_of_any_size(scratch, rows, delimiter, ending, block):
    rows = [(f"v{n}", *row) for n, row in enumerate(rows)]
    text = io.StringIO()
    dialect = {"delimiter": delimiter, "lineterminator": "\r\n"}
    csv.writer(text, **dialect).writerows([("id", "a", "other", "b"), *rows])
    scratch.write_bytes(text.getvalue().replace("\r\n", ending).encode())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(text_files, "BLOCK_CHARACTERS", block)
        table = delimited.read_table(scratch, ["id", "a", "b"], "")
    lines = 2 + np.cumsum([0, *("".join(row).count("\n") + 1 for row in rows)])
    assert table.rows() == [
        (line, key, a.strip() or None, b.strip() or None)
        for line, (key, a, _, b) in zip(lines, rows, strict=False)
    ]


@given(st.lists(st.sampled_from(["k,a\n", 'k,"a\n,"\n', "\n", ",", '"', " ", "k", "ID,T\n"])))
def test_pyarrow_reads_a_block_as_csv_does_or_declines(pieces):
    layout = delimited.Layout(Path(), "utf-8", "\n", ",", ["id", "t"], {"id": 0, "t": 1}, 1)
    block = "".join([*pieces, "k,z\n"]).encode()
    fast = layout.fast(block, 2)
    assert fast or not all(piece.startswith(("k,", "\n")) for piece in pieces)
    if fast:
        table, following = layout.plain(block, 2)
        assert ([[str(c).strip() for c in row] for row in fast[0].rows()], fast[1]) == (
            [[str(c).strip() for c in row] for row in table.rows()],
            following,
        )


def test_an_unquoted_carriage_return_is_text(scratch):
    scratch.write_bytes(b"id,text\r\na,one\rtwo\r\nb,three\r\n")
    rows = delimited.read_table(scratch, ["id", "text"], "").rows()
    assert rows == [(2, "a", "one\ntwo"), (3, "b", "three")]


@given(st.lists(st.fixed_dictionaries({"text": CELL}, optional={"likes": st.integers(0, 2**62)})))
def test_pyarrow_reads_json_lines_as_json_does(rows):
    block = "".join(json.dumps(row) + "\n" for row in [*rows, {"text": "a", "likes": None}])
    fast = records._fast(Path(), block, 1, len(rows) + 1, {}, Fields({}))
    [plain] = records._tables(Path(), records._plain(Path(), block, 1), {}, Fields({}), "line")
    assert next(fast.batches()).equals(next(plain.batches()))


NUMBERS = st.text(st.sampled_from("0123456789.,:-+e万"), min_size=1, max_size=7)
FORMS = (
    "%Y-%m-%d;%Y/%m/%d %H:%M;%Y-%m-%dT%H:%M:%S.%fZ;%Y-%m-%d %H:%M:%S+08:00;%Y年%m月%d日 %H:%M:%S;"
    "%d/%m/%Y %H:%M;%m.%d.%Y;%d-%m-%y;%s;%s123;%Y-%m-%d %I:%M:%S %p;%Y-%m-31 25:%M"
).split(";")
DATES = st.builds(
    datetime.strftime,
    st.datetimes(datetime(2002, 1, 1), datetime(2040, 1, 1)),
    st.sampled_from(FORMS),
)


@given(
    st.lists(NUMBERS, min_size=1, max_size=3), st.lists(DATES), st.sampled_from([True, False, None])
)
def test_columns_are_read_as_their_cells_are(numbers, dates, day_first):
    for cells, whole, single in (
        (numbers, columns.counts, values.count),
        (numbers, columns.seconds, values.seconds),
        (dates, lambda c: columns.dates(c, day_first), lambda c: values.date(c, day_first)),
    ):
        series = pl.Series([None, *cells], dtype=pl.String)
        assert outcome(lambda: whole(series).to_list()[1:]) == outcome(  # noqa: B023
            lambda: list(map(single, cells))  # noqa: B023
        )


def test_a_late_date_settles_the_order_and_a_late_key_is_read(zoo, monkeypatch):
    monkeypatch.setattr(text_files, "BLOCK_CHARACTERS", 1)
    monkeypatch.setattr(tables, "BATCH_ROWS", 1)
    Path("a.csv").write_text("video_id,text,date\na,x,01/02/2024\na,y,03/02/2024\na,z,13/02/2024")
    write_lines(Path("b.jsonl"), [{"vid": "b", "text": "x"}, {"vid": "b", "text": "y", "like": 5}])
    assert zoo.json("import mine a.csv b.jsonl")["likes"] == 5
    dates = open_dataset("mine").table("comments")["posted_at"].drop_null().to_pylist()
    assert {date.month for date in dates} == {2}


FILE = st.lists(st.tuples(st.sampled_from("ab"), st.sampled_from([None, "1", "2"])), max_size=5)


@given(st.lists(FILE, min_size=1, max_size=3))
def test_a_comment_is_kept_as_often_as_its_ids_or_any_one_file_show(files):
    def add(held, *new):
        rows = [(*row, origin) for origin, file in enumerate(new) for row in file]
        schema = {"text": pl.String, "comment_id": pl.String, "origin": pl.Int32}
        table = pl.DataFrame([*((*row, STORED) for row in held), *rows], schema, orient="row")
        kept, repeats = merge(conform(table, TRACED))
        assert len(kept) + len(repeats) == len(table)
        return kept.select("text", "comment_id").rows()

    expected = Counter(text for text, key in {row for file in files for row in file} if key)
    for file in files:
        distinct = [*{row for row in file if row[1]}, *(row for row in file if not row[1])]
        expected |= Counter(text for text, _ in distinct)
    together, one_by_one = add([], *files), []
    for file in files:
        one_by_one = add(one_by_one, file)
    assert Counter(t for t, _ in together) == Counter(t for t, _ in one_by_one) == expected
    assert add(together, *files) == together


@given(st.lists(st.sets(st.sampled_from("abcdefghij")), min_size=1, max_size=6))
def test_re_uploads_are_found_as_by_comparing_every_pair(said):
    expected = list(range(len(said)))
    for (one, own), (two, other) in combinations(enumerate(said), 2):
        if len(own & other) >= 3 and 2 * len(own & other) > min(len(own), len(other)):
            expected = [expected[one] if group == expected[two] else group for group in expected]
    videos = pl.DataFrame({"video_id": range(len(said)), "title": ""})
    rows = [(video, text) for video, texts in enumerate(said) for text in [*texts, *texts]]
    comments = pl.DataFrame(rows, {"video_id": pl.Int64, "text": pl.String}, orient="row")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(spool, "PART_ROWS", 4)
        found = duplicate_groups(videos, comments).to_list()
    assert list(map(found.index, found)) == list(map(expected.index, expected))


def test_fast_draws_and_suggestions_are_the_plain_ones():
    rng = np.random.default_rng(0)
    draws = rng.random(1000)
    assert np.array_equal(np.concatenate(list(lists._ascending(draws))), draws.argsort())
    texts = ["".join(chr(0x4E00 + c % 300) for c in rng.zipf(1.3, 5)) for _ in range(3000)]
    for size in (21, 2000):
        pool = CommentPool.of(pa.array(texts), size)
        tfidf = CharacterTfidf(pool.texts)
        for query in ["", "?", chr(0x4E00 + 299), *texts[:100]]:
            closeness = tfidf([query]) @ tfidf.vectors.T.tocsr()
            count = min(20, closeness.nnz)
            rows = sorted(closeness.indices[np.argpartition(-closeness.data, count - 1)[:count]])
            plain = [*pool.texts[:20], *(pool.texts[row] for row in rows)]
            assert pool.suggest(query) == list(dict.fromkeys(plain))


def crawl(name, live, videos=12):
    rng, size = np.random.default_rng(0), 40 * videos
    table = pl.DataFrame(
        {
            "video_id": [f"v{n}" for n in rng.integers(videos, size=size)],
            "text": [f"评论{n}" for n in rng.zipf(1.1, size) % 5000],
            "likes": rng.zipf(1.5, size) % 100,
            "posted_at": 1_700_000_000 + rng.integers(20, size=size),
            "comment_id": np.arange(1, size + 1),
        }
    )
    (table.with_columns(time=rng.integers(30, size=size)) if live else table).write_csv(name)
    return name


@pytest.mark.parametrize("live", [True, False])
def test_the_size_of_parts_changes_nothing(zoo, monkeypatch, live):
    whole = zoo.json("import mine", crawl("a.csv", live))
    monkeypatch.setattr(text_files, "BLOCK_CHARACTERS", 3000)
    monkeypatch.setattr(tables, "BATCH_ROWS", 100)
    monkeypatch.setattr(spool, "PART_ROWS", 50)
    assert zoo.json("import mine a.csv --replace") == whole
    again = zoo.json("import mine a.csv")
    assert again == whole | {"notes": {"skipped, already imported": 480}}


def versions():
    return len(list(Path("data/mine").glob("*/comments.parquet")))


def test_a_version_stays_while_it_is_in_use(zoo):
    zoo("import mine", crawl("a.csv", live=True, videos=4))
    running = open_dataset("mine")
    zoo("import mine --replace", crawl("b.csv", live=False, videos=5))
    assert len(pickle.loads(pickle.dumps(running)).comments) == len(running.comments) == 160
    assert versions() == 2
    running.close()
    zoo("import mine b.csv")
    assert versions() == 1


def test_what_was_extracted_survives_imports_and_never_replaces_imported_text(zoo):
    Path("a.csv").write_text("video_id,text,description\nm,x,mine\nn,y,")
    zoo("import mine a.csv")
    found = pl.DataFrame({"video_id": ["m", "n"], "description": "seen", "transcript": "heard"})
    rows = [(key, np.zeros(1), np.full((1, 2), ord(key))) for key in "nm"]
    frames = {"frames": SignalSource(Features("net", (2,)), rows)}
    store = update_dataset(Path("data/mine"), found, frames, {"transcript": "ear"})
    assert [video["description"] for video in store.videos] == ["mine", "seen"]

    Path("b.csv").write_text("video_id,text,transcript\na,z,\nn,w,typed")
    zoo("import mine b.csv")
    again = found.with_columns(description=pl.lit(""), transcript=pl.lit("heard better"))
    store = update_dataset(Path("data/mine"), again, {})
    assert [(v["description"], v["transcript"]) for v in store.videos] == [
        (None, None),
        ("mine", "heard better"),
        (None, "typed"),
    ]
    assert store.manifest.texts == {"transcript": "ear"}
    shown = [context_at(store, video, 0).frames for video in range(3)]
    assert [signal and signal.values[0, 0] for signal in shown] == [None, ord("m"), ord("n")]


@pytest.mark.parametrize("version", [1, 2])
def test_an_imported_dataset_of_each_format_opens_and_grows(zoo, version):
    """Each archive holds a table, the dataset made of it, and what that zoo said about it."""
    with tarfile.open(
        Path(__file__).parent / f"stored/imported/format-{version}.tar.xz"
    ) as archive:
        archive.extractall(filter="data")
    then, now = json.loads(Path("stats.json").read_text()), zoo.json("stats mine")
    for key in ("fingerprint", "videos", "comments", "likes", "inputs", "features", "splits"):
        assert now[key] == then[key]
    assert now["cleaning"]["name"] == ("none" if version == 1 else "standard")
    with open_dataset("mine") as store:
        clips, frames = store.clips("test"), context_at(store, 0, 0).frames.values.copy()

    again = zoo.json("import mine export/comments.csv")
    assert (again["splits"], again["cleaning"]) == (now["splits"], now["cleaning"])
    assert open_dataset("mine").clips("test") == clips
    assert np.array_equal(context_at(open_dataset("mine"), 0, 0).frames.values, frames)
