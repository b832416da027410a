"""Filling the store with cells, so that one cell's crash costs no other."""

import multiprocessing
import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from multiprocessing.connection import Connection
from pathlib import Path

from signalbench.errors import InputError
from signalbench.execution import faults
from signalbench.execution.compute import compute
from signalbench.execution.provenance import cpu_name
from signalbench.execution.results import Results
from signalbench.execution.store import Outcome, Store
from signalbench.study import identity
from signalbench.study.plan import Cell
from signalbench.study.scenarios import Replicate

EDITED = "code or data changed while the study was running; run it again"


def simulate_missing(replicates: Iterable[Replicate], store: Store) -> None:
    for replicate in replicates:
        if not store.path("series", replicate.key).exists():
            store.save_split(replicate.key, replicate.simulate())


def fill(cells: Sequence[Cell], results: Results, threads: int = 1) -> dict[str, str]:
    """Compute the cells that are not stored. Returns why the machine lost any, by key.

    One child process takes them in turn, so slow imports are paid once. If it dies, the cell in
    hand is the cause or the victim, and a new child goes on from the next.
    """
    store, lost, edited = results.store, {}, _watch_code(cells)

    def waiting() -> list[Cell]:
        return [c for c in cells if c.key not in lost and not store.path("cells", c.key).exists()]

    while todo := waiting():
        receiver, sender = multiprocessing.Pipe(duplex=False)
        child = multiprocessing.get_context("fork").Process(
            target=_work, args=(todo, results, threads, sender, edited)
        )
        child.start()
        child.join()
        assert child.exitcode is not None
        if child.exitcode == -signal.SIGINT:
            raise KeyboardInterrupt
        if edited():
            raise InputError(EDITED)
        for cell in waiting()[:1]:
            shortage = receiver.recv() if receiver.poll() else ""
            reason = shortage or faults.describe_exit(child.exitcode)
            if shortage or not faults.is_crash(child.exitcode):
                lost[cell.key] = reason
            else:
                store.save_outcome(cell.key, Outcome(failure=reason, cpu=cpu_name()))
            _announce(cell, f"FAILED: {reason}")
    return lost


def follow_parent() -> None:
    """End this process when its parent ends, or after `kill -9` it would work on unseen."""
    parent = os.getppid()

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def _watch_code(cells: Sequence[Cell]) -> Callable[[], bool]:
    """A test for edits from now on. Methods import and compile late, long after keys were made."""
    classes = {type(cell.contender.method) for cell in cells}
    files = {path for cls in classes for path in identity.method_dependencies(cls)[0]}

    def times() -> dict[Path, int]:
        return {path: path.stat().st_mtime_ns for path in files if path.exists()}

    before = times()
    return lambda: times() != before


def _work(
    cells: list[Cell],
    results: Results,
    threads: int,
    shortages: Connection,
    edited: Callable[[], bool],
) -> None:
    follow_parent()
    # Ctrl-C ends it at once, where a library that catches it might return a half-trained fit.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    for cell in cells:
        try:
            outcome = _attempt(cell, results, threads)
            if edited():
                return
            results.store.save_outcome(cell.key, replace(outcome, cpu=cpu_name()))
        except Exception as error:
            traceback.print_exc()
            shortages.send(faults.describe(error))
            return
        _announce(
            cell, f"FAILED: {outcome.failure}" if outcome.failure else f"{outcome.seconds:.2f} s"
        )


def _attempt(cell: Cell, results: Results, threads: int) -> Outcome:
    split = results.split(cell.replicate)
    start = time.process_time()
    try:
        return compute(cell, split, results.store, threads)
    except Exception as error:
        if faults.is_machine_fault(error):
            raise
        print(f"{cell}:\n{traceback.format_exc()}", file=sys.stderr, flush=True)
        return Outcome(failure=faults.describe(error), seconds=time.process_time() - start)


def _announce(cell: Cell, text: str) -> None:
    print(f"  {cell}: {text}", flush=True)
