"""Observed components that are angles, and so are known only up to whole turns."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import sympy
from sympy import Expr, Piecewise, Symbol, cos, exp, log

from signalbench.models.distributions.base import Composite, Distribution, Seen, Support, if_seen
from signalbench.models.distributions.randomness import Randomness
from signalbench.models.nodes import Named, named, operands, walk

TURN = 2 * math.pi
TURNS = (TURN, 360.0, 1000 * TURN)  # in radians, degrees and milliradians


def period_of(mean: Expr) -> float:
    """A full turn, if the mean is an atan2 in a usual unit, plus or minus anything; else zero."""
    periods: dict[sympy.Basic, float] = {}
    for part in walk([mean]):
        inner = [periods[operand] for operand in operands(part)]
        if isinstance(part, sympy.atan2):
            period = TURN
        elif part.is_Add or isinstance(part, Piecewise | Named):
            period = max(inner)
        elif isinstance(part, sympy.Mod) and part.args[1].is_number:
            period = inner[0] if math.isclose(inner[0], part.args[1]) else 0.0
        elif part.is_Mul and any(inner):
            others = sympy.Mul(
                *(f for i, f in enumerate(part.args) if i != inner.index(max(inner)))
            )
            period = max(inner) * abs(float(others)) if others.is_number else 0.0
        else:
            period = 0.0
        periods[part] = period
    return next((turn for turn in TURNS if math.isclose(turn, periods[mean], rel_tol=1e-4)), 0.0)


def wrapped(angle: Expr, period: float, low: float | None = None) -> Expr:
    """The same angle from `low`, which is minus half a turn by default, to one turn more."""
    angle, low = named(angle), -period / 2 if low is None else low
    return named(angle - period * sympy.floor((angle - low) / period, evaluate=False))


def other_turns(residual: Expr, variance: Expr) -> Expr:
    """The log of a wrapped Gaussian's density over that of its nearest turn, in radians.

    A narrow one needs only the two neighbouring turns, and a wide one the first terms of its
    Fourier series. The relative error is under 1e-8.
    """
    neighbours = sum(exp(-TURN * (math.pi + side * residual) / variance) for side in (1, -1))
    series = 1 + 2 * sum(exp(-(k**2) * variance / 2) * cos(k * residual) for k in range(1, 5))
    wide = log(series / TURN) + (log(TURN * variance) + residual**2 / variance) / 2
    return Piecewise((log(1 + neighbours), variance <= 2), (wide, True))


class Wrapped(Composite):
    """Another distribution, with the components that have a period wrapped around the circle.

    The density is that of the turn nearest to the mean; for independent Gaussians, of all turns.
    Its moments are those before wrapping.
    """

    def __init__(self, unwrapped: Distribution, periods: Sequence[float]) -> None:
        self.unwrapped, self._periods = unwrapped, list(map(float, periods))
        super().__init__([unwrapped], unwrapped.size)

    @property
    def definition(self) -> dict[str, Any]:
        return {"unwrapped": self.unwrapped, "periods": list(map(sympy.Float, self.periods))}

    @property
    def periods(self) -> list[float]:
        return self._periods

    def symbols_of(self, component: int) -> frozenset[Symbol]:
        return self.unwrapped.symbols_of(component)

    @property
    def support(self) -> list[Support]:
        pairs = zip(self.unwrapped.support, self.periods, strict=True)
        return [Support() if period else support for support, period in pairs]

    @property
    def known_moments(self) -> tuple[list[Expr], list[Expr]] | None:
        return self.unwrapped.known_moments

    @cached_property
    def covariance(self) -> sympy.Matrix:
        return self.unwrapped.covariance

    def draw_with(self, random: Randomness) -> list[Expr]:
        values = zip(self.unwrapped.draw_with(random), self.mean, self.periods, strict=True)
        return [
            wrapped(value, period, 0.0 if isinstance(mean, sympy.Mod) else None)
            if period
            else value
            for value, mean, period in values
        ]

    def log_density_at(self, value: Sequence[Expr], seen: Seen) -> Expr | None:
        nearest, corrections = list(value), []
        for i, period in enumerate(self.periods):
            if period:
                residual = wrapped(value[i] - self.mean[i], period)
                nearest[i] = self.mean[i] + residual
                if self.unwrapped.is_normal and self.independent:
                    unit = TURN / period
                    correction = other_turns(unit * residual, named(unit**2 * self.variance[i]))
                    corrections.append(if_seen(correction, seen, i))
        return sympy.Add(self.unwrapped.log_density_at(nearest, seen), *corrections)
