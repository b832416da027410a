"""The models and methods that a study can name: the built-in ones and those of its plug-ins."""

from __future__ import annotations

import importlib
import inspect
import json
import pkgutil
import sys
import traceback
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import Any

from signalbench.core.names import study_name
from signalbench.core.validation import build, within
from signalbench.errors import InputError, look_up
from signalbench.methods.bases.method import Method
from signalbench.models.base import Model
from signalbench.models.stored import from_data
from signalbench.study import reads


class Catalog:
    """The built-in classes and those of some plug-ins, by their names in a study.

    A plug-in is a Python file, or a JSON file that holds a model as data.
    """

    def __init__(self, plugins: Iterable[Path] = ()) -> None:
        paths = list(dict.fromkeys(plugins))
        if absent := [path for path in paths if not path.is_file()]:
            raise InputError(f"plugins: there is no file {absent[0]}")
        self._plugins = [_load(path) for path in paths if path.suffix != ".json"]
        self._stored = [_stored_class(path) for path in paths if path.suffix == ".json"]

    @cached_property
    def models(self) -> dict[str, type[Model]]:
        found = self._named(Model, "signalbench.models.library")
        for cls in self._stored:
            if found.setdefault(study_name(cls), cls) is not cls:
                raise InputError(f"two models are called {cls.__name__}; rename one")
        return found

    @cached_property
    def methods(self) -> dict[str, type[Method]]:
        found = self._named(Method, "signalbench.methods")
        del found["floor"]  # every study runs it unasked
        return found

    def model(self, name: object) -> type[Model]:
        return look_up("model", name, self.models)

    def method(self, name: object) -> type[Method]:
        return look_up("method", name, self.methods)

    def build_method(
        self, name: object, settings: dict[str, Any], also: tuple[str, ...] = ()
    ) -> Method:
        """The named method with these settings, whose `members` are entries of the same kind."""
        cls, members = self.method(name), settings.get("members")
        if cls.family == "ensemble" and isinstance(members, list):
            with within("members"):
                settings = settings | {"members": [self._member(one) for one in members]}
        return build(cls, settings, also)

    def _member(self, entry: object) -> Method:
        settings = dict(entry) if isinstance(entry, dict) else {"method": entry}
        return self.build_method(settings.pop("method", None), settings)

    def _named(self, base: type, package: str) -> dict[str, Any]:
        found: dict[str, type] = {}
        for module in (*_modules(package), *self._plugins):
            for cls in _defined_in(module, base):
                name = study_name(cls)
                if found.setdefault(name, cls) is not cls:
                    raise InputError(
                        f"{module.__file__} defines {cls.__name__}, but the name {name!r} is "
                        "taken; rename the class"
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


def _stored_class(path: Path) -> type[Model]:
    with within(f"plug-in {path}"):
        try:
            return type(from_data(json.loads(path.read_bytes())))
        except (json.JSONDecodeError, UnicodeDecodeError) as error:
            raise InputError(f"it is not JSON: {error}") from None


def _load(path: Path) -> ModuleType:
    module = ModuleType(f"signalbench_plugin_{abs(hash(path))}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    reads.watch(module.__dict__)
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
