"""Ask a chat model many things at once, with a disk cache and a count of failures."""

import re
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, TypeVar
from urllib.parse import urlsplit

from zoo.cache import Cache, key_of
from zoo.chat.messages import KEY_VARIABLE, Backend, Failure, Prompt, Request
from zoo.errors import UserError
from zoo.quiet import progress

Answer = TypeVar("Answer")
THINKING = re.compile(r"<think>.*?(</think>|$)", re.DOTALL)


class Chat:
    """A chat model. Nothing is loaded or sent until it is asked something.

    Args:
        model: An instruction-tuned `transformers` model to run here or, with `url`, the name
            that the server knows. Default: ComHeat's backbone, if it is instruction-tuned.
        url: An OpenAI-compatible endpoint, such as http://localhost:8000/v1. Its key is read
            from $ZOO_CHAT_KEY.
        concurrency: Requests in flight, or prompts in a local batch.
        retries: Further tries after a rate limit, a time-out or a server error.
        timeout: Seconds to wait for each try.
    """

    def __init__(
        self,
        model: str | None = None,
        url: str | None = None,
        concurrency: int = 16,
        retries: int = 3,
        timeout: float = 60.0,
    ) -> None:
        if concurrency < 1 or retries < 0 or timeout <= 0:
            raise UserError("a chat needs a concurrency and time-out above 0, and retries from 0.")
        if url is not None:
            _check_endpoint(url, model)
        self.model, self.url = model, url
        self.concurrency, self.retries, self.timeout = concurrency, retries, timeout
        self.counts: Counter[str] = Counter()
        """Prompts by outcome: "answered", "cached", or why they failed."""

    @cached_property
    def backend(self) -> Backend:
        if self.model is None:
            raise UserError("this needs a chat model. Name one with --chat.model.")
        if self.url:
            from zoo.chat.endpoint import Endpoint

            return Endpoint(self.model, self.url, self.concurrency, self.retries, self.timeout)
        from zoo.chat.local import LocalModel

        return LocalModel.load(self.model, self.concurrency)

    @property
    def failures(self) -> int:
        return self.counts.total() - self.counts["answered"] - self.counts["cached"]

    def ask(
        self,
        prompts: Sequence[Prompt],
        max_tokens: int = 128,
        temperature: float = 0.0,
        draw: int = 0,
    ) -> list[str | None]:
        """Each prompt's answer, or None if the call failed. Failures are never cached.

        Args:
            draw: With a temperature, each number gives another answer to the same prompt.
        """
        return self.ask_for(str, prompts, max_tokens, temperature, draw)

    def ask_for(
        self,
        parse: Callable[[str], Answer | None],
        prompts: Sequence[Prompt],
        max_tokens: int = 128,
        temperature: float = 0.0,
        draw: int = 0,
    ) -> list[Answer | None]:
        """As `ask`, for answers of a set form. One that `parse` turns into None has failed."""
        if not prompts:
            return []
        requests = [Request.of(prompt, max_tokens, temperature, draw) for prompt in prompts]
        keys = [key_of(self.backend.identity, *request) for request in requests]
        cache = Cache("chat")
        answers = {key: parse(text.decode()) for key, text in cache.read(keys).items()}
        answers = {key: answer for key, answer in answers.items() if answer is not None}
        self.counts["cached"] += len(answers)
        new = {key: asked for key, asked in zip(keys, requests, strict=True) if key not in answers}
        waiting = list(new)
        replies = self.backend.answer(list(new.values()))
        for number, reply in progress(replies, f"Asking {self.model}", len(new)):
            if isinstance(reply, Failure):
                self._failed(reply.reason)
            elif not (text := THINKING.sub("", reply).strip().encode(errors="ignore")):
                self._failed("empty answer")
            elif (answer := parse(text.decode())) is None:
                self._failed("malformed answer")
            else:
                answers[waiting[number]] = answer
                cache.write({waiting[number]: text})
                self.counts["answered"] += 1
        return [answers.get(key) for key in keys]

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "backend"}

    def _failed(self, reason: str) -> None:
        self.counts[reason] += 1
        warnings.warn(f"a call to the chat model failed: {reason}.", stacklevel=1)


def _check_endpoint(url: str, model: str | None) -> None:
    parts = urlsplit(url)
    if "@" in parts.netloc or parts.query or parts.fragment:  # not echoed: it may hold a key
        raise UserError(
            "the chat URL holds a login or a query, which would be saved with the run.\n"
            f"Remove it, and put the key in ${KEY_VARIABLE}."
        )
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise UserError("the chat URL should look like http://localhost:8000/v1.")
    if model is None:
        raise UserError("a chat URL also needs the name of one of that server's models.")
