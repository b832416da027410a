"""Choose a few of many terms, by stepwise regression on their Gram matrix.

A term costs log(rows) + 2 log(terms offered so far), the extended BIC of Chen and Chen (2008). The
library's groups are offered in turn, so a plain formula is found before a stranger one can hide it.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from signalbench.core.arrays import Array
from signalbench.hybrid.terms import Library, Sums

MOST_TERMS = 24  # of one sum
REWEIGHTINGS = 3
HEAVY_TAILS = 6.0  # a kurtosis, where a Gaussian has 3
LASTING = 0.3  # an autocorrelation of the errors that chance does not give
COLLINEAR = 1e-11  # the share of a term's square that is left by the others, where it adds nothing
RESOLVED = 1e-12  # the share of a target's square below which a Gram matrix gives only rounding


class Subset(NamedTuple):
    chosen: list[int]  # rising
    weights: Array
    covariance: Array  # of the weights, for targets whose errors have variance 1
    penalty: float  # in twice the log-likelihood


def select(
    gram: Array,
    product: Array,
    deviance: Callable[[Any], Any],
    costs: Array,
    ends: Sequence[int],
    most: int = MOST_TERMS,
    guess: Sequence[int] = (),
) -> Subset:
    """The terms with the least cost plus `deviance`, a function of the sum of squares explained.

    The search is local, so it also starts from any `guess`.
    """
    scale = 1 / np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), np.inf))
    product = product * scale

    def columns(chosen: list[int], end: int) -> Array:
        return gram[chosen, :end] * scale[chosen, None] * scale[:end]

    def best_move(chosen: list[int], end: int) -> tuple[float, list[int], float]:
        """Its criterion, and the best set that adds, drops or swaps a term, with that one's."""
        cross = columns(chosen, end)
        try:
            inverse = np.linalg.inv(cross[:, chosen])
        except np.linalg.LinAlgError:  # rounding hid that a term repeats the others
            return np.inf, chosen, np.inf
        weights, leans = inverse @ product[chosen], inverse @ cross
        explained, spent = weights @ product[chosen], costs[chosen].sum()
        own = deviance(explained) + spent
        # What the chosen terms leave of each term's square, and of its product with the target.
        left = (scale[:end] > 0) - np.einsum("ij,ij->j", cross, leans)
        rest = product[:end] - weights @ cross

        def with_each(explained: Any, left: Array, rest: Array) -> Array:
            left = np.where(left > COLLINEAR, left, np.inf)
            criteria = deviance(explained + rest**2 / left) + costs[:end]
            criteria[..., chosen] = np.inf
            return criteria + spent

        if len(chosen) < most and (added := with_each(explained, left, rest)).min() < own - 1e-3:
            return own, sorted([*chosen, int(added.argmin())]), added.min()
        if not chosen:
            return own, chosen, own
        # Each row lacks one of the chosen terms. The last column adds none in its place.
        pivots, weights = inverse.diagonal()[:, None], weights[:, None]
        kept = explained - weights**2 / pivots
        swapped = with_each(kept, left + leans**2 / pivots, rest + leans * weights / pivots)
        criteria = np.hstack([swapped, deviance(kept) + spent]) - costs[chosen, None]
        out, new = divmod(int(criteria.argmin()), end + 1)
        best = chosen[:out] + chosen[out + 1 :]
        return own, sorted([*best, new] if new < end else best), criteria[out, new]

    def descend(chosen: list[int], end: int) -> tuple[float, list[int]]:
        own, better, foreseen = best_move(chosen, end)
        while foreseen < own - 1e-3:
            reached, onward, foreseen = best_move(better, end)
            if not reached < own - 1e-3:  # the gain was rounding
                break
            own, chosen, better = reached, better, onward
        return own, chosen

    def independent(end: int) -> list[int]:
        chosen: list[int] = []
        for term in np.flatnonzero(scale[:end]).tolist():
            cross = columns(chosen, end)
            if 1 - cross[:, term] @ np.linalg.solve(cross[:, chosen], cross[:, term]) > 1e-7:
                chosen.append(term)
        return chosen

    chosen: list[int] = []
    for end in ends:
        # Terms that help only together are found from above, where the groups are small enough.
        starts = [chosen, *([[]] if chosen else []), *([independent(end)] if end <= most else [])]
        chosen = min(descend(start, end) for start in starts)[1]
    if guess := [term for term in guess if scale[term]]:
        chosen = min(descend(start, ends[-1]) for start in (chosen, guess))[1]
    own = scale[chosen]
    covariance = np.linalg.inv(columns(chosen, len(scale))[:, chosen])
    weights = own * (covariance @ product[chosen])
    return Subset(chosen, weights, covariance * np.outer(own, own), float(costs[chosen].sum()))


