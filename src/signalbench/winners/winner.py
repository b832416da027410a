"""A data scenario's stored winner: JSON and plain arrays, which any later release can open."""

import hashlib
import io
import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel

from signalbench.core.arrays import Array
from signalbench.core.beliefs import Belief, Estimate
from signalbench.core.packing import bundled, unbundled
from signalbench.core.series import Series
from signalbench.core.tasks import Target, Task
from signalbench.data.reading.spacing import Spacing
from signalbench.data.settings import DataSettings
from signalbench.data.split import delayed
from signalbench.errors import InputError, look_up, unknown
from signalbench.execution.publishing import reading
from signalbench.execution.results import belief_about
from signalbench.execution.store import DAMAGE, write_arrays, write_json
from signalbench.methods.bases.assumed import named_states
from signalbench.methods.bases.method import Context, Estimator
from signalbench.models.stored import from_data, to_data
from signalbench.study import identity
from signalbench.study.catalog import Catalog
from signalbench.winners.future_inputs import with_future_inputs
from signalbench.winners.migrations.sequence import migrated, migrated_record
from signalbench.winners.migrations.stored import StoredFit

FORMAT = 3
ONE_STEP = Task("predict", 1)
PROBE_ROWS = 100


class Record(BaseModel):
    """What is stored about a winner beside its arrays. Earlier formats lack those with defaults."""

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
    data: DataSettings
    step: Spacing | None
    id: str | None = None  # of its series, in a file of many
    family: str | None = None  # the name that those series share
    rows: int | None = None  # that it was fitted on
    history_rows: int | None = None  # of the user's data, which are kept in its arrays
    time_style: dict[str, Any] | None = None
    one_step_settings: dict[str, Any] | None = None  # if its own horizon is longer
    models: dict[str, Any] = {}  # a user's own model as data, by the prefix of its fit's arrays
    timed: bool = True  # whether its fit was given the rows' times
    holds_known_inputs: bool = False  # at their last values, where a forecast lacks them
    arrays: str | None = None  # the SHA-256 of the file of arrays that belongs with this one


@dataclass(frozen=True)
class Winner:
    """A fitted method, with as many of the last rows as it needs to go on from them."""

    record: Record
    estimator: Estimator
    one_step: Estimator | None  # the same method fitted for forecasts, if its horizon is longer
    history: Array  # (rows, len(record.data.names))
    ticks: Array  # the times of those rows; empty without a time column

    def estimate(self, table: Array, ticks: Array) -> Estimate:
        """Of every row of a table whose columns are `record.data.names`, for its own task."""
        series = self._series(table, ticks, self.record.input_delay)
        estimate = self.estimator.estimate(series, self.record.task)
        if self.record.target != "state" or estimate.state is None:
            return estimate
        model, names = self.estimator.context.model, self.record.data.states
        return replace(estimate, state=named_states(estimate.state, model, names))

    def belief(self, table: Array, ticks: Array) -> Belief:
        return belief_about(self.estimate(table, ticks), self.record.target)

    def forecast(self, table: Array, ticks: Array, known: int) -> Belief:
        """Of the table's rows after the first `known`, each from all of those."""
        if self.record.task.kind != "predict" or self.record.target != "observation":
            raise InputError("this winner estimates one series from others, so it cannot forecast")
        if not self.one_step and self.record.task != ONE_STEP:
            raise InputError(
                f"this winner was stored for step {self.record.task.horizon} alone; "
                "run its comparison again to forecast every step"
            )
        data, delay = self.record.data, 1 if self.one_step else self.record.input_delay
        observed, inputs, rest = np.hsplit(table, np.cumsum([len(data.column), len(data.inputs)]))

        def given(inputs: Array) -> Belief:
            series = self._series(np.hstack([observed, inputs, rest]), ticks, delay)
            return (self.one_step or self.estimator).forecast(series[:known], series[known:])

        if not data.inputs:
            return given(inputs)
        return with_future_inputs(given, inputs, observed[:known])

    def probe(self) -> Array:
        """A few of its estimates, by which later code can tell whether it reads the fit rightly."""
        return self.belief(self.history[-PROBE_ROWS:], self.ticks[-PROBE_ROWS:]).mean

    def save(self, path: Path) -> None:
        """As a pair of files, of which `path` is the JSON one."""
        fits = {"learned.": self.estimator, "one_step.": self.one_step}
        models = {prefix: data for prefix, fit in fits.items() if fit and (data := _model_of(fit))}
        learned: dict[str, Array] = {}
        for prefix, fit in fits.items():
            learned |= {prefix + name: part for name, part in fit.learned.items()} if fit else {}
        arrays = {"history": self.history, "ticks": self.ticks, "probe": self.probe()}
        write_arrays(path.with_suffix(".npz"), arrays | bundled(learned))
        checksum = hashlib.sha256(path.with_suffix(".npz").read_bytes()).hexdigest()
        write_json(
            path, self.record.model_dump(mode="json") | {"models": models, "arrays": checksum}
        )

    def _series(self, table: Array, ticks: Array, delay: int) -> Series:
        record = self.record
        timed = record.timed and len(ticks)
        series = (
            record.data.series(table, ticks, record.step) if timed else record.data.series(table)
        )
        return delayed(series, len(record.data.inputs), delay)


