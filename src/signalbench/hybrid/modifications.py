"""What may be wrong with a model: the repairs that apply to it, and the ways to move each."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from signalbench.core.arrays import Array
from signalbench.core.beliefs import Z95
from signalbench.hybrid import literals
from signalbench.hybrid.repairs import PARTS, Form, Part, blocks, field_of, kinds, pairs, repaired
from signalbench.hybrid.terms import Sums
from signalbench.models.base import Model
from signalbench.models.constraints import Domain, Intervals, domain_of
from signalbench.models.space import fails_own_check
from signalbench.models.tracing import SymbolicModel, trace

MOST_SINGLES = 8  # a longer vector is tried as a whole, and in its most suspect components
MOST_ENTRIES = 36  # likewise for one of the model's own parameters
MOST_TURNED = 4  # readings, between which a rotation or a correlation is tried
MOST_NUMBERS = 12  # in one part's formulas
GAUSSIAN_LIKE = ("normal", "student")  # the kinds whose noise is added to a mean
NEAR_BOUND = 1e-8  # where a value that lies on its bound starts to move from


class Direction(NamedTuple):
    """Coordinates of one parameter that move together, on the scale where they have no bounds."""

    name: str  # of the given model's parameter, or of a repair
    places: tuple[int, ...]
    repair: bool = True


Modification = tuple[Direction, ...]  # that are freed together


class Axes:
    """One parameter's coordinates. A step from a value that lies on a bound leads inwards."""

    def __init__(self, domain: Domain, entries: Array, unit: float | Array) -> None:
        self.domain, self.maps = domain, (maps := Intervals(domain.intervals))
        self._given = given = domain.coordinates(entries)
        self.on_bound = (given <= maps.low) | (given >= maps.high)
        self._sign = np.where((given >= maps.high) & np.isfinite(maps.low), -1, 1)
        inward = np.where(given >= maps.high, -1, 1) * self.on_bound
        self._ends = np.nextafter(maps.low, maps.high) + 1e-100, np.nextafter(maps.high, maps.low)
        self.origin = maps.free(given + inward * NEAR_BOUND * unit)

    def entries(self, steps: dict[Direction, float]) -> Array:
        free, moved = self.origin.copy(), np.full(len(self.origin), False)
        for direction, step in steps.items():
            places = list(direction.places)
            free[places] += self._sign[places] * step
            moved[places] = True
        inside = np.clip(self.maps.values(free), *self._ends)  # or it could round onto a bound
        return self.domain.entries(np.where(moved, inside, self._given))


