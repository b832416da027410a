"""What a model's transition and observation are given beside the state."""

from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import sympy
from numpy.typing import ArrayLike
from sympy import Expr, Symbol

from signalbench.errors import InputError
from signalbench.models import integration
from signalbench.models.distributions import Distribution, Normal
from signalbench.models.distributions.arguments import expressions, vector
from signalbench.models.distributions.combined import as_distribution
from signalbench.models.distributions.randomness import Randomness
from signalbench.models.integration import MOST_PASSES
from signalbench.models.nodes import (
    Bound,
    Checked,
    Choice,
    Constants,
    Element,
    Named,
    Sum,
)

_open_sums: ContextVar[int] = ContextVar("open_sums", default=0)


class Draw(NamedTuple):
    """One call of `step.draw`."""

    distribution: Distribution
    values: list[Expr]
    counters: tuple[Symbol, ...]  # of the loops around it


@dataclass(frozen=True)
class Step:
    """What is known about row t before it is observed, and the means to take sub-steps.

    Parameters
    ----------
    index : t, which is 1 for the first observation
    dt : the time since the previous row; 1 where no times are given
    inputs : the row's inputs, as an array

    >>> import signalbench as sb
    >>> class Decay(sb.Model):
    ...     def initial(self):
    ...         return sb.Exactly(1)
    ...     def transition(self, x, step):
    ...         return sb.Exactly(step.integrate(lambda x: -x, x))
    ...     def observation(self, x, step):
    ...         return sb.Normal(x, 0.01)
    >>> sb.simulate(Decay(), 1).states.round(6).item()
    0.367879
    """

    index: Any
    dt: Any
    inputs: Any
    random: Randomness = field(default_factory=lambda: Randomness("step"), repr=False)
    stand_ins: Iterator[list[Expr]] | None = field(default=None, repr=False)  # for the draws
    draws: list[Draw] = field(default_factory=list, repr=False)

    def draw(self, distribution: Any) -> Any:
        """A new random value from a distribution: a scalar, or an array if it has several."""
        distribution = as_distribution(distribution)
        if self.stand_ins is None:
            values = [Named(value) for value in distribution.draw_with(self.random)]
        else:
            values = next(self.stand_ins)
        self.draws.append(Draw(distribution, values, self.random.counters))
        return state_like(values)

    def repeat(self, advance: Callable[[Any], Any], x: Any, times: int) -> Any:
        """`x` after `advance` has replaced it `times` times. `advance` may use `step.draw`.

        Unlike a Python loop, it takes no longer to compile for many passes than for one.
        """
        _check_passes("times", times)
        start = vector("x", x)

        def body(_: Expr, values: np.ndarray) -> list[Expr]:
            return _sized("the function", advance(state_like(values)), len(start))

        return state_like(integration.looped(self.random, body, start, times))

    def integrate(
        self,
        rates: Callable[[Any], Any],
        x: Any,
        duration: Any = None,
        substeps: int | None = None,
        diffusion: Callable[[Any], Any] | None = None,
    ) -> Any:
        """The solution of dx = rates(x) dt + diffusion(x) dW, `duration` after `x`.

        The duration is `step.dt` by default. `diffusion` gives a standard deviation for each
        component, or a matrix with a column for each source of noise. The sub-steps are chosen as
        it goes, so that a long gap is as accurate as a short one. With `substeps` they are that
        many equal ones: classical Runge-Kutta's, or with a diffusion Euler and Maruyama's.
        """
        start, random = vector("x", x), self.random
        (span,) = vector("duration", self.dt if duration is None else duration)
        if substeps is not None:
            _check_passes("substeps", substeps)

        def f(values: Any) -> np.ndarray:
            result = _sized("rates", rates(state_like(values)), len(start))
            return np.array([Named(value) for value in result], dtype=object)

        def g(values: Any) -> np.ndarray:
            spread = expressions("diffusion", diffusion and diffusion(state_like(values)))
            if spread.ndim > 2 or (spread.ndim and len(spread) != len(start)):
                raise InputError(f"diffusion must have {len(start)} rows, not shape {spread.shape}")
            return spread

        def noise(spread: np.ndarray, h: Expr) -> np.ndarray:
            if spread.ndim == 2:
                return spread @ np.atleast_1d(self.draw(Normal([0] * spread.shape[1], h)))
            return spread * np.atleast_1d(self.draw(Normal([0] * len(start), h)))

        if substeps is None and diffusion is None:
            end = integration.flow(random, f, start, span)
        elif substeps is None:
            end = integration.noisy_flow(random, f, g, noise, start, span)
        elif diffusion is None:
            end = integration.runge_kutta(random, f, start, span / substeps, substeps)
        else:
            end = integration.euler_maruyama(random, f, g, noise, start, span / substeps, substeps)
        return state_like(end)


def choose(index: Any, options: Any) -> Any:
    """`options[index]`, for an index that is a state or another symbol.

    Parameters
    ----------
    index : a whole number from 0, such as a regime
    options : a list or vector of values, or a matrix of which one row is chosen

    >>> import signalbench as sb
    >>> sb.choose(1, [[0.9, 0.1], [1, 0]]).tolist()
    [1, 0]
    """
    table, (index,) = expressions("options", options), vector("index", index)
    if not table.ndim or not table.size:
        raise InputError("choose needs a list of options")
    complaint = f"the index of choose must be from 0 to {len(table) - 1}"
    if index.is_Number:
        if float(index) not in range(len(table)):
            raise InputError(f"{complaint}, not {index}")
        return table[int(index)]
    index = Checked(index, sympy.Or(*(sympy.Eq(index, i) for i in range(len(table)))), complaint)
    chosen = np.empty(table.shape[1:], dtype=object)
    for position in np.ndindex(chosen.shape):
        chosen[position] = Choice(index, tuple(table[:, *position]))
    return chosen[()]


def summed(term: Callable[[np.ndarray], Any], table: ArrayLike) -> np.ndarray:
    """The sum of `term(row)` over the rows of a table of numbers, such as a network's units.

    Unlike Python's `sum`, it takes no longer to trace and compile for many rows than for one.
    """
    numbers, depth = Constants(table), _open_sums.get()
    if numbers.rows.ndim != 2 or not numbers.rows.size or not np.isfinite(numbers.rows).all():
        raise InputError("a sum needs a table of finite numbers, with a row for each term")
    row = tuple(Bound.of("entry", depth, k) for k in range(numbers.rows.shape[1]))
    opened = _open_sums.set(depth + 1)
    try:
        terms = vector("the term", term(np.array(row, object)))
    finally:
        _open_sums.reset(opened)
    total = Sum(numbers, row, tuple(terms))
    return np.array([Element(total, i) for i in range(len(terms))], object)


def state_like(values: Any) -> Any:
    """A lone value as a scalar, and several as a new array."""
    return values[0] if len(values) == 1 else np.array(values, dtype=object)


def _sized(what: str, result: Any, size: int) -> list[Expr]:
    values = vector(f"the result of {what}", result)
    if len(values) != size:
        raise InputError(f"{what} must return {size} values, as x has, not {len(values)}")
    return values


def _check_passes(name: str, count: object) -> None:
    if not isinstance(count, int | np.integer) or not 1 <= count <= MOST_PASSES:
        raise InputError(
            f"{name} must be a whole number from 1 to {MOST_PASSES:,}, such as a field annotated "
            f"as int, not {count!r}"
        )