def _model_of(estimator: Estimator) -> dict[str, Any] | None:
    """As its settings give it, so that the winner opens without the file that defines it."""
    model, assume = estimator.context.model, getattr(estimator.method, "assume", {})
    if model is None or "model" not in assume:
        return None
    return to_data(type(model)(**{name: assume[name] for name in assume if name != "model"}))


def winner_files(folder: Path) -> dict[Path, bytes]:
    """The content of the winners' files in a folder of results, or in its winners/."""
    with reading(folder.parent if folder.name == "winners" else folder):
        found = [*folder.glob("winners/[0-9]*.json")] or [*folder.glob("[0-9]*.json")]
        pairs = (path for one in found for path in (one, one.with_suffix(".npz")))
        return {path: path.read_bytes() for path in pairs if path.is_file()}


def winner_labels(files: dict[Path, bytes]) -> dict[str, str]:
    """By the id of each series, or else by scenario."""
    records = (_read_record(path, text) for path, text in files.items() if path.suffix == ".json")
    return {one.scenario if one.id is None else one.id: one.label for one in records}


def load_winners(
    folder: Path, scenario: str | None, catalog: Catalog, files: dict[Path, bytes] | None = None
) -> list[Winner]:
    """The winner in a folder of results, or that of each series in a file of many.

    `scenario` says whose, where the study had several files. `files` are the folder's
    `winner_files`, if they were read earlier.
    """
    files = winner_files(folder) if files is None else files
    found = [path for path in files if path.suffix == ".json"]
    if not found:
        raise InputError(f"{folder} holds no winner; `signalbench compare --out DIR` stores one")
    try:
        paths = sorted(found, key=lambda path: (len(path.stem), path.stem))
        records = {path: _read_record(path, files[path]) for path in paths}
        names = dict.fromkeys(one.family or one.scenario for one in records.values())
        if scenario is None and len(names) > 1:
            raise InputError(f"choose a winner with --scenario: {', '.join(names)}")
        chosen = [p for p, one in records.items() if scenario in (None, one.scenario, one.family)]
        if not chosen:
            raise unknown("scenario", scenario, names)
        return [_open(records[path], files[path.with_suffix(".npz")], catalog) for path in chosen]
    except InputError:
        raise
    except (*DAMAGE, KeyError):
        raise InputError(
            f"the winner in {folder} is damaged; remove winners/ and run its study again"
        ) from None


def one_of(winners: Sequence[Winner], id: object = None) -> Winner:
    """The only winner, or in a file of many series the one with that id."""
    by_id = {one.record.id: one for one in winners if one.record.id is not None}
    if id is not None:
        return look_up("id", str(id), by_id)
    if len(winners) > 1:
        raise InputError(f"each of the {len(winners)} series has its own winner; give an id")
    return winners[0]


def _read_record(path: Path, text: bytes) -> Record:
    content = json.loads(text)
    if isinstance(content, dict) and content["format"] not in range(1, FORMAT + 1):
        raise InputError(
            f"{path} has format {content['format']!r}, and this version reads up to {FORMAT}; "
            "update signalbench, or run the study again"
        )
    return Record.model_validate(migrated_record(content))


def _open(record: Record, packed: bytes, catalog: Catalog) -> Winner:
    arrays = unbundled(dict(np.load(io.BytesIO(packed))))
    if record.arrays not in (None, hashlib.sha256(packed).hexdigest()):
        raise InputError(
            f"the two files of the winner of {record.scenario} do not belong together; restore "
            "winners/, or run its study again"
        )

    def estimator(settings: dict[str, Any], prefix: str) -> Estimator:
        members = settings["members"] if record.method == "ensemble" else ()
        for name in (record.method, *(one["method"] for one in members)):
            if name not in catalog.methods:
                raise InputError(f"the winner needs {name!r}; name its Python file with --plugin")
        learned = {k.removeprefix(prefix): a for k, a in arrays.items() if k.startswith(prefix)}
        inputs = len(record.data.inputs) + len(record.data.known_inputs)
        fit = StoredFit(record.method, settings, learned, inputs)
        models = catalog.models
        if prefix in record.models:
            models = {settings["assume"]["model"]: type(from_data(record.models[prefix]))}
        fit = migrated(fit, record.format, record.task, models)
        method = catalog.build_method(fit.method, fit.settings)
        context = Context(record.seed, method.given_model(None, models))
        return Estimator(method, context, fit.learned)

    own, settings = estimator(record.settings, "learned."), record.one_step_settings
    one_step = None if settings is None else estimator(settings, "one_step.")
    winner = Winner(record, own, one_step, arrays["history"], arrays["ticks"])
    if record.code != identity.code_of(own.method) and not _still_gives(winner, arrays["probe"]):
        raise InputError(
            f"{record.method} has changed since this winner was fitted, and no longer gives "
            "its stored predictions; run the study again"
        )
    return winner


def _still_gives(winner: Winner, then: Array) -> bool:
    """Another kind of CPU draws other particles, so it may differ as much as another seed does."""
    now, own = winner.probe(), winner.estimator
    if np.allclose(now, then, rtol=1e-12, atol=1e-3 * then.std(axis=0)):
        return True
    reseeded = replace(own, context=replace(own.context, seed=own.context.seed + 1))
    chance = np.abs(now - replace(winner, estimator=reseeded).probe()).mean(axis=0)
    return bool((np.abs(now - then).mean(axis=0) <= 2 * chance).all())
