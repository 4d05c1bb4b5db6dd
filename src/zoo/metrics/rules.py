"""The ways to turn token log-probabilities into a candidate's score. Higher is better."""

from torch import Tensor

OWN_SCORE = "score"  # the one rule of a model that gives no likelihood


def apply_rules(
    log_likelihood: Tensor, tokens: Tensor, without_context: Tensor
) -> dict[str, Tensor]:
    """Every rule's (C,) scores.

    Args:
        log_likelihood: log p(comment | context), summed over its tokens.
        tokens: How many were predicted, the end token included.
        without_context: log p(comment | empty context).
    """
    return {
        "pmi": log_likelihood - without_context,
        "sum": log_likelihood,  # VideoIC
        "mean": log_likelihood / tokens,
        "mean-bos": log_likelihood / (tokens + 1),  # MovieLC and the Livebot re-release
        "reversed": -log_likelihood,  # Livebot's code
    }


def default_rule(kind: str, rules: list[str]) -> str:
    """The rule behind a metric whose key names none."""
    preferred = "sum" if kind == "release" else "pmi"
    return preferred if preferred in rules else rules[0]
