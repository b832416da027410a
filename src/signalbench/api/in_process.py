"""A small study, computed in the calling process: starting Snakemake would take longer."""

from collections.abc import Iterator
from pathlib import Path

from signalbench.api.summary import finished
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
from signalbench.system import one_thread, uninterrupted

MOST_SECONDS = 60  # by the cells' own estimates


def fits_in_process(plan: Plan, store: Store) -> bool:
    stored = store.keys("cells")
    todo = (cell for cell in plan.every_cell if cell.key not in stored)
    return sum(batches.measure(cell).seconds for cell in todo) <= MOST_SECONDS


def is_small(plan: Plan) -> bool:
    """Whether one core would finish the study before Snakemake could gain by having several.

    A plug-in's method may take any time, or crash its process, so it always gets a job.
    """
    ours = all(type(one.method).__module__.startswith("signalbench.") for one in plan.contenders)
    return ours and sum(batches.measure(one).seconds for one in plan.every_cell) <= MOST_SECONDS / 3


def run_in_process(plan: Plan, folders: Folders, stamp: Path | None = None) -> None:
    """Do what the workflow's jobs would, with the same numbers.

    Results that are whole, and have this `stamp`, are left as they are.
    """
    store, cells = folders.store, batches.distinct_cells(plan)
    with lock_store(store):
        schedule.discard(plan, store, schedule.outdated_keys(plan, store))
        missing = schedule.missing_keys(plan, store)
        todo = sorted(
            (cell for key, cell in cells.items() if key in missing),
            key=lambda cell: bool(cell.members),
        )
        schedule.check_machine(todo, store)
        from signalbench.api.aggregation import aggregate  # Matplotlib is slow to import

        jobs = batches.make_batches(plan, batches.local_pace(cores=1))
        snapshot = schedule.take_snapshot(plan, folders, jobs)
        snapshot.write(folders)
        say(schedule.announcement(plan, missing))
        # First, since only the thread pools of loaded libraries can be limited.
        with uninterrupted():
            for cell in todo:
                identity.import_code(type(cell.contender.method))
        # As in a job, since the order of a sum would otherwise follow the cores.
        with one_thread():
            lost = worker.fill(_with_progress(plan.study.name, todo), Results(plan, store))
            results = Results(plan, store, snapshot.run, lost)
            earlier = finished(stamp, folders) if stamp and not missing else None
            stamp = stamp or folders.workflow / "latest.summary"
            summary = earlier or aggregate(results, folders, stamp)
    say(summary.text(folders))
    if summary.problem:
        raise RunError(summary.problem)


def _with_progress(name: str, cells: list[Cell]) -> Iterator[Cell]:
    seconds = [batches.measure(cell).seconds for cell in cells]
    with progress(name, sum(seconds)) as bar:
        for cell, share in zip(cells, seconds, strict=True):
            yield cell
            bar.update(share)
