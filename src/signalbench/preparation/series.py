"""What is done to a series before a method sees it, and undone afterwards."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from signalbench.core import gaps
from signalbench.core.arrays import Array
from signalbench.core.beliefs import Belief
from signalbench.core.memory import Memory
from signalbench.core.outliers import blanked, find_outliers
from signalbench.core.series import Series
from signalbench.preparation.calibration import (
    MISFIT,
    calibrate,
    completed,
    never_negative,
    nonnegative_columns,
    widened,
)
from signalbench.preparation.effects import LONG, Effects, long_periods
from signalbench.preparation.periods import find_periods
from signalbench.preparation.transform import BoxCox

# A model's variance is raised by (12 + steps ahead x (1 + 80 / rows)) / rows. The 1 is what an
# estimated drift adds; the rest makes the bands hold 95% on the competitions' series.
MISFIT_AT_ONCE, SHORT_SERIES = 12.0, 80.0


class Prepared(NamedTuple):
    """Rows of one sequence, as a method is given them."""

    values: Array
    inputs: Array
    observations: Array  # in their own units, without the outliers
    outliers: NDArray[np.bool_]  # (steps, dim)
    effects: dict[int, Array]  # what is to be added back at each horizon


@dataclass(frozen=True)
class Preparation:
    """Outliers are blanked, columns transformed and standardised, and known effects taken out."""

    centre: Array  # (dim + inputs,) after the transform, or one for all
    scale: Array
    transforms: tuple[BoxCox, ...] = ()  # one for each column, or none
    periods: tuple[tuple[int, ...], ...] = ()  # of each column, once its effects are out
    outliers: Array = field(default_factory=lambda: np.empty((0, 0)))  # from `find_outliers`
    nonnegative: Array = field(default_factory=lambda: np.array(False))  # (dim,)
    effects: tuple[Effects, ...] = ()  # one for each column, or none
    sporadic: bool = False  # whether most values are zero
    rows: Array | None = None  # (dim,): how many values a model was fitted on; see `widened`
    misfit: tuple[float, ...] = (0.0, MISFIT)  # its constant, and its growth with each step

    @classmethod
    def plain(cls, series: Series) -> "Preparation":
        """For a method that works in the series' own units. It only blanks the outliers."""
        outliers = find_outliers(series)
        observations = blanked(series, outliers).observations
        nonnegative = nonnegative_columns(observations)
        return cls(np.zeros(1), np.ones(1), outliers=outliers, nonnegative=nonnegative)

    @classmethod
    def fit(
        cls,
        series: Series,
        periods: Sequence[float] | None = None,
        power: float | None = None,
        effects: bool = True,
    ) -> "Preparation":
        """From the training rows. What is given as None is found from them."""
        plain = cls.plain(series)
        series = blanked(series, plain.outliers)
        gaps.centre_and_scale(series.observations)  # refuses an empty column
        if power not in (None, 1) and (series.observations < 0).any():
            raise ValueError(f"power {power:g} needs values that are not negative; leave it out")
        longest, dim = max(series.sequences(), key=len), series.observations.shape[1]
        long = long_periods(series.calendar, longest.observations) if periods is None else []
        whole = {round(period) for period in (series.calendar if periods is None else periods)}
        stated = (tuple(sorted(whole)),) * dim

        def fitted(transforms: tuple[BoxCox, ...], periods: Sequence[Sequence[int]]) -> Preparation:
            """With its scales, and the effects beside seasons of those periods."""
            values = _forward(transforms, series.observations)
            centre, scale = gaps.centre_and_scale(np.hstack([values, series.inputs]))
            found = replace(plain, centre=centre, scale=scale, transforms=transforms)
            if not effects:
                return found
            parts = [found._standardised(one, Memory()) for one in series.sequences()]
            columns = ([(one.observations[:, i], one.inputs) for one in parts] for i in range(dim))
            short = ([p for p in own if all(p != round(q) for q in long)] for own in periods)
            fits = (
                Effects.fit(*pair, long, series.epoch) for pair in zip(columns, short, strict=True)
            )
            return replace(found, effects=tuple(fits))

        # An input or a long season would hide the periods, and the transform depends on those.
        rough, own = fitted((), stated), stated
        scaled = rough._standardised(longest, Memory())
        if periods is None:
            left = scaled.observations - rough._effects(scaled, [1], Memory())[1]
            # What sinusoids leave of a year of days falls on no whole period of the calendar.
            taken = any(one.season for one in rough.effects)
            likely = [p for p in series.calendar if not (taken and p > LONG and p % 1)]
            own = tuple(find_periods(column, likely) for column in left.T)
        transforms = []
        for index, effect in enumerate(rough.effects or (Effects(),) * dim):
            column = longest.observations[:, index]
            seasons = (*own[index], *([effect.season.period] if effect.season else []))
            usual = column - rough.scale[index] * effect.of_inputs(scaled.inputs)
            transforms.append(BoxCox.fit(column, seasons, power, usual))
        rows = np.isfinite(series.observations).sum(axis=0)
        sporadic = bool((2 * (series.observations == 0).sum(axis=0) > rows).all())
        misfit = MISFIT_AT_ONCE, 1 + SHORT_SERIES / rows.min()
        found = fitted(tuple(transforms), own)
        return replace(found, periods=own, sporadic=sporadic, rows=rows, misfit=misfit)

    def training(self, series: Series) -> Series:
        """Every sequence, prepared for a model to be fitted to."""
        parts = [self.apply(one, Memory()) for one in series.sequences()]
        values = np.vstack([one.values for one in parts])
        return replace(series, observations=values, inputs=np.vstack([one.inputs for one in parts]))

    def apply(self, rows: Series, memory: Memory, horizons: Sequence[int] = ()) -> Prepared:
        """The next rows of one sequence, to be predicted at those horizons."""
        kept = blanked(rows, self.outliers, memory["outliers"])
        scaled = self._standardised(kept, memory["inputs"])
        effects = self._effects(scaled, sorted({1, *horizons}), memory["effects"])
        outliers = np.isnan(scaled.observations) & ~np.isnan(rows.observations)
        values = scaled.observations - effects[1]
        return Prepared(values, scaled.inputs, kept.observations, outliers, effects)

    def finish(
        self,
        belief: Belief,
        prepared: Prepared,
        horizon: int,
        memory: Memory,
        warm: NDArray[np.bool_] | bool | None = True,
    ) -> Belief:
        """From a belief about the prepared values to a calibrated one about the observations.

        Only the errors in the `warm` rows correct the bands. With None, they stay the model's own.
        """
        memory, values, effects = memory["bands"][horizon], prepared.values, prepared.effects
        if warm is not None:
            if self.rows is not None:
                lead = memory["age"].age(values, horizon)
                belief = widened(belief, np.polyval(self.misfit[::-1], lead) / self.rows, 1)
            outcomes = np.where(warm, values + (effects[1] - effects[horizon]), np.nan)
            belief = calibrate(belief, outcomes, horizon, memory["errors"])
        belief = self.restore(completed(belief, values, horizon, memory["last"]), effects[horizon])
        return never_negative(belief, prepared.observations, horizon, self.nonnegative, memory)

    def restore(self, belief: Belief, effects: Array | float = 0.0) -> Belief:
        """A belief about prepared values, in the series' own units.

        Under a transform its mean becomes the median, and its variance is a linear approximation.
        """
        assert belief.variance is not None
        scale = self.scale[: belief.mean.shape[1]]
        centre = self.centre[: len(scale)] + scale * effects
        mean, variance = centre + scale * belief.mean, scale**2 * belief.variance
        quantiles = belief.quantiles
        if quantiles is not None:
            quantiles = centre[..., None] + scale[:, None] * quantiles
        for index, transform in enumerate(self.transforms):
            variance[:, index] *= transform.slope(mean[:, index]) ** 2
            mean[:, index] = transform.inverse(mean[:, index])
            if quantiles is not None:
                quantiles[:, index] = transform.inverse(quantiles[:, index])
        return replace(belief, mean=mean, variance=variance, quantiles=quantiles)

    def diagnostics(self, prepared: Prepared) -> dict[str, Any]:
        periods = [list[float](own) for own in self.periods]
        for own, effect in zip(periods, self.effects, strict=False):
            own += [round(effect.season.period, 2)] if effect.season else []
        return {
            "periods": periods,
            "powers": [transform.power for transform in self.transforms],
            "outlier_rows": np.flatnonzero(prepared.outliers.any(axis=1))[:100].tolist(),
            "sporadic": self.sporadic,
            "known_effects": any(one.season or len(one.weights) for one in self.effects),
        }

    def _standardised(self, rows: Series, memory: Memory) -> Series:
        """With each missing input held at its last value."""
        values = _forward(self.transforms, rows.observations)
        both, dim = (np.hstack([values, rows.inputs]) - self.centre) / self.scale, values.shape[1]
        return Series(both[:, :dim], memory.carry_forward(both[:, dim:], 0.0), epoch=rows.epoch)

    def _effects(self, rows: Series, horizons: Sequence[int], memory: Memory) -> dict[int, Array]:
        table = np.zeros((len(horizons), *rows.observations.shape))
        for index, effect in enumerate(self.effects):
            table[..., index] = effect.expected(rows, index, horizons, memory[index])
        return dict(zip(horizons, table, strict=True))


def _forward(transforms: tuple[BoxCox, ...], observations: Array) -> Array:
    values = observations.copy()
    for index, transform in enumerate(transforms):
        values[:, index] = transform.forward(values[:, index])
    return values
