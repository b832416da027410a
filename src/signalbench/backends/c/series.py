"""How Python calls C: with int64_t, double and pointers, for an int64_t in return."""

import ctypes
import math
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from signalbench.models.problem import Problem

STREAM_WORDS = 32  # of the samplers' state; see random.h
CHUNK_SECONDS = 0.05  # Ctrl-C is heard only between calls
FIRST_CHUNK = 4
CHUNK_GROWTH = 256
CACHE_LINE = 64

Argument = NDArray[Any] | int | float | None


class Series(ctypes.Structure):
    """Mirrors `Series` in row.h."""

    _fields_ = (
        ("steps", ctypes.c_int64),
        ("input_count", ctypes.c_int64),
        *((name, ctypes.c_void_p) for name in ("p", "y", "inputs", "dt")),
    )


def invoke(function: Any, *arguments: Argument) -> int:
    """Arrays must be contiguous, and None is a null pointer."""
    function.restype = ctypes.c_int64
    return function(*map(_converted, arguments))


def call(function: Any, problem: Problem, *arguments: Argument) -> int:
    """The same, for a function that first takes a `const Series *`."""
    function.restype = ctypes.c_int64
    return function(_series(problem), *map(_converted, arguments))


def sweep(
    function: Any,
    problem: Problem,
    *arguments: Argument,
    backwards: bool = False,
    most: int | None = None,
) -> int:
    """`call` with the `begin` and `end` of one of the `chunks` after another, until it is not 0."""
    function.restype = ctypes.c_int64
    given = _series(problem), *map(_converted, arguments)
    for begin, end in chunks(problem.steps, backwards, most, function):
        if status := function(*given, ctypes.c_int64(begin), ctypes.c_int64(end)):
            return status
    return 0


def chunks(
    count: int, backwards: bool = False, most: int | None = None, function: Any = None
) -> Iterator[tuple[int, int]]:
    """Stretches that cover `count` rows, each sized by the time that the one before it took.

    Give `most` where a row may cost far more than those before it. A C `function` that has
    proved quick starts with more next time, since each call costs too.
    """
    done, size, start = 0, getattr(function, "first_chunk", FIRST_CHUNK), time.perf_counter()
    while done < count:
        size, began = min(size, most or size, count - done), time.perf_counter()
        yield (count - done - size, count - done) if backwards else (done, done + size)
        done += size
        seconds = max(time.perf_counter() - began, CHUNK_SECONDS / CHUNK_GROWTH)
        size = max(int(size * CHUNK_SECONDS / seconds), 1)
    if function:
        rate = count / max(time.perf_counter() - start, 1e-6)
        function.first_chunk = max(int(rate * CHUNK_SECONDS / CHUNK_GROWTH), FIRST_CHUNK)


def address(array: Any) -> int:
    """In a third of the time that `.ctypes` takes."""
    try:
        return ctypes.addressof(ctypes.c_char.from_buffer(array))
    except (TypeError, ValueError):  # it is read-only or empty
        return array.ctypes.data


def aligned(*shape: int, dtype: DTypeLike = float, at: int = 0) -> NDArray[Any]:
    """Zeros whose byte number `at` starts a cache line, so that no vector straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.zeros(size + CACHE_LINE, np.uint8)
    start = -(address(memory) + at) % CACHE_LINE
    return memory[start : start + size].view(dtype).reshape(shape)


def _series(problem: Problem) -> Any:
    arrays = (problem.parameters, problem.y, problem.inputs, problem.dt)
    return ctypes.byref(Series(*problem.inputs.shape, *map(address, arrays)))


def _converted(argument: Argument) -> Any:
    if isinstance(argument, int):
        return ctypes.c_int64(argument)
    if isinstance(argument, float):
        return ctypes.c_double(argument)
    return ctypes.c_void_p(None if argument is None else address(argument))
