"""Turn a model's scores and comments into metrics and per-clip predictions."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import torch
from lightning import Callback, LightningModule, Trainer
from numpy.typing import NDArray

from zoo.data.batch import LIST_KINDS, Batch, CandidateList, Clip, ListKind
from zoo.data.datamodule import CommentData
from zoo.errors import UserError
from zoo.grading import COPY_RATE, grade
from zoo.hotness.metric import KEYS, clip_hotness
from zoo.hotness.scorer import Scorer
from zoo.metrics.ranking import NAMES, Ranking, expected_outcomes
from zoo.metrics.rules import default_rule
from zoo.metrics.text.scoring import TextClip, TextScorer
from zoo.nn.processes import gathered
from zoo.suggestions import Suggestion

Scores = dict[str, NDArray[np.float32]]  # by rule


class Answers(NamedTuple):
    """A model's answers to a batch.

    Attributes:
        scores: By rule, (C,) for the batch's comments. Empty if it has none.
        suggested: Generated for each context. Empty if generation is off.
    """

    scores: Scores
    suggested: Sequence[Sequence[Suggestion]]

    @property
    def comments(self) -> list[list[str]]:
        return [[suggestion.text for suggestion in own] for own in self.suggested]


@dataclass(frozen=True)
class RankedList:
    candidates: CandidateList
    scores: Scores
    repeats: bool  # a human comment equals a nearby one


@dataclass(frozen=True)
class ClipResult:
    clip: Clip
    nearby: list[str]
    lists: list[RankedList]
    suggested: Sequence[Suggestion]
    hotness: Sequence[float] = ()
    text: TextClip | None = None


@dataclass(frozen=True)
class Results:
    """The outcome of an evaluation.

    Attributes:
        metrics: Flat, with keys such as `balanced/recall@1` and `release/sum/mrr`.
        predictions: One record for each clip.
        rules: For each kind of list, the rule behind the keys that name none.
        chat_calls: How the calls to a chat model ended, on all devices.
        text_metrics: The variant and tokenisation of each.
        absent_metrics: Why each could not be computed.
    """

    metrics: dict[str, float]
    predictions: list[dict[str, Any]]
    rules: dict[str, str]
    chat_calls: Counter[str] = field(default_factory=Counter)
    text_metrics: dict[str, str] = field(default_factory=dict)
    absent_metrics: dict[str, str] = field(default_factory=dict)


class Evaluator(Callback):
    """Collects the answers of `Trainer.test` or `Trainer.predict` from all devices.

    Args:
        text: The model's text metrics, if they are loaded already.
    """

    results: Results

    def __init__(self, text: TextScorer | None = None) -> None:
        self._clips: list[ClipResult] = []
        self._scorer: Scorer | None = None
        self._text = text
        self._earlier_calls: Counter[str] = Counter()

    def on_test_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        model: Any = pl_module
        data = trainer.datamodule  # type: ignore[attr-defined]
        self._scorer, self._earlier_calls = None, _chat_calls(model)
        measures_text = trainer.testing and model.generates_in_test
        self._text = (self._text or TextScorer(model.text_options)) if measures_text else None
        if self._text and isinstance(data, CommentData):
            self._scorer = Scorer(data.reactions[0], model.hotness, "grading", model.chat_model())

    on_predict_start = on_test_start

    def on_test_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Batch, *_: Any
    ) -> None:
        if batch.filler:
            return
        clips = _clip_results(batch, outputs)
        if self._scorer and outputs.suggested:
            rows = clip_hotness(self._scorer, outputs.comments, batch.contexts).tolist()
            clips = [replace(clip, hotness=row) for clip, row in zip(clips, rows, strict=True)]
        if self._text and outputs.suggested and all(clip.references for clip in batch.clips):
            references = [clip.references for clip in batch.clips]
            videos = [clip.video_id for clip in batch.clips]
            texts = self._text.clips(outputs.comments, references, videos)
            clips = [replace(clip, text=text) for clip, text in zip(clips, texts, strict=True)]
        self._clips += clips

    def on_test_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        own = self._clips, _chat_calls(pl_module) - self._earlier_calls
        shares = gathered(own, trainer.world_size)
        clips = sorted((clip for share, _ in shares for clip in share), key=lambda c: c.clip.index)
        self._clips = []
        self.results = summarise(clips, pl_module.trained_on is not None, self._text)
        self._text = None  # frees the learned metrics' models
        for _, calls in shares:
            self.results.chat_calls.update(calls)
        if trainer.testing:
            # Only the headlines: all metrics would overfill the pipe that ddp_spawn returns by.
            headlines = {k: v for k, v in self.results.metrics.items() if k.count("/") == 1}
            pl_module.log_dict(headlines, sync_dist=True)

    def on_predict_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Batch, *_: Any
    ) -> None:
        self.on_test_batch_end(trainer, pl_module, outputs, batch)

    def on_predict_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.on_test_epoch_end(trainer, pl_module)


def _chat_calls(model: Any) -> Counter[str]:
    chat = model.chat_model() if model.generates_in_test or model.trainer.predicting else None
    return Counter(chat.counts if chat else ())


def _clip_results(batch: Batch, answers: Answers) -> list[ClipResult]:
    if not all(np.isfinite(scores).all() for scores in answers.scores.values()):
        raise UserError(
            "the model gave a score that is NaN or infinite. If training diverged, "
            "lower --model.learning_rate; otherwise try --trainer.precision 32-true."
        )
    results, start = [], 0
    for index, (clip, texts) in enumerate(zip(batch.clips, batch.comments, strict=True)):
        places = {text: start + offset for offset, text in enumerate(texts)}
        start += len(texts)
        nearby = [comment.text for comment in batch.contexts[index].nearby]
        lists = []
        for candidates in clip.lists:
            rows = [places[text] for text in candidates.texts]
            repeats = any(text in nearby for text in candidates.texts[: candidates.humans])
            scores = {rule: values[rows] for rule, values in answers.scores.items()}
            lists.append(RankedList(candidates, scores, repeats))
        suggested = answers.suggested[index] if answers.suggested else []
        results.append(ClipResult(clip, nearby, lists, suggested))
    return results


def summarise(
    clips: Sequence[ClipResult], knows_training: bool = False, text: TextScorer | None = None
) -> Results:
    predictions: list[dict[str, Any]] = [
        {
            "video_id": result.clip.video_id,
            "second": result.clip.second,
            "nearby": result.nearby,
            "references": result.clip.references,
            "generated": [suggestion.text for suggestion in result.suggested],
            "suggestions": list(map(asdict, result.suggested)),
            "hotness": {
                k: round(x, 4)
                for k, x in zip(KEYS, result.hotness, strict=False)
                if not math.isnan(x)
            },
            "text": {},
            "lists": [],
        }
        for result in clips
    ]
    results = Results({}, predictions, {})
    for kind in LIST_KINDS:
        _add_kind(kind, clips, results)
    if all(clip.hotness for clip in clips):
        columns = ((c.suggested, c.hotness, c.clip.video_id) for c in clips)
        suggested, hotness, video_ids = zip(*columns, strict=True)
        results.metrics.update(grade(suggested, hotness, video_ids, knows_training))
    if text and any(clip.suggested for clip in clips) and all(clip.text for clip in clips):
        _add_text(text, [clip.text for clip in clips if clip.text], results)
    return results


def _add_text(scorer: TextScorer, clips: Sequence[TextClip], results: Results) -> None:
    scores = scorer.score(clips)
    results.metrics.update({f"text/{name}": value for name, value in scores.metrics.items()})
    results.text_metrics.update(scores.variants)
    results.absent_metrics.update(scores.absent)
    if "text/copy_rate" in results.metrics:
        results.text_metrics["copy_rate"] = COPY_RATE
    else:
        results.absent_metrics["copy_rate"] = "the model has no record of its training comments"
    for prediction, values in zip(results.predictions, scores.clips, strict=True):
        prediction["text"] = values


def _add_kind(kind: ListKind, clips: Sequence[ClipResult], results: Results) -> None:
    found = [
        (n, x) for n, clip in enumerate(clips) for x in clip.lists if x.candidates.kind == kind
    ]
    if not found:
        return
    owners, lists = zip(*found, strict=True)
    video_ids, numbers = np.unique([clips[n].clip.video_id for n in owners], return_inverse=True)
    video = torch.from_numpy(numbers)
    lists_of_clip = Counter(owners)
    weight = 1 / torch.tensor([lists_of_clip[owner] for owner in owners]).double()
    sizes = torch.tensor([len(x.candidates.texts) for x in lists])
    columns = torch.arange(int(sizes.max()))
    is_human = columns < torch.tensor([x.candidates.humans for x in lists])[:, None]
    scores = {}
    for rule in lists[0].scores:
        scores[rule] = torch.full(is_human.shape, -torch.inf)
        values = np.concatenate([x.scores[rule] for x in lists])
        scores[rule][columns < sizes[:, None]] = torch.from_numpy(values)
    default = results.rules[kind] = default_rule(kind, list(scores))

    def measured(rule: str, rows: torch.Tensor) -> dict[str, float]:
        ranking = Ranking(len(video_ids), sync_on_compute=False)
        ranking.update(scores[rule][rows], is_human[rows], video[rows], weight[rows])
        values = {name: float(value) for name, value in ranking.compute().items()}
        if kind != "likes":
            return values
        first = (name for name in values if name.split("/")[0] == "recall@1")  # of two candidates
        return {name.replace("recall@1", "accuracy"): values[name] for name in first}

    def record(prefix: str, values: dict[str, float]) -> None:
        results.metrics.update({f"{prefix}/{name}": value for name, value in values.items()})

    def measure(prefix: str, wanted: Sequence[bool]) -> None:
        if any(wanted):
            record(prefix, measured(default, torch.tensor(wanted)) | {"lists": sum(wanted)})

    by_rule = {rule: measured(rule, torch.arange(len(lists))) for rule in scores}
    record(kind, by_rule[default] | {"lists": len(lists), "size": float(sizes.double().mean())})
    for rule, values_of_rule in by_rule.items():
        record(f"{kind}/{rule}", values_of_rule)
    if any(clip.nearby for clip in clips):
        measure(f"{kind}/repeated", [x.repeats for x in lists])
        measure(f"{kind}/novel", [not x.repeats for x in lists])
    needs = [clips[owner].clip.needs for owner in owners]
    for name in sorted(filter(None, set(needs))):
        measure(f"{kind}/needs-{name}", [need == name for need in needs])

    outcomes = {rule: expected_outcomes(scores[rule], is_human).tolist() for rule in scores}
    for row, (owner, ranked) in enumerate(found):
        results.predictions[owner]["lists"].append(
            {
                "kind": kind,
                "size": len(ranked.candidates.texts),
                "repeated": ranked.repeats,
                "top": ranked.candidates.texts[::-1][int(ranked.scores[default][::-1].argmax())],
                "rules": {
                    rule: {name: round(x, 6) for name, x in zip(NAMES, rows[row], strict=True)}
                    for rule, rows in outcomes.items()
                },
            }
        )
