"""The default comparison on three public sets of recordings, each with a rough model.

    python benchmarks/recordings.py FOLDER [nclt] [battery] [berlin] [speed] [tenfold]

FOLDER holds these files, each with a column `split` that marks the test rows:

- nclt.csv: five runs of a Segway (Carlevaris-Bianco et al., 2016), at 1 Hz.
- battery.csv: seven drive cycles of a Panasonic 18650PF cell (Kollmeyer, 2018), at 2 s.
- gnss_berlin.csv: GPS pseudoranges in Berlin (smartLoc, Reisdorf et al., 2016), a row for each.
"""

import argparse
import contextlib
import io
import os
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import sympy

import signalbench as sb


class Segway(sb.Model):
    """Dead reckoning by speed and a biased compass, corrected by GPS."""

    state_names = ("x", "y", "bias")
    input_count = 2

    position_variance: sb.Variance = 0.3
    bias_variance: sb.Variance = 1e-5
    gps_variance: sb.Variance = 25

    def initial(self):
        return sb.Normal([77, 109, 0], [4, 4, 0.1])

    def transition(self, x, step):
        speed, heading = step.inputs[0], step.inputs[1] + x[2]
        mean = [x[0] + speed * sympy.cos(heading), x[1] + speed * sympy.sin(heading), x[2]]
        return sb.Normal(mean, [self.position_variance, self.position_variance, self.bias_variance])

    def observation(self, x, step):
        return sb.Normal(x[:2], self.gps_variance)


class Cell(sb.Model):
    """A charge counter, with an open-circuit voltage and two RC branches."""

    state_names = ("soc", "v1", "v2")
    input_count = 1

    charge_variance: sb.Variance = 1e-8
    branch_variance: sb.Variance = 1e-7
    voltage_variance: sb.Variance = 0.01

    def initial(self):
        return sb.Normal([0.7, 0, 0], [0.09, 1e-6, 1e-6])

    def transition(self, x, step):
        (current,), kept = step.inputs, np.exp(-2 / np.array([20, 400]))
        branches = kept * x[1:] + np.array([0.02225, 0.0123]) * (1 - kept) * current
        variances = [self.charge_variance, self.branch_variance, self.branch_variance]
        return sb.Normal([x[0] + 2 * current / (3600 * 2.9), *branches], variances)

    def observation(self, x, step):
        terms = 3.67491, 0.38444, 0.12656, 0.00787, 0.01829, 0.06541, -0.30323, 0.177
        resting = sum(term * (2 * x[0] - 1) ** power for power, term in enumerate(terms))
        drop = (0.02475 + 0.0921 * sympy.exp(-8 * x[0])) * step.inputs[0]
        return sb.Normal(resting + drop + x[1] + x[2], self.voltage_variance)


class Car(sb.Model):
    """A unicycle with a drifting clock, whose readings are distances to satellites."""

    state_names = ("east", "north", "up", "heading", "clock", "drift")
    input_count = 6

    first_clock: float = 0
    position_variance: sb.Variance = 0.01
    heading_variance: sb.Variance = 1e-5
    clock_variance: sb.Variance = 1
    drift_variance: sb.Variance = 0.01

    def initial(self):
        return sb.Normal([0, 0, 0, 1.27, self.first_clock, -50], [25, 25, 25, 0.05, 1000, 1000])

    def transition(self, x, step):
        speed, yaw_rate = step.inputs[:2]
        rates = [speed * sympy.cos(x[3]), speed * sympy.sin(x[3]), 0, yaw_rate, x[5], 0]
        variances = [self.position_variance] * 3
        variances += [self.heading_variance, self.clock_variance, self.drift_variance]
        return sb.Normal(x + step.dt * np.array(rates), step.dt * np.array(variances))

    def observation(self, x, step):
        distance = sympy.sqrt(sum((x[:3] - step.inputs[2:5]) ** 2))
        return sb.Normal(distance + x[4], step.inputs[5])


