"""The Kalman or extended Kalman filter's likelihood, with its gradient; see kalman_score.c."""

from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path

import numpy as np

from signalbench.backends.c import scalar
from signalbench.core.arrays import Array
from signalbench.errors import InputError
from signalbench.filters.gaussian.kernel import kalman_kernel, laid_out
from signalbench.filters.gaussian.objections import gaussian_objection
from signalbench.filters.gaussian.run import run_unchecked
from signalbench.filters.result import FilterResult
from signalbench.models.formulas import depends, jacobian, symbols
from signalbench.models.linear import LinearSystem
from signalbench.models.nodes import Loop, walk
from signalbench.models.problem import Problem
from signalbench.models.tracing import SymbolicModel
from signalbench.parameters.compiled import CompiledLikelihood, pulled_back
from signalbench.parameters.diffuse import DiffuseStart
from signalbench.parameters.likelihood import FilterLikelihood, SeriesLikelihood

# The most for one call into C: numbers on the tape, and rows x size³, so that Ctrl-C is prompt.
MOST_TAPE, MOST_WORK = 2**27, 2**31
MOST_NONLINEAR = 8  # states; their second derivatives grow with the cube


def kalman_serves(symbolic: SymbolicModel) -> bool:
    """Whether a Gaussian filter can run the model, and learn about its state."""
    if symbolic.linear_gaussian:
        return True
    return not gaussian_objection(symbolic) and depends(symbolic.observation.mean, symbolic.state)


def has_plain_sensor(symbolic: SymbolicModel) -> bool:
    """Whether its noise is Gaussian, with a spread that owes nothing to the state."""
    if symbolic.linear_gaussian:
        return True
    sensor = symbolic.observation
    return sensor.is_normal and not depends(sensor.variance, symbolic.state)


def kalman_likelihood(
    problems: Sequence[Problem], varying: Iterable[int], diffuse: bool = False
) -> SeriesLikelihood:
    """With a gradient in the parameters at the `varying` places, unless large or censored."""
    symbolic, longest = problems[0].symbolic, max(problem.steps for problem in problems)
    states, observed = symbolic.state_size, symbolic.observation_size
    small = symbolic.linear_gaussian or states <= MOST_NONLINEAR
    small &= symbolic.linear_gaussian or not symbolic.observation.is_censored
    small &= longest * states**2 < MOST_TAPE and longest * max(states, observed) ** 3 < MOST_WORK
    if small and (header := _header(symbolic, tuple(sorted({int(place) for place in varying})))):
        return _KalmanLikelihood(problems, header, diffuse)
    return FilterLikelihood(problems, _run, diffuse)


class _KalmanLikelihood(CompiledLikelihood):
    def __init__(self, problems: Sequence[Problem], header: str, diffuse: bool) -> None:
        states = problems[0].symbolic.state_size
        start = np.zeros(states + states**2) if diffuse else None
        kernel = kalman_kernel(problems[0], False, start, 1.0, False)
        source, header = Path(__file__).with_name("kalman_score.c"), kernel.header + header
        tape, self._settings = 3 + states + states**2, kernel.settings
        super().__init__(
            problems, source, f"#define FILTERING 1\n{header}", tape, self._settings, diffuse
        )
        self._start = DiffuseStart(problems) if diffuse else None

    def _laid_out(self, parameters: Array) -> Array:
        if self._start:
            self._settings[2:] = self._start(parameters[0])
        if (symbolic := self.problems[0].symbolic).has_matrices:
            return laid_out(symbolic, parameters)
        return super()._laid_out(parameters)


def _run(problem: Problem, seed: int, start: Array | None) -> FilterResult:
    return run_unchecked(problem, start)


def _jacobians_vary(symbolic: SymbolicModel, varying: tuple[int, ...]) -> bool:
    if symbolic.has_matrices:
        slots = symbolic.slots["transition_matrix"], symbolic.slots["observation_matrix"]
        return any(slot.start <= place < slot.stop for slot in slots for place in varying)
    slopes = jacobian([*symbolic.transition.mean, *symbolic.observation.mean], symbolic.state)
    return depends(slopes, [*symbolic.state, *(symbolic.parameters[place] for place in varying)])


@cache
def _header(symbolic: SymbolicModel, varying: tuple[int, ...]) -> str:
    """What the C files need beside the filter's own header; nothing if there is no gradient."""
    lines = [
        f"#define PARAMETERS {symbolic.parameter_count}\n",
        f"#define LINEAR {symbolic.linear_gaussian:d}\n",
        f"#define JACOBIANS_VARY {_jacobians_vary(symbolic, varying):d}\n",
    ]
    if symbolic.has_matrices:
        places = {
            name: symbolic.slots.get(name, slice(0, 0)).start for name in LinearSystem._fields
        }
        return "".join([*lines, *(f"#define AT_{k.upper()} {at}\n" for k, at in places.items())])
    if any(isinstance(part, Loop) for part in walk(symbolic.transition.mean)):
        return ""  # second derivatives through sub-steps cost more than differences do
    widest = max(symbolic.state_size, symbolic.observation_size)
    weights = symbols("weight", widest * (1 + widest + symbolic.state_size))
    variables, functions = [symbolic.parameters[place] for place in varying], {}
    try:
        for name in ("initial", "transition", "observation"):
            part, state = getattr(symbolic, name), () if name == "initial" else symbolic.state
            results = [*part.mean, *part.covariance, *jacobian(part.mean, state)]
            own = [*variables, *(() if symbolic.linear_gaussian else state)]
            functions[f"{name}_slopes"] = pulled_back(results, weights[: len(results)], own)
        formulas = scalar.header(symbolic, functions, weights)
    except InputError:
        return ""
    return "".join([*lines, f"#define VARYING {', '.join(map(str, varying))}\n", formulas])
