"""Find what each reading measures: a sparse sum, an angle, or a count whose logarithm is one."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import gammaln

from signalbench.core.arrays import Array
from signalbench.filters.angles import wrapped
from signalbench.hybrid.dynamics import DEGREE, MOST_TERMS
from signalbench.hybrid.recorded import TURNS, stretches
from signalbench.hybrid.sparse import Fitted, regress, select, term_costs
from signalbench.hybrid.terms import Factor, Library, Term, bearings, design, ranges

MOST_PLACED = 12  # states, among whose pairs a range or a bearing is sought
WHOLE = 0.16  # the variance at which a Gaussian's density is at most 1, as a count's probability is


class Sensor(NamedTuple):
    terms: tuple[Term, ...]
    weights: Array
    residuals: Array  # for every row, with NaN where there is none
    criterion: float  # the extended BIC
    family: Literal["normal", "poisson"] = "normal"
    period: float = 0.0


def sensors_of(variables: Array, periods: Array, states: int, y: Array) -> list[Sensor]:
    """One for each column of `y`. `variables` are (count, rows), with NaN where unknown."""
    seen = np.isfinite(y.T) & np.isfinite(variables).all(axis=0)
    alike: dict[bytes, list[int]] = {}  # readings that have the same rows share a Gram matrix
    for column, rows in enumerate(seen):
        alike.setdefault(rows.tobytes(), []).append(column)
    found: dict[int, Sensor] = {}
    for columns in alike.values():
        rows = np.flatnonzero(seen[columns[0]])
        if len(rows) < 2:  # nothing is known of it, so it tells nothing
            found |= dict.fromkeys(columns, Sensor((), np.zeros(0), y[:, columns[0]], 0))
            continue
        library = Library.of(variables[:, rows], periods, DEGREE, MOST_TERMS // len(alike))
        rows = rows[stretches(len(rows), library.most_rows)]
        own, readings = variables[:, rows], y[rows][:, columns].T
        places = own[: states if states <= MOST_PLACED else 0]
        distances = (one for one in readings if np.mean(one > 0) > 0.9)
        library = library.including((f,) for one in distances for f in ranges(places, one))
        table = design(library.terms, own)
        plain = regress(library, table, readings)
        for place, (column, reading) in enumerate(zip(columns, readings, strict=True)):
            rivals = [_gaussian(plain.part(place), reading)]
            rivals += _angles(library, table, own, periods[: len(places)], reading, rivals[0])
            if (reading >= 0).all() and not (reading % 1).any() and reading.any():
                rivals.append(_counts(library, table, reading))
            best, residuals = min(rivals, key=lambda one: one.criterion), np.full(len(y), np.nan)
            residuals[rows] = best.residuals
            found[column] = best._replace(residuals=residuals)
    return [found[column] for column in range(y.shape[1])]


def _gaussian(fitted: Fitted, reading: Array) -> Sensor:
    (residuals,) = fitted.residuals
    variance = max(np.mean(residuals**2), 1e-300 if (reading % 1).any() else WHOLE)
    criterion = len(reading) * np.log(2 * np.pi * np.e * variance) + fitted.penalty
    weights = fitted.weights
    if len(weights) == 1 and abs(weights[0] - 1) < 2.5 * fitted.errors[0]:
        weights = np.ones(1)  # most sensors read in the state's own unit
    return Sensor(fitted.sums[0], weights, residuals, criterion + np.log(len(reading)))


def _angles(
    library: Library, table: Array, variables: Array, periods: Array, reading: Array, plain: Sensor
) -> Iterator[Sensor]:
    """A state, or a bearing less any heading, with whatever else its wrapped error depends on."""
    turn = next((turn for turn in TURNS if np.ptp(reading) < 1.1 * turn), 0)
    if not turn or not len(periods):
        return
    unit, places = turn / (2 * np.pi), variables[: len(periods)]
    own: list[dict[Term, float]] = [
        {(Factor("line", i),): turn / (period or turn)} for i, period in enumerate(periods)
    ]
    bases = [*own, *({term: -weight for term, weight in one.items()} for one in own)]
    for heading in [{}, *(bases[len(own) + i] for i in np.flatnonzero(periods))]:
        absolute = reading - np.array([*heading.values()]) @ design([*heading], variables)
        bases += [{(factor,): unit} | heading for factor in bearings(places, absolute / unit)]

    def errors(base: dict[Term, float]) -> tuple[Array, float]:
        rest = reading - np.array([*base.values()]) @ design([*base], variables)
        offset = unit * np.angle(np.exp(1j * rest / unit).sum())
        return wrapped(rest - offset, turn), offset

    def cost(base: dict[Term, float]) -> float:
        return len(reading) * np.log(errors(base)[0].var() + 1e-300) + _price(base, len(reading))

    base = min(bases, key=cost)
    rest, offset = errors(base)
    if rest.var() > min(4 * np.mean(plain.residuals**2), unit**2):
        return
    found = _gaussian(regress(library, table, rest[None] + offset), reading + 0.5)
    criterion = found.criterion + _price(base, len(reading))
    weights = np.append([*base.values()], found.weights)
    yield Sensor((*base, *found.terms), weights, found.residuals, criterion, period=turn)


def _price(base: dict[Term, float], rows: int) -> float:
    """More than a line's, so that a reading that never wraps is no angle."""
    count = len(base) + sum(factor.parameters for term in base for factor in term)
    return count * (np.log(rows) + 2 * np.log(MOST_PLACED**2))


def _counts(library: Library, table: Array, counts: Array) -> Sensor:
    """By iteratively reweighted least squares, on the lines alone and then on all terms."""
    costs, terms = term_costs(library, len(counts)), library.terms
    logs, dispersion, found = np.log(counts + 0.5), 1.0, []
    for ends in [library.ends[:1]] * 8 + [library.ends] * 4:
        rates, own = np.exp(logs), table[: ends[-1]]
        weighted = own * np.sqrt(rates / dispersion)
        product = own @ (rates * logs + counts - rates) / dispersion
        chosen = select(weighted @ weighted.T, product, np.negative, costs, ends)
        logs = np.clip(chosen.weights @ own[chosen.chosen], -200, np.log(counts.max()) + 3)
        rates = np.exp(logs)
        dispersion = max(1, np.sum((counts - rates) ** 2 / (rates + 0.1)) / len(counts))
        criterion = chosen.penalty - 2 * np.sum(counts * logs - rates - gammaln(counts + 1))
        own_terms = tuple(terms[i] for i in chosen.chosen)
        found.append(Sensor(own_terms, chosen.weights, counts * np.nan, criterion, "poisson"))
    best = min(found[-5:], key=lambda one: one.criterion)
    return best._replace(criterion=best.criterion - _overdispersion(dispersion, len(counts)))


def _overdispersion(dispersion: float, rows: int) -> float:
    """About what a negative binomial would gain over Poisson, in twice the log-likelihood."""
    return max(rows * (dispersion - 1 - np.log(dispersion)) - np.log(rows), 0)
