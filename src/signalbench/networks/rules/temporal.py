"""Temporal back-propagation (Wan 1990), for the network with an FIR filter on every synapse."""

from collections import deque
from typing import Any

import numpy as np

from signalbench.core.arrays import Array
from signalbench.networks.rules.base import Progress
from signalbench.networks.rules.row_by_row import RowByRow


class TemporalBackpropagation(RowByRow):
    """Errors flow back through the same filters as the signal, reversed in time.

    With w_k the next layer's weights at delay k, a layer's local gradient at time n is

        delta(n) = tanh'(n) sum_k w_k' delta_next(n + k).

    It needs later values of delta_next, so it is formed once the last of them is in: each layer
    learns from the time that is the sum of the later layers' orders ago.
    """

    def restart(self) -> None:
        network: Any = self.network
        parts = np.split(self.gradient, np.cumsum([part.numel() for part in self.parameters]))
        self.layers = [
            (layer.weight.detach().numpy(), layer.bias.detach().numpy(), taps)
            for layer, taps in zip(network.layers, network.taps, strict=True)
        ]
        self.slopes = list(zip(parts[0:-1:2], parts[1::2], strict=True))  # views of the gradient
        # Each layer's filters hold its last inputs, oldest first, and the deltas that those have
        # been sent so far.
        self.lines = [np.zeros((taps, w.shape[1] // taps)) for w, _, taps in self.layers]
        self.sums = [np.zeros_like(line) for line in self.lines]
        self.delays = [
            sum(taps - 1 for taps in network.taps[n + 1 :]) for n in range(len(parts) // 2)
        ]
        # Before the series its inputs are zero, and the biases alone drive the later layers.
        self.history: deque[list[Array]] = deque(maxlen=self.delays[0] + 1)
        for _ in range(network.receptive_field):
            self.history.append(self.predict(np.zeros_like(self.lines[0]), None)[1])

    def progress(self) -> Progress:
        own = tuple(map(tuple, (self.lines, self.sums, *self.history)))
        return super().progress()._replace(own=own)

    def resume(self, progress: Progress) -> None:
        super().resume(progress)
        self.lines, self.sums, *history = ([one.copy() for one in part] for part in progress.own)
        self.history.extend(history)

    def predict(self, window: Array, teacher: Array | None) -> tuple[Array, Any]:
        """The trace is the content of every layer's filters."""
        values, lines = window[-1], []
        for depth, (weight, bias, _) in enumerate(self.layers):
            values = np.tanh(values) if depth else values
            lines.append(np.concatenate([self.lines[depth][1:], values[None]]))
            values = weight @ lines[-1].ravel() + bias
        self.lines = lines
        return values, lines

    def learn(self, error: Array, counted: Array, trace: Any) -> None:
        self.history.append(trace)
        delta = error * (2 / len(error))
        for depth in reversed(range(len(self.layers))):
            line = self.history[-1 - self.delays[depth]][depth]
            weight_slopes, bias_slopes = self.slopes[depth]
            weight_slopes[:], bias_slopes[:] = np.outer(delta, line).ravel(), delta
            if depth:
                sums = self.sums[depth]
                sums += (delta @ self.layers[depth][0]).reshape(sums.shape)
                delta = sums[0] * (1 - line[0] ** 2)  # the oldest input has heard from every tap
                sums[:-1], sums[-1] = sums[1:], 0
        self._step()
