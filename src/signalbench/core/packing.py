"""Nested records of numbers as flat dictionaries of arrays, which need no pickle.

A record is a dataclass or a named tuple. Its fields may be numbers, arrays, other records, tuples
of any one of those, dictionaries of arrays, or None. A field that was not stored takes its default,
so a record may gain a field whose default gives the earlier behaviour, and stored fits still open.
Renaming a field needs a migration.
"""

import dataclasses
import json
import math
from collections import defaultdict
from functools import cache
from types import NoneType, UnionType
from typing import Any, TypeVar, Union, get_args, get_origin, get_type_hints

import numpy as np

from signalbench.core.arrays import Learned

T = TypeVar("T")
BUNDLE, INDEX = "bundle", "bundle_index"


def pack(value: Any, name: str = "") -> Learned:
    """Each array in `value` under its dotted path, such as "name.columns.0.gain"."""
    if value is None:
        return {_joined(name, "none"): np.zeros(0)}
    kind: Any = type(value)
    if _is_record(kind):
        parts = {field: getattr(value, field) for field in _field_types(kind)}
    elif isinstance(value, tuple):
        parts = {str(index): part for index, part in enumerate(value)}
    elif isinstance(value, dict):
        parts = value
    else:
        return {name: np.asarray(value)}
    if not parts:  # or it could not be told from a field that was not stored
        return {_joined(name, "empty"): np.zeros(0)}
    packed: Learned = {}
    for key, part in parts.items():
        packed |= pack(part, _joined(name, key))
    return packed


def unpack(kind: type[T], arrays: Learned, name: str = "") -> T:
    """The value of this type that `pack` stored under the name."""
    prefix = _joined(name, "")
    own = {key.removeprefix(prefix): arrays[key] for key in arrays if key.startswith(prefix)}
    return _unpack(kind, {"": arrays[name]} if name in arrays else own)


def bundled(arrays: Learned) -> Learned:
    """As one array of bytes and one of JSON, since an .npz file is slow for each array it holds.

    >>> unbundled(bundled({"gain": np.array([0.5]), "rows": np.array(3)}))
    {'gain': array([0.5]), 'rows': array(3)}
    """
    arrays = {name: np.asarray(part) for name, part in arrays.items()}
    if any(part.dtype.hasobject for part in arrays.values()):
        raise ValueError("an array of Python objects cannot be stored")
    index = [(name, part.dtype.str, part.shape) for name, part in arrays.items()]
    content = b"".join(part.tobytes() for part in arrays.values())
    return {INDEX: np.array(json.dumps(index).encode()), BUNDLE: np.frombuffer(content, np.uint8)}


def unbundled(arrays: Learned) -> Learned:
    """With any that were `bundled` under their own names again."""
    arrays, start = dict(arrays), 0
    if BUNDLE in arrays:
        content = arrays.pop(BUNDLE).tobytes()
        for name, kind, shape in json.loads(arrays.pop(INDEX).item()):
            part = np.frombuffer(content, kind, math.prod(shape), start)
            arrays[name], start = part.reshape(shape).copy(), start + part.nbytes
    return arrays


def _unpack(kind: Any, arrays: Learned) -> Any:
    """`arrays` are keyed by their paths within the value; a bare array's path is empty."""
    kind, origin, optional = _parsed(kind)
    if "" in arrays:
        return kind(arrays[""]) if kind in (bool, int, float) else arrays[""]
    if optional and set(arrays) == {"none"}:
        return None
    if origin in (dict, tuple) and set(arrays) == {"empty"}:
        return origin()
    if origin is dict:
        return arrays
    parts: dict[str, Learned] = defaultdict(dict)
    for path, array in arrays.items():
        field, _, rest = path.partition(".")
        parts[field][rest] = array
    if origin is tuple:
        return tuple(_unpack(get_args(kind)[0], parts[str(index)]) for index in range(len(parts)))
    types = _field_types(kind)
    values = {field: _unpack(types[field], parts[field]) for field in types if field in parts}
    try:
        return kind(**values)
    except TypeError as error:
        raise KeyError(f"the stored arrays are incomplete: {error}") from None


@cache
def _parsed(kind: Any) -> tuple[Any, Any, bool]:
    """The type without None, its generic origin, and whether it may be None."""
    if optional := get_origin(kind) in (Union, UnionType):
        (kind,) = set(get_args(kind)) - {NoneType}
    return kind, get_origin(kind), optional


@cache
def _is_record(kind: type) -> bool:
    return dataclasses.is_dataclass(kind) or hasattr(kind, "_fields")


@cache
def _field_types(kind: Any) -> dict[str, Any]:
    names = getattr(kind, "_fields", None) or [field.name for field in dataclasses.fields(kind)]
    hints = get_type_hints(kind)
    return {name: hints[name] for name in names}


def _joined(name: str, key: str) -> str:
    return f"{name}.{key}" if name else key
