"""Nested dataclasses of numbers as flat dictionaries of arrays, which need no pickle."""

from dataclasses import fields, is_dataclass
from typing import Any, TypeVar, get_args, get_origin

import numpy as np

from signalbench.core.arrays import Learned

T = TypeVar("T")


def flatten(value: Any, name: str) -> Learned:
    if is_dataclass(value):
        parts = {field.name: getattr(value, field.name) for field in fields(value)}
    elif isinstance(value, tuple):
        parts = {str(index): part for index, part in enumerate(value)}
    elif isinstance(value, dict):
        parts = value
    else:
        return {name: np.asarray(value)}
    flat = (flatten(part, f"{name}.{key}") for key, part in parts.items())
    return {key: array for arrays in flat for key, array in arrays.items()}


def restore(kind: type[T], arrays: Learned, name: str) -> T:
    """The value of this type that `flatten` stored under the name."""
    return _restore(kind, arrays, name)


def _restore(kind: Any, arrays: Learned, name: str) -> Any:
    if name in arrays:
        return kind(arrays[name]) if kind in (bool, int, float) else arrays[name]
    own = {key[len(name) + 1 :]: arrays[key] for key in arrays if key.startswith(f"{name}.")}
    if get_origin(kind) is dict:
        return own
    if get_origin(kind) is tuple:
        count = len({key.partition(".")[0] for key in own})
        return tuple(_restore(get_args(kind)[0], own, str(index)) for index in range(count))
    return kind(**{field.name: _restore(field.type, own, field.name) for field in fields(kind)})
