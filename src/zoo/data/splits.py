"""Split videos into train, dev and test, keeping re-uploads on one side."""

import hashlib
from itertools import product

import numpy as np
import polars as pl
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components

from zoo.data.batch import HELD_OUT, SPLITS

HELD_OUT_SHARE = 0.1  # each of dev and test
STOCK_PHRASE_VIDEOS = 20  # a comment found under more videos says nothing about any of them
MIN_SHARED = 3


def duplicate_groups(videos: pl.DataFrame, comments: pl.DataFrame) -> pl.Series:
    """For each video, a number that it shares with its re-uploads.

    Two videos are linked if their titles match, case and punctuation aside, or if they share
    more than half of the distinct comments of the one with fewer, stock phrases aside.
    """
    title = pl.col("title").str.normalize("NFKC").str.to_lowercase()
    numbered = videos.select("video_id", title.str.replace_all(r"[\s\p{P}]", "")).with_row_index()
    same_title = numbered.filter(pl.col("title") != "").select(
        "index", index_right=pl.col("index").first().over("title")
    )
    telling = (
        comments.join(numbered, on="video_id")
        .select("index", "text")
        .unique()
        .filter(pl.len().over("text") <= STOCK_PHRASE_VIDEOS)
        .with_columns(size=pl.len().over("index"))
        .filter(pl.len().over("text") > 1)
    )
    same_comments = (
        telling.join(telling, on="text")
        .filter(pl.col("index") < pl.col("index_right"))
        .group_by("index", "index_right")
        .agg(shared=pl.len(), smaller=pl.min_horizontal("size", "size_right").first())
        .filter(pl.col("shared") >= MIN_SHARED, 2 * pl.col("shared") > pl.col("smaller"))
        .select("index", "index_right")
    )
    links = pl.concat([same_title, same_comments]).to_numpy().T
    graph = coo_matrix((np.ones(links.shape[1]), tuple(links)), shape=(len(videos), len(videos)))
    return pl.Series("group", connected_components(graph, directed=False)[1])


def assign_splits(videos: pl.DataFrame, comments: pl.DataFrame) -> pl.DataFrame:
    """Fill the `group` and `split` columns: about 80/10/10, by a hash of the video id.

    A video that has a split keeps it, and its re-uploads join it. If they link videos of
    different splits, all go to the one nearest to training, so nothing trained on is tested.
    """
    grouped = videos.with_columns(
        duplicate_groups(videos, comments),
        commented=pl.col("video_id").is_in(comments["video_id"].unique().implode()),
    )
    groups = grouped.group_by("group").agg(
        pl.col("video_id").min(), pl.col("split").drop_nulls(), pl.col("commented").any()
    )
    chosen: dict[int, str] = {}
    draws: dict[int, float] = {}
    for group, video_id, earlier, commented in groups.iter_rows():
        if earlier or not commented:
            chosen[group] = min(earlier, key=SPLITS.index, default="train")
        else:
            draws[group] = int.from_bytes(hashlib.sha256(video_id.encode()).digest()[:6]) / 2**48
            slot = int(draws[group] / HELD_OUT_SHARE)
            chosen[group] = HELD_OUT[slot] if slot < len(HELD_OUT) else "train"

    # With few videos, chance can leave a split too small: it takes new ones from the largest.
    # Balanced lists need two videos.
    with_comments = groups.filter("commented")["group"].to_list()
    for fewest, split in product((1, 2), SPLITS):
        members = {name: [g for g in with_comments if chosen[g] == name] for name in SPLITS}
        largest = max(members.values(), key=len)
        movable = [group for group in largest if group in draws]
        spare = len(largest) > fewest or (split, fewest) == ("train", 1)
        if len(members[split]) < fewest and movable and spare:
            chosen[min(movable, key=draws.__getitem__)] = split
    return grouped.drop("commented").with_columns(split=pl.col("group").replace_strict(chosen))
