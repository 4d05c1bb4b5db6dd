"""A model's tokenizer: learnt from a dataset or taken from a backbone, and saved as plain JSON."""

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any, Self

import tokenizers
from tokenizers import Regex, decoders, models, pre_tokenizers, trainers

SPECIAL_TOKENS = ["<start>", "<end>", "<separator>", "<mask>"]
START, END, SEPARATOR, MASK = range(len(SPECIAL_TOKENS))
BYTE_TOKENS = [f"<0x{byte:02X}>" for byte in range(256)]
WORDS = r" ?[\p{L}\p{M}]{1,32}| ?\p{N}{1,32}| ?[^\s\p{L}\p{M}\p{N}]{1,32}|\s"
MAX_CHARACTERS_PER_TOKEN = 32


class Tokenizer:
    """Text to ids and back. Text that spells a special token stays text.

    Attributes:
        start: The token that a comment follows.
        end: The token that ends one.
        special: Tokens that no text gives, and that a comment therefore never holds.
    """

    def __init__(self, definition: str, start: int, end: int, special: Iterable[int]) -> None:
        self.start, self.end, self.special = start, end, sorted(special)
        self._definition = definition
        self._backend = tokenizers.Tokenizer.from_str(definition)
        self._backend.encode_special_tokens = True
        self._backend.no_padding()
        self._backend.no_truncation()

    @classmethod
    def train(cls, texts: Sequence[str], size: int) -> Self:
        """Learn a byte-pair vocabulary of at most `size` entries, at least 260.

        Rare characters are spelt in bytes, so there is no unknown token. The same texts give
        the same vocabulary.
        """
        fixed = SPECIAL_TOKENS + BYTE_TOKENS
        room = max(0, size - len(fixed))
        counts = Counter(chain.from_iterable(texts))
        alphabet = [character for character, n in counts.most_common(room * 3 // 4) if n > 1]
        learner = tokenizers.Tokenizer(models.BPE())
        learner.pre_tokenizer = pre_tokenizers.Split(Regex(WORDS), behavior="isolated")
        trainer = trainers.BpeTrainer(
            vocab_size=room,
            min_frequency=2,
            initial_alphabet=alphabet,
            limit_alphabet=len(alphabet),
            show_progress=False,
        )
        learner.train_from_iterator(texts, trainer)
        learnt = json.loads(learner.to_str())["model"]
        ordered = fixed + sorted(learnt["vocab"], key=learnt["vocab"].get)
        vocabulary = {token: index for index, token in enumerate(ordered)}
        learner.model = models.BPE(
            vocabulary, list(map(tuple, learnt["merges"])), byte_fallback=True
        )
        learner.decoder = decoders.Sequence([decoders.ByteFallback(), decoders.Fuse()])
        return cls(learner.to_str(), START, END, range(len(SPECIAL_TOKENS)))

    def state(self) -> dict[str, Any]:
        """The constructor's arguments, as plain values."""
        ids = {"start": self.start, "end": self.end, "special": self.special}
        return {"definition": self._definition, **ids}

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), tuple(self.state().values())

    def __len__(self) -> int:
        return int(self._backend.get_vocab_size())

    def encode(self, texts: Sequence[str], limit: int) -> list[list[int]]:
        """The first `limit` tokens of each text."""
        heads = [text[: limit * MAX_CHARACTERS_PER_TOKEN] for text in texts]
        encoded = self._backend.encode_batch_fast(heads, add_special_tokens=False)
        return [encoding.ids[:limit] for encoding in encoded]

    def encode_comments(self, texts: Sequence[str], limit: int) -> list[list[int]]:
        """The tokens to predict. A comment that is cut at `limit` has not ended."""
        return [[*ids, self.end][:limit] for ids in self.encode(texts, limit)]

    def encode_joined(self, groups: Sequence[Sequence[str]], limit: int) -> list[list[int]]:
        """Each group's texts as one sequence, with a separator after each, cut at `limit`."""
        encoded = iter(self.encode([text for group in groups for text in group], limit))
        return [[t for _ in group for t in (*next(encoded), SEPARATOR)][:limit] for group in groups]

    def decode(self, ids: Sequence[int]) -> str:
        """The text, without the bytes of a character that was left unfinished."""
        return str(self._backend.decode(list(ids))).replace("\ufffd", "").strip()
