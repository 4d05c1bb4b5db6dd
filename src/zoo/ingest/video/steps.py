"""The steps of extraction, and the labels from which each can be repeated."""

import shlex
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Self

from zoo.errors import UserError, unknown_name
from zoo.extras import require

VERSION = "zoo-1"  # change it whenever a step would give other results for the same label
LANGUAGES = {"en": "English", "zh": "Simplified Chinese"}
# A step has the name of the input or video field that it fills.
STEPS = ("keyframes", "frames", "audio", "transcript", "captions", "description", "category")
LIGHT_STEPS = ("keyframes", "frames", "audio")
TEXT_STEPS = ("transcript", "captions", "description")
CHAT_MODEL = "Qwen/Qwen3-1.7B"
DEFAULT_MODELS = {
    "frames": "timm/resnet18.a1_in1k",
    "transcript": "openai/whisper-large-v3-turbo",
    "description": "Qwen/Qwen3-VL-2B-Instruct",
    "category": CHAT_MODEL,
}


@dataclass(frozen=True)
class Step:
    """All that decides a step's result.

    Attributes:
        model: A Hugging Face name, or a folder.
        weights: A digest of a frame encoder, which holds wherever its files lie.
        language: Of a description.
        denoise: Reduce noise before transcribing.
    """

    model: str = ""
    weights: str = ""
    language: str = ""
    denoise: bool = False

    @property
    def label(self) -> str:
        """What manifests and checkpoints record as the extractor."""
        return shlex.join([VERSION, *(f"{k}={v}" for k, v in asdict(self).items() if v)])

    @classmethod
    def parse(cls, label: str) -> Self | None:
        """The step that has this label, or None if the label is another extractor's."""
        try:
            fields = dict(word.split("=", 1) for word in shlex.split(label)[1:])
        except ValueError:
            return None
        model, weights, language = (fields.get(key, "") for key in ("model", "weights", "language"))
        step = cls(model, weights, language, "denoise" in fields)
        return step if step.label == label and language in ("", *LANGUAGES) else None


Plan = dict[str, Step]


def recorded_plan(labels: Mapping[str, str]) -> Plan:
    """Those of a dataset's or a checkpoint's extractors that zoo can run again."""
    steps = {name: Step.parse(labels.get(name, "")) for name in STEPS}
    return {name: step for name, step in steps.items() if step}


def make_plan(
    names: Iterable[str],
    recorded: Plan,
    use: Mapping[str, str],
    language: str | None = None,
    denoise: bool | None = None,
) -> Plan:
    """Each step named or given a model. What the user leaves open stays as it was recorded."""
    check_language(language)
    names = [*names, *use, *(["transcript"] if denoise else [])]
    for name in names:
        if name not in STEPS:
            raise unknown_name("step", name, STEPS)
    for name, model in use.items():
        if name not in DEFAULT_MODELS or not model:
            raise UserError(f"name a model for one of these steps: {', '.join(DEFAULT_MODELS)}.")
    plan = {}
    for name in filter(names.__contains__, STEPS):
        step = recorded.get(name, Step())
        if name in use or not step.model:
            model = use.get(name, DEFAULT_MODELS.get(name, ""))
            folder = Path(model).expanduser()
            model = str(folder.resolve()) if model and folder.is_dir() else model
            step = replace(step, model=model, weights="")
        if name == "description":
            step = replace(step, language=language or step.language or "en")
        if name == "transcript" and denoise is not None:
            step = replace(step, denoise=denoise)
        plan[name] = step
    return plan


def check_language(language: str | None) -> None:
    if language is not None and language not in LANGUAGES:
        raise unknown_name("language", language, LANGUAGES)


def require_extras(plan: Plan) -> None:
    require("video", "reading video files")
    for name, extra in (("transcript", "speech"), ("captions", "ocr")):
        if name in plan:
            require(extra, f"the {name} step")
