"""A study's scenarios, and the series of each replicate."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from signalbench import limits
from signalbench.backends.simulation import simulate
from signalbench.core.arrays import Array
from signalbench.core.series import Series
from signalbench.core.validation import build, within
from signalbench.data.dataset import DataScenario, Dataset, load_dataset
from signalbench.data.settings import DataSettings
from signalbench.data.split import Split
from signalbench.errors import InputError
from signalbench.models.base import Model
from signalbench.models.tracing import trace
from signalbench.study import identity
from signalbench.study.catalog import Catalog
from signalbench.study.file import Section, StepCount, Steps, Study
from signalbench.study.grid import combinations


class _Heading(Section):
    name: str | None = None
    train_steps: StepCount | None = None
    test_steps: StepCount | None = None
    train_sequences: StepCount = 1
    test_sequences: StepCount = 1
    scored_states: tuple[Annotated[int, Field(ge=0)], ...] = ()


@dataclass(frozen=True, eq=False)
class Scenario:
    """A model with parameter values, or a data file."""

    entry: int  # the position of its entry in the study, from 0
    name: str
    family: str  # shared by the scenarios of one grid
    swept: dict[str, Any]  # this scenario's point in that grid
    steps: Steps  # of each simulated sequence
    model: Model | None = None
    data: DataScenario | None = None
    id: str | None = None  # of one of the many series in a file, which share a family
    sequences: tuple[int, int] = (1, 1)  # independent trajectories to train on, and to test on
    scored_states: tuple[int, ...] = ()  # the components that count; all, if it is empty

    @property
    def has_states(self) -> bool:
        """Whether its true states are known."""
        return self.data is None or bool(self.data.states)

    @cached_property
    def width(self) -> int:
        assert self.model is not None
        symbolic = trace(self.model)
        return max(len(symbolic.state), symbolic.observation.size)

    @cached_property
    def content(self) -> dict[str, Any] | None:
        """What seeds derive from. A file's rows stay out, or later ones would sway earlier fits."""
        return identity.describe(self.model) if self.model is not None else None


@dataclass(frozen=True, eq=False)
class Replicate:
    """One training and test series of a scenario."""

    scenario: Scenario
    number: int  # from 1
    key: str  # changes whenever the series would
    study_seed: int
    read: Split | None = None  # from a file; simulated series are kept in the store

    @classmethod
    def from_file(cls, scenario: Scenario, number: int, split: Split, seed: int) -> Replicate:
        assert scenario.data
        series: list[Any] = [vars(split.training), vars(split.test), split.measured_inputs]
        if scenario.data.states:
            code = identity.package_code("execution/validation.py")
            series += [split.training_states, scenario.data.states, len(scenario.data.folds), code]
        return cls(scenario, number, identity.digest(series), seed, split)

    @property
    def steps(self) -> tuple[int, int]:
        if self.read:
            return len(self.read.training), len(self.read.test)
        steps, (training, test) = self.scenario.steps, self.scenario.sequences
        return training * steps.train, test * steps.test

    @property
    def width(self) -> int:
        """The most components of a state or an observation."""
        return self.read.test.observations.shape[1] if self.read else self.scenario.width

    def seed(self, *purpose: Any) -> int:
        return identity.seed(self.study_seed, self.scenario.content, self.number, *purpose)

    def simulate(self) -> Split:
        steps, counts = self.scenario.steps, self.scenario.sequences
        training, training_states = self._sequences("train", steps.train, counts[0])
        test, test_states = self._sequences("test", steps.test, counts[1])
        return Split(training, test, training_states, test_states, first_scored=0)

    def _sequences(self, purpose: str, steps: int, count: int) -> tuple[Series, Array]:
        """The first is the series of a scenario that has only one."""
        assert self.scenario.model is not None
        seeds = [self.seed(purpose), *(self.seed(purpose, number) for number in range(1, count))]
        runs = [simulate(self.scenario.model, steps, seed=seed) for seed in seeds]
        series = Series.of([Series(run.observations, run.inputs) for run in runs])
        return series, np.concatenate([run.states for run in runs])


