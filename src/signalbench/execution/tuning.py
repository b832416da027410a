"""Choosing a method's settings with Optuna, on the last quarter of its training series."""

import json
import math
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import optuna
from optuna.storages.journal import JournalFileBackend, JournalStorage
from optuna.trial import FrozenTrial, TrialState

from signalbench import system
from signalbench.core.progress import say
from signalbench.core.tasks import Target
from signalbench.data.split import Split
from signalbench.errors import InputError
from signalbench.execution.faults import describe, is_machine_fault
from signalbench.measures.truth import Truth
from signalbench.methods.bases.assumed import named_states, state_columns, state_periods
from signalbench.methods.bases.method import Method, Training
from signalbench.models.base import Model
from signalbench.study.file import Steps
from signalbench.study.scenarios import Scenario
from signalbench.study.search import Range, Search, with_settings

VALIDATION_SHARE = 0.25
GivenModel = Callable[[Method], Model | None]
_PLAIN = Scenario(0, "", "", {}, Steps())  # all of whose components count, in their own units


class _AlreadyLocked:
    """Optuna's own lock is a file that outlives a killed process; ours is held by the kernel."""

    def acquire(self) -> bool:
        return True

    def release(self) -> None:
        pass


def tune(
    method: Method,
    search: Search,
    training: Training,
    given_model: GivenModel,
    journal: Path,
    scenario: Scenario = _PLAIN,
) -> tuple[Method, dict[str, Any]]:
    """The method with the best settings of the first `search.trials` trials, and their record.

    Trial n depends only on the seed and the trials before it. So a search that was killed, or that
    extends a shorter one in the same journal, equals one that ran straight through.
    """
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    journal.parent.mkdir(parents=True, exist_ok=True)
    with journal.open("a+b") as file:
        system.lock(file)
        file.seek(0)
        file.truncate(file.read().rfind(b"\n") + 1)  # a kill can leave half a line
        try:
            study = _open(journal, training)
        except (ValueError, KeyError, TypeError, AssertionError):
            say(f"  trials/{journal.name} was damaged, and is made again")
            file.truncate(0)
            study = _open(journal, training)
        for number in range(len(_finished(study)), search.trials):
            study.sampler = optuna.samplers.TPESampler(
                seed=(training.context.seed + number) % 2**32,
                n_startup_trials=6,
                constant_liar=False,
            )
            _run_trial(study, method, search, training, given_model, scenario)
        trials = _finished(study)[: search.trials]

    complete = [trial for trial in trials if trial.state == TrialState.COMPLETE]
    if not complete:
        raise InputError(f"every tuning trial failed; the first: {trials[0].user_attrs['failure']}")
    best = _settings(min(complete, key=lambda trial: trial.values[0]), search)
    record = {
        "best": best,
        "trials": [_summary(number, trial, search) for number, trial in enumerate(trials, 1)],
        "importance": _importance(complete),
    }
    return with_settings(method, best), record


def _open(journal: Path, training: Training) -> optuna.Study:
    """The search for these tasks; a cell that is fitted once for each horizon has several."""
    for line in journal.read_bytes().splitlines():
        json.loads(line)  # Optuna would pass over a bad last line, and trip on it after writing
    backend = JournalFileBackend(str(journal), lock_obj=_AlreadyLocked())  # type: ignore[arg-type]
    return optuna.create_study(
        study_name=str([(task.kind, task.horizon) for task in training.tasks]),
        storage=JournalStorage(backend),
        pruner=optuna.pruners.MedianPruner(n_startup_trials=4, n_warmup_steps=2),
        load_if_exists=True,
    )


