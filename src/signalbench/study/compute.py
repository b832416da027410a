"""Computing one cell: hand the method what it may know, fit it, and check what it returns."""

from dataclasses import replace
from typing import Any

import numpy as np

from signalbench.errors import InputError
from signalbench.methods.base import Belief, Context, Estimate, Estimator, Target, Task, Training
from signalbench.study.plan import Cell
from signalbench.study.split import Split
from signalbench.study.stopwatch import Stopwatch
from signalbench.study.store import Outcome, Store


def fit(
    cell: Cell, split: Split, store: Store, threads: int = 1
) -> tuple[Estimator, dict[str, Any] | None]:
    """The method fitted on the training series, and the record of its tuning if it had any."""
    method, search = cell.contender.method, cell.contender.search
    training = Training(
        series=split.training,
        tasks=cell.pairing.tasks,
        context=Context(cell.seed, cell.pairing.model, threads),
        states=split.training_states if method.knows == "states" else None,
    )
    record = None
    if search:
        from signalbench.study.tuning import tune

        journal = store.path("trials", cell.trials_key)
        method, record = tune(method, search, training, cell.scenario.model, journal)
        model = method.given_model(cell.scenario.model)
        training = replace(training, context=replace(training.context, model=model))
    return method.fit(training), record


def compute(cell: Cell, split: Split, store: Store, threads: int = 1) -> Outcome:
    _protect(split)
    with Stopwatch() as fitting:
        estimator, tuning = fit(cell, split, store, threads)
    estimates, seconds = {}, {}
    for task in cell.pairing.tasks:
        with Stopwatch() as estimating:
            estimate = estimator.estimate(split.test, task)
        seconds[task] = estimating.seconds
        estimates[task] = _checked(estimate, cell, task, split)
    return Outcome(
        estimates,
        seconds=fitting.seconds + sum(seconds.values()),
        fit_seconds=fitting.seconds,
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
    """Only the beliefs that can be scored, each in the shape of its truth."""
    beliefs: dict[Target, Belief] = {}
    for target in cell.contender.method.targets(task):
        truth = split.truth(target)
        if truth is None:
            continue
        belief = getattr(estimate, target)
        if belief is None:
            raise InputError(f"its estimate for {task.kind} has no belief about the {target}")
        parts = {name: part for name, part in vars(belief).items() if part is not None}
        for name, part in parts.items():
            if np.shape(part) != truth.shape:
                raise InputError(
                    f"the {name} of its {target} has shape {np.shape(part)}, not {truth.shape}"
                )
        beliefs[target] = Belief(**{name: np.array(a, float) for name, a in parts.items()})
    return replace(estimate, state=beliefs.get("state"), observation=beliefs.get("observation"))
