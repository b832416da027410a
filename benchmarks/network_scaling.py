"""How a default network's CPU time and memory grow with the rows, and the row-by-row rules' speed.

    python benchmarks/network_scaling.py

Each case fits on a series and then predicts it, in a process of its own. Memory is the rise in
that process's peak.
"""

import multiprocessing
import resource
import sys
import time

import signalbench as sb
from signalbench.study.catalog import Catalog

TASK = sb.Task("predict", 1)
TIME_GROWTH = 12  # as for the particle methods; more rows can also mean more rounds before stopping
MEMORY_GROWTH = 10
ROW_BY_ROW_SECONDS = 10


def run(name, settings, rows):
    simulation = sb.simulate(sb.NoisyAR1(phi=0.9), rows, seed=9000)
    series = sb.Series(simulation.observations, simulation.inputs)
    start, before = time.process_time(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    method = Catalog().method(name)(**settings)
    method.fit(sb.Training(series, (TASK,), sb.Context(seed=0))).estimate(series, TASK)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return time.process_time() - start, (peak - before) / 1024


def measure(name, rows, **settings):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        seconds, megabytes = pool.apply(run, (name, settings, rows))
    print(f"{name} {settings or ''} on {rows:,} rows: {seconds:.1f} s, {megabytes:.0f} MB")
    return seconds, megabytes


def main():
    run("lstm", {"rounds": 1}, 100)  # imports and compiles
    met = True
    for name in ("lstm", "tlfn", "elman"):
        _, small, large = (measure(name, rows) for rows in (2000, 20_000, 200_000))
        met &= large[0] <= TIME_GROWTH * small[0] and large[1] <= MEMORY_GROWTH * small[1]
    for rule in ("rtrl", "ekf"):
        settings = {"training": "online", "learning_rule": rule, "hidden_units": 10}
        met &= measure("elman", 10_000, **settings)[0] <= ROW_BY_ROW_SECONDS
    print(f"Targets: for 10 x the rows, {TIME_GROWTH} x the time and {MEMORY_GROWTH} x the memory")
    print(f"Row by row: {ROW_BY_ROW_SECONDS} s")
    return met


if __name__ == "__main__":
    sys.exit(not main())