def validation_loss(method: Method, training: Training, scenario: Scenario, rank_by: str) -> float:
    """Fit on the earlier rows, and score the rest as the study will score the test rows.

    With several tasks, the geometric mean of their losses, so that none dominates by its scale.
    """
    series, states, model = training.series, training.states, training.context.model
    if getattr(method, "learns_from", "") == "simulator" and scenario.data is None:
        series, states = method.simulated(training)  # type: ignore[attr-defined]
    cut = round(len(series) * (1 - VALIDATION_SHARE))
    target: Target = "observation" if states is None else "state"
    tasks = tuple(task for task in training.tasks if target in method.targets(task))
    if not tasks:
        raise InputError("without true states, only predictions can be validated; add that task")
    earlier = replace(
        training, series=series[:cut], states=None if states is None else states[:cut], tasks=tasks
    )
    names = scenario.data.states if scenario.data and states is not None else ()
    true = series.observations if states is None else states
    true = true[:, state_columns(model, names)] if names else true
    later = np.where(np.arange(len(true))[:, None] < cut, np.nan, true)
    scored = replace(series, observations=later) if states is None else series
    split = Split(earlier.series, scored, true[:cut], later, first_scored=0)
    estimator, losses = method.fit(earlier), []
    with np.errstate(all="ignore"):
        truth = Truth(
            scenario,
            split,
            target,
            scenario.model or model,
            state_periods(model, names) if names else (),
        )
        for task in tasks:
            belief = getattr(estimator.estimate(series, task), target)
            belief = named_states(belief, model, names) if names else belief
            if failure := truth.failure(belief.mean):
                raise FloatingPointError(failure)
            losses.append(truth.loss(belief, rank_by).sum())
    loss = float(np.prod(np.power(losses, 1 / len(losses))))
    if not math.isfinite(loss):
        raise FloatingPointError("the validation loss is not finite")
    return loss


def _run_trial(
    study: optuna.Study,
    method: Method,
    search: Search,
    training: Training,
    given_model: GivenModel,
    scenario: Scenario,
) -> None:
    trial = study.ask()
    for name, values in search.space.items():
        if not isinstance(values, Range):
            trial.suggest_categorical(name, range(len(values)))  # a choice need not be a scalar
        elif isinstance(values.low, int) and isinstance(values.high, int):
            trial.suggest_int(name, values.low, values.high, log=values.log)
        else:
            trial.suggest_float(name, values.low, values.high, log=values.log)
    try:
        candidate = with_settings(method, _settings(trial, search))
        context = replace(training.context, model=given_model(candidate))
        pruned = replace(training, context=context, progress=_pruning(trial))
        loss = validation_loss(candidate, pruned, scenario, search.rank_by)
    except optuna.TrialPruned:
        study.tell(trial, state=TrialState.PRUNED)
    except Exception as error:
        if is_machine_fault(error):
            raise
        trial.set_user_attr("failure", describe(error))
        study.tell(trial, state=TrialState.FAIL)
    else:
        study.tell(trial, loss)


def _pruning(trial: optuna.Trial) -> Callable[[int, float], None]:
    """Prune on the first fit's learning curve; a fit for a further task starts its rounds anew."""
    last = -1.0

    def progress(round: int, loss: float) -> None:
        nonlocal last
        last = round if round > last else math.inf
        if last == round:
            trial.report(loss, round)
            if trial.should_prune():
                raise optuna.TrialPruned

    return progress


def _finished(study: optuna.Study) -> list[FrozenTrial]:
    """A killed trial stays RUNNING, and is ignored here as it is by the sampler and pruner."""
    return [trial for trial in study.get_trials(deepcopy=False) if trial.state.is_finished()]


def _settings(trial: optuna.Trial | FrozenTrial, search: Search) -> dict[str, Any]:
    return {
        name: trial.params[name] if isinstance(values, Range) else values[trial.params[name]]
        for name, values in search.space.items()
    }


def _summary(number: int, trial: FrozenTrial, search: Search) -> dict[str, Any]:
    complete = trial.state == TrialState.COMPLETE
    return {
        "number": number,
        "state": "failed" if trial.state == TrialState.FAIL else trial.state.name.lower(),
        "loss": trial.value if complete else None,
        "settings": _settings(trial, search),
    }


def _importance(complete: list[FrozenTrial]) -> dict[str, float]:
    if len({trial.value for trial in complete}) < 4:
        return {}
    study = optuna.create_study()
    study.add_trials(complete)
    evaluator = optuna.importance.PedAnovaImportanceEvaluator()
    shares = optuna.importance.get_param_importances(study, evaluator=evaluator)
    return {name: float(share) for name, share in shares.items()}
