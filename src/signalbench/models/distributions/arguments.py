"""A distribution's arguments: their shapes, and what their values must satisfy."""

import math
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
import sympy
from numpy.typing import ArrayLike
from sympy import Basic, Expr

from signalbench.errors import InputError
from signalbench.models.nodes import Checked, named

Rule = Literal[
    "finite",
    "zero or more",
    "above zero",
    "from 0 to 1",
    "a whole number, zero or more",
    "probabilities that sum to 1",
    "symmetric and positive semi-definite",
]
SUM_TOLERANCE = 1e-6


class Requirement(NamedTuple):
    """What the entries of one argument must satisfy."""

    argument: str
    entries: Sequence[Expr]
    rule: Rule

    @property
    def is_joint(self) -> bool:
        """Whether the rule is about all entries together."""
        return self.rule in ("probabilities that sum to 1", "symmetric and positive semi-definite")

    @property
    def demand(self) -> str:
        """The rule, as it follows "must"."""
        shares = self.rule == "probabilities that sum to 1"
        return "be zero or more and sum to 1" if shares else f"be {self.rule}"

    def checked(self, owner: str) -> list[Expr]:
        """The entries, each NaN wherever it breaks the rule."""
        subject = f"the {self.argument} of {owner}"
        if self.rule == "probabilities that sum to 1":
            total = named(sympy.Add(*self.entries))
            near = (total > 1 - SUM_TOLERANCE) & (total < 1 + SUM_TOLERANCE)
            total = _guarded(total, near, f"the sum of {subject} must be 1")
            each = Requirement(self.argument, self.entries, "zero or more")
            return [entry / total for entry in each.checked(owner)]
        if self.rule in ("finite", "symmetric and positive semi-definite"):
            return list(self.entries)
        complaint = f"{subject} must be {self.rule}"
        return [_guarded(e, _test(self.rule, named(e)), complaint) for e in self.entries]

    def refuse_bad_numbers(self, owner: str) -> None:
        """Check what can be told without knowing any symbol's value."""
        for group in [self.entries] if self.is_joint else [[entry] for entry in self.entries]:
            if all(entry.is_Number for entry in group):
                numbers = list(map(float, group))
                if not holds(self.rule, numbers):
                    given = f"{numbers[0]:g}" if len(numbers) == 1 else f"{numbers}"[:80]
                    finite = all(map(math.isfinite, numbers))
                    demand = self.demand if finite else "be a finite number"
                    raise InputError(f"{owner}'s {self.argument} must {demand}, not {given}")


def _test(rule: Rule, value: Expr) -> Basic:
    if rule == "above zero":
        return value > 0
    if rule == "from 0 to 1":
        return (value >= 0) & (value <= 1)
    if rule == "a whole number, zero or more":
        return (value >= 0) & sympy.Eq(sympy.floor(value, evaluate=False), value, evaluate=False)
    return value >= 0


def _guarded(value: Expr, test: Basic, complaint: str) -> Expr:
    return value if value.is_Number else Checked(value, test, complaint)


def holds(rule: Rule, numbers: Sequence[float]) -> bool:
    """Whether the numbers of one entry, one row of probabilities or one matrix keep the rule."""
    if not all(map(math.isfinite, numbers)):
        return False
    match rule:
        case "finite":
            return True
        case "above zero":
            return numbers[0] > 0
        case "from 0 to 1":
            return 0 <= numbers[0] <= 1
        case "a whole number, zero or more":
            return numbers[0] >= 0 and numbers[0] % 1 == 0
        case "probabilities that sum to 1":
            return min(numbers) >= 0 and abs(sum(numbers) - 1) < SUM_TOLERANCE
    return numbers[0] >= 0 if len(numbers) == 1 else is_covariance(numbers)


def is_covariance(entries: ArrayLike) -> bool:
    """Whether a finite matrix, perhaps flattened, is symmetric and positive semi-definite."""
    matrix = np.reshape(entries, (math.isqrt(np.size(entries)), -1))
    diagonal = matrix.diagonal()
    if np.count_nonzero(matrix) == np.count_nonzero(diagonal):
        return bool(diagonal.min() >= 0)
    scale = np.sqrt(np.abs(diagonal))
    scale[scale == 0] = 1
    matrix = matrix / np.outer(scale, scale)  # so that components on any scale count alike
    return bool(np.abs(matrix - matrix.T).max() < 1e-9 and np.linalg.eigvalsh(matrix)[0] > -1e-9)


def expressions(argument: str, value: Any) -> np.ndarray:
    """An array of SymPy expressions. Strict, because SymPy would run a string as code."""
    array = np.array(value, dtype=object)
    for position, entry in np.ndenumerate(array):
        try:
            expression = sympy.sympify(entry, strict=True)
        except sympy.SympifyError:
            expression = None
        if not isinstance(expression, Expr) or expression.is_Matrix:
            raise InputError(f"{argument} must hold numbers or SymPy expressions, not {entry!r}")
        array[position] = expression
    return array


def vector(argument: str, value: Any) -> list[Expr]:
    array = expressions(argument, value)
    if array.size == 0 or array.size != max(array.shape, default=1):
        hint = "; give a matrix as covariance=" if argument == "variance" else ""
        raise InputError(f"{argument} must be a value or a list, not of shape {array.shape}{hint}")
    return list(array.flat)


def components(**arguments: Any) -> dict[str, list[Expr]]:
    """Each argument as a list, all of one length."""
    lists = {name: vector(name, value) for name, value in arguments.items()}
    size = max(map(len, lists.values()), default=1)
    if any(len(entries) not in (1, size) for entries in lists.values()):
        sizes = " and ".join(f"{name} has {len(entries)}" for name, entries in lists.items())
        raise InputError(f"the numbers of components differ: {sizes}")
    return {name: entries * (size // len(entries)) for name, entries in lists.items()}
