"""The error that stands for a fault in what the user supplied."""

import difflib
from collections.abc import Iterable, Mapping
from typing import TypeVar

T = TypeVar("T")


class InputError(ValueError):
    """Bad input. Commands print the message alone, so it names the cause and the remedy."""


class MachineError(InputError):
    """The machine lacks something, such as a compiler. It is never stored as a method's failure."""


class RunError(RuntimeError):
    """A run ended without a whole answer. What it had computed is kept."""


def unknown(kind: str, name: object, choices: Iterable[str]) -> InputError:
    """The error for a name that is not among `choices`, pointing to the nearest one."""
    choices = sorted(choices)
    if not choices:
        return InputError(f"unknown {kind} {name!r}; there are none to choose from")
    nearest = difflib.get_close_matches(str(name).lower(), choices, n=1, cutoff=0)[0]
    return InputError(
        f"unknown {kind} {name!r}; did you mean {nearest!r}? Choices: {', '.join(choices)}"
    )


def look_up(kind: str, name: object, choices: Mapping[str, T]) -> T:
    if not isinstance(name, str) or name not in choices:
        raise unknown(kind, name, choices)
    return choices[name]
