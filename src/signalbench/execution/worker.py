"""Filling the store with cells, in this process."""

import traceback
from collections.abc import Callable, Iterable
from pathlib import Path

from signalbench.core.progress import draws_bars, say
from signalbench.errors import InputError
from signalbench.execution import faults
from signalbench.execution.results import Results
from signalbench.execution.store import Store
from signalbench.study import identity, reads
from signalbench.study.plan import Cell

EDITED = "code or data changed while the study was running; run it again"
MOST_ANNOUNCED = 2000  # a larger study names only the cells that fail


def fill(
    cells: Iterable[Cell],
    results: Results,
    threads: int = 1,
    lose: Callable[[Cell, str], None] = lambda cell, reason: None,
) -> dict[str, str]:
    """Compute the cells that are not stored. Returns why the machine lost any, by key.

    `lose` hears of each loss as it happens.
    """
    store, lost, edited = results.store, {}, _watch_code(results)
    for cell in cells:
        if store.has("cells", cell.key):
            continue
        try:
            outcome = results.compute(cell, threads)
            if edited(cell):
                raise InputError(EDITED)
            _note_reads(cell, store)
            store.save_outcome(cell.key, outcome)
        except Exception as error:
            if not faults.is_machine_fault(error):
                raise
            traceback.print_exc()
            lost[cell.key] = faults.describe(error)
            lose(cell, lost[cell.key])
        if failure := lost.get(cell.key) or outcome.failure:
            say(f"  {cell}: FAILED: {failure}")
        elif not draws_bars() and len(results.plan.cells) <= MOST_ANNOUNCED:
            say(f"  {cell}: {outcome.seconds:.2f} s")
    return lost


def _note_reads(cell: Cell, store: Store) -> None:
    own = reads.files_read([type(cell.scenario.model)])
    store.note_reads(cell.replicate.key, own)
    classes = [*identity.classes_in(cell.pairing.method), type(cell.pairing.model)]
    store.note_reads(cell.key, own | reads.files_read(classes))


def _watch_code(results: Results) -> Callable[[Cell], bool]:
    """A test for edits from now on. Methods import and compile late, long after keys were made."""

    def times(cls: type) -> list[int]:
        try:
            return [path.stat().st_mtime_ns for path in files[cls]]
        except FileNotFoundError:
            return []

    classes = {type(cell.contender.method) for cell in results.plan.every_cell}
    files = {cls: [*filter(Path.exists, identity.method_dependencies(cls)[0])] for cls in classes}
    before = {cls: times(cls) for cls in classes}
    return lambda cell: times(cls := type(cell.contender.method)) != before[cls]
