"""The models of the atlas that are not built in."""

import numpy as np
import sympy

import signalbench as sb


class HeavyTailed(sb.NoisyAR1):
    """An autoregression whose sensor now and then gives an outlier.

    Its noise is Student's t with three degrees of freedom, and has the variance `noise_variance`.
    """

    def observation(self, x, step):
        return sb.StudentT(x, scale=(self.noise_variance / 3) ** 0.5, degrees_of_freedom=3)


class Jumping(sb.NoisyAR1):
    """An autoregression that jumps, in one row of 30, by 15 times its usual step."""

    def transition(self, x, step):
        usual, jump = (sb.Normal(self.phi * x, k**2 * self.process_variance) for k in (1, 15))
        return sb.Mixture([29 / 30, 1 / 30], [usual, jump])


class Saturating(sb.NoisyAR1):
    """An autoregression whose sensor levels off at 3."""

    def observation(self, x, step):
        return sb.Normal(3 * sympy.tanh(x / 3), self.noise_variance)


class HalfSeen(sb.Lorenz96):
    """Lorenz's ring, with a sensor at every other site."""

    def observation(self, x, step):
        return sb.Normal(x[::2], self.noise_variance)


class Diffusing(HalfSeen):
    """The same, with a term that the truth lacks: each site leaks into its neighbours."""

    def rates(self, x):
        return super().rates(x) + 0.3 * (np.roll(x, 1) + np.roll(x, -1) - 2 * x)
