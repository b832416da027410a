"""The costs of the model-based methods."""

import math

from signalbench.execution.costs.base import Cost, Size, cost
from signalbench.methods.bootstrap import Bootstrap
from signalbench.methods.floor import Floor
from signalbench.methods.gaussian import _GaussianFilter
from signalbench.methods.grid_filter import GridFilter
from signalbench.methods.pmmh import Pmmh
from signalbench.methods.posterior_based import PosteriorMethod
from signalbench.methods.sis import Sis


@cost.register
def _floor(method: Floor, size: Size) -> Cost:
    steps = size.test_steps
    return Cost(1 + 1e-4 * steps, 200 + min(5e-3 * steps, 1600) + 2e-4 * steps)


@cost.register
def _gaussian(method: _GaussianFilter, size: Size) -> Cost:
    fitting = len(method.unknowns) * (0.3 + 2e-5 * size.train_steps)
    return Cost(0.5 + 2e-6 * size.test_steps + fitting, 1e-3 * size.steps)


@cost.register
def _grid(method: GridFilter, size: Size) -> Cost:
    values = size.test_steps * method.points
    return Cost(1 + 6e-9 * values * method.points, 1.7e-5 * values)


@cost.register
def _sis(method: Sis, size: Size) -> Cost:
    steps, particles = size.test_steps, method.particles
    return Cost(1 + 1.5e-8 * particles * steps, 3e-4 * particles + 1e-3 * steps)


@cost.register
def _bootstrap(method: Bootstrap, size: Size) -> Cost:
    filters = method.averaged_draws if method.priors else 1
    sampling = _sampling_seconds(method, size.train_steps) if method.priors else 0
    history = 1e-4 * method.particles * math.sqrt(size.test_steps)
    return Cost(
        1 + sampling + size.test_steps * (4e-5 + 2e-8 * method.particles * filters),
        100 + history + 1e-3 * size.steps,
    )


@cost.register
def _pmmh(method: Pmmh, size: Size) -> Cost:
    steps = size.test_steps
    filtering, smoothing = (
        1.5e-8 * method.filter_particles * steps,
        _sampling_seconds(method, steps),
    )
    seconds = filtering + smoothing / 4
    if method.priors:
        learning = _sampling_seconds(method, size.train_steps)
        seconds = filtering * method.averaged_draws + learning + smoothing
    history = 1e-4 * (method.particles or min(steps, 20_000)) * math.sqrt(steps)
    return Cost(1 + seconds, 100 + history + 3e-4 * method.filter_particles + 1e-3 * size.steps)


def _sampling_seconds(method: PosteriorMethod, steps: int) -> float:
    """The bootstrap filter needs about as many particles as there are steps."""
    iterations = method.chains * (method.warm_up + (method.draws or 1000))
    particles = (method.chain_particles or steps) if method.proposal == "bootstrap" else 20
    return 2 + iterations * (1e-4 + 2e-9 * steps * particles)
