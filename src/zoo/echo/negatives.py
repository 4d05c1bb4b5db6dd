"""Which comments of a training batch are wrong answers for which of its contexts."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import softplus

from zoo.data.batch import Batch
from zoo.data.lists import SAME_VIDEO_GAP
from zoo.echo.associations import FOLDS
from zoo.model import Loss
from zoo.nn.ragged import Indices, to_device

Mask = NDArray[np.bool_]
NO_FOLD = -1


class Group(NamedTuple):
    """The comments of one context, and where they were written."""

    source: int
    video: int
    second: int
    fold: int
    texts: Sequence[str]


def groups_of(batch: Batch) -> list[Group]:
    """Outside training, each context counts as a video of its own, which no encoder has seen."""
    moments: Sequence[Any] = batch.moments
    places = [(*moment, moment[1] % FOLDS) for moment in moments]
    places = places or [(0, row, 0, NO_FOLD) for row in range(len(batch.contexts))]
    return [
        Group._make((*place, texts)) for place, texts in zip(places, batch.comments, strict=True)
    ]


class Negatives:
    """For B of a batch's groups, masks over the C distinct comments of all of them.

    As in the lists of a test, a text counts once however often it was written, and is never a
    negative at a moment where it was.

    Attributes:
        columns: Where each comment of the B groups stands in `texts`; `rows` gives its group.
        other_videos: (B, C) written in another video of the same fold.
        same_video: (B, C) written at a distant moment of the same video.
        by_encoder: (B, K, C) for each dual encoder, written elsewhere; none of its own fold counts.
        encoders: (B, K) weights that pick the encoder which has not seen a group's video.
    """

    def __init__(self, mine: Sequence[Group], everyone: Sequence[Group]) -> None:
        everyone = everyone or mine  # a validation's filler
        self.texts = sorted({text for group in (*mine, *everyone) for text in group.texts})
        numbers = {text: number for number, text in enumerate(self.texts)}
        self.rows = np.repeat(np.arange(len(mine)), [len(group.texts) for group in mine])
        self.columns = np.array([numbers[t] for group in mine for t in group.texts], dtype=np.int64)
        said = np.zeros((len(everyone), len(self.texts)), dtype=np.float32)
        for row, group in enumerate(everyone):
            said[row, [numbers[text] for text in group.texts]] = 1

        own, all_ = (np.array([group[:4] for group in groups]) for groups in (mine, everyone))
        source, video, second, fold = np.moveaxis(own[:, None] - all_, 2, 0)  # differences
        same_video = (source == 0) & (video == 0)
        wrong = (same_video & (second == 0)) @ said == 0
        self.other_videos: Mask = wrong & ((~same_video & (fold == 0)) @ said > 0)
        self.same_video: Mask = wrong & ((same_video & (abs(second) >= SAME_VIDEO_GAP)) @ said > 0)
        learns, offers = (places[:, 3, None] != np.arange(FOLDS) for places in (own, all_))
        self.by_encoder: Mask = learns[:, :, None] & (offers.T @ said > 0) & wrong[:, None]
        unseen = ~learns | (own[:, 3, None] == NO_FOLD)
        self.encoders = (unseen / unseen.sum(axis=1, keepdims=True)).astype(np.float32)

    def needed(self) -> tuple[Indices, ...]:
        """The rows and columns of the pairs that the ranker's losses read."""
        needed = self.other_videos | self.same_video
        needed[self.rows, self.columns] = True
        return needed.nonzero()

    def loss(self, scores: Tensor, negatives: Mask, weight: float = 1.0) -> Loss:
        """Cross-entropy of each comment among its context's negatives, from (B, ..., C) scores."""
        rows, columns = (to_device(x, scores.device) for x in (self.rows, self.columns))
        rivals = torch.where(to_device(negatives, scores.device), scores, -1e4).logsumexp(dim=-1)
        total = softplus(rivals[rows] - scores[rows, ..., columns]).sum()
        return Loss(total, int(negatives[self.rows].any(axis=-1).sum()), weight)
