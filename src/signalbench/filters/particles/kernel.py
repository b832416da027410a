"""Own the memory of a particle filter, and drive its C a few rows at a time."""

from __future__ import annotations

import ctypes
import math
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError
from ctypes import addressof, c_double, c_int64, c_void_p
from functools import cache
from pathlib import Path
from typing import Any, Protocol, get_args

import numpy as np
from numpy.typing import DTypeLike, NDArray

from signalbench.backends.c import build
from signalbench.backends.c.series import (
    STREAM_WORDS,
    Argument,
    Series,
    address,
    aligned,
    chunks,
    invoke,
)
from signalbench.core.arrays import Array
from signalbench.core.beliefs import Belief, levels_for
from signalbench.errors import InputError
from signalbench.filters.particles.header import Kind, header
from signalbench.filters.particles.summary import Summary
from signalbench.models.problem import Problem
from signalbench.models.tracing import SymbolicModel

PADDING = 16  # arrays of particles hold a whole number of the widest vectors
BUCKETS = 2  # as in paths.h
BRIEF = 1_000_000  # particle-steps that are not worth dividing for the sake of Ctrl-C
HISTORY_BYTES = 1_500_000  # a stretch of history this small stays in the CPU's cache
MOST_BYTES = 4_000_000_000

_STREAM = ("stream", ctypes.c_uint64 * STREAM_WORDS)


def _all(kind: type, names: str) -> list[tuple[str, Any]]:
    return [(name, kind) for name in names.split()]


class _Position(ctypes.Structure):
    _fields_ = (("row", c_int64), *_all(c_double, "log_normaliser peak ess"), _STREAM)


class _Cloud(ctypes.Structure):
    _fields_ = (
        *_all(c_int64, "count width states"),
        ("resample_below", c_double),
        *_all(c_void_p, "x log_weight weight ancestors"),
        ("now", _Position),
    )


class _Filter(ctypes.Structure):
    _fields_ = (("series", Series), *_all(c_void_p, "guide varying"), ("cloud", _Cloud))


class _Watcher(ctypes.Structure):
    _fields_ = (("records", c_void_p), ("stuck", c_int64), _STREAM)


class Lookahead(ctypes.Structure):
    _fields_ = (("horizon", c_int64), *_all(Summary, "states observations"), _STREAM)


class _History(ctypes.Structure):
    _fields_ = (("first", c_int64), *_all(c_void_p, "x cumulative ancestors"))


class _Paths(ctypes.Structure):
    _fields_ = (
        *_all(c_int64, "count width whole reserve_lag"),
        *_all(c_void_p, "chosen reserve table x lineages"),
        _STREAM,
    )


def record_type(observed: int) -> np.dtype:
    """What a watched filter records of each row; see `Record` in monitor.h."""
    numbers = _all(float, "log_density ess survivors impoverished undefined rigid")
    return np.dtype([*numbers, ("mean", float, (observed,)), ("variance", float, (observed,))])


@cache
def library(
    symbolic: SymbolicModel, kind: Kind = "bootstrap", varying: tuple[int, ...] = ()
) -> ctypes.CDLL:
    """One kind of filter, built for one model."""
    return build.load(source(kind), header(symbolic, kind, varying))


def source(kind: Kind) -> Path:
    # Spelt out, since a cell's key covers the C files that its modules name.
    names = ("bootstrap.c", "guided.c", "laplace.c", "controlled.c", "swarm.c")
    return Path(__file__).with_name(names[get_args(Kind).index(kind)])


def generators(seed: int) -> Iterator[np.random.Generator]:
    """The filter's own; its monitor's; and that of its predictions and paths."""
    return (np.random.default_rng(key) for key in ([seed], [seed, 2], [seed, 1]))


def measure(function: Any, *arguments: Argument) -> float:
    """`invoke`, for a function whose last argument is where to write a double."""
    result = c_double()
    invoke(function, *arguments, addressof(result))
    return result.value


