"""Own the memory of a particle filter, and drive particles.c a few rows at a time."""

import ctypes
import math
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from ctypes import c_double, c_long, c_void_p
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from signalbench.backends.c import build, vectorised
from signalbench.backends.c.series import Series
from signalbench.core.arrays import Array
from signalbench.errors import InputError
from signalbench.models.problem import Problem
from signalbench.models.tracing import SymbolicModel

STREAM_WORDS = 32
PADDING = 16  # arrays of particles hold a whole number of the widest vectors
ALIGNMENT = 64
CALL_WORK = 4_000_000  # particle-steps in one call to C, which cannot be interrupted
HISTORY_BYTES = 4_000_000  # a stretch of history this small stays in the CPU's cache
MOST_BYTES = 4_000_000_000
NEWTON_STEPS, NEWTON_GAIN = 100, 0.05


class _Progress(ctypes.Structure):
    _fields_ = (
        ("row", c_long),
        *((name, c_double) for name in ("banked", "peak", "ess")),
        ("stream", ctypes.c_uint64 * STREAM_WORDS),
    )


class _Cloud(ctypes.Structure):
    _fields_ = (
        ("count", c_long),
        ("width", c_long),
        ("states", c_long),
        ("resample_below", c_double),
        *((name, c_void_p) for name in ("x", "log_weight", "ancestors")),
        ("now", _Progress),
    )


class _Filter(ctypes.Structure):
    _fields_ = (("series", Series), ("guide", c_void_p), ("health", c_void_p), ("cloud", _Cloud))


class _History(ctypes.Structure):
    _fields_ = (("first", c_long), *((name, c_void_p) for name in ("x", "cumulative", "ancestors")))


@cache
def library(symbolic: SymbolicModel, twisted: bool) -> ctypes.CDLL:
    """particles.c, built for one model."""
    loaded = build.load(
        Path(__file__).with_name("particles.c"), vectorised.header(symbolic, twisted)
    )
    # A letter for the result, and one for each argument.
    kinds: dict[str, Any] = {"p": c_void_p, "l": c_long, "d": c_double, "-": None}
    signatures = {"begin": "-p", "advance": "-pl", "filter": "-plpp", "predict": "-pllpppp"}
    signatures |= {"log_likelihood_so_far": "dp", "remember": "-plp", "retrace": "-plpplppp"}
    if twisted:
        signatures |= {"twist_start": "dpp", "twist_improve": "dppd", "twist_settle": "dpp"}
        signatures |= {"twist_row_size": "l"}
    for name, letters in signatures.items():
        function = getattr(loaded, name)
        function.restype, function.argtypes = kinds[letters[0]], [kinds[k] for k in letters[1:]]
    return loaded


