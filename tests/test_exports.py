"""The formats that crawlers, downloaders and spreadsheets write."""

import csv
import json
import os
import shutil
import sys
import zipfile
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path
from xml.sax.saxutils import escape

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter
from helpers import snapshot, write_lines
from hypothesis import given
from hypothesis import strategies as st

from zoo.data import text_files
from zoo.data.catalog import open_dataset
from zoo.ingest.fields import Fields
from zoo.ingest.privacy import masked
from zoo.ingest.readers import danmaku, sheets
from zoo.ingest.readers.subtitles import read_transcript

SUNSET, KITE = "7411000000000000101", "7411000000000000102"  # equal as floats
CRAWL = [
    dict(
        zip(
            ["comment_id", "aweme_id", "content", "like_count", "parent_comment_id"],
            row,
            strict=True,
        )
    )
    | {"create_time": 1_710_000_000, "nickname": "SECRET", "ip_location": "SECRET"}
    for row in [
        ("a1", SUNSET, "晚霞像打翻的颜料", 30, "0"),
        ("a2", SUNSET, '上句\n下句, "引号"', 4, "0"),
        ("a3", SUNSET, "回一楼", 9, "a1"),
        ("a4", KITE, "null", 0, "0"),
        ("a5", KITE, "=A1 <i>线</i>", 2, "0"),
        ("a1", SUNSET, "晚霞像打翻的颜料", 31, "0"),
    ]
]
ASS = "[Events]\nFormat: Layer, Start, End, Style, Name, MarginL, MarginR, MarginV, Effect, Text\n"


def save(name, content="", encoding="utf-8"):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode(encoding))
    return path


def save_sheets(name, **rows_of):
    with xlsxwriter.Workbook(name, {"strings_to_formulas": False}) as workbook:
        for title, rows in rows_of.items():
            sheet = workbook.add_worksheet(title)
            for number, row in enumerate(rows):
                sheet.write_row(number, 1, row)
    return name


def entry(time, text, mode=1, row=0):
    return f'<d p="{time},{mode},25,255,1710000000,0,SECRET,{row}" user="SECRET">{text}</d>'


def event(start, text):
    return f"Dialogue: 2,{start},2:00:00.00,Roll,SECRET,20,20,2,,{{\\move(9,1,0,1)}}{text}\n"


def stored(*columns):
    store = open_dataset("mine")
    rows = store.table("comments").to_pylist()
    return [(store.videos[r["video"]]["video_id"], *(r[name] for name in columns)) for r in rows]


def about(column):
    return {video["video_id"]: video[column] for video in open_dataset("mine").videos}


def assert_no_one_is_named():
    for path in Path("data").rglob("*.*"):
        text = pl.read_parquet(path).write_json() if path.suffix == ".parquet" else path.read_text()
        assert "SECRET" not in text, path


TABLE = [list(CRAWL[0]), *(list(record.values()) for record in CRAWL)]
WRITERS = {
    "csv": lambda name: pl.DataFrame(CRAWL).write_csv(name, include_bom=True),
    "json": lambda name: save(name, json.dumps(CRAWL, indent=2), "utf-16"),
    "wrapped.json": lambda name: save(name, json.dumps({"code": 0, "data": CRAWL})),
    "jsonl": lambda name: write_lines(Path(name), CRAWL),
    "lines.json": lambda name: write_lines(Path(name), CRAWL),
    "xlsx": lambda name: save_sheets(name, Notes=[["hi"]], Comments=[["评论"], [], *TABLE]),
    "parquet": lambda name: (
        pl.DataFrame(CRAWL)
        .cast({"aweme_id": pl.Int64, "like_count": pl.Float64})
        .with_columns(
            create_time=pl.lit(datetime(2024, 3, 9, 16, tzinfo=UTC)).dt.convert_time_zone("PRC")
        )
        .write_parquet(name)
    ),
}


@pytest.mark.parametrize("suffix", WRITERS)
def test_a_crawl_gives_one_dataset_in_any_format(zoo, suffix):
    WRITERS[suffix](f"crawl.{suffix}")
    stats = zoo.json(f"import mine crawl.{suffix}")
    assert stats["notes"] == {"skipped, a reply": 1, "skipped, already imported": 1}
    assert sorted(stored("text", "likes")) == [
        (SUNSET, '上句\n下句, "引号"', 4),
        (SUNSET, "晚霞像打翻的颜料", 31),
        (KITE, "=A1 <i>线</i>", 2),
        (KITE, "null", 0),
    ]
    assert {date for _, date in stored("posted_at")} == {datetime(2024, 3, 9, 16)}
    assert_no_one_is_named()


