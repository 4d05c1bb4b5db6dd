"""Knowledge-enhanced Tree-of-Thought (section 4.4). Each step is asked of all clips at once.

Departures: f in Eq. 18 is a comment's similarity to a branch; the weights climb for a few steps
on the simplex, where Eq. 19 descends without bound; a rewrite must outscore its draft.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

import numpy as np
from sklearn.metrics.pairwise import cosine_similarity

from zoo.chat.client import Chat
from zoo.comheat import questions
from zoo.comheat.knowledge import Knowledge, Unavailable
from zoo.data.batch import Context
from zoo.hotness.equations import Values
from zoo.hotness.lexicon import GRAM_COUNTS
from zoo.suggestions import Screen, Suggestion
from zoo.text import (
    QUOTES,
    copied_share,
    first_comment,
    holds,
    is_chinese,
    listed,
    shortened,
    wording,
)

LEFT_OUT = {
    "no-knowledge": ("knowledge",),
    "no-informativeness": ("description", "events"),
    "no-creativity": ("associations",),
}
FROM_VIDEO = ("knowledge", "associations", "audience")  # what a comment's tree takes over
ASCENT_STEPS, ASCENT_RATE = 5, 1.0
NOTE_TOKENS, NOTE_LENGTH, MAX_NAMES, MAX_FACTS = 48, 40, 5, 8
REWRITE_TEMPERATURE = 0.7
MAX_PASTED = 1 / 3  # of a rewrite
WithRewards = Callable[[Sequence[Context], Sequence[Sequence[Suggestion]]], list[list[Suggestion]]]


def climb(weights: Values, similarities: Values) -> Values:
    """Eq. 19 as exponentiated-gradient ascent of Eq. 18. The weights stay on the simplex."""
    for _ in range(ASCENT_STEPS):
        weights = weights * np.exp(ASCENT_RATE * similarities)
        weights = weights / weights.sum()
    return weights


def similarities(comments: Sequence[str], branches: Sequence[str]) -> Values:
    """(C, branches) f of Eq. 18, from 0 to 1. A comment's utility is its row times the weights."""
    counts = GRAM_COUNTS.transform([*comments, *branches])
    return np.asarray(cosine_similarity(counts[: len(comments)], counts[len(comments) :]))


@dataclass
class Thought:
    """A tree in the making, about a video or about one of its drafts."""

    context: Context
    subject: str
    language: str
    branches: dict[str, str] = field(default_factory=dict)
    weights: dict[str, float] = field(default_factory=dict)
    facts: list[str] = field(default_factory=list)
    trace: list[str] = field(default_factory=list)
    failed: bool = False

    def prompt(self, template: str, **more: str) -> str:
        known = {"text": self.branches.get("knowledge"), "facts": "\n".join(self.facts)}
        return template.format(
            subject=self.subject, language=self.language, **known, **more
        ).strip()

    def note(self, step: str, answer: str | None) -> str:
        """Add a step's answer to the trace, and return as much of it as is kept."""
        if answer is None:
            self.fail(step)
            return ""
        kept = shortened(answer, NOTE_LENGTH)
        self.trace.append(f"{step}: {' '.join(kept.split())}")
        return kept

    def fail(self, step: str) -> None:
        self.trace.append(f"{step}: failed, so the draft stays.")
        self.failed = True


@dataclass(kw_only=True)
class Revision(Thought):
    draft: Suggestion
    video: Thought
    rewrites: list[str] = field(default_factory=list)

    def own_words(self) -> list[str]:
        """The rewrites, less those that paste the notes: analysis is no comment."""
        notes, draft = self.branches.values(), [self.draft.text]
        kept = []
        for text in self.rewrites:
            if copied_share(text, notes) - copied_share(text, draft) <= MAX_PASTED:
                kept.append(text)
            else:
                self.trace.append(f"Dropped, as pasted from the notes: {text}")
        return kept


AnyThought = TypeVar("AnyThought", bound=Thought)


