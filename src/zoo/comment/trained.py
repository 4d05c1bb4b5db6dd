"""Comment with a checkpoint, showing it what it was trained on."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from zoo.chat.client import Chat
from zoo.data.batch import SIGNALS, VIDEO_TEXTS, Context, Input
from zoo.data.contexts import signal_at
from zoo.data.manifest import WHOLE_VIDEO, ContextRecipe
from zoo.errors import UserError
from zoo.ingest.video.cache import Extracted
from zoo.ingest.video.steps import TEXT_STEPS, Plan, Step, recorded_plan
from zoo.nn.decoding import Decoding
from zoo.nn.pretrained import best_device
from zoo.runs.loading import load_model, read_checkpoint
from zoo.suggestions import Suggestion


class Trained:
    """A checkpoint's model.

    Attributes:
        inputs: Those that it reads and its training data had.
        recorded: The steps that made them, where zoo made them.
        live: Whether it learnt from comments on single seconds.
    """

    def __init__(self, path: str | Path, decoding: Decoding, chat: Chat | None, seed: int) -> None:
        self.name, self.seed = str(path), seed
        self.model = load_model(path)
        if not self.model.stages:
            raise UserError(f"{path} holds a control, which only ranks. Use a trained model's.")
        self.model.decoding = decoding
        if chat:
            self.model.chat = chat
        # A checkpoint from before this was recorded can only have had imported inputs.
        shown: dict[str, Any] = read_checkpoint(path).get("run", {}).get("shown", {})
        self.live = shown.get("kind") == "live"
        self.recipe = ContextRecipe(**shown["recipe"]) if shown else WHOLE_VIDEO
        texts = [name for name in shown.get("inputs", ["title"]) if name not in SIGNALS]
        self.inputs = [name for name in self.model.reads if name in (*texts, *self.model.features)]
        self.features = {
            name: features
            for name, kinds in self.model.features.items()
            for features in reversed(kinds)  # of a mixture, the first that zoo can extract
            if Step.parse(features.extractor)
        }
        labels = shown.get("texts", {}) | {k: v.extractor for k, v in self.features.items()}
        self.recorded = recorded_plan({name: labels.get(name, "") for name in self.inputs})
        self.default_steps = list(self.recorded)

    def checked(self, plan: Plan, title: str | None, timed: bool) -> tuple[Plan, list[str]]:
        """The plan, held to the checkpoint's own features, and what the user should know."""
        plan, notes = dict(plan), []
        possible = {*self.features, *filter(TEXT_STEPS.__contains__, self.inputs)}
        if unread := sorted(plan.keys() - possible):
            raise UserError(f"this checkpoint cannot read zoo's {unread[0]}. Leave that step out.")
        if "frames" in plan:
            plan["frames"] = replace(plan["frames"], weights=self.recorded["frames"].weights)
        for name in self.inputs:
            if name not in (*plan, "title", "nearby"):
                notes.append(f"Running without {name}: {self._why_absent(name)}.")
        if title and "title" not in self.inputs:
            notes.append("Ignoring the title: this checkpoint was trained without titles.")
        if not plan and not (title and "title" in self.inputs):
            notes.append("The checkpoint gets nothing from the picture or the sound.")
        if timed and not self.live:
            notes.append("This checkpoint is not known to have learnt comments on single seconds.")
        return plan, notes

    def _why_absent(self, name: Input) -> str:
        if name in self.recorded:
            return "that step was left out"
        if name in SIGNALS:
            made_by = ", ".join(features.extractor for features in self.model.features[name])
            return f"the checkpoint's came from {made_by}, which zoo cannot repeat"
        if name in TEXT_STEPS:
            return "the checkpoint's were imported. Naming it in --steps extracts it"
        return "a new video has none"

    def texts(self, found: Extracted, title: str) -> dict[str, str]:
        texts = {"title": title} | found.texts()
        return {
            name: texts[name] for name in VIDEO_TEXTS if name in self.inputs and texts.get(name)
        }

    def context(self, found: Extracted, texts: Mapping[str, str], at: float | None) -> Context:
        """What a dataset would show for this video or second, less other viewers' comments."""
        second = None if at is None else int(at)
        recipe = self.recipe if self.live == (at is not None) else ContextRecipe()
        shown: dict[str, Any] = dict(texts)
        for name in filter(found.plan.__contains__, SIGNALS):
            times, values = found.signal(name, live=at is not None)
            shown[name] = signal_at(self.features[name], times, values, recipe, second)
        progress = None if second is None else min(second / (found.duration or 1), 1.0)
        return Context(**shown, progress=progress)

    def suggest(
        self, found: Extracted, texts: Mapping[str, str], seconds: Iterable[float | None]
    ) -> list[list[Suggestion]]:
        self.model.to(best_device())
        with torch.random.fork_rng(), torch.no_grad():
            torch.manual_seed(self.seed)  # for each video, so that the others do not matter
            return [self.model.suggest([self.context(found, texts, at)])[0] for at in seconds]
