"""Plug-ins that learn from true states, in ways whose results are known."""

import numpy as np

import signalbench as sb


class Offset(sb.Method):
    """The reading plus each state's mean distance from it, with no spread of its own."""

    @property
    def needs(self):
        return sb.Needs(states=True)

    def supports(self, task):
        return task.kind == "filter"

    def learn(self, training):
        return {"offset": np.nanmean(training.states - training.series.observations, axis=0)}

    def estimate(self, fitted, series, task):
        (offset,) = fitted.learned.values()  # so it fails if it is shown more than it learned
        return sb.Estimate(state=sb.Belief(series.observations + offset))


class Memoriser(Offset):
    """The mean training run, by the row's number: perfect if every run is the same."""

    def learn(self, training):
        runs = [training.states[rows] for rows in training.series.slices()]
        return {"run": np.mean(runs, axis=0)}

    def estimate(self, fitted, series, task):
        return sb.Estimate(state=sb.Belief(fitted.learned["run"][: len(series)]))
