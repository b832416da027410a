from typing import Any

import numpy as np

from signalbench.errors import InputError
from signalbench.models.base import Matrix, Model, Vector
from signalbench.models.distributions import Normal
from signalbench.models.step import Step


class LinearGaussian(Model):
    """Any time-invariant linear model with Gaussian noise, given as matrices.

    x_t = A x_{t-1} + B u_t + N(0, Q);  y_t = H x_t + D u_t + N(0, R).
    A number stands for a 1 by 1 matrix. The defaults make a random walk in noise.
    """

    transition_matrix: Matrix = ((1.0,),)
    """A, states by states."""
    observation_matrix: Matrix | None = None
    """H, observed by states; the identity if left out."""
    process_covariance: Matrix | None = None
    """Q, which may be singular; the identity if left out."""
    noise_covariance: Matrix | None = None
    """R; the identity if left out."""
    initial_mean: Vector | None = None
    """Mean of x_0; zero if left out."""
    initial_covariance: Matrix | None = None
    """Covariance of x_0; the identity if left out."""
    input_matrix: Matrix | None = None
    """B, states by inputs; zero if left out."""
    feedthrough_matrix: Matrix | None = None
    """D, observed by inputs; zero if left out."""

    def __post_init__(self) -> None:
        states, inputs = len(self.transition_matrix), self.input_count
        observed = len(self.observation_matrix or self.transition_matrix)
        defaults = {
            "transition_matrix": np.eye(states),
            "observation_matrix": np.eye(observed, states),
            "process_covariance": np.eye(states),
            "noise_covariance": np.eye(observed),
            "initial_mean": np.zeros(states),
            "initial_covariance": np.eye(states),
            "input_matrix": np.zeros((states, inputs)),
            "feedthrough_matrix": np.zeros((observed, inputs)),
        }
        for name, default in defaults.items():
            value = getattr(self, name)
            if value is None and default.size:
                rows = default.tolist()
                vars(self)[name] = tuple(map(tuple, rows) if default.ndim == 2 else rows)
            elif value is not None and np.shape(value) != default.shape:
                raise InputError(f"{name} must have shape {default.shape}, not {np.shape(value)}")

    @property
    def input_count(self) -> int:
        matrix = self.feedthrough_matrix if self.input_matrix is None else self.input_matrix
        return 0 if matrix is None else len(matrix[0])

    def _is_given_by_matrices(self) -> bool:
        methods = ("initial", "transition", "observation", "known_inputs", "input_count")
        return all(getattr(type(self), name) is getattr(LinearGaussian, name) for name in methods)

    def initial(self) -> Normal:
        return Normal(self.initial_mean, covariance=self.initial_covariance)

    def transition(self, x: Any, step: Step) -> Normal:
        mean = _affine(self.transition_matrix, x, self.input_matrix, step)
        return Normal(mean, covariance=self.process_covariance)

    def observation(self, x: Any, step: Step) -> Normal:
        mean = _affine(self.observation_matrix, x, self.feedthrough_matrix, step)
        return Normal(mean, covariance=self.noise_covariance)


def _affine(on_state: Any, x: Any, on_inputs: Any, step: Step) -> Any:
    return on_state @ np.atleast_1d(x) + (0 if on_inputs is None else on_inputs @ step.inputs)
