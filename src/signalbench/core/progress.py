"""Showing how long work is going: a bar where one can be drawn, and plain lines in logs."""

import os
import sys
from typing import Any, TextIO

from tqdm import tqdm

BARS_VARIABLE = "SIGNALBENCH_BARS"  # set for a process whose output is relayed to a notebook
QUIET_SECONDS = 2  # quicker work shows nothing
LOG_SECONDS = 30


class _Bar(tqdm):
    monitor_interval = 0  # tqdm would otherwise leave a thread running

    @property
    def format_dict(self) -> Any:
        """Work that outlasts its estimate stays at 99%."""
        shown = super().format_dict
        return shown | {"total": max(self.total, self.n / 0.99)} if self.total else shown


class _Lines(_Bar):
    def display(self, msg: str | None = None, pos: int | None = None) -> None:
        if msg is None:
            print(self, file=sys.stderr, flush=True)

    def close(self) -> None:
        self.disable = True


def draws_bars() -> bool:
    """Whether somebody is watching, in a terminal or a notebook."""
    return sys.stderr.isatty() or "ipykernel" in sys.modules or BARS_VARIABLE in os.environ


def progress(description: str, total: float | None = None) -> Any:
    """A context manager whose `update(amount)` counts towards `total`, and shows the time left.

    Where no total is known, it shows the count of likelihoods and the time taken.
    """
    counting = "{desc}: {n:,} likelihoods in {elapsed}"
    if draws_bars():
        layout = "{desc}: {percentage:3.0f}% |{bar:24}| {remaining} left" if total else counting
        return _Bar(
            desc=description,
            total=total,
            bar_format=layout,
            delay=QUIET_SECONDS,
            leave=False,
            smoothing=0,
            miniters=0,
        )
    layout = "{desc}: {percentage:.0f}% done, {remaining} left" if total else counting
    return _Lines(
        desc=description,
        total=total,
        bar_format=layout,
        delay=LOG_SECONDS,
        mininterval=LOG_SECONDS,
        smoothing=0,
        miniters=0,
    )


def say(text: str, stream: TextIO | None = None, end: str = "\n") -> None:
    """Print at once. Work goes on if the reader, such as `head`, has seen enough."""
    try:
        print(text, file=stream, end=end, flush=True)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), (stream or sys.stdout).fileno())
