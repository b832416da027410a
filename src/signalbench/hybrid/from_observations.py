"""Learn a correction to one part of a model from the observations alone.

Gauss-Newton steps on the filter's whitened one-step errors alternate with refitting the noise. The
weights' prior is set by MacKay's (1992) evidence, which also chooses the size of the correction.
The other part is trusted, since observations seldom tell which of the two is wrong.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np

from signalbench.core.arrays import Array
from signalbench.errors import InputError
from signalbench.hybrid import fitted
from signalbench.hybrid.fitted import HEAVY_TAILS, FittedFilter, best_of, guarded, leading
from signalbench.hybrid.gaussian import CorrectedRun
from signalbench.hybrid.model import (
    DRAWS,
    PARTS,
    Corrections,
    Part,
    random_units,
)
from signalbench.hybrid.regression import ROWS_PER_WEIGHT, WORTHWHILE
from signalbench.hybrid.search import Levels, amount, search
from signalbench.models.problem import Problem

MOST_ROWS, MOST_WEIGHTS = 20_000, 700
UNITS, SLOPE = 64, 0.3
ROUNDS, HALVINGS = 12, 6
SETTLED, UPSET = 1.0, 100.0  # gains in log-likelihood: too small to go on, and large
# Powers of ten: of the given variance, of the component's variance in the training rows, and of
# the inflation less one.
SCALED, ADDED, INFLATION = (-4.0, 4.0), (-10.0, 0.0), (-3.0, -0.5)
AS_GIVEN = {"inflation": INFLATION[0]} | {
    f"{part} {kind}": float(level)
    for part in PARTS
    for kind, level in (("scaled", 0), ("added", ADDED[0]))
}


@dataclass(frozen=True)
class _Fit:
    corrections: Corrections  # with the given noise
    levels: Levels
    cost: float = np.inf  # the negative log evidence

    def filter(self) -> FittedFilter:
        corrections = self.corrections
        for part in PARTS:
            own, scaled = corrections[part], 10 ** (self.levels[f"{part} scaled"] / 2)
            added = amount(self.levels[f"{part} added"], ADDED) * own.usual.covariance.diagonal()
            corrections = corrections.changed(part, scale=own.scale * scaled, noise=np.diag(added))
        return FittedFilter(corrections, 1 + amount(self.levels["inflation"], INFLATION))


def learn_from_observations(
    problems: Sequence[Problem], part: Part, seed: int, particles: int | None
) -> FittedFilter:
    """`part` is the suspect one."""
    problems = leading(problems, MOST_ROWS)
    compared = leading(problems, fitted.COMPARED_ROWS)
    found, states = _Learner(problems, part, np.random.default_rng(seed)).learn()
    candidates = [found]
    given = Corrections.none(problems, states)
    runs = (found.gaussian_run(problem) for problem in compared)
    if not fitted.is_gaussian(problems[0], given) or any(map(_tangent_fails, runs)):
        for one in [given] if found.corrections.changes_nothing else [given, found.corrections]:
            if fitted.can_use_particles(problems[0], one):
                candidates.append(fitted.with_particles(one, particles))

    def loss(candidate: FittedFilter) -> float:
        """Twice the negative log-likelihood of a value, which moves as a log squared error does."""
        total = sum(candidate.run(p, seed + n).log_likelihood for n, p in enumerate(compared))
        return -2 * total / sum(np.isfinite(problem.y).sum() for problem in compared)

    return best_of(candidates, loss)


def _tangent_fails(run: CorrectedRun) -> bool:
    squares = run.innovations[np.isfinite(run.innovations)] ** 2
    return bool(
        run.unreliable or np.sum(squares**2) * len(squares) > HEAVY_TAILS * squares.sum() ** 2
    )


@dataclass(frozen=True)
class _Learner:
    problems: Sequence[Problem]
    part: Part
    random: np.random.Generator

    def learn(self) -> tuple[FittedFilter, Array]:
        """The Gaussian filter, and a first estimate of the states."""
        states = self._states()
        none = Corrections.none(self.problems, states)
        latest = self._with_noise(_Fit(none, AS_GIVEN), [self.part])
        inputs = np.vstack([none.features.filled(problem).inputs for problem in self.problems])
        features = none.features(states, inputs)
        seen = sum(np.isfinite(problem.y).sum() for problem in self.problems)
        sizes = (0, UNITS) if features.size else (0,)
        fits = [latest]
        for units in sizes:
            weights = np.pad(latest.corrections[self.part].weights, ((0, 0), (0, units)))
            if weights.size > min(MOST_WEIGHTS, seen / ROWS_PER_WEIGHT):
                break
            hidden = random_units(features, units, SLOPE, self.random)
            draws = np.zeros((len(weights), DRAWS, weights.shape[1]))
            corrections = latest.corrections.changed(
                self.part, hidden=hidden, weights=weights, draws=draws
            )
            fits.append(
                latest := self._descend(replace(latest, corrections=corrections), [self.part])
            )
        best = _simplest_best(fits)
        freed = map(self._freed, fits[:1] if best is fits[0] else [fits[0], best])
        return _simplest_best([best, *freed]).filter(), states

    def _states(self) -> Array:
        """Filtered with whatever noise suits the given model. They set the features' scales."""
        shape = (
            sum(problem.steps for problem in self.problems),
            self.problems[0].symbolic.state_size,
        )
        states = np.resize([-1.0, 1.0], shape[::-1]).T  # to begin with, of variance 1
        for _ in range(2):
            rough = _Fit(Corrections.none(self.problems, states), AS_GIVEN)
            fit = self._with_noise(rough, PARTS, steps=(1,))
            if fit.cost == np.inf:
                raise InputError("the assumed model cannot explain the training rows at any noise")
            states = np.vstack([fit.filter().run(problem).mean for problem in self.problems])
        return states

    def _cost(self, fit: _Fit) -> float:
        found = fit.filter()
        return guarded(lambda: -sum(found.run(one).log_likelihood for one in self.problems))

    def _with_noise(self, fit: _Fit, parts: Sequence[Part], **how: Any) -> _Fit:
        """With the likeliest noise for those parts. Its cost is the negative log-likelihood."""
        bounds = {f"{p} {k}": b for p in parts for k, b in (("scaled", SCALED), ("added", ADDED))}
        if not self.problems[0].symbolic.linear_dynamics and "transition" in parts:
            bounds["inflation"] = INFLATION
        levels = search(
            lambda at: self._cost(replace(fit, levels=at)), fit.levels, bounds, SETTLED, **how
        )
        fit = replace(fit, levels=levels)
        return replace(fit, cost=self._cost(fit))

    def _freed(self, fit: _Fit) -> _Fit:
        """With the trusted part's noise refitted too, if the observations plainly refute it."""
        freed = self._with_noise(fit, PARTS)
        if not freed.cost < self._cost(fit) - 2 * WORTHWHILE:
            return fit
        if fit.corrections[self.part].weights.any():
            freed = self._descend(freed, PARTS)
        return replace(freed, cost=freed.cost + 2 * WORTHWHILE)

    def _descend(self, fit: _Fit, noisy: Sequence[Part]) -> _Fit:
        """With the likeliest weights, and the likeliest noise for the `noisy` parts."""
        own = fit.corrections[self.part]
        sizes = np.sqrt(own.usual.covariance.diagonal()).repeat(own.weights.shape[1])
        weights = np.divide(own.weights.ravel(), sizes, out=np.zeros(len(sizes)), where=sizes > 0)
        cost, ridge, occam = self._cost(fit), 1.0, np.inf

        def at(weights: Array) -> _Fit:
            shaped = (weights * sizes).reshape(own.weights.shape)
            return replace(fit, corrections=fit.corrections.changed(self.part, weights=shaped))

        for _ in range(ROUNDS if cost < np.inf else 0):
            found = fit.filter()
            runs = map(found.gaussian_run, self.problems)
            gram = reduce(np.add, (run.normal_equations(self.part) for run in runs))
            if not np.isfinite(gram).all():
                break
            values, vectors = np.linalg.eigh(gram[:-1, :-1] * np.outer(sizes, sizes))
            values = np.maximum(values, 0)
            pull = vectors.T @ (gram[:-1, -1] * sizes) + values * (vectors.T @ weights)
            ridge = _likeliest_ridge(values, pull)
            step = vectors @ (pull / (values + ridge)) - weights
            before, occam = cost + ridge * weights @ weights / 2, np.log1p(values / ridge).sum() / 2
            for halving in range(HALVINGS):
                trial = weights + step / 2**halving
                if self._cost(at(trial)) + ridge * trial @ trial / 2 < before:
                    weights = trial
                    break
            fit = self._with_noise(at(weights), noisy, scan=False)
            if fit.cost < cost - UPSET:  # the noise that hid the old errors can be a local optimum
                fit = _simplest_best([self._with_noise(replace(fit, levels=AS_GIVEN), noisy), fit])
            cost = fit.cost
            if cost + ridge * weights @ weights / 2 > before - SETTLED:
                break
        return replace(fit, cost=float(cost + ridge * weights @ weights / 2 + occam))


def _simplest_best(fits: Sequence[_Fit]) -> _Fit:
    """The first whose cost is about the lowest."""
    lowest = min(fit.cost for fit in fits)
    return next(fit for fit in fits if fit.cost <= lowest + WORTHWHILE)


def _likeliest_ridge(values: Array, pull: Array) -> float:
    """The prior precision with most evidence, for a Gram matrix's eigenvalues and right side."""
    ridges = max(values[-1], 1e-300) * np.logspace(-14, 2, 65)[:, None]
    costs = (np.log1p(values / ridges) - pull**2 / (values + ridges)).sum(axis=1)
    return float(ridges[costs.argmin(), 0])
