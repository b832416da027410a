"""The extended Kalman filter and smoother of a corrected model."""

from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from signalbench.backends.c import scalar
from signalbench.backends.c.series import call
from signalbench.core.arrays import Array
from signalbench.core.beliefs import Belief
from signalbench.filters.gaussian.corrected import KalmanRun, Kernel, definitions
from signalbench.hybrid.model import PARTS, Corrections, Part
from signalbench.models.formulas import jacobian
from signalbench.models.problem import Problem
from signalbench.models.tracing import SymbolicModel

SOURCE = Path(__file__).with_name("corrected.c")
TABLE_ENTRIES = 2**19  # of the sensitivities that are held at once


class CorrectedRun(KalmanRun):
    """Where the corrected model has no finite value, the filter starts afresh and says so."""

    def __init__(
        self,
        problem: Problem,
        corrections: Corrections,
        inflation: float = 1,
        smoothed_scale: float = 1,
    ) -> None:
        self._corrections, self._smoothed_scale = corrections, smoothed_scale
        units = [corrections[part].units for part in PARTS]
        sizes = [len(corrections.features.sources), *units, corrections.first is not None]
        block = np.concatenate([problem.parameters, [0], sizes, corrections.numbers()])
        kernel = Kernel("learned filter", SOURCE, header(problem.symbolic), block)
        super().__init__(problem, kernel, inflation=inflation)
        self._restarted = int(block[len(problem.parameters)])

    def _diagnose(self) -> str:
        if self._restarted:
            return (
                f"the filter diverged at row {self._restarted}, where its model has no usable "
                "value, and started afresh; look for an outlier there, or train on more rows"
            )
        return super()._diagnose()

    def _smooth(self) -> Belief:
        belief = super()._smooth()
        spreads = {k: self._smoothed_scale * v for k, v in belief.arrays().items() if k != "mean"}
        return replace(belief, **spreads)

    def normal_equations(self, part: Part) -> Array:
        """The Gram matrix of the whitened predictions' derivatives, and the whitened errors.

        There is a derivative in each of that part's weights, row by row. The errors come last.
        """
        count, (steps, observed) = self._corrections[part].weights.size, self.problem.y.shape
        carried, gram = np.zeros((count, self._states)), np.zeros((count + 1, count + 1))
        function = self._kernel.library(filtering=False).sensitivities
        given = self._inflation, self._track.block, PARTS.index(part), carried
        rows = max(TABLE_ENTRIES // (observed * (count + 1)), 1)
        for begin in range(0, steps, rows):
            end = min(begin + rows, steps)
            table = np.empty(((end - begin) * observed, count + 1))
            call(function, self._given, *given, table, begin, end)
            gram += table.T @ table
        return gram


@cache
def header(symbolic: SymbolicModel) -> str:
    functions = {"initial": [*symbolic.initial.mean, *symbolic.initial.covariance]}
    for part in PARTS:
        given = getattr(symbolic, part)
        functions[part] = [*given.mean, *given.covariance, *jacobian(given.mean, symbolic.state)]
    return (
        f"#define PARAMETERS {symbolic.parameter_count}\n"
        f"{definitions(symbolic)}{scalar.header(symbolic, functions)}"
    )
