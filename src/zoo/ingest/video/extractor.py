"""Run the steps that a video still lacks, in one pass over its file."""

from collections.abc import Collection
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock
from tqdm import tqdm

from zoo.errors import UserError
from zoo.files import atomic, write_json
from zoo.ingest.video.cache import Extracted
from zoo.ingest.video.container import Unreadable, open_video
from zoo.ingest.video.decoding import Picture, decode, read_ahead
from zoo.ingest.video.encoders import Encoder, Frames, weights_digest
from zoo.ingest.video.keyframes import Keyframes
from zoo.ingest.video.reader import Reader
from zoo.ingest.video.steps import Plan
from zoo.quiet import PATIENCE


class Extractor:
    """Holds a plan's models, each loaded when a video first needs it."""

    def __init__(self, plan: Plan, device: torch.device) -> None:
        self.plan, self.device = dict(plan), device
        if frames := plan.get("frames"):
            digest = weights_digest(frames.model)
            if frames.weights not in ("", digest):
                raise UserError(
                    f"{frames.model!r} is not the model that the earlier frames came from. "
                    "Give a copy of that one: --use frames=FOLDER"
                )
            self.plan["frames"] = replace(frames, weights=digest)

    def __call__(self, path: Path, without: Collection[str] = ()) -> Extracted:
        """The video's results. Raises Unreadable for a fault of this file alone."""
        plan = {name: step for name, step in self.plan.items() if name not in without}
        try:
            if not path.is_file():
                raise Unreadable("there is no such file")
            found = Extracted(path, plan)
        except OSError as error:
            raise Unreadable(f"it cannot be read ({error.strerror})") from error
        if not all(map(found.has, found.plan)):
            found.folder.mkdir(parents=True, exist_ok=True)
            with FileLock(found.folder / ".lock"):
                if missing := [name for name in found.plan if not found.has(name)]:
                    self._run(found, missing)
        return found

    def _run(self, found: Extracted, names: list[str]) -> None:
        with open_video(found.path) as container, ExitStack() as files:
            readers = {name: self._reader(name) for name in names}
            writing = {name: files.enter_context(ExitStack()) for name in names}
            for name in {"frames", "audio"} & set(names):
                partial = writing[name].enter_context(atomic(found.file(name, ".f32")))
                readers[name].rows = writing[name].enter_context(partial.open("wb"))
            rate = max(reader.rate for reader in readers.values())
            parts = decode(container, rate, any(reader.hears for reader in readers.values()))
            progress = files.enter_context(
                tqdm(desc="This video", unit=" s", leave=False, disable=None, delay=PATIENCE)
            )
            for part in files.enter_context(read_ahead(parts)):
                progress.update(int(container.duration) - progress.n)
                for reader in readers.values():
                    if not isinstance(part, Picture):
                        reader.hear(part)
                    elif (part.time * reader.rate).is_integer():
                        reader.see(part)
            about = {"duration": round(container.duration, 3), "fault": container.fault}
            for name, reader in readers.items():  # each is saved before the next may fail
                result = reader.finish()
                size = reader.rows.tell() if "shape" in result else 0
                writing[name].close()
                write_json(found.file(name), result | about | {"bytes": size})

    def _reader(self, name: str) -> Reader:
        match name:
            case "keyframes":
                return Keyframes()
            case "frames":
                return Frames(self.encoder)
            case "audio":
                from zoo.ingest.video.mel import Audio

                return Audio()
            case "transcript":
                from zoo.ingest.video.speech import Speech

                return Speech(self.whisper.voices, self.whisper.transcribe)
            case "captions":
                from zoo.ingest.video.screen import Captions

                return Captions(self.ocr)
            case _:
                from zoo.ingest.video.describing import Description

                return Description(self.describer)

    @cached_property
    def encoder(self) -> Encoder:
        return Encoder(self.plan["frames"].model, self.device)

    @cached_property
    def whisper(self) -> Any:
        from zoo.ingest.video.speech import Whisper

        return Whisper(self.plan["transcript"], self.device)

    @cached_property
    def ocr(self) -> Any:
        from zoo.ingest.video.screen import Ocr

        return Ocr()

    @cached_property
    def describer(self) -> Any:
        from zoo.ingest.video.describing import Describer

        return Describer(self.plan["description"], self.device)
