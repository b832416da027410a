from signalbench.filters.gaussian.kalman import linear_objection
from signalbench.methods.gaussian import _GaussianFilter
from signalbench.models.base import Model
from signalbench.models.tracing import trace


class Kalman(_GaussianFilter):
    """The Kalman filter and smoother: exact for a linear model with Gaussian noise."""

    def model_objection(self, model: Model) -> str:
        return linear_objection(trace(model)) or super().model_objection(model)
