"""Expanding a study into cells: one scenario, one method with its settings, one replicate."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain

from signalbench import limits
from signalbench.core.tasks import Target, Task
from signalbench.core.validation import within
from signalbench.errors import InputError
from signalbench.methods.base import Method
from signalbench.methods.floor import Floor
from signalbench.models.base import Model
from signalbench.study import identity
from signalbench.study.catalog import Catalog
from signalbench.study.contenders import Contender, expand_contenders
from signalbench.study.file import Study
from signalbench.study.grid import grid_size
from signalbench.study.reseeding import extra_fits
from signalbench.study.scenarios import Replicate, Scenario, expand_replicates, expand_scenarios


@dataclass(frozen=True, eq=False)
class Pairing:
    """A contender in a scenario to which it applies."""

    scenario: Scenario
    contender: Contender
    model: Model | None  # as the method is handed it
    scored: tuple[tuple[Task, Target], ...]
    catalog: Catalog
    unscored: tuple[Task, ...] = ()  # in which a model estimates states that a file does not have

    def given_model(self, method: Method) -> Model | None:
        """As another method would be handed it, such as this one with tuned settings."""
        return method.given_model(self.scenario.model, self.catalog.models)

    @property
    def tasks(self) -> tuple[Task, ...]:
        return tuple(dict.fromkeys([*(task for task, _ in self.scored), *self.unscored]))

    @cached_property
    def key(self) -> str:
        model_code = self.model is not None and identity.model_code(type(self.model))
        tasks = [(task.kind, task.horizon) for task in self.tasks]
        return identity.digest(self.contender.key, model_code, tasks)


@dataclass(frozen=True, eq=False)
class Cell:
    """The unit of work and of reuse."""

    pairing: Pairing
    replicate: Replicate
    reseeding: int = 0  # from 1 for a further fit to the same series, with another seed

    @property
    def scenario(self) -> Scenario:
        return self.pairing.scenario

    @property
    def contender(self) -> Contender:
        return self.pairing.contender

    @cached_property
    def trials_key(self) -> str:
        """Shared by cells that differ only in their number of tuning trials."""
        replicate = self.replicate
        return identity.digest(
            self.pairing.key, replicate.key, replicate.study_seed, replicate.number, self.reseeding
        )

    @cached_property
    def key(self) -> str:
        search = self.contender.search
        return identity.digest(self.trials_key, search.trials) if search else self.trials_key

    @property
    def seed(self) -> int:
        return self.replicate.seed(self.contender.content) ^ self.reseeding << 32

    def __str__(self) -> str:
        contender = self.contender
        point = "".join(f" {key}={contender.settings.get(key)}" for key in contender.swept)
        return f"{self.scenario.name}, {contender.label}{point}, replicate {self.replicate.number}"


@dataclass(frozen=True)
class LeftOut:
    scenario: Scenario
    contender: Contender
    reason: str


@dataclass(frozen=True)
class Plan:
    study: Study
    catalog: Catalog
    scenarios: list[Scenario]
    contenders: list[Contender]
    replicates: list[Replicate]
    cells: list[Cell]  # by scenario, then replicate, then contender
    floors: dict[Replicate, Cell]  # of simulated scenarios
    left_out: list[LeftOut]
    notes: list[str] = field(default_factory=list)  # sentences on tasks and series left out
    reseeded: dict[Pairing, list[Cell]] = field(default_factory=dict)  # on the first replicate

    @property
    def every_cell(self) -> list[Cell]:
        return [*self.floors.values(), *self.cells, *chain(*self.reseeded.values())]


def make_plan(study: Study) -> Plan:
    """Validate everything that can be known before any job starts."""
    _check_size(study)
    catalog = Catalog(study.plugins)
    scenarios = expand_scenarios(study, catalog)
    names = {name for scenario in scenarios for name in (scenario.name, scenario.family)}
    contenders = expand_contenders(study, names, catalog)
    floor = Contender("floor", Floor())
    plan = Plan(
        study, catalog, scenarios, contenders, replicates=[], cells=[], floors={}, left_out=[]
    )
    misfits: dict[Contender, str] = {}
    fitting: set[Contender] = set()
    for scenario in scenarios:
        with within(f"scenario {scenario.name!r}"):
            replicates = expand_replicates(study, scenario)
        has_states = all(not r.read or r.read.test_states is not None for r in replicates)
        pairings = []
        for contender in _entered(contenders, scenario):
            try:
                pairing = _pair(plan, scenario, contender, has_states)
            except InputError as error:
                reason = misfits[contender] = str(error)
            else:
                fitting.add(contender)
                reason = _objection(pairing, has_states)
            if reason:
                plan.left_out.append(LeftOut(scenario, contender, reason))
            else:
                pairings.append(pairing)
        plan.notes.extend(
            n for n in _dropped_tasks(study, scenario, pairings, has_states) if n not in plan.notes
        )
        plan.replicates.extend(replicates)
        plan.cells.extend(Cell(pairing, one) for one in replicates for pairing in pairings)
        for pairing in pairings:
            if count := extra_fits(study, replicates, pairing.contender.method):
                plan.reseeded[pairing] = [Cell(pairing, replicates[0], n + 1) for n in range(count)]
        if scenario.model is not None:
            pairing = _pair(plan, scenario, floor, has_states)
            plan.floors.update({one: Cell(pairing, one) for one in replicates})
    # Settings that suit only some models leave the method out of the rest. None at all is a slip.
    for contender, reason in misfits.items():
        if contender not in fitting:
            raise InputError(f"method {contender.label!r}: {reason}")
    if not plan.cells:
        first = plan.left_out[0]
        raise InputError(f"no method applies; {first.contender.label!r}: {first.reason}")
    return plan


def _check_size(study: Study) -> None:
    count = study.replicates
    for kind, entries in (("scenario", study.scenarios), ("method", study.methods)):
        total = 0
        for number, entry in enumerate(entries, 1):
            with within(f"{kind} {number}"):
                total += grid_size(entry)
        count *= total
    if count > limits.CELLS:
        raise InputError(
            f"scenarios x settings x replicates make {count:,} cells, past the limit of "
            f"{limits.CELLS:,}; shrink a grid or split the study"
        )


def _dropped_tasks(
    study: Study, scenario: Scenario, pairings: list[Pairing], has_states: bool
) -> Iterator[str]:
    """Why a task that the study names is not scored in this scenario."""
    scored = {task.kind for pairing in pairings for task, _ in pairing.scored}
    for kind in study.tasks if "tasks" in study.model_fields_set else ():
        if kind not in scored:
            reason = "none of the methods does it"
            if kind != "predict" and not has_states:
                reason = "the file has no column of true states to score it against"
            yield f"The task {kind} is left out of {scenario.family}: {reason}."


def _entered(contenders: list[Contender], scenario: Scenario) -> Iterator[Contender]:
    for contender in contenders:
        if not contender.only or {scenario.name, scenario.family} & set(contender.only):
            yield contender


def _pair(plan: Plan, scenario: Scenario, contender: Contender, has_states: bool) -> Pairing:
    method = contender.method
    # Where an observation is the state plus noise, a prediction of either is one of both.
    both = scenario.model is not None and scenario.model.observes_state
    every: tuple[Target, ...] = ("state", "observation")
    scored = tuple(
        (task, target)
        for task in plan.study.all_tasks()
        if method.supports(task)
        for target in (every if both and task.kind == "predict" else method.targets(task))
        if target == "observation" or has_states
    )
    hidden = () if has_states or not method.needs.model else (Task("filter"), Task("smooth"))
    return Pairing(
        scenario,
        contender,
        method.given_model(scenario.model, plan.catalog.models),
        scored,
        plan.catalog,
        tuple(filter(method.supports, hidden)),
    )


def _objection(pairing: Pairing, has_states: bool) -> str:
    method = pairing.contender.method
    if method.needs.states and not has_states:
        return "it learns from true states, and the file has no column of them"
    if not pairing.scored:
        return "it does none of the study's tasks that can be scored here"
    return method.objection(pairing.model)
