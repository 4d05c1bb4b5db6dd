"""Chinese and English text, measured alike: a unit is one Chinese character or one word."""

import os
import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

UNSPACED = "\u3040-\u30ff\u3400-\u9fff"  # kana and Chinese characters
UNIT = re.compile(rf"[{UNSPACED}]|[^\W_{UNSPACED}]+(?:['’][a-zA-Z]+)?")
CHINESE = re.compile("[\u3400-\u9fff]")
UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufffe\uffff]")
LEAD_IN = re.compile(
    r"^\s*([^\n]*[:：]\s*\n|\W*((your |new |rewritten )?comment|(你的)?评论)\s*[:：])",
    re.IGNORECASE,
)
COPIED_RUN = 4
LIST_MARK = re.compile(r"^\s*([-*•]|\d+[.)])\s+")
QUOTES = " \t\"'“”‘’「」*.。"
QUOTATION_MARKS = '"“”「」'
SENTENCE_END = re.compile(r"[。！？…\n]+|[.!?]+(?=\s)")


def units(text: str) -> list[str]:
    """In lower case and plain width, without punctuation, symbols and emoji."""
    return UNIT.findall(unicodedata.normalize("NFKC", text).casefold())


def wording(text: str) -> str:
    """Equal for texts that differ only in case, width, spacing and punctuation."""
    return " ".join(units(text)) or text.strip()


def is_chinese(text: str) -> bool:
    """Whether most of the text's units are Chinese characters."""
    return 2 * len(CHINESE.findall(text)) > len(units(text))


def holds(said: str, term: str) -> bool:
    """Whether one `wording` holds another, as whole units."""
    return f" {term} " in f" {said} "


def shortened(text: str, limit: int) -> str:
    """At most `limit` units: the sentences that fit, or else the start of the first."""
    found = list(UNIT.finditer(text))
    if len(found) <= limit:
        return text
    ends = [end.end() for end in SENTENCE_END.finditer(text, found[0].end(), found[limit].start())]
    return text[: ends[-1] if ends else found[limit - 1].end()].strip()


def copied_share(text: str, sources: Iterable[str]) -> float:
    """The share of the text's units that lie in runs of COPIED_RUN which a source has too.

    A shorter text is copied if a source holds all of it.
    """
    own = units(text)
    run = min(COPIED_RUN, len(own))
    said = f" {' | '.join(map(_cached_wording, sources))} "
    starts = [at for at in range(len(own) - run + 1) if f" {' '.join(own[at : at + run])} " in said]
    return len({start + step for start in starts for step in range(run)}) / max(1, len(own))


_cached_wording = lru_cache(maxsize=1024)(wording)  # a source serves many texts


def listed(answer: str) -> list[str]:
    """The items of a list that a chat model wrote, without bullets, numbers and quotes."""
    items = (LIST_MARK.sub("", item).strip(QUOTES) for item in re.split("[\n,，、;；:：]", answer))
    return [item for item in items if units(item)]


def first_comment(answer: str) -> str:
    """A chat model's first line, without an introduction, a label or quotation marks around it."""
    line = LEAD_IN.sub("", answer).strip().partition("\n")[0].strip(" \t\r*")
    inner = line.strip(QUOTATION_MARKS)
    return line if set(inner) & set(QUOTATION_MARKS) else inner


def file_name(name: str | Path) -> str:
    """As text, even if its bytes are in another encoding than the system's."""
    return os.fsencode(name).decode(errors="backslashreplace")


def printable(text: str | Path) -> str:
    """On one line, and without anything that a terminal or a parser would act on."""
    return UNPRINTABLE.sub(" ", file_name(text) if isinstance(text, Path) else text)
