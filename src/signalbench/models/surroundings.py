"""What a user's methods can reach besides their arguments: helpers, globals, and what those hold.

It is found from the names that their code mentions, and serves two ends. A formula is traced
again when any of it has changed, as in a notebook. And a method that draws from a generator in it
is refused, since that number would be frozen into the formula.
"""

import functools
import operator
import pickle
import random
import sys
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from types import BuiltinMethodType, CodeType, FrameType, FunctionType, MethodType
from typing import Any

import numpy as np
import numpy.random
from sympy import Basic

from signalbench.models.watching import OURS

_PLAIN = (type(None), int, float, complex, str, bytes, CodeType, Basic, np.generic)
_GENERATORS = (np.random.Generator, np.random.RandomState, np.random.BitGenerator, random.Random)
# What these give leaves no trace in a generator that was there before.
_FRESH = {"default_rng", "RandomState", "Random", "SystemRandom", "urandom", "secrets", "uuid4"}
_FRESH |= {"PCG64", "MT19937", "Philox", "SFC64"}
_WRAPPING = ("__func__", "__self__", "__wrapped__", "fget", "func", "args", "keywords")
_WRAPPERS = (MethodType, BuiltinMethodType, staticmethod, classmethod, property)


class FrozenDraw(Exception):
    """The method used a source of random numbers."""


@functools.cache
def is_built_in(cls: type) -> bool:
    """Whether it and its parents have no code of a user's."""
    modules = (getattr(entry, "__module__", None) for one in cls.__mro__ for entry in _own(one))
    return all(_package(module) in OURS or _package(module) == "pydantic" for module in modules)


def _own(cls: type) -> list[Any]:
    return [cls, *(entry for entry in vars(cls).values() if isinstance(entry, FunctionType))]


