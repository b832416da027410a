"""`signalbench list`."""

import argparse
import inspect
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from pydantic_core import to_jsonable_python

from signalbench.errors import unknown
from signalbench.study.catalog import Catalog


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("names", nargs="*", metavar="NAME", help="show only these")
    parser.add_argument(
        "--plugin", type=Path, action="append", default=[], metavar="FILE", help="include its own"
    )


def run(arguments: argparse.Namespace) -> None:
    catalog = Catalog(path.resolve() for path in arguments.plugin)
    sections: dict[str, dict[str, Any]] = {"Models": catalog.models, "Methods": catalog.methods}
    known = {name for classes in sections.values() for name in classes}
    for name in set(arguments.names) - known:
        raise unknown("model or method", name, known)
    for title, classes in sections.items():
        shown = [name for name in classes if name in (arguments.names or known)]
        if shown:
            print(f"{title}\n")
        for name in shown:
            print(*_describe(name, classes[name]), sep="\n", end="\n\n")


def _describe(name: str, cls: Any) -> Iterator[str]:
    summary = inspect.cleandoc(cls.__doc__ or "").partition("\n")[0]
    yield f"  {name}  {summary}"
    for attribute, field in cls.__pydantic_fields__.items():
        key = field.alias or attribute
        default = (
            "(required)"
            if field.is_required()
            else json.dumps(to_jsonable_python(field.get_default(call_default_factory=True)))
        )
        notes = " ".join((field.description or "").split())
        if get_origin(field.annotation) is Literal:
            notes += f" [{', '.join(map(str, get_args(field.annotation)))}]"
        yield f"    {f'{key}: {default}':<32} {notes.strip()}".rstrip()
