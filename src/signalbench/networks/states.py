"""From the states to the targets that a network learns, and back.

A state with no true value has no target. An angle has two, its cosine and its sine, which do not
jump where the angle does.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from signalbench.core.arrays import Array
from signalbench.core.beliefs import Belief
from signalbench.core.series import Series
from signalbench.errors import InputError
from signalbench.networks.aids.polynomials import Indices, namespace
from signalbench.networks.aids.readings import full_turn
from signalbench.preparation.angles import TURN, is_angle
from signalbench.preparation.calibration import NORMAL_QUANTILES

LONGEST_CHORD = 1 - np.exp(-(np.pi**2) / 3)  # squared; it gives the variance of a uniform angle


@dataclass(frozen=True)
class StateTargets:
    places: Indices  # (2, states): each one's first and last target
    blanks: Array  # (states,): NaN for one with no target, and otherwise zero
    radians: Array  # (states,): a radian in each angle's unit, and zero for any other state
    centres: Array  # (states,): of the turn on which an angle is given

    @classmethod
    def fit(cls, series: Series, states: Array, periods: Sequence[float]) -> Self:
        """`periods` has a full turn for each known angle. Others are told by their jumps."""
        if not (known := np.isfinite(states).sum(axis=0) > 0).any():
            raise InputError("no state has a true value in the training rows")
        turns, centres = np.zeros((2, states.shape[1]))
        for k in np.flatnonzero(known).tolist():
            declared, values = periods[k] if periods else 0, states[:, k]
            if turn := declared or full_turn(values):
                centre = turn / 2 * (np.nanmin(values) >= 0)
                angles = [(values[rows] - centre) * TURN / turn for rows in series.slices()]
                if declared or is_angle(angles):
                    turns[k], centres[k] = turn, centre
        counts = known.astype(np.int64) + (turns > 0)
        places = known * np.array([counts.cumsum() - counts, counts.cumsum() - 1])
        return cls(places, np.where(known, 0, np.nan), turns / TURN, centres)

    def targets(self, states: Array) -> Array:
        """(..., targets), from (..., states)."""
        known, angles = self.blanks == 0, self.radians > 0
        phases = (states - self.centres)[..., angles] / self.radians[angles]
        targets = np.empty((*states.shape[:-1], self.places.max() + 1))
        targets[..., self.places[0, known]] = states[..., known]
        targets[..., self.places[:, angles]] = np.stack([np.cos(phases), np.sin(phases)], axis=-2)
        return targets

    def moments(
        self, mean: Array, variance: Array, arctan2: Any = np.arctan2
    ) -> tuple[Array, Array]:
        """The states', from the targets'. It works on tensors once its own arrays are tensors.

        A wrapped normal with the variance v leaves its cosine and sine 1 - exp(-v) between them.
        """
        xp, first, last, angles = namespace(mean), self.places[0], self.places[1], self.radians > 0
        direction = self.centres + self.radians * arctan2(mean[..., last], mean[..., first])
        chord = xp.clip(variance[..., first] + variance[..., last], 0, LONGEST_CHORD)
        return (
            self.blanks + xp.where(angles, direction, mean[..., first]),
            self.blanks
            + xp.where(angles, -xp.log(1 - chord) * self.radians**2, variance[..., first]),
        )

    def belief(self, targets: Belief) -> Belief:
        """About the states. An angle's band is Gaussian, and may reach past the end of its turn."""
        assert targets.variance is not None
        mean, variance = self.moments(targets.mean, targets.variance)
        if targets.quantiles is None:
            return Belief(mean, variance)
        quantiles, own = targets.quantiles[:, self.places[0]], self.places[0] == self.places[1]
        gaussian = mean[..., None] + np.sqrt(variance)[..., None] * NORMAL_QUANTILES
        quantiles = np.where(own[:, None], quantiles + self.blanks[:, None], gaussian)
        return Belief(mean, variance, quantiles=quantiles)