def compared(frame, out, **options):
    """The results, after printing each method's test errors."""
    if "run" in frame:
        options["recording"] = "run"
    if "run" in frame and "split" in frame:
        options["test_recordings"] = frame.run[frame.split == "test"].unique()
    start = sum(os.times()[:4])
    with contextlib.redirect_stdout(io.StringIO()):
        results = sb.compare(frame, out=out, cores=1, **options)
    rows = results.predictions.dropna(subset="observed")
    rows = rows.assign(
        square=(rows.predicted - rows.observed) ** 2,
        inside=rows.observed.between(rows.lower, rows.upper),
    )
    scores = rows.groupby("label").agg(rmse=("square", "mean"), coverage=("inside", "mean"))
    scores["rmse"] **= 0.5
    scores["fit_seconds"] = results.ranking.set_index("label").fit_seconds
    print(scores.sort_values("rmse").to_string(float_format="{:.4g}".format))
    print(f"{len(frame):,} rows took {sum(os.times()[:4]) - start:.0f} s of CPU")
    return results, scores.loc[results.winner]


def report(name, results, error, unit, target, coverage):
    print(f"{name}: {results.winner} wins, with {error:.3g} {unit} (target {target}); ", end="")
    print(f"its bands hold {coverage:.1%} (target 88%)\n")


def nclt(folder, out, methods):
    results, winner = compared(
        pd.read_csv(folder / "nclt.csv"),
        out,
        column=["gps_x", "gps_y"],
        known_inputs=["v", "imu_heading"],
        states=["x", "y"],
        model=Segway(),
        methods=methods,
    )
    report("NCLT", results, winner.rmse, "m", 7.5, winner.coverage)


def battery(folder, out, methods):
    frame = pd.read_csv(folder / "battery.csv")
    options = {"column": "voltage", "known_inputs": ["current"], "states": ["soc"]}
    results, winner = compared(frame, out, model=Cell(), methods=methods, **options)
    for name, run in frame[frame.split == "test"].groupby("run", sort=False):
        half = run[len(run) // 2 :]
        given = sb.extended_kalman_filter(Cell(), half.voltage.values, inputs=half.current.values)
        with contextlib.redirect_stderr(io.StringIO()):
            means = results.apply(half).predicted.values, given.filtered().mean[:, 0]
        ours, theirs = (100 * np.sqrt(np.mean((mean - half.soc.values) ** 2)) for mean in means)
        print(f"The second half of {name}: {ours:.3g}%, and {theirs:.3g}% by the given filter")
    report("Battery", results, 100 * winner.rmse, "%", 0.40, winner.coverage)


def speed(folder, out, methods, copies=1):
    """The battery's runs, each held out in turn. Their copies differ by a millivolt of noise."""
    frame = pd.read_csv(folder / "battery.csv").drop(columns="split")
    frame = pd.concat(frame.assign(run=frame.run + f"_{copy}") for copy in range(copies))
    frame["voltage"] += np.random.default_rng(0).normal(0, 1e-3, len(frame)) * (copies > 1)
    options = {"column": "voltage", "known_inputs": ["current"], "states": ["soc"]}
    compared(frame.reset_index(drop=True), out, model=Cell(), methods=methods, **options)


def tenfold(folder, out, methods):
    speed(folder, out, methods, copies=10)


def berlin(folder, out, methods):
    frame = pd.read_csv(folder / "gnss_berlin.csv")
    satellite, first = ["sat_e", "sat_n", "sat_u"], frame[frame.t == frame.t[0]]
    residuals = first.pseudorange - np.linalg.norm(first[satellite], axis=1)
    results, winner = compared(
        frame,
        out,
        column="pseudorange",
        known_inputs=["v", "yaw_rate", *satellite, "variance"],
        states=["east", "north"],
        test_rows=int((frame.split == "test").sum()),
        model=Car(first_clock=residuals.median()),
        methods=methods,
    )
    report("Berlin", results, 2**0.5 * winner.rmse, "m in the plane", 15, winner.coverage)


if __name__ == "__main__":
    cases = {case.__name__: case for case in (nclt, battery, berlin, speed, tenfold)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("cases", nargs="*", help=f"of {', '.join(cases)}; by default all")
    parser.add_argument("--methods", nargs="+", help="in place of the default line-up")
    parser.add_argument("--out", type=Path, help="keep the results in this folder")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for name in arguments.cases or cases:
            cases[name](
                arguments.folder, (arguments.out or Path(scratch)) / name, arguments.methods
            )
