"""Time the data loader alone and measure its memory, on a dataset and on one ten times as large.

    python benchmarks/loading.py livebot

The larger one is generated, without frames or cleaning. Each row is a new process, in which the
libraries are already imported. Needs Linux.

- open: until the training and the validation loader have each given a batch. The first open also
  writes the derived tables, and a cleaned variant if the dataset asks for one.
- a CPU second: comments for each second of CPU time in the busiest process.
- private: the anonymous memory that opening and loading add, over all processes.
- PSS: the same with the pages of mapped files, each counted once. The system can drop those.
"""

import argparse
import gc
import io
import multiprocessing
import os
import re
import shutil
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stderr
from itertools import chain, repeat
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow.parquet as pq
from importing import generate

from zoo.data.datamodule import CommentData
from zoo.data.store import Store
from zoo.errors import UserError
from zoo.files import link
from zoo.registry import dataset_folder

SCALE = 10


def megabytes(pids: list[int], field: str) -> float:
    text = "".join(Path(f"/proc/{pid}/smaps_rollup").read_text() for pid in pids)
    return sum(map(int, re.findall(rf"^{field}: +(\d+)", text, re.MULTILINE))) * 1024 / 1e6


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def measure(name: str, root: Path, retrieve: bool, workers: int, seconds: float) -> str:
    gc.collect()  # or its first run would copy, while timed, the pages shared with the parent
    own, family = os.getpid(), [os.getppid(), os.getpid()]
    before, whole = (megabytes(family, field) for field in ("Pss_Anon", "Pss"))
    start = time.perf_counter()
    data = CommentData(name, str(root), retrieve=retrieve, num_workers=workers)
    with redirect_stderr(io.StringIO()):  # what cleaning left out
        next(iter(data.val_dataloader()))
    batches = chain.from_iterable(repeat(data.train_dataloader()))
    next(batches)
    opened = time.perf_counter() - start
    if not seconds:
        return f"first open {opened:.2f} s"

    children = [child.pid for child in multiprocessing.active_children()]
    used = {pid: cpu_seconds(pid) for pid in (own, *children)}
    comments, start = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - start) < seconds:
        comments += len(next(batches).texts)
    busiest = max(cpu_seconds(pid) - earlier for pid, earlier in used.items())
    private = megabytes(family + children, "Pss_Anon") - before
    total = megabytes(family + children, "Pss") - whole
    return (
        f"{workers} workers: open {opened:.2f} s, {comments / elapsed:,.0f} comments/s "
        f"({comments / busiest:,.0f} a CPU second), {private:.0f} MB private, "
        f"{total:.0f} MB PSS"
    )


def in_new_process(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as process:
        return process.submit(function, *arguments).result()


def report(name: str, root: Path, seconds: float) -> int:
    with Store.open(root / name) as store:
        comments = pq.read_metadata(store.folder / "comments.parquet").num_rows
    print(f"{name}: {comments:,} comments, features: {list(store.manifest.features)}")
    for retrieve in (False, True):
        print("  with retrieval" if retrieve else "  without retrieval")
        for workers, duration in [(0, 0), (0, seconds), (1, seconds), (2, seconds)]:
            row = in_new_process(measure, name, root, retrieve, workers, duration)
            print(f"    {row}", flush=True)
    return comments


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="+", help="imported datasets; the first is scaled up")
    parser.add_argument("--scale", type=int, default=SCALE, help="0 to generate nothing")
    parser.add_argument("--seconds", type=float, default=1.0, help="of loading, for each row")
    parser.add_argument("--folder", type=Path, default=Path(), help="where to put scratch files")
    options = parser.parse_args()
    with TemporaryDirectory(dir=options.folder) as scratch:
        export, root, sizes = Path(scratch, "export"), Path(scratch, "data"), []
        for name in options.names:
            if not dataset_folder(name).is_dir():
                raise UserError(f"{dataset_folder(name)} is missing. Import it, or set ZOO_DATA.")
            shutil.copytree(
                dataset_folder(name),
                root / name,
                ignore=shutil.ignore_patterns("derived", "variants"),
                copy_function=lambda source, target: link(Path(source), Path(target)),
            )
            sizes.append(report(name, root, options.seconds))
        if options.scale:
            export.mkdir()
            live = Store.open(root / options.names[0]).manifest.kind == "live"
            size = options.scale * sizes[0]
            shape = argparse.Namespace(comments=size, live=live, shuffled=False, format="parquet")
            in_new_process(generate, export, shape)
            subprocess.run(
                [sys.executable, "-m", "zoo", "import", "generated", export, "--clean", "none"],
                env=os.environ | {"ZOO_DATA": str(root)},
                stdout=subprocess.DEVNULL,
                check=True,
            )
            report("generated", root, options.seconds)


if __name__ == "__main__":
    try:
        main()
    except UserError as error:
        sys.exit(f"error: {error}")