class TreeOfThought:
    """Thinks about a video and about each of its drafts, and rewrites them.

    Args:
        knowledge: Where to check the background knowledge, besides a clip's own facts.
        ablation: A row of Table 7; those that are not about the tree change nothing.
    """

    def __init__(
        self, chat: Chat, knowledge: Knowledge | None, rewrites: int, ablation: str | None = None
    ) -> None:
        self.chat, self.knowledge, self.rewrites, self.ablation = (
            chat,
            knowledge,
            rewrites,
            ablation,
        )
        self.names = [n for n in questions.OF_VIDEO if n not in LEFT_OUT.get(ablation or "", ())]

    def refine(
        self,
        contexts: Sequence[Context],
        drafts: Sequence[Sequence[Suggestion]],
        screen: Screen,
        with_rewards: WithRewards,
    ) -> list[list[Suggestion]]:
        """Each draft, or a rewrite with a higher reward, and the trace of how it came about."""
        videos, revisions = [], []
        for context, own in zip(contexts, drafts, strict=True):
            chinese = is_chinese(" ".join(draft.text for draft in own))
            language = "Chinese" if chinese else "English"
            video = Thought(context, questions.video_subject(context), language, failed=not own)
            videos.append(video)
            revisions += [
                Revision(context, f"A comment: {draft.text}", language, draft=draft, video=video)
                for draft in own
            ]
        if self.ablation == "chain":
            self._chain(revisions)
        else:
            self._tree(videos, revisions)
        self._rewrite(revisions)

        allowed = [
            [] if revision.failed else screen.select(revision.own_words(), revision.context)
            for revision in revisions
        ]
        scored = iter(with_rewards([revision.context for revision in revisions], allowed))
        remaining = iter(revisions)
        refined = []
        for own in drafts:
            taken = {wording(draft.text) for draft in own}
            refined.append([self._choose(next(remaining), next(scored), taken) for _ in own])
        return refined

    def _tree(self, videos: list[Thought], revisions: list[Revision]) -> None:
        self._branch(videos, "Video", questions.OF_VIDEO)
        if "knowledge" in self.names:
            self._link(videos)
            if self.ablation != "no-correction":
                self._revise([v for v in videos if v.facts], "Corrected", questions.CORRECT)
            self._revise(videos, "Enriched", questions.ENRICH)
        self._order(videos)
        for revision in revisions:
            revision.failed = revision.video.failed
        self._branch(revisions, "Comment", questions.OF_COMMENT)
        for revision in _going(revisions):
            self._merge(revision)

    def _branch(self, thoughts: Sequence[Thought], whose: str, asked: dict[str, str]) -> None:
        cells = [(thought, name) for thought in _going(thoughts) for name in self.names]
        prompts = [t.prompt(questions.BRANCH, question=asked[name]) for t, name in cells]
        for (thought, name), answer in zip(cells, self.chat.ask(prompts, NOTE_TOKENS), strict=True):
            thought.branches[name] = thought.note(f"{whose}, {name}", answer)

    def _link(self, videos: list[Thought]) -> None:
        """Find facts on what the background knowledge names."""
        names = {}
        if self.knowledge and self.knowledge.needs_names:
            for video, answer in self._ask(videos, "Entities", questions.NAMES):
                said = wording(video.branches["knowledge"])
                found = (name for name in listed(answer) if holds(said, wording(name)))
                names[id(video)] = list(dict.fromkeys(found))[:MAX_NAMES]
        for video in _going(videos):
            text = video.branches["knowledge"]
            try:
                linked = (
                    self.knowledge.about(text, names.get(id(video), ())) if self.knowledge else []
                )
            except Unavailable as error:
                video.fail(f"Linked facts ({error})")
                continue
            video.facts = list(dict.fromkeys([*linked, *video.context.knowledge]))[:MAX_FACTS]
            video.trace.append(f"Linked facts: {'; '.join(video.facts) or 'none'}")

    def _revise(self, videos: list[Thought], step: str, template: str) -> None:
        for video, answer in self._ask(videos, step, template):
            video.branches["knowledge"] = answer

    def _order(self, videos: list[Thought]) -> None:
        """Weights fall evenly along the chat model's order. What it does not name ties last."""
        names = ", ".join(self.names)
        for video, answer in self._ask(videos, "Order", questions.ORDER, names=names):
            places = {name: answer.lower().find(name[:5]) for name in self.names}
            named = sorted((name for name in places if places[name] >= 0), key=places.__getitem__)
            points = dict.fromkeys(self.names, (len(self.names) - len(named) + 1) / 2)
            points |= {name: len(self.names) - place for place, name in enumerate(named)}
            video.weights = {name: n / sum(points.values()) for name, n in points.items()}

    def _merge(self, revision: Revision) -> None:
        """Weigh the video's branches for this draft, and add them to the draft's own."""
        video = revision.video
        closeness = similarities([revision.draft.text], [video.branches[n] for n in self.names])
        weights = climb(np.array([video.weights[name] for name in self.names]), closeness[0])
        ranked = sorted(zip(self.names, weights.tolist(), strict=True), key=lambda pair: -pair[1])
        revision.weights = dict(ranked)
        own = revision.branches
        revision.branches = {
            name: f"{video.branches[name]} {own[name]}" if name in FROM_VIDEO else own[name]
            for name in revision.weights
        }
        revision.trace.append("Weights: " + ", ".join(f"{name} {w:.2f}" for name, w in ranked))
        merged = ", ".join(name for name in self.names if name in FROM_VIDEO)
        revision.trace.append(f"Merged: the video's {merged} join the comment's.")

    def _chain(self, revisions: list[Revision]) -> None:
        prompts = [
            questions.CHAIN.format(subject=r.video.subject, draft=r.draft.text, language=r.language)
            for r in revisions
        ]
        for revision, answer in zip(
            revisions, self.chat.ask(prompts, 4 * NOTE_TOKENS), strict=True
        ):
            if answer is None:
                revision.fail("Chain of thought")
            else:
                revision.branches = {"chain": " ".join(answer.split())}
                revision.trace.append(f"Chain of thought: {revision.branches['chain']}")

    def _rewrite(self, revisions: list[Revision]) -> None:
        going = _going(revisions)
        prompts = [
            questions.rewrite(r.context.title, r.branches, r.draft.text, r.language) for r in going
        ]
        for draw in range(self.rewrites):
            answers = self.chat.ask_for(_comment, prompts, 64, REWRITE_TEMPERATURE, draw)
            for revision, answer in zip(going, answers, strict=True):
                revision.rewrites += [answer] if answer else []
        for revision in going:
            if not revision.rewrites:
                revision.fail("Rewrites")

    def _choose(self, revision: Revision, found: list[Suggestion], taken: set[str]) -> Suggestion:
        """Of the new rewrites that outscore the draft, the one with the highest utility."""
        draft, weights = revision.draft, revision.weights
        trace = [f"Draft (reward {draft.reward:.2f}): {draft.text}"]
        trace += [*revision.video.trace, *revision.trace]
        if revision.failed:
            return replace(draft, refinement="failed", trace=tuple(trace))
        utilities = [0.0] * len(found)
        if found and weights:
            branches = [revision.video.branches[name] for name in weights]
            closeness = similarities([rewrite.text for rewrite in found], branches)
            utilities = (closeness @ np.array(list(weights.values()))).tolist()
        better = []
        for rewrite, utility in zip(found, utilities, strict=True):
            trace.append(
                f"Rewrite (reward {rewrite.reward:.2f}, utility {utility:.2f}): {rewrite.text}"
            )
            gain = (rewrite.reward or 0) - (draft.reward or 0)
            if gain > 0 and wording(rewrite.text) not in taken:
                better.append(((utility, gain), rewrite))
        if not better:
            trace.append("Kept the draft: no new rewrite outscored it.")
            return replace(draft, refinement="kept", trace=tuple(trace))
        _, best = max(better, key=lambda pair: pair[0])
        taken.add(wording(best.text))
        return replace(best, refinement="rewritten", trace=(*trace, f"Chose: {best.text}"))

    def _ask(
        self, videos: Sequence[Thought], step: str, template: str, **more: str
    ) -> list[tuple[Thought, str]]:
        """Ask about each video that is still going. One whose call fails goes no further."""
        going = _going(videos)
        answers = self.chat.ask([video.prompt(template, **more) for video in going], NOTE_TOKENS)
        notes = [(v, v.note(step, answer)) for v, answer in zip(going, answers, strict=True)]
        return [(video, note) for video, note in notes if not video.failed]


def _going(thoughts: Sequence[AnyThought]) -> list[AnyThought]:
    return [thought for thought in thoughts if not thought.failed]


def _comment(answer: str) -> str | None:
    return first_comment(answer).strip(QUOTES) or None
