"""A small comparison, computed in the calling process: starting Snakemake would take longer."""

from collections.abc import Iterator

from threadpoolctl import threadpool_limits

from signalbench.api.aggregation import aggregate
from signalbench.core.progress import progress, say
from signalbench.errors import RunError
from signalbench.execution import batches, schedule, worker
from signalbench.execution.folders import Folders
from signalbench.execution.locks import lock_store
from signalbench.execution.results import Results
from signalbench.execution.store import Store
from signalbench.study import identity
from signalbench.study.cells import Cell
from signalbench.study.plan import Plan

MOST_SECONDS = 60  # by the cells' own estimates


def fits_in_process(plan: Plan, store: Store) -> bool:
    stored = store.keys("cells")
    todo = (cell for cell in plan.every_cell if cell.key not in stored)
    return sum(batches.measure(cell).seconds for cell in todo) <= MOST_SECONDS


def run_in_process(plan: Plan, folders: Folders) -> None:
    """Do what the workflow's jobs would, with the same numbers."""
    store, cells = folders.store, batches.distinct_cells(plan)
    with lock_store(store):
        missing = schedule.missing_keys(plan, store)
        todo = sorted(
            (cell for key, cell in cells.items() if key in missing),
            key=lambda cell: bool(cell.members),
        )
        schedule.check_machine(todo, store)
        jobs = batches.make_batches(plan, batches.local_pace(cores=1))
        snapshot = schedule.take_snapshot(plan, folders, jobs)
        snapshot.write(folders)
        say(schedule.announcement(plan, missing))
        for cell in todo:  # first, since only the thread pools of loaded libraries can be limited
            identity.import_code(type(cell.contender.method))
        # As in a job, since the order of a sum would otherwise follow the cores.
        with threadpool_limits(1):
            lost = worker.fill(_with_progress(plan.study.name, todo), Results(plan, store))
            results = Results(plan, store, snapshot.run, lost)
            summary = aggregate(results, folders, folders.workflow / "latest.summary")
    say(summary.text(folders))
    if summary.problem:
        raise RunError(summary.problem)


def _with_progress(name: str, cells: list[Cell]) -> Iterator[Cell]:
    seconds = [batches.measure(cell).seconds for cell in cells]
    with progress(name, sum(seconds)) as bar:
        for cell, share in zip(cells, seconds, strict=True):
            yield cell
            bar.update(share)