def test_a_crawlers_folder(zoo):
    write_lines(Path("dy/jsonl/search_comments_1.jsonl"), CRAWL)
    video = {"aweme_id": KITE, "title": "风筝 @SECRET", "liked_count": "1.5万", "share_count": "7"}
    write_lines(Path("dy/jsonl/search_contents_1.jsonl"), [video | {"create_time": 1}])
    write_lines(Path("dy/jsonl/creator_dynamics_1.jsonl"), [{"user_id": 1, "text": "SECRET"}])
    save("dy/README.txt", "Crawled in March.")
    film = save(f"dy/videos/{KITE}/video.mp4")
    stats = zoo.json("import mine dy")
    assert (stats["videos"], stats["likes"]) == (2, 37)
    assert stats["notes"]["skipped file, no comments or videos in it"] == 2
    assert [about(name)[KITE] for name in ("title", "video_likes", "shares")] == [
        "风筝 @user",
        15000,
        7,
    ]
    assert open_dataset("mine").video_files == {KITE: film.absolute()}
    assert_no_one_is_named()


def test_every_skipped_row_is_listed_with_its_line(zoo):
    rows = ["video_id,text", 'a,"two', 'lines"', "a,", "", ",orphan", f"a,{'长' * 5001}", "a, "]
    stats = zoo.json("import mine", save("=c.csv", "\r\n".join(rows)))
    with open(stats["notes_file"], encoding="utf-8-sig") as file:  # noqa: PTH123
        assert sorted(csv.reader(file)) == [
            ["./=c.csv", "4", "skipped, no text"],
            ["./=c.csv", "6", "skipped, no video id"],
            ["./=c.csv", "7", "skipped, over 5000 characters"],
            ["./=c.csv", "8", "skipped, no text"],
            ["file", "row", "note"],
        ]


@pytest.mark.parametrize(
    ("header", "row", "expected"),
    [
        ("BV号,评论内容,点赞量,评论日期", "v,好,2.5w,2024/3/9 8:05", (None, 25000, True)),
        ("视频ID,内容,点赞,时间", "v,好,3,2024年3月9日", (None, 3, True)),
        ("视频ID,弹幕,时间", "v,好,01:15", (75.0, None, False)),
        ("oid,content,progress,ctime", "v,好,1500,1710000000", (1.5, None, True)),
        ("video_id,text,time", "v,好,", (None, None, False)),
    ],
)
def test_known_headers(zoo, header, row, expected):
    zoo("import mine", save("a.csv", f"{header}\n{row}", "gb18030"))
    [(video, text, time, likes, date)] = stored("text", "time", "likes", "posted_at")
    assert (video, text, (time, likes, date is not None)) == ("v", "好", expected)


def test_a_count_of_comments_is_no_comment_and_a_column_can_be_left_unread(zoo):
    save("videos.csv", "bvid,标题,评论,时长\nv,海,1.2万,很长")
    save("comments.csv", "bvid,标题,评论\nv,海,蓝\nv,海,666\nv,海,美")
    assert "--column duration=HEADER" in zoo.error("import mine videos.csv comments.csv")
    assert zoo.json("import mine videos.csv comments.csv --column duration=")["comments"] == 3


def test_a_file_without_ids_is_one_video(zoo):
    save("each/BV1.csv", "评论\n好,很好\n评论区见\n")
    save("each/BV2.tsv", "\t用户\t评论内容\n1\tSECRET\t妙\n")
    assert zoo.json("import mine each")["notes"] == {
        "a file without video ids, taken as one video": 2
    }
    assert sorted(stored("text")) == [("BV1", "好,很好"), ("BV1", "评论区见"), ("BV2", "妙")]


@pytest.mark.parametrize(
    "write",
    [
        lambda: save("a.csv", "aweme_id,content\n7.411E+18,好"),
        lambda: save("a.csv", "aweme_id,content\n7411000000000010000,好\n7412000000000030000,妙"),
        lambda: save_sheets("a.xlsx", Sheet=[["aweme_id", "content"], [int(KITE), "好"]]),
        lambda: (
            pl.DataFrame({"aweme_id": [7.411e18], "text": "好"}).write_parquet("a.parquet")
            or "a.parquet"
        ),
        lambda: save("a.json", '[{"aweme_id": 7.411e18, "content": "好"}]'),
    ],
)
def test_rounded_ids_are_refused_by_their_column(zoo, write):
    message = zoo.error("import mine", write())
    assert "'aweme_id'" in message
    assert "rounded the ids" in message


