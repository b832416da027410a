"""Each data file's best method, refitted on all its rows and stored as JSON and plain arrays."""

import json
import zipfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel, ValidationError

from signalbench import catalog
from signalbench.errors import InputError, unknown
from signalbench.methods.base import Array, Belief, Context, Estimator, Series, Target, Task
from signalbench.study import compute, identity
from signalbench.study.contenders import Contender
from signalbench.study.data import DataScenario
from signalbench.study.plan import Cell, Plan
from signalbench.study.reading.spacing import Spacing
from signalbench.study.results import belief_about
from signalbench.study.scenarios import Replicate, Scenario
from signalbench.study.store import Store, replacing, write_json
from signalbench.study.validation import build

FORMAT = 1
HISTORY_ROWS = 10_000  # kept, so that a file of new rows alone does not start cold
PROBE_ROWS = 100


@dataclass(frozen=True)
class Choice:
    """The contender that ranked first in a data scenario, and on which question."""

    scenario: Scenario
    contender: Contender
    task: Task
    target: Target
    verdict: str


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

    def belief(self, series: Series) -> tuple[Belief, str]:
        """Its estimate of every row, and why not to trust it, if there is a reason."""
        estimate = self.estimator.estimate(series, self.record.task)
        return belief_about(estimate, self.record.target), estimate.unreliable

    def probe(self) -> Array:
        """A few of its estimates, by which later code can tell whether it reads the fit rightly."""
        series = self.record.data.series(self.history[-PROBE_ROWS:], self.record.input_delay)
        return self.belief(series)[0].mean


def store_winners(plan: Plan, store: Store, folder: Path, choices: Iterable[Choice]) -> None:
    """Write folder/winners/, with a pair of files for each choice."""
    (folder / "winners").mkdir(exist_ok=True)
    pairings = {(cell.scenario, cell.contender): cell.pairing for cell in plan.cells}
    delay = max(plan.study.horizons)
    for number, choice in enumerate(choices, 1):
        scenario = choice.scenario
        assert scenario.data
        whole = Replicate.from_file(scenario, 0, scenario.data.whole(delay), plan.study.seed)
        winner = _winner(Cell(pairings[scenario, choice.contender], whole), choice, delay, store)
        arrays = {f"learned.{name}": array for name, array in winner.estimator.learned.items()}
        arrays |= {"history": winner.history, "ticks": winner.ticks, "probe": winner.probe()}
        _save(folder / "winners" / f"{number}.npz", arrays)
        write_json(folder / "winners" / f"{number}.json", winner.record.model_dump(mode="json"))


def load_winner(folder: Path, scenario: str | None = None) -> Winner:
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
        return _open(records[path], path.with_suffix(".npz"))
    except InputError:
        raise
    except (ValidationError, ValueError, KeyError, EOFError, zipfile.BadZipFile):
        raise InputError(
            f"the winner in {folder} is damaged; remove winners/ and run its study again"
        ) from None


def _winner(cell: Cell, choice: Choice, delay: int, store: Store) -> Winner:
    data, estimator = cell.scenario.data, _refit(cell, store)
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
        input_delay=delay,
        data=data.model_copy(update=known | {"data": Path(data.data.name)}),
        step=clock.step if clock else None,
    )
    history = data.recording.stack(data.names)[-HISTORY_ROWS:]
    return Winner(record, estimator, history, clock.ticks[-HISTORY_ROWS:] if clock else np.empty(0))


def _refit(cell: Cell, store: Store) -> Estimator:
    path = store.path("fits", cell.key)
    if not path.exists():
        print(f"  {cell.scenario.name}: refitting {cell.contender.label} on all rows", flush=True)
        assert cell.replicate.read
        estimator, _ = compute.fit(cell, cell.replicate.read, store)
        arrays = {f"learned.{name}": array for name, array in estimator.learned.items()}
        _save(path, arrays | {"settings": np.str_(estimator.method.model_dump_json())})
        # Otherwise a forced refit would reuse its search.
        store.path("trials", cell.trials_key).unlink(missing_ok=True)
    with np.load(path) as file:
        settings = json.loads(file["settings"].item())
        return _estimator(cell.contender.method_name, settings, cell.seed, dict(file))


def _estimator(name: str, settings: dict[str, Any], seed: int, arrays: dict[str, Any]) -> Estimator:
    method = build(catalog.method_class(name), settings)
    learned = {k.removeprefix("learned."): a for k, a in arrays.items() if k.startswith("learned.")}
    return Estimator(method, Context(seed, method.given_model(None)), learned)


def _save(path: Path, arrays: dict[str, Any]) -> None:
    with replacing(path) as file:
        np.savez(file, allow_pickle=False, **arrays)


def _read_record(path: Path) -> Record:
    content = json.loads(path.read_bytes())
    if isinstance(content, dict) and content["format"] != FORMAT:
        raise InputError(
            f"{path} has format {content['format']!r}, and this version reads format {FORMAT}; "
            "update signalbench, or run the study again"
        )
    return Record.model_validate(content)


def _open(record: Record, path: Path) -> Winner:
    if record.method not in catalog.methods():
        raise InputError(f"the winner is {record.method!r}; name its Python file with --plugin")
    with np.load(path) as file:
        arrays = dict(file)
    estimator = _estimator(record.method, record.settings, record.seed, arrays)
    winner = Winner(record, estimator, arrays["history"], arrays["ticks"])
    if record.code != identity.method_code(type(estimator.method)):
        then = arrays["probe"]
        if not np.allclose(winner.probe(), then, rtol=1e-12, atol=1e-3 * then.std(axis=0)):
            raise InputError(
                f"{record.method} has changed since this winner was fitted, and no longer gives "
                "its stored predictions; run the study again"
            )
    return winner
