"""Storing each data scenario's chosen method, refitted on all its rows unless it need not be."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from signalbench.core.arrays import Array
from signalbench.core.progress import progress, say
from signalbench.core.tasks import Task
from signalbench.data.siblings import Siblings
from signalbench.errors import InputError
from signalbench.evaluation.forecasts import Forecast
from signalbench.evaluation.winner import Choice, kept_as_scored
from signalbench.execution import compute
from signalbench.execution.store import Store
from signalbench.methods.bases.method import Estimator
from signalbench.methods.ensemble import Ensemble
from signalbench.study import identity
from signalbench.study.cells import Cell, Pool
from signalbench.study.plan import Plan
from signalbench.study.scenarios import Replicate, Scenario
from signalbench.winners.continuation import Rows
from signalbench.winners.future_inputs import INPUT_ROWS
from signalbench.winners.prediction import forecast_rows, lacks_known_inputs
from signalbench.winners.unranked import unranked_winner
from signalbench.winners.winner import FORMAT, ONE_STEP, PROBE_ROWS, Record, Winner

SHOWN_FORECASTS = 6  # the report draws no more
CHECKED_ROWS = 12  # a shorter history must reproduce the estimates of this many rows
ENSEMBLE_ROWS = 1_000  # its weights remember at least so many
# How far it may move an estimate and the ends of its band, as a share of that band's width.
MEAN_TOLERANCE, BAND_TOLERANCE = 1e-9, 1e-3


def refit_winners(plan: Plan, store: Store, choices: Sequence[Choice]) -> Iterator[Winner]:
    """The winner of each choice, with all its rows. Fits are made once, and kept in the store."""
    last = {(cell.scenario, cell.contender): cell for cell in plan.cells}
    whole = {
        one: Replicate.from_file(one, 0, one.data.whole(), plan.study.seed)
        for one in plan.scenarios
        if one.data
    }
    pools = {
        family: Pool(tuple(own for one, own in whole.items() if one.family == family))
        for family in {choice.scenario.family for choice in choices if choice.contender.pooled}
    }
    with progress("Refitting", len(choices)) as bar:
        for choice in choices:
            scenario, contender = choice.scenario, choice.contender
            pool = pools[scenario.family] if contender.pooled else None
            cell = last[scenario, contender]
            if not kept_as_scored(choice):
                cell = Cell(cell.pairing, whole[scenario], pool=pool)
            yield _winner(cell, choice, store)
            bar.update(1)


def store_winners(
    plan: Plan, store: Store, folder: Path, choices: Sequence[Choice]
) -> dict[Scenario, Forecast]:
    """Write folder/winners/, with a pair of files for each choice. Returns forecasts to show."""
    forecasts: dict[Scenario, Forecast] = {}
    files: dict[Siblings, Winner] = {}
    winners = refit_winners(plan, store, choices)
    for number, (choice, winner) in enumerate(zip(choices, winners, strict=True), 1):
        _with_needed_history(winner).save(folder / "winners" / f"{number}.json")
        predicts = choice.task.kind == "predict" and choice.target == "observation"
        if choice.scenario.data and choice.scenario.data.folds:
            continue
        if predicts and choice.scenario.data and choice.scenario.data.siblings:
            files.setdefault(choice.scenario.data.siblings, winner)
        shown = choice.scenario.id is None or len(forecasts) < SHOWN_FORECASTS
        rows, steps = Rows.stored(winner), max(plan.study.horizons)
        if predicts and shown and not lacks_known_inputs(winner, rows, steps):
            belief, times = forecast_rows(winner, rows, steps)
            forecasts[choice.scenario] = Forecast(winner.record.label, belief, times)
    for number, winner in enumerate(_unranked(files), len(choices) + 1):
        _with_needed_history(winner).save(folder / "winners" / f"{number}.json")
    return forecasts


def _unranked(files: dict[Siblings, Winner]) -> Iterator[Winner]:
    """For each series that could be read but not compared, after one winner of its file."""
    for siblings, like in files.items():
        for id, recording in siblings.unranked.items():
            with suppress(InputError):  # it has no values, as the plan's notes have said
                yield unranked_winner(like, id, recording, siblings.calendar(recording, True))


def _winner(cell: Cell, choice: Choice, store: Store) -> Winner:
    scenario, data = cell.scenario, cell.scenario.data
    assert data
    if kept_as_scored(choice):
        assert cell.replicate.read
        fits = compute.fits_needed(cell.replicate.read, cell.pairing.tasks)
        split, tasks = next(fit for fit in fits if choice.task in fit[1])
        estimator, one_step = compute.stored_fit(cell, split, tasks, store)[0], None
    elif choice.task.horizon <= 1:
        estimator, one_step = _refit(cell, (choice.task,), store), None
    elif not (data.settings.inputs or cell.contender.search):  # one fit serves both horizons
        estimator = one_step = _refit(cell, (choice.task, ONE_STEP), store)
    else:
        estimator, one_step = (_refit(cell, (task,), store) for task in (choice.task, ONE_STEP))
    if choice.handicaps and cell.members:
        factors = [choice.handicaps.get(member.contender, 1.0) for member in cell.members]
        estimator = Ensemble.handicapped(estimator, factors, choice.task.horizon)
        one_step = one_step and Ensemble.handicapped(one_step, factors, choice.task.horizon)
    clock, settings = data.recording.clock, data.settings
    known = {"date_order": settings.date_order or clock.date_order} if clock else {}
    record = Record(
        format=FORMAT,
        scenario=scenario.name,
        label=cell.contender.label,
        verdict=choice.verdict,
        method=cell.contender.method_name,
        settings=estimator.method.model_dump(mode="json"),
        seed=estimator.context.seed,
        code=identity.code_of(estimator.method),
        task=choice.task,
        target=choice.target,
        input_delay=choice.task.horizon,
        data=settings.without_folders().model_copy(update=known),
        step=clock.step if clock else None,
        id=scenario.id,
        family=None if scenario.id is None else scenario.family,
        rows=len(data.recording),
        time_style=clock.style if clock else None,
        one_step_settings=one_step.method.model_dump(mode="json") if one_step else None,
    )
    table, ticks = data.recording.stack(settings.names), clock.ticks if clock else np.empty(0)
    return Winner(record, estimator, one_step, table, ticks)


def _refit(cell: Cell, tasks: tuple[Task, ...], store: Store) -> Estimator:
    assert cell.replicate.read
    task = tasks[0]
    if cell.scenario.id is None and not store.has("fits", compute.fit_key(cell, tasks)):
        ahead = f", for step {task.horizon}" if task.horizon > 1 else ""
        say(f"  {cell.scenario.name}: refitting {cell.contender.label} on all rows{ahead}")
    estimator, _ = compute.stored_fit(cell, cell.replicate.read.at(task.horizon), tasks, store)
    # Otherwise a forced refit would reuse its search.
    store.path("trials", cell.trials_key).unlink(missing_ok=True)
    return estimator


def _with_needed_history(winner: Winner) -> Winner:
    """With the fewest of the user's rows, doubling from a few, that give the same predictions."""
    horizon, total = winner.record.task.horizon, len(winner.history)

    def latest(rows: int) -> Array:
        """The last rows' estimates and bands, from the last `rows` alone."""
        belief = winner.belief(winner.history[-rows:], winner.ticks[-rows:])[-CHECKED_ROWS:]
        return np.array([belief.mean, *(belief.band() or ())])

    rows = max(2 * CHECKED_ROWS + horizon, INPUT_ROWS if winner.record.data.inputs else 0)
    if isinstance(winner.estimator.method, Ensemble):
        rows = max(rows, ENSEMBLE_ROWS)
    if winner.record.data.by_recording and winner.record.target == "state":
        rows = PROBE_ROWS  # no file continues it, so they only serve to check the stored fit
    elif 2 * rows < total:
        right = latest(total)
        width = right[2] - right[1] if len(right) > 1 else np.abs(right[0])
        shares = np.array([MEAN_TOLERANCE, BAND_TOLERANCE, BAND_TOLERANCE])[: len(right)]
        while (
            rows < total
            and not (np.abs(latest(rows) - right) <= np.multiply.outer(shares, width)).all()
        ):
            rows *= 2
    else:
        rows = total
    record = winner.record.model_copy(update={"history_rows": min(rows, total)})
    return replace(
        winner, record=record, history=winner.history[-rows:], ticks=winner.ticks[-rows:]
    )