def test_yt_dlp(zoo):
    said = [
        {
            "id": "x",
            "parent": "root",
            "text": "Lovely\ud83d",
            "like_count": 8,
            "timestamp": 1710000000,
        },
        {"id": "x.1", "parent": "x", "text": "@SECRET yes", "like_count": 1},
        {"id": "y", "parent": "root", "text": "Ask @SECRET", "author": "SECRET"},
    ]
    info = {"id": "kite0000001", "title": "Kites", "categories": ["Sports"], "uploader": "SECRET"}
    save("yt/take one.info.json", json.dumps(info | {"comments": said, "like_count": 90}))
    save("yt/list.info.json", json.dumps({"id": "PL", "_type": "playlist", "extractor": "tab"}))
    save("yt/take one.en-US.srt", "1\n00:00:01,000 --> 00:00:02,000\nLet it fly\n")
    film = save("yt/take one.webm")
    assert zoo.json("import mine yt")["likes"] == 8
    assert [row[1:] for row in stored("text", "replies")] == [("Lovely", 1), ("Ask @user", 0)]
    [video] = open_dataset("mine").videos
    assert (video["category"], video["transcript"], video["video_likes"]) == (
        "Sports",
        "Let it fly",
        90,
    )
    assert open_dataset("mine").video_files == {"kite0000001": film.absolute()}
    assert_no_one_is_named()

    said[0]["timestamp"] += 3600  # yt-dlp works it out from "a year ago"
    save("yt/take one.info.json", json.dumps(info | {"comments": said}))
    assert zoo.json("import mine yt")["comments"] == 2
    zoo("import mine", shutil.move(film, "."))
    assert open_dataset("mine").video_files == {"kite0000001": Path(film.name).absolute()}


def test_xml_as_bilibili_and_recorders_write_it(zoo):
    entries = [
        entry(9.5, "油&盐 &amp; >_< &#8;&nbsp;", row=1),
        entry(2, "先\x08来", row=2),
        entry(2, "先\x08来", row=2),
        entry(3, "<![CDATA[a&b]]>"),
        entry(3, "<![CDATA[a&b]]>"),
        entry(4, '[0,0,"字"]', mode=7),
        '<gift ts="5" user="SECRET"/>',
        entry(6, ""),
        entry(7, "断了")[:-4],
    ]
    data = "\n".join(["<?xml version='1.0'?><i>", *entries]).encode()[:-1]
    stats = zoo.json("import mine", save("room.xml", data))
    assert [row[1:] for row in stored("time", "text")] == [
        (2, "先来"),
        (3, "a&b"),
        (3, "a&b"),
        (9.5, "油&盐 & >_< &nbsp;"),
    ]
    reasons = ["already imported", "an effect script", "not a comment", "no text", "cut off"]
    assert stats["notes"] == {f"skipped, {reason}": 1 for reason in reasons}
    assert_no_one_is_named()


def read_texts(reader, path):
    [table] = reader(path, Fields({}))
    return [
        text for batch in table.batches() for text in batch.filter(pl.col("skip").is_null())["text"]
    ]


TEXT = st.text(st.sampled_from("&<>;#]\"' ,{}a1好😀"), min_size=1, max_size=12)


@given(st.lists(TEXT, max_size=5), st.integers(0, 60))
def test_xml_cut_anywhere_gives_its_whole_entries(tmp_path_factory, texts, cut):
    data = ("<i><chatid>1</chatid>" + "".join(entry(1, escape(text)) for text in texts)).encode()
    data = data[: max(3, len(data) - cut)]
    path = save(tmp_path_factory.getbasetemp() / "cut.xml", data)
    assert read_texts(danmaku.read_xml, path) == texts[: data.count(b"</d>")]


@given(TEXT.filter(lambda text: text == text.strip()))
def test_ass_text_comes_back(tmp_path_factory, text):
    written = text.replace("{", r"\{").replace("}", r"\}")
    path = save(tmp_path_factory.getbasetemp() / "a.ass", ASS + event("0:00:01.00", written))
    assert read_texts(danmaku.read_ass, path) == [text]


