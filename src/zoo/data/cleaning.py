"""The rules by which a run may leave comments out. A dataset always stores all of them."""

from collections import Counter
from collections.abc import Iterator, Sequence

import polars as pl
import pyarrow.parquet as pq

from zoo.data.blocklist import PROFANITY
from zoo.data.scanning import scan
from zoo.data.source import NUMBERED_COMMENTS, conform
from zoo.data.store import Store
from zoo.errors import UserError, unknown_name

PAPER_CHARACTERS = 50
ADVERTISING = [
    r"https?://|www\.[a-z0-9-]+\.",
    r"\[(email|phone)\]",
    r"加我?(微信|薇信|v信|vx|wx|qq)(?:[^，。？?吗么了]|$)|加我(微|v|q|群)",
    r"(微信|薇信|v信|vx|wx|qq|扣扣|群)号?[:： ]*[a-z]*[0-9]{5,}",
    r"私(信|聊)我|(点|戳|看|来|进)我的?(主页|头像|橱窗|直播间)|主页(领|自取|有链接)",
    r"互关|互粉|必回关|代刷|领取?优惠券",
    r"(check( out)?|visit|subscribe to|sub to|follow) my (channel|page|profile|videos?)",
    r"sub ?(4|for) ?sub|link in (my )?bio|promo code|(dm|whatsapp|telegram) me(?-u:\b)",
]
PROFANE = [rf"(?-u:\b){term}(?-u:\b)" if term.isascii() else term for term in PROFANITY]
PATTERNS = {
    "emoji": r"[\p{Emoji}--\x00-\x7f]",
    "ascii": r"[\x00-\x7e]",
    "length": rf"(?s)^.{{{PAPER_CHARACTERS + 1}}}",
    "mention": r"^(@(某人|user)[\s\p{P}--@]*)+$",  # as the import masks them
    "profanity": f"(?i){'|'.join(PROFANE)}",
    "advertising": f"(?i){'|'.join(ADVERTISING)}",
}
JUDGED = {
    "profanity": "swearing, slurs or obscenity",
    "advertising": "promotes a product, an account or a link",
    "political": "about politics, governments or politicians",
    "negative": "hostile, contemptuous or complaining in tone",
}
FINE = "fine"
LONE = "lone"  # the only comment left under its video
RULES = tuple(dict.fromkeys([*PATTERNS, *JUDGED, LONE]))
DEFAULT = "standard"
PRESETS = {
    "none": (),
    DEFAULT: ("mention", "profanity", "advertising"),
    "paper": ("emoji", "ascii", "length", *JUDGED, LONE),
}


def rules_of(cleaning: str) -> tuple[str, ...]:
    """The rules in a choice such as `paper` or `standard+emoji`, in the order that they apply."""
    chosen: set[str] = set()
    for name in cleaning.split("+"):
        if name not in (*PRESETS, *RULES):
            raise unknown_name("cleaning", name, [*PRESETS, *RULES], "Join several with +.")
        chosen.update(PRESETS.get(name, [name]))
    return tuple(rule for rule in RULES if rule in chosen)


def check_judged(store: Store, cleaning: str) -> None:
    """A preset makes do without a judge. A rule that only a judge can apply does not."""
    needing = [name for name in cleaning.split("+") if name in JUDGED.keys() - PATTERNS.keys()]
    if needing and store.manifest.judge is None:
        raise UserError(
            f"the rule {needing[0]!r} needs a judge's labels, and {store.name!r} has none.\n"
            f"Get them with: zoo import {store.name} --judge MODEL"
        )


def broken_rule(comments: pl.DataFrame, rules: Sequence[str]) -> pl.Series:
    """The first of the rules that each comment breaks, or null. Videos must be whole."""
    breaks = {}
    for rule in (rule for rule in rules if rule != LONE):
        matches = pl.col("text").str.contains(PATTERNS[rule]) if rule in PATTERNS else False
        breaks[rule] = pl.col("verdict").eq_missing(rule) | matches
    found = (pl.when(broken).then(pl.lit(rule)) for rule, broken in breaks.items())
    first = pl.col("rule")
    labelled = comments.with_columns(rule=pl.coalesce(*found, pl.lit(None, pl.String)))
    if LONE in rules:
        lone = pl.when(first.is_null().sum().over("video") < 2).then(pl.lit(LONE))
        labelled = labelled.with_columns(first.fill_null(lone))
    return labelled["rule"]


def labelled_parts(
    store: Store, rules: Sequence[str], columns: Sequence[str] | None = None
) -> Iterator[pl.DataFrame]:
    """The comments, each with the `rule` that leaves it out. A release's held-out ones all stay."""
    spared = pl.Series(~store.in_split("train") & (store.manifest.source != "tables"))
    for part in scan(store, columns):
        part = conform(part, NUMBERED_COMMENTS)
        rule = pl.when(~spared.gather(part["video"])).then(broken_rule(part, rules))
        yield part.with_columns(rule=rule)


def count_removed(store: Store, cleaning: str) -> dict[str, int]:
    """How many comments each rule leaves out."""
    rules = rules_of(cleaning)
    counts = Counter(dict.fromkeys(rules, 0))
    columns = ["video", "text", *(["verdict"] if store.manifest.judge else [])]
    for part in labelled_parts(store, rules, columns) if rules else ():
        counts.update(dict(part["rule"].drop_nulls().value_counts().rows()))
    return dict(counts)


def count_unjudged(store: Store) -> int:
    """How many comments have no verdict."""
    if store.manifest.judge is None:
        return int(pq.read_metadata(store.folder / "comments.parquet").num_rows)
    return sum(part["verdict"].null_count for part in store.parts("comments", ["verdict"]))


def summary(cleaning: str, removed: dict[str, int], unjudged: int) -> str:
    by_rule = ", ".join(f"{rule} {count:,}" for rule, count in removed.items() if count)
    text = f"{cleaning!r} leaves out {sum(removed.values()):,} comments"
    text += f" ({by_rule})" if by_rule else ""
    if unjudged and (
        needing := [rule for rule in removed if rule in JUDGED.keys() - PATTERNS.keys()]
    ):
        text += f"; {unjudged:,} are not checked for {' or '.join(needing)}, which takes a --judge"
    return text
