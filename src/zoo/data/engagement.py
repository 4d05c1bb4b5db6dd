"""Order a video's comments by engagement, allowing for their age."""

import numpy as np
import polars as pl


def by_engagement(comments: pl.DataFrame, in_training: pl.Expr) -> pl.DataFrame:
    """Sort by video, then from the most engaging comment down.

    Engagement is log(1 + likes + replies), less what posting early explains: one slope on
    the posting order within a video, fitted to the training comments. Ties, and comments
    with unknown likes, fall in a seeded order.
    """
    posted = pl.col("posted_at")
    lateness = ((posted.rank() - 0.5) / posted.count() - 0.5).over("video").fill_null(0.0)
    attention = (pl.col("likes") + pl.col("replies").fill_null(0)).log1p()
    comments = comments.sort("video", "text", "posted_at", "likes", "replies").with_columns(
        lateness=lateness,
        attention=attention - attention.mean().over("video"),
        luck=np.random.default_rng(0).random(len(comments)),
    )
    known = comments.filter(in_training, pl.col("attention").is_not_null())
    x, y = known["lateness"].to_numpy(), known["attention"].to_numpy()
    slope = min(0.0, float(x @ y / (x @ x))) if x.any() else 0.0
    engagement = (pl.col("attention") - slope * pl.col("lateness")).round(9)
    ordered = comments.sort("video", -engagement, "luck", nulls_last=True)
    return ordered.drop("lateness", "attention", "luck")