@pytest.mark.parametrize(
    ("key", "column", "field", "expected"),
    [
        ("video_id", pa.array([12.0]), "video_id", "12"),
        ("video_id", pa.array([123456789.0], pa.float32()), None, "rounded the ids"),
        ("video_id", pa.array([9300000000000001.0]), None, "rounded the ids"),
        ("text", pa.array([float("nan")]), None, "hold no comments"),
        ("text", pa.array([b"\xff"]).view(pa.string()), None, "not whole Parquet"),
        ("likes", pa.array([Decimal("3.000")], pa.decimal256(50, 3)), "likes", "3"),
        ("progress", pa.array([1500], pa.duration("ms")), "time", "1.5"),
        ("time", pa.array([1500], pa.time32("ms")), "time", "1.5"),
        (
            "date",
            pa.array([10**9], pa.timestamp("s", "+05:30")),
            "posted_at",
            "2001-09-09 01:46:40",
        ),
        ("other", pa.array([10**15], pa.timestamp("ms")), "text", "好"),
    ],
)
def test_parquet_types_keep_their_meaning(zoo, key, column, field, expected):
    pq.write_table(pa.table({"video_id": ["v"], "text": ["好"], key: column}), "a.parquet")
    if field is None:
        assert expected in zoo.error("import mine a.parquet")
        return
    zoo("import mine a.parquet")
    store = open_dataset("mine")
    assert str((store.videos[0] | store.table("comments").to_pylist()[0])[field]) == expected


def test_livebots_raw_download(zoo):
    for place, text in (("美食/1/煮面", "香,真香"), ("日常/2/煮面", "又煮"), ("日常/2/遛狗", "乖")):
        save(f"video/{place}.flv")
        save(f"video/{place}.ass", ASS + event("1:02:03.50", text) + "Dialogue: 2,0:00")
    save("video/日常/2/遛狗.xml", f"<i>{entry(3723.501, '乖')}</i>")
    assert "livebot-raw" in zoo.error("import livebot video")
    stats = zoo.json("import mine video")
    assert stored("time", "text") == [
        ("1/煮面", 3723.5, "香,真香"),
        ("2/煮面", 3723.5, "又煮"),
        ("遛狗", 3723.501, "乖"),
    ]
    assert stats["notes"]["skipped, a malformed entry"] == 2
    assert about("title") == {"1/煮面": "煮面", "2/煮面": "煮面", "遛狗": "遛狗"}
    assert about("split")["1/煮面"] == about("split")["2/煮面"]

    shutil.move("video", "moved")
    assert zoo.json("import mine moved")["fingerprint"] == stats["fingerprint"]
    assert open_dataset("mine").video_files["2/煮面"] == Path("moved/日常/2/煮面.flv").absolute()
    assert zoo.json("import mine moved/美食/1/煮面.ass")["fingerprint"] == stats["fingerprint"]
    assert_no_one_is_named()


def test_two_downloads_of_one_videos_comments_are_merged(zoo):
    save("may/88.xml", f"<i>{entry(1, '早')}</i>")
    save("june/88.xml", f"<i>{entry(1, '早')}{entry(2, '晚')}</i>")
    notes = zoo.json("import mine may june")["notes"]
    assert notes["a file whose name gives it the video of another"] == 1
    assert stored("text") == [("88", "早"), ("88", "晚")]


def test_video_files_are_matched_by_id_or_title(zoo):
    save("in/c.csv", "video_id,title,text\n12,,a\nBV1xx411c7mD,,b\nq,What is tea?,c\nmy.cat,,d")
    names = {
        "12": "12.MP4",
        "BV1xx411c7mD": "某标题-BV1xx411c7mD-1080P.mkv",
        "q": "What is tea？.mov",
        "my.cat": "my.cat.mp4",
        "part 12": "part 12.avi",
        "abcdefghijk": "New [abcdefghijk].webm",
    }
    for name in (*names.values(), "12.flv"):
        save(f"in/{name}")
    for name in ("my.cat.srt", "other.srt"):
        save(f"in/{name}", "1\n00:00:01,000 --> 00:00:02,000\n喵\n")
    assert zoo.json("import mine in")["notes"] == {
        "skipped file, its video has another": 1,
        "skipped file, subtitles of no known video": 1,
    }
    assert {key: file.name for key, file in open_dataset("mine").video_files.items()} == names
    assert about("transcript")["my.cat"] == "喵"


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_a_name_in_another_encoding(zoo):
    name = os.fsdecode("面".encode("gbk"))
    save(f"in/{name}.flv")
    save(f"in/{name}.ass", ASS + event("0:00:01.00", "香") + event("0:00:02.00", ""))
    assert zoo.json("import mine in")["videos"] == 1
    assert all(file.exists() for file in open_dataset("mine").video_files.values())


