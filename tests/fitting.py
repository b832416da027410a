"""Fitting a method to plain arrays, for the tests of the baselines."""

from pathlib import Path

import numpy as np

from signalbench.core.series import Series
from signalbench.core.tasks import Task
from signalbench.methods.bases.method import Context, Training

NILE = Path(__file__).parents[1] / "examples" / "nile.csv"


def series(values, inputs=None):
    values = np.asarray(values, float).reshape(len(values), -1)
    inputs = values[:, :0] if inputs is None else np.reshape(inputs, (len(values), -1))
    return Series(values, inputs)


def predicted(method, values, inputs=None, trained=None, horizon=1):
    """The estimate of every row, from a fit to the first `trained`."""
    whole, task = series(values, inputs), Task("predict", horizon)
    return method.fit(Training(whole[:trained], (task,), Context(seed=0))).estimate(whole, task)


def fitted(method, training):
    return method.fit(Training(training, (Task("predict", 1),), Context(seed=0)))


def forecast(method, values, steps):
    """The `steps` rows after the values, from a fit to them all."""
    known = series(values)
    return fitted(method, known).forecast(known, series(np.full(steps, np.nan)))


def coverage(estimate, values, start):
    lower, upper = (end[start:, 0] for end in estimate.observation.band())
    return np.mean((lower <= values[start:]) & (values[start:] <= upper))


def later_mse(estimate, values, start):
    return np.nanmean((estimate.observation.mean[start:, 0] - values[start:]) ** 2)


def nile():
    return np.loadtxt(NILE, delimiter=",", skiprows=1)[:, 1]
