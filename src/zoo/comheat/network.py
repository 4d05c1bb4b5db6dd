"""One language model in three roles: the SFT policy, the reward model and the RL policy.

Each role has its own LoRA adapter and frame projection over the same frozen weights. A scratch
LM is itself the SFT policy, and is frozen after that stage.

Departures: frames become prefix tokens, since the paper's sum (Eq. 10, 11) erases their order
and adds sequences of unequal length; the reward model reads the video as well as the comment.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from peft import LoraConfig
from peft.functional import cast_adapter_dtype, inject_adapter_in_model
from peft.tuners.lora import LoraLayer
from torch import Tensor, nn

from zoo.comheat import backbone as backbones
from zoo.comheat.packing import Prompts, continue_prompts, encode_prompts
from zoo.comheat.prompt import CUE, LABELS, prompt_tokens
from zoo.data.batch import TEXT_INPUTS, Batch, Context, Input
from zoo.data.datamodule import CommentData
from zoo.errors import UserError
from zoo.generative import GenerativeModel
from zoo.model import Backbone
from zoo.nn.decoding import Decoding
from zoo.nn.ragged import Ragged, to_device
from zoo.nn.tokenizer import Tokenizer
from zoo.nn.transformer import with_positions
from zoo.nn.tree import Nodes
from zoo.signals import SignalLayer, normalised_linear

Role = Literal["sft", "reward", "rl"]
ROLES: tuple[Role, ...] = ("sft", "reward", "rl")
MAX_FRAMES = 64  # room kept for visual tokens in a backbone's window


class Samples(NamedTuple):
    """Equally many comments for each context, and the very tokens that were drawn for them."""

    batch: Batch
    sequences: list[list[int]]


class RewardHead(nn.Linear):
    """(N, D) -> (N,). `mean` and `spread` are those of its rewards for SFT samples."""

    def __init__(self, width: int) -> None:
        super().__init__(width, 1, bias=False)
        self.mean, self.spread = nn.Buffer(torch.zeros(())), nn.Buffer(torch.ones(()))

    def reset(self) -> None:
        self.weight.detach().zero_()
        self.mean.zero_()
        self.spread.fill_(1)

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input.to(self.weight.dtype))[:, 0].float()


class Network(GenerativeModel[Prompts]):
    """A causal LM that reads visual prefix tokens and a text prompt (sections 4.1, 4.2).

    Args:
        backbone_precision: Of the frozen weights. auto keeps those stored in bfloat16 so, on
            hardware that has it, and else is float32. 4-bit needs the `quantized` extra.
        gradient_checkpointing: Save memory by computing each layer again in the backward pass.
        lora_rank: Rank of the adapters on every linear layer.
        lora_alpha: Their scale is lora_alpha / lora_rank.
        visual_scale: Size of visual tokens relative to text tokens (β/α in Eq. 11).
        max_prompt_tokens: The prompt's text is cut to fit this.
        max_sample_tokens: Comments sampled in training are cut here.
        scratch_width: Size of the scratch LM's states.
        scratch_layers: Its depth.
    """

    reads: tuple[Input, ...] = (*TEXT_INPUTS, "frames", "knowledge")

    def __init__(
        self,
        backbone: str,
        backbone_precision: backbones.Precision = "auto",
        gradient_checkpointing: bool = False,
        lora_rank: int = 8,
        lora_alpha: int = 16,
        visual_scale: float = 1.0,
        max_prompt_tokens: int = 256,
        max_sample_tokens: int = 48,
        scratch_width: int = 128,
        scratch_layers: int = 3,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.backbone, self.backbone_precision = backbone, backbone_precision
        self.from_scratch = backbone == backbones.SCRATCH
        if self.from_scratch and backbone_precision not in ("auto", "float32"):
            raise UserError("a scratch LM is trained, not loaded: use --trainer.precision.")
        if min(lora_rank, max_sample_tokens) < 1:
            raise UserError("lora_rank and max_sample_tokens must be at least 1.")
        self.gradient_checkpointing = gradient_checkpointing
        self.lora_rank, self.lora_alpha = lora_rank, lora_alpha
        self.visual_scale, self.max_prompt_tokens = visual_scale, max_prompt_tokens
        self.max_sample_tokens = min(max_sample_tokens, self.max_comment_tokens)
        self.scratch_size = scratch_width, scratch_layers
        self.roles: list[Role] = ["sft"]
        """Those that have been trained, in order. The last is the one that trains now."""
        self._role: Role | None = "sft"

    def make_tokenizer(self, data: CommentData) -> Tokenizer:
        if not self.from_scratch:
            return backbones.pretrained_tokenizer(self.backbone)
        texts = data.training_texts()
        labels = ["\n".join([*LABELS, CUE])] * (len(texts) // 100 + 2)  # makes each one token
        return Tokenizer.train(texts + labels, self.vocabulary_size)

    def build(self) -> None:
        if self.from_scratch:
            self.lm = backbones.scratch_lm(len(self.tokenizer), *self.scratch_size)
            self.digests: dict[str, str | None] = {}
        else:
            longest = MAX_FRAMES + self.max_prompt_tokens + self.max_comment_tokens + 1
            self.lm = backbones.pretrained_lm(self.backbone, longest, self.backbone_precision)
            self.digests = backbones.digests(self.lm, self.backbone_precision)
        if self.gradient_checkpointing:
            self.lm.activation_checkpointing_enable({"use_reentrant": False})
            self.lm.disable_input_require_grads()  # only the reentrant kind needs that hook
        words = self.lm.get_input_embeddings().weight
        width = words.shape[1]
        self.frames = SignalLayer(self.features, "frames", width, normalised_linear(width))
        self.word_size = nn.Buffer(words.detach().float().std())
        self.later_frames = nn.ModuleDict({role: deepcopy(self.frames) for role in ROLES[1:]})
        self.reward = RewardHead(width)
        self.lora = LoraConfig(
            r=self.lora_rank, lora_alpha=self.lora_alpha, target_modules="all-linear"
        )
        for role in ROLES[self.from_scratch :]:
            with backbones.several_adapters():
                inject_adapter_in_model(self.lora, self.lm, adapter_name=role)
            cast_adapter_dtype(self.lm, role)
        self._adapted = {name: x for name, x in self.named_modules() if isinstance(x, LoraLayer)}
        self.take_roles(["sft"])

    def frozen_backbone(self) -> Backbone:
        if self.backbone_precision == "4-bit":
            raise UserError(
                "4-bit weights cannot be sharded. Use --model.backbone_precision bfloat16, or "
                "--trainer.strategy ddp."
            )
        bases = {f"{name}.base_layer": layer.base_layer for name, layer in self._adapted.items()}
        frozen = [
            n for n, x in bases.items() if isinstance(x, nn.Linear) and not x.weight.requires_grad
        ]
        return Backbone(self.lm.base_model, frozen, lambda: self.encode([Context()]))

    # Roles

    def weights_of(self, role: Role) -> dict[str, Tensor]:
        """The weights that a role trains, by their key in the state dict."""
        return {key: p for key, p in self.named_parameters() if self._owner(key) == role}

    def start_role(self, role: Role) -> None:
        """Train this role from now on, and forget later ones. A new one starts from SFT's."""
        if role not in self.roles:
            self._reset(role)
        earlier = ROLES[: ROLES.index(role)]
        self.take_roles([*(other for other in self.roles if other in earlier), role])

    def take_roles(self, roles: list[Role]) -> None:
        self.roles = roles
        self._activate(roles[-1])
        for key, weight in self.named_parameters():
            weight.requires_grad_(self._owner(key) == roles[-1])

    @contextmanager
    def acting_as(self, role: Role | None) -> Iterator[None]:
        """Run as a role, or (None) as the plain backbone, without gradients."""
        before = self._role
        self._activate(role)
        try:
            with torch.no_grad():
                yield
        finally:
            self._activate(before)

    def _activate(self, role: Role | None) -> None:
        """Not by peft's `set_adapter`, which walks the whole LM and changes what requires grad."""
        has_adapter = role is not None and not (role == "sft" and self.from_scratch)
        adapters = [role] if role and has_adapter else []
        for layer in self._adapted.values():
            vars(layer)["_active_adapter"] = adapters
        self._role = role

    def _owner(self, key: str) -> Role | None:
        parts = key.split(".")
        if named := [role for role in ROLES if role in parts]:
            return named[0]
        return "sft" if self.from_scratch or parts[0] != "lm" else None

    @torch.no_grad()
    def _reset(self, role: Role) -> None:
        self.later_frames[role].load_state_dict(self.frames.state_dict())
        if role == "reward":
            self.reward.reset()
        generator = torch.Generator().manual_seed(ROLES.index(role))
        for key, weight in self.weights_of(role).items():
            if ".lora_" in key and not self.from_scratch:
                weight.copy_(self.get_parameter(key.replace(f".{role}.", ".sft.")))
            elif ".lora_A" in key:
                weight.copy_(
                    torch.randn(weight.shape, generator=generator) / weight.shape[1] ** 0.5
                )
            elif ".lora_B" in key:
                weight.zero_()

    # The shared-context path

    def encode(self, contexts: Sequence[Context]) -> Prompts:
        if "frames" not in self.reads:
            contexts = [context.without(["frames"]) for context in contexts]
        frames = getattr(self.later_frames, str(self._role), self.frames)(contexts)
        ids = prompt_tokens(contexts, self.tokenizer, self.max_prompt_tokens)
        words = Ragged.of_tokens(ids, self.device).map(self.lm.get_input_embeddings())
        visual = with_positions(frames.values, frames.rows.positions)
        visual = (visual * (self.visual_scale * self.word_size)).to(words.values.dtype)
        return encode_prompts(self.lm.base_model, Ragged.join(frames.with_values(visual), words))

    def decode(self, memory: Prompts, nodes: Nodes) -> Tensor:
        words = self.lm.get_input_embeddings()(nodes.tokens)
        return continue_prompts(self.lm.base_model, memory, nodes, words)

    def logits(self, states: Tensor) -> Tensor:
        logits: Tensor = self.lm.get_output_embeddings()(states)
        return logits

    def sample(
        self,
        memory: Prompts,
        contexts: Sequence[Context],
        n: int,
        draws: Sequence[np.random.Generator] = (),
    ) -> Samples:
        """Draw from the whole distribution, as the estimates of gradients assume.

        Args:
            draws: One for each context, whose samples then do not depend on the other contexts.
        """
        limit, end = self.max_sample_tokens, self.tokenizer.end
        options = Decoding("sample", n, 1.0, len(self.tokenizer), 1.0, max_tokens=limit)
        luck = (
            np.concatenate([rng.random((n, limit), np.float32) for rng in draws]) if draws else None
        )
        groups = self.generate_tokens(memory, len(contexts), options, luck)
        texts = [[self.tokenizer.decode(ids) for ids in group] for group in groups]
        sequences = [[*ids, end][:limit] for group in groups for ids in group]
        return Samples(Batch(contexts, texts), sequences)

    def raw_rewards(self, batch: Batch) -> Tensor:
        """(C,) in the reward role: the head's value after each comment's end token."""
        memory, end = self.encode(batch.contexts), self.tokenizer.end
        ids = self.tokenizer.encode(batch.texts, self.max_comment_tokens)
        sequences = [[*own, end, end] for own in ids]  # the last is only predicted, never read
        rewards = torch.zeros(len(ids), dtype=torch.float32, device=self.device)
        for chosen, tree, states in self.decode_trees(memory, sequences, batch):
            last = tree.sources[np.diff(tree.comments, append=-1) != 0]
            values = self.reward(states.index_select(0, to_device(last, self.device)))
            rewards = rewards.index_add(0, to_device(chosen, self.device), values)
        return rewards

    def rewards(self, batch: Batch) -> Tensor:
        """(C,) standardised: 0 is an average SFT sample, and 1 the spread among a clip's."""
        with self.acting_as("reward"):
            return (self.raw_rewards(batch) - self.reward.mean) / self.reward.spread

    # Checkpoints

    def unsaved_weights(self) -> set[str]:
        return {key for key in self.state_dict() if self._owner(key) not in self.roles}

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_save_checkpoint(checkpoint)
        checkpoint["zoo"] |= {**self.digests, "roles": list(self.roles)}

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_load_checkpoint(checkpoint)
        saved = checkpoint["zoo"]
        if any(own and saved.get(key) not in (own, None) for key, own in self.digests.items()):
            trained_on = checkpoint["hyper_parameters"]["backbone"]
            raise UserError(
                f"{self.backbone!r} does not have the weights that this checkpoint was trained on "
                f"(then called {trained_on!r}). Give a copy of those with --model.backbone."
            )

    def restore(self, checkpoint: dict[str, Any]) -> None:
        self.take_roles(list(checkpoint["zoo"].get("roles", ["sft"])))
        weights = checkpoint["state_dict"]
        for key in self.state_dict():  # a scratch LM saved without adapters has plainer keys
            if (plain := key.replace(".base_layer", "")) != key and plain in weights:
                weights[key] = weights.pop(plain)
