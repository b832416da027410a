"""Watch a model's method while it is traced, for what would silently give a wrong formula.

SymPy refuses `if x > 0`, but `if x == 0`, `if step.index % 2` or `np.where((x > 0) & (x < 1), ...)`
would just take one branch. So, for as long as a method is traced, a few of SymPy's operators are
wrapped. They differ only when the user's code calls them, and only in the thread that traces.

They also name values that nest deeply, as those of a Python loop do. Written out in full, their
size would multiply with every pass.
"""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from numbers import Number
from typing import Any

from sympy import Basic, Expr, Piecewise
from sympy.logic.boolalg import Boolean

from signalbench.models.nodes import INDEX, RANDOM, Named, Node, Variable, free_symbols, walk

DEEPEST = 10  # operations within operations
OURS = frozenset({"signalbench", "sympy", "mpmath", *sys.stdlib_module_names})

# While this thread traces: how deeply each expression nests.
_depths: ContextVar[dict[Basic, int] | None] = ContextVar("depths", default=None)
_lock = threading.Lock()
_watchers = 0


@contextmanager
def watched() -> Iterator[None]:
    """Raise a TypeError where the user's code takes a branch on a symbol."""
    global _watchers
    with _lock:
        if not _watchers:
            for (cls, name), wrapper in _WRAPPERS.items():
                setattr(cls, name, wrapper)
        _watchers += 1
    token = _depths.set({})
    try:
        yield
    finally:
        _depths.reset(token)
        with _lock:
            _watchers -= 1
            if not _watchers:
                for (cls, name), own in _OWN.items():
                    delattr(cls, name) if own is None else setattr(cls, name, own)


def _wrapped(plain: Callable[..., Any], for_users: Callable[..., Any]) -> Callable[..., Any]:
    def wrapper(*arguments: Any, **options: Any) -> Any:
        if _depths.get() is not None:
            module = sys._getframe(1).f_globals.get("__name__") or ""
            if module.partition(".")[0] not in OURS:
                return for_users(plain, *arguments, **options)
        return plain(*arguments, **options)

    return wrapper


def _is_true(value: Any) -> bool:
    """What Python takes it for, where its class does not say."""
    return not hasattr(value, "__len__") or len(value) > 0


def _truth(plain: Callable[..., bool], value: Basic) -> bool:
    _refuse_branch(value, free_symbols([value]))
    return plain(value)


def _equality(plain: Callable[..., bool], value: Expr, other: object) -> bool:
    if isinstance(other, Number | Expr) and not value.is_Matrix:
        _refuse_branch(value, free_symbols([value - other]))
    return plain(value, other)


def _hash(plain: Callable[..., int], value: Expr) -> int:
    _refuse_branch(value, INDEX in free_symbols([value]))  # step.index % 7 in {5, 6}
    return plain(value)


def _refuse_branch(value: Basic, is_open: object) -> None:
    if is_open:
        raise TypeError(f"cannot determine the truth value of a test on {value}")


def _arithmetic(plain: Callable[..., Any], *operands: Any, **options: Any) -> Any:
    result, depths = plain(*operands, **options), _depths.get()
    if not isinstance(result, Expr) or result.is_Matrix or depths is None:
        return result
    for part in walk([result], depths, lambda part: isinstance(part, Node), lambda part: part.args):
        depths[part] = 1 + max((depths[operand] for operand in part.args), default=0)
    return _named(result) if depths[result] > DEEPEST else result


def _piecewise(plain: Callable[..., Any], cls: type, *branches: Any, **options: Any) -> Any:
    """SymPy would multiply out a Piecewise within another's test, and fails at a few of them."""

    def with_names(value: Any, test: Any) -> tuple[Any, Any]:
        if isinstance(test, Basic):
            test = test.xreplace({inner: _named(inner) for inner in test.atoms(Piecewise)})
        return value, test

    return _arithmetic(plain, cls, *(with_names(*branch) for branch in branches), **options)


def _named(value: Expr) -> Expr:
    """One with a symbol of the user's own is left, since it may yet be integrated or solved for."""
    ours = all(isinstance(s, Variable) or s == RANDOM for s in free_symbols([value]))
    return Named(value) if ours and free_symbols([value]) else value


_OPERATORS = ("add", "sub", "mul", "truediv", "pow")
_FOR_USERS: dict[tuple[type, str], Callable[..., Any]] = {
    (Expr, "__bool__"): _truth,
    (Boolean, "__bool__"): _truth,
    (Expr, "__eq__"): _equality,
    (Expr, "__ne__"): _equality,
    (Expr, "__hash__"): _hash,
    (Piecewise, "__new__"): _piecewise,
    **{(Expr, f"__{side}{name}__"): _arithmetic for name in _OPERATORS for side in ("", "r")},
}
_OWN = {(cls, name): vars(cls).get(name) for cls, name in _FOR_USERS}
_WRAPPERS = {key: _wrapped(getattr(*key, _is_true), own) for key, own in _FOR_USERS.items()}