class Surroundings:
    """Those of some methods of `owner`, as they are now."""

    def __init__(self, owner: object, methods: Iterable[str]) -> None:
        self._package = _package(type(owner).__module__)
        self._names = {*methods, "__call__"}
        fields = (value for value in vars(owner).values() if not isinstance(value, tuple))
        roots, known = [type(owner), *fields], 0
        while known < len(self._names):  # a helper's names lead to more of what was found already
            known, self._held = len(self._names), dict(self._search(roots))

    @property
    def objects(self) -> list[Any]:
        return [value for value, _, _ in self._held.values()]

    def have_changed(self) -> bool:
        for value, parts, checksum in self._held.values():
            if checksum is not None and checksum != _checksum(value):
                return True
            if parts is not None:
                now = self._parts(value) or ()
                if len(now) != len(parts) or not all(map(operator.is_, now, parts)):
                    return True
        return False

    @contextmanager
    def without_draws(self) -> Iterator[None]:
        """Raise if the enclosed call draws random numbers from them."""
        sources = [value for value in self.objects if isinstance(value, _GENERATORS)]
        if self._names & {"rvs", "sample"}:  # in SciPy and pandas
            sources.append(np.random.random.__self__)  # type: ignore[attr-defined]
        if (torch := sys.modules.get("torch")) and any(one is torch for one in self.objects):
            sources.append(torch.default_generator)
        before = list(map(_state, sources))
        with self._without_new_generators() if self._names & _FRESH else nullcontext():
            yield
        if list(map(_state, sources)) != before:
            raise FrozenDraw

    @contextmanager
    def _without_new_generators(self) -> Iterator[None]:
        """Raise on a call of any of the user's functions that names a way to make one."""
        functions = (one for one in self.objects if isinstance(one, FunctionType))
        makers = {
            one.__code__
            for one in functions
            if self._is_users(one) and not _FRESH.isdisjoint(_names_in(one.__code__))
        }

        def on_call(frame: FrameType, *_: Any) -> None:
            if frame.f_code in makers:
                raise FrozenDraw

        before = sys.gettrace()
        sys.settrace(on_call)
        try:
            yield
        finally:
            sys.settrace(before)

    def _search(self, roots: list[Any]) -> Iterator[tuple[int, tuple[Any, Any, int | None]]]:
        seen, stack = set(), list(roots)
        while stack:
            if isinstance(value := stack.pop(), _PLAIN) or id(value) in seen:
                continue
            seen.add(id(value))
            if isinstance(value, FunctionType) and self._is_users(value):
                self._names.update(_names_in(value.__code__))
            checksum = _checksum(value)
            parts = self._parts(value) if checksum is None else None
            yield id(value), (value, parts, checksum)
            stack += parts or ()

    def _parts(self, value: Any) -> list[Any] | None:
        """What it holds, as far as the names go; None for what is taken never to change."""
        if isinstance(value, FunctionType):
            if not self._is_users(value):
                return [vars(value)["__wrapped__"]] if "__wrapped__" in vars(value) else None
            named = map(value.__globals__.get, _names_in(value.__code__))
            return [
                value.__code__,
                value.__defaults__,
                value.__kwdefaults__,
                *_cells(value),
                *named,
            ]
        if isinstance(value, dict):
            return [*value, *value.values()]
        if isinstance(value, list | tuple | set | frozenset):
            return list(value)
        if isinstance(value, type):
            parents = [cls for cls in value.__mro__ if self._is_users(cls) or cls is value]
            return [vars(cls).get(name) for cls in parents for name in self._names] or None
        if isinstance(value, (*_WRAPPERS, functools.partial, functools.cached_property)):
            return [getattr(value, name, None) for name in _WRAPPING]
        if own := getattr(value, "__dict__", None):
            return [type(value), own.get("__wrapped__"), *map(own.get, self._names)]
        if self._is_users(type(value)):  # with slots
            return [
                type(value),
                *(getattr(value, n, None) for n in getattr(value, "__slots__", ())),
            ]
        return None

    def _is_users(self, code: FunctionType | type) -> bool:
        """Whether it is in the owner's own package, or outside any installed one."""
        module = code.__module__
        if isinstance(code, type) and module == "abc":  # as `type(...)` leaves a model's
            return code.__name__ != "ABC"
        package = _package(module)
        return package not in OURS and (package == self._package or not _is_installed(package))


def _package(module: str | None) -> str:
    return (module or "").partition(".")[0]


@functools.cache
def _is_installed(package: str) -> bool:
    file = getattr(sys.modules.get(package), "__file__", None) or ""
    libraries = ("numpy", "scipy", "pandas", "torch", "pydantic")
    return package in libraries or (package != "__main__" and "-packages" in file)


@functools.lru_cache(maxsize=1024)
def _names_in(code: CodeType) -> tuple[str, ...]:
    """Of globals and attributes, with texts that may serve `getattr`."""
    inner = (n for one in code.co_consts if isinstance(one, CodeType) for n in _names_in(one))
    texts = (one for one in code.co_consts if isinstance(one, str) and one.isidentifier())
    return tuple({*code.co_names, *inner, *texts})


def _cells(function: FunctionType) -> Iterator[Any]:
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # not yet given a value
            yield cell.cell_contents


def _checksum(value: Any) -> int | None:
    """Of an array's or a frame's numbers."""
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(value, pandas.Series | pandas.DataFrame):
        frame = value.to_frame() if value.ndim == 1 else value
        value = frame.select_dtypes(["number", "bool"]).to_numpy(float, na_value=np.nan)
    return zlib.crc32(value.tobytes()) if isinstance(value, np.ndarray) else None


def _state(generator: Any) -> Any:
    if isinstance(generator, random.SystemRandom):
        return object()
    if isinstance(generator, random.Random):
        return generator.getstate()
    # NumPy's pickle their state; the other kind is torch's.
    is_numpys = isinstance(generator, _GENERATORS)
    return pickle.dumps(generator) if is_numpys else generator.get_state().tolist()