class Filter:
    """A filter over one series, which can be started again with other parameters.

    Another thread can abandon its work by setting `stop`.
    """

    def __init__(
        self,
        problem: Problem,
        particles: int,
        resample_below: float = 0.5,
        twisted: bool = False,
        stop: threading.Event | None = None,
    ) -> None:
        self.problem, self.particles, self._stop = problem, particles, stop
        self._library = library(problem.symbolic, twisted)
        self._states, self._width = len(problem.symbolic.state), _padded(particles)
        self._parameters = problem.parameters.copy()
        self._x = _zeros(2, self._states, self._width)
        self._log_weight = _zeros(self._width)
        self._ancestors = _zeros(self._width + 2, dtype=np.int32)
        self._guide = _zeros(problem.steps + 1, self._library.twist_row_size()) if twisted else None
        series = _addresses(self._parameters, problem.y, problem.inputs, problem.dt)
        cloud = _addresses(self._x, self._log_weight, self._ancestors)
        self._c = _Filter(
            series=Series(*problem.inputs.shape, *series),
            cloud=_Cloud(particles, self._width, self._states, resample_below, *cloud),
        )
        self._address, self._now = ctypes.addressof(self._c), self._c.cloud.now

    def watch(self) -> Array:
        """From now on, record each row's ESS and how many weights exceed 1e-6 of the largest."""
        self._health = np.zeros((self.problem.steps, 2))
        self._c.health = self._health.ctypes.data
        return self._health

    def log_likelihood(self, parameters: Array, seed: int) -> float:
        """The logarithm of an unbiased estimate of the likelihood."""
        approximate = self._prepare(parameters)
        if self._c.guide and self.problem.symbolic.linear_gaussian:
            return approximate  # every weight would be 1
        self._begin(seed, approximate)
        self._run(self._library.advance, self.problem.steps)
        return self.log_likelihood_so_far()

    def log_likelihood_so_far(self) -> float:
        return self._library.log_likelihood_so_far(self._address)

    def start(self, parameters: Array, seed: int) -> None:
        """Draw x_0. From the same seed, every kind of pass sees the same particles."""
        self._begin(seed, self._prepare(parameters))

    def filter(self) -> Array:
        """The mean, variance, lower and upper limit of each row's state: (4, steps, states)."""
        out, scratch = np.empty((4, self.problem.steps, self._states)), _zeros(3, self._width)
        self._run(self._library.filter, self.problem.steps, *_addresses(scratch, out), effort=4)
        return out

    def predict(self, horizon: int) -> tuple[Array, Array]:
        """The same for the state and for the observation, from `horizon` rows before."""
        sizes = self._states, self.problem.symbolic.observation.size
        states, observations = (np.empty((4, self.problem.steps, size)) for size in sizes)
        scratch, stream = _zeros(3 + 3 * sum(sizes), self._width), _stream(self._side_random())
        arrays = _addresses(stream, scratch, states, observations)
        self._run(self._library.predict, self.problem.steps, horizon, *arrays, effort=8 + horizon)
        return states, observations

    def paths(self, count: int) -> Iterator[tuple[slice, Array]]:
        """Smoothed trajectories, as stretches of rows from the last: (rows, states, count).

        The filter is saved at the start of each stretch and run again from there, so memory grows
        with the square root of the steps.
        """
        steps, width, random = self.problem.steps, self._width, self._side_random()
        row_bytes = 8 * (self._states + 2) * max(width, count)
        rows = min(steps, max(math.isqrt(steps), HISTORY_BYTES // row_bytes))
        firsts = range(0, steps, rows)
        _check_room(row_bytes * (rows + len(firsts)))
        saved = []
        for first in firsts:
            self._run(self._library.advance, first)
            saved.append((bytes(self._now), [array.copy() for array in self._live()]))

        kept = _zeros(rows, self._states, width), _zeros(rows, width)
        ancestors = _zeros(rows, width, dtype=np.int32)
        history = _History(0, *_addresses(*kept, ancestors))
        at, stream = ctypes.addressof(history), _stream(random)
        for first in reversed(firsts):
            self._restore(*saved.pop())
            history.first, until = first, min(first + rows, steps)
            self._run(self._library.remember, until, at)
            if until == steps:
                chosen, x = self._ends(count, random)
                finished = bytes(self._now), [array.copy() for array in self._live()]
            out = np.empty((until - first, *x.shape))
            arrays = _addresses(chosen, x, out)
            self._library.retrace(
                self._address, until - 1, at, stream.ctypes.data, len(chosen), *arrays
            )
            yield slice(first, until), out[..., :count]
        self._restore(*finished)

    def _prepare(self, parameters: Array) -> float:
        """Fit the guide, if there is one, and return the log-likelihood of its approximation."""
        self._parameters[:] = parameters
        self._check_stop()
        if self._guide is None:
            return 0.0
        where = self._address, self._guide.ctypes.data
        if not self.problem.symbolic.linear_gaussian:
            score = self._library.twist_start(*where)
            for _ in range(NEWTON_STEPS):
                self._check_stop()
                before, score = score, self._library.twist_improve(*where, score)
                if not score - before > NEWTON_GAIN:
                    break
        approximate = self._library.twist_settle(*where)
        # Where the approximation overflows, the unguided filter is still unbiased.
        usable = math.isfinite(approximate)
        self._c.guide = where[1] if usable else None
        return approximate if usable else 0.0

    def _begin(self, seed: int, log_likelihood: float) -> None:
        self._seed, self._now.banked = seed, log_likelihood
        self._now.stream[:] = _stream(np.random.default_rng(seed)).tolist()
        self._library.begin(self._address)

    def _side_random(self) -> np.random.Generator:
        """Randomness that leaves the filter's own untouched."""
        return np.random.default_rng([self._seed, 1])

    def _run(self, function: Callable[..., None], until: int, *rest: int, effort: int = 1) -> None:
        rows = max(1, CALL_WORK // (effort * self._states * self._width))
        while self._now.row < until:
            self._check_stop()
            function(self._address, min(self._now.row + rows, until), *rest)

    def _check_stop(self) -> None:
        if self._stop and self._stop.is_set():
            raise CancelledError

    def _live(self) -> list[Array]:
        """The states, the log-weights and the weights' running sum; see cloud.h."""
        turn = self._now.row % 2
        return [self._x[turn], self._log_weight, self._x[1 - turn, 0]]

    def _restore(self, progress: bytes, arrays: list[Array]) -> None:
        ctypes.memmove(ctypes.addressof(self._now), progress, len(progress))
        for live, array in zip(self._live(), arrays, strict=True):
            live[:] = array

    def _ends(self, count: int, random: np.random.Generator) -> tuple[NDArray[np.int32], Array]:
        """Where the paths end: particles chosen systematically by weight, and their states."""
        x, _, cumulative = self._live()
        cumulative = cumulative[: self.particles]
        levels = (np.arange(count) + 1 - random.random()) / count * cumulative[-1]
        chosen = np.resize(cumulative.searchsorted(levels), _padded(count, 8)).astype(np.int32)
        return chosen, np.ascontiguousarray(x[:, chosen])


def _stream(random: np.random.Generator) -> NDArray[np.uint64]:
    return random.bit_generator.random_raw(STREAM_WORDS)


def _padded(count: int, unit: int = PADDING) -> int:
    return -(-count // unit) * unit


def _addresses(*arrays: NDArray[Any]) -> list[int]:
    return [array.ctypes.data for array in arrays]


def _check_room(size: int) -> None:
    if size > MOST_BYTES:
        raise InputError(
            f"this particle filter would need {size / 1e9:.0f} GB of memory, and the limit is "
            f"{MOST_BYTES / 1e9:.0f}; use fewer particles or a shorter series"
        )


def _zeros(*shape: int, dtype: DTypeLike = float) -> NDArray[Any]:
    """An array that starts on a cache line, so that no vector straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    _check_room(size)
    memory = np.zeros(size + ALIGNMENT - 1, np.uint8)
    start = -memory.ctypes.data % ALIGNMENT
    return memory[start : start + size].view(dtype).reshape(shape)
