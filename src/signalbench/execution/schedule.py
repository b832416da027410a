"""What a run has to compute, and the checks that come before it starts."""

import shutil
from collections.abc import Collection, Iterable

from signalbench import limits
from signalbench.backends.c.build import check_compiler
from signalbench.errors import InputError, MachineError
from signalbench.execution import batches
from signalbench.execution.batches import Batch
from signalbench.execution.folders import Folders, bookkeeping
from signalbench.execution.provenance import describe_run
from signalbench.execution.snapshot import Snapshot, relative_to_results
from signalbench.execution.store import Store
from signalbench.study import identity
from signalbench.study.file import with_paths
from signalbench.study.plan import Cell, Plan


def missing_keys(plan: Plan, store: Store) -> set[str]:
    """Of the cells and the simulated series that the store does not hold whole."""
    cells, series = {cell.key for cell in plan.every_cell}, {one.key for one in plan.floors}
    return (cells - store.whole("cells", cells)) | (series - store.whole("series", series))


def outdated_keys(plan: Plan, store: Store, forced: Collection[str] = ()) -> set[str]:
    """Those that are `forced` or rest on a file that has changed, and the cells that follow."""
    cells = batches.distinct_cells(plan)
    keys = {*forced, *store.outdated({*cells, *(one.key for one in plan.floors)})}
    for key, cell in sorted(cells.items(), key=lambda item: bool(item[1].members)) if keys else ():
        if not keys.isdisjoint(cell.prerequisites):
            keys.add(key)
    return keys


def discard(plan: Plan, store: Store, keys: Collection[str]) -> None:
    """Remove those cells and series from the store, with all that was made from them."""
    if not keys:
        return
    for stamp in bookkeeping(store, "*.summary"):  # other studies may share these cells
        stamp.unlink()
    shutil.rmtree(store.root / "fits", ignore_errors=True)
    cells = batches.distinct_cells(plan)
    for key in keys:
        if key in cells:
            store.path("trials", cells[key].trials_key).unlink(missing_ok=True)
        for kind in ("cells", "series", "reads"):
            store.path(kind, key).unlink(missing_ok=True)


def announcement(plan: Plan, missing: Collection[str]) -> str:
    def count(cells: Iterable[Cell]) -> int:
        return len({cell.key for cell in cells if cell.key in missing})

    todo, floors = count(plan.cells), count(plan.floors.values())
    parts = [f"{plan.study.name}: {todo} cells to compute, {len(plan.cells) - todo} reused"]
    if floors:
        parts.append(f"{floors} floors to compute")
    if further := count(cell for cells in plan.reseeded.values() for cell in cells):
        parts.append(f"{further} further fits of networks, with other seeds")
    return "; ".join(parts)


def check_size(plan: Plan) -> None:
    """Refuse a study that no machine could hold, by its own estimates."""
    for cell in {cell.pairing: cell for cell in plan.every_cell}.values():
        for gigabytes, limit, what, remedy in (
            (
                batches.measure(cell).megabytes / 1e3,
                limits.CELL_MEMORY_GB,
                "memory",
                "lower its settings",
            ),
            (_stored_bytes(cell) / 1e9, limits.CELL_DISK_GB, "disk", "ask for fewer horizons"),
        ):
            if gigabytes > limit:
                raise InputError(
                    f"{cell} would need about {gigabytes:,.0f} GB of {what}, past the limit of "
                    f"{limit} GB for one cell; shorten the series, or {remedy}"
                )


def check_machine(cells: Collection[Cell], store: Store) -> None:
    """Refuse to start on these cells without the disk or the compiler that they need."""
    nearest = next(path for path in store.root.absolute().parents if path.exists())
    needed, free = sum(map(_stored_bytes, cells)), shutil.disk_usage(nearest).free
    if needed > max(free, 1e9):
        raise MachineError(
            f"the study's cells would take about {needed / 1e9:,.0f} GB of disk, and "
            f"{free / 1e9:,.0f} GB are free; shrink the study, or choose another folder"
        )
    classes = {cls for cell in cells for cls in identity.classes_in(cell.contender.method)}
    if any(p.suffix == ".c" for cls in classes for p in identity.method_dependencies(cls)[0]):
        check_compiler()


def take_snapshot(
    plan: Plan, folders: Folders, jobs: Collection[Batch], retries: int = 0
) -> Snapshot:
    entries = {cell.key: cell.scenario.entry for cell in plan.every_cell}
    entries |= {replicate.key: replicate.scenario.entry for replicate in plan.floors}
    study = with_paths(plan.study, lambda path: relative_to_results(path, folders))
    return Snapshot(
        run=describe_run(plan),
        batches={job.name: list(job.keys) for job in jobs},
        trials=[cell.trials_key for cell in plan.every_cell if cell.contender.search],
        store=str(relative_to_results(folders.store.root, folders)),
        study=study.model_dump(mode="json", exclude_unset=True),
        entries={job.name: sorted({entries[key] for key in job.keys}) for job in jobs},
        retries=retries,
    )


def _stored_bytes(cell: Cell) -> int:
    """At the least: a mean and a variance of each value, for each task."""
    return 16 * cell.replicate.steps[1] * cell.replicate.width * len(cell.pairing.tasks)
