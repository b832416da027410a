"""Fitting a network for one task, and estimating with it: the path that all of them share."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import torch
from torch import nn

from signalbench.core.arrays import Array, Learned
from signalbench.errors import InputError
from signalbench.networks import learner
from signalbench.networks.bidirectional import Bidirectional, OverWindow
from signalbench.networks.data.encoding import USUAL_LAGS, Decoder, Encoded, Encoder
from signalbench.networks.data.examples import Examples
from signalbench.networks.data.filling import MOST_ROWS
from signalbench.networks.data.spread import UNTRAINED, Spread
from signalbench.networks.recipe import Recipe
from signalbench.networks.rules.base import Rule, frozen_outputs
from signalbench.networks.rules.choice import rule_class
from signalbench.networks.stateful import Recurrent

MOST_HELD_OUT = 10_000  # rows


@dataclass(frozen=True)
class Fit:
    """All that is learned for one task."""

    encoder: Encoder
    decoder: Decoder
    horizon: int
    smooths: bool
    is_observed: bool  # whether the target is the observations, which estimating also sees
    lags: int
    spreads: tuple[Spread, ...]  # of each output, in the network's units
    marginal: Array  # (outputs,): the variance of the target, for rows with nothing to go by
    weights: Learned = field(default_factory=dict)  # the network's; none if it starts untrained
    carried: Learned = field(default_factory=dict)  # what its rule needs to go on learning

    @classmethod
    def prepare(
        cls,
        recipe: Recipe,
        observations: Array,
        inputs: Array,
        states: Array | None,
        horizon: int,
        smooths: bool,
    ) -> Self:
        """The scaling, with an untrained network."""
        truth = observations if states is None else states
        outputs = truth.shape[1]
        encoder = Encoder.fit(observations, inputs, recipe.scaling)
        if recipe.scaling == "none":
            decoder, lags = Decoder.plain(observations.shape[1], outputs), USUAL_LAGS
            marginal = np.ones(outputs)
        else:
            encoded = encoder.encode(observations, inputs, horizon)
            decoder = Decoder.fit(encoded, truth, states is None)
            lags = encoder.lags(len(truth), observations.shape[1], states is None)
            marginal = np.nanvar(truth, axis=0)
        task = horizon, smooths, states is None
        spreads = (UNTRAINED,) * outputs
        return cls(encoder, decoder, *task, recipe.lags or lags, spreads, marginal, {}, {})

    def train(
        self,
        recipe: Recipe,
        observations: Array,
        inputs: Array,
        truth: Array,
        report: Callable[[int, float], None],
    ) -> Self:
        """Train on the earlier rows, until the latest ones show no more progress."""
        encoded = self.encoder.encode(observations, inputs, self.horizon)
        network, examples = self._set_up(recipe, encoded, truth)
        usable = (~examples.targets.isnan()).any(dim=1).nonzero()[:, 0]
        if len(usable) < 2:
            raise InputError("the training series is too short to train a network at this horizon")
        held_out = np.clip(round(recipe.validation_share * len(usable)), 1, MOST_HELD_OUT)
        first = int(usable[-min(held_out, len(usable) - 1)])
        rule = self._rule(recipe, network, examples[:first])
        units = float(np.mean(self.decoder.scale**2))  # so that scalings can be compared
        learner.train_offline(
            rule,
            examples.to(rule.weights.device),
            first,
            lambda round, loss: report(round, loss * units),
        )
        recent = examples[-MOST_ROWS:]
        outputs = frozen_outputs(network.cpu(), recent.windows)
        squares = _squares(outputs, recent, self._staleness(encoded)[-MOST_ROWS:])
        return replace(
            self,
            spreads=tuple(Spread.fit(s, len(examples) - first, self.is_observed) for s in squares),
            weights={name: part.numpy() for name, part in network.state_dict().items()},
            carried=rule.carried if recipe.keep_learning else {},
        )

    def estimate(self, recipe: Recipe, observations: Array, inputs: Array) -> tuple[Array, Array]:
        """The mean and variance of every row."""
        encoded = self.encoder.encode(observations, inputs, self.horizon)
        hidden = np.full((len(observations), len(self.spreads)), np.nan)
        truth = observations if self.is_observed else hidden
        network, examples = self._set_up(recipe, encoded, truth)
        if recipe.learns_while_predicting:
            outputs = learner.predict_online(self._rule(recipe, network, examples))
        else:
            outputs = frozen_outputs(network, examples.windows)
        if not outputs.isfinite().all():
            raise FloatingPointError(learner.DIVERGED)
        staleness = self._staleness(encoded)
        pairs = zip(self.spreads, _squares(outputs, examples, staleness), strict=True)
        variance = np.column_stack([spread.variances(s, self.horizon) for spread, s in pairs])
        variance *= staleness * self.decoder.scale**2
        blind = encoded.unseen if self.is_observed else encoded.unseen.all(axis=1, keepdims=True)
        variance = np.where(blind, np.maximum(variance, self.marginal), variance)
        return self.decoder.estimates(encoded, outputs), variance

    def _set_up(self, recipe: Recipe, encoded: Encoded, truth: Array) -> tuple[nn.Module, Examples]:
        inputs, outputs = encoded.features.shape[1], truth.shape[1]

        def one_way(outputs: int) -> nn.Module:
            network = recipe.module(self.lags, inputs, outputs)
            if self.smooths and isinstance(network, Recurrent):
                return OverWindow(network, self.lags, recipe.sequence_length)
            return network

        network = Bidirectional(one_way, outputs) if self.smooths else one_way(outputs)
        taps = getattr(getattr(network, "earlier", network), "reach", self.lags)
        if self.weights:
            network.load_state_dict({name: torch.tensor(a) for name, a in self.weights.items()})
        windows = encoded.windows(taps, recipe.gamma, self.smooths)
        shape = tuple(frozen_outputs(network, windows[:2]).shape)
        if shape != (len(windows[:2]), outputs):
            raise InputError(
                f"the module must map (batch, {taps}, {inputs}) to (batch, {outputs}), "
                f"but gave {shape} for a batch of {len(windows[:2])}"
            )
        return network, Examples(windows, self.decoder.targets(encoded, truth), self.horizon)

    def _rule(self, recipe: Recipe, network: nn.Module, examples: Examples) -> Rule:
        if self.weights and recipe.optimizer == "ftrl":
            # Its first step would forget the trained weights, and its later ones are Adagrad's.
            recipe = replace(recipe, optimizer="adagrad")
        kind = rule_class(recipe.learning_rule, network)
        device = learner.choose_device("cpu" if kind.needs_cpu else recipe.accelerator)
        rule = kind(network.to(device), recipe, examples.to(device))
        for name, array in self.carried.items():
            rule.carried[name][...] = array
        return rule

    def _staleness(self, encoded: Encoded) -> Array:
        return encoded.staleness if self.is_observed else encoded.staleness.mean(1, keepdims=True)


def _squares(outputs: torch.Tensor, examples: Examples, staleness: Array) -> Array:
    """(outputs, steps): the squared errors, as they would be without the gaps before them."""
    return ((outputs.double() - examples.targets).numpy() ** 2 / staleness).T
