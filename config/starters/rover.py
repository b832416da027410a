"""A rough model of the rover whose runs are in rover.csv."""

import sympy

import signalbench as sb


class Rover(sb.Model):
    """Dead reckoning by wheel speed and a biased compass, corrected by GPS."""

    state_names = ("x", "y", "bias")  # the data have truth for x and y
    input_count = 2  # speed and compass, in the order of known_inputs

    drift: sb.Variance = 0.02  # of the position, in a second
    gps_variance: sb.Variance = 1.0

    def initial(self):
        return sb.Normal([0, 0, 0], [1, 1, 0.01])

    def transition(self, x, step):
        distance, heading = step.inputs[0] * step.dt, step.inputs[1] + x[2]
        mean = [x[0] + distance * sympy.cos(heading), x[1] + distance * sympy.sin(heading), x[2]]
        return sb.Normal(mean, [self.drift * step.dt, self.drift * step.dt, 1e-6 * step.dt])

    def observation(self, x, step):
        return sb.Normal(x[:2], self.gps_variance)
