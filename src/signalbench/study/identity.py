"""Hashes of content and of code, from which seeds and the keys of stored cells are made."""

import hashlib
import inspect
import json
from collections.abc import Iterable
from functools import cache
from importlib.metadata import version
from modulefinder import ModuleFinder
from pathlib import Path
from typing import Any

import numpy as np

from signalbench import catalog
from signalbench.methods.base import Method
from signalbench.models.base import Model

PACKAGE = Path(catalog.__file__).parent


def digest(*content: Any) -> str:
    """A hash of JSON-like values, blind to the order of keys and to 1 against 1.0."""
    text = json.dumps(_normal(content), sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:24]


def seed(*content: Any) -> int:
    return int(digest(*content), 16) % 2**63


def describe(model: Model) -> dict[str, Any]:
    """A model as a study would write it."""
    return {"model": catalog.study_name(type(model)), **model.settings()}


@cache
def model_code(cls: type[Model]) -> str:
    """Changes with any code that a simulation from this model depends on."""
    return _code(shared_model_files() | _defining_files(cls, Model), ["numpy", "sympy"])


def shared_model_files() -> set[Path]:
    own = {Path(inspect.getfile(model)) for model in catalog.models().values()}
    return _matching("models/*.py") - own - _matching("models/priors.py")


@cache
def method_code(cls: type[Method]) -> str:
    """Changes with any code that the method declares its numbers to depend on."""
    return _code(method_files(cls), ["numpy", *cls.libraries])


def method_files(cls: type[Method]) -> set[Path]:
    return _defining_files(cls, Method) | _matching("study/compute.py", *cls.sources)


@cache
def package_code(*patterns: str, libraries: tuple[str, ...] = ()) -> str:
    return _code(_matching(*patterns), libraries)


def file_digests(files: Iterable[Path]) -> list[str]:
    """Contents alone count, so that moving or reinstalling the files changes nothing."""
    return sorted(hashlib.sha256(path.read_bytes()).hexdigest() for path in files)


def _matching(*patterns: str) -> set[Path]:
    return {path for pattern in patterns for path in PACKAGE.glob(pattern) if path.is_file()}


def _defining_files(cls: type, base: type) -> set[Path]:
    """The files of a class and its bases, and the neighbours that a plug-in among them imports."""
    files = {Path(inspect.getfile(parent)) for parent in cls.__mro__ if issubclass(parent, base)}
    for plugin in [path for path in files if not path.is_relative_to(PACKAGE)]:
        finder = ModuleFinder(path=[str(plugin.parent)], excludes=["signalbench"])
        finder.run_script(str(plugin))
        found = (vars(module)["__file__"] for module in finder.modules.values())
        files |= {Path(path) for path in found if path}
    return files


def _code(files: Iterable[Path], libraries: Iterable[str]) -> str:
    return digest(file_digests(files), {name: _version(name) for name in libraries})


_version = cache(version)


def _normal(value: Any) -> Any:
    match value:
        case dict():
            return {str(key): _normal(item) for key, item in value.items()}
        case list() | tuple():
            return [_normal(item) for item in value]
        case np.ndarray():
            plain = np.where(np.isnan(value), np.nan, value + 0.0)  # one NaN and one zero
            return [value.shape, hashlib.sha256(plain.tobytes()).hexdigest()]
        case float() if value.is_integer():
            return int(value)
    return value
