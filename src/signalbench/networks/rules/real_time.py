"""The two rules that work from the outputs' derivatives by the weights: RTRL and the EKF."""

from typing import Any

import numpy as np
from scipy.linalg.blas import dgemm
from torch import nn

from signalbench.core.arrays import Array
from signalbench.errors import InputError
from signalbench.networks.examples import Examples
from signalbench.networks.rules.base import Progress
from signalbench.networks.rules.row_by_row import RowByRow
from signalbench.networks.rules.sensitivity import WeightLayout
from signalbench.networks.settings import TrainingSettings
from signalbench.networks.stateful import Recurrent

MOST_TRACKED = 5000  # weights; the EKF's covariance then takes 200 MB


class _Sensitive(RowByRow):
    def __init__(self, network: nn.Module, settings: TrainingSettings, examples: Examples) -> None:
        super().__init__(network, settings, examples)
        if len(self.values) > MOST_TRACKED:
            raise InputError(
                f"the network has {len(self.values):,} weights, and {settings.learning_rule} takes "
                f"at most {MOST_TRACKED:,}; lower hidden_units, layers or lags"
            )
        self.layout = WeightLayout(self.parameters)

    def restart(self) -> None:
        self.state: Any = self.layout.constant(np.zeros(getattr(self.network, "state_size", 0)))

    def progress(self) -> Progress:
        return super().progress()._replace(own=((self.state.table,),))

    def resume(self, progress: Progress) -> None:
        super().resume(progress)
        self.state.table[...] = progress.own[0][0]

    def predict(self, window: Array, teacher: Array | None) -> tuple[Array, Any]:
        """The trace is the Jacobian (outputs, weights), and the outputs' part that it explains."""
        network, row = self.network, self.layout.constant(window.ravel())
        if isinstance(network, Recurrent):
            self.state = network.advance(row, self.state)  # type: ignore[arg-type]
            table = network.read_out(self.state).table.copy()  # type: ignore[attr-defined]
        else:
            table = network(row).table
        if teacher is not None:  # a forced output no longer depends on the weights
            (given,) = np.nonzero(~np.isnan(teacher))
            self.state.table[given] = self.layout.constant(teacher[given]).table
        jacobian = table[:, 1:]
        return table[:, 0], (jacobian, jacobian @ self.values)

    def _current(self, error: Array, counted: Array, trace: Any) -> tuple[Array, Array]:
        """The counted errors and Jacobian. Several rows ahead, the weights have moved since."""
        jacobian, then = trace
        return (error + (jacobian @ self.values - then))[counted], jacobian[counted]


class RealTime(_Sensitive):
    """Real-time recurrent learning: a step down the gradient of each row's squared error."""

    def learn(self, error: Array, counted: Array, trace: Any) -> None:
        error, jacobian = self._current(error, counted, trace)
        np.dot(error * (2 / len(counted)), jacobian, out=self.gradient)
        self._step()


class ExtendedKalman(_Sensitive):
    """The weights are the state of a Kalman filter, and each target is an observation of them.

    With Jacobian H:  S = H P H' + I;  w -= P H' S^-1 error;  P += drift I - P H' S^-1 H P.
    Without drift, on a linear neuron, this is recursive least squares (Singhal and Wu 1989).
    """

    def __init__(self, network: nn.Module, settings: TrainingSettings, examples: Examples) -> None:
        super().__init__(network, settings, examples)
        self.covariance = np.asfortranarray(settings.weight_variance * np.eye(len(self.values)))
        self.diagonal = np.einsum("ii->i", self.covariance)  # a view
        self.carried = {"covariance": self.covariance}

    def learn(self, error: Array, counted: Array, trace: Any) -> None:
        if counted.any():
            error, jacobian = self._current(error, counted, trace)
            shared = jacobian @ self.covariance
            try:
                root = np.linalg.cholesky(shared @ jacobian.T + np.eye(len(error)))
            except np.linalg.LinAlgError:
                raise FloatingPointError("ekf training diverged; lower weight_variance") from None
            whiten = np.linalg.inv(root)
            shared = whiten @ shared
            self.values -= (whiten @ error) @ shared
            dgemm(-1, shared, shared, 1, self.covariance, trans_a=True, overwrite_c=True)
        self.diagonal += self.settings.weight_drift
