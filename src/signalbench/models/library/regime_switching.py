from typing import Annotated, Any

from pydantic import Field

from signalbench.errors import InputError
from signalbench.models.base import Model, Variance
from signalbench.models.distributions import Bernoulli, Normal
from signalbench.models.step import Step, choose

Probability = Annotated[float, Field(ge=0, le=1)]


class RegimeSwitching(Model):
    """A level that jumps between two regimes. The defaults fit the federal funds rate by quarter.

    The state is 0 in the low regime and 1 in the high one, so its mean is the high one's
    probability. It is a stationary Markov chain, and y_t ~ N(the regime's mean, noise_variance).

    >>> import signalbench as sb
    >>> sorted(set(sb.simulate(sb.RegimeSwitching(), 1000).states.ravel().tolist()))
    [0.0, 1.0]
    """

    low_mean: float = 3.70877
    """Mean of an observation in regime 0."""
    high_mean: float = 9.556793
    """Mean of an observation in regime 1."""
    noise_variance: Variance = 2.107562**2
    """Variance of an observation about its regime's mean."""
    stay_low: Probability = 0.9820939
    """Probability that regime 0 lasts another step."""
    stay_high: Probability = 0.9496413
    """Probability that regime 1 lasts another step."""

    def __post_init__(self) -> None:
        if self.low_mean > self.high_mean:  # otherwise a fit could swap the regimes' names
            raise InputError("low_mean must not be above high_mean")

    def initial(self) -> Bernoulli:
        rise, fall = 1 - self.stay_low, 1 - self.stay_high
        return Bernoulli(1 / (1 + fall / rise))

    def transition(self, x: Any, step: Step) -> Bernoulli:
        return Bernoulli(choose(x, [1 - self.stay_low, self.stay_high]))

    def observation(self, x: Any, step: Step) -> Normal:
        return Normal(choose(x, [self.low_mean, self.high_mean]), self.noise_variance)
