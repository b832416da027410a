"""Expanding a study into cells."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import chain

import numpy as np

from signalbench import limits
from signalbench.core.tasks import Target, Task
from signalbench.core.validation import within
from signalbench.data.dataset import DataScenario, Dataset
from signalbench.data.reading.options import option
from signalbench.errors import InputError, unknown
from signalbench.methods.bases.assumed import state_columns, state_periods
from signalbench.methods.ensemble import Ensemble
from signalbench.methods.floor import Floor
from signalbench.models.base import Model
from signalbench.models.problem import problem_of
from signalbench.models.tracing import trace
from signalbench.study.catalog import Catalog
from signalbench.study.cells import Cell, Pairing, Pool
from signalbench.study.contenders import Contender, expand_contenders
from signalbench.study.file import Study
from signalbench.study.grid import by_scenario, grid_size
from signalbench.study.reseeding import extra_fits
from signalbench.study.scenarios import Replicate, Scenario, expand_scenarios


@dataclass(frozen=True)
class LeftOut:
    scenario: Scenario
    contender: Contender
    reason: str
    misfit: bool = False  # whether its settings make no sense for this scenario's model


@dataclass(frozen=True)
class Plan:
    study: Study
    catalog: Catalog
    scenarios: list[Scenario]
    contenders: list[Contender]
    replicates: list[Replicate]
    cells: list[Cell] = field(default_factory=list)  # by scenario, then replicate, then contender
    floors: dict[Replicate, Cell] = field(default_factory=dict)  # of simulated scenarios
    left_out: list[LeftOut] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # sentences on tasks and series left out
    reseeded: dict[Pairing, list[Cell]] = field(default_factory=dict)  # on the first replicate

    @property
    def every_cell(self) -> list[Cell]:
        return [*self.floors.values(), *self.cells, *chain(*self.reseeded.values())]


def make_plan(
    study: Study,
    entries: Collection[int] | None = None,
    datasets: Mapping[int, Dataset] | None = None,
) -> Plan:
    """Validate everything that can be known before any job starts.

    A job, whose study has been validated, plans only the `entries` of `scenarios` that it needs.
    `datasets` are those of its entries that have been read already.
    """
    _check_size(study)
    catalog = Catalog(study.plugins)
    replicates, notes = expand_scenarios(study, catalog, entries, datasets or {})
    scenarios = list(replicates)
    contenders = expand_contenders(study, catalog, scenarios)
    _check_count(len(contenders) * sum(map(len, replicates.values())))
    plan = Plan(study, catalog, scenarios, contenders, [*chain(*replicates.values())], notes=notes)
    floor, pools = Contender("floor", Floor()), _pools(replicates)
    for scenario, own in replicates.items():
        pairings = _pairings(plan, scenario)
        for replicate in own:
            pool = pools.get((scenario.family, replicate.number))
            plan.cells.extend(
                Cell(one, replicate, pool=pool if one.contender.pooled else None)
                for one in pairings
            )
        for pairing in pairings:
            if count := extra_fits(study, own, pairing.method):
                plan.reseeded[pairing] = [Cell(pairing, own[0], n + 1) for n in range(count)]
        if scenario.model is not None:
            pairing = _pair(plan, scenario, floor)
            plan.floors.update({one: Cell(pairing, one) for one in own})
        remarks = (*_dropped_tasks(study, scenario, pairings), *_mixed_labels(pairings))
        notes += (note for note in remarks if note not in notes)
    if entries is None:
        _check_methods(plan)
    return plan


def _pairings(plan: Plan, scenario: Scenario) -> list[Pairing]:
    """The contenders that apply to it. The rest go into `plan.left_out`."""
    pairings = []
    for contender in (one for one in plan.contenders if one.enters(scenario)):
        try:
            pairing = _pair(plan, scenario, contender)
        except InputError as error:
            plan.left_out.append(LeftOut(scenario, contender, str(error), misfit=True))
            continue
        if reason := _objection(pairing, plan.study.tasks):
            plan.left_out.append(LeftOut(scenario, contender, reason))
        else:
            pairings.append(pairing)
    if scenario.data and scenario.data.states:  # any model says it for the methods that have none
        model = next((one.model for one in pairings if one.model is not None), None)
        periods = state_periods(model, scenario.data.states)
        pairings = [replace(one, periods=periods) for one in pairings]
    return [_with_members(pairing, pairings) for pairing in pairings]


def _with_members(pairing: Pairing, lineup: list[Pairing]) -> Pairing:
    """An ensemble that names no members combines the scenario's other forecasters."""
    method = pairing.method
    if not isinstance(method, Ensemble) or method.members:
        return pairing
    plain = [one for one in lineup if not (one.contender.search or one.contender.pooled)]
    members = {one.contender.content: one for one in plain if method.gathers(one.method)}
    return replace(pairing, members=tuple(members[content] for content in sorted(members)))


def _pools(replicates: dict[Scenario, list[Replicate]]) -> dict[tuple[str, int], Pool]:
    """For each file of many series, by its family and the replicate's number."""
    families = defaultdict(list)
    for scenario, own in replicates.items():
        if scenario.id is not None:
            families[scenario.family].append(own)
    return {
        (family, number): Pool(tuple(own[:number][-1] for own in series))
        for family, series in families.items()
        for number in range(1, max(map(len, series)) + 1)
    }


