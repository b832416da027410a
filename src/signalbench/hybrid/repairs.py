"""A given model with repairs, as an ordinary model.

Its class derives from the given one, and has a further parameter for each repair. At its neutral
value a repair changes nothing, so one compiled model serves every set of them. Whatever cannot be
a parameter, such as the terms of a formula, is the `Form`.

    x_t = f(x_{t-1}) + terms + N(0, process_scale Q + process_noise)
    y_t = sensor_gain R(sensor_rotation) h(x_t) + sensor_offset + terms + N(0, sensor_scale S)

A sensor that levels off reads L tanh(m / L) in place of the mean m, where L is its `sensor_limit`.
A sensor error that lasts is a further state for each reading, after the given model's own.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import lru_cache
from itertools import combinations
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
import sympy
from pydantic import Field

from signalbench.hybrid import literals
from signalbench.hybrid.flexible import Correction
from signalbench.hybrid.terms import Sums, formulas
from signalbench.models.base import Model
from signalbench.models.distributions import (
    Distribution,
    Independent,
    Mixture,
    NegativeBinomial,
    Normal,
    Poisson,
    StudentT,
)
from signalbench.models.distributions.angles import Wrapped
from signalbench.models.distributions.combined import as_distribution
from signalbench.models.nodes import Named, named
from signalbench.models.step import Step, state_like
from signalbench.models.stored import from_data, to_data

Part = Literal["transition", "observation"]
PARTS: tuple[Part, Part] = ("transition", "observation")
Values = Mapping[str, Any]  # of the repairs, each a vector

FEWEST_DEGREES = 2.1  # a Kalman filter needs a finite variance
MOST_DEGREES = 1e8  # or dispersion; far beyond, a density is mostly rounding, which a climb seeks

_POSITIVE, _VARIANCE = Field(gt=0), Field(ge=0)
BOUNDS = {
    "start_noise": _VARIANCE,
    "transition_numbers": Field(),
    "transition_weights": Field(),
    "transition_share": Field(),
    "process_scale": _POSITIVE,
    "process_noise": _VARIANCE,
    "jump_chance": Field(gt=0, lt=0.5),
    "jump_scale": Field(gt=1),
    "observation_numbers": Field(),
    "observation_weights": Field(),
    "observation_share": Field(),
    "sensor_limit": _POSITIVE,
    "sensor_gain": Field(),
    "sensor_rotation": Field(),
    "sensor_offset": Field(),
    "sensor_scale": _POSITIVE,
    "sensor_correlation": Field(gt=-1, lt=1),
    "sensor_degrees": Field(gt=FEWEST_DEGREES, lt=MOST_DEGREES),
    "sensor_dispersion": Field(gt=0, lt=MOST_DEGREES),
    "sensor_memory": _POSITIVE,
    "lasting_share": Field(gt=0, lt=1),
    "truth_noise": _VARIANCE,
}
_KINDS = {Normal: "normal", StudentT: "student", Poisson: "poisson", NegativeBinomial: "count"}


class Start(NamedTuple):
    """The distribution of x_1, in place of what follows from the model's x_0."""

    mean: tuple[float, ...]
    covariance: tuple[tuple[float, ...], ...]


@dataclass(frozen=True)
class Form:
    """What is compiled into a repaired model. Pairs are for the transition and the observation."""

    numbers: tuple[tuple[float, ...], ...] = ((), ())  # in the formulas, which become parameters
    sums: tuple[Sums, ...] = ((), ())  # of terms that are added to the means
    corrections: tuple[Correction | None, ...] = (None, None)
    start: Start | None = None
    inputs: int = 0  # from outside, for a model that takes none
    timed: bool = False  # whether the repairs are in units of `step.dt`, and not of rows
    truth: tuple[int, ...] = ()  # states that are observed too, after the readings

    def changed(self, name: str, part: Part, value: Any) -> Form:
        """With one of a pair replaced."""
        pair = list(getattr(self, name))
        pair[PARTS.index(part)] = value
        changes: dict[str, Any] = {name: tuple(pair)}
        return replace(self, **changes)


