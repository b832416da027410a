from signalbench.methods.gaussian import _GaussianFilter


class UnscentedKalman(_GaussianFilter):
    """The Kalman filter and smoother with moments carried through the model by sigma points."""

    unscented = True
