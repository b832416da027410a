"""Smoothers, nonlinear filters, fits and forecasters, each beside its fastest peer.

    python benchmarks/feature_speed.py [linear] [regimes] [nonlinear] [grid] [paths] [forecasters]
        [baselines]

Times are CPU time on one thread, after any compiling. Both sides give one number that sums up their
answer, and the run fails if those differ. Being slower than a peer is reported, and is no failure.
"""

import sys
import warnings

import numpy as np
import statsmodels.api as sm
from hmmlearn.hmm import GaussianHMM
from statsmodels.tsa.ar_model import ar_select_order
from threadpoolctl import threadpool_limits

import signalbench as sb
from kalman_speed import seconds
from peers import run_peer
from signalbench.baselines import baum_welch
from signalbench.study.catalog import Catalog

LENGTHS = (200, 10_000)
VARIANCES = ["noise_variance", "process_variance"]


def timed(call):
    answer = call()
    once = seconds(call, repeats=1)
    return min(once, seconds(call, repeats=50 if once < 2e-3 else 2)), answer


def size(values):
    return np.sqrt(np.mean(np.square(values)))


def row(title, ours, theirs, tolerance):
    """`ours` is a call. `theirs` is a call too, or its time and its answer."""
    (own, answer), (peer, expected) = timed(ours), timed(theirs) if callable(theirs) else theirs
    agree = abs(answer - expected) <= tolerance * abs(expected)
    print(
        f"{title:58}{1e3 * own:9.2f} ms{1e3 * peer:10.2f} ms{peer / own:8.2f} x   "
        f"{answer:.6g} and {expected:.6g}{'' if agree else '   DIFFER'}",
        flush=True,
    )
    return agree


def linear(steps):
    model = sb.NoisyAR1(noise_variance=4, initial_variance=1e6)
    y = sb.simulate(model.replace(initial_variance=1), steps).observations
    peer = sm.tsa.UnobservedComponents(y, "local level", loglikelihood_burn=0)
    peer.update([4, 1])
    yield row(
        f"Kalman smoother, {steps:,} rows; statsmodels",
        lambda: size(sb.kalman_filter(model, y).smooth().mean),
        lambda: size(peer.ssm.smooth(smoother_output=3).smoothed_state),  # the state's moments
        1e-6,
    )
    yield row(
        f"Simulating {steps:,} rows; statsmodels",
        lambda: size(np.diff(sb.simulate(model, steps).observations, axis=0)),
        lambda: size(np.diff(peer.ssm.simulate(steps, rng=np.random.default_rng(0))[0], axis=0)),
        5 / np.sqrt(steps),
    )
    yield row(
        f"Fitting two variances, {steps:,} rows; statsmodels",
        lambda: sb.fit(model.replace(noise_variance=1), y, VARIANCES).log_likelihood,
        lambda: peer.fit(disp=False).llf,
        1e-5,
    )


def regimes(steps):
    model = sb.RegimeSwitching(stay_low=0.95)
    y = sb.simulate(model, steps).observations
    peer, known = sm.tsa.MarkovRegression(y, k_regimes=2), model.settings()
    levels = [known[name] for name in ("low_mean", "high_mean", "noise_variance")]
    yield row(
        f"Smoothing two regimes, {steps:,} rows; statsmodels",
        lambda: size(sb.grid_filter(model, y).smooth().mean),
        lambda: size(
            peer.smooth(
                [model.stay_low, 1 - model.stay_high, *levels], return_raw=True
            ).smoothed_marginal_probabilities[1]
        ),
        1e-6,
    )
    yield row(
        f"Fitting two regimes, {steps:,} rows; statsmodels",
        lambda: sb.fit(sb.RegimeSwitching(), y, list(known)).log_likelihood,
        lambda: peer.fit().llf,
        1e-5,
    )


