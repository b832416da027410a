"""A model as JSON values, so that it can go where its class cannot: into a job or a winner.

The data hold its names, its fields and the formulas that its methods gave. Reading them back runs
no code from them. What is not a formula stays behind: helpers, and checks in `__post_init__`.

>>> import signalbench as sb
>>> class Drift(sb.NoisyAR1):
...     def observation(self, x, step):
...         return sb.Normal(x + step.index, self.noise_variance)
>>> again = from_data(to_data(Drift(phi=0.5)))
>>> again.phi, trace(again).observation == trace(Drift()).observation
(0.5, True)
"""

import dataclasses
import json
import keyword
from collections.abc import Mapping
from functools import lru_cache
from typing import Annotated, Any, ClassVar

import numpy as np
import pydantic
import sympy
from sympy import Expr

import signalbench
from signalbench.errors import InputError
from signalbench.models.base import Model
from signalbench.models.distributions.arguments import expressions
from signalbench.models.library.linear_gaussian import LinearGaussian
from signalbench.models.linear import LinearSystem
from signalbench.models.nodes import DT, INDEX
from signalbench.models.step import Step
from signalbench.models.tape import Tape, record, replay
from signalbench.models.tracing import PARTS, SymbolicModel, trace

FORMAT = 1
_LIBRARY = LinearGaussian.__module__.rpartition(".")[0]
_LIMITS = ("gt", "ge", "lt", "le")


def to_data(model: Model) -> dict[str, Any]:
    """The model as JSON values. A parameter that `Model.without` has hidden is NaN."""
    cls, symbolic = type(model), trace(model)
    values = json.loads(json.dumps(model.settings(), default=_text))
    data = {"format": FORMAT, "name": cls.__name__, "values": values}
    if cls.__module__.startswith(_LIBRARY):
        return data
    if is_stored(cls):
        return data | {"class": json.loads(vars(cls)["_source"])["class"]}
    fields = cls.__pydantic_fields__  # type: ignore[attr-defined]
    described = {
        "fields": list(values),
        "limits": {name: _limits(fields[name].metadata) for name in symbolic.slots},
        "state_names": list(symbolic.state_names),
        "input_count": int(model.input_count),
        "tapes": None if symbolic.has_matrices else _tapes(model),
    }
    return data | {"class": described}


def from_data(data: Mapping[str, Any]) -> Model:
    """The model again. Its fields other than real-valued parameters cannot be changed."""
    try:
        return _read(json.dumps(data, sort_keys=True))
    except InputError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise InputError(f"the stored model is damaged: {error!r}") from error


def is_stored(cls: type[Model]) -> bool:
    """Whether the class was made by `from_data`, and so has no source file."""
    return "_source" in vars(cls)