@dataclass(frozen=True, eq=False)
class Amended:
    """A model with the repairs that are compiled into it, at the values from which they move."""

    given: Model
    form: Form = field(default_factory=Form)
    values: dict[str, Array] = field(default_factory=dict)
    units: dict[str, Array] = field(default_factory=dict)  # of the repairs that start on a bound
    # The 95% interval of each value that was fitted, by its field and its place there.
    intervals: dict[tuple[str, int], tuple[float, float]] = field(default_factory=dict)

    @cached_property
    def model(self) -> Model:
        return repaired(self.given, self.form, self.values)

    def having(self, form: Form | None = None, **values: Array) -> Amended:
        return replace(self, form=form or self.form, values=self.values | values)

    def field(self, direction: Direction) -> str:
        return field_of(type(self.given), direction.name) if direction.repair else direction.name

    def axes(self, direction: Direction) -> Axes:
        """Of the whole parameter that it moves."""
        if (name := self.field(direction)) not in self._axes:
            model = self.model if direction.repair else self.given
            entries = self._vector[trace(self.model).slots[name]]
            unit = self.units.get(direction.name, 1.0) if direction.repair else 1.0
            self._axes[name] = Axes(domain_of(model, name, identified=True), entries, unit)
        return self._axes[name]

    def whole(self, name: str) -> list[Direction]:
        """The direction that moves all of a repair, if it has that."""
        places = tuple(range(len(self.values.get(name, ()))))
        return [Direction(name, places)] if places else []

    def is_on_bound(self, direction: Direction) -> bool:
        return bool(self.axes(direction).on_bound[direction.places[0]])

    def moved(self, free: dict[Direction, float]) -> dict[str, Array]:
        """The entries of each field that those steps change."""
        steps: dict[Direction, dict[Direction, float]] = {}
        for direction, step in free.items():
            steps.setdefault(direction._replace(places=()), {})[direction] = step
        return {self.field(one): self.axes(one).entries(own) for one, own in steps.items()}

    def parameters(self, free: dict[Direction, float]) -> Array | None:
        """The model's parameter vector, if it takes that."""
        symbolic, vector = trace(self.model), self._vector.copy()
        changed = self.moved(free)
        for name, entries in changed.items():
            vector[symbolic.slots[name]] = entries
        if not np.isfinite(vector).all() or symbolic.fault(vector):
            return None
        return None if fails_own_check(self.model, lambda: self._shaped(changed)) else vector

    def settled(self, free: dict[Direction, float]) -> Amended:
        """With those steps taken."""
        changed = self._shaped(self.moved(free))
        own = {one.name: changed[one.name] for one in free if not one.repair}
        values = {one.name: np.array(changed[self.field(one)]) for one in free if one.repair}
        intervals = {key: ends for key, ends in self.intervals.items() if key[0] not in changed}
        given, values = self.given.unchecked(own), self.values | values
        return replace(self, given=given, values=values, intervals=intervals)

    def with_terms(self, part: Part, sums: Sums) -> Amended:
        """With terms added to that part's means, at weights of zero."""
        zeros = np.zeros(sum(map(len, sums)))
        return self.having(self.form.changed("sums", part, sums), **{f"{part}_weights": zeros})

    def with_weights(self, part: Part, sums: Sums, weights: Array, errors: Array) -> Amended:
        """Likewise at those weights, whose standard errors are the `errors`."""
        name, amended = f"{part}_weights", self.with_terms(part, sums)
        ends = np.transpose([weights - Z95 * errors, weights + Z95 * errors]).tolist()
        own = {(field_of(type(self.given), name), i): (a, b) for i, (a, b) in enumerate(ends)}
        return replace(amended.having(None, **{name: weights}), intervals=self.intervals | own)

    def trimmed(self) -> Amended:
        """Without whatever changes nothing, and without the true states as readings."""
        form, values = replace(self.form, truth=()), dict(self.values)
        for part, numbers, sums in zip(PARTS, form.numbers, form.sums, strict=True):
            now = values.get(f"{part}_numbers", np.zeros(0))
            weights = values.get(f"{part}_weights", np.zeros(0))
            changed, used = now != numbers, iter(weights != 0)
            form = form.changed("numbers", part, tuple(np.compress(changed, numbers).tolist()))
            sums = tuple(tuple(term for term in own if next(used)) for own in sums)
            form = form.changed("sums", part, sums if any(sums) else ())
            values |= {f"{part}_numbers": now[changed], f"{part}_weights": weights[weights != 0]}
        values.pop("truth_noise", None)
        kept = {k: v for k, v in values.items() if (v != NEUTRAL.get(k, np.nan)).any()}
        return Amended(self.given.replace(), form, kept)

    def _shaped(self, changed: dict[str, Array]) -> dict[str, object]:
        shapes = trace(self.model).shapes
        return {name: entries.reshape(shapes[name]).tolist() for name, entries in changed.items()}

    @cached_property
    def _vector(self) -> Array:
        return trace(self.model).values(self.model)

    @cached_property
    def _axes(self) -> dict[str, Axes]:
        return {}


NEUTRAL = {
    **dict.fromkeys(("process_scale", "sensor_gain", "sensor_scale"), 1.0),
    **dict.fromkeys(("transition_share", "observation_share"), 1.0),
    **dict.fromkeys(("process_noise", "sensor_rotation", "sensor_offset"), 0.0),
    **dict.fromkeys(("sensor_correlation", "start_noise"), 0.0),
}


def movable(symbolic: SymbolicModel, part: Part) -> np.ndarray:
    """Each component's kind; see `repairs.kinds`. A state with a regime or a count has none."""
    size = symbolic.state_size if part == "transition" else symbolic.observation_size
    if not symbolic.traceable:
        return np.full(size, "")
    if part == "transition" and any(one.discrete for one in symbolic.state_support):
        moves = symbolic.transition
        noisy = [one != 0 for one in moves.variance] if moves.has_moments else False
        return np.where(noisy, np.char.replace(kinds(moves), "poisson", ""), "")
    return kinds(getattr(symbolic, part))


