"""The `tune` entry of a method: how many trials, over which settings."""

from contextlib import suppress
from typing import Any, Self

from pydantic import Field, model_validator

from signalbench import limits
from signalbench.core.validation import build, field_names, within
from signalbench.errors import InputError, unknown
from signalbench.methods.bases.method import Method
from signalbench.study.file import Section


class Range(Section):
    low: int | float
    high: int | float
    log: bool = False

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.low >= self.high or (self.log and self.low <= 0):
            raise ValueError("low must be below high, and above zero on a log scale")
        return self


class Search(Section):
    trials: int = Field(20, ge=1, le=limits.TRIALS)
    space: dict[str, Any] = Field(default_factory=dict)
    """For each setting, a Range or a list of choices."""
    rank_by: str = "mse"
    """The study's own, which `tune` cannot set."""


def read_search(entry: Any, method: Method, rank_by: str = "mse") -> Search:
    """Validate `tune`. The default space leaves alone the settings that the study gave."""
    if not isinstance(entry, dict):
        raise InputError("write it as tune: {trials: 20}")
    if "rank_by" in entry:
        raise InputError("tuning goes by the study's own rank_by; set it there")
    search = build(Search, entry)
    space, given = {}, method.model_dump(exclude_unset=True)
    for name, values in search.space.items():
        if name not in field_names(type(method)):
            raise unknown("setting", name, field_names(type(method)))
        if name in given:
            raise InputError(f"{name} is both set and in the search space; keep one")
        with within(f"space.{name}"):
            space[name] = _dimension(method, name, values)
    if not space:
        for name in set(method.space) - set(given):
            with suppress(InputError):  # it may make no sense beside the settings given
                space[name] = _dimension(method, name, method.space[name])
    if not space:
        raise InputError("there is nothing to tune; list settings under tune.space")
    return Search(trials=search.trials, space=dict(sorted(space.items())), rank_by=rank_by)


def with_settings(method: Method, settings: dict[str, Any]) -> Method:
    return build(type(method), method.model_dump(exclude_unset=True) | settings)


def _dimension(method: Method, name: str, values: Any) -> Range | list[Any]:
    if isinstance(values, list) and values:
        tried = [with_settings(method, {name: value}) for value in values]
        if any(other.knows != method.knows for other in tried):
            raise InputError("it changes what the method knows; put it in a grid")
        return values
    if not isinstance(values, dict):
        raise InputError("give a list of choices, or a range such as {low: 1, high: 9, log: true}")
    ends = build(Range, values)
    # The setting's own type decides between whole and real numbers, however the ends are written.
    low, high = (getattr(with_settings(method, {name: end}), name) for end in (ends.low, ends.high))
    return Range(low=low, high=high, log=ends.log)
