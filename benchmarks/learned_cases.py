"""The cases on which the learned filters are measured, and how they are scored."""

from typing import NamedTuple

import numpy as np

import signalbench as sb
from signalbench.study.catalog import Catalog

ROWS, SEEDS = 10_000, range(5)
FILTER, SMOOTH = sb.Task("filter"), sb.Task("smooth")
QUIET = {"noise_variance": 0.01, "process_variance": 1e-4}
# The truth, what the filter is told instead, and the part that this makes wrong.
LORENZ = {
    "order 2": (sb.Lorenz(**QUIET), {"order": 2}, "transition"),
    "rotated": (sb.Lorenz(rotation=1, **QUIET), {"rotation": 0}, "observation"),
    "flow": (sb.LorenzFlow(), {"order": 2}, "transition"),
}
CATALOG = Catalog()


class Score(NamedTuple):
    mse: float
    coverage: float  # of the 95% band
    unreliable: str

    @property
    def decibels(self):
        return 10 * np.log10(self.mse)


def sample(model, steps, seeds):
    """A series with a sequence for each seed, and its states."""
    runs = [sb.simulate(model, steps, seed=seed) for seed in seeds]
    series = sb.Series.of([sb.Series(run.observations, run.inputs) for run in runs])
    return series, np.concatenate([run.states for run in runs])


def fit(name, model, training, seed=0, **settings):
    method = CATALOG.method(name)(**settings)
    context = sb.Context(seed, method.given_model(model, CATALOG.models))
    states = training[1] if method.needs.states else None
    return method.fit(sb.Training(training[0], (FILTER,), context, states))


def score(fitted, test, task=FILTER, components=slice(None), warm_up=0):
    estimate, states = fitted.estimate(test[0], task), test[1]
    (lower, upper), rows = estimate.state.band(), test[0].positions() >= warm_up
    mse = np.mean((estimate.state.mean - states)[rows][:, components] ** 2)
    return Score(mse, np.mean(((lower <= states) & (states <= upper))[rows]), estimate.unreliable)


class Targets:
    """Prints each figure beside its target, and remembers any miss."""

    met = True

    def at_most(self, title, values, limit, quiet=False):
        met = limit is None or bool(np.max(values) <= limit)
        if not (quiet and met):
            self._report(title, values, "" if limit is None else f"at most {limit:.4g}", met)

    def within(self, title, values, low, high):
        met = bool(low <= np.min(values) and np.max(values) <= high)
        self._report(title, values, f"{low} to {high}" if (low, high) != (0, 1) else "", met)

    def _report(self, title, values, target, met):
        self.met &= met
        span = f"{float(np.min(values)):.4g} to {float(np.max(values)):.4g}"
        print(f"{title:48} {span:20} {target:18} {'' if met else 'MISSED'}".rstrip(), flush=True)
