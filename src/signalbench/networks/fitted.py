"""A network after fitting for one task, and how it estimates and forecasts."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from signalbench.core.arrays import Array, Learned
from signalbench.core.beliefs import Belief
from signalbench.core.outliers import blanked
from signalbench.core.series import Series
from signalbench.errors import InputError
from signalbench.networks.bidirectional import Bidirectional, OverWindow
from signalbench.networks.decoding import Decoder
from signalbench.networks.devices import choose_device
from signalbench.networks.encoding import Encoded, Encoder
from signalbench.networks.examples import Examples
from signalbench.networks.rules.base import LearningRule, frozen_outputs
from signalbench.networks.rules.choice import rule_class
from signalbench.networks.settings import TrainingSettings
from signalbench.networks.stateful import Recurrent
from signalbench.networks.training import DIVERGED, predict_online
from signalbench.preparation.angles import whole_turns
from signalbench.preparation.calibration import NORMAL_QUANTILES, calibrate, never_negative, widened
from signalbench.preparation.sampling import MOST_ROWS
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
    wild: Array = field(default_factory=lambda: np.zeros(0))  # see `core.outliers.wild_values`
    calibrates: bool = False  # whether its bands adapt to its errors so far
    nonnegative: NDArray[np.bool_] | None = None  # (outputs,): those to cut off at zero
    trained_rows: int = 0  # of a training sequence, on average; zero if not known

    def estimate(self, settings: TrainingSettings, sequence: Series) -> Belief:
        _, belief = self._run(settings, blanked(sequence, self.wild))
        return self._in_own_units(belief, sequence)

    def forecast(self, settings: TrainingSettings, sequence: Series, future: Series) -> Belief:
        """Each step from the last one's prediction, with the band of a gap that long, widened."""
        whole = blanked(sequence.followed_by(future), self.wild)
        network, belief = self._run(settings, whole)
        path = replace(whole, observations=whole.observations.copy())
        mean, first = belief.mean.copy(), max(len(sequence) - MOST_ROWS, 0)
        state = None
        for row in range(len(sequence), len(whole)):
            encoded = self.encoder.encode(path[first : row + 1], 1)
            windows = self.windows(settings, network, encoded)
            output, state = _latest_output(network, windows, state)
            mean[row] = self.decoder.estimates(encoded, output.expand(len(windows), -1))[-1]
            path.observations[row] = self._untransformed(mean[row : row + 1])
        if not np.isfinite(mean).all():
            raise FloatingPointError("the network's forecast diverged; ask for fewer steps")
        quantiles = belief.quantiles
        if quantiles is not None:
            quantiles = quantiles + (mean - belief.mean)[..., None]
        beyond = np.maximum(np.arange(len(whole)) - len(sequence), 0)[:, None]
        reach = beyond / (self.trained_rows or len(sequence))
        belief = widened(replace(belief, mean=mean, quantiles=quantiles), reach)
        return self._in_own_units(belief, whole)[len(sequence) :]

    def diagnostics(self) -> dict[str, Any]:
        columns = self.encoder.columns
        return {
            "lags": self.lags,
            "level_gains": [column.scaling.tracker.gain for column in columns],
            "periods": [sorted(season.period for season in column.seasons) for column in columns],
        }

    def build(self, settings: TrainingSettings, encoded: Encoded) -> nn.Module:
        """Its torch module, with its weights if it has any."""
        inputs, outputs = encoded.features.shape[1], len(self.variance_models)

        def one_way(outputs: int) -> nn.Module:
            network = settings.module(self.lags, inputs, outputs)
            if self.smooths and isinstance(network, Recurrent):
                return OverWindow(network, self.lags, settings.sequence_length)
            return network

        network = Bidirectional(one_way, outputs) if self.smooths else one_way(outputs)
        if self.weights:
            network.load_state_dict({name: torch.tensor(a) for name, a in self.weights.items()})
            return network
        windows = self.windows(settings, network, encoded)[:2]
        if (shape := tuple(frozen_outputs(network, windows).shape)) != (len(windows), outputs):
            raise InputError(
                f"the module must map (batch, {windows.shape[1]}, {inputs}) to (batch, {outputs}), "
                f"but gave {shape} for a batch of {len(windows)}"
            )
        return network

    def windows(self, settings: TrainingSettings, network: nn.Module, encoded: Encoded) -> Tensor:
        taps = getattr(getattr(network, "earlier", network), "reach", self.lags)
        return encoded.windows(taps, settings.gamma, self.smooths)

    def examples(
        self, settings: TrainingSettings, network: nn.Module, encoded: Encoded, truth: Array
    ) -> Examples:
        windows = self.windows(settings, network, encoded)
        return Examples(windows, self.decoder.targets(encoded, truth), self.horizon)

    def rule(
        self, settings: TrainingSettings, network: nn.Module, examples: Examples
    ) -> LearningRule:
        if self.weights and settings.optimizer == "ftrl":
            # Its first step would forget the trained weights, and its later ones are Adagrad's.
            settings = replace(settings, optimizer="adagrad")
        kind, device = (
            rule_class(settings.learning_rule, network),
            choose_device(settings.accelerator),
        )
        rule = kind(network.to(device), settings, examples.to(device))
        for name, array in self.carried.items():
            rule.carried[name][...] = array
        return rule

    def inflation(self, encoded: Encoded) -> Array:
        return encoded.inflation if self.is_observed else encoded.inflation.mean(1, keepdims=True)

    def _run(self, settings: TrainingSettings, sequence: Series) -> tuple[nn.Module, Belief]:
        """The network as the last row leaves it, and the belief on the transformed scale."""
        encoded = self.encoder.encode(sequence, self.horizon)
        truth = np.full((len(sequence), len(self.variance_models)), np.nan)
        if self.is_observed:
            truth = self.encoder.transformed(sequence)
        network = self.build(settings, encoded)
        examples = self.examples(settings, network, encoded, truth)
        if settings.learns_while_predicting:
            outputs = predict_online(self.rule(settings, network, examples))
        else:
            outputs = frozen_outputs(network, examples.windows)
        if not outputs.isfinite().all():
            raise FloatingPointError(DIVERGED)
        inflation = self.inflation(encoded)
        pairs = zip(self.variance_models, squared_errors(outputs, examples, inflation), strict=True)
        variance = np.column_stack([model.variances(own, self.horizon) for model, own in pairs])
        variance *= inflation * self.decoder.scales(encoded) ** 2
        blind = encoded.unseen if self.is_observed else encoded.unseen.all(axis=1, keepdims=True)
        variance = np.where(blind, np.maximum(variance, self.marginal), variance)
        belief = Belief(self.decoder.estimates(encoded, outputs), variance)
        if self.calibrates:
            belief = calibrate(belief, np.where(blind, np.nan, truth), self.horizon)
        elif self._reshapes:  # only quantiles can be transformed and cut off
            offsets = np.sqrt(variance)[..., None] * NORMAL_QUANTILES
            belief = replace(belief, quantiles=belief.mean[..., None] + offsets)
        return network.cpu(), belief

    @property
    def _reshapes(self) -> bool:
        return self.nonnegative is not None and (self.is_observed or bool(self.nonnegative.any()))

    def _in_own_units(self, belief: Belief, sequence: Series) -> Belief:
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
        return never_negative(belief, sequence.observations, self.horizon, self.nonnegative)

    def _untransformed(self, values: Array) -> Array:
        columns = zip(self.encoder.columns, values.swapaxes(0, 1), strict=False)
        return np.stack([column.transform.inverse(own) for column, own in columns], axis=1)


def squared_errors(outputs: Tensor, examples: Examples, inflation: Array) -> Array:
    """(outputs, steps), as they would be without the gaps before them."""
    return ((outputs.double() - examples.targets).numpy() ** 2 / inflation).T


@torch.no_grad()
def _latest_output(
    network: nn.Module, windows: Tensor, state: Tensor | None
) -> tuple[Tensor, Tensor | None]:
    """For the last row, with a recurrent network's state after it. `state` is the one before."""
    if not isinstance(network, Recurrent):
        return frozen_outputs(network, windows[-1:]), None
    rows = windows if state is None else windows[-1:]
    outputs, state = network.eval()(rows[None].to(next(network.parameters())), state)
    return outputs[0, -1:], state
