"""Check parameter values against what the model's distributions require of their arguments."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from signalbench.models.distributions import Requirement
from signalbench.models.formulas import to_python

if TYPE_CHECKING:
    from signalbench.core.arrays import Array
    from signalbench.models.tracing import SymbolicModel


class Checker:
    """Checks whatever can be told from the parameters, without knowing the state or the step."""

    def __init__(self, symbolic: SymbolicModel) -> None:
        self.symbolic = symbolic
        self.checks = [
            (method, need, *self._evaluator(need))
            for method in ("initial", "transition", "observation")
            for whole in getattr(symbolic, method).requirements
            for need in self._decidable(whole)
        ]

    def __call__(self, values: Array) -> str:
        numbers = values.tolist()
        for method, need, used, evaluate in self.checks:
            try:
                if _holds(need.rule, evaluate([numbers[i] for i in used])):
                    continue
            except (ArithmeticError, ValueError, TypeError):  # a pole, or a root of a negative
                pass
            culprits = ", ".join(
                f"{name} = {values[slot].squeeze().tolist()}"
                for name, slot in self.symbolic.slots.items()
                if any(slot.start <= i < slot.stop for i in used)
            )
            advice = f"; change {culprits}" if culprits else ""
            return (
                f"the {need.argument} in {self.symbolic.name}.{method} must be {need.rule}{advice}"
            )
        return ""

    def _evaluator(self, need: Requirement) -> tuple[list[int], Callable[..., list[float]]]:
        """The positions of the parameters that it uses, and its entries as a function of those."""
        free = set().union(*(entry.free_symbols for entry in need.entries))
        used = {i: p for i, p in enumerate(self.symbolic.parameters) if p in free}
        return list(used), to_python([list(used.values())], need.entries)

    def _decidable(self, need: Requirement) -> list[Requirement]:
        parameters = set(self.symbolic.parameters)
        if need.argument == "covariance":
            if all(entry.free_symbols <= parameters for entry in need.entries):
                return [need]
            diagonal = need.entries[:: math.isqrt(len(need.entries)) + 1]
            need = Requirement("variance", diagonal, "zero or more")
        checks = []
        for entry in need.entries:
            # In q * exp(x), the sign is that of q.
            factor, rest = entry.as_independent(*entry.free_symbols - parameters, as_Add=False)
            if entry.free_symbols <= parameters:
                checks.append(need._replace(entries=[entry]))
            elif need.rule != "finite" and rest.is_nonnegative:
                checks.append(need._replace(entries=[factor]))
        return checks


def _holds(rule: str, entries: list[float]) -> bool:
    if not all(map(math.isfinite, entries)):
        return False
    if rule == "finite":
        return True
    if len(entries) == 1:
        return entries[0] > 0 if rule == "above zero" else entries[0] >= 0
    matrix = np.reshape(entries, (math.isqrt(len(entries)), -1))
    scale = np.sqrt(np.abs(matrix.diagonal()))
    scale[scale == 0] = 1
    matrix = matrix / np.outer(scale, scale)  # so that components on any scale count alike
    return bool(np.abs(matrix - matrix.T).max() < 1e-9 and np.linalg.eigvalsh(matrix)[0] > -1e-9)
