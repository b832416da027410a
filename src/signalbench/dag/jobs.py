"""The work of the jobs that need the plan, from the snapshot that the run wrote when it started."""

import json
from dataclasses import replace
from pathlib import Path

from signalbench.errors import InputError
from signalbench.execution.results import Results
from signalbench.execution.snapshot import Snapshot
from signalbench.execution.store import write_json
from signalbench.execution.worker import EDITED
from signalbench.study.plan import make_plan


def open_results(path: Path, batch: str | None = None) -> Results:
    """The whole study, or just the scenarios that one batch needs."""
    snapshot = Snapshot.read(path)
    plan = make_plan(
        snapshot.located_study(path), None if batch is None else snapshot.entries[batch]
    )
    names = snapshot.batches if batch is None else [batch]
    planned = {one.key for one in plan.every_cell} | {one.key for one in plan.floors}
    # Otherwise new code's numbers would be stored under the old code's keys.
    if not all(planned.issuperset(snapshot.batches[name]) for name in names):
        raise InputError(EDITED)
    return Results(plan, snapshot.folders(path).store, snapshot.run)


def simulate(path: Path, batch: str, mark: Path) -> None:
    results, keys = open_results(path, batch), set(Snapshot.read(path).batches[batch])
    for replicate in results.plan.floors:
        if replicate.key in keys and not results.store.has("series", replicate.key):
            results.split(replicate)
    write_json(mark, {})


def fit_winners(path: Path, mark: Path) -> None:
    """Leave the fits in the store, where the aggregation finds them."""
    from signalbench.evaluation.findings import find
    from signalbench.evaluation.winner import choose_winners
    from signalbench.winners.refitting import refit_winners

    results = _finished(path)
    for _ in refit_winners(results.plan, results.store, choose_winners(find(results))):
        pass
    write_json(mark, {})


def aggregate(path: Path, stamp: Path) -> None:
    from signalbench.api import aggregation

    aggregation.aggregate(_finished(path), Snapshot.read(path).folders(path), stamp)


def _finished(path: Path) -> Results:
    """With the cells that the jobs' marks give as lost."""
    snapshot, lost = Snapshot.read(path), dict[str, str]()
    for mark in snapshot.folders(path).marks.glob("*.json"):
        if mark.stem.rpartition("-")[2] in snapshot.batches:
            lost |= json.loads(mark.read_bytes())
    return replace(open_results(path), lost=lost)