def repaired(given: Model, form: Form, values: Values) -> Model:
    """With a parameter for each repair in `values`, named as by `field_of`."""
    if not values and form == Form(timed=form.timed):
        return given
    kind = _repaired_class(type(given), form, tuple(sorted(values)))
    own = {field_of(type(given), name): np.ravel(value).tolist() for name, value in values.items()}
    return kind(**given.settings(), **own)


def field_of(kind: type[Model], repair: str) -> str:
    """Its own name, unless the given model has taken that."""
    taken = {field.name for field in fields(kind)} | set(dir(kind))
    while repair in taken:
        repair = f"further_{repair}"
    return repair


def blocks(distribution: Distribution) -> list[Distribution]:
    """Its independent parts, unwrapped. Gaussian ones are joined, if all are."""

    def parts(one: Distribution) -> Iterator[Distribution]:
        if isinstance(one, Independent | Wrapped):
            for inner in one.parts if isinstance(one, Independent) else [one.unwrapped]:
                yield from parts(inner)
        else:
            yield one

    found = list(parts(distribution))
    joint = Independent(found) if len(found) > 1 else None
    return [joint.gaussian] if joint and joint.is_normal and joint.gaussian else found


def kinds(distribution: Distribution) -> np.ndarray:
    """For each component: "normal", "student", "poisson", "count", or "" if no repair applies."""
    return np.array([_kind(block) for block in blocks(distribution) for _ in range(block.size)])


def pairs(size: int) -> list[tuple[int, int]]:
    """The components that can be turned into each other, or correlated, in the repairs' order."""
    return list(combinations(range(size), 2))


def _kind(block: Distribution) -> str:
    return "normal" if block.is_normal else _KINDS.get(type(block), "")


@lru_cache(maxsize=256)
def _repaired_class(base: type[Model], form: Form, repairs: tuple[str, ...]) -> type[Model]:
    names = {repair: field_of(base, repair) for repair in repairs}

    def of(model: Model) -> _Repairs:
        return _Repairs(base, model, form, {k: getattr(model, name) for k, name in names.items()})

    members: dict[str, Any] = {
        "__annotations__": {names[k]: tuple[Annotated[float, BOUNDS[k]], ...] for k in repairs},
        "__module__": __name__,
        **dict.fromkeys(names.values(), ()),
        "__reduce__": lambda model: (from_data, (to_data(model),)),
        "initial": lambda model: of(model).initial(),
        "transition": lambda model, x, step: of(model).transition(x, step),
        "observation": lambda model, x, step: of(model).observation(x, step),
    }
    if form.inputs:
        members |= {"input_count": form.inputs, "known_inputs": Model.known_inputs}
    if "sensor_memory" in repairs:
        members["state_names"] = property(lambda model: of(model).state_names())
    return type(f"Mended{base.__name__.removeprefix('Mended')}", (base,), members)


