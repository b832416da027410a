"""Fitting a network for one task: the path that all of them share."""

import math
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from torch import Tensor

from signalbench.core.arrays import Array, Learned
from signalbench.core.beliefs import LEVELS
from signalbench.core.memory import Memory
from signalbench.core.series import Series
from signalbench.core.tasks import Task
from signalbench.networks.encoding import Encoded, Encoder, Steer
from signalbench.networks.examples import Examples
from signalbench.networks.fitted import FittedNetwork
from signalbench.networks.preparing import MOST_HELD_OUT, DataPath, first_held_out
from signalbench.networks.rules.base import EASING_ROUNDS, frozen_outputs
from signalbench.networks.sources import Draws, Redrawn, Simulator, Source, batches
from signalbench.networks.training import Schedule, train
from signalbench.networks.watching import Familiar
from signalbench.preparation.sampling import MOST_ROWS
from signalbench.preparation.variance import VarianceModel, variance_power

# By default: on a simulator, and on redrawn errors for each of a site's training rows.
UPDATES, UPDATES_PER_ROW = 12_000, 0.25
MORE_UPDATES = 30_000  # with priors, or with an observer whose sites share nothing
ROUND_UPDATES, ROUND_ROWS = 250, 1000  # on fresh rows; the latter for the row-by-row rules
MOST_DRAWN = 2**25  # values in a round's windows; a round that needs more goes over them again
FED_BACK = (0.7, 1.2)  # the range of the share of a correction that is, in training
LEAST_GAIN = 5e-4  # of the held-out loss, that is worth further rounds
DIVERGED_ABOVE = 1000  # times the loss of always answering zero
LUCKY_F = 4.0  # an F statistic that the best of several useless rounds may well attain
SURE_F = 40.0
LEAST_SHARE = 0.2

Report = Callable[[int, float], None]  # is given each round and its validation loss


class Lesson(NamedTuple):
    """One sequence's rows, as the network reads them."""

    encoded: Encoded
    windows: Tensor  # (steps, streams, taps, inputs)
    targets: Tensor
    first: int  # in the series

    def rows(self, start: int, stop: int) -> slice:
        """Its own among those rows of the series."""
        return slice(max(start - self.first, 0), max(stop - self.first, 0))


def fit_network(path: DataPath, task: Task, report: Report, seed: int) -> FittedNetwork:
    """With weights, unless it is to start untrained."""
    fitted, random = path.untrained(task), np.random.default_rng(seed)
    if path.settings.training == "online":
        return fitted
    source = path.simulator or _redrawn(path, fitted.encoder)
    fitted = replace(
        fitted,
        encoder=replace(fitted.encoder, marks_start=fitted.encoder.marks_start or bool(source)),
        ample=bool(source or fitted.encoder.observer) and not fitted.smooths,
        redrawn=isinstance(source, Redrawn),
    )
    fitted = replace(fitted, lags=fitted.own(path.settings).lags or fitted.lags)
    fitting = _Fitting(fitted, path, source, random)
    if fitting.may_steer:  # which is kept only if it beats the observer alone
        with suppress(FloatingPointError):  # its corrections made the observer unstable
            steered = fitting.trained(report, steers=True)
            if fitting.left < 1:
                return steered
        fitting = _Fitting(fitted, path, source, random)
    return fitting.trained(report)


def _redrawn(path: DataPath, encoder: Encoder) -> Redrawn | None:
    """The rows that the observer was fitted to as a source, where that is allowed and valid."""
    observer, wanted = encoder.observer, "redrawing" in path.settings.aids and path.settings.rounds
    if not (wanted and observer) or encoder.conversion or path.targets is None:
        return None
    recorded = Draws.of(path.series[: path.cut], path.targets[: path.cut])
    inputs = encoder.read(recorded.observations, recorded.inputs, recorded.dt)[1]
    inputs = Memory().carry_forward(inputs, observer.centre[sum(observer.sizes) :])
    return Redrawn.of(recorded, inputs, observer)


