"""Explain why a model's method cannot be called with symbols, and show the remedy."""

import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from numbers import Number
from typing import Any

import sympy

from signalbench.errors import InputError

_BRANCH = (
    "a Python `if`, `min`, `max` or comparison cannot depend on the state, the step or a "
    "real-valued parameter, which are symbols here. Write "
    "sympy.Piecewise((a, x > 0), (b, True)), sympy.Eq, sympy.Min or sympy.Max"
)
_NUMERIC = (
    "NumPy and math functions need numbers, but the state, the step and real-valued parameters "
    "are symbols here. Use SymPy's function: sympy.sin(x) for np.sin(x) or math.sin(x)"
)
_SHAPE = (
    "wrong shape. With one state x is a scalar; with several, it is an array with one entry per "
    "component of initial(). step.inputs has one entry per known_inputs(), or input_count entries"
)
_REMEDIES = {
    "truth value": _BRANCH,
    "ufunc": _NUMERIC,
    "Cannot convert": _NUMERIC,
    "interpreted as an integer": "a count must be a field annotated as int",
    **dict.fromkeys(
        ("unpack", "subscriptable", "iterable", "out of bounds", "shape", "dimension", "ndarray"),
        _SHAPE,
    ),
}


@contextmanager
def explained(method: str) -> Iterator[None]:
    """Report any failure of the enclosed call as the fault of `method`, with its line."""
    try:
        with _branches_refused():
            yield
    except InputError as error:
        raise InputError(f"{method}: {error}") from None
    except Exception as error:
        cause = f"{type(error).__name__}: {error}"
        remedy = next((text for sign, text in _REMEDIES.items() if sign in cause), None)
        frames = traceback.extract_tb(error.__traceback__)
        own = [frame for frame in frames if frame.name == method.rpartition(".")[2] and frame.line]
        where = f" at `{own[-1].line}`" if own else ""
        detail = f"{remedy} ({cause})" if remedy else cause
        raise InputError(f"{method} cannot be traced{where}: {detail}") from error


@contextmanager
def _branches_refused() -> Iterator[None]:
    """SymPy refuses `if x > 0`, but `if x == 0` and `if x` would silently take one branch.

    So for the length of the call these raise too, unless it is a library that asks.
    """

    def guarded(answer: Callable[..., bool]) -> Callable[..., bool]:
        def method(expression: sympy.Expr, *other: Any) -> bool:
            caller = sys._getframe(1).f_globals.get("__name__", "")
            if (
                not caller.startswith(("sympy.", "signalbench.models.distributions"))
                and all(isinstance(value, Number) for value in other)
                and expression.free_symbols
            ):
                raise TypeError(f"cannot determine the truth value of a test on {expression}")
            return answer(expression, *other)

        return method

    answers = {"__eq__": sympy.Expr.__eq__, "__ne__": sympy.Expr.__ne__, "__bool__": lambda _: True}
    originals = {name: vars(sympy.Expr).get(name) for name in answers}
    for name, answer in answers.items():
        setattr(sympy.Expr, name, guarded(answer))
    try:
        yield
    finally:
        for name, original in originals.items():
            if original is None:
                delattr(sympy.Expr, name)
            else:
                setattr(sympy.Expr, name, original)
