"""Write the folder: the step's own C, behind two functions, and an example that checks it."""

import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from string import Template

import numpy as np
from numpy.typing import ArrayLike

from signalbench.backends.c import build
from signalbench.backends.c.scalar import ScalarPrinter
from signalbench.backends.c.series import invoke
from signalbench.core.arrays import Array
from signalbench.core.stepping import Stepper
from signalbench.export.example import Example, example_of
from signalbench.export.flattening import flattened
from signalbench.models.tracing import INDEX, SymbolicModel

FOLDER = Path(__file__).parent


@dataclass(frozen=True)
class CompiledStep:
    """A C file that defines a filter's step for live.h, with all that it is to be given."""

    name: str  # of the filter that it makes
    source: Path
    header: str  # its "generated.h"
    parameters: Array  # its `row.p`
    settings: Array  # for its `init`


def write_c(
    folder: Path,
    name: str,
    step: CompiledStep,
    steppers: Sequence[Stepper],
    described: int,
    symbolic: SymbolicModel,
    variance_scale: Array | None = None,
) -> None:
    """Fill an empty folder, with `name` as the prefix.

    `steppers` run the same step in Python, from the start: one, or for a random filter several
    with different seeds. The step's `describe` writes `described` numbers.
    """
    scale = np.ones(symbolic.state_size) if variance_scale is None else variance_scale
    internals = flattened(step.source, step.header)
    size = invoke(build.load(FOLDER / "size.c", internals).bytes_in_state)
    example = example_of(symbolic, steppers[0], steppers[1:])
    example = example._replace(
        variance=example.variance * scale, spread=example.spread * np.sqrt(scale)
    )
    if symbolic.known_inputs:
        example = example._replace(inputs=example.inputs[:, :0])
    labels = _identifiers(symbolic.state_names or [""] * symbolic.state_size)
    prefix, inputs = name.upper(), example.inputs.shape[1]
    fields = {
        "name": name,
        "NAME": prefix,
        **{own: own + "_" * (name == "live") for own in ("live_init", "live_step")},
        "kind": step.name,
        "model": _quoted(symbolic.name),
        "states": symbolic.state_size,
        "observed": symbolic.observation_size,
        "inputs": inputs,
        "positions": ",\n".join(f"    {prefix}_STATE_{label.upper()}" for label in labels),
        "names": ", ".join(map(_quoted, symbolic.state_names or labels)),
        "timed": int(symbolic.uses_dt),
        "words": -(-size // 8),
        "described": described,
        "parameters": _numbers(step.parameters),
        "settings": _numbers(step.settings),
        "scale": _numbers(scale),
        "readers": _numbers(symbolic.readers[:, :inputs]),
        "own_inputs": _own_inputs(symbolic),
        "input_room": symbolic.input_size + 1,
        "rows": len(example.dt),
        "periods": _numbers(symbolic.state_periods),
        **{f"example_{key}": _numbers(value) for key, value in example._asdict().items()},
    }
    (folder / "example").mkdir()
    for template, path in (
        ("filter.h", f"{name}.h"),
        ("filter.c", f"{name}.c"),
        ("main.c", "example/main.c"),
        ("data.h", "example/data.h"),
    ):
        text = Template((FOLDER / f"{template}.in").read_text()).substitute(fields)
        (folder / path).write_text(text)
    public = set(re.findall(rf"\b(?:{name}|{prefix})_\w+", (folder / f"{name}.h").read_text()))
    internals = re.sub(r"\w+", lambda word: word[0] + "_" * (word[0] in public), internals)
    (folder / f"{name}_internals.h").write_text(internals + "\n")
    _write_tables(folder / "example", example, labels)


def _own_inputs(symbolic: SymbolicModel) -> str:
    """A function of the row's number, which gives the inputs that the model declares."""
    heading = "static void declared_inputs(UNUSED double row, UNUSED double *out)"
    return ScalarPrinter(symbolic.name, {INDEX: "row"}).function(heading, symbolic.known_inputs)


def _write_tables(folder: Path, example: Example, labels: Sequence[str]) -> None:
    def numbered(stem: str, columns: Array) -> list[str]:
        return [f"{stem}_{i}" for i in range(columns.shape[1])]

    def write(file: str, names: list[str], *columns: Array) -> None:
        table = np.column_stack(columns)
        np.savetxt(folder / file, table, "%.17g", ",", header=",".join(names), comments="")

    dt, y, inputs, mean, variance, *_ = example
    write("readings.csv", ["dt", *numbered("y", y), *numbered("input", inputs)], dt, y, inputs)
    moments = [f"{moment}_{label}" for moment in ("mean", "variance") for label in labels]
    write("expected.csv", moments, mean, variance)


def _identifiers(names: Sequence[str]) -> list[str]:
    """The letters and digits of each name, with its position where those are not its own."""
    words = ["_".join(re.findall("[a-z0-9]+", name.lower())) for name in names]
    if all(words) and len(set(words)) == len(words):
        return words
    return [f"{word}_{i}".lstrip("_") for i, word in enumerate(words)]


def _quoted(text: str) -> str:
    """A C string of UTF-8, in which nothing can end the string or form a trigraph."""
    plain = re.compile(rb"[\w .,:;()+-]")
    each = (bytes([byte]) for byte in text.encode(errors="replace"))
    return '"' + "".join(b.decode() if plain.match(b) else f"\\{b[0]:03o}" for b in each) + '"'


def _numbers(values: ArrayLike) -> str:
    """The entries of an array's initialiser, which C does not allow to be empty."""
    literal = ScalarPrinter("", {}).literal
    text = ", ".join(map(literal, np.ravel(values).astype(float).tolist())) or "0"
    return textwrap.fill(text, 96, subsequent_indent="    ", break_on_hyphens=False)
