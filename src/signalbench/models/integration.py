"""Differential equations between two rows, as loops in the model's formulas.

    dx = f(x) dt + g(x) dW

With a given number of sub-steps, each is the classical Runge-Kutta one, or Euler and Maruyama's
where there is noise. Otherwise each sub-step's length is chosen from the state at its start:

- It is short beside the fastest time scale of f's Jacobian. That is all that linear rates need,
  so their solution stays linear in x. It also keeps the solution's derivatives right at rest.
- Without noise, it is accepted only if two half steps agree with one whole step (Hairer, Nørsett
  and Wanner 1993, II.4). The error is measured against the change that the step makes, so neither
  a state's unit nor its offset matters, and it does not grow with the number of sub-steps.
- With noise it is Heun's step, in which f must be nearly straight and g nearly constant. No draw
  is ever rejected, since that would bias the rest (Fang and Giles 2020).

A few linear rates without noise need no sub-steps: their matrix exponential is found by scaling
and squaring, however stiff they are. Lengths are shares of the duration, and derivatives take them
as constant.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import sympy
from sympy import Basic, Expr, Piecewise

from signalbench.errors import InputError
from signalbench.models.calculus import gradients, is_affine
from signalbench.models.distributions.randomness import Randomness
from signalbench.models.nodes import (
    Bound,
    Choice,
    Element,
    Held,
    Loop,
    Named,
    Tangents,
    free_symbols,
    named,
    substituted,
)

Field = Callable[[Any], np.ndarray]  # of the state
Noise = Callable[[np.ndarray, Expr], np.ndarray]  # g dW, from g and the sub-step's length

MOST_PASSES = 10_000_000
TOLERANCE = 1e-6  # of a sub-step's error, beside its change
LINEAR_STEP = 0.1  # beside the fastest time scale; Runge-Kutta's error is then about TOLERANCE
MOST_SQUARED = 10  # states; beyond, products of matrices cost more than they save
SQUARED_STEP = 2**-6  # where the series for the exponential errs by 5e-10 in each time scale
MOST_DOUBLINGS = 40  # beyond, the slow rates are lost to rounding, and the result is NaN
NOISY_CHANGE = 0.02  # the most variance that g may gain in a sub-step, relative to its square
NOISY_BEND = 0.002  # the most that f may depart from a straight line in a sub-step
LONGEST_NOISY = 1 / 8  # so that a state gets its share of the noise in its rate
SHORTEST = 1e-5  # a sub-step is accepted at this length, as it must be where the rates jump
SHORTEST_FORESEEN = 1e-3  # from slopes alone, which are infinite where a square root is zero
_TINY, _HUGE = 1e-300, 1e300


def looped(
    random: Randomness,
    advance: Callable[[Expr, np.ndarray], Sequence[Expr]],
    start: Sequence[Expr],
    count: int,
    busy: Callable[[Sequence[Expr]], Basic] = lambda _: sympy.true,
) -> np.ndarray:
    """The values after `advance(counter, values)` has replaced them `count` times."""
    outer = random.counters
    counter = Bound.of("pass", len(outer))
    carried = tuple(Bound.of("carried", len(outer), i) for i in range(len(start)))
    random.counters = (*outer, counter)
    try:
        body = tuple(advance(counter, np.array(carried, object)))
    finally:
        random.counters = outer
    loop = Loop(int(count), counter, carried, tuple(start), body, busy(carried), Tangents())
    return np.array([Element(loop, i) for i in range(len(start))], object)


def runge_kutta(random: Randomness, f: Field, x: Any, h: Expr, substeps: int) -> np.ndarray:
    """One pass for each stage, so that the rates are printed once."""

    def advance(counter: Expr, values: np.ndarray) -> list[Expr]:
        point, total, base = values.reshape(3, -1)
        stage = counter - 4 * sympy.floor(counter / 4)
        weight = Choice(stage, (h / 6, h / 3, h / 3, h / 6))
        stride = Choice(stage, (h / 2, h / 2, h, h / 6))
        last = Choice(stage, tuple(map(sympy.Integer, (0, 0, 0, 1))))
        k = f(point)
        origin = _named(total * last + base * Named(1 - last))
        return [*(origin + k * stride), *(total + k * weight), *(origin + k * (last * stride))]

    return looped(random, advance, [*x] * 3, 4 * substeps)[: len(x)]


def euler_maruyama(
    random: Randomness, f: Field, g: Field, noise: Noise, x: Any, h: Expr, substeps: int
) -> np.ndarray:
    def advance(_: Expr, x: np.ndarray) -> list[Expr]:
        shocks = noise(g(x), h)
        return list(x + f(x) * h + shocks)

    return looped(random, advance, x, substeps)


def flow(random: Randomness, f: Field, x: Any, duration: Expr) -> np.ndarray:
    """Without noise."""
    state, rates = _at_any_state(random, f, x)
    linear = is_affine(rates, state)
    if linear and len(x) <= MOST_SQUARED:
        return _linear_flow(random, state, rates, x, duration)

    def substep(x: np.ndarray, rates: np.ndarray, share: Expr) -> tuple[Any, Expr, Expr]:
        pace = _fastest_rate(rates, x) * abs(duration)
        if linear:
            share = _shortened(share, pace / LINEAR_STEP, SHORTEST)
            return runge_kutta(random, f, x, share * duration, 1), share, sympy.S.One
        share = _shortened(share, pace, SHORTEST_FORESEEN)
        whole, halves = (runge_kutta(random, f, x, share * duration / n, n) for n in (1, 2))
        size = Named(sympy.Add(*map(abs, halves)))
        rounding = 1e-13 * abs(x) + (1e-15 * size + _TINY)
        errors = (halves - whole) / _named(15 * TOLERANCE * abs(_named(halves - x)) + rounding)
        error = _root(sympy.Add(*_named(errors) ** 2))
        accepted = ((error <= 1) | (share <= SHORTEST)) & (share > 0)
        moved = [
            Piecewise((new, accepted), (old, True)) for new, old in zip(halves, x, strict=True)
        ]
        done = Named(Piecewise((share, size < _HUGE), (1, True)))  # all, once it has diverged
        growth = _most(sympy.Float(0.2), _least(0.9 / _root(_root(error)), 4))
        return moved, Piecewise((done, accepted), (0, True)), _most(share * growth, SHORTEST)

    return _over_duration(random, f, x, substep, sympy.S.One)


def _linear_flow(
    random: Randomness, state: np.ndarray, rates: np.ndarray, x: Any, duration: Expr
) -> np.ndarray:
    """For dx/dt = J x + b: Φ x + Ψ b, where Φ = exp(J t) and Ψ is its integral."""
    size, origin = len(x), dict.fromkeys(state, sympy.S.Zero)
    rows = gradients(list(rates), list(state))
    entries = [row.get(j, sympy.S.Zero) for row in rows for j in range(size)]
    *entries, rate = substituted([*entries, _fastest_rate(rates, state)], origin)
    slopes, offset = np.reshape(entries, (size, size)), np.array(substituted(list(rates), origin))
    pace = Named(rate * abs(duration) / SQUARED_STEP + _TINY)
    doublings = Held(_most(sympy.ceiling(Named(sympy.log(pace) / math.log(2))), 0))
    h = Named(Piecewise((duration * 2**-doublings, doublings <= MOST_DOUBLINGS)))
    series = identity = np.eye(size, dtype=int).astype(object)
    for order in (4, 3, 2):
        series = identity + _product(slopes, series) * (h / order)
    first = np.hstack([identity + _product(slopes, series) * h, series * h])
    # Only the entries that some chain of rates reaches, and of Ψ only those that b needs.
    reached = np.linalg.matrix_power((slopes != 0) | np.eye(size, dtype=bool), size)
    kept = np.hstack([reached, reached & (offset != 0)])

    def spread(values: np.ndarray) -> list[np.ndarray]:
        both = np.zeros(kept.shape, object)
        both[kept] = values
        return np.hsplit(both, 2)

    def double(_: Expr, values: np.ndarray) -> list[Expr]:
        (moved, summed), left = spread(values[:-1]), values[-1]
        twice = np.hstack([moved @ moved, summed + moved @ summed])[kept]
        pairs = zip(twice, values, strict=False)
        return [*(Piecewise((new, left > 0), (old, True)) for new, old in pairs), Held(left - 1)]

    start = [*_named(first[kept]), doublings]
    ends = looped(random, double, start, MOST_DOUBLINGS, lambda values: values[-1] > 0)
    moved, summed = spread(ends[:-1])
    return _named(moved @ np.array(x) + summed @ offset)


def _product(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.vectorize(lambda entry: named(sympy.S.One * entry), [object])(a @ b)


def _at_any_state(random: Randomness, f: Field, x: Any) -> tuple[np.ndarray, np.ndarray]:
    """Symbols for the state, and the rates there."""
    found = []

    def note(counter: Expr, state: np.ndarray) -> list[Expr]:
        found.append((state, rates := f(state)))
        if counter in free_symbols(rates):
            raise InputError("rates that use step.draw need substeps=; give noise as diffusion=")
        return list(state)

    looped(random, note, x, 1)
    return found[0]


def noisy_flow(
    random: Randomness, f: Field, g: Field, noise: Noise, x: Any, duration: Expr
) -> np.ndarray:
    state, anywhere = _at_any_state(random, f, x)
    linear = is_affine(anywhere, state)

    def substep(x: np.ndarray, rates: np.ndarray, share: Expr) -> tuple[Any, Expr, Expr]:
        spread = g(x)
        pace = _fastest_rate(rates, x) * duration / LINEAR_STEP
        share = _shortened(share, pace, SHORTEST)
        rows = np.broadcast_to(spread, len(x))[:, None] if spread.ndim < 2 else spread
        own = (gradients(list(row), [state]) for state, row in zip(x, rows, strict=True))
        gain = sympy.Add(*(slope**2 for row in own for entry in row for slope in entry.values()))
        share = _shortened(share, gain * duration / NOISY_CHANGE, SHORTEST_FORESEEN)
        if not linear:
            middle, end = (f(_named(x + rates * (share * duration / n))) for n in (2, 1))
            sizes = _named(abs(rates) + 2 * abs(middle) + abs(end) + _TINY)
            bend = sympy.Add(*abs(_named(rates - 2 * middle + end)) / sizes)
            share = _shortened(share, _root(bend / NOISY_BEND) / share, SHORTEST_FORESEEN)
        h = share * duration
        shocks = _named(noise(g(_named(x + rates * (h / 2))), h))
        moved = x + (rates + f(_named(x + rates * h + shocks))) * (h / 2) + shocks
        return moved, share, _least(2 * share, LONGEST_NOISY)

    return _over_duration(random, f, x, substep, sympy.Float(LONGEST_NOISY))


def _over_duration(
    random: Randomness,
    f: Field,
    x: Any,
    substep: Callable[[np.ndarray, np.ndarray, Expr], tuple[Any, Expr, Expr]],
    first: Expr,
) -> np.ndarray:
    """`substep(x, f(x), a share to try)` gives the new x, the share done and the next to try."""

    def advance(_: Expr, values: np.ndarray) -> list[Expr]:
        x, (left, trial) = values[:-2], values[-2:]
        moved, done, trial = substep(x, f(x), _least(left, trial))
        return [*moved, Held(left - done), Held(trial)]

    start = [*x, sympy.S.One, first]
    return looped(random, advance, start, MOST_PASSES, lambda values: values[-2] > 0)[:-2]


def _fastest_rate(rates: np.ndarray, x: np.ndarray) -> Expr:
    """At least the spectral radius of the Jacobian J, by Collatz and Wielandt's bound on |J|².

    It is zero where states only feed others, as a speed feeds a position, whatever their units.
    """
    slopes = gradients(list(rates), list(x))
    sizes = [{j: abs(Named(slope)) for j, slope in row.items()} for row in slopes]
    powers = [[sympy.S.One] * len(x)]
    for _ in range(4):
        sums = (sympy.Add(*(size * powers[-1][j] for j, size in row.items())) for row in sizes)
        powers.append([total if total.is_Number else Named(total) for total in sums])
    ratios = (Named(b / (a + _TINY)) for a, b in zip(powers[2], powers[4], strict=True) if b != 0)
    return _root(_root(sympy.Add(*(ratio**2 for ratio in ratios))))


def _shortened(share: Expr, pace: Expr, shortest: float) -> Expr:
    """To 1 / pace, but not past `shortest`. A pace that is NaN changes nothing."""
    return Held(share if pace == 0 else _least(share, _most(1 / Named(pace), shortest)))


def _least(value: Any, limit: Any) -> Expr:
    """The value, if either is NaN."""
    value, limit = (Named(sympy.sympify(one, strict=True)) for one in (value, limit))
    return Named(Piecewise((limit, limit < value), (value, True)))


def _most(value: Any, limit: Any) -> Expr:
    """The value, if either is NaN."""
    return -_least(-value, -limit)


def _root(value: Expr) -> Expr:
    return value if value == 0 else Named(sympy.sqrt(Named(value)))


def _named(values: Any) -> np.ndarray:
    return np.array([Named(value) for value in values], object)
