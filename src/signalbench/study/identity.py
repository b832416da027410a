"""Hashes of content and of code, from which seeds and the keys of stored cells are made."""

import hashlib
import inspect
import json
from collections.abc import Iterable
from functools import cache
from importlib import import_module
from importlib.metadata import PackageNotFoundError, packages_distributions, version
from pathlib import Path
from typing import Any

import numpy as np

from signalbench.core.names import study_name
from signalbench.methods.bases.method import Method
from signalbench.methods.ensemble import Ensemble
from signalbench.models.base import Model
from signalbench.models.stored import is_stored, to_data
from signalbench.study import imports
from signalbench.study.imports import PACKAGE

_distributions = cache(packages_distributions)  # slow, since it reads every library's file list
_LIGHTNING = PACKAGE / "networks/lightning.py"  # slow, and left to `Method.preload`


def digest(*content: Any) -> str:
    """A hash of JSON-like values, blind to the order of keys and to 1 against 1.0."""
    text = json.dumps(_normal(content), sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:24]


def seed(*content: Any) -> int:
    return int(digest(*content), 16) % 2**63


def describe(model: Model) -> dict[str, Any]:
    """A model as a study would write it."""
    return {"model": study_name(type(model)), **model.settings()}


@cache
def model_code(cls: type[Model]) -> str:
    """Changes with any code that the model's formulas depend on."""
    if is_stored(cls):
        return digest(to_data(cls()), package_code(followed=("models/stored.py",)))
    return _code(*imports.follow(_defining(cls, Model)))


def classes_in(method: Method) -> list[type[Method]]:
    """Its own, and those of an ensemble's members."""
    members = method.members if isinstance(method, Ensemble) else ()
    return [type(one) for one in (method, *members)]


def code_of(method: Method) -> str:
    """Changes with any code or weights that the method's numbers depend on."""
    return digest([_method_code(cls) for cls in classes_in(method)], method.fingerprint())


@cache
def _method_code(cls: type[Method]) -> str:
    return _code(*method_dependencies(cls))


@cache
def method_dependencies(cls: type[Method]) -> tuple[set[Path], set[str]]:
    """Its source files and libraries, with the one file that hands it its data."""
    files, libraries = imports.follow(_defining(cls, Method))
    return files | {PACKAGE / "execution" / "compute.py"}, libraries


@cache
def import_code(cls: type[Method]) -> None:
    """Import the modules of ours that the method would import only when it needs them."""
    for path in method_dependencies(cls)[0] - {_LIGHTNING}:
        if path.suffix == ".py" and path.is_relative_to(PACKAGE):
            import_module(".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts))


@cache
def package_code(
    *patterns: str, followed: tuple[str, ...] = (), libraries: tuple[str, ...] = ()
) -> str:
    """Changes with the package's files that match, and with all that the `followed` ones import."""
    matching = {path for pattern in patterns for path in PACKAGE.glob(pattern) if path.is_file()}
    files, imported = imports.follow(PACKAGE / name for name in followed)
    return _code(matching | files, {*imported, *libraries})


def file_digests(files: Iterable[Path]) -> list[str]:
    """Contents alone count, so that moving the files changes nothing."""
    return [hashlib.sha256(path.read_bytes()).hexdigest() for path in files]


def _defining(cls: type, base: type) -> set[Path]:
    return {Path(inspect.getfile(parent)) for parent in cls.__mro__ if issubclass(parent, base)}


def _code(files: Iterable[Path], libraries: Iterable[str]) -> str:
    return digest(sorted(map(imports.digest, files)), {name: _version(name) for name in libraries})


@cache
def _version(library: str) -> str:
    """By its import name; empty if it is not installed, which the cells that need it will say."""
    try:
        return version(library)
    except PackageNotFoundError:
        return " ".join(map(version, _distributions().get(library, ())))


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