class _Fitting:
    """Trains on the earlier rows or on a source's fresh ones, and validates on the latest."""

    def __init__(
        self,
        fitted: FittedNetwork,
        path: DataPath,
        source: Source | None,
        random: np.random.Generator,
    ) -> None:
        self.fitted, self.path, self.source, self.random = fitted, path, source, random
        self.settings, self.network = fitted.own(path.settings), fitted.build(path.settings)
        self.sites = fitted.encoder.observer.sites if fitted.encoder.observer else 1
        self.left = math.nan  # the held-out MSE, in the decoder's scale

    @property
    def may_steer(self) -> bool:
        """Whether it filters like sites row by row, on rows drawn with it in the loop."""
        fitted, fresh = self.fitted, self.source is not None and self.settings.rounds > 0
        by_rows = not (fitted.horizon or fitted.smooths) and fitted.taps(self.network) == 1
        return fresh and by_rows and self.sites > 1

    def trained(self, report: Report, steers: bool = False) -> FittedNetwork:
        series, states, end = self.path.series, self.path.targets, len(self.path.series)
        if self.path.simulator:
            cut = end - min(end // 5, MOST_HELD_OUT if self.sites == 1 else MOST_HELD_OUT // 10)
            lessons = self._lessons(series, states, 0 if self.sites == 1 else cut)
        else:
            lessons = self._lessons(series, states, 0)
            targets = np.vstack([one.targets for one in lessons])
            cut = first_held_out(series, targets, self.settings.validation_share)  # or it refuses
            cut = self.path.cut if self.fitted.encoder.observer else cut
        if not self.fitted.is_observed:
            news = np.vstack([one.encoded.news for one in lessons])
            self.fitted = replace(self.fitted, familiar=Familiar.fit(news, self.sites))
        carried = self._train(lessons, cut, report, steers) if self.settings.rounds else {}
        lessons = self._lessons(series, states, cut) if steers else lessons
        weights = {name: part.numpy() for name, part in self.network.cpu().state_dict().items()}
        return replace(self._calibrated(lessons, cut, end), weights=weights, carried=carried)

    def _train(self, lessons: Sequence[Lesson], cut: int, report: Report, steers: bool) -> Learned:
        """Returns what its rule needs to go on learning."""
        fitted, sites, end = self.fitted, self.sites, len(self.path.series)
        # A recurrent network comes to the held-out rows through the others.
        examples = self._examples(lessons, 0 if sites == 1 else cut, end)
        first = len(examples) - sites * (end - cut)
        earlier = examples if self.source else self._examples(lessons, 0, cut)
        rule = fitted.rule(self.settings, self.network, earlier)
        schedule, updates = self._schedule(examples, first, cut * sites)
        device, validation = rule.weights.device, examples.to(rule.weights.device)
        units = float(np.mean(fitted.decoder.scale[-1] ** 2))  # so that scalings compare
        fresh = self._fresh(updates, examples.windows[0].numel())

        def draw() -> None:
            if self.source:
                rule.feed(next(fresh).to(device), updates)
            self.fitted = replace(fitted, steers=steers)  # once it has had a round

        def validate() -> float:
            if steers:  # held-out rows would have to be run again, with the weights as they are
                return rule.loss(rule.examples[-MOST_HELD_OUT:], 0)
            return rule.loss(validation, first)

        schedule = replace(schedule, margin=math.inf) if steers else schedule
        train(rule, schedule, validate, lambda round, loss: report(round, loss * units), draw)
        return rule.carried if self.settings.keep_learning else {}

    def _schedule(self, examples: Examples, first: int, rows: int) -> tuple[Schedule, int]:
        """And on fresh rows, the updates in a round."""
        settings, unaided = self.settings, examples.targets[first:].square().nanmean().nan_to_num()
        limit = DIVERGED_ABOVE * (1 + float(unaided))
        if self.source:
            updates, margin = min(UPDATES, math.ceil(UPDATES_PER_ROW * rows)), 1.0
            if isinstance(self.source, Simulator):  # which cannot be overfitted: the last is best
                harder = self.source.priors or (self.fitted.encoder.observer and self.sites == 1)
                updates, margin = MORE_UPDATES if harder else UPDATES, math.inf
            updates = settings.updates or updates
            rounds = math.ceil(updates / (ROUND_ROWS if settings.row_by_row else ROUND_UPDATES))
            if settings.updates:  # all are made, in longer rounds if need be
                rounds = min(rounds, max(settings.rounds, 1))
            schedule = Schedule(min(rounds, settings.rounds), math.inf, True, margin, limit=limit)
            return schedule, math.ceil(updates / rounds)
        # Among few rows, a small gain is likely to be luck. The margin is that of AIC.
        margin = math.exp(-max(2 / (len(examples) - first), LEAST_GAIN))
        easing = EASING_ROUNDS * (settings.curriculum or settings.teacher_forcing)
        return Schedule(settings.rounds, settings.patience, False, margin, easing, limit), 0

    def _fresh(self, updates: int, window: int) -> Iterator[Examples]:
        """For each round in turn. A row's `window` has so many values."""
        assert self.source is not None
        size = 1 if self.settings.row_by_row else self.settings.batch_size
        rows = min(updates * size, MOST_DRAWN // window)
        count = math.ceil(rows / (self.source.steps * self.sites))
        yield from map(self._encoded, batches(self.source, count, self.random))

    def _encoded(self, draws: Draws) -> Examples:
        fitted = self.fitted
        if fitted.state_targets and isinstance(self.source, Simulator):
            draws = draws._replace(states=fitted.state_targets.targets(draws.states))
        if not fitted.encoder.observer:
            series, states = draws.end_to_end()
            lessons = self._lessons(series, None if fitted.is_observed else states, 0)
            return self._examples(lessons, 0, len(series))
        dt = np.vstack([np.nan * draws.dt[:1], draws.dt[1:]])
        read = fitted.encoder.read(draws.observations, draws.inputs, dt)
        encoded = fitted.encoder.observe(*read, fitted.horizon, Memory(), self._varied())
        windows = fitted.windows(self.settings, self.network, encoded, Memory())
        targets = fitted.decoder.targets(encoded, draws.states)
        return Examples.of_streams(windows, targets, fitted.horizon)

    def _varied(self) -> Steer | None:
        """Unless what is fed back varies, a network cannot tell its effect from its cause."""
        if not (steer := self.fitted.steer(self.settings, self.network, Memory())):
            return None

        def corrections(features: Array) -> Array:
            own = steer(features)
            return own * self.random.uniform(*FED_BACK, (len(own), 1))

        return corrections

    def _lessons(self, series: Series, states: Array | None, start: int) -> list[Lesson]:
        """Of the sequences that have rows from `start` on."""
        fitted, lessons = self.fitted, []
        for rows in series.slices()[bisect_right(series.starts, start) - 1 :]:
            sequence = replace(series, starts=(0,))[rows]
            steer = fitted.steer(self.settings, self.network, Memory())
            encoded = fitted.encoder.encode(sequence, fitted.horizon, None, steer)
            truth = fitted.encoder.transformed(sequence) if states is None else states[rows]
            windows = fitted.windows(self.settings, self.network, encoded, Memory())
            targets = fitted.decoder.targets(encoded, truth)
            lessons.append(Lesson(encoded, windows, targets, rows.start))
        return lessons

    def _examples(self, lessons: Sequence[Lesson], start: int, stop: int) -> Examples:
        parts = []
        for one in lessons:
            if len(windows := one.windows[(rows := one.rows(start, stop))]):
                parts.append(Examples.of_streams(windows, one.targets[rows], self.fitted.horizon))
        return Examples.of(parts)

    def _calibrated(self, lessons: Sequence[Lesson], cut: int, end: int) -> FittedNetwork:
        """With as much of the network's correction, and such bands, as held-out rows bear out."""
        fitted, settings, head = self.fitted, self.settings, self.fitted.head(self.settings)
        if settings.learns_variance:  # it has learned what the gaps of its training rows do
            taught = (
                fitted.inflation(one.encoded)[~one.targets.isnan().numpy().all(axis=1)]
                for one in lessons
            )
            most = max(float(inflation.max(initial=1)) for inflation in taught)
            fitted = replace(fitted, learned_inflation=most)
        parts = []
        for one in lessons:
            if len(windows := one.windows[(rows := one.rows(end - MOST_ROWS, end))]):
                outputs = frozen_outputs(self.network, windows)
                moments = head.mean(outputs).flatten(1), head.variance(outputs).flatten(1)
                parts.append((*moments, one.targets[rows], fitted.inflation(one.encoded)[rows]))
        columns = zip(*parts, strict=True)
        means, learned, targets, inflation = (np.vstack(one).astype(float) for one in columns)
        held_out = slice(cut - end, None)
        self.left = float(np.ma.masked_invalid((means - targets)[held_out] ** 2).mean() or 0)
        if settings.scaling != "none" and not settings.keep_learning and not self.source:
            share = _shrinkage(means[held_out], targets[held_out])
            decoder = replace(fitted.decoder, scale=share * fitted.decoder.scale)
            fitted, targets = replace(fitted, decoder=decoder), targets / share
        squares, power = (means - targets) ** 2 / inflation, 1.0
        if settings.learns_variance:
            power = variance_power(squares[held_out], learned[held_out])
        squares /= learned**power
        models = tuple(VarianceModel.fit(own, end - cut) for own in squares.T)
        fitted = replace(
            fitted, variance_models=models, variance_power=power, calibrates=fitted.is_observed
        )
        if isinstance(self.source, Simulator) and not fitted.is_observed:
            errors = np.sign(targets - means) * np.sqrt(squares / [one.usual for one in models])
            fitted = replace(fitted, shape=np.nanquantile(errors[held_out], LEVELS, axis=0).T)
        return fitted


def _shrinkage(outputs: Array, targets: Array) -> Array:
    """(outputs,): the share of each output to keep, by how surely it helps the held-out rows.

    A few of those can favour a network by luck, all the more as they also chose its round.
    """
    known = ~np.isnan(targets)
    outputs, targets = (np.where(known, one, 0).astype(float) for one in (outputs, targets))
    agreement = np.maximum((outputs * targets).sum(axis=0), 0) ** 2
    explained = agreement / ((outputs**2).sum(axis=0) * (targets**2).sum(axis=0) + 1e-30)
    f_statistic = known.sum(axis=0) * explained / np.maximum(1 - explained, 1e-12)
    share = np.maximum(1 - LUCKY_F / np.maximum(f_statistic, LUCKY_F), LEAST_SHARE)
    return np.where(f_statistic > SURE_F, 1, share)