@dataclass(frozen=True)
class _Repairs:
    """The three distributions of a repaired model, from those of its `base` class."""

    base: type[Model]
    model: Model
    form: Form
    values: Values

    def state_names(self) -> tuple[str, ...]:
        own = super(type(self.model), self.model).state_names  # type: ignore[misc]
        return own and (*own, *(f"sensor_error_{len(own) + i}" for i in range(self._lasting)))

    def initial(self) -> Distribution:
        given = as_distribution(self.base.initial(self.model))
        if "start_noise" in self.values:
            given = _with_noise(given, added=self.values["start_noise"])
        return self._beside(given, [0] * self._lasting, 1)

    def transition(self, x: Any, step: Step) -> Distribution:
        x, errors = self._split(x)
        dt, values = step.dt if self.form.timed else 1, self.values
        given = _with_noise(
            self._with_means("transition", x, step, dt),
            scale=values.get("process_scale"),
            added=values["process_noise"] * dt if "process_noise" in values else None,
        )
        if start := self.form.start:
            given = _started(given, start, step)
        if "jump_chance" in values:
            given = _with_jumps(given, *values["jump_chance"], *values["jump_scale"])
        if not self._lasting:
            return given
        kept = [Named(sympy.exp(-dt / memory)) for memory in values["sensor_memory"]]
        return self._beside(given, kept * errors, [1 - share**2 for share in kept])

    def observation(self, x: Any, step: Step) -> Distribution:
        x, errors = self._split(x)
        given, values = self._with_means("observation", x, step, 1), self.values
        scale = values.get("sensor_scale", 1)
        if self._lasting:
            share = values["lasting_share"]
            spread = [Named(one) for one in _roots(share * scale * np.array(given.variance))]
            given, scale = _moved(given, lambda mean: mean + spread * errors), scale * (1 - share)
        sensor = _with_noise(
            given,
            scale,
            correlation=values.get("sensor_correlation"),
            degrees=values.get("sensor_degrees"),
            dispersion=values.get("sensor_dispersion"),
        )
        if not (known := list(self.form.truth)):
            return sensor
        periods = np.take(self._given("transition", x, step)[0].periods, known).tolist()
        truth = Normal(x[known], values["truth_noise"])
        return joined([*blocks(sensor), truth], [*sensor.periods, *periods])

    @property
    def _lasting(self) -> int:
        return len(self.values.get("sensor_memory", ()))

    def _split(self, x: Any) -> list[np.ndarray]:
        """The given model's states, and the lasting errors."""
        x = np.atleast_1d(np.array(x, object))
        return np.split(x, [len(x) - self._lasting])

    def _given(self, part: Part, x: Any, step: Step) -> tuple[Distribution, list[Any]]:
        """The given model's distribution, and the variables that terms and corrections read."""
        variables = [*x, *step.inputs]
        if self.form.inputs:
            step = replace(step, inputs=np.array(self.base.known_inputs(self.model, step), object))
            variables[len(x) : len(x)] = step.inputs
        given = as_distribution(getattr(self.base, part)(self.model, state_like(x), step))
        return given.observed() if part == "observation" else given, variables

    def _with_means(self, part: Part, x: Any, step: Step, dt: Any) -> Distribution:
        given, variables = self._given(part, x, step)
        values, place = self.values, PARTS.index(part)

        def move(mean: np.ndarray) -> np.ndarray:
            if numbers := self.form.numbers[place]:
                changes = dict(zip(numbers, values[f"{part}_numbers"], strict=True))
                mean = np.array(literals.replaced(mean, changes), object)
            if part == "observation":
                mean = _turned(mean, values.get("sensor_rotation", ()))
                mean = mean * values.get("sensor_gain", 1) + values.get("sensor_offset", 0)
                for i, limit in enumerate(values.get("sensor_limit", ())):
                    mean[i] = limit * sympy.tanh(mean[i] / limit)
            if any(sums := self.form.sums[place]):
                mean = mean + dt * formulas(sums, values[f"{part}_weights"], variables)
            return mean

        given = _moved(given, move)
        if correction := self.form.corrections[place]:
            (share,) = values.get(f"{part}_share", [1])
            return joined([correction.applied(given, variables, step, share)], given.periods)
        return given

    def _beside(self, given: Distribution, mean: Any, variance: Any) -> Distribution:
        if not self._lasting:
            return given
        periods = [*given.periods, *[0.0] * self._lasting]
        return joined([*blocks(given), Normal(mean, variance)], periods)


def joined(parts: Sequence[Distribution], periods: Sequence[float]) -> Distribution:
    whole = as_distribution(blocks(as_distribution(parts)))
    return Wrapped(whole, periods) if any(periods) else whole


