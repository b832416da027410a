"""What `learns_from: simulator` means for a method: its model, its priors and its simulator."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from signalbench.core.arrays import Array
from signalbench.core.series import Series
from signalbench.errors import InputError
from signalbench.methods.bases.assumed import assumed_model
from signalbench.methods.bases.method import Training
from signalbench.models.base import Model
from signalbench.models.problem import problem_of
from signalbench.models.space import ParameterSpace, read_priors
from signalbench.networks.sources import Simulator

TUNING_ROWS = 40_000


def readable(priors: dict[str, Any]) -> dict[str, Any]:
    for name, given in priors.items():
        read_priors(name, given)
    return priors


def given_model(
    assume: Mapping[str, Any],
    priors: Mapping[str, Any],
    truth: Model | None,
    models: Mapping[str, type[Model]],
) -> Model | None:
    """With the true values of the parameters that have priors withheld."""
    if both := sorted(set(assume) & set(priors)):
        raise InputError(f"{both[0]} is both assumed and given a prior; choose one")
    model = assumed_model(assume, truth, models)
    return ParameterSpace.with_priors(model, priors).model if model and priors else model


def simulator(training: Training, priors: Mapping[str, Any]) -> Simulator:
    if (model := training.context.model) is None:
        raise InputError("learns_from: simulator needs a model; pass it as Context(seed, model)")
    problems = [problem_of(model, one) for one in training.series.sequences()]
    space = ParameterSpace.with_priors(model, priors) if priors else None
    return Simulator.of(problems, space, training.test_steps)


def for_tuning(training: Training, priors: Mapping[str, Any]) -> tuple[Series, Array]:
    """From a random stream that training does not use."""
    source, random = simulator(training, priors), np.random.default_rng([training.context.seed, 1])
    return source.draw(max(TUNING_ROWS // source.steps, 4), random).end_to_end()


def as_simulated(model: Model, series: Series) -> Series:
    """One sequence with just the inputs and times that the model's own sequences have."""
    problem = problem_of(model, series)
    return replace(series, inputs=problem.inputs, times=problem.dt.cumsum())
