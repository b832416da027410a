"""Models and shorthand for the tests of the learned filters."""

import numpy as np
import sympy

import signalbench as sb
from signalbench.study.catalog import Catalog

FILTER, SMOOTH, PREDICT = sb.Task("filter"), sb.Task("smooth"), sb.Task("predict", 1)
CATALOG = Catalog()


class Compass(sb.Model):
    """A heading that goes round and round, pushed by an input and held back on one side."""

    drag: float = 0.3
    push: float = 0.2

    @property
    def input_count(self):
        return 1

    def initial(self):
        return sb.WrappedNormal(0, 0.1)

    def transition(self, x, step):
        turn = 0.5 + self.drag * sympy.sin(x) + self.push * step.inputs[0]
        return sb.WrappedNormal(x + turn, 0.002)

    def observation(self, x, step):
        return sb.WrappedNormal(x, 0.05)


class HalfSeen(sb.Lorenz96):
    """Only every other site has a sensor."""

    def observation(self, x, step):
        return sb.Normal(x[::2], self.noise_variance)


def sample(model, steps, seeds=(0,), missing=0.0):
    """A series with a sequence for each seed, and its states."""
    sequences, states = [], []
    for seed in seeds:
        random = np.random.default_rng([seed, 1])
        inputs = random.normal(size=(steps, model.input_count)) if model.input_count else None
        run = sb.simulate(model, steps, seed=seed, inputs=inputs)
        y = np.where(random.random(run.observations.shape) < missing, np.nan, run.observations)
        sequences.append(sb.Series(y, run.inputs))
        states.append(run.states)
    return sb.Series.of(sequences), np.concatenate(states)


def fit(name, model, training, tasks=(FILTER,), **settings):
    method = CATALOG.method(name)(**settings)
    context = sb.Context(0, method.given_model(model, CATALOG.models))
    states = training[1] if method.needs.states else None
    return method.fit(sb.Training(training[0], tasks, context, states))


def errors(fitted, test, task=FILTER, period=None):
    found = fitted.estimate(test[0], task).state.mean - test[1]
    return found if period is None else (found + period / 2) % period - period / 2


def mse(fitted, test, task=FILTER, period=None):
    return np.mean(errors(fitted, test, task, period) ** 2)


def coverage(fitted, test, task=FILTER):
    lower, upper = fitted.estimate(test[0], task).state.band()
    return np.mean((lower <= test[1]) & (test[1] <= upper))
