"""Each data file's best method, refitted on all its rows and stored as JSON and plain arrays."""

import json
import zipfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel, ValidationError

from signalbench.api.migrations import baselines, filters, networks
from signalbench.api.migrations.stored import StoredFit
from signalbench.core.arrays import Array, Learned
from signalbench.core.beliefs import Belief
from signalbench.core.tasks import Target, Task
from signalbench.core.validation import build
from signalbench.data.reading.spacing import Spacing
from signalbench.data.scenario import DataScenario
from signalbench.data.split import delayed
from signalbench.errors import InputError, unknown
from signalbench.evaluation.winner import Choice
from signalbench.execution import compute
from signalbench.execution.results import belief_about
from signalbench.execution.store import Store, replacing, write_json
from signalbench.methods.base import Context, Estimator
from signalbench.study import identity
from signalbench.study.catalog import Catalog
from signalbench.study.plan import Cell, Plan
from signalbench.study.scenarios import Replicate

FORMAT = 2
HISTORY_ROWS = 10_000  # kept, so that a file of new rows alone does not start cold
PROBE_ROWS = 100


class Record(BaseModel):
    """What is stored about a winner beside its arrays."""

    format: int
    scenario: str
    label: str
    verdict: str
    method: str
    settings: dict[str, Any]
    seed: int
    code: str  # the hash of the method's code when it was fitted
    task: Task
    target: Target
    input_delay: int  # how many rows late measured inputs come
    data: DataScenario
    step: Spacing | None


@dataclass(frozen=True)
class Winner:
    """A fitted method, with the last rows that it was fitted on."""

    record: Record
    estimator: Estimator
    history: Array  # (rows, len(record.data.names))
    ticks: Array  # the times of those rows; empty without a time column

    def belief(self, table: Array) -> tuple[Belief, str]:
        """Its estimate of a table's rows, and why not to trust it, if there is a reason."""
        data = self.record.data
        series = delayed(data.series(table), len(data.inputs), self.record.input_delay)
        estimate = self.estimator.estimate(series, self.record.task)
        return belief_about(estimate, self.record.target), estimate.unreliable

    def probe(self) -> Array:
        """A few of its estimates, by which later code can tell whether it reads the fit rightly."""
        return self.belief(self.history[-PROBE_ROWS:])[0].mean


def store_winners(plan: Plan, store: Store, folder: Path, choices: Iterable[Choice]) -> None:
    """Write folder/winners/, with a pair of files for each choice."""
    (folder / "winners").mkdir(exist_ok=True)
    pairings = {(cell.scenario, cell.contender): cell.pairing for cell in plan.cells}
    for number, choice in enumerate(choices, 1):
        scenario = choice.scenario
        assert scenario.data
        whole = Replicate.from_file(scenario, 0, scenario.data.whole(), plan.study.seed)
        winner = _winner(Cell(pairings[scenario, choice.contender], whole), choice, store)
        arrays = {f"learned.{name}": array for name, array in winner.estimator.learned.items()}
        arrays |= {"history": winner.history, "ticks": winner.ticks, "probe": winner.probe()}
        _save(folder / "winners" / f"{number}.npz", arrays)
        write_json(folder / "winners" / f"{number}.json", winner.record.model_dump(mode="json"))


def load_winner(folder: Path, scenario: str | None, catalog: Catalog) -> Winner:
    """The winner in a folder of results; `scenario` says whose, where there are several."""
    paths = sorted([*folder.glob("winners/*.json")] or folder.glob("[0-9]*.json"))
    if not paths:
        raise InputError(f"{folder} holds no winner; `signalbench compare --out DIR` stores one")
    try:
        records = {path: _read_record(path) for path in paths}
        names = {record.scenario: path for path, record in records.items()}
        if scenario is None and len(names) > 1:
            raise InputError(f"choose a winner with --scenario: {', '.join(names)}")
        if scenario is not None and scenario not in names:
            raise unknown("scenario", scenario, names)
        path = paths[0] if scenario is None else names[scenario]
        return _open(records[path], path.with_suffix(".npz"), catalog)
    except InputError:
        raise
    except (ValidationError, ValueError, KeyError, EOFError, zipfile.BadZipFile):
        raise InputError(
            f"the winner in {folder} is damaged; remove winners/ and run its study again"
        ) from None


