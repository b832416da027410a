"""Explain why a model's method cannot be called with symbols, and show the remedy."""

import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from numbers import Number
from typing import Any

import sympy
from sympy.logic.boolalg import BooleanFunction

from signalbench.errors import InputError

_LIBRARIES = {"signalbench", "sympy", "mpmath", *sys.stdlib_module_names}
_PATCHING = threading.RLock()

_BRANCH = (
    "a Python `if`, `min`, `max`, comparison or look-up cannot depend on the state, the step or "
    "a real-valued parameter, which are symbols here. Write "
    "sympy.Piecewise((a, x > 0), (b, True)), sympy.Eq, sympy.Min or sympy.Max"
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
    "interpreted as an integer": "a count must be a field annotated as int",
    **dict.fromkeys(
        ("unpack", "subscriptable", "iterable", "out of bounds", "shape", "dimension", "ndarray"),
        _SHAPE,
    ),
}


@contextmanager
def explained(method: str, index: sympy.Symbol) -> Iterator[None]:
    """Report any failure of the enclosed call as the fault of `method`, with its line."""
    try:
        with _branches_refused(index):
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
def _branches_refused(index: sympy.Symbol) -> Iterator[None]:
    """SymPy refuses `if x > 0`, but other tests on a symbol would silently take one branch.

    So for the length of the call these raise too, unless a library or another thread asks.
    """
    thread = threading.get_ident()

    def guarded(answer: Callable[..., Any], open_question: Callable[..., Any]) -> Any:
        def method(expression: sympy.Basic, *other: Any) -> Any:
            caller = sys._getframe(1).f_globals.get("__name__", "").partition(".")[0]
            ours = caller not in _LIBRARIES and threading.get_ident() == thread
            if ours and open_question(expression, *other):
                raise TypeError(f"cannot determine the truth value of a test on {expression}")
            return answer(expression, *other)

        return method

    guards: list[tuple[type, str, Callable[..., Any]]] = [
        (sympy.Expr, "__eq__", _may_be_equal),
        (sympy.Expr, "__ne__", _may_be_equal),
        (sympy.Expr, "__bool__", lambda value: value.free_symbols),
        (sympy.Expr, "__hash__", lambda key: key.has(index)),  # step.index % 7 in {5, 6}
        (BooleanFunction, "__bool__", lambda test: test.free_symbols),  # (x > 0) & (x < 1)
    ]
    with _PATCHING, ExitStack() as restore:
        for owner, name, open_question in guards:
            if name in vars(owner):
                restore.callback(setattr, owner, name, vars(owner)[name])
            else:
                restore.callback(delattr, owner, name)
            setattr(owner, name, guarded(getattr(owner, name, lambda _: True), open_question))
        yield


def _may_be_equal(expression: sympy.Expr, other: Any) -> bool:
    """Whether that depends on the symbols' values."""
    return isinstance(other, Number | sympy.Expr) and bool((expression - other).free_symbols)
