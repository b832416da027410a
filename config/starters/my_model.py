"""A model of your own. Its name in a study is its class's name in snake case."""

import sympy

import signalbench as sb


class MyModel(sb.Model):
    """A particle that hops between two wells at -1 and 1, and is seen in noise."""

    # Annotated fields are the parameters, which a study can set, assume wrongly, or fit.
    pull: float = 0.4
    process_variance: sb.Variance = 0.1
    noise_variance: sb.Variance = 0.5

    def initial(self):
        return sb.Normal(mean=0, variance=1)

    def transition(self, x, step):
        # x is a symbol, so functions come from sympy.
        mean = x + self.pull * (sympy.tanh(3 * x) - x)
        return sb.Normal(mean=mean, variance=self.process_variance)

    def observation(self, x, step):
        return sb.Normal(mean=x, variance=self.noise_variance)
