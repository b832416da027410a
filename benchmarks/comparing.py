"""Running `signalbench compare` from a benchmark, and measuring it."""

import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np


@dataclass(frozen=True)
class Run:
    status: int
    lines: list[str]
    seconds: float  # of CPU, over all its processes
    megabytes: float  # the peak of its largest process
    silence: float  # the longest wait for a line of output, as a share of the whole run


def compare(file: Path, out: Path, *options: object) -> Run:
    return measured(out.parent, "compare", file.absolute(), "--out", out, "--cores", 1, *options)


def measured(folder: Path, *words: object) -> Run:
    """Any command of signalbench, run in that folder."""
    process = subprocess.Popen(
        [sys.executable, "-m", "signalbench", *map(str, words)],
        cwd=folder,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    lines, times = [], [time.monotonic()]
    for line in process.stdout:
        lines.append(line.rstrip())
        times.append(time.monotonic())
    _, status, usage = os.wait4(process.pid, 0)
    return Run(
        status=os.waitstatus_to_exitcode(status),
        lines=lines,
        seconds=usage.ru_utime + usage.ru_stime,
        megabytes=usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3),
        silence=np.diff(times).max() / (times[-1] - times[0]),
    )


def finished(run: Run) -> Run:
    if run.status:
        sys.exit("\n".join(run.lines))
    return run


def verdict(checks: dict[str, bool]) -> int:
    for claim, holds in checks.items():
        print(f"{'met   ' if holds else 'MISSED'}  {claim}")
    return int(not all(checks.values()))
