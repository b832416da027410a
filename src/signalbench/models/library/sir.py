from typing import Annotated, Any, Literal

import sympy
from pydantic import Field

from signalbench.models.base import Model
from signalbench.models.distributions import Binomial, Exactly, NegativeBinomial
from signalbench.models.step import Step


class SIR(Model):
    """An epidemic in whole people. The defaults fit the measles in Consett in 1948, by week.

    The state is (susceptible, infected, recoveries since the last row). In each sub-step of length
    h, Binomial(S, 1 - exp(-beta I h / N)) fall ill and Binomial(I, 1 - exp(-mu h)) recover. A
    report is negative binomial.

    >>> import signalbench as sb
    >>> sb.simulate(sb.SIR(), 42).states.shape
    (42, 3)
    """

    beta: Annotated[float, Field(ge=0)] = 3.788053
    """Infections by one case in a unit of time, where all others are susceptible."""
    mu: Annotated[float, Field(ge=0)] = 2.0
    """Rate of recovery."""
    rho: Annotated[float, Field(ge=0, le=1)] = 0.0578516
    """Share of cases that are reported."""
    eta: Annotated[float, Field(ge=0, le=1)] = 0.5884615
    """Share of the population that is susceptible at the start."""
    dispersion: Annotated[float, Field(gt=0)] = 10.0
    """A report of mean m has variance m + m^2 / dispersion."""
    population: Annotated[int, Field(ge=1)] = 38_000
    """N."""
    initial_infected: Annotated[int, Field(ge=0)] = 1
    """Cases one step before the first observation."""
    substeps: Annotated[int, Field(ge=1)] = 7
    """Sub-steps between two rows."""
    reports: Literal["recoveries", "infected"] = "recoveries"
    """What a report counts: the recoveries since the last row, or those ill at the time."""

    def initial(self) -> Exactly:
        return Exactly([sympy.floor(self.eta * self.population + 0.5), self.initial_infected, 0])

    def transition(self, x: Any, step: Step) -> Exactly:
        h = step.dt / self.substeps

        def advance(counts: Any) -> list[Any]:
            susceptible, infected, recoveries = counts
            force = self.beta * infected * (1 / self.population)
            caught = step.draw(Binomial(susceptible, 1 - sympy.exp(-force * h)))
            healed = step.draw(Binomial(infected, 1 - sympy.exp(-self.mu * h)))
            return [susceptible - caught, infected + caught - healed, recoveries + healed]

        return Exactly(step.repeat(advance, [x[0], x[1], 0], self.substeps))

    def observation(self, x: Any, step: Step) -> NegativeBinomial:
        cases = x[2] if self.reports == "recoveries" else x[1]
        return NegativeBinomial(self.rho * cases, self.dispersion)
