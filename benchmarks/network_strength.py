"""An `lstm` that filters the atlas's signals, against the floor.

    python benchmarks/network_strength.py [--seeds 3] [CASE ...]

It learns from the true model's simulator, from a simulator with a doubtful parameter, or from 5,000
rows of true states. The excess is over the floor's MSE on the same test sequences, as the mean of
the seeds; where no filter is exact, the floor is the study's reference.
"""

import argparse
import sys
import time
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

import signalbench as sb
from signalbench.methods.floor import Floor
from signalbench.methods.lstm import LSTM
from signalbench.study.catalog import Catalog

FILTER, COVERAGE = sb.Task("filter"), (0.93, 0.97)
MODELS = Catalog([Path(__file__).parents[1] / "config" / "atlas_models.py"]).models


class Case(NamedTuple):
    model: sb.Model
    excess: float  # the most that is allowed
    seconds: float  # of CPU, likewise
    settings: dict = {"learns_from": "simulator"}  # noqa: RUF012
    test: tuple[int, int] = (2000, 10)  # steps and sequences
    scored: object = slice(None)

    @property
    def from_states(self):
        return self.settings["learns_from"] == "states"


CHAOTIC = sb.Lorenz(noise_variance=0.01, process_variance=1e-4)
LARGE, STATES = sb.Lorenz96(process_variance=0.01), {"learns_from": "states"}
DOUBTFUL = {"learns_from": "simulator", "priors": {"log_r": {"uniform": {"low": 2, "high": 4}}}}
CASES = {
    "counting": Case(sb.Ricker(), 0.02, 60),
    "heavy_tailed": Case(MODELS["heavy_tailed"](phi=0.9, noise_variance=6), 0.02, 60),
    "switching": Case(sb.RegimeSwitching(noise_variance=16), 0.02, 60),
    "two_moded": Case(sb.NonlinearGrowth(), 0.02, 60),
    "chaotic": Case(CHAOTIC, 0.05, 180, test=(2000, 5)),
    "tracking": Case(sb.CoordinatedTurn(), 0.1, 180, test=(100, 60), scored=[0, 2]),
    "large": Case(LARGE, 0.1, 180, test=(500, 2)),
    "counting_with_priors": Case(sb.Ricker(), 0.03, np.inf, DOUBTFUL),
    "chaotic_from_states": Case(CHAOTIC, 0.1, np.inf, STATES, (2000, 5)),
    "large_from_states": Case(LARGE, 0.1, np.inf, STATES, (500, 2)),
}


def sequences(model, steps, seeds):
    runs = [sb.simulate(model, steps, seed=seed) for seed in seeds]
    series = sb.Series.of([sb.Series(run.observations, run.inputs) for run in runs])
    return series, np.concatenate([run.states for run in runs])


def scored(method, case, seed):
    """Its MSE and coverage, the CPU seconds of its fit, and whether it is flagged."""
    (steps, count), model = case.test, case.model
    series, states = sequences(model, 5000 if case.from_states else steps, [seed])
    test, truth = sequences(model, steps, range(1000 * (seed + 1), 1000 * (seed + 1) + count))
    context = sb.Context(seed, method.given_model(model, MODELS))
    training = sb.Training(series, (FILTER,), context, states if method.needs.states else None)
    method.preload(len(series))
    start = time.process_time()
    fitted = method.fit(training)
    seconds, found = time.process_time() - start, fitted.estimate(test, FILTER)
    lower, upper = found.state.band()
    parts = (found.state.mean - truth) ** 2, (lower <= truth) & (truth <= upper)
    return *(one[:, case.scored].mean() for one in parts), seconds, bool(found.unreliable)


@cache
def floor(name, seed):
    """Cases that differ only in how the network learns share it."""
    shared = name.removesuffix("_with_priors").removesuffix("_from_states")
    return scored(Floor(), CASES[name], seed)[0] if name == shared else floor(shared, seed)


def main(names, seeds):
    met = True
    print(f"{'':22} floor  preparation  lstm (target)  coverage  CPU seconds  flagged  each seed")
    for name in names:
        case = CASES[name]
        lstm, floors = LSTM(**case.settings), np.array([floor(name, seed) for seed in seeds])
        alone = np.array([scored(lstm.preparation(), case, seed)[0] for seed in seeds])
        mse, coverage, seconds, flags = np.array([scored(lstm, case, seed) for seed in seeds]).T
        excess = np.mean(mse / floors) - 1
        print(
            f"{name:20} {floors.mean():7.3g} {np.mean(alone / floors) - 1:12.0%} {excess:6.1%} "
            f"({case.excess:4.0%}) {coverage.mean():9.1%} {seconds.mean():12.0f} "
            f"{flags.sum():8.0f} ",
            *(f"{one:.1%}" for one in mse / floors - 1),
            flush=True,
        )
        met &= excess <= case.excess and seconds.mean() <= case.seconds and not flags.any()
        met &= case.from_states or COVERAGE[0] <= coverage.mean() <= COVERAGE[1]
    return met


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("cases", nargs="*", choices=[[], *CASES], default=[])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--first-seed", type=int, default=0)
    given = parser.parse_args()
    sys.exit(
        not main(given.cases or CASES, range(given.first_seed, given.first_seed + given.seeds))
    )
