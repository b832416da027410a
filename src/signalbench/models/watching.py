"""Watch a model's method while it is traced, for what would silently give a wrong formula.

SymPy refuses `if x > 0`, but `if x == 0` or `if step.index % 2` would just take one branch, and a
number from a random generator would be frozen into the formula. A trace function, as a debugger
sets, notices both. It belongs to the calling thread alone, and nothing in SymPy is changed.

It also names the large values that one pass of a Python loop hands to the next. Written out in
full, their size would multiply with every pass.
"""

import dis
import inspect
import operator
import os
import random
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from itertools import islice
from numbers import Number
from types import CodeType, FrameType
from typing import Any

import numpy as np
import sympy
from sympy.logic.boolalg import Boolean

from signalbench.models.nodes import INDEX, RANDOM, Named, Variable, free_symbols, is_larger

LARGE = 60  # operations and operands
MOST_ENTRIES = 1000  # of a list or array; any more are data, not a state
MOST_SOURCES = 16  # entries of a container that are searched for a random generator

_OURS = {"signalbench", "sympy", "mpmath", *sys.stdlib_module_names}
_GENERATORS = (np.random.Generator, np.random.RandomState, np.random.BitGenerator, random.Random)
_TORCH_DRAWS = {"bernoulli", "multinomial", "normal", "poisson", "distributions"}
_SAMPLING = ("rvs", "sample", "rsample", "uuid4")  # in SciPy, pandas, torch and others
_TRUTH_TESTS = ("IF_TRUE", "IF_FALSE", "UNARY_NOT", "TO_BOOL")


class FrozenDraw(Exception):
    """The method used a source of random numbers."""


@contextmanager
def watched(package: str) -> Iterator[None]:
    """Raise where the user's code, in `package` or outside any installed one, makes a mistake."""
    before = sys.gettrace()
    sys._getframe().f_trace_opcodes = True  # Python 3.12 needs this before settrace
    sys.settrace(_Watcher(package).on_call)
    try:
        yield
    finally:
        sys.settrace(before)


