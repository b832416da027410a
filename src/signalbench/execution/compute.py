"""Computing one cell: hand the method what it may know, fit it, and check what it returns."""

import json
import time
from dataclasses import replace
from itertools import groupby
from typing import Any

import numpy as np

from signalbench.core.beliefs import Belief, Estimate
from signalbench.core.packing import bundled, unbundled
from signalbench.core.series import Series
from signalbench.core.tasks import Target, Task
from signalbench.data.split import Split
from signalbench.errors import InputError
from signalbench.execution.causality import check_causal
from signalbench.execution.store import Outcome, Store
from signalbench.execution.validation import HeldOutErrors, Validation
from signalbench.filters.result import unchecked_time
from signalbench.methods.bases.assumed import named_states, partial_truth, state_columns
from signalbench.methods.bases.method import Context, Estimator, Method, Training
from signalbench.methods.floor import Floor
from signalbench.models.base import Model
from signalbench.models.tracing import trace
from signalbench.study import identity
from signalbench.study.cells import Cell, Pool
from signalbench.study.search import with_settings
from signalbench.system import uninterrupted

MOST_COVARIANCE_VALUES = 2_000_000  # past it, a cell keeps the variances alone
FOLDS, FOLDS_WITHIN_FOLDS = 3, 2  # of the training recordings; each costs a further fit


def fit(
    cell: Cell, split: Split, tasks: tuple[Task, ...], store: Store, threads: int = 1
) -> tuple[Estimator, dict[str, Any] | None]:
    """The method fitted on the training series, and the record of its tuning if it had any."""
    method, search = cell.pairing.method, cell.contender.search
    if cell.pool:
        split = _pooled(cell.pool, split, tasks[0].horizon)
    data, truth = cell.scenario.data, split.training_states
    system = cell.scenario.model
    periods = tuple(map(float, trace(system).state_periods)) if system else cell.pairing.periods

    def handed(method: Method) -> Training:
        model = cell.pairing.given_model(method) if search else cell.pairing.model
        states = truth if method.needs.states else None
        if data and states is not None:
            states = partial_truth(model, data.states, states)
        test_steps = 0 if data else cell.scenario.steps.test
        context = _context(cell, model, threads)
        training = Training(split.training, tasks, context, states, test_steps=test_steps)
        return training if model else replace(training, periods=periods)

    record = None
    if search:
        from signalbench.execution.tuning import tune

        journal = store.path("trials", cell.trials_key)
        given_model = cell.pairing.given_model
        method, record = tune(method, search, handed(method), given_model, journal, cell.scenario)
    estimator = method.fit(training := handed(method))
    if data and truth is not None and method.checks_causality and not cell.pool:
        columns = state_columns(training.context.model, data.states)
        nested = len(data.folds) > 1
        folds = FOLDS_WITHIN_FOLDS if nested else FOLDS
        estimator = Validation(training, truth, columns, periods, folds, nested).of(estimator)
    return estimator, record


def _context(cell: Cell, model: Model | None, threads: int) -> Context:
    return Context(cell.seed, model, threads, cell.scenario.name, cell.replicate.number)


def stored_fit(
    cell: Cell, split: Split, tasks: tuple[Task, ...], store: Store, threads: int = 1
) -> tuple[Estimator, dict[str, Any] | None]:
    """Like `fit`, but made once and kept: for a winner, or a network that many cells share."""
    key = fit_key(cell, tasks)
    if (arrays := store.load("fits", key)) is None:
        estimator, record = fit(cell, split, tasks, store, threads)
        arrays = {f"learned.{name}": array for name, array in estimator.learned.items()}
        store.save("fits", key, bundled(arrays) | {"tuning": np.str_(json.dumps(record))})
        return estimator, record
    arrays = unbundled(arrays)
    record = json.loads(arrays.pop("tuning").item())
    method = with_settings(cell.pairing.method, record["best"]) if record else cell.pairing.method
    learned = {name.removeprefix("learned."): array for name, array in arrays.items()}
    context = _context(cell, cell.pairing.given_model(method), threads)
    return Estimator(method, context, learned), record


def fit_key(cell: Cell, tasks: tuple[Task, ...]) -> str:
    return identity.digest(cell.fit_key, [vars(task) for task in tasks])


def fits_needed(split: Split, tasks: tuple[Task, ...]) -> list[tuple[Split, tuple[Task, ...]]]:
    """The tasks that can share a fit, with their series: all, unless inputs follow the horizon."""
    if not split.measured_inputs:
        return [(split, tasks)]
    return [(split.at(h), tuple(same)) for h, same in groupby(tasks, lambda task: task.horizon)]


