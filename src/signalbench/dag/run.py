"""One invocation of Snakemake on a study.

The store alone says what is done. Snakemake judges by files, so before it looks, each job's mark is
brought into line with the store. Its own records in .snakemake/ are never relied on.
"""

import atexit
import json
import logging
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

from signalbench.backends.c.build import check_compiler
from signalbench.core.validation import within
from signalbench.errors import InputError
from signalbench.execution import batches
from signalbench.execution.batches import Batch
from signalbench.execution.folders import Folders, bookkeeping, lock
from signalbench.execution.provenance import describe_run
from signalbench.execution.store import write_json
from signalbench.study import identity
from signalbench.study.file import Study, read_study
from signalbench.study.plan import make_plan

REPORTING = ("data", "study", "execution", "evaluation", "api", "dag")
OUT_VARIABLE = "SIGNALBENCH_OUT"
SNAPSHOT_VARIABLE = "SIGNALBENCH_SNAPSHOT"  # set for a run's jobs


@contextmanager
def _refusing_plainly() -> Iterator[None]:
    """Leave with the message alone; Snakemake would wrap any exception in a traceback."""
    try:
        yield
    except (InputError, OSError) as error:
        print(f"signalbench: {error}", file=sys.stderr, flush=True)
        os._exit(2)


class Run:
    """What the rules need to know. `workflow` is the object of that name in a Snakefile."""

    def __init__(self, workflow: Any, default_study: Path) -> None:
        self._workflow = workflow
        with _refusing_plainly():
            paths = workflow.overwrite_configfiles or [default_study]
            if len(paths) > 1:
                raise InputError("give one study file; studies are not merged")
            with within(os.path.relpath(paths[0])):
                self.plan = make_plan(self._study(paths[0]))
            check_compiler()
            out = os.environ.get(OUT_VARIABLE)
            self.folders = Folders.of(self.plan.study, Path(out) if out else None)
            self.folders.check_ours([paths[0], *self.plan.study.plugins, *self._data_files])
        self._cells = batches.distinct_cells(self.plan)
        self._record = describe_run(self.plan)
        self._missing: set[str] | None = None

    @cached_property
    def stamp(self) -> Path:
        """The run's summary, in a file named by all that the tables and figures depend on."""
        code = identity.package_code(
            "report/**/*.*[!c]", *(f"{name}/**/*.py" for name in REPORTING)
        )
        cells = [cell.key for cell in self.plan.every_cell]
        files = identity.file_digests(self._data_files)
        name = identity.digest(self._record["study"], cells, files, code)
        return self.folders.workflow / f"{name}.summary"

    @property
    def has_data(self) -> bool:
        return bool(self._data_files)

    @property
    def aggregation(self) -> Batch:
        """The size of the job that reads every cell."""
        rows = [cell.replicate.steps[1] for cell in self._cells.values()]
        seconds = 60 + 0.01 * len(rows) + 1e-6 * sum(rows)
        return Batch("aggregate", (), seconds, megabytes=0.02 * len(rows) + 1e-3 * max(rows))

    @property
    def refit(self) -> Batch:
        """The size of the job that fits a winner for each data file, at worst."""
        items = [batches.measure(cell) for cell in self.plan.cells if cell.scenario.data]
        seconds = len(self.plan.scenarios) * max((item.seconds for item in items), default=0)
        return Batch("fit_winner", (), seconds, max((i.megabytes for i in items), default=0))

    def batch(self, wildcards: Any) -> Batch:
        return self._batches[wildcards.batch]

    def marks(self, _: Any = None) -> list[str]:
        """Every job's mark: the input of the aggregation."""
        self._prepare()
        return [str(self._mark(batch)) for batch in self._batches.values()]

    def simulations(self, wildcards: Any) -> list[str]:
        """The marks of the simulations that a batch is waiting for."""
        waiting = self._prepare() & set(self.batch(wildcards).keys)
        series = {self._cells[key].replicate.key for key in waiting}
        return [str(self._mark(one)) for one in self._simulations if series & set(one.keys)]

    def _study(self, path: Path) -> Study:
        """On a cluster each job reads the rules again, perhaps after the file has been edited."""
        if snapshot := os.environ.get(SNAPSHOT_VARIABLE):
            return Study(**json.loads(Path(snapshot).read_bytes())["run"]["study"])
        return read_study(path, self._workflow.config_settings.config)

    @property
    def _data_files(self) -> list[Path]:
        return [scenario.data.data for scenario in self.plan.scenarios if scenario.data]

    @cached_property
    def _batches(self) -> dict[str, Batch]:
        # Lazily, since Snakemake settles its executor and options only after reading the rules.
        on_cluster = self._workflow.non_local_exec or self._workflow.remote_exec
        pace = batches.CLUSTER if on_cluster else batches.LOCAL
        return {batch.name: batch for batch in batches.make_batches(self.plan, pace)}

    @cached_property
    def _simulations(self) -> list[Batch]:
        return [batch for batch in self._batches.values() if batch.rule == batches.SIMULATE]

    def _prepare(self) -> set[str]:
        """Get ready to run, on the first call. Returns the keys of what is still to compute."""
        workflow, store = self._workflow, self.folders.store
        if self._missing is not None or not workflow.is_main_process:
            return self._missing or set()
        executing = workflow.executor_plugin is not None  # and not, say, drawing the graph
        running = executing and not (workflow.dryrun or workflow.touch)
        with _refusing_plainly():
            if running:
                self._lock = lock(store)
            forced = self._forced()
            wanted = {key for batch in self._batches.values() for key in batch.keys}
            self._missing = (wanted - store.keys("cells") - store.keys("series")) | forced
            if running:
                self._discard(forced)
                self._write_snapshot()
                if self._missing:
                    self.stamp.unlink(missing_ok=True)
                atexit.register(self._print_summary)
                self._hush()
            self._align_marks(self._missing)
        if executing:
            self._announce(self._missing)
        return self._missing

    @property
    def _forced_names(self) -> set[str]:
        options = self._workflow.dag_settings
        return {*options.forcerun, *(options.targets if options.forcetargets else ())}

    def _forced(self) -> set[str]:
        """The keys in the jobs that the command line forces, and in those downstream."""
        options, names = self._workflow.dag_settings, self._forced_names
        paths = {Path(name).resolve() for name in names}
        keys = {
            key
            for batch in self._batches.values()
            if options.forceall or batch.rule in names or self._mark(batch).resolve() in paths
            for key in batch.keys
        }
        return keys | {key for key, cell in self._cells.items() if cell.replicate.key in keys}

    def _discard(self, keys: set[str]) -> None:
        store = self.folders.store
        for key in keys:
            store.path("cells" if key in self._cells else "series", key).unlink(missing_ok=True)
            if key in self._cells:
                store.path("trials", self._cells[key].trials_key).unlink(missing_ok=True)
        if keys:  # other studies may share these cells, and must not keep their old reports
            for stamp in bookkeeping(store, "*.summary"):
                stamp.unlink()
        if keys or "fit_winner" in self._forced_names:
            shutil.rmtree(store.root / "fits", ignore_errors=True)

    def _write_snapshot(self) -> None:
        """Jobs work from this copy, so the study file may be edited while they run."""
        snapshot = {
            "run": self._record,
            "results": str(self.folders.results),
            "store": str(self.folders.store.root),
            "retries": self._workflow.execution_settings.retries,
            "batches": {name: batch.keys for name, batch in self._batches.items()},
            "trials": [cell.trials_key for cell in self._cells.values() if cell.contender.search],
        }
        write_json(self.folders.snapshot, snapshot)
        os.environ[SNAPSHOT_VARIABLE] = str(self.folders.snapshot.absolute())

    def _hush(self) -> None:
        """Jobs report their own progress, so a quiet Snakemake need only give its warnings."""
        settings = self._workflow.output_settings
        quiet = "RULES" in {kind.name for kind in settings.quiet or ()}
        if quiet and not (settings.verbose or settings.printshellcmds):
            logging.getLogger("snakemake.logging").setLevel(logging.WARNING)

    def _align_marks(self, missing: set[str]) -> None:
        for batch in self._batches.values():
            mark = self._mark(batch)
            if not missing.isdisjoint(batch.keys):
                mark.unlink(missing_ok=True)
            elif self.folders.workflow.exists() and (not mark.exists() or mark.read_text() != "{}"):
                write_json(mark, {})

    def _announce(self, missing: set[str]) -> None:
        todo = len({cell.key for cell in self.plan.cells} & missing)
        floors = len({cell.key for cell in self.plan.floors.values()} & missing)
        reused = len(self.plan.cells) - todo
        also = f"; {floors} floors to compute" if floors else ""
        name = self.plan.study.name
        print(f"{name}: {todo} cells to compute, {reused} reused{also}", flush=True)

    def _print_summary(self) -> None:
        if self.stamp.exists():
            print(f"\n{self.stamp.read_text(encoding='utf-8').rstrip()}\n")
            print(f"Results are in {self.folders.results}; start with report.html.")

    def _mark(self, batch: Batch) -> Path:
        return self.folders.mark(batch.rule, batch.name)
