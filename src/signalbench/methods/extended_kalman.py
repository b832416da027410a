from signalbench.methods.gaussian import _GaussianFilter


class ExtendedKalman(_GaussianFilter):
    """The Kalman filter and smoother on the model's tangent, from symbolic Jacobians."""