def with_neutral_repairs(given: Model, form: Form, parts: Sequence[Part]) -> Amended:
    """With every repair that leaves the model as easy to filter as it was."""
    symbolic, sizes = trace(given), {}
    states, readings = symbolic.state_size, symbolic.observation_size
    process, sensor = (set(movable(symbolic, part)) for part in PARTS)
    if process & {*GAUSSIAN_LIKE}:
        sizes["process_scale"] = states
    if process == {"normal"}:
        sizes["process_noise"] = states
        if symbolic.initial.is_normal:
            sizes["start_noise"] = states
    if sensor & {*GAUSSIAN_LIKE}:
        sizes["sensor_scale"] = readings
    if sensor == {"normal"} and 1 < readings <= MOST_TURNED:
        sizes["sensor_correlation"] = len(pairs(readings))
    if "observation" in parts and sensor != {""}:
        sizes |= {"sensor_gain": readings, "sensor_offset": readings}
        if "sensor_correlation" in sizes and not any(symbolic.periods):
            sizes["sensor_rotation"] = sizes["sensor_correlation"]
    values = {name: np.full(size, NEUTRAL[name]) for name, size in sizes.items()}
    for part, own in zip(PARTS, (process, sensor), strict=True):
        if part in parts and "" not in own:
            means = (one for block in blocks(getattr(symbolic, part)) for one in block.mean)
            if 0 < len(numbers := literals.found_in(means)) <= MOST_NUMBERS:
                form = form.changed("numbers", part, tuple(numbers))
                values[f"{part}_numbers"] = np.array(numbers)
    return Amended(given, form, values)


def modifications_of(
    amended: Amended, parts: Sequence[Part], suspects: Sequence[int], own: bool = True
) -> list[Modification]:
    """Each set of directions that is worth a try, the model's `own` parameters first.

    `suspects` are the readings in the order of how much looks wrong with them.
    """
    found: list[Modification] = [(one,) for one in _own(amended, parts)] if own else []
    angles = np.flatnonzero(trace(amended.given).periods)
    for name, values in amended.values.items():
        if name.endswith(("_weights", "tion_share")):
            continue
        if name == "sensor_correlation" and "sensor_degrees" in amended.values:
            continue
        places = [i for i in range(len(values)) if name != "sensor_gain" or i not in angles]
        if len(places) > 1 and not name.endswith(("numbers", "rotation", "correlation")):
            found.append((Direction(name, tuple(places)),))
            if name == "start_noise":
                continue
        if len(places) > MOST_SINGLES and not name.endswith("numbers"):
            places = [i for i in suspects[:2] if i in places and name.startswith("sensor")]
        singles = [Direction(name, (i,)) for i in places]
        found += [(one,) for one in singles]
        if len(singles) > 1 and name.endswith(("rotation", "offset", "numbers")):
            found.append(tuple(singles))
    return found


def is_noise(amended: Amended, direction: Direction) -> bool:
    """Whether it leaves the means alone."""
    if direction.repair:
        of_means = "numbers", "gain", "rotation", "offset", "limit", "weights"
        return not direction.name.endswith(of_means)
    return _roles(trace(amended.given), direction.name) == {"noise"}


def _own(amended: Amended, parts: Sequence[Part]) -> Iterator[Direction]:
    """Those of the start alone are left to `start_noise`: one start is no guide to the next."""
    symbolic = trace(amended.given)
    for name in symbolic.slots:
        if _roles(symbolic, name) & {"noise", *parts}:
            whole = Direction(name, (), repair=False)
            domain = amended.axes(whole).domain
            places = list(range(len(domain.intervals)))
            if len(places) > MOST_ENTRIES:
                places = [i for i in places if not domain.off_diagonal[i]]
                yield whole._replace(places=tuple(places))
            if len(places) <= MOST_ENTRIES:
                yield from (whole._replace(places=(place,)) for place in places)


def _roles(symbolic: SymbolicModel, name: str) -> set[str]:
    """The parts whose means a parameter enters, or else "noise" if it enters a part at all."""
    if symbolic.has_matrices:
        roles = {"transition": "transition", "input": "transition", "initial": "initial"}
        roles |= {"observation": "observation", "feedthrough": "observation"}
        return {roles.get(name.partition("_")[0], "noise")}
    own = set(symbolic.parameters[symbolic.slots[name]])
    users = {part: one for part in PARTS if own & (one := getattr(symbolic, part)).free_symbols}
    means = {
        part
        for part, one in users.items()
        if not one.has_moments or any(own & mean.free_symbols for mean in one.mean)
    }
    return {*means} or ({"noise"} if users else set())
