"""The plots of the HotVCom paper's Figure 5 that need nothing about people."""

import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import matplotlib as mpl
import polars as pl
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, StrMethodFormatter

from zoo.data.distributions import Distributions
from zoo.files import atomic
from zoo.report.fonts import families_for

BLUE, ORANGE = "#0072b2", "#d55e00"
CATEGORIES = 20
LABEL_CHARACTERS = 24
STYLE: dict[Any, Any] = {
    "axes.axisbelow": True,
    "axes.grid": True,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "figure.constrained_layout.use": True,
    "grid.color": "0.9",
    "savefig.dpi": 150,
    "svg.fonttype": "none",
    "text.parse_math": False,  # $ in a category is text
}


def write_plots(found: Distributions, folder: Path) -> tuple[list[Path], dict[str, str]]:
    """The files written, and what each plot that was left out needs.

    A plot is a PNG or, if no installed font has its letters, an SVG for the viewer's fonts.
    """
    written, lacking = [], {}
    for name, (draw, needs) in PLOTS.items():
        labels = _top_categories(found)["label"].to_list() if draw is _categories else []
        families = families_for("".join(labels))
        path = folder / f"{name}.{'png' if families else 'svg'}"
        for suffix in (".png", ".svg"):
            path.with_suffix(suffix).unlink(missing_ok=True)
        with mpl.rc_context({**STYLE, "font.family": families or ["sans-serif"]}):
            if (figure := draw(found)) is None:
                lacking[name] = needs
                continue
            with atomic(path) as partial, warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Glyph .* missing")  # emoji, or in an SVG
                figure.savefig(partial, format=path.suffix[1:])
        written.append(path)
    return written, lacking


def _engagement(found: Distributions) -> Figure | None:
    known = [name for name in ("likes", "replies") if found.videos[name].count()]
    if not known:
        return None
    figure = Figure((7, 4.5))
    axes = figure.subplots()
    for name in known:
        colour = BLUE if name == "likes" else ORANGE
        videos = found.videos.select("comments", name).drop_nulls()
        alpha = min(0.6, max(0.03, 6 / len(videos) ** 0.5))
        x, y = videos.to_numpy().T
        axes.scatter(x, y, s=9, color=colour, alpha=alpha, linewidths=0, rasterized=True)
        medians = videos.group_by(size=pl.col("comments").log(2).floor()).median().sort("size")
        label = f"{name.title()}: each video, and the median"
        axes.plot(medians["comments"], medians[name], "o-", color=colour, ms=4, label=label)
    highest = max(found.videos[name].drop_nulls().to_numpy().max() for name in known)
    axes.set(xscale="log", yscale="symlog", ylim=(-0.2, 2 * highest + 1))
    axes.set(xlabel="Comments stored for the video", ylabel="Most on one comment")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    axes.xaxis.set_minor_formatter(StrMethodFormatter(""))
    if (ends := axes.get_xlim())[1] < 1000 * ends[0]:  # powers of ten would be too few
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.set_title("The best comment of a video, by its number of comments")
    figure.legend(loc="outside lower center", ncols=2, frameon=False)
    return figure


def _hours(found: Distributions) -> Figure | None:
    if found.hours.is_empty():
        return None
    figure = Figure((7, 4.5))
    likes, comments = figure.subplots(2, sharex=True, height_ratios=[2, 1])
    likes.bar(found.hours["hour"], found.hours["likes"], color=BLUE)
    likes.set(title="Likes by the hour that a comment was posted", ylabel="Mean likes")
    comments.bar(found.hours["hour"], found.hours["comments"], color="0.6")
    label = f"Hour of the day (UTC{found.utc_offset:+g}, for times that were imported in UTC)"
    comments.set(xlabel=label, ylabel="Comments", xticks=range(0, 24, 2))
    comments.set_xlim(-0.7, 23.7)
    comments.yaxis.set_major_locator(MaxNLocator(3, integer=True))
    for axes in (likes, comments):
        axes.grid(False, axis="x")
    return figure


def _top_categories(found: Distributions) -> pl.DataFrame:
    groups = found.videos.drop_nulls("category").group_by("category")
    table = groups.agg(pl.col("comments").mean(), videos=pl.len())
    name = pl.col("category").str.replace_all(r"[\s\p{Cc}]+", " ")
    short = name.str.head(LABEL_CHARACTERS - 1) + "…"
    label = pl.when(name.str.len_chars() > LABEL_CHARACTERS).then(short).otherwise(name)
    top = table.sort("videos", "category", descending=[True, False]).head(CATEGORIES)
    return top.with_columns(label=label)


def _categories(found: Distributions) -> Figure | None:
    top, total = _top_categories(found), found.videos["category"].drop_nulls().n_unique()
    if top.is_empty():
        return None
    figure = Figure((8, 1.4 + 0.28 * len(top)))
    panels = figure.subplots(1, 2, sharey=True)
    shown = (("videos", "Videos", BLUE), ("comments", "Mean comments stored", ORANGE))
    for axes, (column, label, colour) in zip(panels, shown, strict=True):
        bars = axes.barh(range(len(top)), top[column], color=colour)
        axes.bar_label(bars, fmt="{:,.0f}", padding=3, fontsize="small")
        axes.set(xlabel=label, xmargin=0.15, ylim=(len(top) - 0.4, -0.6))
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        axes.grid(False, axis="y")
    panels[0].set_yticks(range(len(top)), top["label"])
    part = f": the largest {len(top)} of {total:,}" if total > len(top) else ""
    figure.suptitle(f"Categories{part}")
    return figure


PLOTS: dict[str, tuple[Callable[[Distributions], Figure | None], str]] = {
    "engagement": (_engagement, "likes or replies"),
    "hours": (_hours, "likes and posting times of day"),
    "categories": (_categories, "categories"),
}
