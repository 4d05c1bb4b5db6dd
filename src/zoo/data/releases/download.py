"""Fetch and unpack a public release."""

import sys
import tarfile
import zipfile
from pathlib import Path

import gdown

from zoo.errors import UserError

TIMEOUT_SECONDS = 30


def download(url: str, folder: Path) -> Path:
    """Unpack the archive at `url` under `folder`. An interrupted download resumes.

    Returns:
        The folder of unpacked files.
    """
    archive, unpacked = folder / "archive", folder / "unpacked"
    folder.mkdir(parents=True, exist_ok=True)
    print(f"Downloading {url}", file=sys.stderr)
    try:
        gdown.download(
            url,
            str(archive),
            quiet=not sys.stderr.isatty(),
            resume=True,
            use_cookies=False,
            timeout=TIMEOUT_SECONDS,
        )
    except (OSError, gdown.exceptions.DownloadError) as error:
        raise UserError(f"the download failed ({type(error).__name__}: {error}).") from error
    try:
        if zipfile.is_zipfile(archive):
            with zipfile.ZipFile(archive) as zipped:
                zipped.extractall(unpacked)
        else:
            with tarfile.open(archive) as tarred:
                tarred.extractall(unpacked, filter="data")
    except (zipfile.BadZipFile, tarfile.TarError, EOFError) as error:
        archive.unlink()
        raise UserError("the download is not a whole zip or tar archive.") from error
    return unpacked
