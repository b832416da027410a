"""The linear model to which ARIMA, additive exponential smoothing and Theta all reduce.

z_t = y_t - b . u_t
z_t = c + sum_k a_k z_{t-k} + e_t + sum_k m_k e_{t-k},  e_t ~ N(0, s)

Differences are part of a. Predictions and the likelihood are exact, given the first len(a) values.
"""

import ctypes
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path

import numpy as np

from signalbench.backends.c import build
from signalbench.backends.c.series import invoke
from signalbench.core.arrays import Array
from signalbench.core.memory import Memory

MOST_EXACT_STATES = 400  # with more, no covariance is kept, and the first errors count as zero
LONGEST_TRANSIENT = 1_000  # rows, or 12 for each state, after which it is taken to have settled
COUNTERS = 5  # the numbers before the arrays in arma.c's `Carried`


@dataclass(frozen=True)
class Arma:
    """A fitted model of one column."""

    ar: Array  # a
    ma: Array  # m
    variance: float  # s
    constant: float = 0.0  # c
    input_weights: Array = field(default_factory=lambda: np.zeros(0))  # b, or none

    @property
    def warm_up(self) -> int:
        return len(self.ar)

    def predict(
        self, column: Array, inputs: Array, horizons: Sequence[int], memory: Memory
    ) -> tuple[Array, Array]:
        """Means and variances, (horizons, steps); NaN until len(a) rows have begun the series."""
        known = np.einsum("ti,i->t", inputs[:, : len(self.input_weights)], self.input_weights)
        states, count = max(len(self.ar), len(self.ma), 1), len(horizons)
        exact, size = states < MOST_EXACT_STATES, states + 1
        ar, ma = np.zeros((2, size))
        ar[: len(self.ar)], ma[: len(self.ma)] = self.ar, self.ma
        carried = np.zeros(COUNTERS + size + (size**2 if exact else size))
        carried[:] = memory.kept.get("carried", 0)
        found = np.full((len(column), 2, count), np.nan)
        invoke(
            library().predict,
            *(len(column), states, max(len(self.ar), 1), exact, max(LONGEST_TRANSIENT, 12 * size)),
            *(ar, ma, float(self.constant), count, np.array(horizons, np.int64), column - known),
            *(carried, np.empty((count + 3, states + count)), found),
        )
        memory.kept["carried"] = carried
        late = [memory[h].delayed(found[..., i], h - 1, np.nan) for i, h in enumerate(horizons)]
        mean, variance = np.transpose(late, (2, 0, 1))
        return known + mean, self.variance * variance


def whitener(
    table: Array, constants: Array, lags: int, errors: int, exact: bool = True
) -> Callable[[Array, Array], tuple[Array, Array]]:
    """From a and m, of lengths `lags` and `errors`, to the columns' standardised innovations.

    The second array has each row's standard deviation. A search calls this thousands of times, so
    both are written over by the next call. The table has no gaps, and each column has its own c.
    Without `exact`, the errors before the first count as zero.
    """
    states = max(lags, errors, 1)
    ar, ma = np.zeros((2, states + 1))
    whitened, deviations = np.empty(table.shape), np.empty(len(table))
    work = np.empty((table.shape[1] + 2, states + 1))
    arrays = ar, ma, constants, np.ascontiguousarray(table), work, whitened, deviations
    run = partial(
        library().whiten,
        *map(ctypes.c_int64, (*table.shape, states, lags, exact and states < MOST_EXACT_STATES)),
        *(one.ctypes.data_as(ctypes.c_void_p) for one in arrays),  # each keeps its array alive
    )

    def whiten(a: Array, m: Array) -> tuple[Array, Array]:
        ar[:lags], ma[:errors] = a, m
        run()
        return whitened, deviations

    return whiten


def impulse_response(ar: Array, steps: int) -> Array:
    """The effect of one error on z, in its own row and those after it, where m is zero."""
    impulse = np.eye(steps, 1)
    return whitener(impulse, np.zeros(1), 0, len(ar), exact=False)(ar[:0], -ar)[0][:, 0]


@cache
def library() -> ctypes.CDLL:
    return build.load(Path(__file__).with_name("arma.c"))
