"""All text metrics of a set of clips."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from zoo.metrics.resampling import Values, sums_by_video, with_intervals
from zoo.metrics.text.bleu import STATISTICS, bleu, statistics
from zoo.metrics.text.cider import cider, self_cider
from zoo.metrics.text.corpus import Corpus
from zoo.metrics.text.meteor import meteor
from zoo.metrics.text.names import NO_CHECKPOINT, TOKENS, VARIANTS
from zoo.metrics.text.options import TextOptions
from zoo.metrics.text.rouge import rouge_l
from zoo.quiet import progress
from zoo.text import units

if TYPE_CHECKING:
    from zoo.metrics.text.learned import Learned

Texts = Sequence[Sequence[str]]  # for each clip


class TextClip(NamedTuple):
    """A clip without a comment scores as one with an empty comment.

    Attributes:
        learned: Its value of each learned metric.
    """

    comments: Sequence[str]
    references: Sequence[str]
    video: str
    learned: Mapping[str, float]


@dataclass(frozen=True)
class TextScores:
    """The outcome of scoring.

    Attributes:
        metrics: Each name, with NAME/low and NAME/high where it has an interval.
        clips: Each clip's own values.
        variants: For each metric, its variant and tokenisation.
        absent: For each metric that could not be computed, why.
    """

    metrics: dict[str, float] = field(default_factory=dict)
    clips: list[dict[str, float]] = field(default_factory=list)
    variants: dict[str, str] = field(default_factory=dict)
    absent: dict[str, str] = field(default_factory=dict)


def distinct(texts: Sequence[str], order: int) -> float:
    """Percent of all runs of so many Chinese characters or words that are different."""
    split = map(units, texts)
    runs = [run for own in split for run in zip(*(own[n:] for n in range(order)), strict=False)]
    return 100 * len(set(runs)) / max(1, len(runs))


class TextScorer:
    """Scores in two steps: `clips` for each batch, on any device, then `score` for all of them."""

    def __init__(self, options: TextOptions | None = None) -> None:
        self.learned: dict[str, Learned] = {}
        if options and options.names_any:
            from zoo.metrics.text.learned import load  # imports transformers

            self.learned = load(options)

    def clips(self, comments: Texts, references: Texts, videos: Sequence[str]) -> list[TextClip]:
        """Runs the learned metrics: each comment counts with its best reference."""
        if any(isinstance(own, str) for own in (*comments, *references)) or not all(references):
            raise ValueError("each clip needs a list of comments, and a list with a reference")
        found = []
        clips = zip(comments, references, videos, strict=True)
        for own, wanted, video in progress(clips, "Scoring", len(videos)):
            learned = {
                name: float(metric(own or [""], wanted).max(axis=1).mean())
                for name, metric in self.learned.items()
            }
            found.append(TextClip(own, wanted, video, learned))
        return found

    def score(self, clips: Sequence[TextClip]) -> TextScores:
        """Each clip counts once, with the mean over its comments."""
        corpus = Corpus([c.comments or [""] for c in clips], [c.references for c in clips])
        absent = {name: why for name, why in NO_CHECKPOINT.items() if name not in self.learned}
        values = {"rouge_l": rouge_l(corpus), "meteor": meteor(corpus)}
        if len(clips) > 1:
            values["cider"] = cider(corpus)
        values = {name: corpus.clip_means(own) for name, own in values.items()}
        if len(clips) == 1:
            absent |= dict.fromkeys(("cider", "self_cider"), "its weights need at least two clips")
        elif corpus.comments_per_clip.max() == 1:
            absent["self_cider"] = "it needs several comments for a clip, as from --decoding.n 5"
        else:
            values["self_cider"] = self_cider(corpus)
        values |= {name: np.array([c.learned[name] for c in clips]) for name in self.learned}

        def measure(totals: Values) -> dict[str, Values]:
            counts, sums = totals[:, :STATISTICS], totals[:, STATISTICS:-1]
            means = zip(values, sums.T / totals[:, -1], strict=True)
            return {"bleu": bleu(counts), "bleu_1": bleu(counts, orders=1), **dict(means)}

        counts = statistics(corpus)
        rows = np.column_stack([corpus.clip_means(counts), *values.values(), np.ones(len(clips))])
        metrics = with_intervals(sums_by_video(rows, [clip.video for clip in clips]), measure)
        written = [text for clip in clips for text in clip.comments]
        metrics |= {f"distinct_{order}": distinct(written, order) for order in (1, 2)}
        metrics["length"] = sum(len(units(text)) for text in written) / max(1, len(written))

        shown = {"sentence_bleu": corpus.clip_means(bleu(counts, sentence=True)), **values}
        table = np.column_stack(list(shown.values())).round(4).tolist()
        variants = {name: f"{said}; {TOKENS}" for name, said in VARIANTS.items() if name in metrics}
        variants |= {name: metric.variant for name, metric in self.learned.items()}
        per_clip = [dict(zip(shown, row, strict=True)) for row in table]
        return TextScores(metrics, per_clip, variants, absent)
