"""Sparse polynomials, found by stepwise regression on terms that grow from the ones chosen."""

import sys
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from signalbench.core.arrays import Array

MOST_SAMPLES = 20_000
MOST_TERMS, MOST_CANDIDATES = 100, 200  # for one output, and added to those at a time
SAMPLES_PER_TERM = 20
MARGIN = 0.1  # of a variable's training range, by which products follow it further

Indices = NDArray[np.int64]
Term = tuple[int, ...]  # its variables, in order; none for the constant


def namespace(values: Any) -> Any:
    """NumPy for an array, and torch for a tensor."""
    return np if isinstance(values, np.ndarray) else sys.modules["torch"]


def products(table: Array, factors: Indices) -> Array:
    """(..., terms): for each row of `factors`, the product of those columns."""
    terms = table[..., factors[:, 0]]
    for column in range(1, factors.shape[1]):
        terms = terms * table[..., factors[:, column]]
    return terms


@dataclass(frozen=True)
class Polynomial:
    """One polynomial for one or more sites, each of which takes its own variables from a row.

    Within a product the variables are held near their training range, so that far outside it the
    polynomial is linear. observer.c evaluates the same.
    """

    places: Indices  # (sites, variables)
    centre: Array  # (variables,)
    scale: Array
    low: Array  # of the standardised variables
    high: Array
    factors: Indices  # (terms, degree): places in 1, the variables, and the held variables
    weights: Array  # (terms, outputs of a site)

    @classmethod
    def fit(
        cls, rows: Array, targets: Array, places: Indices, degree: int, linear_in: range = range(0)
    ) -> Self:
        """Least squares for each column of a site's `targets`, which are NaN where unknown.

        If `linear_in` has places, every term has exactly one factor from those.
        """
        step = len(rows) * len(places) // MOST_SAMPLES + 1
        values = rows[::step][:, places].reshape(-1, places.shape[1])
        targets, marked = targets[::step].reshape(len(values), -1), np.isin(places[0], linear_in)
        centre, deviation = np.where(marked, 0, values.mean(axis=0)), values.std(axis=0)
        scale = np.where(deviation > 1e-12 * np.abs(centre), deviation, np.inf)
        values = (values - centre) / scale
        found = [
            _terms(values[known].T.copy(), target[known], degree, marked)
            for target, known in zip(targets.T, ~np.isnan(targets.T), strict=True)
        ]
        terms, count = sorted({()}.union(*found)), len(centre)
        factors = np.zeros((len(terms), max(1, *map(len, terms))), np.int64)
        for row, term in zip(factors, terms, strict=True):
            row[: len(term)] = np.array(term) + (1 if len(term) == 1 else 1 + count)
        weights = np.array([[own.get(term, 0.0) for own in found] for term in terms])
        margin = MARGIN * np.ptp(values, axis=0)
        low, high = values.min(axis=0) - margin, values.max(axis=0) + margin
        return cls(places, centre, scale, low, high, factors, weights)

    def __call__(self, rows: Array) -> Array:
        """(..., sites x outputs)"""
        xp, values = namespace(rows), (rows[..., self.places] - self.centre) / self.scale
        held = xp.minimum(xp.maximum(values, self.low), self.high)
        table = xp.concatenate([xp.ones_like(values[..., :1]), values, held], axis=-1)
        return (products(table, self.factors) @ self.weights).reshape(*rows.shape[:-1], -1)


def _terms(values: Array, target: Array, degree: int, marked: NDArray[Any]) -> dict[Term, float]:
    """The weight of each term. `values` is (variables, samples)."""
    if not len(target):
        return {}
    free = np.flatnonzero(~marked).tolist()
    seeds: list[Term] = [(i,) for i in np.flatnonzero(marked).tolist()]
    seeds = seeds or [(), *((i,) for i in free)]

    terms, columns = seeds, np.array([values[list(term)].prod(axis=0) for term in seeds])
    (chosen, weights), idle = _stepwise(columns, target, 0), 0
    for _ in range(degree - 1):
        # Terms that were passed over grow too: x^2 y may be needed where neither x^2 nor x y is.
        likeness = np.abs(columns * (target - weights @ columns[chosen]) @ values[free].T)
        likeness /= np.sqrt(columns**2 @ values[free].T ** 2) + 1e-300
        kept, grown = [terms[i] for i in chosen], dict[Term, Array]()
        for place in np.argsort(-likeness, axis=None):
            parent, i = divmod(place, len(free))
            if len(grown) == MOST_CANDIDATES:
                break
            term = tuple(sorted((*terms[parent], free[i])))
            if term not in grown and term not in kept:
                grown[term] = columns[parent] * values[free[i]]
        grown |= {term: values[list(term)].prod(axis=0) for term in seeds if term not in kept}
        terms, columns = [*kept, *grown], np.array([*columns[chosen], *grown.values()])
        chosen, weights = _stepwise(columns, target, len(kept))
        if (idle := (idle + 1) * (chosen == list(range(len(kept))))) == 2:
            break
    return dict(zip((terms[i] for i in chosen), weights.tolist(), strict=True))


def _stepwise(columns: Array, target: Array, kept: int) -> tuple[list[int], Array]:
    """Which of the `columns`, (terms, samples), to use, and their weights.

    It starts from the first `kept`. A term enters or leaves by twice BIC's penalty, which a random
    walk's seeming return to its mean seldom attains. Each move is a sweep (Goodnight 1979).
    """
    both, samples = np.vstack([columns, target]), len(target)
    gram = both @ both.T
    sizes, inside = gram.diagonal().copy(), np.zeros(len(columns), bool)
    share = np.expm1(2 * np.log(max(samples, 2)) / samples)  # of the squares that are left
    most = min(MOST_TERMS, samples / SAMPLES_PER_TERM + 1)

    def sweep(k: int) -> None:
        pivot, row = gram[k, k], gram[k].copy()
        gram[:] -= np.outer(row / pivot, row)
        gram[k] = gram[:, k] = row / abs(pivot)
        gram[k, k], inside[k] = -1 / pivot, not inside[k]

    for k in range(kept):
        if gram[k, k] > 1e-9 * sizes[k]:
            sweep(k)
    for _ in range(4 * MOST_TERMS):
        pivots, needed = np.abs(gram.diagonal()[:-1]), share * max(gram[-1, -1], 1e-13 * sizes[-1])
        changes = gram[-1, :-1] ** 2 / np.maximum(pivots, 1e-300)
        losses = np.where(inside, changes, np.inf)
        gains = np.where(~inside & (pivots > 1e-9 * sizes[:-1]), changes, 0)
        if losses.min() < 0.9 * needed:
            sweep(int(losses.argmin()))
        elif gains.max() > needed and inside.sum() < most:
            sweep(int(gains.argmax()))
        else:
            break
    return np.flatnonzero(inside).tolist(), gram[-1, :-1][inside]
