"""Tiny generated files in the layout of each release."""

import csv
from pathlib import Path

import numpy as np
import torch
from helpers import write_lines

SPLITS = {"train": (0, 1), "dev": (2, 3), "test": (4, 5)}


def said(video, second, number):
    """A segmented comment that names its own record."""
    return f"视频 {video} 第 {second} 秒 评论 {number}"


def write_livebot(folder, size=512, legacy=True):
    """Six videos in Livebot's layout. Frame j of video v holds 100 v + j."""
    folder = Path(folder)
    train = [
        {"video": v, "time": t, "comment": said(v, t, n), "context": said(v, t, n + 1)}
        for v in (0, 1)
        for t in range(1, 13)
        for n in range(2)
    ]
    write_lines(folder / "train-context.json", train)
    for split, videos in (("dev", (2, 3)), ("test", (4, 5))):
        records = [
            {
                "video": v,
                "time": t,
                "comment": [said(v, t, n) for n in range(5)],
                "context": "前 一 秒 <&&&> good   job" if t > 1 else "",
                "candidate": {said(0, 1, 0): 2, said(v, t, 0): 1, said(v, t, 1): 1, "别的 话": 3},
            }
            for v in videos
            for t in (1, 6, 30)
        ]
        write_lines(folder / f"{split}-candidate.json", records)
    frames = {v: {j: torch.full((size,), 100.0 * v + j) for j in range(30)} for v in range(6)}
    torch.save(frames, folder / "res18.pkl", _use_new_zipfile_serialization=not legacy)
    return folder


def save_frames(path, key, make, legacy=True):
    frames = {key(v): {t: make(100.0 * v + t) for t in range(30)} for v in range(6)}
    path.parent.mkdir(parents=True, exist_ok=True)
    torch.save(frames, path, _use_new_zipfile_serialization=not legacy)


def array(value):
    return np.full(2048, value, dtype=np.float32)


def window_records(split, show):
    """Every second has two comments, and second 8 has twenty."""
    for v in SPLITS[split]:
        for t in range(5, 12):
            near = {
                s: [said(v, s, n) for n in range(20 if s == 8 else 2)] for s in range(t - 5, t + 6)
            }
            own = near.pop(t)
            context = {str(s): show(v, s, texts) for s, texts in near.items()}
            record = {"video": f"No{v}", "time": t, "context": context}
            if split == "test":
                labels = {own[0]: 1, said(0, 5, 0): 0, "别的 话": 2}
                yield record | {"comment": own[:5], "candidate": labels}
            else:
                yield from (record | {"comment": text} for text in own)


def write_videoic(folder, nested=False, legacy=True):
    data = Path(folder, "task/comments_generation/processed_data")
    for split in SPLITS:
        name = f"setup/{split}-all.json" if nested else f"{split}.json"
        write_lines(data / name, window_records(split, lambda v, s, texts: texts))
    save_frames(data / "image.pkl", "No{}".format, array, legacy)
    write_lines(
        Path(folder, "data/info.json"), [{f"No{v}": {"title": f"标题{v}"} for v in range(6)}]
    )
    return Path(folder)


def write_movielc(folder):
    """At second 7, the knowledge setups retrieve from videos 0 and 1 (train) and 2 (dev)."""
    data = Path(folder, "processed_data")

    def with_retrieved(v, s, texts):
        return " <SEP> ".join(texts + [said(other, 9, 0) for other in range(3) if s == 7])

    for split in SPLITS:
        plain = window_records(split, lambda v, s, texts: " <SEP> ".join(texts))
        write_lines(data / f"setup/{split}-all.json", plain)
        records = list(window_records(split, with_retrieved))
        write_lines(data / f"setup_knowledge_AC/{split}-all.json", records)
        facts = (r | {"kg": f"作曲 某某 <SEP> 年份 {r['time']} <SEP>"} for r in records)
        write_lines(data / f"setup_knowledge_KG_AC/{split}-all.json", facts)
    write_lines(data / "vid_duration.json", [{f"No{v}": 50 for v in range(6)}])
    save_frames(data / "res101.pkl", "No{}".format, array)
    (data / "audio_101.pkl").write_bytes(b"not the frames")
    return Path(folder)


def write_opennmt(folder):
    data = Path(folder, "livebot_data")
    for split, videos in SPLITS.items():
        streams = {
            str(v): [{"danmu": said(v, t, n), "time": t} for t in (3, 4, 40) for n in range(5)]
            for v in videos
        }
        write_lines(data / f"{split}.json", [streams])
    write_lines(data / "video_map.json", [{f"标题{v}": v for v in range(6)}])
    save_frames(Path(folder, "visual/resnet18.pkl"), int, lambda x: torch.full((512,), x))
    return Path(folder)


def write_hotvcom(folder, videos=range(30)):
    folder = Path(folder)
    (folder / "frames").mkdir(parents=True)
    (folder / "frames/extractor.txt").write_text("made-up\n")
    tables = {
        "videos": [["video_id", "title", "description", "transcript", "captions", "category"]],
        "comments": [["video_id", "text", "likes", "replies"]],
    }
    for v in videos:
        tables["videos"].append([v, f"标题{v}", f"描述{v}", f"语音{v}", f"字幕{v}", "美食"])
        tables["comments"] += [[v, f"视频{v}评论{n}", 10 * n, n] for n in range(7)]
        np.save(folder / f"frames/{v}.npy", np.full((3, 24), float(v)))
    for name, rows in tables.items():
        with (folder / f"{name}.csv").open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows(rows)
    return folder


WRITERS = {
    "hotvcom": write_hotvcom,
    "livebot": write_livebot,
    "livebot-opennmt": write_opennmt,
    "videoic": write_videoic,
    "movielc": write_movielc,
}
