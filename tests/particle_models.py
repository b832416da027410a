"""Models that between them take every path through the particle kernels."""

import sympy

import signalbench as sb


def tracker(**changes):
    """Position and speed, with singular process noise, an input and two correlated sensors."""
    matrices = {
        "transition_matrix": [[0.9, 0.5], [-0.1, 0.8]],
        "observation_matrix": [[1, 0], [0.5, 1]],
        "process_covariance": [[0.25, 0.5], [0.5, 1]],
        "noise_covariance": [[2, 0.8], [0.8, 1.5]],
        "initial_mean": [1, -1],
        "input_matrix": [[0.5], [1]],
    }
    return sb.LinearGaussian(**matrices | changes)


class Counts(sb.Model):
    level: float = 5.0

    def initial(self):
        return sb.Normal(0, 0.5)

    def transition(self, x, step):
        return sb.Normal(0.8 * x, 0.1)

    def observation(self, x, step):
        return sb.Poisson(self.level * sympy.exp(x))


class Outliers(sb.Model):
    def initial(self):
        return sb.Normal(0, 1)

    def transition(self, x, step):
        return sb.Normal(0.9 * x, 0.3)

    def observation(self, x, step):
        return sb.StudentT(x, 1, 4)


class Shocks(sb.Model):
    def initial(self):
        return sb.StudentT(0, 0.5, 8)

    def transition(self, x, step):
        return sb.StudentT(0.7 * x, 0.3, 8)

    def observation(self, x, step):
        return sb.LogNormal(sympy.sin(x) + x, 0.2)


class Drifting(sb.Model):
    """A log-variance and a mean, behind correlated sensors. Its log density is never concave."""

    input_count = 1

    def initial(self):
        return sb.Normal([0, 0], 1)

    def transition(self, x, step):
        mean = [0.9 * x[0] + 0.1 * x[1], 0.8 * x[1] + 0.2 * step.inputs[0]]
        return sb.Normal(mean, covariance=[[0.05, 0.02], [0.02, 0.1]])

    def observation(self, x, step):
        sd = sympy.exp(x[0] / 2)
        return sb.Normal([x[1], 0], covariance=[[sd**2, sd / 2], [sd / 2, 1]])


class LogRicker(sb.Model):
    """Ricker's map, with the logarithm of the population as its state."""

    log_r: float = 3.8
    sigma: float = 0.3
    phi: float = 10.0

    def initial(self):
        return sb.Normal(sympy.log(7), 0)

    def transition(self, x, step):
        return sb.Normal(self.log_r + x - sympy.exp(x), self.sigma**2)

    def observation(self, x, step):
        return sb.Poisson(self.phi * sympy.exp(x))


class Pendulum(sb.Model):
    """Nonlinear dynamics, with noise in the speed alone that grows with the angle."""

    def initial(self):
        return [sb.Normal(1, 0.1), sb.Gamma(2, 0.1)]

    def transition(self, x, step):
        angle, speed = x
        mean = [angle + 0.3 * speed, 0.9 * speed - 0.6 * sympy.sin(angle)]
        return sb.Normal(mean, [0, 0.05 + 0.02 * sympy.sin(angle) ** 2])

    def observation(self, x, step):
        return sb.Normal(x[0], 0.02)


class Epidemic(sb.Model):
    """The ill among 12 people, who can fall ill again. Its transition has no density."""

    beta: float = 1.0

    def initial(self):
        return sb.Exactly(4)

    def transition(self, x, step):
        caught = step.draw(sb.Binomial(12 - x, 1 - sympy.exp(-self.beta * (x + 0.5) / 12)))
        return sb.Exactly(x + caught - step.draw(sb.Binomial(x, 0.4)))

    def observation(self, x, step):
        return sb.Poisson(x + 0.1)
