"""Explain why a user's method cannot be called with symbols, and show the remedy."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from signalbench.errors import InputError
from signalbench.models.surroundings import FrozenDraw, Surroundings, is_built_in
from signalbench.models.watching import watched

DRAWS_RANDOM_NUMBERS = (
    "it is drawing random numbers, which would be drawn once and then frozen. Leave the noise to "
    "the distribution that it returns, or write step.draw(sb.Bernoulli(0.02)) and the like"
)
_DRAWS_IN_SAMPLE = (
    "it is drawing random numbers, which would be drawn once and then frozen. Take them from its "
    "`random` argument: random.uniform(), .normal(), .gamma(), .poisson() or .binomial()"
)
_BRANCH = (
    "a Python `if`, `min`, `max`, comparison or look-up cannot depend on the state, the step or "
    "a real-valued parameter, which are symbols here. Write "
    "sympy.Piecewise((a, x > 0), (b, True)), sympy.Eq, sympy.Min, sympy.Max or "
    "sb.choose(index, options)"
)
_NUMERIC = (
    "NumPy and math functions need numbers, but the state, the step and real-valued parameters "
    "are symbols here. Use SymPy's function: sympy.sin(x) for np.sin(x) or math.sin(x). "
    "Collect results in a list, since an array of floats cannot hold them"
)
_SHAPE = (
    "wrong shape. With one state x is a scalar; with several, it is an array with one entry per "
    "component of initial(). step.inputs has one entry per known_inputs(), or input_count entries"
)
_REMEDIES = {
    "truth value": _BRANCH,
    "indices must be": _BRANCH,
    "valid indices": _BRANCH,
    "ufunc": _NUMERIC,
    "Cannot convert": _NUMERIC,
    "Cannot round": "write sympy.floor(x + 0.5) for round(x)",
    "interpreted as an integer": "a count must be a field annotated as int",
    **dict.fromkeys(
        ("unpack", "subscriptable", "iterable", "out of bounds", "shape", "dimension", "ndarray"),
        _SHAPE,
    ),
}


@contextmanager
def explained(owner: object, method: str) -> Iterator[None]:
    """Report any failure of the enclosed call as the fault of the method, with its line.

    It also watches a user's model or distribution for mistakes that raise nothing.
    """
    kind: type = type(owner)
    place = f"{kind.__name__}.{method}"
    try:
        if is_built_in(kind):
            yield
        else:
            with Surroundings(owner, [method]).without_draws(), watched():
                yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None
    except Exception as error:
        cause = f"{type(error).__name__}: {error}"
        remedy = next((text for sign, text in _REMEDIES.items() if sign in cause), None)
        detail = f"{remedy} ({cause})" if remedy else cause
        if isinstance(error, FrozenDraw):
            detail = _DRAWS_IN_SAMPLE if method == "sample" else DRAWS_RANDOM_NUMBERS
        frames = traceback.extract_tb(error.__traceback__)
        own = [frame for frame in frames if frame.name == method and frame.line]
        where = f" at `{own[-1].line}`" if own else ""
        raise InputError(f"{place} cannot be traced{where}: {detail}") from error
