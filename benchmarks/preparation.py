"""How preparation's time and memory grow, and its speed beside one jieba.lcut of the same text."""

import argparse
import math
import statistics
from itertools import batched
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.timing import ROOT, run_python

REPEATS = 3
SMALL_FILES = 10_000
# Reading the text and loading the dictionary are not counted against jieba.
LCUT = """
import jieba, pathlib, sys, time
text = pathlib.Path(sys.argv[1]).read_text(encoding="utf-8")
jieba.initialize()
began = time.perf_counter()
jieba.lcut(text)
print(time.perf_counter() - began)
"""


def prepare(name: str, book: Path) -> float:
    runs = []
    for _ in range(REPEATS):
        with TemporaryDirectory() as folder:
            runs.append(run_python(ROOT / "prepare_data.py", book, cwd=Path(folder)))
    seconds = statistics.median(run.seconds for run in runs)
    peak = max(run.peak_megabytes for run in runs)
    print(f"| {name} | {seconds:.1f} | {peak:,.0f} |", flush=True)
    return seconds


def main(corpus: Path) -> None:
    lines = corpus.read_bytes().splitlines(keepends=True)
    files = [*batched(lines, math.ceil(len(lines) / SMALL_FILES), strict=False)]
    print("| Input | Seconds | Peak MB |\n|---|---|---|")
    for share in (10, 1):
        parts = [b"".join(file) for file in files[::share]]
        size = f"{sum(map(len, parts)) / 1e6:.0f} MB"
        with TemporaryDirectory() as name:
            whole, folder = Path(name, "whole.txt"), Path(name, "parts")
            whole.write_bytes(b"".join(parts))
            folder.mkdir()
            for number, part in enumerate(parts):
                (folder / f"{number}.txt").write_bytes(part)
            prepare(f"{size} in {len(parts):,} files", folder)
            seconds = prepare(f"{size} in one file", whole)
    cutting = run_python("-c", LCUT, corpus.resolve(), cwd=ROOT)
    lcut = float(cutting.output)
    print(f"| `jieba.lcut` alone, {size} | {lcut:.1f} | {cutting.peak_megabytes:,.0f} |")
    print(f"\nPreparing the one file is {lcut / seconds:.1f} times as fast as jieba.lcut.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="About 100 MB of different books, as UTF-8.")
    main(parser.parse_args().corpus)
