"""Timing a whole command, as a user waits for it."""

import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile

import psutil

ROOT = Path(__file__).parent.parent


@dataclass(frozen=True, slots=True)
class Timed:
    seconds: float
    peak_megabytes: float
    output: str


def run_python(*arguments: str | Path, cwd: Path) -> Timed:
    """Run Python with these arguments, watching its memory. Its errors end the benchmark."""
    with (
        TemporaryFile("w+", encoding="utf-8") as output,
        TemporaryFile("w+", encoding="utf-8") as log,
    ):
        began = time.perf_counter()
        process = psutil.Popen([sys.executable, *arguments], cwd=cwd, stdout=output, stderr=log)
        peak = 0
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                family = [process, *process.children()]
                peak = max(peak, sum(member.memory_info().rss for member in family))
            time.sleep(0.02)
        seconds = time.perf_counter() - began
        output.seek(0)
        log.seek(0)
        if process.returncode:
            sys.stderr.write(log.read())
            raise subprocess.CalledProcessError(process.returncode, process.args)
        return Timed(seconds, peak / 1e6, output.read())
