"""The reward model: ranked lists, their rewards and the pairwise loss (section 4.3, Eq. 13, 14).

Departures: a list holds real comments beside the SFT samples; negative correlations count as 0.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from zoo.comheat.network import Network
from zoo.data.batch import Batch
from zoo.errors import UserError
from zoo.hotness.equations import Values
from zoo.hotness.scorer import Scorer
from zoo.model import Loss
from zoo.nn.ragged import Indices, to_device

SAMPLED, REAL = 4, 4  # comments in a ranked list
MIN_CORRELATED = 3
TIE = 1e-6


def auxiliary_weights(auxiliary: Values, engagement: Values) -> Values:
    """Eq. 14: (3,) each score's share of the positive correlations with engagement, or 1/3.

    Args:
        auxiliary: (C, 3) informativeness, relevance and creativity of a clip's real comments.
        engagement: (C,) NaN where unknown.
    """
    known = np.isfinite(engagement)
    correlations = np.zeros(3)
    if known.sum() >= MIN_CORRELATED:
        x, y = (values[known] - values[known].mean(axis=0) for values in (auxiliary, engagement))
        norms = np.linalg.norm(x, axis=0) * np.linalg.norm(y)
        correlations = (y @ x / np.where(norms > TIE, norms, np.inf)).clip(min=0)
    return correlations / correlations.sum() if correlations.sum() > TIE else np.full(3, 1 / 3)


@dataclass(frozen=True)
class Rewards:
    """Eq. 14: engagement, plus the other three scores by how well they go with it."""

    scorer: Scorer
    basic: bool = True
    auxiliary: bool = True

    def __call__(self, batch: Batch) -> Values:
        """(C,)."""
        if not self.auxiliary and self.scorer.predictor is None:
            raise UserError(
                "the basic reward needs likes, repeated live comments or --data.ratings, and this "
                "dataset has too few. Leave out --model.ablation basic-reward-only."
            )
        scores, owners = self.scorer(batch), batch.owners
        measured = np.full(len(owners), np.nan) if batch.engagement is None else batch.engagement
        rewards = self.basic * np.nan_to_num(scores[:, 3])
        for rows in (owners == clip for clip in np.unique(owners) if self.auxiliary):
            rewards[rows] += scores[rows, :3] @ auxiliary_weights(scores[rows, :3], measured[rows])
        return rewards


def pairwise_loss(predicted: Tensor, wanted: Values, owners: Indices) -> dict[str, Loss]:
    """Eq. 13, over all pairs of each list that do not tie, and the share ordered rightly.

    Args:
        predicted: (C,) rewards; `wanted`, those that rank the lists; `owners`, the list of each.
    """
    better, worse = np.nonzero((owners[:, None] == owners) & (wanted[:, None] > wanted + TIE))
    pairs = np.bincount(owners[better])
    share = to_device(1 / pairs[owners[better]].astype(np.float32), predicted.device)
    margins = predicted[to_device(better, share.device)] - predicted[to_device(worse, share.device)]
    right = (margins.detach().sign() + 1) / 2
    lists = int(np.count_nonzero(pairs))
    return {
        "pairs": Loss(-(share * logsigmoid(margins)).sum(), lists),
        "accuracy": Loss((share * right).sum(), lists, weight=0),
    }


def reward_loss(network: Network, rewards: Rewards, batch: Batch) -> dict[str, Loss]:
    """Rank SFT samples and real comments together. All real ones count for the correlations."""
    contexts, draws = batch.contexts, network.draws(batch)
    with network.acting_as("sft"):
        drawn = network.sample(network.encode(contexts), contexts, SAMPLED, draws).batch.comments
    everything = [[*own, *real] for own, real in zip(drawn, batch.comments, strict=True)]
    slots = np.concatenate([np.arange(len(texts)) for texts in everything])
    engagement = np.full(len(slots), np.nan)
    if batch.engagement is not None:
        engagement[slots >= SAMPLED] = batch.engagement
    wanted = rewards(Batch(contexts, everything, engagement=engagement))

    lists = Batch(contexts, [texts[: SAMPLED + REAL] for texts in everything])
    listed = slots < SAMPLED + REAL
    predicted = network.raw_rewards(lists)
    rows = to_device(np.flatnonzero(slots[listed] < SAMPLED), network.device)
    of_samples = predicted.detach()[rows].view(-1, SAMPLED)
    return pairwise_loss(predicted, wanted[listed], lists.owners) | {
        "mean": Loss(of_samples.mean(dim=1).sum(), len(contexts), weight=0),
        "variance": Loss(torch.var(of_samples, dim=1).sum(), len(contexts), weight=0),
    }