def _check_methods(plan: Plan) -> None:
    names = {name for scenario in plan.scenarios for name in (scenario.name, scenario.family)}
    for contender in plan.contenders:
        with within(f"method {contender.label!r}"):
            for name in contender.only:
                if name not in names:
                    raise unknown("scenario", name, names)
            # Settings that suit only some models leave it out of the rest. None at all is a slip.
            misfits = [one for one in plan.left_out if one.contender is contender and one.misfit]
            if misfits and len(misfits) == sum(map(contender.enters, plan.scenarios)):
                raise InputError(misfits[-1].reason)
    if not plan.cells:
        first = plan.left_out[0]
        raise InputError(f"no method applies; {first.contender.label!r}: {first.reason}")


def _check_size(study: Study) -> None:
    count = study.replicates
    for kind, entries in (("scenario", study.scenarios), ("method", study.methods)):
        total = 0
        for number, entry in enumerate(entries, 1):
            with within(f"{kind} {number}"):
                total += sum(map(grid_size, by_scenario(entry)))
        count *= total
    _check_count(count)


def _check_count(count: int) -> None:
    if count > limits.CELLS:
        raise InputError(
            f"scenarios x settings x replicates make {count:,} cells, past the limit of "
            f"{limits.CELLS:,}; shrink a grid or split the study"
        )


def _dropped_tasks(study: Study, scenario: Scenario, pairings: list[Pairing]) -> Iterator[str]:
    """Why a task that the study names is not scored in this scenario."""
    scored = {task.kind for pairing in pairings for task, _ in pairing.scored}
    for kind in study.tasks if "tasks" in study.model_fields_set else ():
        if kind not in scored:
            reason = "none of the methods does it"
            if kind != "predict" and not scenario.has_states:
                reason = "the file has no column of true states to score it against"
            shown = any(task.kind == kind for one in pairings for task in one.unscored)
            fate = "is drawn but not ranked in" if shown else "is left out of"
            yield f"The task {kind} {fate} {scenario.family}: {reason}."


def _mixed_labels(pairings: list[Pairing]) -> Iterator[str]:
    """Entries that share a label make a grid, which is seldom meant if only some get states."""
    given = defaultdict(set)
    for pairing in pairings:
        given[pairing.contender.label].add(pairing.contender.method.needs.states)
    for label in (label for label, kinds in given.items() if len(kinds) > 1):
        yield (
            f"The entries labelled {label} count as one grid, although only some learn from true "
            "states; give each a label to see them apart."
        )


def _pair(plan: Plan, scenario: Scenario, contender: Contender) -> Pairing:
    method = contender.method
    # Where an observation is the state plus noise, a prediction of either is one of both.
    both = scenario.model is not None and scenario.model.observes_state
    every: tuple[Target, ...] = ("state", "observation")
    scored = tuple(
        (task, target)
        for task in plan.study.all_tasks()
        if method.supports(task)
        for target in (every if both and task.kind == "predict" else method.targets(task))
        if target == "observation" or scenario.has_states
    )
    hidden = (
        () if scenario.has_states or not method.needs.model else (Task("filter"), Task("smooth"))
    )
    model = method.given_model(scenario.model, plan.catalog.models)
    if scenario.data and model is not None:
        check_model(model, scenario.data)
    unscored = tuple(filter(method.supports, hidden))
    return Pairing(scenario, contender, model, scored, plan.catalog, unscored)


def check_model(model: Model, data: DataScenario) -> None:
    """Refuse a model that does not fit the data's columns or times."""
    symbolic, settings = trace(model), data.settings
    if symbolic.observation_size != len(data.column):
        raise InputError(
            f"{symbolic.name} observes {symbolic.observation_size} values, but column names "
            f"{len(data.column)}"
        )
    given = len(settings.inputs + settings.known_inputs)
    if not symbolic.known_inputs and symbolic.input_size not in (0, given):
        raise InputError(
            f"{symbolic.name} takes {symbolic.input_size} inputs, but inputs and known_inputs "
            f"name {given}"
        )
    if symbolic.input_size and not symbolic.known_inputs:
        _check_blank_inputs(model, data)
    if data.states:
        state_columns(model, data.states)
    if data.uneven and not trace(model, timed=True).uses_dt:
        raise InputError(
            f"{symbolic.name} takes one fixed step for each row, but {data.uneven}; use step.dt in "
            f"the model, or {option('gaps', 'missing')} to fill gaps with blank rows, or "
            f"{option('gaps', 'ignore')} to count each row as one step"
        )


def _check_blank_inputs(model: Model, data: DataScenario) -> None:
    """An input is held over its blanks, but some recording may have no value of it at all."""
    names = data.settings.inputs + data.settings.known_inputs
    for run, recording in data.recordings.items():
        if blank := [name for name in names if np.isnan(recording.columns[name]).all()]:
            with within(f"recording {run!r} has no value of {blank[0]!r}"):
                problem_of(model, data.series(recording))


def _objection(pairing: Pairing, tasks: Collection[str]) -> str:
    method = pairing.contender.method
    if method.needs.states and not pairing.scenario.has_states:
        return "it learns from true states, and the file has no column of them"
    asked = any(task.kind in tasks for task in pairing.unscored)
    if not (pairing.scored or asked):
        reason = "it does none of the study's tasks that can be scored here"
        if pairing.scenario.has_states or "predict" in tasks:
            return reason
        return f"{reason}: filtering and smoothing need a column of true states, or a model"
    return method.objection(pairing.model)
