"""Descriptions of a video's main keyframes by a vision-language model."""

import io
import re
import tempfile
from collections.abc import Callable

import numpy as np
import torch
from PIL import Image
from transformers import AutoModelForImageTextToText

from zoo.ingest.video.decoding import Picture
from zoo.ingest.video.keyframes import Keyframes
from zoo.ingest.video.pretrained import load_pretrained, loading
from zoo.ingest.video.reader import Result
from zoo.ingest.video.steps import Step
from zoo.quiet import quiet_transformers

DESCRIBED = 4  # keyframes of a video
LONGEST_SIDE = 512
MAX_TOKENS = 64
REQUESTS = {
    "en": "This is a frame of a video. What is happening, where, and in what mood? Answer in one "
    "or two sentences.",
    "zh": "这是视频中的一帧。发生了什么，在哪里，氛围如何？用一两句话回答。",
}
SENTENCE = re.compile(r"\S.*?(?:[。！？]|[.!?](?= |$))")
BLANK = 2.0  # the spread of levels in a picture of one colour, for which a model makes things up


class Describer:
    """Any image-text-to-text model of transformers that has a chat template."""

    def __init__(self, step: Step, device: torch.device) -> None:
        with loading("description", step.model):
            self.processor, self.network = load_pretrained(
                AutoModelForImageTextToText, step.model, device
            )
            content = [{"type": "image"}, {"type": "text", "text": REQUESTS[step.language]}]
            self.prompt = self.processor.apply_chat_template(
                [{"role": "user", "content": content}], add_generation_prompt=True
            )
        if hasattr(self.processor.image_processor, "do_image_splitting"):
            self.processor.image_processor.do_image_splitting = False  # 17 tiles for each image

    @torch.inference_mode()
    def __call__(self, images: list[Image.Image]) -> list[str]:
        with quiet_transformers():
            start = self.processor.tokenizer.bos_token
            inputs = self.processor(
                text=[self.prompt] * len(images),
                images=[[image] for image in images],
                add_special_tokens=not (start and self.prompt.startswith(start)),
                padding=True,
                padding_side="left",
                return_tensors="pt",
            ).to(self.network.device, self.network.dtype)
            tokens = self.network.generate(**inputs, max_new_tokens=MAX_TOKENS, do_sample=False)
            new = tokens[:, inputs["input_ids"].shape[1] :]
            return list(self.processor.batch_decode(new, skip_special_tokens=True))


def sentences(text: str) -> list[str]:
    """Without a last one that the token limit cut off, unless it is the only one."""
    text = " ".join(text.split())
    return SENTENCE.findall(text) or [text]


class Description(Keyframes):
    """Describes, in each quarter of the keyframes, the one that stands for the most seconds."""

    def __init__(self, describe: Callable[[list[Image.Image]], list[str]]) -> None:
        super().__init__()
        self.describe = describe
        self.jpegs = tempfile.TemporaryFile()  # noqa: SIM115  # of the candidates
        self.places: dict[int, tuple[int, int]] = {}

    def see(self, picture: Picture) -> None:
        super().see(picture)
        if picture.time % self.stride == 0:
            image, start = Image.fromarray(picture.pixels), self.jpegs.tell()
            image.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
            image.save(self.jpegs, "JPEG", quality=95)
            self.places[int(picture.time)] = start, self.jpegs.tell() - start

    def finish(self) -> Result:
        with self.jpegs:
            return {"lines": self._lines(super().finish())}

    def _image(self, second: int) -> Image.Image:
        start, size = self.places[second]
        self.jpegs.seek(start)
        return Image.open(io.BytesIO(self.jpegs.read(size)))

    def _lines(self, found: Result) -> list[tuple[int, str]]:
        keyframes = [
            (size, second)
            for second, size in zip(found["seconds"], found["sizes"], strict=True)
            if self.thumbnails[second // self.stride].std(axis=(0, 1)).max() > BLANK
        ]
        if not keyframes:
            return []
        parts = np.array_split(keyframes, min(DESCRIBED, len(keyframes)))
        seconds = [int(part[part[:, 0].argmax(), 1]) for part in parts]
        images = list(map(self._image, seconds))
        lines: list[tuple[int, str]] = []
        said = {""}
        for second, text in zip(seconds, self.describe(images), strict=True):
            if new := [part for part in dict.fromkeys(sentences(text)) if part not in said]:
                lines.append((second, " ".join(new)))
                said.update(new)
        return lines
