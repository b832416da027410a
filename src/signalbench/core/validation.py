"""Turning a study's mappings into typed objects, with one plain message for a mistake."""

import dataclasses
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from signalbench.errors import InputError, unknown

T = TypeVar("T")


@contextmanager
def within(place: str) -> Iterator[None]:
    """Prefix any InputError with the place in the study where it arose."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None


def build(cls: type[T], values: Mapping[Any, Any], also: tuple[str, ...] = ()) -> T:
    """Validate `values` as the fields of `cls`. `also` are the entry's other legal keys."""
    fields = field_names(cls)
    for key in values:
        if key not in fields:
            raise unknown("key", key, [*fields, *also])
    try:
        built = cls(**values)
    except ValidationError as error:
        raise _plain(error) from None
    for key, value in values.items():  # pydantic would read true as 1
        if isinstance(value, bool) and type(getattr(built, key, None)) in (int, float):
            raise InputError(f"{key}: should be a number, but is {str(value).lower()}")
    return built


def field_names(cls: Any) -> list[str]:
    if issubclass(cls, BaseModel):
        return [field.alias or name for name, field in cls.model_fields.items()]
    return [field.name for field in dataclasses.fields(cls)]


def _plain(error: ValidationError) -> InputError:
    first = error.errors()[0]
    # Locations also name the member of a union that was tried, which means nothing to a user.
    parts = [str(part + 1 if isinstance(part, int) else part) for part in first["loc"]]
    key = ".".join(part for part in parts if re.fullmatch(r"\w+", part))
    match first["type"]:
        case "literal_error":
            return unknown(key, first["input"], re.findall(r"'([^']*)'", first["ctx"]["expected"]))
        case "missing":
            return InputError(f"the key {key!r} is required")
        case "value_error":
            message = str(first["ctx"]["error"])
        case _:
            message = f"{first['msg'].removeprefix('Input ')}, but is {first['input']!r:.80}"
    return InputError(f"{key}: {message}" if key else message)
