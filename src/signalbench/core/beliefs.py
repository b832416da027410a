"""What filters and methods say about each row."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from signalbench.core.arrays import Array

Z95 = 1.959963984540054
LEVELS = (0.025, 0.1, 0.25, 0.5, 0.75, 0.9, 0.975)  # of `Belief.quantiles`
# Among many sequences, a few are flagged by chance alone.
TOLERATED_SHARE = 0.1


@dataclass(frozen=True)
class Belief:
    """An estimate of one target. Arrays are (steps, dim), and row t is about time t."""

    mean: Array
    variance: Array | None = None
    lower: Array | None = None  # the 95% band, where it is not the Gaussian one
    upper: Array | None = None
    unreliable: str = ""  # why not to trust it
    quantiles: Array | None = None  # (steps, dim, len(LEVELS)), where more than the band is known
    covariance: Array | None = None  # (steps, dim, dim), where the method has one

    def band(self) -> tuple[Array, Array] | None:
        """The central 95% band, if the method gave any measure of spread."""
        if self.lower is not None and self.upper is not None:
            return self.lower, self.upper
        if self.quantiles is not None:
            return self.quantiles[..., 0], self.quantiles[..., -1]
        if self.variance is None:
            return None
        reach = Z95 * np.sqrt(self.variance)
        return self.mean - reach, self.mean + reach

    def arrays(self) -> dict[str, Any]:
        """The arrays that it has, by the names of their fields."""
        return {k: part for k, part in vars(self).items() if k != "unreliable" and part is not None}

    def __repr__(self) -> str:
        last = np.array2string(self.mean[-1:].ravel(), precision=4, threshold=8)
        warning = f"; unreliable: {self.unreliable}" if self.unreliable else ""
        parts = ", ".join(self.arrays())
        return f"<Belief of shape {self.mean.shape}, with {parts}; last mean {last}{warning}>"

    def __getitem__(self, rows: slice) -> Belief:
        return replace(self, **{name: part[rows] for name, part in self.arrays().items()})


@dataclass(frozen=True)
class Prediction:
    """Row t, given the rows up to t - horizon."""

    state: Belief
    observation: Belief


@dataclass(frozen=True)
class Estimate:
    """A method's answer to one task, with a belief for each of `Method.targets(task)`."""

    state: Belief | None = None
    observation: Belief | None = None
    unreliable: str = ""  # why not to trust it, such as collapsed weights or an unmixed chain
    diagnostics: Mapping[str, Any] = field(default_factory=dict)  # small, and valid JSON


def end_to_end(estimates: Sequence[Estimate]) -> Estimate:
    """The estimates of a series' sequences as one, with the diagnostics of the first."""
    first = estimates[0]
    if len(estimates) == 1:
        return first

    def joined(beliefs: list[Belief | None]) -> Belief | None:
        parts = [belief.arrays() for belief in beliefs if belief]
        names = set(parts[0]).intersection(*parts) if parts else ()
        arrays: dict[str, Any] = {k: np.concatenate([part[k] for part in parts]) for k in names}
        return Belief(**arrays) if arrays else None

    reasons = [one.unreliable for one in estimates if one.unreliable]
    many = len(reasons) > TOLERATED_SHARE * len(estimates)
    return Estimate(
        joined([one.state for one in estimates]),
        joined([one.observation for one in estimates]),
        f"in {len(reasons)} of {len(estimates)} sequences: {reasons[0]}" if many else "",
        first.diagnostics,
    )