def test_videos_may_come_before_their_comments(zoo):
    for number in range(8):
        save(f"films/v{number}.mp4")
    assert zoo.json("import mine films")["comments"] == zoo.json("stats mine")["comments"] == 0
    rows = "".join(f"v{number},1,第{number}个\n" for number in range(3))
    stats = zoo.json("import mine", save("c.csv", "video_id,time,text\n" + rows))
    assert (stats["kind"], stats["video_files"]) == ("live", 8)
    assert [split["comments"] for split in stats["splits"].values()] == [1, 1, 1]


def test_subtitles_lose_their_markup_and_their_scrolling():
    vtt = """WEBVTT
Language: en

first cue
00:01.000 --> 00:02.000 align:start
<v Cook>heat<00:01.200><c> the</c><00:01.600><c> pan</c>

NOTE not spoken

00:02.000 --> 00:03.000
heat the pan
salt &amp; oil

last
00:03.000 --> 00:04.000
2024
"""
    assert read_transcript(save("a.vtt", vtt)) == "heat the pan salt & oil 2024"


@pytest.mark.parametrize(
    ("written", "kept"),
    [
        ("@小明 @tom_1@阿花 快看", "@某人 @user@某人 快看"),
        ("mail a.b@example.org.", "mail [email]."),
        ("电话13800001111哦", "电话[phone]哦"),
        *((text, text) for text in ["@_@", "@SUM(A1)", "23333333333", "133333333333333", "2 @ 3"]),
    ],
)
def test_names_and_contacts_are_masked_once(written, kept):
    assert masked(pl.Series([written, kept, None])).to_list() == [kept, kept, None]


def far_cell():
    with xlsxwriter.Workbook("a.xlsx") as workbook:
        sheet = workbook.add_worksheet()
        sheet.write_row(0, 0, ["video_id", "text"])
        sheet.write("XFD1048576", "x")
    return "a.xlsx"


def torn(suffix):
    WRITERS[suffix](f"a.{suffix}")
    return save(f"a.{suffix}", Path(f"a.{suffix}").read_bytes()[:-40])


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (
            lambda: save("a.xml", '<!DOCTYPE i [<!ENTITY a "aa">]><i><d p="1,1">&a;</d></i>'),
            "entities",
        ),
        (lambda: save("a.xml", f"<i>{entry(1, 'a')}</x>{entry(2, 'b')}</i>"), "not well-formed"),
        (lambda: save("a.xml", "<html>Blocked</html>"), "no live comments"),
        (lambda: save("a.xml", "<i></i>"), "no comments"),
        (lambda: save("a.ass", "[Events]\nFormat: Start, End, Text\n"), "unusual order"),
        (lambda: save("a.json", '[{"vid": 1, "content": {"message": "a"}}]'), "lists or objects"),
        (lambda: save("a.json", "[" * 100_000), "not whole JSON"),
        (lambda: save("a.jsonl", '{"text": "a"}\n[1]\n'), "line 2, is not an object"),
        (lambda: save("a.csv", "标题,评论内容\n海,蓝\n山,高"), "titles of several videos"),
        (lambda: save("a.csv", "video_id,body,likes\nv,a,1"), "no text column"),
        (lambda: save("a.json", '{"message": "rate limited"}'), "no list of comments"),
        (lambda: save("a.xls"), "Save it as .xlsx"),
        (lambda: save("a.csv", "video_id,text\n" + "x" * (17 << 20)), "line over the limit"),
        (far_cell, "cells in a sheet"),
        (lambda: torn("jsonl"), "line 6, is not whole JSON"),
        (lambda: torn("xlsx"), "not a whole workbook"),
        (lambda: torn("parquet"), "not whole Parquet"),
    ],
)
def test_a_faulty_file_is_named_and_stores_nothing(zoo, write, message):
    assert message in zoo.error("import mine", write())
    assert not snapshot("data")


def test_limits_on_size_are_checked_before_reading(zoo, monkeypatch):
    with save("a.xml").open("wb") as file:
        file.truncate(text_files.MAX_WHOLE_BYTES + 1)
    assert "limit of 256 MiB" in zoo.error("import mine a.xml")
    monkeypatch.setattr(sheets, "MAX_UNPACKED_BYTES", 10_000)
    with zipfile.ZipFile("a.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", " " * 10_001)
    assert "1 GiB unpacked" in zoo.error("import mine a.xlsx")
