"""One invocation of Snakemake on a study.

The store alone says what is done. Snakemake judges by files, so before it looks, each job's mark is
brought into line with the store. Its own records in .snakemake/ are never relied on.
"""

import atexit
import logging
import os
import shutil
import threading
import time
from functools import cached_property
from pathlib import Path
from typing import Any

from signalbench.api.launch import OUT_VARIABLE
from signalbench.api.summary import Summary, finished, stamp_of
from signalbench.core.progress import BARS_VARIABLE, draws_bars, progress, say
from signalbench.core.validation import within
from signalbench.dag import stopping
from signalbench.errors import InputError
from signalbench.execution import batches, locks, schedule
from signalbench.execution.batches import Batch
from signalbench.execution.folders import Folders
from signalbench.execution.snapshot import Snapshot
from signalbench.execution.store import write_json
from signalbench.study.file import Study, read_study
from signalbench.study.plan import make_plan

SNAPSHOT_VARIABLE = "SIGNALBENCH_SNAPSHOT"  # set for a run's jobs
LONG_AGO = 1e9  # the time of a mark for stored cells: batching them anew outdates no report


class Run:
    """What the rules need to know. `workflow` is the object of that name in a Snakefile."""

    def __init__(self, workflow: Any, default_study: Path) -> None:
        self._workflow = workflow
        stopping.follow_caller()
        with stopping.refusing_plainly():
            paths = workflow.overwrite_configfiles or [default_study]
            if len(paths) > 1:
                raise InputError("give one study file; studies are not merged")
            with within(os.path.relpath(paths[0])):
                self.plan = make_plan(self._study(paths[0]))
                schedule.check_size(self.plan)
            out = os.environ.get(OUT_VARIABLE)
            self.folders = Folders.of(self.plan.study, Path(out) if out else None)
            self.folders.check_ours(
                [paths[0], *self.plan.study.plugins, *self.plan.study.data_files]
            )
        self._cells = batches.distinct_cells(self.plan)
        self._missing: set[str] | None = None

    @cached_property
    def stamp(self) -> Path:
        return stamp_of(self.plan, self.folders)

    @property
    def winners_mark(self) -> Path:
        return self.folders.mark("fit_winner", self.stamp.stem)

    @property
    def aggregation(self) -> Batch:
        """The size of the job that reads every cell."""
        rows = [cell.replicate.steps[1] * cell.replicate.width for cell in self._cells.values()]
        seconds = 60 + 0.01 * len(rows) + 1e-6 * sum(rows)
        return Batch("aggregate", (), seconds, megabytes=0.02 * len(rows) + 1e-3 * max(rows))

    @cached_property
    def refit(self) -> Batch:
        """The size of the job that fits a winner for each data file, should it be an ensemble."""
        cells = [cell for cell in self.plan.cells if cell.scenario.data]
        items = [batches.measure(cell) for cell in cells if cell.replicate.number == 1]
        scoring = self.aggregation
        return Batch(
            "fit_winner",
            keys=(),
            seconds=scoring.seconds + 2 * sum(item.seconds for item in items),
            megabytes=scoring.megabytes + max((item.megabytes for item in items), default=0),
            gpu=any(cell.contender.method.wants_gpu for cell in cells),
        )

    def batch(self, wildcards: Any) -> Batch:
        return self._batches[wildcards.batch]

    def marks(self, _: Any = None) -> list[str]:
        """The mark of every job that simulates or computes."""
        self._prepare()
        return [str(self._mark(batch)) for batch in self._batches.values()]

    def prerequisites(self, wildcards: Any) -> list[str]:
        """The marks of the simulations, and of ensembles' members, that a batch is waiting for."""
        waiting = [self._cells[key] for key in self._prepare() & set(self.batch(wildcards).keys)]
        needed = {key for cell in waiting for key in cell.prerequisites}
        return sorted(
            {str(self._mark(self._batch_of[key])) for key in needed & self._batch_of.keys()}
        )

    def reported(self, *patterns: str) -> list[str]:
        """Those of the results that match, for Snakemake's own report of a finished run."""
        if self._workflow.executor_plugin is not None:
            return []
        return sorted(
            str(path) for pattern in patterns for path in self.folders.results.glob(pattern)
        )

    def start(self) -> None:
        """Called once the scheduler has set its own signal handlers."""
        stopping.stop_on_signals(self._lifeline)
        if draws_bars():
            os.environ[BARS_VARIABLE] = "1"
        threading.Thread(target=self._show_progress, daemon=True).start()

    def finish(self) -> None:
        if (summary := Summary.read(self.stamp)) and summary.problem:
            atexit.unregister(self._print_summary)
            self._print_summary()
            stopping.fail(summary.problem, 1)

    def _study(self, path: Path) -> Study:
        """On a cluster each job reads the rules again, perhaps after the file has been edited."""
        if snapshot := os.environ.get(SNAPSHOT_VARIABLE):
            return Snapshot.read(Path(snapshot)).located_study(Path(snapshot))
        return read_study(path, self._workflow.config_settings.config)

    @cached_property
    def _batches(self) -> dict[str, Batch]:
        # Lazily, since Snakemake settles its executor and options only after reading the rules.
        on_cluster = self._workflow.non_local_exec or self._workflow.remote_exec
        cores = self._workflow.resource_settings.cores or 1
        pace = batches.CLUSTER if on_cluster else batches.local_pace(cores)
        return {batch.name: batch for batch in batches.make_batches(self.plan, pace)}

    @cached_property
    def _batch_of(self) -> dict[str, Batch]:
        return {key: batch for batch in self._batches.values() for key in batch.keys}

    def _prepare(self) -> set[str]:
        """Get ready to run, on the first call. Returns the keys of what is still to compute."""
        workflow, store = self._workflow, self.folders.store
        if self._missing is not None or not workflow.is_main_process:
            return self._missing or set()
        executing = workflow.executor_plugin is not None  # and not, say, drawing the graph
        with stopping.refusing_plainly():
            running = executing and not (workflow.dryrun or workflow.touch)
            if running:
                self._lock = locks.lock_store(store)
            forced = schedule.outdated_keys(self.plan, store, self._forced())
            self._missing = schedule.missing_keys(self.plan, store) | forced
            if executing:
                todo = [cell for key, cell in self._cells.items() if key in self._missing]
                schedule.check_machine(todo, store)
            if running:
                schedule.discard(self.plan, store, forced)
                if "fit_winner" in self._forced_names:
                    shutil.rmtree(store.root / "fits", ignore_errors=True)
                self._begin(self._missing)
            self._align_marks(self._missing)
        if executing:
            say(schedule.announcement(self.plan, self._missing))
        return self._missing

    def _begin(self, missing: set[str]) -> None:
        retries, folders = self._workflow.execution_settings.retries, self.folders
        schedule.take_snapshot(self.plan, folders, self._batches.values(), retries).write(folders)
        self._lifeline = locks.hold_lifeline(folders.snapshot)
        os.environ[SNAPSHOT_VARIABLE] = str(folders.snapshot.absolute())
        if missing or not finished(self.stamp, folders):
            self.stamp.unlink(missing_ok=True)
            self.winners_mark.unlink(missing_ok=True)
        atexit.register(self._print_summary)
        self._hush()

    @property
    def _forced_names(self) -> set[str]:
        options = self._workflow.dag_settings
        return {*options.forcerun, *(options.targets if options.forcetargets else ())}

    def _forced(self) -> set[str]:
        """The keys in the jobs that the command line forces."""
        options, names = self._workflow.dag_settings, self._forced_names
        paths = {Path(name).resolve() for name in names}
        keys = {
            key
            for batch in self._batches.values()
            if options.forceall or batch.rule in names or self._mark(batch).resolve() in paths
            for key in batch.keys
        }
        return keys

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
            elif self.folders.workflow.exists() and (
                not mark.exists() or mark.read_bytes() != b"{}"
            ):
                write_json(mark, {})
                os.utime(mark, (LONG_AGO, LONG_AGO))

    def _show_progress(self) -> None:
        waiting = self._cells.keys() & (self._missing or ())
        seconds = {key: batches.measure(self._cells[key]).seconds for key in waiting}
        with progress(self.plan.study.name, sum(seconds.values())) as bar:
            while seconds:
                time.sleep(1)
                bar.update(sum(map(seconds.pop, self.folders.store.keys("cells") & seconds.keys())))

    def _print_summary(self) -> None:
        if summary := Summary.read(self.stamp):
            say(summary.text(self.folders))

    def _mark(self, batch: Batch) -> Path:
        return self.folders.mark(batch.rule, batch.name)
