"""A plug-in of cheap methods whose faults are chosen by the tests."""

import numpy as np
import sympy
from scipy import signal

import signalbench as sb
from signalbench.core import gaps
from signalbench.core.beliefs import Belief, Estimate
from signalbench.methods.bases.method import Method, Needs


class Smoother(Method):
    """Exponential smoothing, posing as a network. With a gain of 1 it repeats the last value."""

    family = "network"
    space = {"gain": {"low": 0.05, "high": 1.0}, "bias": [0.0, 1.0]}  # noqa: RUF012

    gain: float = 0.6
    bias: float = 0.0
    note: str = ""

    def estimate(self, fitted, series, task):
        last = gaps.carry_forward(series.observations, np.zeros(1), task.horizon)
        mean = signal.lfilter([self.gain], [1, self.gain - 1], last, axis=0) + self.bias
        return Estimate(observation=Belief(mean, np.full_like(mean, 2.0)))


class Erratic(Method):
    """Predicts zero, but goes wrong on any series that starts above zero."""

    fault: str = "nan"

    def estimate(self, fitted, series, task):
        mean, doubt = np.zeros_like(series.observations), ""
        if series.observations[0, 0] > 0:
            if self.fault == "raise":
                raise ValueError("<b>no</b> luck")
            if self.fault == "doubt":
                doubt = "the weights collapsed"
            else:
                mean[-3] = float(self.fault)
        return Estimate(observation=Belief(mean), unreliable=doubt)


class Doubler(Method):
    """Estimates the state as twice the observation."""

    @property
    def needs(self):
        return Needs(states=True)

    def supports(self, task):
        return task.kind == "filter"

    def estimate(self, fitted, series, task):
        return Estimate(state=Belief(2 * series.observations))


class Blend(Smoother):
    """Posing as an ensemble."""

    family = "ensemble"


class Plain(Smoother):
    """Posing as a classical method."""

    family = "baseline"


class Tutored(Smoother):
    """Posing as a network that learns from true states."""

    @property
    def needs(self):
        return Needs(states=True)

    def estimate(self, fitted, series, task):
        return Estimate(state=super().estimate(fitted, series, task).observation)


class Lucky(Smoother):
    """A network whose bias depends on its seed."""

    spread: float = 1.0

    def estimate(self, fitted, series, task):
        belief = super().estimate(fitted, series, task).observation
        bias = np.random.default_rng(fitted.context.seed).lognormal(0, self.spread)
        return Estimate(observation=Belief(belief.mean + bias))


class Columnwise(Method):
    """Repeats each column's last value, off by a share of that column's usual change."""

    shares: tuple[float, ...]

    def learn(self, training):
        return {"change": np.abs(np.diff(training.series.observations, axis=0)).mean(axis=0)}

    def estimate(self, fitted, series, task):
        last = gaps.carry_forward(series.observations, series.observations[0], task.horizon)
        return Estimate(observation=Belief(last + fitted.learned["change"] * self.shares))


class Bearing(sb.Model):
    """A target that stays due west, where the angle jumps between pi and -pi."""

    def initial(self):
        return sb.Normal(0, 1)

    def transition(self, x, step):
        return sb.Normal(0.5 * x, 1)

    def observation(self, x, step):
        return sb.Normal(sympy.atan2(x, -100), 1e-4)


class Reporter(Plain):
    """Reports a season, a transform and a level shift, as the baselines do."""

    def estimate(self, fitted, series, task):
        found = {"periods": [[7]], "powers": [0.0]}
        found["level_shifts"] = [{"row": 100, "column": 0, "size": 25.0}]
        return Estimate(
            observation=super().estimate(fitted, series, task).observation, diagnostics=found
        )
