"""The terms of which short formulas are made, and the library from which they are chosen.

A term is a product of factors, each a function of the variables: the states, and then the
inputs. One definition serves arrays, for regression, and symbols, for a model.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, combinations_with_replacement, permutations
from math import comb, inf, pi
from typing import Any, Literal, NamedTuple

import numpy as np
import sympy

from signalbench.core.arrays import Array
from signalbench.models.nodes import Named

Kind = Literal[
    "line", "sin", "cos", "exp", "log", "sqrt", "drag", "hinge", "step", "above", "hypot", "atan2"
]

WORK, MOST_ROWS = 4 * 10**9, 10_000  # of one Gram matrix; the first is rows x terms²
FAR_OFFSET = 10  # standard deviations from zero, beyond which a variable's powers are centred
KNOTS = np.linspace(0.05, 0.95, 13)  # quantiles
WIDTHS = (1, 1 / 4, 1 / 16, 1 / 128)  # of a bend, in standard deviations


class Factor(NamedTuple):
    """A function of z = (variable - centre) / width.

    z is held within `limit` of zero, so that no formula overflows far from the training rows.
    """

    kind: Kind
    variable: int
    centre: float = 0.0
    width: float = 1.0
    limit: float = inf
    other: int = 0  # the second variable of `hypot` and `atan2`
    other_centre: float = 0.0
    slopes: tuple[float, ...] = ()  # `above` is 1 where they weigh the variables above the centre

    @property
    def parameters(self) -> int:
        """How many of its numbers were chosen to suit the data."""
        if self.kind in ("hypot", "atan2"):
            return 2 * bool(self.centre or self.other_centre)
        return int(self.kind in ("exp", "hinge", "step", "above"))

    def __call__(self, variables: Any) -> Any:
        """`variables` are symbols, or an array with a row for each."""
        maths = np if isinstance(variables[0], np.ndarray) else sympy
        if self.kind == "above":
            beyond = sum(w * variables[i] for i, w in enumerate(self.slopes) if w) > self.centre
            return 1.0 * beyond if maths is np else sympy.Piecewise((1, beyond), (0, True))
        z = _centred(variables[self.variable], self.centre)
        z = z if self.width == 1 else z / self.width
        if self.limit < inf:
            z = held(z, -inf if self.kind == "exp" else -self.limit, self.limit)
        other = _centred(variables[self.other], self.other_centre)
        match self.kind:
            case "line":
                return z
            case "drag":
                return z * abs(z)
            case "sqrt" | "log":
                return getattr(maths, self.kind)(held(z, 1e-12, inf))
            case "hinge":
                return maths.sqrt(1 + z**2)
            case "step":
                return z / maths.sqrt(1 + z**2)
            case "hypot":
                return maths.sqrt(z**2 + other**2)
        return maths.atan2(z, other) if self.kind == "atan2" else getattr(maths, self.kind)(z)


Term = tuple[Factor, ...]  # the constant has none
Sums = tuple[tuple[Term, ...], ...]  # each component's terms; their weights are laid end to end


def design(terms: Sequence[Term], variables: Array) -> Array:
    """(terms, rows), from `variables` of shape (count, rows)."""
    values = {factor: factor(variables) for factor in {f for term in terms for f in term}}
    table = np.ones((len(terms), variables.shape[1]))
    for row, term in zip(table, terms, strict=True):
        for factor in term:
            row *= values[factor]
    return table


def totals(sums: Sums, weights: Any, variables: Array) -> Array:
    """(components, rows): each one's weighted sum."""
    table = design([term for terms in sums for term in terms], variables)
    owners = np.repeat(np.arange(len(sums)), [len(terms) for terms in sums])
    return ((owners == np.arange(len(sums))[:, None]) * weights) @ table


def formulas(sums: Sums, weights: Any, variables: Sequence[Any]) -> np.ndarray:
    """`totals`, in symbols."""
    values = {f: Named(f(variables)) for terms in sums for term in terms for f in term}
    each = iter(np.ravel(weights))
    products = [[sympy.Mul(next(each), *map(values.get, t)) for t in terms] for terms in sums]
    return np.array([sympy.Add(*own) for own in products], object)


