"""Computing a plan in the benchmark's own process."""

import contextlib
import io
from pathlib import Path

from signalbench.execution import worker
from signalbench.execution.batches import distinct_cells
from signalbench.execution.results import Results
from signalbench.execution.store import Store
from signalbench.study.plan import Plan


def computed(plan: Plan, folder: Path) -> Results:
    """Cells that the store in this folder already has are reused."""
    store = Store(folder)
    with contextlib.redirect_stdout(io.StringIO()):
        lost = worker.fill(list(distinct_cells(plan).values()), Results(plan, store))
    return Results(plan, store, lost=lost)