def compute(cell: Cell, split: Split, store: Store, threads: int = 1) -> Outcome:
    with uninterrupted():  # imports, which the first cell's time would otherwise include
        identity.import_code(type(cell.contender.method))
        cell.contender.method.preload(len(split.training))
    seconds: dict[Task, float] = {}
    estimates, fit_seconds, tuning = {}, 0.0, None
    data = cell.scenario.data
    kept = cell.pool or (data and data.states and not cell.reseeding)  # it may be the winner's
    for given, tasks in fits_needed(split, cell.pairing.tasks):
        _protect(given)
        start = time.process_time()
        estimator, record = (stored_fit if kept else fit)(cell, given, tasks, store, threads)
        fit_seconds, tuning = fit_seconds + time.process_time() - start, tuning or record
        for kind, same in groupby(tasks, lambda task: task.kind):
            asked, start = list(same), unchecked_time()
            if kind == "predict":
                answers = estimator.predict(given.test, [task.horizon for task in asked])
            else:
                answers = [estimator.estimate(given.test, Task(kind))]
            seconds |= dict.fromkeys(asked, (unchecked_time() - start) / len(asked))
            for task, answer in zip(asked, answers, strict=True):
                estimates[task] = _checked(answer, cell, task, split, estimator.context.model)
                if errors := HeldOutErrors.of(estimator, task):
                    notes = {**answer.diagnostics, "held_out": vars(errors)}
                    estimates[task] = replace(estimates[task], diagnostics=notes)
                if not isinstance(estimator.method, Floor):
                    check_causal(estimator, given.test, task, answer)
    return Outcome(
        estimates,
        seconds=fit_seconds + sum(seconds.values()),
        fit_seconds=fit_seconds,
        task_seconds=seconds,
        tuning=tuning,
    )


def combine(cell: Cell, split: Split, members: list[Outcome]) -> Outcome:
    """An ensemble's outcome, from those of its members. Its times include theirs."""
    ensemble: Any = cell.pairing.method
    estimates, seconds = {}, {}
    for task in cell.pairing.tasks:
        given, start = split.at(task.horizon), time.process_time()
        theirs = [member.estimates.get(task) for member in members]
        trained = len(given.training) if cell.replicate.read and not split.held_out else 0
        combined = ensemble.combine(given.test, task, theirs, trained)
        estimates[task] = _checked(combined, cell, task, split)
        seconds[task] = time.process_time() - start
        seconds[task] += sum(member.task_seconds.get(task, 0) for member in members)
    fitting = sum(member.fit_seconds for member in members)
    return Outcome(estimates, "", fitting + sum(seconds.values()), fitting, seconds)


def _pooled(pool: Pool, split: Split, horizon: int) -> Split:
    """With the training rows of every series in the pool, as sequences."""
    splits = [one.read.at(horizon) for one in pool.replicates if one.read]
    states = [one.training_states for one in splits if one.training_states is not None]
    training = Series.of([one.training for one in splits])
    return replace(split, training=training, training_states=np.vstack(states) if states else None)


def _protect(split: Split) -> None:
    """Other cells share these arrays, so a method must not write to them."""
    for series in (split.training, split.test):
        series.observations.flags.writeable = series.inputs.flags.writeable = False
    if split.training_states is not None:
        split.training_states.flags.writeable = False


def _checked(
    estimate: Estimate, cell: Cell, task: Task, split: Split, model: Model | None = None
) -> Estimate:
    """Only the beliefs that are scored or shown, each in the shape of its truth."""
    beliefs: dict[Target, Belief] = {}
    for target in cell.contender.method.targets(task):
        truth = split.truth(target)
        belief = getattr(estimate, target)
        if truth is None:
            if task not in cell.pairing.unscored or belief is None:
                continue
            truth = belief.mean
        if belief is None:
            raise InputError(f"its estimate for {task.kind} has no belief about the {target}")
        names = cell.scenario.data.states if cell.scenario.data and target == "state" else ()
        expected = (len(truth), trace(model).state_size) if names and model else truth.shape
        parts = belief.arrays()
        if truth.shape[1] == 1 or truth.size * truth.shape[1] > MOST_COVARIANCE_VALUES:
            parts.pop("covariance", None)
        for name, part in parts.items():
            shape = np.shape(part)[: 2 if name in ("quantiles", "covariance", "support") else None]
            if shape != expected:
                raise InputError(
                    f"the {name} of its {target} has shape {np.shape(part)}, not {expected}"
                )
            parts[name] = np.array(part, float)
        belief = Belief(**parts)
        beliefs[target] = named_states(belief, model, names) if names else belief
    return replace(estimate, state=beliefs.get("state"), observation=beliefs.get("observation"))