def written(terms: Sequence[Term], weights: Sequence[float], names: Sequence[str]) -> str:
    """One sum as text, such as "3.8 - 1.002*exp(x)"."""
    parts = [
        f"{'-' if weight < 0 else '+'} {abs(weight):.4g}{'*' * bool(term)}{spelt(term, names)}"
        for term, weight in zip(terms, weights, strict=True)
    ]
    text = " ".join(parts) or "+ 0"
    return text[2:] if text[0] == "+" else f"-{text[2:]}"


def spelt(term: Term, names: Sequence[str]) -> str:
    """A term as text; nothing for the constant."""
    powers = {factor: term.count(factor) for factor in term}
    return "*".join(_spelt(f, names) + f"^{power}" * (power > 1) for f, power in powers.items())


@dataclass(frozen=True, eq=False)
class Library:
    """Terms in groups of rising complexity: lines, products of variables, and other shapes."""

    groups: list[list[Term]]

    @classmethod
    def of(cls, variables: Array, periods: Array, degree: int, most: int) -> "Library":
        """For `variables` of shape (count, rows), of which those with a period are angles.

        The degree is lowered, and then shapes are left out, until there are at most `most` terms.
        """
        varying = [i for i, v in enumerate(variables) if is_new(v, variables[:i])]
        straight = [i for i in varying if not periods[i]]
        lines = [_line(i, variables[i]) for i in straight]
        bases = lines + [f for i in varying if periods[i] for f in _waves(i, periods[i])]
        while degree > 1 and comb(len(bases) + degree, degree) > most:
            degree -= 1
        powers = range(2, degree + 1)
        # A variable that takes two values has no shape.
        lines = [one for one in lines if len(np.unique(variables[one.variable])) > 2]
        groups: list[list[Term]] = [
            [(), *((base._replace(limit=inf),) for base in bases)],
            [_product(own) for n in powers for own in combinations_with_replacement(bases, n)],
        ]
        turning = [f.variable for f in lines if 1 < np.ptp(variables[f.variable]) < 100]
        waves = [f for i in turning for f in _waves(i, 2 * pi)]
        further: list[list[Term]] = [
            [(f,) for f in (*waves, *(f for one in lines for f in _curves(one, variables)))],
            [(a, b) for a in lines for b in waves if a.variable != b.variable],
            [(f,) for one in lines for f in _bends(one.variable, variables[one.variable])],
        ]
        for group in further:
            if sum(map(len, groups)) + len(group) <= most:
                groups.append(group)
        return cls([group for group in groups if group])

    def including(self, terms: Iterable[Term]) -> "Library":
        """With a further group, which is offered straight after the lines."""
        further = list(dict.fromkeys(terms))
        return Library([self.groups[0], further, *self.groups[1:]]) if further else self

    @property
    def most_rows(self) -> int:
        """That a regression can afford."""
        return min(WORK // len(self.terms) ** 2, MOST_ROWS)

    @cached_property
    def parameter_counts(self) -> Array:
        """Of each term, with its weight."""
        return np.array([1 + sum(factor.parameters for factor in term) for term in self.terms])

    @cached_property
    def terms(self) -> list[Term]:
        return [term for group in self.groups for term in group]

    @cached_property
    def ends(self) -> list[int]:
        """The count of terms up to the end of each group."""
        return np.cumsum([len(group) for group in self.groups]).tolist()


def ranges(variables: Array, y: Array) -> Iterator[Factor]:
    """For each pair of variables, the distance from the origin, and from where `y` says.

    y² - a² - b² is linear in a and b, with slopes of minus twice the centre.
    """
    for (i, a), (j, b) in combinations(enumerate(variables), 2):
        plane = np.column_stack([a, b, np.ones(len(y))])
        centre = np.linalg.lstsq(plane, y**2 - a**2 - b**2)[0] / -2
        yield Factor("hypot", i, other=j)
        yield Factor("hypot", i, rounded(centre[0], 6), 1, inf, j, rounded(centre[1], 6))


def bearings(variables: Array, radians: Array) -> Iterator[Factor]:
    """Likewise for the direction: (a - centre) cos y = (b - other centre) sin y."""
    cosine, sine = np.cos(radians), np.sin(radians)
    for (i, a), (j, b) in permutations(enumerate(variables), 2):
        yield Factor("atan2", i, other=j)
        centre, distance = np.zeros(2), np.ones(len(a))
        for _ in range(3):  # the far rows miss by more, for the same error in the angle
            plane = np.column_stack([cosine, -sine]) / distance[:, None]
            centre = np.linalg.lstsq(plane, (a * cosine - b * sine) / distance)[0]
            distance = np.hypot(a - centre[0], b - centre[1]) + 1e-300
        yield Factor("atan2", i, rounded(centre[0], 6), 1, inf, j, rounded(centre[1], 6))


def rounded(value: float, digits: int = 3) -> float:
    return float(f"{value:.{digits}g}")


def is_new(values: Array, earlier: Array) -> bool:
    """Whether a variable varies, and repeats no earlier one."""
    varies = len(values) and np.ptp(values) > 1e-12 * np.abs(values).max()
    return bool(varies) and not any(np.array_equal(values, other) for other in earlier)


def near(value: float, spread: float) -> float:
    """To a hundredth of the spread, or better."""
    return round(float(value), 2 - int(np.floor(np.log10(spread))))


def _line(variable: int, values: Array) -> Factor:
    mean, spread = values.mean(), values.std()
    centre = near(mean, spread) if abs(mean) > FAR_OFFSET * spread else 0.0
    limit = 4.0 ** np.ceil(np.log2(2 * np.abs(values - centre).max()) / 2)
    return Factor("line", variable, centre, limit=float(limit))


def _product(factors: Term) -> Term:
    """One that is a line in each of its two variables grows slowly, so it is held farther out."""
    bilinear = len({f.variable for f in factors}) == len(factors) == 2
    return tuple(f._replace(limit=16 * f.limit) for f in factors) if bilinear else factors


def _waves(variable: int, period: float) -> list[Factor]:
    width = float(period / (2 * pi))
    return [Factor("sin", variable, width=width), Factor("cos", variable, width=width)]


def _curves(line: Factor, variables: Array) -> Iterator[Factor]:
    values = variables[line.variable] - line.centre
    widths = {1.0, *(rounded(values.std() * share, 1) for share in (0.5, 2))}
    for width in sorted(sign * one for one in widths for sign in (1, -1)):
        if abs(top := (values / width).max()) < 20:
            yield line._replace(kind="exp", width=width, limit=float(np.ceil(top) + 2))
    if values.min() < 0 < values.max() and not line.centre:
        yield line._replace(kind="drag")
    if variables[line.variable].min() >= 0:
        yield Factor("sqrt", line.variable)
    if variables[line.variable].min() > 0:
        yield Factor("log", line.variable)


def _bends(variable: int, values: Array) -> Iterator[Factor]:
    spread = values.std()
    knots = {near(knot, spread) for knot in np.quantile(values, KNOTS)}
    for knot in sorted(knots | ({0.0} if values.min() < 0 < values.max() else set())):
        for share in WIDTHS if knot == 0 else WIDTHS[:-1]:
            for kind in ("hinge", "step"):
                yield Factor(kind, variable, knot, rounded(spread * share, 2))


def _centred(value: Any, centre: float) -> Any:
    return value - centre if centre else value


def held(z: Any, low: float, high: float) -> Any:
    """Clipped, as an array or as a formula."""
    if isinstance(z, np.ndarray):
        return np.clip(z, low, high)
    ends = [(low, z < low)] * (low > -inf) + [(high, z > high)] * (high < inf)
    return Named(sympy.Piecewise(*ends, (z, True)))


def _spelt(factor: Factor, names: Sequence[str]) -> str:
    def centred(variable: int, centre: float) -> str:
        sign = "-" if centre > 0 else "+"
        return f"({names[variable]} {sign} {abs(centre):.12g})" if centre else names[variable]

    if factor.kind == "above":
        sign = np.sign(factor.slopes[factor.variable])
        lines = {(Factor("line", i),): sign * w for i, w in enumerate(factor.slopes) if w}
        side = ">" if sign > 0 else "<"
        plane = re.sub(r"(?<![\d.])1\*", "", written([*lines], [*lines.values()], names))
        return f"({plane} {side} {sign * factor.centre:.12g})"
    z = centred(factor.variable, factor.centre)
    z = {1.0: z, -1.0: f"-{z}"}.get(factor.width, f"{z}/{factor.width:.4g}")
    other = centred(factor.other, factor.other_centre)
    return {
        "line": z,
        "drag": f"{z}*abs({z})",
        "hinge": f"hypot(1, {z})",
        "step": f"{z}/hypot(1, {z})",
        "hypot": f"hypot({z}, {other})",
        "atan2": f"atan2({z}, {other})",
    }.get(factor.kind, f"{factor.kind}({z})")
