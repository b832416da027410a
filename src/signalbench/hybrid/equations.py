"""Sparse equations as an ordinary model, and as text."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import sympy

from signalbench.hybrid.repairs import joined
from signalbench.hybrid.terms import Sums, formulas, written
from signalbench.models.base import Matrix, Model, Vector
from signalbench.models.distributions import Categorical, Distribution, Normal, Poisson, Uniform
from signalbench.models.step import Step, choose
from signalbench.models.stored import from_data, to_data


@dataclass(frozen=True)
class Equations:
    """The form of an identified model. Its numbers are the model's parameters."""

    state_names: tuple[str, ...]
    input_count: int
    periods: tuple[float, ...]
    regimes: tuple[int, ...]  # the states that are a Markov chain on 0, 1, ...
    rates: Sums
    substeps: int  # Runge-Kutta steps in a row; none for a map, x' = x + dt rates(x)
    sensors: Sums
    sensor_periods: tuple[float, ...]
    counts: tuple[int, ...]  # the readings that are Poisson; their sums are logarithms

    @property
    def has_thresholds(self) -> bool:
        return any(f.kind == "above" for terms in self.rates for term in terms for f in term)

    def model(self, values: dict[str, Any]) -> Model:
        given = {name: np.asarray(value, float) for name, value in values.items() if np.size(value)}
        kind = _identified_class(self, tuple((name, value.ndim) for name, value in given.items()))
        return kind(**{name: value.tolist() for name, value in given.items()})

    def initial(self, model: Any) -> Distribution:
        if hasattr(model, "initial_range"):
            return Uniform(*model.initial_range)
        others = {i: Categorical(getattr(model, f"initial_regime_{i}")) for i in self.regimes}
        mean = self._spread_out(getattr(model, "initial_mean", ()), others)
        return _noise(model, "initial", mean, others, self.periods)

    def transition(self, model: Any, x: Any, step: Step) -> Distribution:
        def rates(x: Any) -> np.ndarray:
            variables = [*np.atleast_1d(x), *step.inputs, *(step.inputs / (step.dt + 1e-100))]
            return formulas(self.rates, getattr(model, "transition_weights", ()), variables)

        x = np.atleast_1d(x)
        mean = step.integrate(rates, x, substeps=self.substeps) if self.substeps else None
        mean = np.atleast_1d(x + step.dt * rates(x) if mean is None else mean)
        others = {i: Categorical(choose(x[i], getattr(model, f"regime_{i}"))) for i in self.regimes}
        return _noise(model, "process", mean, others, self.periods, step.dt)

    def observation(self, model: Any, x: Any, step: Step) -> Distribution:
        variables = [*np.atleast_1d(x), *step.inputs]
        mean = formulas(self.sensors, getattr(model, "observation_weights", ()), variables)
        others = {i: Poisson(sympy.exp(mean[i])) for i in self.counts}
        return _noise(model, "noise", mean, others, self.sensor_periods)

    def lines(self, model: Any, inputs: Sequence[str], readings: Sequence[str]) -> list[str]:
        """One for each state, and then for each reading, without their noise."""
        names, lines = [*self.state_names, *inputs, *(f"({name}/dt)" for name in inputs)], []
        weights = iter(getattr(model, "transition_weights", ()))
        for i, (name, terms) in enumerate(zip(self.state_names, self.rates, strict=True)):
            text = written(terms, [next(weights) for _ in terms], names)
            if i in self.regimes:
                table = np.round(getattr(model, f"regime_{i}"), 4).tolist()
                lines.append(f"{name}' ~ Categorical({table}[{name}])")
            elif self.substeps:
                lines.append(f"d{name}/dt = {text}")
            else:
                lines.append(f"{name}' = {name} + dt*({text})")
        weights = iter(getattr(model, "observation_weights", ()))
        for i, (name, terms) in enumerate(zip(readings, self.sensors, strict=True)):
            text = written(terms, [next(weights) for _ in terms], names)
            lines.append(
                f"{name} ~ Poisson(exp({text}))" if i in self.counts else f"{name} = {text}"
            )
        return lines

    def _spread_out(self, values: Sequence[Any], others: dict[int, Any]) -> list[Any]:
        each = iter(values)
        return [0 if i in others else next(each) for i in range(len(self.state_names))]


def _noise(
    model: Any, role: str, mean: Any, others: dict[int, Any], periods: Sequence[float], dt: Any = 1
) -> Distribution:
    """Gaussian about the mean, but for the `others`, which only independent noise can have."""
    if (covariance := getattr(model, f"{role}_covariance", None)) is not None:
        return joined([Normal(mean, covariance=covariance * dt)], periods)
    variances = getattr(model, f"{role}_variance", np.zeros(0)) * dt
    if not others:
        return joined([Normal(mean, variances)], periods)
    each = iter(variances)
    return joined([others.get(i) or Normal(m, next(each)) for i, m in enumerate(mean)], periods)


@lru_cache(maxsize=256)
def _identified_class(form: Equations, fields: tuple[tuple[str, int], ...]) -> type[Model]:
    members = {
        "__annotations__": {name: Vector if axes == 1 else Matrix for name, axes in fields},
        "__module__": __name__,
        "equations": form,
        "state_names": form.state_names,
        "input_count": form.input_count,
        "__reduce__": lambda model: (from_data, (to_data(model),)),
        "initial": lambda model: form.initial(model),
        "transition": lambda model, x, step: form.transition(model, x, step),
        "observation": lambda model, x, step: form.observation(model, x, step),
    }
    return type("Identified", (Model,), members)