def nonlinear(steps):
    large = sb.Lorenz96(process_variance=0.01, initial_variance=0)
    calls = {
        "extended": lambda model, y: sb.extended_kalman_filter(model, y).mean,
        "smoother": lambda model, y: sb.extended_kalman_filter(model, y).smooth().mean,
        "unscented": lambda model, y: sb.unscented_kalman_filter(model, y).mean,
    }
    models = {"lorenz": (sb.Lorenz(), [1] * 3), "lorenz96": (large, np.eye(40)[0])}
    for name, (model, start) in models.items():
        y = sb.simulate(model, steps if len(start) < 10 else min(steps, 2000)).observations
        settings = {"model": name, "start": list(start), "process_variance": 0.01}
        for kind, call in calls.items():
            yield row(
                f"{kind.title()} on {name}, {len(y):,} rows; dynamax",
                lambda call=call, model=model, y=y: size(call(model, y)),
                run_peer("dynamax", "gaussian", y, kind=kind, **settings),
                1e-3,
            )


def grid(steps):
    model = sb.StochasticVolatility()
    y = sb.simulate(model, steps).observations
    yield row(
        f"Grid filter on volatility, {steps:,} rows; dynamax",
        lambda: sb.grid_filter(model, y).log_likelihood,
        run_peer("dynamax", "volatility_grid", y, **model.settings(), points=64),
        1e-6,
    )


def paths(steps):
    model = sb.NoisyAR1(phi=0.9)
    y = sb.simulate(model, steps).observations
    yield row(
        f"Particle smoother, {steps:,} rows; particles",
        lambda: size(sb.particle_filter(model, y).smooth().mean),
        run_peer("particles", "smoother", y, parameters=model.settings(), count=1024, paths=1000),
        0.01,
    )


def seasonal(steps):
    steps, season = (steps, 12) if steps < 1000 else (1000, 24)
    noisy = sb.simulate(sb.NoisyAR1(process_variance=0.1), steps).observations
    return 100 + noisy + 5 * np.sin(2 * np.pi * np.arange(steps) / season)[:, None], season


def forecaster(name, y, ahead, **settings):
    """A call that fits a method, and gives the mean of its forecasts."""
    series, future = (sb.Series(rows, rows[:, :0]) for rows in (y, np.nan * y[:ahead]))
    training = sb.Training(series, (sb.Task("predict", 1),), sb.Context(0))
    method = Catalog().method(name)(**settings)
    return lambda: method.fit(training).forecast(series, future).mean.mean()


def forecasters(steps):
    y, season = seasonal(steps)
    for name, peer in {"ets": "AutoETS", "arima": "AutoARIMA", "theta": "AutoTheta"}.items():
        yield row(
            f"{name}, {len(y):,} rows with a season of {season}; statsforecast",
            forecaster(name, y, season),
            run_peer("statsforecast", "one_model", y, name=peer, season=season, steps=season),
            0.02,
        )


def baselines(steps):
    """Our first two also look for the season and a transform, and calibrate their bands."""
    y, season = seasonal(steps)
    peers = {
        "structural": lambda: sm.tsa.UnobservedComponents(y, "llevel", seasonal=season).fit(disp=0),
        "autoregression": lambda: ar_select_order(y, min(60, len(y) // 4)).model.fit(),
    }
    for name, fit in peers.items():
        yield row(
            f"{name}, {len(y):,} rows with a season of {season}; statsmodels",
            forecaster(name, y, season),
            lambda fit=fit: fit().forecast(season).mean(),
            0.02,
        )
    y = sb.simulate(sb.RegimeSwitching(), steps).observations
    y = (y - y.mean()) / y.std()
    yield row(
        f"Fitting hmm's two states, {steps:,} rows; hmmlearn",
        lambda: size(baum_welch.fit(sb.Series(y, y[:, :0]), 2, 100).weights),
        lambda: size(GaussianHMM(2, n_iter=100, random_state=0).fit(y).means_),
        0.01,
    )


if __name__ == "__main__":
    kinds = linear, regimes, nonlinear, grid, paths, forecasters, baselines
    cases = {case.__name__: case for case in kinds}
    warnings.simplefilter("ignore")  # statsmodels' advice on its optimiser
    with threadpool_limits(1):
        chosen = [cases[name] for name in sys.argv[1:] or cases]
        agreed = [agree for case in chosen for steps in LENGTHS for agree in case(steps)]
    sys.exit(not all(agreed))
