"""The choice of winner and its bands, on simulated recordings whose model has a known flaw.

    python benchmarks/simulated_recordings.py [--seeds 10] [--first-seed 0] [--methods ...]
    python benchmarks/simulated_recordings.py --example examples/rover.csv

Each case trains on 2 to 5 runs, by its seed, and tests on 20 more. The ratio is the winner's test
MSE over the given filter's, averaged over the states.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import signalbench as sb
from in_process import computed
from signalbench.api.given_model import GivenModel
from signalbench.api.lineup import lineup
from signalbench.data.dataset import load_dataset
from signalbench.data.settings import DataSettings
from signalbench.data.sources import source_of
from signalbench.evaluation.findings import find
from signalbench.evaluation.recordings import Tally
from signalbench.evaluation.winner import winner_and_given
from signalbench.study.file import Study
from signalbench.study.plan import make_plan

FLAWS = ("none", "outliers", "lasting errors", "offset by run", "wrong noise", "wrong dynamics")
TEST_RUNS = 20
CLEARLY_WORSE = 1.1


class Spring(sb.Model):
    """A driven mass on a spring, of which the position is read and the speed has no truth."""

    state_names = ("position", "speed")
    input_count = 1

    shaking: sb.Variance = 0.01
    sensor_variance: sb.Variance = 0.09

    def initial(self):
        return sb.Normal([0, 0], [1, 1])

    def transition(self, x, step):
        speed = x[1] + 0.1 * (step.inputs[0] - x[0] - 0.3 * x[1])
        return sb.Normal([x[0] + 0.1 * speed, speed], [1e-4, self.shaking])

    def observation(self, x, step):
        return sb.Normal(x[0], self.sensor_variance)


def lasting(random, shape, memory):
    """Standard normal values, each correlated with the last."""
    shocks = random.normal(size=shape)
    shocks[1:] *= np.sqrt(1 - memory**2)
    return lfilter([1], [1, -memory], shocks, axis=0)


def sensor_errors(random, shape, flaws):
    """In the standard deviations that the model states."""
    errors = lasting(random, shape, 0.95 if "lasting errors" in flaws else 0)
    if "outliers" in flaws:
        errors *= np.where(random.random((shape[0], 1)) < 0.05, 15, 1)
    if "offset by run" in flaws:
        errors += random.normal(size=shape[1])
    return errors * (3 if "wrong noise" in flaws else 1)


def rover(random, flaws, rows=600):
    """Odometry about twice a second, GPS on every second row and truth on every third."""
    dt = random.uniform(0.4, 0.6, rows).round(2)
    speed = 1.5 + 0.3 * lasting(random, rows, 0.98)
    heading = random.uniform(-3, 3) + np.cumsum(0.05 * lasting(random, rows, 0.9))
    bias = random.normal(0, 0.1) + np.cumsum(random.normal(0, np.sqrt(1e-6 * dt)))
    moves = (speed * dt * [np.cos(heading), np.sin(heading)]).T
    moves += random.normal(size=(rows, 2)) * np.sqrt(0.02 * dt[:, None])
    place = random.normal(size=2) + moves.cumsum(axis=0)
    gps = place + sensor_errors(random, (rows, 2), flaws)
    gps[1::2], place[np.arange(rows) % 3 > 0] = np.nan, np.nan
    wheels = speed * (1.15 if "wrong dynamics" in flaws else 1)
    columns = {"t": dt.cumsum(), "speed": wheels, "compass": heading - bias}
    columns |= dict(zip(("gps_x", "gps_y", "x", "y"), (*gps.T, *place.T), strict=True))
    return pd.DataFrame(columns).round(3)


def spring(random, flaws, rows=600):
    force, (x, v), positions = 1.5 * lasting(random, rows, 0.95), random.normal(size=2), []
    for push, shocks in zip(force, random.normal(size=(rows, 2)), strict=True):
        v += 0.1 * (push - x - 0.3 * v - (0.5 * x**3 if "wrong dynamics" in flaws else 0))
        x, v = x + 0.1 * v + 0.01 * shocks[0], v + 0.1 * shocks[1]
        positions.append(x)
    reading = positions + 0.3 * sensor_errors(random, (rows, 1), flaws)[:, 0]
    return pd.DataFrame({"force": force, "reading": reading, "position": positions})


SYSTEMS = {
    rover: (
        f"{Path(__file__).parents[1]}/config/starters/rover.py",
        {"column": ["gps_x", "gps_y"], "known_inputs": ["speed", "compass"], "states": ["x", "y"]},
    ),
    spring: (Spring(), {"column": "reading", "known_inputs": "force", "states": "position"}),
}


def runs(system, flaws, count, seed, **options):
    random = np.random.default_rng(seed)
    parts = {f"run{k + 1}": system(random, flaws, **options) for k in range(count)}
    return pd.concat(parts, names=["run"]).reset_index(0).reset_index(drop=True)


def trial(system, flaw, seed, methods, folder):
    frame = runs(system, [flaw], 2 + seed % 4 + TEST_RUNS, [seed, FLAWS.index(flaw)])
    model, scenario = GivenModel.of(SYSTEMS[system][0]), SYSTEMS[system][1]
    scenario = scenario | {"data": "runs", "recording": "run"}
    scenario["test_recordings"] = list(frame.run.unique()[-TEST_RUNS:])
    dataset = load_dataset(DataSettings(**scenario), source_of(frame))
    for name, content in model.saved.items():
        (folder / name).write_bytes(content)
    study = Study(
        name="trial",
        tasks=["filter"],
        network_fits=1,
        scenarios=[scenario],
        methods=lineup(methods, dataset, 1, model),
        plugins=[*model.plugins, *(folder / name for name in model.saved)],
    )
    (result,) = find(computed(make_plan(study, datasets={0: dataset}), folder)).scenarios
    winner, *_, given = winner_and_given(result.headline) * 2
    ratio = np.mean(Tally.of(winner).squares / Tally.of(given).squares)
    coverage = winner.mean("coverage")
    line = f"{system.__name__}, {flaw}, seed {seed}: {winner.label}, {ratio:.3f}, {coverage:.1%}"
    print(line, file=sys.stderr)
    return {"winner": winner.label, "ratio": ratio, "coverage": coverage}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--methods", nargs="+", help="in place of the default line-up")
    parser.add_argument("--example", type=Path, help="write the manual's runs to this file")
    arguments = parser.parse_args()
    if arguments.example:
        frame = runs(rover, ["outliers", "wrong dynamics"], 5, seed=0, rows=400)
        return frame.to_csv(arguments.example, index=False)
    with tempfile.TemporaryDirectory() as scratch:
        trials = pd.DataFrame(
            {"system": system.__name__, "flaw": flaw}
            | trial(system, flaw, seed, arguments.methods, Path(scratch))
            for seed in range(arguments.first_seed, arguments.first_seed + arguments.seeds)
            for system in SYSTEMS
            for flaw in FLAWS
        )
    table = trials.groupby(["system", "flaw"], sort=False).agg(
        ratio=("ratio", "median"),
        worst_ratio=("ratio", "max"),
        coverage=("coverage", "mean"),
        least=("coverage", "min"),
        most=("coverage", "max"),
        winners=("winner", lambda s: ", ".join(f"{k} {n}" for k, n in s.value_counts().items())),
    )
    print(table.to_string(float_format="{:.3f}".format))
    worse, held = trials.ratio > CLEARLY_WORSE, trials.coverage.between(0.92, 0.98)
    print(f"Of {len(trials)} winners, {worse.sum()} have a ratio above {CLEARLY_WORSE}.")
    print(f"Their bands hold {trials.coverage.mean():.1%}, and {held.sum()} hold 92% to 98%.")
    return None


if __name__ == "__main__":
    main()
