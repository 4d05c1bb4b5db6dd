"""Sentence vectors from a frozen encoder."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from transformers import AutoModel, AutoTokenizer

from zoo.cache import Cache, key_of
from zoo.nn.pretrained import NO_REMOTE_CODE, best_device, loading, weights_digest
from zoo.quiet import quiet_transformers

MAX_TOKENS = 128
MAX_CHARACTERS = 1000
TEXTS_PER_PASS = 64


class SentenceEncoder:
    """Unit vectors: the mean of an encoder's last states, as in sentence-transformers."""

    def __init__(self, name: str) -> None:
        with (
            loading("sentence encoder", name, "Without one, character TF-IDF is used."),
            quiet_transformers(),
        ):
            self.tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
            self.model = AutoModel.from_pretrained(name, **NO_REMOTE_CODE).eval()
        self.digest = weights_digest(self.model.get_input_embeddings().parameters())
        self.name = name
        self.model.to(best_device())

    def __call__(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """(N, D). Vectors are cached on disk."""
        cache = Cache("sentences")
        keys = {text: key_of(self.name, self.digest, text) for text in texts}
        known = cache.read(list(keys.values()))
        new = sorted((text for text, key in keys.items() if key not in known), key=len)
        for start in range(0, len(new), TEXTS_PER_PASS):
            chunk = new[start : start + TEXTS_PER_PASS]
            found = {keys[t]: v.tobytes() for t, v in zip(chunk, self._embed(chunk), strict=True)}
            cache.write(found)
            known |= found
        return np.stack([np.frombuffer(known[keys[text]], np.float32) for text in texts])

    @torch.no_grad()
    def _embed(self, texts: list[str]) -> NDArray[np.float32]:
        inputs = self.tokenizer(
            [text[:MAX_CHARACTERS] or " " for text in texts],
            padding=True,
            truncation=True,
            max_length=MAX_TOKENS,
            return_tensors="pt",
        ).to(self.model.device)
        with torch.autocast(self.model.device.type, enabled=False):
            states = self.model(**inputs).last_hidden_state.float()
        sums = (states * inputs["attention_mask"][:, :, None]).sum(dim=1)
        return torch.nn.functional.normalize(sums).cpu().numpy()
