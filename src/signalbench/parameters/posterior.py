"""Draws from the posterior of a model's parameters: diagnostics, tables and the evidence."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from signalbench.core.arrays import Array
from signalbench.core.progress import progress
from signalbench.models.space import ParameterSpace
from signalbench.parameters.chains import Draws, MetropolisProposal, Target, new_seed
from signalbench.parameters.likelihood import log_mean

if TYPE_CHECKING:
    import pandas as pd

LEAST_ESS, WORST_R_HAT = 100, 1.05
NOISE = "log_likelihood"  # what is diagnosed where there are no parameters
EVIDENCE_ROUND, EVIDENCE_ROUNDS, EVIDENCE_ERROR = 1000, 10, 0.03


class _Entries(dict[str, Array]):
    """Draws of each entry, such as `a[0,1]`. Asked for `a`, it gives them in the matrix's shape."""

    def __init__(self, entries: Mapping[str, Array], shapes: Mapping[str, tuple[int, ...]]) -> None:
        super().__init__(entries)
        self.shapes = shapes

    def __missing__(self, name: str) -> Array:
        shape = self.shapes[name]
        own = [values for label, values in self.items() if label.partition("[")[0] == name]
        whole = len(own) == math.prod(shape)
        return np.stack(own, axis=-1).reshape(*own[0].shape, *(shape if whole else [-1]))


@dataclass(frozen=True, repr=False, eq=False)
class Posterior:
    """Draws of the unknown parameters, after the warm-up."""

    target: Target
    history: Draws

    @property
    def space(self) -> ParameterSpace:
        return self.target.space

    @property
    def points(self) -> Array:
        """The unconstrained draws of all chains, end to end: (draws, size)."""
        return self.history.points.reshape(self.history.seeds.size, self.space.size)

    @cached_property
    def draws(self) -> dict[str, Array]:
        """Each is (chains, draws). A matrix `a` has the keys `a[0,0]`, ..., and answers to `a`."""
        columns = np.moveaxis(self.space.entries(self.history.points), -1, 0)
        shapes = {
            name: (copies, *domain.shape) if copies > 1 else domain.shape
            for name, domain, copies, _ in self.space.blocks
        }
        return _Entries(dict(zip(self.space.labels, columns, strict=True)), shapes)

    @property
    def acceptance(self) -> float:
        return float(self.history.accepted.mean())

    @property
    def ess(self) -> dict[str, float]:
        """The bulk effective sample size, of all chains together."""
        return {name: ess for name, (ess, _) in self._diagnostics.items()}

    @property
    def r_hat(self) -> dict[str, float]:
        return {name: r_hat for name, (_, r_hat) in self._diagnostics.items()}

    @property
    def unreliable(self) -> str:
        """Why the chains cannot be trusted, if they cannot."""
        return unmixed(list(self.ess), list(self.ess.values()), list(self.r_hat.values()))

    @property
    def log_evidence(self) -> float:
        """log p(y), with the parameters integrated out over their priors; computed at first use."""
        return self._evidence[0]

    @property
    def log_evidence_error(self) -> float:
        """The Monte Carlo standard error of `log_evidence`."""
        return self._evidence[1]

    def to_frame(self) -> pd.DataFrame:
        """A row for each chain and draw, and a column for each parameter."""
        import pandas as pd

        rows = pd.MultiIndex.from_product(
            map(range, self.history.seeds.shape), names=["chain", "draw"]
        )
        return pd.DataFrame({label: values.ravel() for label, values in self.draws.items()}, rows)

    def summary(self) -> pd.DataFrame:
        """A row for each parameter: mean, sd, central 95% interval, ESS and R-hat."""
        import pandas as pd

        ess, r_hat = self.ess, self.r_hat
        rows = [
            [x.mean(), x.std(ddof=1), *np.quantile(x, [0.025, 0.975]), ess[label], r_hat[label]]
            for label, x in self.draws.items()
        ]
        columns = ["mean", "sd", "lower", "upper", "ess", "r_hat"]
        return pd.DataFrame(rows, pd.Index(list(self.draws), name="parameter"), columns)

    def __repr__(self) -> str:
        lines = [self._heading()]
        if self.draws:
            formats = {"ess": "{:.0f}".format, "r_hat": "{:.3f}".format}
            table = self.summary().rename_axis(None)
            lines.append(table.to_string(formatters=formats, float_format="{:.4g}".format))
        if self.unreliable:
            lines.append(f"Unreliable: {self.unreliable}")
        return "\n".join(lines)

    def _heading(self) -> str:
        chains, draws = self.history.seeds.shape
        return (
            f"Posterior of {self.space.symbolic.name}: {chains} chains of {draws:,} draws, "
            f"{self.acceptance:.0%} accepted"
        )

    @cached_property
    def _diagnostics(self) -> dict[str, tuple[float, float]]:
        if self.draws or self.history.accepted.all():
            return {label: _diagnose(values) for label, values in self.draws.items()}
        # Without parameters, only the likelihood estimate can show that a chain is stuck.
        return {NOISE: _diagnose(self.history.log_densities)}

    @cached_property
    def _evidence(self) -> tuple[float, float]:
        """Importance sampling from a Student t fitted to the draws, which stays unbiased when the
        likelihood is estimated (Tran, Scharth, Pitt and Kohn 2013)."""
        tiny = MetropolisProposal(1e-9 * np.eye(self.space.size))
        proposal, log_weights = tiny.adapted(self.history, jumps=True).jumps, []
        assert proposal is not None
        random = np.random.default_rng(self.history.seeds[:, -1])
        with progress("Evidence") as bar:
            for _ in range(EVIDENCE_ROUNDS):
                for _ in range(EVIDENCE_ROUND):
                    point = proposal.draw(random)
                    log_density = self.target.log_density(point, new_seed(random))
                    log_weights.append(log_density - proposal.log_density(point))
                    bar.update(1)
                value, error = log_mean(log_weights)
                if error <= EVIDENCE_ERROR:
                    break
        return value, error if value > -math.inf else math.inf


def unmixed(names: Sequence[str], sizes: Sequence[float], r_hats: Sequence[float]) -> str:
    """Why chains with this ESS and R-hat for each quantity cannot be trusted, if they cannot."""
    for i, (ess, r_hat) in enumerate(zip(sizes, r_hats, strict=True)):
        if not (ess >= LEAST_ESS and r_hat <= WORST_R_HAT):
            return (
                f"the chains have not mixed: {names[i]} has an effective sample size of "
                f"{ess:.0f} and an R-hat of {r_hat:.2f}; take more draws or particles"
            )
    return ""


def _diagnose(values: Array) -> tuple[float, float]:
    """Rank-normalised ESS and R-hat (Vehtari et al. 2021). A chain that never moved has none."""
    from arviz_stats.base import array_stats

    if not (np.isfinite(values).all() and np.ptp(values, axis=1).all()):
        return 0.0, math.inf
    ess = array_stats.ess(values, chain_axis=0, draw_axis=1, method="bulk")
    return float(ess), float(array_stats.rhat(values, chain_axis=0, draw_axis=1))
