"""The one model of the atlas that is not built in."""

import signalbench as sb


class HeavyTailed(sb.NoisyAR1):
    """An autoregression whose sensor now and then gives an outlier.

    Its noise is Student's t with three degrees of freedom, and has the variance `noise_variance`.
    """

    def observation(self, x, step):
        return sb.StudentT(x, scale=(self.noise_variance / 3) ** 0.5, degrees_of_freedom=3)
