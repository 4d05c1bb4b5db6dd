"""Speech by Whisper. It invents sentences for silence, so it hears only what has a voice in it."""

import re
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import torch
from opencc import OpenCC
from transformers import WhisperForConditionalGeneration

from zoo.ingest.video.decoding import SAMPLE_RATE, Samples
from zoo.ingest.video.pretrained import load_pretrained, loading
from zoo.ingest.video.reader import Reader, Result
from zoo.ingest.video.steps import Step
from zoo.quiet import quiet_transformers

WINDOW = 30 * SAMPLE_RATE  # what Whisper hears at once
CHINESE = ("<|zh|>", "<|yue|>")
LOOP = re.compile(r"(\D.{0,59}?)\1{5,}")  # Whisper can get stuck on a phrase
Span = tuple[int, int]


class Whisper:
    """Finds voices with Silero VAD, and loads the recogniser when the first is found."""

    def __init__(self, step: Step, device: torch.device) -> None:
        threads = torch.get_num_threads()
        import silero_vad

        torch.set_num_threads(threads)  # importing it sets 1
        self.step, self.device = step, device
        self._find = silero_vad.get_speech_timestamps_sequence
        self._detector = silero_vad.load_silero_vad(sequence=True)
        self._simplified = OpenCC("t2s")

    def voices(self, samples: Samples) -> list[Span]:
        """The first and the last sample of each utterance."""
        found = self._find(samples, self._detector, min_silence_duration_ms=300, speech_pad_ms=200)
        return [(span["start"], span["end"]) for span in found]

    @cached_property
    def _loaded(self) -> tuple[Any, Any]:
        with loading("transcript", self.step.model):
            return load_pretrained(WhisperForConditionalGeneration, self.step.model, self.device)

    @torch.inference_mode()
    def transcribe(self, samples: Samples) -> str:
        """The words in up to 30 seconds. Chinese is in simplified script."""
        processor, network = self._loaded
        if self.step.denoise:
            samples = denoised(samples)
        mels = processor(samples, sampling_rate=SAMPLE_RATE, return_tensors="pt").input_features
        heard = network.get_encoder()(mels.to(self.device, network.dtype))
        options, language = {}, ""
        with quiet_transformers():
            if getattr(network.generation_config, "is_multilingual", False):
                token = int(network.detect_language(encoder_outputs=heard))
                language = processor.tokenizer.convert_ids_to_tokens(token)
                options = {"language": language, "task": "transcribe"}
            tokens = network.generate(encoder_outputs=heard, return_timestamps=False, **options)
            text = processor.decode(tokens[0], skip_special_tokens=True)
        text = LOOP.sub(r"\1", " ".join(text.split()))
        # Not by a prompt, which spoils English in the same clip; and Japanese keeps its kanji.
        return str(self._simplified.convert(text)) if language in CHINESE else text


def denoised(samples: Samples) -> Samples:
    """Spectral gating. The paper takes the first second as the noise, but that is often speech."""
    from noisereduce import reduce_noise

    gated = reduce_noise(samples, SAMPLE_RATE, stationary=False, prop_decrease=0.7)
    return np.nan_to_num(np.asarray(gated, np.float32))


class Speech(Reader):
    """Transcribes windows of up to 30 seconds that end in a pause."""

    hears = True

    def __init__(
        self, voices: Callable[[Samples], list[Span]], transcribe: Callable[[Samples], str]
    ) -> None:
        self.voices, self.transcribe = voices, transcribe
        self.pending: Samples = np.zeros(0, np.float32)
        self.done = 0
        self.lines: list[tuple[float, str]] = []

    def hear(self, second: Samples) -> None:
        self.pending = np.concatenate([self.pending, second])
        while len(self.pending) > WINDOW:
            self._advance()

    def finish(self) -> Result:
        if len(self.pending):
            self._advance()
        return {"lines": self.lines}

    def _advance(self) -> None:
        window = self.pending[:WINDOW]
        spans, used = self.voices(window), len(window)
        if len(self.pending) > WINDOW:  # a word may begin or go on at the window's edge
            used -= SAMPLE_RATE // 2
            if spans and spans[-1][1] > used:
                used = spans.pop()[0] if spans[-1][0] >= SAMPLE_RATE else spans[-1][1]
        if spans and (text := self.transcribe(window[spans[0][0] : spans[-1][1]])):
            self.lines.append(((self.done + spans[0][0]) / SAMPLE_RATE, text))
        self.pending, self.done = self.pending[used:], self.done + used