class _Watcher:
    def __init__(self, package: str) -> None:
        self.package = package
        self.latest: Any = None  # what the user's last instruction loaded or was returned
        self.plain: dict[int, sympy.Expr] = {}  # by id, the expressions that need no name

    def on_call(self, frame: FrameType, event: str, _: Any) -> Any:
        if _package(frame) in _OURS and _package(frame.f_back) in _OURS:
            return None
        if self._is_users(frame):
            frame.f_trace_opcodes = True
            return self.on_instruction
        if _package(frame.f_back) not in _OURS:
            self._check_call(frame)
        frame.f_trace_lines = False
        return self.on_return

    def on_return(self, frame: FrameType, event: str, value: Any) -> Any:
        self.latest = value if event == "return" else None
        return self.on_return

    def on_instruction(self, frame: FrameType, event: str, value: Any) -> Any:
        if event == "return":
            self.latest = value
        elif event == "opcode" and (instruction := _code(frame.f_code).get(frame.f_lasti)):
            if any(test in instruction.opname for test in _TRUTH_TESTS) and _is_open(self.latest):
                raise _branch(self.latest)
            owner, self.latest = self.latest, self._loaded(frame, instruction)
            if _is_random(self.latest) or _is_torch_draw(owner, instruction):
                raise FrozenDraw
            if "BACKWARD" in instruction.opname:
                variables = frame.f_locals
                for name, held in list(variables.items()):
                    if (short := self._shortened(held)) is not held:
                        variables[name] = short
        return self.on_instruction

    def _shortened(self, value: Any) -> Any:
        """An equal value with its large expressions named. Lists and arrays change in place."""
        if isinstance(value, sympy.Expr) and not value.is_Matrix and id(value) not in self.plain:
            # One with a symbol of the user's own may yet be integrated or solved for.
            if is_larger(value, LARGE) and all(
                isinstance(s, Variable) or s == RANDOM for s in free_symbols([value])
            ):
                return Named(value)
            self.plain[id(value)] = value
        elif type(value) is tuple:
            parts = tuple(map(self._shortened, value))
            return value if all(map(operator.is_, parts, value)) else parts
        elif type(value) is list or (type(value) is np.ndarray and value.dtype == object):
            entries = value if isinstance(value, list) else value.flat
            for i, entry in enumerate(list(entries[:MOST_ENTRIES])):
                if (short := self._shortened(entry)) is not entry:
                    entries[i] = short
        return value

    def _loaded(self, frame: FrameType, instruction: dis.Instruction) -> Any:
        kind, name = instruction.opname, instruction.argval
        if "LOAD_FAST" in kind or kind == "LOAD_DEREF":
            return frame.f_locals.get(name if isinstance(name, str) else name[-1])
        if kind == "LOAD_GLOBAL":
            return frame.f_globals.get(name)
        if kind in ("LOAD_ATTR", "LOAD_METHOD"):
            return inspect.getattr_static(self.latest, name, None)
        return self.latest if kind == "COPY" else None

    def _check_call(self, frame: FrameType) -> None:
        name, given = frame.f_code.co_name, frame.f_locals
        sampling = name in _SAMPLING and _package(frame) != "signalbench"
        if sampling or _package(frame) in ("random", "secrets"):
            raise FrozenDraw
        if _package(frame) == "numpy":  # as in np.where
            for test in np.array(given.get("condition", given.get("condlist")), object).flat:
                if _is_open(test):
                    raise _branch(test)
        if name in ("__eq__", "__ne__", "__bool__", "__hash__"):
            subject, *others = (given[a] for a in frame.f_code.co_varnames[:2] if a in given)
            if isinstance(subject, sympy.Expr) and self._is_open_question(name, subject, *others):
                raise _branch(subject)

    def _is_open_question(self, method: str, subject: sympy.Expr, other: Any = None) -> bool:
        if method == "__bool__":
            return _is_open(subject)
        if method == "__hash__":  # step.index % 7 in {5, 6}
            return INDEX in subject.free_symbols
        return isinstance(other, Number | sympy.Expr) and _is_open(subject - other)

    def _is_users(self, frame: FrameType) -> bool:
        package = _package(frame)
        installed = "-packages" in frame.f_code.co_filename
        return package not in _OURS and (package == self.package or not installed)


def _package(frame: FrameType | None) -> str:
    return frame.f_globals.get("__name__", "").partition(".")[0] if frame else "signalbench"


@lru_cache(maxsize=256)
def _code(code: CodeType) -> dict[int, dis.Instruction]:
    """The instructions by offset. A long one is reported at the offset of its prefix."""
    found, following = {}, None
    for instruction in reversed(list(dis.get_instructions(code))):
        if following is None or instruction.opname != "EXTENDED_ARG":
            following = instruction
        found[instruction.offset] = following
    return found


def _is_open(value: Any) -> bool:
    return isinstance(value, sympy.Expr | Boolean) and bool(value.free_symbols)


def _is_random(value: Any) -> bool:
    """A source of random numbers, or something that holds one."""
    if isinstance(value, partial):
        value = (value.func, *value.args)
    elif type(value) is dict:
        value = value.values()
    elif not isinstance(value, tuple | list):
        return _is_source(value)
    return any(map(_is_source, islice(value, MOST_SOURCES)))


def _is_source(value: Any) -> bool:
    """A generator, one of its methods, or a module of such functions."""
    if type(value).__module__.startswith("sympy"):  # the commonest, and quick to tell
        return False
    if inspect.ismodule(value):
        return value.__name__ in ("random", "secrets", "numpy.random", "jax.random")
    if any(value is source for source in (np.random.default_rng, os.urandom, *_GENERATORS)):
        return True
    return isinstance(value.__self__ if inspect.ismethod(value) else value, _GENERATORS) or (
        inspect.isbuiltin(value) and isinstance(value.__self__, _GENERATORS)
    )


def _is_torch_draw(owner: Any, instruction: dis.Instruction) -> bool:
    if owner is None or owner is not sys.modules.get("torch"):
        return False
    name = str(instruction.argval)
    return name.startswith("rand") or name in _TORCH_DRAWS


def _branch(value: sympy.Basic) -> TypeError:
    return TypeError(f"cannot determine the truth value of a test on {value}")
