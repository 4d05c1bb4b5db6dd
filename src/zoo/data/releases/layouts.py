"""Recognise a release by its files."""

from pathlib import Path

from zoo.data.releases import livebot
from zoo.data.source import Source

DEPTHS = ("", "*/", "*/*/")  # archives unpack into a folder or two


def read_release(path: Path) -> Source | None:
    """The release in or just below folder `path`, or None if it holds none."""
    for depth in DEPTHS:
        for name in livebot.FILES:
            if found := sorted(path.glob(depth + name)):
                return livebot.read(found[0].parent)
    return None
