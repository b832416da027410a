"""The work of each kind of job, from the snapshot that the run wrote when it started."""

import json
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from signalbench.errors import InputError
from signalbench.evaluation.findings import find
from signalbench.evaluation.winner import choose_winners
from signalbench.execution import faults, worker
from signalbench.execution.batches import distinct_cells
from signalbench.execution.folders import OUTPUTS, Folders
from signalbench.execution.results import Results
from signalbench.execution.store import Store, replacing, write_json
from signalbench.study.file import Study
from signalbench.study.plan import make_plan


class Job:
    def __init__(self, snapshot_path: Path) -> None:
        snapshot = json.loads(snapshot_path.read_bytes())
        plan = make_plan(Study(**snapshot["run"]["study"]))
        self._folders = Folders(Path(snapshot["results"]), Store(Path(snapshot["store"])))
        self._results = Results(plan, self._folders.store, snapshot["run"])
        self._batches: dict[str, list[str]] = snapshot["batches"]
        self._retries: int = snapshot["retries"]
        self._cells = distinct_cells(plan)
        self._series = {replicate.key: replicate for replicate in plan.floors}
        # Otherwise new code's numbers would be stored under the old code's keys.
        if {key for keys in self._batches.values() for key in keys} != {
            *self._cells,
            *self._series,
        }:
            raise InputError(worker.EDITED)

    def simulate(self, batch: str, mark: Path) -> None:
        replicates = [self._series[key] for key in self._batches[batch]]
        worker.simulate_missing(replicates, self._folders.store)
        write_json(mark, {})

    def compute(self, batch: str, mark: Path, threads: int, attempt: int) -> None:
        """The mark lists the cells that the machine lost, once no retry is left to save them."""
        cells = [self._cells[key] for key in self._batches[batch]]
        lost = worker.fill(cells, self._results, threads)
        if lost and attempt <= self._retries:
            raise InputError(f"{len(lost)} cells were lost; the job will be tried again")
        write_json(mark, lost)
        wanted = {cell.key for cell in self._results.plan.cells}
        done = len(wanted & self._folders.store.keys("cells"))
        print(f"{done:,} of {len(wanted):,} cells done", flush=True)

    def aggregate(self, stamp: Path) -> None:
        from signalbench.report.write import write_report

        folders = self._folders
        lost: dict[str, str] = {}
        for mark in folders.marks.glob("*.json"):
            if mark.stem.rpartition("-")[2] in self._batches:
                lost |= json.loads(mark.read_bytes())

        outputs = [folders.results / name for name in OUTPUTS]
        for old in [*folders.workflow.glob("*.summary"), *outputs]:
            _remove(old)
        with self._drafting() as draft:
            summary = write_report(find(replace(self._results, lost=lost)), draft)
            write_json(draft / "run.json", self._results.provenance)
        with replacing(stamp) as file:
            file.write(summary.encode())

    def fit_winners(self) -> None:
        from signalbench.api.winner import store_winners

        plan = self._results.plan
        with self._drafting() as draft:
            store_winners(plan, self._folders.store, draft, choose_winners(find(self._results)))

    @contextmanager
    def _drafting(self) -> Iterator[Path]:
        """A folder whose files join the results once all are whole, so a kill leaves no half."""
        draft = self._folders.workflow / "draft"
        _remove(draft)
        draft.mkdir()
        yield draft
        for path in draft.iterdir():
            path.replace(self._folders.results / path.name)


@contextmanager
def job(snapshot_path: Path) -> Iterator[Job]:
    """Open a run's snapshot. Errors are named on the terminal, since stderr goes to a log."""
    worker.follow_parent()
    try:
        yield Job(snapshot_path)
    except (InputError, OSError) as error:
        print(f"signalbench: {error}", flush=True)
        raise
    except Exception as error:
        logs = snapshot_path.with_name("logs")
        print(f"signalbench: {faults.describe(error)}; the traceback is in {logs}", flush=True)
        raise
    except KeyboardInterrupt:
        sys.exit(130)


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
