"""BERTScore (Zhang et al., 2020) and BLEURT (Sellam et al., 2020), from named checkpoints."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import AutoModel, AutoModelForSequenceClassification, AutoTokenizer

from zoo.errors import UserError
from zoo.metrics.resampling import Values
from zoo.metrics.text.options import TextOptions
from zoo.nn.pretrained import NO_REMOTE_CODE, best_device, loading, weights_digest
from zoo.quiet import quiet_transformers

MAX_TOKENS = 512
TEXTS_PER_PASS = 64
UNKNOWN_SHARE = 0.3  # of a clip's tokens; more of them means another language
ENOUGH_TOKENS = 30
TUNED_LAYERS = {
    "bert-base-chinese": 8,
    "bert-base-multilingual-cased": 9,
    "bert-base-uncased": 9,
    "bert-large-uncased": 18,
    "distilbert-base-multilingual-cased": 5,
    "distilbert-base-uncased": 5,
    "distilroberta-base": 5,
    "roberta-base": 10,
    "roberta-large": 17,
    "xlm-roberta-base": 9,
    "xlm-roberta-large": 17,
}


class Learned:
    """Scores comments against references with a pretrained model.

    A pass holds the texts of one clip, so no score depends on how clips are batched.
    """

    variant: str

    def __init__(self, label: str, checkpoint: str, architecture: Any, unused: str = "") -> None:
        same_draws = torch.random.fork_rng(devices=[])  # loading must not move the run's seed
        with loading(f"{label} checkpoint", checkpoint), quiet_transformers(), same_draws:
            self.tokenizer = AutoTokenizer.from_pretrained(checkpoint, trust_remote_code=False)
            self.model, report = architecture.from_pretrained(
                checkpoint, dtype=torch.float32, output_loading_info=True, **NO_REMOTE_CODE
            )
        if missing := sorted(k for k in report["missing_keys"] if k.split(".")[0] != unused):
            raise UserError(
                f"{checkpoint} has no weights for {missing[0]}, so {label} would be random.\n"
                f"Name a checkpoint that was made for {label}."
            )
        positions = getattr(self.model.config, "max_position_embeddings", MAX_TOKENS)
        self.max_tokens = min(MAX_TOKENS, self.tokenizer.model_max_length, positions)
        self.name = Path(checkpoint).name
        self.identity = f"{self.name} (weights {weights_digest(self.model.parameters())})"
        self.model.eval().to(best_device())

    def __call__(self, comments: Sequence[str], references: Sequence[str]) -> Values:
        """(comments, references) scores."""
        raise NotImplementedError

    def passes(self, *sides: Sequence[str], **options: Any) -> list[Any]:
        """The model's inputs for texts, or for pairs of texts."""
        options |= {"padding": True, "truncation": True, "max_length": self.max_tokens}
        found = []
        for start in range(0, len(sides[0]), TEXTS_PER_PASS):
            texts = (list(side[start : start + TEXTS_PER_PASS]) for side in sides)
            inputs = self.tokenizer(*texts, padding_side="right", return_tensors="pt", **options)
            read = inputs["input_ids"][inputs["attention_mask"].bool()].tolist()
            unknown = read.count(self.tokenizer.unk_token_id)
            if unknown > UNKNOWN_SHARE * max(len(read), ENOUGH_TOKENS):
                message = f"{self.name} cannot read some of these texts. Is it for their language?"
                warnings.warn(message, stacklevel=1)
            found.append(inputs.to(self.model.device))
        return found


class BertScore(Learned):
    """F1 in percent, without idf weights or baseline rescaling, as `bert_score` by default."""

    def __init__(self, checkpoint: str, layer: int | None = None) -> None:
        super().__init__("BERTScore", checkpoint, AutoModel, unused="pooler")
        config = self.model.config
        if config.is_encoder_decoder or self.tokenizer.pad_token is None:
            raise UserError(f"{checkpoint} is no encoder. Give --text.bertscore one like BERT.")
        layers = config.num_hidden_layers
        self.layer = TUNED_LAYERS.get(self.name, layers) if layer is None else layer
        if not 0 <= self.layer <= layers:
            raise UserError(f"{checkpoint} has {layers} layers. Lower --text.bertscore_layer.")
        self.prefix = " " * (config.model_type == "roberta")  # it reads a first word as any other
        self.variant = (
            f"BERTScore F1 from layer {self.layer} of {self.identity}, no idf or rescaling, "
            "best reference; tokens: the checkpoint's"
        )

    @torch.no_grad()
    def __call__(self, comments: Sequence[str], references: Sequence[str]) -> Values:
        states = self._states([*comments, *references])
        scores = np.zeros((len(comments), len(references)))
        for row, (own, own_words) in enumerate(states[: len(comments)]):
            for column, (other, other_words) in enumerate(states[len(comments) :]):
                if own_words.any() and other_words.any():
                    cosines = own @ other.T
                    precision = cosines.amax(dim=1)[own_words].mean()
                    recall = cosines.amax(dim=0)[other_words].mean()
                    scores[row, column] = 200 * precision * recall / (precision + recall)
        return scores

    def _states(self, texts: Sequence[str]) -> list[tuple[Tensor, Tensor]]:
        """Each text's (T, D) unit vectors, and which of them are not of special tokens."""
        texts = [text.strip() and self.prefix + text.strip() for text in texts]
        found = []
        for inputs in self.passes(texts, return_special_tokens_mask=True):
            words = inputs.pop("special_tokens_mask").cpu() == 0
            states = self.model(**inputs, output_hidden_states=True).hidden_states[self.layer]
            states = torch.nn.functional.normalize(states, dim=-1).cpu()
            for row, length in enumerate(inputs["attention_mask"].sum(dim=1).tolist()):
                found.append((states[row, :length], words[row, :length]))
        return found


class PairScore(Learned):
    """The one output of a model that reads a reference and then a comment, as BLEURT does."""

    def __init__(self, label: str, checkpoint: str) -> None:
        super().__init__(label, checkpoint, AutoModelForSequenceClassification)
        if (outputs := self.model.config.num_labels) != 1:
            raise UserError(
                f"{checkpoint} has {outputs} outputs, so it is no {label} checkpoint.\n"
                "Name one that gives a single score for a reference and a comment."
            )
        self.variant = f"raw score of {self.identity}, best reference; tokens: the checkpoint's"

    @torch.no_grad()
    def __call__(self, comments: Sequence[str], references: Sequence[str]) -> Values:
        repeated = [comment for comment in comments for _ in references]
        passes = self.passes([*references] * len(comments), repeated)
        scores = torch.cat([self.model(**inputs).logits for inputs in passes])
        return scores.cpu().double().view(len(comments), -1).numpy()


def load(options: TextOptions) -> dict[str, Learned]:
    """The metrics that the options name checkpoints for."""
    found: dict[str, Learned] = {}
    if options.bertscore:
        found["bertscore"] = BertScore(options.bertscore, options.bertscore_layer)
    if options.bleurt:
        found["bleurt"] = PairScore("BLEURT", options.bleurt)
    return found | {name: PairScore(name, source) for name, source in options.learned.items()}