def _winner(cell: Cell, choice: Choice, store: Store) -> Winner:
    data, estimator = cell.scenario.data, _refit(cell, choice.task, store)
    assert data
    clock = data.recording.clock
    known = {"date_order": data.date_order or clock.date_order} if clock else {}
    record = Record(
        format=FORMAT,
        scenario=cell.scenario.name,
        label=cell.contender.label,
        verdict=choice.verdict,
        method=cell.contender.method_name,
        settings=estimator.method.model_dump(mode="json"),
        seed=estimator.context.seed,
        code=identity.method_code(type(estimator.method)),
        task=choice.task,
        target=choice.target,
        input_delay=choice.task.horizon,
        data=data.model_copy(update=known | {"data": Path(data.data.name)}),
        step=clock.step if clock else None,
    )
    history = data.recording.stack(data.names)[-HISTORY_ROWS:]
    return Winner(record, estimator, history, clock.ticks[-HISTORY_ROWS:] if clock else np.empty(0))


def _refit(cell: Cell, task: Task, store: Store) -> Estimator:
    path = store.path("fits", identity.digest(cell.key, vars(task)))
    if not path.exists():
        print(f"  {cell.scenario.name}: refitting {cell.contender.label} on all rows", flush=True)
        assert cell.replicate.read
        estimator, _ = compute.fit(cell, cell.replicate.read.at(task.horizon), (task,), store)
        arrays = {f"learned.{name}": array for name, array in estimator.learned.items()}
        _save(path, arrays | {"settings": np.str_(estimator.method.model_dump_json())})
        # Otherwise a forced refit would reuse its search.
        store.path("trials", cell.trials_key).unlink(missing_ok=True)
    with np.load(path) as file:
        settings = json.loads(file["settings"].item())
        fit = StoredFit(cell.contender.method_name, settings, _learned(dict(file)))
        return _estimator(fit, cell.seed, cell.pairing.catalog)


def _learned(arrays: dict[str, Any]) -> Learned:
    return {k.removeprefix("learned."): a for k, a in arrays.items() if k.startswith("learned.")}


def _estimator(fit: StoredFit, seed: int, catalog: Catalog) -> Estimator:
    method = build(catalog.method(fit.method), fit.settings)
    return Estimator(method, Context(seed, method.given_model(None, catalog.models)), fit.learned)


def _save(path: Path, arrays: dict[str, Any]) -> None:
    with replacing(path) as file:
        np.savez(file, allow_pickle=False, **arrays)


def _read_record(path: Path) -> Record:
    content = json.loads(path.read_bytes())
    if isinstance(content, dict) and content["format"] not in (1, FORMAT):
        raise InputError(
            f"{path} has format {content['format']!r}, and this version reads up to {FORMAT}; "
            "update signalbench, or run the study again"
        )
    return Record.model_validate(content)


def _open(record: Record, path: Path, catalog: Catalog) -> Winner:
    if record.method not in catalog.methods:
        raise InputError(f"the winner is {record.method!r}; name its Python file with --plugin")
    with np.load(path) as file:
        arrays = dict(file)
    fit = StoredFit(record.method, record.settings, _learned(arrays))
    if record.format == 1:
        for family in (baselines, filters, networks):
            fit = family.from_format_1(fit)
    estimator = _estimator(fit, record.seed, catalog)
    winner = Winner(record, estimator, arrays["history"], arrays["ticks"])
    if record.code != identity.method_code(type(estimator.method)):
        then = arrays["probe"]
        if not np.allclose(winner.probe(), then, rtol=1e-12, atol=1e-3 * then.std(axis=0)):
            raise InputError(
                f"{record.method} has changed since this winner was fitted, and no longer gives "
                "its stored predictions; run the study again"
            )
    return winner
