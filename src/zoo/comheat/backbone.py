"""Load ComHeat's language model, or create a small one."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, Literal

import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer, Qwen3Config
from trl import ModelConfig, get_quantization_config

from zoo.comheat.packing import ATTENTION, continue_prompts, encode_prompts
from zoo.errors import UserError
from zoo.extras import require
from zoo.nn.precision import has_bfloat16
from zoo.nn.pretrained import NO_REMOTE_CODE, best_device, loading, weights_digest
from zoo.nn.ragged import Ragged
from zoo.nn.tokenizer import Tokenizer
from zoo.nn.tree import Tree

SCRATCH = "scratch"
HEAD_WIDTH = 32
COPY_GAIN = 0.3
OTHER_BACKBONE = "Choose another with --model.backbone, such as Qwen/Qwen3-0.6B or scratch."


Precision = Literal["auto", "float32", "bfloat16", "4-bit"]

_loading = partial(loading, "backbone", other_remedy="Or train offline: --model.backbone scratch")


def library_tokenizer(name: str) -> Any:
    with _loading(name):
        return AutoTokenizer.from_pretrained(name, trust_remote_code=False)


def pretrained_tokenizer(name: str) -> Tokenizer:
    loaded = library_tokenizer(name)
    if not hasattr(loaded, "backend_tokenizer") or loaded.eos_token_id is None:
        raise UserError(f"{name!r} has no fast tokenizer with an end token. {OTHER_BACKBONE}")
    special = [index for index, token in loaded.added_tokens_decoder.items() if token.special]
    line_break = loaded.encode("\n", add_special_tokens=False)[-1]
    return Tokenizer(loaded.backend_tokenizer.to_str(), line_break, loaded.eos_token_id, special)


def pretrained_lm(name: str, max_tokens: int, precision: Precision) -> Any:
    """A causal LM with packed attention, or a refusal if packing would change what it computes."""
    with _loading(name):
        lm = AutoModelForCausalLM.from_pretrained(
            name, **NO_REMOTE_CODE, **_weight_options(name, precision)
        )
    config = lm.config.get_text_config()
    limits = [
        getattr(config, key, None)
        for key in ("max_position_embeddings", "sliding_window", "attention_chunk_size")
    ]
    if (limit := min(filter(None, limits), default=max_tokens)) < max_tokens:
        raise UserError(
            f"{name!r} attends to at most {limit} tokens, and a prompt with its comment may have "
            f"{max_tokens}. Lower --model.max_prompt_tokens or --model.max_comment_tokens."
        )
    if not _packs_exactly(lm):
        raise UserError(
            f"{name!r} ({config.model_type}) cannot share a prompt between comments: it has "
            f"recurrent layers, or attention or logits of its own kind. {OTHER_BACKBONE}"
        )
    return lm.train()


def scratch_lm(vocabulary: int, width: int, layers: int) -> Any:
    """An untrained LM of the default backbone's architecture.

    Its first attention starts by passing on the words that it reads, and all else by adding
    nothing. So it favours the prompt's words at once, which it would need epochs to discover.
    """
    if width < HEAD_WIDTH or width % HEAD_WIDTH:
        raise UserError(f"scratch_width must be a multiple of {HEAD_WIDTH}.")
    config = Qwen3Config(
        vocab_size=vocabulary,
        hidden_size=width,
        intermediate_size=2 * width,
        num_hidden_layers=layers,
        num_attention_heads=width // HEAD_WIDTH,
        num_key_value_heads=width // HEAD_WIDTH,
        head_dim=HEAD_WIDTH,
        tie_word_embeddings=True,
        initializer_range=0.5 * width**-0.5,
    )
    lm = AutoModelForCausalLM.from_config(config, attn_implementation=ATTENTION)
    with torch.no_grad():
        for layer in lm.model.layers:
            layer.self_attn.o_proj.weight.zero_()
            layer.mlp.down_proj.weight.zero_()
        first = lm.model.layers[0].self_attn
        torch.nn.init.eye_(first.v_proj.weight)
        torch.nn.init.eye_(first.o_proj.weight).mul_(COPY_GAIN)
    return lm


def digests(lm: Any, precision: Precision) -> dict[str, str | None]:
    """Two identities of the LM. The second covers only the weights that quantising leaves alone."""
    kept = [lm.get_input_embeddings().weight, *(p for p in lm.parameters() if p.ndim == 1)]
    return {
        "backbone_digest": None if precision == "4-bit" else weights_digest(lm.parameters()),
        "embedding_digest": weights_digest(kept),
    }


def _weight_options(name: str, precision: Precision) -> dict[str, Any]:
    if precision == "auto":
        stored = AutoConfig.from_pretrained(name, trust_remote_code=False).dtype
        keep = stored == torch.bfloat16 and has_bfloat16(best_device())
        precision = "bfloat16" if keep else "float32"
    if precision != "4-bit":
        return {"dtype": precision}
    require("quantized", "4-bit loading")
    config = ModelConfig(dtype="bfloat16", load_in_4bit=True, use_bnb_nested_quant=True)
    # Weights are quantised where they land, so each process names its own GPU.
    rank = os.environ.get("LOCAL_RANK") or os.environ.get("SLURM_LOCALID") or 0
    return {
        "dtype": "bfloat16",
        "quantization_config": get_quantization_config(config),
        "device_map": {"": int(rank) if torch.cuda.is_available() else "cpu"},
    }


@torch.no_grad()
def _packs_exactly(lm: Any) -> bool:
    """Switch to packed attention, and compare it with the LM's own on two branching comments."""
    device = lm.device
    plain = lm(torch.tensor([[5, 6, 7, 8, 9], [5, 6, 7, 8, 10]], device=device)).logits[:, -1]
    try:
        lm.set_attn_implementation(ATTENTION)
        embed = lm.get_input_embeddings()
        ids = Ragged.of_tokens([[11, 12], [5, 6, 7]], device)
        prompts = encode_prompts(lm.base_model, ids.with_values(embed(ids.values)))
        nodes = Tree.of([[9, 0], [10, 0]], [1, 1], start=8, contexts=2, device=device).nodes
        states = continue_prompts(lm.base_model, prompts, nodes, embed(nodes.tokens))
        packed = lm.get_output_embeddings()(states[1:])
    except (TypeError, ValueError, KeyError, RuntimeError, AttributeError):
        return False
    error, spread = (packed - plain).float().abs(), plain.float().std()
    if plain.dtype == torch.float32:
        return bool(error.max() <= 1e-3 * spread)
    return bool(error.mean() <= 0.1 * spread)  # rounding alone moves single logits further


@contextmanager
def several_adapters() -> Iterator[None]:
    """Silence peft's remarks on adding one adapter beside another, and on GPT-2's layers."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Already found a `peft_config`|fan_in_fan_out")
        yield
