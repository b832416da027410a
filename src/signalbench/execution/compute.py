"""Computing one cell: hand the method what it may know, fit it, and check what it returns."""

import time
from dataclasses import replace
from itertools import groupby
from typing import Any

import numpy as np

from signalbench.core.beliefs import Belief, Estimate
from signalbench.core.tasks import Target, Task
from signalbench.data.split import Split
from signalbench.errors import InputError
from signalbench.execution.store import Outcome, Store
from signalbench.methods.base import Context, Estimator, Training
from signalbench.study import identity
from signalbench.study.plan import Cell

MOST_COVARIANCE_VALUES = 2_000_000  # past it, a cell keeps the variances alone


def fit(
    cell: Cell, split: Split, tasks: tuple[Task, ...], store: Store, threads: int = 1
) -> tuple[Estimator, dict[str, Any] | None]:
    """The method fitted on the training series, and the record of its tuning if it had any."""
    method, search = cell.contender.method, cell.contender.search
    training = Training(
        series=split.training,
        tasks=tasks,
        context=Context(cell.seed, cell.pairing.model, threads),
        states=split.training_states if method.needs.states else None,
    )
    record = None
    if search:
        from signalbench.execution.tuning import tune

        journal = store.path("trials", cell.trials_key)
        method, record = tune(method, search, training, cell.pairing.given_model, journal)
        model = cell.pairing.given_model(method)
        training = replace(training, context=replace(training.context, model=model))
    return method.fit(training), record


def fits_needed(split: Split, tasks: tuple[Task, ...]) -> list[tuple[Split, tuple[Task, ...]]]:
    """The tasks that can share a fit, with their series: all, unless inputs follow the horizon."""
    if not split.measured_inputs:
        return [(split, tasks)]
    return [(split.at(h), tuple(same)) for h, same in groupby(tasks, lambda task: task.horizon)]


def compute(cell: Cell, split: Split, store: Store, threads: int = 1) -> Outcome:
    identity.import_code(type(cell.contender.method))  # or the first cell's time would include it
    seconds: dict[Task, float] = {}
    estimates, fit_seconds, tuning = {}, 0.0, None
    for given, tasks in fits_needed(split, cell.pairing.tasks):
        _protect(given)
        start = time.process_time()
        estimator, record = fit(cell, given, tasks, store, threads)
        fit_seconds, tuning = fit_seconds + time.process_time() - start, tuning or record
        for kind, same in groupby(tasks, lambda task: task.kind):
            asked, start = list(same), time.process_time()
            if kind == "predict":
                answers = estimator.predict(given.test, [task.horizon for task in asked])
            else:
                answers = [estimator.estimate(given.test, Task(kind))]
            seconds |= dict.fromkeys(asked, (time.process_time() - start) / len(asked))
            for task, answer in zip(asked, answers, strict=True):
                estimates[task] = _checked(answer, cell, task, split)
    return Outcome(
        estimates,
        seconds=fit_seconds + sum(seconds.values()),
        fit_seconds=fit_seconds,
        task_seconds=seconds,
        tuning=tuning,
    )


def _protect(split: Split) -> None:
    """Other cells share these arrays, so a method must not write to them."""
    for series in (split.training, split.test):
        series.observations.flags.writeable = series.inputs.flags.writeable = False
    if split.training_states is not None:
        split.training_states.flags.writeable = False


def _checked(estimate: Estimate, cell: Cell, task: Task, split: Split) -> Estimate:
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
        parts = belief.arrays()
        if truth.shape[1] == 1 or truth.size * truth.shape[1] > MOST_COVARIANCE_VALUES:
            parts.pop("covariance", None)
        for name, part in parts.items():
            if (
                np.shape(part)[:2] if name in ("quantiles", "covariance") else np.shape(part)
            ) != truth.shape:
                raise InputError(
                    f"the {name} of its {target} has shape {np.shape(part)}, not {truth.shape}"
                )
            parts[name] = np.array(part, float)
        beliefs[target] = Belief(**parts)
    return replace(estimate, state=beliefs.get("state"), observation=beliefs.get("observation"))
