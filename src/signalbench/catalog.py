"""The models and methods that a study can name: the built-in ones and those of its plug-ins."""

from __future__ import annotations

import importlib
import inspect
import pkgutil
import re
import sys
import traceback
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

from signalbench.errors import InputError, unknown
from signalbench.methods.base import Method
from signalbench.models.base import Model

T = TypeVar("T")

_plugins: list[ModuleType] = []


def study_name(cls: type) -> str:
    """The class name in snake case: NoisyAR1 is noisy_ar1."""
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", cls.__name__).lower()


def models() -> dict[str, type[Model]]:
    return dict(_named(Model, "signalbench.models"))


def methods() -> dict[str, type[Method]]:
    found = dict(_named(Method, "signalbench.methods"))
    del found["floor"]  # every study runs it unasked
    return found


def model_class(name: object) -> type[Model]:
    return _look_up("model", name, models())


def method_class(name: object) -> type[Method]:
    return _look_up("method", name, methods())


def use_plugins(paths: Iterable[Path]) -> None:
    """Make the classes in these Python files nameable, in place of those of earlier calls."""
    _plugins[:] = [_load(path, index) for index, path in enumerate(dict.fromkeys(paths))]
    _named.cache_clear()


def _look_up(kind: str, name: object, classes: dict[str, T]) -> T:
    if not isinstance(name, str) or name not in classes:
        raise unknown(kind, name, classes)
    return classes[name]


@cache
def _named(base: type, package: str) -> dict[str, Any]:
    found: dict[str, type] = {}
    for module in (*_modules(package), *_plugins):
        for cls in _defined_in(module, base):
            name = study_name(cls)
            if found.setdefault(name, cls) is not cls:
                raise InputError(
                    f"{module.__file__} defines {cls.__name__}, but the name {name!r} is taken; "
                    "rename the class"
                )
    return dict(sorted(found.items()))


def _modules(package: str) -> Iterator[ModuleType]:
    for entry in pkgutil.iter_modules(importlib.import_module(package).__path__):
        yield importlib.import_module(f"{package}.{entry.name}")


def _defined_in(module: ModuleType, base: type) -> Iterator[type]:
    for _, cls in inspect.getmembers(module, inspect.isclass):
        own = cls.__module__ == module.__name__ and not cls.__name__.startswith("_")
        if own and issubclass(cls, base) and not inspect.isabstract(cls):
            yield cls


def _load(path: Path, index: int) -> ModuleType:
    if not path.is_file():
        raise InputError(f"plugins: there is no file {path}")
    module = ModuleType(f"signalbench_plugin_{index}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))  # so that it can import its neighbours
    try:
        # From source: cached bytecode misses an edit that keeps the size and the second.
        exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), module.__dict__)
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == str(path)]
        where = f", line {lines[-1]}" if lines else ""
        raise InputError(f"plug-in {path}{where}: {type(error).__name__}: {error}") from error
    return module