def _text(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    return getattr(value, "__qualname__", None) or repr(value)


def _limits(metadata: list[Any]) -> dict[str, float]:
    found = ((key, getattr(limit, key, None)) for limit in metadata for key in _LIMITS)
    return {key: float(bound) for key, bound in found if bound is not None}


def _tapes(model: Model) -> dict[str, Tape | str]:
    """Of each method. Those for uneven times are there if they differ, or else why they fail."""

    def tape(symbolic: SymbolicModel, result: Any, draws: Any = ()) -> Tape:
        given = [INDEX, DT, *symbolic.parameters, *symbolic.inputs, *symbolic.state]
        return record(result, draws, given)

    plain, timed = trace(model), trace(model, timed=True)
    tapes: dict[str, Tape | str] = {part: tape(plain, *plain.traced(part)) for part in PARTS}
    tapes["known_inputs"] = tape(plain, plain.known_inputs)
    for part in PARTS[1:]:
        try:
            if timed.traced(part) != plain.traced(part):
                tapes[f"timed {part}"] = tape(timed, *timed.traced(part))
        except InputError as error:
            tapes[f"timed {part}"] = str(error)
    return tapes


class _Stored(Model):
    """The base of every class that `from_data` makes."""

    _source: ClassVar[str]  # the data, as text

    def __reduce__(self) -> tuple[Any, ...]:
        if not is_stored(type(self)):  # a subclass, which the source does not describe
            return from_data, (to_data(self),)
        return _read_with, (self._source, vars(self))


class _Replayed(_Stored):
    """Its methods replay the tapes."""

    _tapes: ClassVar[Mapping[str, Tape | str]]
    _parameters: ClassVar[list[str]]

    def initial(self) -> Any:
        return self._replay("initial", Step(INDEX, DT, ()), ())

    def transition(self, x: Any, step: Step) -> Any:
        return self._replay("transition", step, x)

    def observation(self, x: Any, step: Step) -> Any:
        return self._replay("observation", step, x)

    def known_inputs(self, step: Step) -> list[Any]:
        return list(self._replay("known_inputs", step, ()))

    def _replay(self, method: str, step: Step, x: Any) -> Any:
        timed = step.dt is not sympy.S.One and f"timed {method}" in self._tapes
        tape = self._tapes[f"timed {method}" if timed else method]
        if isinstance(tape, str):
            raise InputError(tape)
        parameters = (getattr(self, name) for name in self._parameters)
        groups = step.index, step.dt, *parameters, step.inputs, x
        given: list[Expr] = [one for group in groups for one in expressions(method, group).flat]
        return replay(tape, given, step)


def _read_with(source: str, values: Mapping[str, Any]) -> Model:
    return _read(source).unchecked(values)


@lru_cache(maxsize=256)
def _read(source: str) -> Model:
    data = json.loads(source)
    if data["format"] != FORMAT:
        raise InputError("the stored model is from a later version of signalbench; upgrade it")
    values = {name: _tuples(value) for name, value in data["values"].items()}
    if "class" in data:
        cls = _class(data["name"], values, data["class"], source)
    else:
        cls = getattr(signalbench, data["name"])
        if not cls.__module__.startswith(_LIBRARY):
            raise InputError(f"the stored model is damaged: {data['name']!r} is not built in")
    if "NaN" in json.dumps(values):  # hidden parameters, which no check would pass
        return object.__new__(cls).unchecked(values)
    return cls(**values)


def _class(name: str, values: dict[str, Any], described: dict[str, Any], source: str) -> type:
    limits, tapes = described["limits"], described["tapes"]
    # A dataclass writes its fields' names into code.
    if not all(key.isidentifier() and not keyword.iskeyword(key) for key in described["fields"]):
        raise InputError("the stored model is damaged: a field's name is not a name")
    own = [key for key in described["fields"] if tapes or key not in LinearSystem._fields]
    body = {
        "state_names": tuple(described["state_names"]),
        **{key: _default(values[key]) for key in described["fields"]},
        "__annotations__": {
            key: _annotation(values[key], limits.get(key))
            if key in own
            else LinearGaussian.__dataclass_fields__[key].type
            for key in described["fields"]
        },
        "__module__": __name__,
        "__doc__": "A stored model.",
        "_source": source,
    }
    if tapes is None:
        return type(name, (LinearGaussian, _Stored), body)
    parameters = [key for key in described["fields"] if key in limits]
    replayed = {"_tapes": tapes, "_parameters": parameters, "input_count": described["input_count"]}
    return type(name, (_Replayed,), replayed | body)


def _default(value: Any) -> Any:
    return dataclasses.field(default_factory=value.copy) if isinstance(value, dict) else value


def _annotation(stored: Any, limits: Mapping[str, float] | None) -> Any:
    """A real-valued parameter keeps its shape and its limits, and any other field its value."""

    def fixed(value: Any) -> Any:
        if _tuples(value) != stored:
            raise ValueError(f"the model was stored with {stored!r}, which must stay")
        return stored

    def shaped(value: Any) -> Any:
        array = np.array(value, float, ndmin=np.ndim(stored))
        if array.shape != np.shape(stored):
            raise ValueError(f"it must have shape {np.shape(stored)}")
        return _tuples(array.tolist())

    if limits is None:
        return Annotated[Any, pydantic.PlainValidator(fixed)]
    if isinstance(stored, float):
        return Annotated[float, pydantic.Field(**limits)]  # type: ignore[call-overload]
    return Annotated[Any, pydantic.PlainValidator(shaped)]


def _tuples(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _tuples(entry) for key, entry in value.items()}
    return tuple(map(_tuples, value)) if isinstance(value, list | tuple) else value
