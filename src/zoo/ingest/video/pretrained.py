"""Load a step's model without running or unpickling anything that comes with it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from zoo.errors import UserError
from zoo.nn import pretrained
from zoo.quiet import quiet_transformers


@contextmanager
def loading(step: str, model: str) -> Iterator[None]:
    """Turn any failure to load a step's model into a message with the remedy."""
    with pretrained.loading(f"{step} model", model, f"To choose another: --use {step}=MODEL"):
        try:
            yield
        except UserError:
            raise
        except Exception as error:  # the libraries raise all kinds for a model of the wrong kind
            raise ValueError(str(error) or type(error).__name__) from error


def load_pretrained(kind: Any, model: str, device: torch.device) -> tuple[Any, Any]:
    """A transformers processor and network, in bfloat16 if the device has instructions for it."""
    from transformers import AutoProcessor

    with quiet_transformers():
        processor = AutoProcessor.from_pretrained(model, trust_remote_code=False)
        network, report = kind.from_pretrained(
            model,
            dtype=torch.bfloat16 if _has_bfloat16(device) else torch.float32,
            **pretrained.NO_REMOTE_CODE,
            use_safetensors=True,
            attn_implementation="sdpa",  # a configuration could name a kernel to download
            output_loading_info=True,
        )
    if report["missing_keys"]:
        raise ValueError(f"its weights lack {min(report['missing_keys'])}")
    return processor, network.eval().to(device)


def _has_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
