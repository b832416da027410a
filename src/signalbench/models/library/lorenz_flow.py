from typing import Annotated, Any

from pydantic import Field

from signalbench.models.base import Variance
from signalbench.models.distributions import Normal
from signalbench.models.library.lorenz import Lorenz
from signalbench.models.step import Step


class LorenzFlow(Lorenz):
    """The Lorenz attractor's own flow, without process noise, observed at intervals.

    It is the "decimated" case of Revach et al. (2022). A filter that assumes an `order` has the
    coarse step of `Lorenz` in place of the flow.

    >>> import signalbench as sb
    >>> sb.simulate(sb.LorenzFlow(), 100).states.shape
    (100, 3)
    """

    process_variance: Variance = 0.0
    """Variance of the noise added to each state in each row."""
    order: Annotated[int, Field(ge=1, le=6)] | None = None  # type: ignore[assignment]
    """If given, a Taylor series of this order takes the place of the flow."""
    initial_variance: Variance = 1.0
    """Variance of each component of x_0 about 1."""
    substeps: Annotated[int, Field(ge=1)] = 20
    """Runge-Kutta steps between rows."""

    def transition(self, x: Any, step: Step) -> Normal:
        if self.order is not None:
            return super().transition(x, step)
        mean = step.integrate(lambda x: self.rates(x) @ x, x, self.interval, self.substeps)
        return Normal(mean, self.process_variance)