def _each_block(
    given: Distribution, change: Callable[[Any, slice], Distribution | None]
) -> Distribution:
    """With each block replaced, unless `change` gives None for it and its components."""
    parts = blocks(given)
    ends = np.cumsum([part.size for part in parts]).tolist()
    each = zip(parts, ends, strict=True)
    parts = [change(part, slice(end - part.size, end)) or part for part, end in each]
    return joined(parts, given.periods)


def _moved(given: Distribution, move: Callable[[np.ndarray], np.ndarray]) -> Distribution:
    """With other means, in each family whose mean can move alone."""
    before = [m for part in blocks(given) for m in (part.mean if _kind(part) else [0] * part.size)]
    means = move(np.array([sympy.sympify(one) for one in before], object))

    def moved(part: Any, own: slice) -> Distribution | None:
        if not _kind(part) or list(means[own]) == before[own]:
            return None
        if _kind(part) == "normal":
            return Normal(means[own], covariance=np.array(part.covariance))
        return type(part)(means[own], *list(part.arguments.values())[1:])

    return _each_block(given, moved)


def _turned(mean: np.ndarray, degrees: Sequence[Any]) -> np.ndarray:
    for (i, j), angle in zip(pairs(len(mean)), degrees, strict=False):
        cos, sin = (Named(f(angle * (np.pi / 180))) for f in (sympy.cos, sympy.sin))
        a, b = named(mean[i]), named(mean[j])
        mean[i], mean[j] = cos * a - sin * b, sin * a + cos * b
    return mean


def _with_noise(
    given: Distribution,
    scale: Any = None,
    added: Any = None,
    correlation: Any = None,
    degrees: Any = None,
    dispersion: Any = None,
) -> Distribution:
    """With the variances scaled and added to, and then correlated, or in a family with tails."""
    roots = _roots(np.broadcast_to(1 if scale is None else scale, given.size))
    additions = np.broadcast_to(0 if added is None else added, given.size)

    def noisier(part: Any, own: slice) -> Distribution | None:
        match _kind(part):
            case "normal":
                covariance = np.array(part.covariance)
                for i, j in zip(*np.nonzero(covariance != 0), strict=True):
                    covariance[i, j] *= roots[own][i] * roots[own][j]
                covariance[np.diag_indices(part.size)] += additions[own]
                if degrees is not None:
                    return StudentT(part.mean, _roots(covariance.diagonal()), degrees[0])
                if correlation is not None:
                    spreads = _roots(covariance.diagonal())
                    for (i, j), one in zip(pairs(part.size), correlation, strict=True):
                        covariance[[i, j], [j, i]] += one * spreads[i] * spreads[j]
                return Normal(part.mean, covariance=covariance)
            case "student":
                location, spread, own_degrees = part.arguments.values()
                return StudentT(location, roots[own] * spread, own_degrees)
            case "poisson" if dispersion is not None:
                return NegativeBinomial(part.mean, dispersion[0])
        return None

    return _each_block(given, noisier)


def _with_jumps(given: Distribution, chance: Any, scale: Any) -> Distribution:
    """With that chance in each row, the Gaussian noise's covariance is `scale` times as large."""

    def mixed(part: Any, _: slice) -> Distribution | None:
        if _kind(part) != "normal":
            return None
        jump = Normal(part.mean, covariance=scale * np.array(part.covariance))
        return Mixture([1 - chance, chance], [part, jump])

    return _each_block(given, mixed)


def _roots(values: Any) -> np.ndarray:
    return np.array([sympy.sqrt(one) for one in values], object)


def _started(given: Distribution, start: Start, step: Step) -> Distribution:
    def either(first: float, later: Any) -> Any:
        chosen = sympy.Piecewise((first, step.index < 2), (named(later), True))
        return Named(chosen) if first or later != 0 else 0

    at_first = np.frompyfunc(either, 2, 1)
    mean = at_first(np.array(start.mean), np.array(given.mean))
    covariance = at_first(np.array(start.covariance), np.array(given.covariance))
    return joined([Normal(mean, covariance=covariance)], given.periods)
