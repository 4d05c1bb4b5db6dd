"""Reinforcement learning: RLOO with a KL term to the SFT policy (section 4.3, Eq. 15 to 17).

Departure: the paper names no algorithm, and calls what it maximises a loss.
"""

from collections.abc import Callable

import numpy as np
from torch import Tensor
from trl.rewards import get_soft_overlong_punishment

from zoo.comheat.estimator import expected_cost
from zoo.comheat.network import Network
from zoo.data.batch import Batch
from zoo.model import Loss
from zoo.nn.ragged import to_device


def rloo_loss(
    log_probs: Tensor, reference: Tensor, rewards: Tensor, kl_weight: float
) -> dict[str, Loss]:
    """Minus the reward, plus the weighted KL divergence in nats for each comment.

    Args:
        log_probs: (B, K) of the samples under the policy, and `reference`, under the SFT policy.
    """
    kl = log_probs.detach() - reference
    return {
        "policy": Loss(expected_cost(kl_weight * kl - rewards, log_probs), kl.numel()),
        "reward": Loss(rewards.sum(), kl.numel(), weight=0),
        "kl": Loss(kl.sum(), kl.numel(), weight=0),
    }


def rl_loss(
    network: Network, reward: Callable[[Batch], Tensor], batch: Batch, n: int, kl_weight: float
) -> dict[str, Loss]:
    """The policy reads each prompt once, both to draw its samples and to score them."""
    contexts, limit = batch.contexts, network.max_sample_tokens
    draws = network.draws(batch)
    memory = network.encode(contexts)
    drawn, sequences = network.sample(memory, contexts, n, draws)
    log_probs, _ = network.token_likelihood(memory, sequences, drawn)
    with network.acting_as("sft"):
        reference, _ = network.token_likelihood(network.encode(contexts), sequences, drawn)
    # The reward model sees a cut sample as if it had ended, so rambling costs extra.
    overlong = get_soft_overlong_punishment(limit, max(1, limit // 4))(sequences)
    rewards = reward(drawn) + to_device(np.array(overlong, dtype=np.float32), network.device)
    return rloo_loss(log_probs.view(-1, n), reference.view(-1, n), rewards.view(-1, n), kl_weight)
