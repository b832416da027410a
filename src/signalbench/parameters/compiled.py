"""A likelihood whose series are all scored by one call into C; see panel.h."""

import ctypes
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from sympy import Add, Expr, Symbol

from signalbench.backends.c import build
from signalbench.backends.c.series import address
from signalbench.core.arrays import Array
from signalbench.models.calculus import gradients
from signalbench.models.problem import Problem
from signalbench.parameters.diffuse import first_scored
from signalbench.parameters.likelihood import SeriesLikelihood


class _Panel(ctypes.Structure):
    _fields_ = (
        ("input_count", ctypes.c_int64),
        *(
            (name, ctypes.c_void_p)
            for name in ("edges", "skipped", "y", "inputs", "dt", "table", "tape")
        ),
    )


class CompiledLikelihood(SeriesLikelihood):
    """`source` includes panel.h. Its tape takes `tape` numbers for each row and for x_0."""

    has_gradient = True

    def __init__(
        self,
        problems: Sequence[Problem],
        source: Path,
        header: str,
        tape: int,
        table: Array,
        diffuse: bool = False,
    ) -> None:
        super().__init__(problems)
        steps = [problem.steps for problem in problems]
        self._build, self._tape = (source, header), tape * (1 + max(steps))
        self._arrays = [
            np.cumsum([0, *steps], dtype=np.int64),
            np.array([first_scored(problem, diffuse) for problem in problems], np.int64),
            *(np.concatenate([getattr(one, k) for one in problems]) for k in ("y", "inputs", "dt")),
            np.ascontiguousarray(table, float),
        ]

    def terms(
        self, parameters: Array, series: np.ndarray, seed: int, slopes: Array | None
    ) -> Array:
        (function, panel, _), values = self._loaded, np.empty(len(series))
        given = self._laid_out(parameters)
        sums = None if slopes is None else address(slopes)
        sizes = given.shape[1], len(given) == 1
        function(panel, address(given), *sizes, address(series), len(series), address(values), sums)
        return values

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_loaded"}

    def _laid_out(self, parameters: Array) -> Array:
        """Each row as the C file takes it."""
        return np.ascontiguousarray(parameters)

    @cached_property
    def _loaded(self) -> tuple[Any, Any, Array]:
        function, tape = build.load(*self._build).likelihoods, np.empty(self._tape)
        pointer, count = ctypes.c_void_p, ctypes.c_int64
        function.argtypes = [pointer, pointer, count, count, pointer, count, pointer, pointer]
        function.restype = None
        panel = _Panel(self._arrays[3].shape[1], *map(address, [*self._arrays, tape]))
        return function, ctypes.pointer(panel), tape


def pulled_back(
    results: Iterable[Expr], weights: Sequence[Any], variables: Sequence[Symbol]
) -> list[Expr]:
    """The slope in each variable of the weighted sum of the results, for fixed weights."""
    terms: list[list[Expr]] = [[] for _ in variables]
    for weight, slopes in zip(weights, gradients(list(results), variables), strict=True):
        for j, slope in slopes.items():
            terms[j].append(weight * slope)
    return [Add(*own) for own in terms]
