"""A combination of other methods' predictions."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from pydantic import InstanceOf, field_serializer, field_validator

from signalbench.baselines import combination
from signalbench.core.arrays import Learned
from signalbench.core.beliefs import Belief, Estimate, end_to_end
from signalbench.core.names import study_name
from signalbench.core.series import Series
from signalbench.core.tasks import Task
from signalbench.errors import MachineError
from signalbench.methods.arima import ARIMA
from signalbench.methods.autoregression import Autoregression
from signalbench.methods.bases.method import Estimator, Method, Needs, Training
from signalbench.methods.ets import ETS
from signalbench.methods.mean import Mean
from signalbench.methods.previous_value import PreviousValue
from signalbench.methods.seasonal_naive import SeasonalNaive
from signalbench.methods.theta import Theta

ONE_STEP = Task("predict", 1)
DEFAULT_MEMBERS = (PreviousValue(), SeasonalNaive(), Autoregression(), ETS(), ARIMA(), Theta())
SHARED = ("periods", "powers", "wild_rows", "level_shifts")  # from the weightiest member with any


class Ensemble(Method):
    """A weighted mean of other methods' predictions, with weights from their past errors."""

    family = "ensemble"
    members: tuple[InstanceOf[Method], ...] = ()
    """The methods to combine; by default the study's other forecasters, or else the baselines."""

    @staticmethod
    def accepts(method: Method) -> bool:
        """Whether it can be a member: it predicts the observations from the observations."""
        predicts = method.supports(ONE_STEP)
        return predicts and method.needs == Needs() and method.family != "ensemble"

    @classmethod
    def gathers(cls, method: Method) -> bool:
        """Whether it is a member by default. The mean is a yardstick, which would only add bias."""
        return cls.accepts(method) and not isinstance(method, Mean)

    @field_validator("members")
    @classmethod
    def _check(cls, members: tuple[Method, ...]) -> tuple[Method, ...]:
        for member in members:
            if not cls.accepts(member):
                raise ValueError(
                    f"{study_name(type(member))} cannot be combined: a member predicts from the "
                    "observations alone, with no model or states, and is not an ensemble"
                )
        return members

    @field_serializer("members")
    def _dump(self, members: tuple[Method, ...]) -> list[dict[str, Any]]:
        return [{"method": study_name(type(m)), **m.model_dump(mode="json")} for m in members]

    @property
    def lineup(self) -> tuple[Method, ...]:
        """The methods that it combines."""
        return self.members or DEFAULT_MEMBERS

    def fingerprint(self) -> str:
        return "".join(member.fingerprint() for member in self.lineup)

    def learn(self, training: Training) -> Learned:
        """Each member's arrays, under its index. A member that cannot be fitted is left out."""
        series = training.series
        learned: Learned = {"trained": np.array(len(series)), "first": series.observations[0]}
        fitted, failure = [], None
        for index, member in enumerate(self.lineup):
            try:
                arrays = member.learn(replace(training, progress=lambda round, loss: None))
            except (MachineError, MemoryError, OSError):
                raise
            except Exception as error:  # as a study goes on without a method that failed
                failure = error
                continue
            fitted.append(index)
            learned |= {f"{index}.{name}": array for name, array in arrays.items()}
        if failure and not fitted:
            raise failure
        return learned | {"fitted": np.array(fitted)}

    def estimate(self, fitted: Estimator, series: Series, task: Task) -> Estimate:
        return self.predict(fitted, series, [task.horizon])[0]

    def predict(self, fitted: Estimator, series: Series, horizons: Sequence[int]) -> list[Estimate]:
        members, trained = self._estimators(fitted), _trained(fitted.learned, series)
        answers = [m.predict(series, horizons) if m else [None] * len(horizons) for m in members]
        return [
            self.combine(series, Task("predict", horizon), estimates, trained)
            for horizon, *estimates in zip(horizons, *answers, strict=True)
        ]

    def forecast(self, fitted: Estimator, series: Series, future: Series) -> Belief:
        """The members' own forecasts, with weights from their errors one step ahead."""
        whole, trained = series.followed_by(future), _trained(fitted.learned, series)
        members = self._estimators(fitted)
        estimates = [_past_and_future(one, series, future) if one else None for one in members]
        belief = self.combine(whole, ONE_STEP, estimates, trained).observation
        assert belief is not None
        return belief[len(series) :]

    def combine(
        self, series: Series, task: Task, estimates: Sequence[Estimate | None], trained: int = 0
    ) -> Estimate:
        """Its estimate of a series, from those of its members. It needs no fit.

        `estimates` are in the order of `lineup`, with None for a member that failed. The members
        were fitted on the first `trained` rows of the series: none, if it is an independent one.
        """
        usable = {index: one for index, one in enumerate(estimates) if one and one.observation}
        usable = {index: one for index, one in usable.items() if not one.unreliable} or usable
        if not usable:
            raise ValueError("every member of the ensemble failed")
        beliefs = [one.observation for one in usable.values() if one.observation]
        observations, parts = series.observations.copy(), []
        for one in usable.values():
            observations[one.diagnostics.get("wild_rows", [])] = np.nan
        for rows in series.slices():
            own, known = [belief[rows] for belief in beliefs], max(trained - rows.start, 0)
            belief, shares = combination.combine(observations[rows], own, task.horizon, known)
            parts.append(Estimate(observation=belief))
        weights = np.zeros(len(estimates))
        weights[list(usable)] = shares[-1].mean(axis=0)
        ranked = [usable[index] for index in sorted(usable, key=lambda index: weights[index])]
        diagnostics = {k: v for one in ranked for k in SHARED if (v := one.diagnostics.get(k))} | {
            "members": [study_name(type(member)) for member in self.lineup],
            "weights": weights.round(4).tolist(),
        }
        return replace(end_to_end(parts), unreliable=ranked[-1].unreliable, diagnostics=diagnostics)

    def _estimators(self, fitted: Estimator) -> list[Estimator | None]:
        def arrays(prefix: str) -> Learned:
            items = fitted.learned.items()
            return {name.removeprefix(prefix): a for name, a in items if name.startswith(prefix)}

        return [
            Estimator(member, fitted.context, arrays(f"{index}."))
            if index in fitted.learned["fitted"]
            else None
            for index, member in enumerate(self.lineup)
        ]


def _past_and_future(member: Estimator, series: Series, future: Series) -> Estimate:
    """Its predictions of the series one step ahead, and then its forecast."""
    if type(member.method).forecast is Method.forecast:  # one pass gives both
        return member.estimate(series.followed_by(future), ONE_STEP)
    ahead = Estimate(observation=member.forecast(series, future))
    return end_to_end([member.estimate(series, ONE_STEP), ahead])


def _trained(learned: Learned, series: Series) -> int:
    """How many leading rows the members were fitted on: none, unless it starts as those did."""
    same = np.array_equal(series.observations[0], learned["first"], equal_nan=True)
    return int(learned["trained"]) if same else 0
