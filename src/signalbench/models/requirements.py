"""Check parameter values against what the model's distributions require of their arguments."""

from collections.abc import Iterator, Mapping, Sequence

from sympy import Mul, Symbol

from signalbench.core.arrays import Array
from signalbench.models.distributions.arguments import Requirement, holds
from signalbench.models.formulas import depends, to_python
from signalbench.models.nodes import Choice, free_symbols

_BOUNDS = ("finite", "zero or more", "above zero", "from 0 to 1")


def by_option(need: Requirement) -> list[Requirement]:
    """Where `choose` picks the entries, the same requirement of each of its options."""
    first = need.entries[0]
    if isinstance(first, Choice) and all(
        isinstance(e, Choice) and e.index == first.index and len(e.options) == len(first.options)
        for e in need.entries
    ):
        rows = zip(*(entry.options for entry in need.entries), strict=True)
        return [one for row in rows for one in by_option(need._replace(entries=list(row)))]
    return [need]


class Checker:
    """Checks whatever can be told from the parameters, without knowing the state or the step."""

    def __init__(
        self,
        owner: str,
        parameters: Sequence[Symbol],
        slots: Mapping[str, slice],
        requirements: Mapping[str, Sequence[Requirement]],
    ) -> None:
        self.owner, self.parameters, self.slots = owner, parameters, slots
        checks = {
            (need.rule, tuple(need.entries)): (method, need)
            for method, needs in reversed(list(requirements.items()))
            for whole in needs
            for need in _decidable(whole, frozenset(parameters))
        }
        self.checks = list(checks.values())
        entries = [entry for _, need in self.checks for entry in need.entries]
        self._evaluate = to_python([parameters], entries)

    def __call__(self, values: Array) -> str:
        numbers, start = self._evaluate(values.tolist()), 0
        for method, need in self.checks:
            if not holds(need.rule, numbers[start : start + len(need.entries)]):
                return self._complaint(method, need, values)
            start += len(need.entries)
        return ""

    def only_bounds(self, symbols: Sequence[Symbol]) -> bool:
        """Whether all that it asks of those parameters is that each lies in an interval."""
        needs = (need for _, need in self.checks if depends(need.entries, symbols))
        return all(need.rule in _BOUNDS and need.entries[0].is_Symbol for need in needs)

    def _complaint(self, method: str, need: Requirement, values: Array) -> str:
        used = free_symbols(need.entries)
        culprits = ", ".join(
            f"{name} = {values[slot].squeeze().tolist()}"
            for name, slot in self.slots.items()
            if not used.isdisjoint(self.parameters[slot])
        )
        advice = f"; change {culprits}" if culprits else ""
        return f"the {need.argument} in {self.owner}.{method} must {need.demand}{advice}"


def _decidable(need: Requirement, parameters: frozenset[Symbol]) -> Iterator[Requirement]:
    if need.is_joint:
        if free_symbols(need.entries) <= parameters:
            yield need
            return
        if need.argument == "covariance":
            diagonal = need.entries[:: round(len(need.entries) ** 0.5) + 1]
            need = Requirement("variance", diagonal, "zero or more")
        else:
            need = need._replace(rule="zero or more")
    for entry in need.entries:
        if free_symbols([entry]) <= parameters:
            yield need._replace(entries=[entry])
        elif need.rule in ("zero or more", "above zero") and entry.is_Mul:
            # In q * exp(x), the sign is that of q.
            fixed = [factor for factor in entry.args if free_symbols([factor]) <= parameters]
            if all(factor.is_nonnegative for factor in entry.args if factor not in fixed):
                yield need._replace(entries=[Mul(*fixed)])