def expand_scenarios(
    study: Study, catalog: Catalog, entries: Collection[int] | None, datasets: Mapping[int, Dataset]
) -> tuple[dict[Scenario, list[Replicate]], list[str]]:
    """Each scenario with its replicates, and a note on each series that had to be left out."""
    expanded: dict[Scenario, list[Replicate]] = {}
    names, notes = set(), list[str]()
    for number, entry in enumerate(study.scenarios):
        if entries is not None and number not in entries:
            continue
        with within(f"scenario {number + 1}"):
            for values, point in combinations(entry):
                if ("model" in values) == ("data" in values):
                    raise InputError("it needs either the key 'model' or the key 'data'")
                if "model" in values:
                    scenarios = [_simulated(study, number, values, point, catalog)]
                else:
                    scenarios = _recorded(study, number, values, point, datasets.get(number), notes)
                for scenario in scenarios:
                    if scenario.name in names:
                        raise InputError(
                            f"the name {scenario.name!r} is taken; give it another name"
                        )
                    names.add(scenario.name)
                    expanded[scenario] = _replicates(study, scenario)
    return expanded, notes


def _replicates(study: Study, scenario: Scenario) -> list[Replicate]:
    if scenario.data:
        splits = scenario.data.splits(study.replicates, max(study.horizons))
        return [
            Replicate.from_file(scenario, number, split, study.seed)
            for number, split in enumerate(splits, 1)
        ]
    cls: type = type(scenario.model)
    simulator = identity.package_code("study/scenarios.py", followed=("backends/simulation.py",))
    sizes = scenario.steps.model_dump(), scenario.sequences
    shared = identity.digest(
        study.seed, scenario.content, sizes, identity.model_code(cls), simulator
    )
    return [
        Replicate(scenario, number, identity.digest(shared, number), study.seed)
        for number in range(1, study.replicates + 1)
    ]


def _simulated(
    study: Study, entry: int, values: dict[str, Any], point: dict[str, Any], catalog: Catalog
) -> Scenario:
    own = tuple(_Heading.model_fields)
    heading = build(_Heading, {key: values.pop(key) for key in own if key in values})
    steps = Steps(
        train=heading.train_steps or study.steps.train, test=heading.test_steps or study.steps.test
    )
    model_name = values.pop("model")
    model = build(catalog.model(model_name), values, also=(*own, "model", "grid"))
    _check_model(model, steps, heading)
    fixed = {key: value for key, value in values.items() if key not in point}
    family = heading.name or _named(model_name, fixed)
    return Scenario(
        entry,
        _named(family, point),
        family,
        point,
        steps,
        model,
        sequences=(heading.train_sequences, heading.test_sequences),
        scored_states=tuple(sorted(set(heading.scored_states))),
    )


def _recorded(
    study: Study,
    entry: int,
    values: dict[str, Any],
    point: dict[str, Any],
    dataset: Dataset | None,
    notes: list[str],
) -> list[Scenario]:
    """One for each series in the file, which is read unless its `dataset` is at hand."""
    heading = build(_Heading, {"name": values.pop("name", None)})
    settings = build(DataSettings, values, also=("name", "grid"))
    dataset = dataset or load_dataset(settings, horizon=max(study.horizons))
    family = heading.name or settings.stem
    name = _named(family, point)
    if settings.id is None:
        return [Scenario(entry, name, family, point, study.steps, data=dataset.scenarios[0])]
    notes += (
        f"Series {one!r} of {name} is left out of the ranking: {why}."
        for one, why in dataset.skipped.items()
    )
    return [
        Scenario(entry, f"{name} {one.id}", name, {}, study.steps, data=one, id=one.id)
        for one in dataset.scenarios
    ]


def _check_model(model: Model, steps: Steps, heading: _Heading) -> None:
    """Take a step, so that a model that cannot be traced is refused before any job starts."""
    sample = simulate(model, 1, seed=0)
    width = sample.states.size + sample.observations.size
    rows = max(steps.train * heading.train_sequences, steps.test * heading.test_sequences)
    if width * rows > limits.SERIES_VALUES:
        raise InputError(
            "steps x sequences x (states + observations) is past the limit of "
            f"{limits.SERIES_VALUES:,}"
        )
    if max(heading.scored_states, default=0) >= sample.states.size:
        raise InputError(
            f"scored_states counts from 0, and the last state is {sample.states.size - 1}"
        )


def _named(stem: str, values: dict[str, Any]) -> str:
    return " ".join([stem, *(f"{key}={value}" for key, value in sorted(values.items()))])
