"""A combination of other methods' predictions."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, cast

import numpy as np
from pydantic import InstanceOf, field_serializer, field_validator

from signalbench.baselines import combination
from signalbench.baselines.combination import Prior
from signalbench.core.arrays import Array, Learned
from signalbench.core.beliefs import Belief, Estimate, end_to_end
from signalbench.core.memory import Memory
from signalbench.core.names import study_name
from signalbench.core.packing import pack, unpack
from signalbench.core.series import Series
from signalbench.core.stepping import Stepper
from signalbench.core.tasks import Task
from signalbench.errors import MachineError
from signalbench.methods.arima import ARIMA
from signalbench.methods.autoregression import Autoregression
from signalbench.methods.bases.method import Estimator, Method, Needs, Training
from signalbench.methods.bases.resumable import (
    Resumable,
    followed_horizons,
    layout,
    source,
    steps_ahead,
)
from signalbench.methods.ets import ETS
from signalbench.methods.mean import Mean
from signalbench.methods.previous_value import PreviousValue
from signalbench.methods.seasonal_naive import SeasonalNaive
from signalbench.methods.theta import Theta
from signalbench.preparation.streaming import Streamed

ONE_STEP = Task("predict", 1)
DEFAULT_MEMBERS = (PreviousValue(), SeasonalNaive(), Autoregression(), ETS(), ARIMA(), Theta())
SHARED = ("periods", "powers", "outlier_rows", "level_shifts")  # of the weightiest with any
BLIND = (PreviousValue, Mean)  # to inputs and seasons
HASTY = (PreviousValue, SeasonalNaive, Theta)  # in sporadic demand, they follow the last sales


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
        learned = layout(training) | pack(Prior(), "prior") | {"blind": np.array(self._blind, int)}
        learned |= {"trained": np.array(len(series)), "first": series.observations[0]}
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
        others = self._estimators(fitted, resumable=False)
        told = {index: one.predict(series, horizons) for index, one in others.items()}
        given = [{index: told[index][k] for index in told} for k in range(len(horizons))]
        return self._resume(fitted, series, dict(zip(horizons, given, strict=True)), Memory())

    def forecast(self, fitted: Estimator, series: Series, future: Series) -> Belief:
        """The members' own forecasts, with weights from their errors about as many steps ahead."""
        horizons = [h for h in self._horizons(fitted) if h <= len(future)]
        others = self._estimators(fitted, resumable=False).values()
        told = [_past_and_future(one, series, future) for one in others]
        estimates = self._ahead(fitted, 1, series.followed_by(future), horizons, Memory(), told)
        return steps_ahead(estimates, horizons, len(series))

    def live(self, fitted: Estimator, task: Task) -> Stepper:
        others = self._estimators(fitted, resumable=False).values()
        observed = len(fitted.learned["first"])
        return Streamed(
            partial(self._ahead, fitted, task.horizon),
            [task.horizon, *self._horizons(fitted)],
            observed,
            [source(partial(one.live, task), task.horizon, observed) for one in others],
        )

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
        observations, parts = _without_outliers(series, usable), []
        for rows in series.slices():
            own = {
                i: replace(e, observation=e.observation and e.observation[rows])
                for i, e in usable.items()
            }
            known = max(trained - rows.start, 0)
            own = self._suited(own, self._blind)
            parts.append(
                self._combined(observations[rows], own, task.horizon, known, Prior(), Memory())
            )
        return replace(end_to_end(parts), unreliable=parts[-1].unreliable)

    @staticmethod
    def handicapped(fitted: Estimator, handicaps: Sequence[float], horizon: int = 1) -> Estimator:
        """With these factors on its members' losses, from other series' errors at the horizon."""
        prior = pack(Prior(handicaps=np.array(handicaps), horizon=horizon), "prior")
        return replace(fitted, learned=fitted.learned | prior)

    @property
    def _blind(self) -> list[int]:
        return [index for index, member in enumerate(self.lineup) if isinstance(member, BLIND)]

    def _suited(self, estimates: dict[int, Estimate], blind: list[int]) -> dict[int, Estimate]:
        """Without the members that cannot cope with what another has found in the series."""
        found, unsuited = [one.diagnostics for one in estimates.values()], set()
        if any(one.get("known_effects") or any(one.get("periods", ())) for one in found):
            unsuited |= set(blind)
        if any(one.get("sporadic") for one in found):
            unsuited |= {index for index in estimates if isinstance(self.lineup[index], HASTY)}
        return {i: one for i, one in estimates.items() if i not in unsuited} or estimates

    def _horizons(self, fitted: Estimator) -> list[int]:
        """Only resumable members predict at any horizon; a network needs a fit for each."""
        return followed_horizons(fitted.learned) if self._estimators(fitted, True) else [1]

    def _ahead(
        self,
        fitted: Estimator,
        own: int,
        rows: Series,
        horizons: Sequence[int],
        memory: Memory,
        told: list[Estimate],
    ) -> list[Estimate]:
        """For rows after the data end, where the other members have `told` of one horizon alone.

        At any other, their errors are not known. They count there only as far as they hold a
        majority of the weight at their `own`.
        """
        others = dict(zip(self._estimators(fitted, resumable=False), told, strict=True))
        asked: dict[int, dict[int, Estimate]] = {horizon: {} for horizon in horizons} | (
            {own: others} if others else {}
        )
        found = dict(zip(asked, self._resume(fitted, rows, asked, memory), strict=True))
        share = 2 * sum(found[own].diagnostics["weights"][index] for index in others) - 1
        return [_mixed(found[own], found[h], share) if share > 0 else found[h] for h in horizons]

    def _resume(
        self, fitted: Estimator, rows: Series, told: dict[int, dict[int, Estimate]], memory: Memory
    ) -> list[Estimate]:
        """The next rows at each horizon in `told`, which has the other members' estimates there."""
        learned, members = fitted.learned, self._estimators(fitted, resumable=True)
        trained = int(memory.kept.setdefault("trained", _trained(learned, rows)))
        estimates = {horizon: dict(others) for horizon, others in told.items()}
        for index, member in members.items():
            method = cast(Resumable, member.method)
            answers = method.resume(member, rows, list(told), memory["members"][index])
            for horizon, answer in zip(told, answers, strict=True):
                estimates[horizon][index] = answer
        prior = unpack(Prior, learned, "prior")
        return [
            self._combined(
                _without_outliers(rows, own),
                self._suited(own, learned["blind"].tolist()),
                h,
                trained,
                prior,
                memory[h],
            )
            for h, own in estimates.items()
        ]

    def _combined(
        self,
        observations: Array,
        estimates: dict[int, Estimate],
        horizon: int,
        trained: int,
        prior: Prior,
        memory: Memory,
    ) -> Estimate:
        used, weights = sorted(estimates), np.zeros(len(self.lineup))
        beliefs = [belief for index in used if (belief := estimates[index].observation)]
        prior = replace(prior, handicaps=(weights + prior.handicaps)[used])
        belief, shares = combination.combine(observations, beliefs, horizon, trained, prior, memory)
        weights[used] = shares[-1].mean(axis=0)
        ranked = [estimates[index] for index in sorted(used, key=lambda index: weights[index])]
        diagnostics = {k: v for one in ranked for k in SHARED if (v := one.diagnostics.get(k))} | {
            "members": [study_name(type(member)) for member in self.lineup],
            "weights": weights.round(4).tolist(),
        }
        return Estimate(None, belief, ranked[-1].unreliable, diagnostics)

    def _estimators(self, fitted: Estimator, resumable: bool) -> dict[int, Estimator]:
        """The fitted members of one kind, by their index."""
        learned, context = fitted.learned, fitted.context
        return {
            index: Estimator(
                self.lineup[index], context, unpack(dict[str, Array], learned, str(index))
            )
            for index in learned["fitted"].tolist()
            if hasattr(self.lineup[index], "resume") == resumable
        }


def _without_outliers(series: Series, estimates: dict[int, Estimate]) -> Array:
    observations = series.observations.copy()
    for one in estimates.values():
        observations[one.diagnostics.get("outlier_rows", [])] = np.nan
    return observations


def _mixed(one: Estimate, other: Estimate, share: float) -> Estimate:
    """With that share of the first's mean, variance and quantiles."""
    assert one.observation and other.observation
    first, second = one.observation.arrays(), other.observation.arrays()
    parts = {name: second[name] + share * (first[name] - second[name]) for name in first}
    return replace(one, observation=Belief(**parts))


def _past_and_future(member: Estimator, series: Series, future: Series) -> Estimate:
    """Its predictions of the series one step ahead, and then its forecast."""
    if type(member.method).forecast is Method.forecast:  # one pass gives both
        return member.estimate(series.followed_by(future), ONE_STEP)
    ahead = Estimate(observation=member.forecast(series, future))
    return end_to_end([member.estimate(series, ONE_STEP), ahead])


def _trained(learned: Learned, series: Series) -> Array:
    """How many leading rows the members were fitted on: none, unless it starts as those did."""
    same = np.array_equal(series.observations[0], learned["first"], equal_nan=True)
    return learned["trained"] * same
