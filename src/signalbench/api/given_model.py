"""A user's model, as a study names it: built in, from a Python file, or saved as data."""

import hashlib
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from signalbench.core.names import study_name
from signalbench.core.validation import build
from signalbench.errors import InputError, look_up
from signalbench.models.base import Model
from signalbench.models.stored import to_data
from signalbench.study.catalog import Catalog


@dataclass(frozen=True)
class GivenModel:
    model: Model
    keys: dict[str, Any]  # `model` and any parameters, as a scenario or `assume` holds them
    plugins: tuple[Path, ...] = ()  # the file that defines it
    saved: dict[str, bytes] = field(default_factory=dict)  # or one to write, by its name

    @classmethod
    def of(cls, given: Model | type[Model] | str) -> "GivenModel":
        """From a model or its class, the name of a built-in one, or "file.py:Class"."""
        if isinstance(given, str):
            return cls._named(given)
        if isinstance(given, type) and issubclass(given, Model):
            given = given()
        if not isinstance(given, Model):
            raise InputError(f"the model must be an sb.Model, not a {type(given).__name__}")
        name, built_in = study_name(type(given)), Catalog().models
        if built_in.get(name) is type(given):
            return cls(given, {"model": name, **given.settings()})
        data = to_data(given)
        if name in built_in:
            data["name"], name = f"Own{data['name']}", f"own_{name}"
        content = json.dumps(data, sort_keys=True).encode()
        file = f"model_{hashlib.sha256(content).hexdigest()[:12]}.json"
        return cls(given, {"model": name}, saved={file: content})

    @classmethod
    def _named(cls, text: str) -> "GivenModel":
        file, _, name = (f"{text}:" if text.endswith(".py") else text).rpartition(":")
        plugins = (Path(file).expanduser().resolve(),) if file else ()
        models, built_in = Catalog(plugins).models, Catalog().models
        if file:
            models = {one.__name__: one for key, one in models.items() if key not in built_in}
        if not name and len(models) != 1:
            raise InputError(f"{file} defines {len(models)} models; name one, as in {file}:Cell")
        found = look_up("model", name or next(iter(models)), models)
        return cls(build(found, {}), {"model": study_name(found)}, plugins)
