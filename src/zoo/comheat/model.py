"""ComHeat: a causal LM that reads visual prefix tokens and a text prompt (sections 4.1, 4.2).

Departures: frames become prefix tokens, since the paper's sum (Eq. 10, 11) erases their order
and adds sequences of unequal length; the default backbone is Qwen3-0.6B, not Baichuan2-13B.
"""

from collections.abc import Sequence
from typing import Any

from peft import LoraConfig, inject_adapter_in_model
from torch import Tensor, nn

from zoo.comheat import backbone as backbones
from zoo.comheat.packing import Prompts, continue_prompts, encode_prompts
from zoo.comheat.prompt import CUE, LABELS, prompt_tokens
from zoo.data.batch import TEXT_INPUTS, Context
from zoo.data.datamodule import CommentData
from zoo.errors import UserError
from zoo.generative import GenerativeModel
from zoo.model import Schedule, Stage
from zoo.nn.ragged import Ragged
from zoo.nn.tokenizer import Tokenizer
from zoo.nn.transformer import with_positions
from zoo.nn.tree import Nodes
from zoo.signals import SignalLayer, normalised_linear

SFT = Stage("sft", max_epochs=3, gradient_clip=1.0)
MAX_FRAMES = 64  # room kept for visual tokens in a backbone's window


class ComHeat(GenerativeModel[Prompts]):
    """ComHeat (Chen et al. 2024): a language model fine-tuned to comment on videos.

    Args:
        backbone: A causal LM, by its Hugging Face name or folder, which gets LoRA adapters.
            Or "scratch": a small LM and its tokenizer, trained on the dataset alone.
        lora_rank: Rank of the adapters on every linear layer.
        lora_alpha: Their scale is lora_alpha / lora_rank.
        visual_scale: Size of visual tokens relative to text tokens (β/α in Eq. 11).
        max_prompt_tokens: The prompt's text is cut to fit this.
        max_comment_tokens: Longer comments are cut, in training and in ranking.
        scratch_width: Size of the scratch LM's states.
        scratch_layers: Its depth.
        vocabulary_size: Its vocabulary.
        learning_rate: Default: 2e-4 for adapters, 3e-3 from scratch.
        warmup_steps: Steps over which the rate rises from 0.
        schedule: After warm-up, keep the rate or lower it to 0 over the stage's budget.
    """

    reads = (*TEXT_INPUTS, "frames", "knowledge")
    stages = (SFT,)

    def __init__(
        self,
        backbone: str = "Qwen/Qwen3-0.6B",
        lora_rank: int = 8,
        lora_alpha: int = 16,
        visual_scale: float = 1.0,
        max_prompt_tokens: int = 256,
        max_comment_tokens: int = 128,
        scratch_width: int = 128,
        scratch_layers: int = 3,
        vocabulary_size: int = 5000,
        learning_rate: float | None = None,
        warmup_steps: int = 100,
        schedule: Schedule = "linear",
        **kwargs: Any,
    ) -> None:
        if learning_rate is None:
            learning_rate = 3e-3 if backbone == backbones.SCRATCH else 2e-4
        super().__init__(
            max_comment_tokens=max_comment_tokens,
            vocabulary_size=vocabulary_size,
            learning_rate=learning_rate,
            warmup_steps=warmup_steps,
            schedule=schedule,
            **kwargs,
        )
        self.backbone, self.lora_rank, self.lora_alpha = backbone, lora_rank, lora_alpha
        self.visual_scale, self.max_prompt_tokens = visual_scale, max_prompt_tokens
        self.from_scratch = backbone == backbones.SCRATCH
        self.scratch_size = scratch_width, scratch_layers

    def make_tokenizer(self, data: CommentData) -> Tokenizer:
        if not self.from_scratch:
            return backbones.pretrained_tokenizer(self.backbone)
        texts = data.training_texts()
        labels = ["\n".join([*LABELS, CUE])] * (len(texts) // 100 + 2)  # makes each one token
        return Tokenizer.train(texts + labels, self.vocabulary_size)

    def build(self) -> None:
        if self.from_scratch:
            self.lm = backbones.scratch_lm(len(self.tokenizer), *self.scratch_size)
            self.backbone_digest = None
        else:
            longest = MAX_FRAMES + self.max_prompt_tokens + self.max_comment_tokens
            self.lm = backbones.pretrained_lm(self.backbone, longest)
            self.backbone_digest = backbones.weights_digest(self.lm)
            adapters = LoraConfig(
                r=self.lora_rank, lora_alpha=self.lora_alpha, target_modules="all-linear"
            )
            inject_adapter_in_model(adapters, self.lm, adapter_name=SFT.name)
        words = self.lm.get_input_embeddings().weight
        width = words.shape[1]
        self.frames = SignalLayer(self.features, "frames", width, normalised_linear(width))
        self.word_size = nn.Buffer(words.detach().std())

    def encode(self, contexts: Sequence[Context]) -> Prompts:
        frames = self.frames(contexts)
        visual = with_positions(frames.values, frames.rows.positions)
        prefix = frames.with_values(visual * (self.visual_scale * self.word_size))
        ids = prompt_tokens(contexts, self.tokenizer, self.max_prompt_tokens)
        words = Ragged.of_tokens(ids, self.device).map(self.lm.get_input_embeddings())
        return encode_prompts(self.lm.base_model, Ragged.join(prefix, words))

    def decode(self, memory: Prompts, nodes: Nodes) -> Tensor:
        words = self.lm.get_input_embeddings()(nodes.tokens)
        return continue_prompts(self.lm.base_model, memory, nodes, words)

    def logits(self, states: Tensor) -> Tensor:
        logits: Tensor = self.lm.get_output_embeddings()(states)
        return logits

    def unsaved_weights(self) -> set[str]:
        keys = () if self.from_scratch else self.lm.state_dict(prefix="lm.")
        return {key for key in keys if ".lora_" not in key}

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_save_checkpoint(checkpoint)
        checkpoint["zoo"]["backbone_digest"] = self.backbone_digest

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_load_checkpoint(checkpoint)
        if checkpoint["zoo"]["backbone_digest"] != self.backbone_digest:
            trained_on = checkpoint["hyper_parameters"]["backbone"]
            raise UserError(
                f"{self.backbone!r} does not have the weights that this checkpoint was trained on "
                f"(then called {trained_on!r}). Give a copy of those with --model.backbone."
            )
