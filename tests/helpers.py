"""Tiny models and files for the tests."""

import json
from pathlib import Path

import torch

from zoo.registry import MODELS, import_class

TINY = {
    "unified-transformer": {"width": 32, "layers": 2, "heads": 2, "hidden": 48},
    "comheat": {"backbone": "scratch", "scratch_width": 64, "scratch_layers": 2},
}


def tiny_options(name):
    return {"vocabulary_size": 700, **TINY[name]} if name in TINY else {}


def tiny_model(name, **options):
    return import_class(MODELS[name])(**tiny_options(name) | options)


def tiny_flags(name):
    options = (f"--model.{key} {value}" for key, value in tiny_options(name).items())
    return " ".join([f"--model {name}", *options])


def read_lines(path):
    return [json.loads(line) for line in Path(path).read_bytes().splitlines()]


def write_lines(path, records):
    path.parent.mkdir(parents=True, exist_ok=True)
    lines = (json.dumps(record, ensure_ascii=False) + "\n" for record in records)
    path.write_text("".join(lines), encoding="utf-8")


def weights(path):
    return torch.load(path, weights_only=True)["state_dict"]


def snapshot(folder):
    """The contents of every file under a folder, locks aside."""
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path: path.read_bytes() for path in files if not path.name.endswith(".lock")}


class RunsCode:
    """Unpickling this creates the file `hacked`."""

    def __reduce__(self):
        return open, ("hacked", "w")


def write_livebot(folder, size=512, legacy=True):
    """Six videos in Livebot's layout. Frame j of video v holds 100 v + j."""
    folder = Path(folder)

    def said(video, second, number):
        return f"视频 {video} 第 {second} 秒 评论 {number}"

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
