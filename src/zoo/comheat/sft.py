"""Supervised fine-tuning: cross-entropy and the gap in hotness (section 4.2, Eq. 12).

Departure: the squared gap has no gradient, so it is estimated over sampled comments.
"""

import numpy as np
import torch

from zoo.comheat.estimator import expected_cost
from zoo.comheat.network import Network
from zoo.data.batch import Batch
from zoo.hotness.scorer import Scorer
from zoo.model import Loss
from zoo.nn.ragged import to_device

GAP_INTERVAL = 16  # sampling is slow, so one step in this many carries the term for all of them
GAP_CLIPS, GAP_SAMPLES = 4, 4


def gap_clips(network: Network, batch: Batch) -> dict[int, np.random.Generator]:
    """This device's contexts among a few drawn from the batch of all devices, by row."""
    draws = network.draws(batch)
    lots = [rng.random() for rng in draws]
    shares = network.from_all_devices([] if batch.filler else lots)
    drawn = sorted(lot for share in shares for lot in share)[:GAP_CLIPS]
    return {row: draws[row] for row, lot in enumerate(lots) if lot in drawn}


def score_gap(network: Network, scorer: Scorer, batch: Batch) -> Loss:
    """The squared difference between a sample's hotness and the mean of its clip's targets."""
    if not (rows := gap_clips(network, batch)):
        return Loss(torch.zeros((), device=network.device), 0)
    targets = Batch([batch.contexts[row] for row in rows], [batch.comments[row] for row in rows])
    memory = network.encode(targets.contexts)
    samples = network.sample(memory, targets.contexts, GAP_SAMPLES, list(rows.values()))
    log_probs, _ = network.token_likelihood(memory, samples.sequences, samples.batch)
    wanted = np.bincount(targets.owners, scorer(targets)[:, -1]) / np.bincount(targets.owners)
    gaps = (scorer(samples.batch)[:, -1].reshape(-1, GAP_SAMPLES) - wanted[:, None]) ** 2
    costs = to_device(gaps.astype(np.float32), network.device)
    return Loss(expected_cost(costs, log_probs.view_as(costs)), gaps.size)


def sft_loss(network: Network, scorer: Scorer, batch: Batch, gap_weight: float) -> dict[str, Loss]:
    parts = {}
    if gap_weight and network.training and (network.global_step + 1) % GAP_INTERVAL == 0:
        parts["gap"] = score_gap(network, scorer, batch)._replace(weight=gap_weight * GAP_INTERVAL)
    return {"tokens": network.likelihood(batch).loss(1 - gap_weight), **parts}
