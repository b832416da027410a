"""A simple observer, whose error is left for a network to learn.

    p_t = x_{t-1} + f(x_{t-1}, u_t);   v_t = y_t - h(p_t, u_t);   x_t = p_t + K(p_t, u_t) v_t

f, h and K are polynomials, regressed on true states by `observer_fitting`. It has no covariance.
A network cannot follow a state to one part in a thousand of its range, but it can correct this.
Like sites in a ring, each with one sensor and one or more states, share these and the network too.
Its corrections can then be fed back, so that one site informs the others through f.

Arrays are (steps, sequences, columns). A polynomial reads a row of states, innovations and inputs.
"""

import ctypes
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from signalbench.backends.c import build
from signalbench.core.arrays import Array
from signalbench.core.memory import Memory
from signalbench.networks.aids.polynomials import Indices, Polynomial, namespace

ASTRAY = 1e9  # standard deviations from the training states, past which no estimate goes
WIDEST_STATE, WIDEST_INNOVATION = 4.0, 8.0  # that a network is told of, in standard deviations
_ARRAYS = ("places", "centre", "scale", "low", "high", "factors", "weights")


class Observed(NamedTuple):
    rows: Array  # p, v and u, with v zero where a reading is missing
    estimates: Array  # x
    fed_back: Array  # the correction that was added to the x before