def twisted_library(symbolic: SymbolicModel) -> ctypes.CDLL:
    return library(symbolic, "laplace" if symbolic.linear_dynamics else "controlled")


class Guide(Protocol):
    """Steers the particles with what later rows say; see guides.py."""

    def fit(self, kernel: Filter, rows: Array) -> float:
        """Write the twist for the kernel's parameters to `rows`, which is (steps + 1, size).

        Returns what to add to the log-likelihood. If that is not finite, the twist is not used.
        """


class Filter:
    """A filter over one series, which can be started again with other parameters.

    Another thread can abandon its work by setting `stop`. `build` is the `library` to run, where
    that is not the one which the guide, or the lack of one, calls for.
    """

    def __init__(
        self,
        problem: Problem,
        particles: int,
        resample_below: float = 0.5,
        guide: Guide | None = None,
        stop: threading.Event | None = None,
        build: ctypes.CDLL | None = None,
    ) -> None:
        self.problem, self.particles, self._guide, self._stop = problem, particles, guide, stop
        self.library = build or (twisted_library if guide else library)(problem.symbolic)
        self.states, self.width = problem.symbolic.state_size, padded(particles)
        self.parameters = problem.parameters.copy()
        self.ancestors = zeros(self.width + 2, dtype=np.int32)
        self._x, self._log_weight = zeros(2, self.states, self.width), zeros(self.width)
        if guide:
            self._twist = zeros(problem.steps + 1, invoke(self.library.guide_row_size))
        series = _addresses(self.parameters, problem.y, problem.inputs, problem.dt)
        x, log_weight, ancestors = _addresses(self._x, self._log_weight, self.ancestors)
        sizes = particles, self.width, self.states
        self._c = _Filter(
            series=Series(*problem.inputs.shape, *series),
            cloud=_Cloud(*sizes, resample_below, x, log_weight, None, ancestors),
        )
        # The series comes first, so this is its address too.
        self.address, self._now = addressof(self._c), self._c.cloud.now
        self._watcher: _Watcher | None = None

    def watch(self) -> NDArray[np.void]:
        """From the next start on, fill in a `record_type` for each row."""
        self._records = np.zeros(self.problem.steps, record_type(self.problem.y.shape[1]))
        self._watcher = _Watcher(self._records.ctypes.data)
        return self._records

    def keep_weights(self) -> None:
        """From the next start on, keep the particles' weights, which summaries need."""
        self._weight = zeros(self.width)
        self._c.cloud.weight = self._weight.ctypes.data

    def weights(self) -> Array:
        """After the latest row. The largest is 1."""
        return np.exp(self._log_weight[: self.particles] - self._now.peak)

    def vary(self, count: int) -> Array:
        """Room for the parameters that differ between particles: (count, width)."""
        self._varying = zeros(count, self.width)
        self._c.varying = self._varying.ctypes.data
        return self._varying

    def log_likelihood(self, parameters: Array, seed: int) -> float:
        """The logarithm of an unbiased estimate of the likelihood."""
        log_normaliser = self._prepare(parameters)
        if self._c.guide and self.problem.symbolic.linear_gaussian:
            return log_normaliser  # every weight would be 1
        self._begin(seed, log_normaliser)
        self.advance(self.problem.steps)
        return self.log_likelihood_so_far()

    def log_likelihood_so_far(self) -> float:
        return measure(self.library.log_likelihood_so_far, self.address)

    def start(self, parameters: Array, seed: int) -> None:
        """Draw x_0. From the same seed, every kind of pass sees the same particles."""
        self._begin(seed, self._prepare(parameters))

    def advance(self, until: int) -> None:
        self._run(self.library.advance, until)

    def cloud(self) -> Array:
        """The particles after the latest row: (states, particles)."""
        return self._live()[0][:, : self.particles]

    def filter(self, levels: Sequence[float], covariances: Array | None = None) -> Belief:
        """Each row's state, with its quantiles at any `levels`. It needs `keep_weights`."""
        steps = self.problem.steps
        out, scratch = Summary(steps, self.states, levels), zeros(3 + self.states, self.width)
        self._run(self.library.filter, steps, scratch, addressof(out), covariances, effort=4)
        return out.belief()

    def predict(self, horizons: Sequence[int]) -> list[list[Belief]]:
        """For each horizon, the state and the observation from so many rows back."""
        sizes, steps = (self.states, self.problem.y.shape[1]), self.problem.steps
        levels = [levels_for(steps, size) for size in sizes]
        check_room(8 * len(horizons) * steps * sum(sizes) * (2 + max(map(len, levels))))
        outs = [[Summary(steps, *one) for one in zip(sizes, levels, strict=True)] for _ in horizons]
        aheads = (Lookahead * len(horizons))()
        for i, (horizon, out) in enumerate(zip(horizons, outs, strict=True)):
            aheads[i] = Lookahead(horizon, *out, _stream(self._side_random()))
        scratch = zeros(3 + 3 * sum(sizes), self.width)
        arguments = len(horizons), addressof(aheads), scratch
        self._run(self.library.predict, steps, *arguments, effort=sum(4 + h for h in horizons))
        return [[one.belief() for one in out] for out in outs]

    def paths(self, count: int, whole: bool = False) -> Iterator[tuple[slice, Array]]:
        """Smoothed trajectories, as stretches of rows from the last: (rows, states, count).

        Each stretch overwrites the one before. Afterwards `lineages` has the effective number of
        paths at each row where they came near to merging, and is infinite elsewhere. Paths that
        are about to merge give way to fresh ones, unless they must be `whole`.
        """
        steps, width, random = self.problem.steps, padded(count), self._side_random()
        chosen, reserve = (zeros(width + 2, dtype=np.int32) for _ in range(2))
        table, x = zeros(BUCKETS * self.width + 2, dtype=np.int32), zeros(self.states, width)
        lineages = np.full(steps + 1, np.inf)
        self.lineages = lineages[1:]
        arrays = _addresses(chosen, reserve, table, x, lineages)
        self._paths = paths = _Paths(count, width, whole, -1, *arrays, _stream(random))
        for rows, history, kept in self._histories(max(self.width, count)):
            if rows.stop == steps:  # the paths end on particles chosen systematically by weight
                cumulative = self._live()[2][: self.particles]
                levels = (np.arange(count) + 1 - random.random()) / count * cumulative[-1]
                chosen[:width] = np.resize(cumulative.searchsorted(levels), width)
                x[:] = self.cloud()[:, chosen[:width]]
                out = zeros(len(kept), *x.shape)
            last = rows.stop - 1
            invoke(
                self.library.retrace, self.address, last, addressof(history), addressof(paths), out
            )
            yield rows, out[: rows.stop - rows.start, :, :count]

    def smooth(self, count: int) -> Belief:
        """Each row's state, from so many `paths`."""
        shape = self.problem.steps, self.states
        out, scratch = Summary(*shape, levels_for(*shape)), zeros(4, padded(count))
        for rows, x in self.paths(count):
            where = addressof(self._paths), rows.start, rows.stop
            invoke(self.library.summarise_paths, *where, x, scratch, addressof(out))
        return out.belief()

    def clouds(self) -> Iterator[tuple[int, Array]]:
        """Each t from the last down to 0, with the particles for x_t: (states, width)."""
        for rows, _, x in self._histories(self.width):
            if rows.stop == self.problem.steps:
                yield rows.stop, self._live()[0]
            for t in reversed(range(rows.start, rows.stop)):
                yield t, x[t - rows.start]

    def fit_guide(self, parameters: Array) -> float:
        """Take up the parameters. Returns the guide's part of the log-likelihood, or NaN."""
        self.parameters[:] = parameters
        self.check_stop()
        return self._guide.fit(self, self._twist) if self._guide else math.nan

    def check_stop(self) -> None:
        if self._stop and self._stop.is_set():
            raise CancelledError

    def _histories(self, width: int) -> Iterator[tuple[slice, _History, Array]]:
        """The filter's history in stretches, from the last, each with its particles.

        The filter is saved at the start of each stretch and run again from there, so memory grows
        with the square root of the steps. It is left at the end of the series.
        """
        steps, row_bytes = self.problem.steps, 8 * (self.states + 2) * width
        rows = min(steps, max(math.isqrt(steps), HISTORY_BYTES // row_bytes))
        firsts = range(0, steps, rows)
        check_room(row_bytes * (rows + len(firsts)))
        saved = []
        for first in firsts:
            self.advance(first)
            saved.append(self._save())
        x, cumulative = zeros(rows, self.states, self.width), zeros(rows, self.width)
        ancestors = zeros(rows, self.width, dtype=np.int32)
        history = _History(0, *_addresses(x, cumulative, ancestors))
        for first in reversed(firsts):
            self._restore(*saved.pop())
            history.first, until = first, min(first + rows, steps)
            # Only the last stretch has not been run, and recorded, already.
            self._run(self.library.remember, until, addressof(history), watched=until == steps)
            if until == steps:
                finished = self._save()
            yield slice(first, until), history, x
        self._restore(*finished)

    def _prepare(self, parameters: Array) -> float:
        log_normaliser = self.fit_guide(parameters)
        # Where the twist overflows, the unguided filter is still unbiased.
        usable = math.isfinite(log_normaliser)
        self._c.guide = self._twist.ctypes.data if usable else None
        return log_normaliser if usable else 0.0

    def _begin(self, seed: int, log_normaliser: float) -> None:
        self._seed, self._now.log_normaliser = seed, log_normaliser
        random = generators(seed)
        self._now.stream = _stream(next(random))
        if self._watcher:
            self._watcher.stream = _stream(next(random))
        invoke(self.library.begin, self.address)

    def _side_random(self) -> np.random.Generator:
        """Randomness that leaves the filter's own untouched."""
        return [*generators(self._seed)][-1]

    def _run(
        self,
        function: Any,
        until: int,
        *rest: Argument,
        effort: int = 1,
        watched: bool = True,
    ) -> None:
        first, until = self._now.row, int(until)
        watcher = addressof(self._watcher) if self._watcher and watched else None
        brief = (until - first) * effort * self.states * self.width < BRIEF
        for _, end in [(0, until - first)] if brief else chunks(until - first):
            self.check_stop()
            invoke(function, self.address, watcher, first + end, *rest)

    def _live(self) -> list[Array]:
        """The states, the log-weights and the weights' running sum; see cloud.h."""
        turn = self._now.row % 2
        return [self._x[turn], self._log_weight, self._x[1 - turn, 0]]

    def _save(self) -> tuple[bytes, list[Array]]:
        return bytes(self._now), [array.copy() for array in self._live()]

    def _restore(self, position: bytes, arrays: list[Array]) -> None:
        ctypes.memmove(addressof(self._now), position, len(position))
        for live, array in zip(self._live(), arrays, strict=True):
            live[:] = array


def padded(count: int) -> int:
    return -(-count // PADDING) * PADDING


def check_room(size: int) -> None:
    if size > MOST_BYTES:
        raise InputError(
            f"this particle filter would need {size / 1e9:.0f} GB of memory, and the limit is "
            f"{MOST_BYTES / 1e9:.0f}; use fewer particles or a shorter series"
        )


def zeros(*shape: int, dtype: DTypeLike = float) -> NDArray[Any]:
    check_room(math.prod(shape) * np.dtype(dtype).itemsize)
    return aligned(*shape, dtype=dtype)


def _stream(random: np.random.Generator) -> Any:
    return _STREAM[1].from_buffer_copy(random.bit_generator.random_raw(STREAM_WORDS).tobytes())


def _addresses(*arrays: NDArray[Any]) -> list[int]:
    return list(map(address, arrays))
