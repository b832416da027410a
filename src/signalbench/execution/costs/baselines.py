"""The costs of the forecasters that see no model."""

from signalbench.baselines import arma_fitting, structural
from signalbench.execution.costs.base import Cost, Size, cost
from signalbench.methods import hmm
from signalbench.methods.arima import ARIMA
from signalbench.methods.autoregression import Autoregression
from signalbench.methods.chronos import Chronos
from signalbench.methods.ensemble import Ensemble
from signalbench.methods.ets import ETS
from signalbench.methods.mean import Mean
from signalbench.methods.previous_value import PreviousValue
from signalbench.methods.seasonal_naive import SeasonalNaive
from signalbench.methods.structural import Structural
from signalbench.methods.theta import Theta
from signalbench.preparation import regression


def _bands(size: Size) -> Cost:
    """Of calibrating and keeping every horizon's quantiles."""
    return Cost(2e-6 * len(size.tasks) * size.test_steps, (4 + len(size.tasks)) * 2e-4 * size.steps)


@cost.register
def _simple(method: Mean | PreviousValue | SeasonalNaive | Theta, size: Size) -> Cost:
    bands = _bands(size)
    return Cost(0.004 + 1e-5 * size.steps + bands.seconds, 1e-3 * size.steps + bands.megabytes)


@cost.register
def _autoregression(method: Autoregression, size: Size) -> Cost:
    fitted, bands = min(size.train_steps, regression.MOST_ROWS), _bands(size)
    return Cost(0.005 + 1e-5 * size.steps + bands.seconds, 3e-3 * fitted + bands.megabytes)


@cost.register
def _arma(method: ETS | ARIMA, size: Size) -> Cost:
    fitted, bands = min(size.train_steps, arma_fitting.MOST_ROWS), _bands(size)
    return Cost(0.004 + 3e-4 * fitted + bands.seconds, 80 + bands.megabytes)


@cost.register
def _hmm(method: hmm.HMM, size: Size) -> Cost:
    fitted, bands = min(size.train_steps, hmm.MOST_ROWS), _bands(size)
    return Cost(
        0.1 + 5e-6 * method.iterations * fitted + 5e-5 * len(size.tasks) * size.test_steps,
        100 + 8e-5 * (method.hidden_states or 16) * (fitted + size.test_steps) + bands.megabytes,
    )


@cost.register
def _structural(method: Structural, size: Size) -> Cost:
    fitted, bands = min(size.train_steps, structural.CHOOSING_ROWS), _bands(size)
    return Cost(0.2 + 1e-3 * fitted + 1e-5 * size.test_steps, 100 + bands.megabytes)


@cost.register
def _chronos(method: Chronos, size: Size) -> Cost:
    """Of the larger models, since a name need not say which it is."""
    return Cost(10 + 2e-4 * method.context * size.test_steps, 2_000 + _bands(size).megabytes)


@cost.register
def _ensemble(method: Ensemble, size: Size) -> Cost:
    """Combining the members' stored estimates; without members, fitting the default ones too."""
    bands, count = _bands(size), len(method.lineup)
    fits = 0 if method.members else sum(cost(member, size).seconds for member in method.lineup)
    return Cost(0.01 + fits + count * bands.seconds, 80 + count * bands.megabytes / 2)
