"""A study's scenarios, and the series of each replicate."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from signalbench import catalog, limits
from signalbench.errors import InputError
from signalbench.methods.base import Series
from signalbench.models.base import Model
from signalbench.models.simulation import simulate
from signalbench.study import identity
from signalbench.study.data import DataScenario
from signalbench.study.file import Section, StepCount, Steps, Study
from signalbench.study.grid import combinations
from signalbench.study.split import Split
from signalbench.study.validation import build, within


class _Heading(Section):
    name: str | None = None
    train_steps: StepCount | None = None
    test_steps: StepCount | None = None


@dataclass(frozen=True, eq=False)
class Scenario:
    """A model with parameter values, or a data file."""

    name: str
    family: str  # shared by the scenarios of one grid
    swept: dict[str, Any]  # this scenario's point in that grid
    steps: Steps  # of simulated series
    model: Model | None = None
    data: DataScenario | None = None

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
        series = [(part.observations, part.inputs) for part in (split.training, split.test)]
        return cls(scenario, number, identity.digest(series, split.training_states), seed, split)

    @property
    def steps(self) -> tuple[int, int]:
        if self.read:
            return len(self.read.training), len(self.read.test)
        return self.scenario.steps.train, self.scenario.steps.test

    def seed(self, *purpose: Any) -> int:
        return identity.seed(self.study_seed, self.scenario.content, self.number, *purpose)

    def simulate(self) -> Split:
        assert self.scenario.model is not None
        training, test = (
            simulate(self.scenario.model, steps, seed=self.seed(purpose))
            for purpose, steps in zip(("train", "test"), self.steps, strict=True)
        )
        return Split(
            training=Series(training.observations, training.inputs),
            test=Series(test.observations, test.inputs),
            training_states=training.states,
            test_states=test.states,
            first_scored=0,
        )


def expand_scenarios(study: Study) -> list[Scenario]:
    scenarios: dict[str, Scenario] = {}
    for number, entry in enumerate(study.scenarios, 1):
        with within(f"scenario {number}"):
            for values, point in combinations(entry):
                scenario = _scenario(study, values, point)
                if scenarios.setdefault(scenario.name, scenario) is not scenario:
                    raise InputError(f"the name {scenario.name!r} is taken; give it another name")
    return list(scenarios.values())


def expand_replicates(study: Study, scenario: Scenario) -> list[Replicate]:
    if scenario.data:
        splits = scenario.data.splits(study.replicates, max(study.horizons))
        return [
            Replicate.from_file(scenario, number, split, study.seed)
            for number, split in enumerate(splits, 1)
        ]
    cls: type = type(scenario.model)
    code = identity.model_code(cls), identity.package_code("study/scenarios.py")
    shared = identity.digest(study.seed, scenario.content, scenario.steps.model_dump(), code)
    return [
        Replicate(scenario, number, identity.digest(shared, number), study.seed)
        for number in range(1, study.replicates + 1)
    ]


def _scenario(study: Study, values: dict[str, Any], point: dict[str, Any]) -> Scenario:
    if ("model" in values) == ("data" in values):
        raise InputError("it needs either the key 'model' or the key 'data'")
    own = ("name",) if "data" in values else tuple(_Heading.model_fields)
    heading = build(_Heading, {key: values.pop(key) for key in own if key in values})
    steps = Steps(
        train=heading.train_steps or study.steps.train, test=heading.test_steps or study.steps.test
    )
    model = data = None
    if "data" in values:
        data = build(DataScenario, values, also=(*own, "grid"))
        family = heading.name or Path(values["data"]).stem
    else:
        model_name = values.pop("model")
        model = build(catalog.model_class(model_name), values, also=(*own, "model", "grid"))
        _check_model(model, steps)
        fixed = {key: value for key, value in values.items() if key not in point}
        family = heading.name or _named(model_name, fixed)
    return Scenario(_named(family, point), family, point, steps, model, data)


def _check_model(model: Model, steps: Steps) -> None:
    """Take a step, so that a model that cannot be traced is refused before any job starts."""
    sample = simulate(model, 1, seed=0)
    width = sample.states.size + sample.observations.size
    if width * max(steps.train, steps.test) > limits.SERIES_VALUES:
        raise InputError(
            f"steps x (states + observations) is past the limit of {limits.SERIES_VALUES:,}"
        )


def _named(stem: str, values: dict[str, Any]) -> str:
    return " ".join([stem, *(f"{key}={value}" for key, value in sorted(values.items()))])
