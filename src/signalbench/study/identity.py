"""Hashes of content and of code, from which seeds and the keys of stored cells are made."""

import hashlib
import inspect
import json
from collections.abc import Iterable
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

import numpy as np

from signalbench import catalog
from signalbench.methods.base import Method
from signalbench.models.base import Model
from signalbench.study import imports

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
    files, libraries = _defining(cls, Model)
    return _code(shared_model_files() | files, ["numpy", "sympy", *libraries])


def shared_model_files() -> set[Path]:
    own = {Path(inspect.getfile(model)) for model in catalog.models().values()}
    return _matching("models/*.py") - own


@cache
def method_code(cls: type[Method]) -> str:
    """Changes with any code that the method declares its numbers to depend on."""
    return _code(method_files(cls), ["numpy", *cls.libraries, *_defining(cls, Method)[1]])


def method_files(cls: type[Method]) -> set[Path]:
    return _defining(cls, Method)[0] | _matching("study/compute.py", *cls.sources)


@cache
def package_code(*patterns: str, libraries: tuple[str, ...] = ()) -> str:
    return _code(_matching(*patterns), libraries)


def file_digests(files: Iterable[Path]) -> list[str]:
    """Contents alone count, so that moving or reinstalling the files changes nothing."""
    return [hashlib.sha256(path.read_bytes()).hexdigest() for path in files]


def _matching(*patterns: str) -> set[Path]:
    return {path for pattern in patterns for path in PACKAGE.glob(pattern) if path.is_file()}


@cache
def _defining(cls: type, base: type) -> tuple[set[Path], set[str]]:
    """The files of a class and its bases, with the files and libraries that plug-ins import."""
    files = {Path(inspect.getfile(parent)) for parent in cls.__mro__ if issubclass(parent, base)}
    reached, libraries = imports.follow(one for one in files if not one.is_relative_to(PACKAGE))
    return files | reached, libraries


def _code(files: Iterable[Path], libraries: Iterable[str]) -> str:
    return digest(sorted(file_digests(files)), {name: _version(name) for name in libraries})


@cache
def _version(library: str) -> str:
    try:
        return version(library)
    except PackageNotFoundError:  # the cells that import it fail, until it is installed
        return ""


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