@dataclass(frozen=True)
class Observer:
    centre: Array  # of the states, the readings and the inputs
    spread: Array  # their standard deviations
    start: Array  # what is expected of a sequence's first states and readings
    opening: Polynomial  # the first estimate less that, from the first readings less that
    dynamics: Polynomial
    sensor: Polynomial
    gain: Polynomial
    reads: Indices  # (sites, count): the places in `features` that each site's network reads
    error: Array = field(default_factory=lambda: np.ones(1))  # (states,): root mean square
    innovation: Array = field(default_factory=lambda: np.ones(1))  # (observed,): likewise
    # (ages, states): the factor by which the squared error grows in so many rows with no reading
    growth: Array = field(default_factory=lambda: np.ones((1, 1)))
    settling: int = 0  # the first rows, whose errors are larger than the network has seen
    unsettled: Array = field(default_factory=lambda: np.zeros(1))  # (states,): their most

    @property
    def sizes(self) -> tuple[int, int]:
        """The numbers of states and of readings."""
        n, m = (len(one.places) * one.weights.shape[1] for one in (self.gain, self.sensor))
        return n, m

    @property
    def sites(self) -> int:
        return len(self.reads)

    @property
    def recovery(self) -> float:
        """At most the share of an error's square that is left a row later, with readings."""
        return min(1 / float(self.growth[:2][-1].min()), 0.98)

    def run(
        self,
        readings: Array,
        inputs: Array,
        memory: Memory,
        correct: Callable[[int, Observed], Array] | None = None,
    ) -> Observed:
        """`memory` keeps "x", the last estimates, which are NaN until a sequence has a reading.

        It goes on from each row's estimates plus what `correct` makes of that row, where it had a
        reading.
        """
        if correct is None:
            return self._run(readings, inputs, memory)
        rows = []
        for t in range(len(readings)):
            rows.append(row := self._run(readings[t : t + 1], inputs[t : t + 1], memory))
            missing = np.isnan(readings[t]).repeat(self.sizes[0] // self.sizes[1], axis=1)
            memory.kept["fed"] = np.where(missing, 0, correct(t, row))
            memory.kept["x"] = memory.kept["x"] + memory.kept["fed"]
        return Observed(*map(np.concatenate, zip(*rows, strict=True)))

    def _run(self, readings: Array, inputs: Array, memory: Memory) -> Observed:
        (n, m), (steps, count, _) = self.sizes, readings.shape
        rows = np.concatenate([np.zeros((steps, count, n)), readings, inputs], axis=2)
        x = np.array(memory.kept.get("x", np.full((count, n), np.nan)), float, order="C")
        if x.shape != (count, n) or rows.shape[2] != len(self.centre):  # the C reads raw memory
            raise ValueError(f"the observer has {n} states and {len(self.centre) - n} columns")
        (maps, bounds, room, _), estimates = self._compiled, np.empty((steps, count, n))
        arrays = (array.ctypes for array in (rows, x, estimates, np.empty(room)))
        _observe()(maps, bounds.ctypes, steps, count, n, m, inputs.shape[2], *arrays)
        memory.kept["x"] = x
        return Observed(rows, estimates, np.zeros_like(estimates) + memory.kept.get("fed", 0.0))

    def moved(self, x: Array, rows: Array) -> Array:
        """One step on from `x`, with the inputs of these `rows`."""
        joined = namespace(x).concatenate([x, rows[..., x.shape[-1] :]], axis=-1)
        return self.bounded(x + self.dynamics(joined))

    def bounded(self, x: Array) -> Array:
        xp, n = namespace(x), x.shape[-1]
        centre, far = self.centre[:n], ASTRAY * self.spread[:n]
        return xp.minimum(xp.maximum(x, centre - far), centre + far)

    def features(self, past: Observed, ages: Array, now: Observed) -> Array:
        """(..., sites, count). Only the estimates and the inputs of `now` are read.

        `ages` is how long each reading of `past` has been missing.
        """
        xp, (n, m) = namespace(ages), self.sizes
        known = xp.concatenate([now.estimates, now.rows[..., n:]], axis=-1)
        standard = xp.clip((known - self.centre) / self.spread, -WIDEST_STATE, WIDEST_STATE)
        errors = (
            past.rows[..., n : n + m] / self.innovation,
            (past.estimates - past.rows[..., :n]) / self.error,
            past.fed_back / self.error,
        )
        parts = [xp.clip(one, -WIDEST_INNOVATION, WIDEST_INNOVATION) for one in errors]
        parts = [standard[..., :n], *parts, xp.log(1 + ages), standard[..., n + m :]]
        return xp.concatenate(parts, axis=-1)[..., self.reads]

    @cached_property
    def _compiled(self) -> tuple[Any, Array, int, Any]:
        """The polynomials and bounds for the C, the room that it needs, and what they point to."""
        polynomials = self.opening, self.dynamics, self.sensor, self.gain
        kept = [_checked(one, len(self.centre)) for one in polynomials]
        maps = (_Polynomial * 4)(
            *(
                _Polynomial(
                    *one.places.shape, *one.factors.shape, one.weights.shape[1],
                    *(array.ctypes.data for array in arrays),
                )
                for one, arrays in zip(polynomials, kept, strict=True)
            )
        )  # fmt: skip
        centre, far = (one[: sum(self.sizes)] for one in (self.centre, ASTRAY * self.spread))
        bounds = np.vstack([self.start, centre - far, centre + far])
        room = max(2 * (one.places.size + len(one.places)) for one in polynomials)
        return maps, bounds, room, kept


class _Polynomial(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_int64) for name in ("sites", "variables", "terms", "degree", "outputs")),
        *((name, ctypes.c_void_p) for name in _ARRAYS),
    )


def _checked(one: Polynomial, width: int) -> list[Array]:
    """Its arrays for the C, which trusts their indices. They may come from a file."""
    count = one.places.shape[1]
    fits = all(len(part) == count for part in (one.centre, one.scale, one.low, one.high))
    fits &= len(one.weights) == len(one.factors)
    fits &= 0 <= one.places.min() <= one.places.max() < width
    if not (fits and 0 <= one.factors.min() <= one.factors.max() <= 2 * count):
        raise ValueError("the observer's arrays do not fit each other")
    kinds = (np.int64 if name in ("places", "factors") else float for name in _ARRAYS)
    return [
        np.ascontiguousarray(getattr(one, a), kind) for a, kind in zip(_ARRAYS, kinds, strict=True)
    ]


@cache
def _observe() -> Any:
    function = build.load(Path(__file__).with_name("observer.c")).observe
    pointer, count = ctypes.c_void_p, ctypes.c_int64
    function.restype, function.argtypes = None, [*[pointer] * 2, *[count] * 5, *[pointer] * 4]
    return function