def term_costs(library: Library, rows: float) -> Array:
    """A knot, a width or a centre is a parameter too."""
    offered = np.repeat(library.ends, np.diff([0, *library.ends]))
    return library.parameter_counts * np.log(max(rows, 2)) + 2 * np.log(offered)


def rows_per_value(errors: Array) -> float:
    """How many successive rows count as one independent value, by the means of batches."""
    batches = round(len(errors) ** (1 / 3))
    if batches < 4 or not errors.var():
        return 1.0
    means = errors[: len(errors) // batches * batches].reshape(batches, -1).mean(axis=1)
    lag = errors[1:] @ errors[:-1] / (errors @ errors)
    found = max(len(errors) / batches * means.var() / errors.var(), (1 + lag) / (1 - lag + 1e-9))
    return float(np.clip(found, 1, len(errors) / 30)) if lag > LASTING else 1.0


class Fitted(NamedTuple):
    """Sums of terms, with the weights of all laid end to end."""

    sums: Sums
    weights: Array
    errors: Array  # the weights' standard errors
    residuals: Array  # (sums, rows)
    penalty: float  # in twice the log-likelihood

    def part(self, index: int) -> "Fitted":
        first = sum(map(len, self.sums[:index]))
        own = slice(first, first + len(self.sums[index]))
        share = self.penalty * len(self.sums[index]) / max(len(self.weights), 1)
        rest = self.weights[own], self.errors[own], self.residuals[index : index + 1]
        return Fitted(self.sums[index : index + 1], *rest, share)


def regress(
    library: Library,
    table: Array,
    targets: Array,
    shares: Any = 1.0,
    reweightings: int = REWEIGHTINGS,
) -> Fitted:
    """Each of the `targets` (count, rows) on the library's `table` (terms, rows).

    A row's error has a standard deviation in inverse proportion to its share. If the errors have
    heavy tails, the rows are weighted again as under Student's t.
    """
    found = _least_squares(library, table, targets, shares)
    for _ in range(reweightings):
        if (trust := trusted(found.residuals * shares)) is None:
            break
        found = _least_squares(library, table, targets, shares * trust)
    return found


def _least_squares(library: Library, table: Array, targets: Array, shares: Any) -> Fitted:
    weighted, rows, terms = table * shares, table.shape[1], library.terms
    gram, most = weighted @ weighted.T, min(MOST_TERMS, max(rows // 5, 1))

    def selected(target: Array, product: Array, independent_rows: float) -> Subset:
        total = target @ target + 1e-300

        def deviance(explained: Any) -> Any:
            return independent_rows * np.log(np.maximum(1 - explained / total, 0) + RESOLVED)

        costs = term_costs(library, independent_rows)
        found = select(gram, product, deviance, costs, library.ends, most)
        return found._replace(covariance=found.covariance * rows / independent_rows)

    found = []
    for target, product in zip(own := targets * shares, own @ weighted.T, strict=True):
        one = selected(target, product, rows)
        lasting = rows_per_value(target - one.weights @ weighted[one.chosen])
        found.append(selected(target, product, rows / lasting) if lasting > 1 else one)
    residuals = targets - [one.weights @ table[one.chosen] for one in found]
    variances = zip(found, np.mean((residuals * shares) ** 2, axis=1), strict=True)
    return Fitted(
        tuple(tuple(terms[i] for i in one.chosen) for one in found),
        np.concatenate([one.weights for one in found]),
        np.sqrt(np.concatenate([one.covariance.diagonal() * v for one, v in variances])),
        residuals,
        sum(one.penalty for one in found),
    )


def trusted(residuals: Array) -> Array | None:
    """Each row's share under Student's t with four degrees, or None if the tails are light."""
    squares = residuals**2
    if not (np.mean(squares**2, axis=1) > HEAVY_TAILS * np.mean(squares, axis=1) ** 2).any():
        return None
    usual = np.maximum(np.median(squares, axis=1), 1e-6 * squares.mean(axis=1)) / 0.455 + 1e-300
    return np.sqrt((4 + len(squares)) / (4 + np.sum(squares / usual[:, None], axis=0)))
