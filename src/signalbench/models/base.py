"""The class that every state-space model derives from."""

from __future__ import annotations

import dataclasses
import functools
import inspect
import sys
import tokenize
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from importlib import import_module
from typing import Annotated, Any, ClassVar, Self, dataclass_transform

import numpy as np
import pydantic

from signalbench.errors import InputError, unknown
from signalbench.models.distributions import Distribution
from signalbench.models.step import Step
from signalbench.models.tracing import trace


def _rectangular(dimensions: int) -> pydantic.BeforeValidator:
    def shape(value: Any) -> Any:
        numeric = isinstance(value, np.ndarray) and value.dtype.kind == "f"
        return np.array(value, dtype=float if numeric else object, ndmin=dimensions).tolist()

    return pydantic.BeforeValidator(shape)


Variance = Annotated[float, pydantic.Field(ge=0)]
Vector = Annotated[tuple[float, ...], pydantic.Field(min_length=1), _rectangular(1)]
Matrix = Annotated[tuple[tuple[float, ...], ...], pydantic.Field(min_length=1), _rectangular(2)]

_CONFIG = pydantic.ConfigDict(extra="forbid", allow_inf_nan=False, validate_default=True)


@dataclass_transform(frozen_default=True)
class Model(ABC):
    """A state-space model. The state x_0 is not observed; the first observation sees x_1.

    A subclass becomes a frozen, validated dataclass whose annotated fields are its parameters.
    Its methods are called once, with SymPy symbols for the state and for every real-valued
    parameter. Vectors and matrices arrive as NumPy arrays of symbols, and a lone state as a scalar.
    """

    __dataclass_fields__: ClassVar[dict[str, dataclasses.Field[Any]]]
    state_names: ClassVar[Sequence[str]] = ()  # one for each state, or none

    def __init_subclass__(cls) -> None:
        _refuse_ignored(cls)
        config = _CONFIG | pydantic.ConfigDict(use_attribute_docstrings=_has_source(cls))
        try:
            pydantic.dataclasses.dataclass(cls, frozen=True, config=config)
        except (pydantic.PydanticSchemaGenerationError, ValueError) as error:
            raise InputError(
                f"a field of {cls.__name__} cannot be used. Annotate an array as sb.Vector or "
                f"sb.Matrix, and write its default as a tuple ({str(error).split('. ')[0]})"
            ) from None
        cls.__init__ = _checked(cls.__init__)  # type: ignore[method-assign]

    @abstractmethod
    def initial(self) -> Distribution | Sequence[Distribution]:
        """The distribution of x_0."""

    @abstractmethod
    def transition(self, x: Any, step: Step) -> Distribution | Sequence[Distribution]:
        """The distribution of x_t, given that x_{t-1} is `x`."""

    @abstractmethod
    def observation(self, x: Any, step: Step) -> Distribution | Sequence[Distribution]:
        """The distribution of y_t, given that x_t is `x`."""

    def known_inputs(self, step: Step) -> list[Any]:
        """Inputs that follow from `step.index` alone, such as a clock term."""
        return []

    @property
    def input_count(self) -> int:
        """The length of `step.inputs`, for a model whose inputs come from outside."""
        return 0

    @property
    def observes_state(self) -> bool:
        """Whether the observation is the state plus zero-mean noise."""
        return trace(self).observes_state(self)

    def to_torch(self) -> Any:
        """Its means and covariances on batches of torch tensors, differentiable in the state."""
        return import_module("signalbench.backends.torch").TorchModel(self)  # torch is slow to load

    def _is_given_by_matrices(self) -> bool:
        """Whether its fields are those of a `LinearSystem`, and mean what they mean there."""
        return False

    def settings(self) -> dict[str, Any]:
        """The fields as JSON values, from which the class rebuilds the model."""
        return {f.name: _plain(getattr(self, f.name)) for f in dataclasses.fields(self)}

    def replace(self, **values: Any) -> Self:
        """A validated copy with some fields changed."""
        return type(self)(**{**self.settings(), **values})

    def without(self, names: Iterable[str]) -> Self:
        """A copy whose named parameters are NaN, so that a method must learn them."""
        return self.unchecked(
            {name: (np.array(getattr(self, name)) * np.nan).tolist() for name in self.real(names)}
        )

    def real(self, names: Iterable[str]) -> list[str]:
        """The names, provided that each is a real-valued parameter."""
        names, slots = list(names), trace(self).slots
        for name in names:
            if name not in slots:
                raise unknown(f"real-valued parameter of {type(self).__name__}", name, slots)
        return names

    def unchecked(self, values: Mapping[str, Any]) -> Self:
        """A copy with some fields changed, whatever their new values."""
        changed = object.__new__(type(self))
        vars(changed).update(vars(self), **values)
        return changed


def _has_source(cls: type[Model]) -> bool:
    """Whether pydantic can read its fields' docstrings, and those of its parents.

    From Python 3.13 it goes by a line number, which leads astray for a class from `type` or `exec`.
    """
    if sys.version_info < (3, 13):
        return True
    parents = (vars(parent).get("__pydantic_config__") for parent in cls.__mro__[1:])
    if not all(config.get("use_attribute_docstrings") for config in parents if config):
        return False
    try:
        return f"class {cls.__name__}" in inspect.getsource(cls)
    except (OSError, TypeError, SyntaxError, tokenize.TokenError):
        return False


def _refuse_ignored(cls: type[Model]) -> None:
    """Refuse what a dataclass would pass over in silence."""
    if "__init__" in vars(cls):
        raise InputError(f"{cls.__name__} defines __init__; give it annotated fields instead")
    inherited = dataclasses.fields(cls) if dataclasses.is_dataclass(cls) else ()
    for name in (field.name for field in inherited):
        if name in vars(cls) and name not in inspect.get_annotations(cls):
            raise InputError(
                f"{cls.__name__} sets {name} without an annotation, which would leave the "
                f"inherited default in force; write `{name}: float = ...`, or whichever type it has"
            )


def _refuse_derived(model: Model) -> None:
    """A value computed when the model is made would not follow the parameters that it came from."""
    given = {field.name for field in dataclasses.fields(model) if field.init}
    if derived := sorted(vars(model).keys() - given):
        raise InputError(
            f"{type(model).__name__} stores {derived[0]} when it is made, so it would not follow "
            "a change in the parameters; make it a @property"
        )


def _checked(initialise: Callable[..., None]) -> Callable[..., None]:
    """Follow pydantic's checks with the distributions' own, and say what failed in one line."""

    @functools.wraps(initialise)
    def checked(model: Model, /, *args: Any, **values: Any) -> None:
        owner, names = type(model).__name__, [field.name for field in dataclasses.fields(model)]
        for name in values:
            if name not in names:
                raise unknown(f"parameter of {owner}", name, names)
        try:
            initialise(model, *args, **values)
        except pydantic.ValidationError as error:
            fault = error.errors()[0]
            key = fault["loc"][0] if fault["loc"] else "parameters"
            field = names[key] if isinstance(key, int) and key < len(names) else key
            given = "" if fault["type"] == "missing" else f", not {fault['input']!r}"
            raise InputError(f"{field} of {owner}: {fault['msg'].lower()}{given}") from None
        _refuse_derived(model)
        trace(model).check(model)

    return checked


def _plain(value: Any) -> Any:
    if not isinstance(value, tuple | list):
        return value
    return list(value) if set(map(type, value)) == {float} else [_plain(entry) for entry in value]
