"""Batches for learning what viewers like: any comments of a clip, with their engagement."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from torch.utils.data import Dataset

from zoo.data.batch import Batch
from zoo.data.batching import Plan, Position, global_seed
from zoo.data.reactions import Reactions

COMMENTS_PER_CLIP = 16


class RatedBatches(Dataset[Batch]):
    """The same clips, each with a seeded sample of its comments in place of its targets.

    Args:
        reactions: Of each dataset in training. Held-out clips come from the first.
    """

    def __init__(self, batches: Dataset[Batch], reactions: Sequence[Reactions]) -> None:
        self.batches, self.reactions, self.seed = batches, reactions, global_seed()
        for each in reactions:
            _ = each.rated  # it takes polars, which hangs in a forked worker

    def __getitem__(self, position: Position | Plan) -> Batch:
        batch = self.batches[position]
        numbers = self.reactions[0].store.video_numbers
        moments: Sequence[Any] = batch.moments or [
            (0, numbers[clip.video_id], clip.second or 0) for clip in batch.clips
        ]
        comments, engagement = [], []
        for origin, video, second in moments:
            timeline, values = self.reactions[origin].rated
            start, stop = timeline.starts(video, second, second)
            rng = np.random.default_rng([self.seed, position[0], origin, video, second])
            rows = start + rng.permutation(stop - start)[:COMMENTS_PER_CLIP]
            comments.append([timeline.texts[row].as_py() for row in rows.tolist()])
            engagement.append(values[rows])
        rated = np.concatenate(engagement)
        return Batch(batch.contexts, comments, batch.clips, batch.moments, batch.filler, rated)
