"""A network after fitting for one task, and how it estimates and forecasts."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from signalbench.core.arrays import Array, Learned
from signalbench.core.beliefs import Belief
from signalbench.core.memory import Memory
from signalbench.core.outliers import blanked
from signalbench.core.series import Series
from signalbench.errors import InputError
from signalbench.networks.bidirectional import Bidirectional, OverWindow
from signalbench.networks.decoding import Decoder
from signalbench.networks.devices import choose_device
from signalbench.networks.encoding import Encoded, Encoder, Steer
from signalbench.networks.examples import Examples
from signalbench.networks.heads import MeanHead, head_for
from signalbench.networks.online import predict_online
from signalbench.networks.rules.base import LearningRule, frozen_outputs
from signalbench.networks.rules.choice import rule_class
from signalbench.networks.settings import TrainingSettings
from signalbench.networks.stateful import Recurrent
from signalbench.networks.states import StateTargets
from signalbench.networks.training import DIVERGED
from signalbench.networks.watching import Familiar, verdict, watch_errors
from signalbench.preparation.angles import whole_turns
from signalbench.preparation.calibration import NORMAL_QUANTILES, calibrate, never_negative, widened
from signalbench.preparation.series import Preparation, Prepared
from signalbench.preparation.variance import VarianceModel


@dataclass(frozen=True)
class FittedNetwork:
    """All that is learned for one task. It is stored by `core.packing`, by its fields' names."""

    encoder: Encoder
    decoder: Decoder
    horizon: int
    smooths: bool
    is_observed: bool  # whether the target is the observations, which estimating also sees
    lags: int
    variance_models: tuple[VarianceModel, ...]  # of each output
    marginal: Array  # (outputs,): the least variance for rows with nothing to go by
    weights: Learned = field(default_factory=dict)  # none if it starts untrained
    carried: Learned = field(default_factory=dict)  # what its rule needs to go on learning
    outliers: Array = field(default_factory=lambda: np.zeros(0))  # see `core.outliers.blanked`
    calibrates: bool = False  # whether its bands adapt to its errors so far
    nonnegative: NDArray[np.bool_] | None = None  # (outputs,): those to cut off at zero
    trained_rows: int = 0  # of a training sequence, on average; zero if not known
    ample: bool = False  # whether it has `TrainingSettings.ample`
    redrawn: bool = False  # whether it was trained with the sensor's errors drawn afresh
    steers: bool = False  # whether its corrections are fed back to the observer
    variance_power: float = 1.0  # of the head's variance; below 1 if that varies too much
    learned_inflation: float = 1.0  # the most that a gap raised the variance by in its training
    shape: Array | None = None  # (outputs, levels): quantiles of its standardised errors
    state_targets: StateTargets | None = None
    familiar: Familiar | None = None
    # It takes out the inputs' effect and a long season, and all the rest works on what is left.
    effects: Preparation | None = None

    def own(self, settings: TrainingSettings) -> TrainingSettings:
        """The method's settings as they apply to it."""
        return settings.ample if self.ample and settings.ample else settings

    def estimate(
        self,
        settings: TrainingSettings,
        sequence: Series,
        memory: Memory | None = None,
        network: nn.Module | None = None,
    ) -> Belief:
        """Of a whole sequence, or with a `memory` of its next rows. `network` is from `build`."""
        kept, rows = memory or Memory(), sequence
        if self.effects:
            prepared = self.effects.apply(sequence, kept["effects"], [self.horizon])
            rows = replace(sequence, observations=prepared.values, inputs=prepared.inputs)
        cleaned = blanked(rows, self.outliers, kept["outliers"])
        belief = self._run(settings, network or self.build(settings), cleaned, kept, bool(memory))
        belief = self._in_own_units(belief, rows, kept["negative"])
        if self.effects:
            belief = self._with_effects(belief, prepared, kept["restored"])
        return replace(belief, unreliable=verdict(kept["watch"]))

    def forecast(self, settings: TrainingSettings, whole: Series, known: int) -> Belief:
        """The rows after the `known` ones, each from the last one's prediction.

        Each has the band of a gap that long, widened.
        """
        kept = Memory()
        if self.effects:
            prepared = self.effects.apply(whole, Memory())
            left = replace(whole, observations=prepared.values, inputs=prepared.inputs)
            belief = self._iterated(settings, left, known, kept)
            belief = self._with_effects(belief, prepared, Memory())
        else:
            belief = self._iterated(settings, whole, known, kept)
        return replace(belief[known:], unreliable=verdict(kept["watch"]))

    def _iterated(
        self, settings: TrainingSettings, whole: Series, known: int, kept: Memory
    ) -> Belief:
        whole, network = blanked(whole, self.outliers), self.build(settings)
        belief, memory = self._run(settings, network, whole, kept, False), Memory()

        def means(rows: Series, memory: Memory) -> Array:
            encoded = self.encoder.encode(rows, 1, memory["encoder"])
            windows = self.windows(settings, network, encoded, memory["windows"])
            outputs = frozen_outputs(network, windows, memory["network"])
            return self.decoder.estimates(encoded, self.head(settings).mean(outputs[:, 0]))

        mean = belief.mean.copy()
        means(whole[:known], memory)
        for row in range(known, len(whole)):
            coming = whole[row : row + 1]
            mean[row] = predicted = means(coming, memory.copy())
            if not np.isfinite(predicted).all():
                raise FloatingPointError("the network's forecast diverged; ask for fewer steps")
            means(replace(coming, observations=self._untransformed(predicted)), memory)
        quantiles = belief.quantiles
        if quantiles is not None:
            quantiles = quantiles + (mean - belief.mean)[..., None]
        share = np.maximum(np.arange(len(whole)) - known, 0)[:, None] / (self.trained_rows or known)
        belief = widened(replace(belief, mean=mean, quantiles=quantiles), share)
        return self._in_own_units(belief, whole, Memory())

    def diagnostics(self) -> dict[str, Any]:
        columns, effects = self.encoder.columns, self.effects.effects if self.effects else ()
        further = {
            "the inputs' linear effect": any(len(one.weights) for one in effects),
            "a long season": any(one.season for one in effects),
            "angles as cosines and sines": self.state_targets and self.state_targets.radians.any(),
            "sensor errors drawn afresh": self.redrawn,
            "its corrections fed back to the observer": self.steers,
        }
        return {
            "lags": self.lags,
            "level_gains": [column.scaling.tracker.gain for column in columns],
            "periods": [sorted(season.period for season in column.seasons) for column in columns],
            "given": self.encoder.aids() + [name for name in further if further[name]],
        }

    def head(self, settings: TrainingSettings) -> MeanHead:
        return head_for(settings.learns_variance)

    def build(self, settings: TrainingSettings) -> nn.Module:
        """Its torch module, with its weights if it has any."""
        _, sites, inputs = self.encoder.encode(self.blank_row(), 0).features.shape
        settings = self.own(settings)
        outputs = len(self.variance_models) // sites * self.head(settings).width

        def one_way(outputs: int) -> nn.Module:
            network = settings.module(self.lags, inputs, outputs)
            if self.smooths and isinstance(network, Recurrent):
                return OverWindow(network, self.lags, settings.sequence_length)
            return network

        network = Bidirectional(one_way, outputs) if self.smooths else one_way(outputs)
        if self.weights:
            network.load_state_dict({name: torch.tensor(a) for name, a in self.weights.items()})
            return network
        windows = torch.zeros(2, self.taps(network), inputs * (1 + self.smooths))
        if (shape := tuple(frozen_outputs(network, windows).shape)) != (2, outputs):
            raise InputError(
                f"the module must map (batch, {windows.shape[1]}, {inputs}) to (batch, {outputs}), "
                f"but gave {shape} for a batch of 2"
            )
        return network

    def blank_row(self) -> Series:
        """One with as many readings and inputs as it takes, all missing."""
        encoder = self.encoder
        observed, read = self.decoder.loadings.shape[1] // 2, len(encoder.columns)
        if encoder.observer:
            n, observed = encoder.observer.sizes
            read = len(encoder.observer.centre) - n
        inputs = read - observed - bool(encoder.usual_step)
        observed = len(encoder.conversion.frequencies) if encoder.conversion else observed
        return Series(np.full((1, observed), np.nan), np.full((1, inputs), np.nan))

    def steer(self, settings: TrainingSettings, network: nn.Module, memory: Memory) -> Steer | None:
        """How it corrects the observer from row to row, if it does."""

        def corrections(features: Array) -> Array:
            outputs = frozen_outputs(network, torch.from_numpy(features[:, :, None]), memory)
            scale = self.decoder.scale[-1]
            return self.head(settings).mean(outputs).cpu().numpy().reshape(-1, len(scale)) * scale

        return corrections if self.steers else None

    def taps(self, network: nn.Module) -> int:
        return getattr(getattr(network, "earlier", network), "receptive_field", self.lags)

    def windows(
        self, settings: TrainingSettings, network: nn.Module, encoded: Encoded, memory: Memory
    ) -> Tensor:
        """(steps, streams, taps, inputs)"""
        return encoded.windows(self.taps(network), settings.gamma, self.smooths, memory)

    def rule(
        self, settings: TrainingSettings, network: nn.Module, examples: Examples
    ) -> LearningRule:
        settings = self.own(settings)
        if self.weights and settings.optimizer == "ftrl":
            # Its first step would forget the trained weights, and its later ones are Adagrad's.
            settings = replace(settings, optimizer="adagrad")
        device = choose_device(settings.accelerator)
        kind = rule_class(settings.learning_rule, network)
        rule = kind(network.to(device), settings, examples.to(device))
        for name, array in self.carried.items():
            rule.carried[name][...] = array
        return rule

    def inflation(self, encoded: Encoded) -> Array:
        """The factor by which gaps raise each output's variance, beyond what it has learned."""
        own = self.is_observed or self.encoder.observer  # whether each output has its own
        inflation = encoded.inflation if own else encoded.inflation.mean(1, keepdims=True)
        return np.maximum(inflation / self.learned_inflation, 1)

    def _run(
        self,
        settings: TrainingSettings,
        network: nn.Module,
        rows: Series,
        memory: Memory,
        live: bool,
    ) -> Belief:
        """On the transformed scale. A network that learns is left as the last row leaves it."""
        head = self.head(settings)
        steer = self.steer(settings, network, memory["steering"])
        encoded = self.encoder.encode(rows, self.horizon, memory["encoder"], steer)
        truth = np.full((len(rows), len(self.variance_models)), np.nan)
        if self.is_observed:
            truth = self.encoder.transformed(rows, memory["truth"])
        windows = self.windows(settings, network, encoded, memory["windows"])
        targets = self.decoder.targets(encoded, truth)
        if settings.learns_while_predicting:
            outputs = predict_online(
                lambda examples: self.rule(settings, network, examples),
                settings,
                Examples(windows[:, 0], targets, self.horizon),
                memory["network"] if live else None,
            )[:, None]
        else:
            outputs = frozen_outputs(network, windows, memory["network"])
        network.cpu()
        if not outputs.isfinite().all():
            raise FloatingPointError(DIVERGED)
        means, learned = head.mean(outputs).flatten(1), head.variance(outputs).flatten(1)
        spread = learned.double().numpy() ** self.variance_power * self.inflation(encoded)
        squares = (means.double() - targets).numpy() ** 2 / spread
        factors = [
            model.variances(squares[:, k], self.horizon, memory["variance"][k])
            for k, model in enumerate(self.variance_models)
        ]
        variance = np.column_stack(factors) * spread * self.decoder.scales(encoded) ** 2
        blind = encoded.unseen if self.is_observed else encoded.unseen.all(axis=1, keepdims=True)
        variance = np.where(blind, np.maximum(variance, self.marginal), variance)
        belief = Belief(self.decoder.estimates(encoded, means), variance)
        history = np.where(np.arange(len(rows))[:, None] < rows.first_scored, np.nan, 0)
        if self.calibrates:
            truth = np.where(blind, np.nan, truth)
            if settings.rounds:  # a data path alone leaves errors that run together
                watch_errors(truth + history, belief, self.horizon, memory["watch"])
            return calibrate(belief, truth, self.horizon, memory["bands"])
        if self.familiar:
            self.familiar.watch(encoded.news + history, memory["watch"])
        # Only quantiles can be transformed and cut off.
        if self._reshapes or self.shape is not None:
            shape = NORMAL_QUANTILES if self.shape is None else self.shape
            offsets = np.sqrt(variance)[..., None] * shape
            return replace(belief, quantiles=belief.mean[..., None] + offsets)
        return belief

    @property
    def _reshapes(self) -> bool:
        return self.nonnegative is not None and (self.is_observed or bool(self.nonnegative.any()))

    def _in_own_units(self, belief: Belief, sequence: Series, memory: Memory) -> Belief:
        if self.state_targets:
            belief = self.state_targets.belief(belief)
        if self.nonnegative is None or not self._reshapes:
            return belief
        assert belief.variance is not None and belief.quantiles is not None
        if not self.is_observed:  # no true state is ever seen, so none is seen to be negative
            return never_negative(belief, np.zeros_like(belief.mean), 0, self.nonnegative)
        columns = list(zip(self.encoder.columns, belief.mean.T, strict=False))
        slopes = np.column_stack([column.transform.slope(mean) for column, mean in columns])
        turns = np.column_stack([column.unwraps * whole_turns(mean) for column, mean in columns])
        belief = Belief(
            self._untransformed(belief.mean - turns),
            belief.variance * slopes**2,
            quantiles=self._untransformed(belief.quantiles - turns[..., None]),
        )
        return never_negative(belief, sequence.observations, self.horizon, self.nonnegative, memory)

    def _with_effects(self, belief: Belief, prepared: Prepared, memory: Memory) -> Belief:
        assert self.effects is not None
        belief = self.effects.restore(belief, prepared.effects[self.horizon])
        columns = self.effects.nonnegative
        return never_negative(belief, prepared.observations, self.horizon, columns, memory)

    def _untransformed(self, values: Array) -> Array:
        columns = zip(self.encoder.columns, values.swapaxes(0, 1), strict=False)
        return np.stack([column.transform.inverse(own) for column, own in columns], axis=1)
