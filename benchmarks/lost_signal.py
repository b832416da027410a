"""How often a Kalman, ensemble or grid filter calls itself unreliable, on healthy and lost runs.

    python benchmarks/lost_signal.py [short series of each kind]

A healthy run is a filter on a built-in model that it suits, with the true parameters; the true
states are not consulted. A run is lost if its 95% bands cover under half of the states. Targets: at
most 1% of each filter's healthy runs are flagged, both short and long, and 90% of lost runs are.
"""

import sys
from collections import Counter
from functools import partial

import numpy as np

import signalbench as sb

SHORT, LONG = 100, 3000
SLOW = sb.NoisyAR1(process_variance=0.01)
RING = sb.Lorenz96()

# Each filter, with the models that it suits.
HEALTHY = {
    sb.kalman_filter: [
        sb.NoisyAR1(),
        SLOW,
        sb.NoisyAR1(phi=0.1, noise_variance=5),
        sb.LinearGaussian(0.9 * np.eye(30)),
    ],
    sb.extended_kalman_filter: [
        sb.Lorenz(),
        sb.CoordinatedTurn(),
        sb.LorenzFlow(),
        RING,
    ],
    sb.unscented_kalman_filter: [
        sb.Lorenz(),
        sb.CoordinatedTurn(),
        sb.LorenzFlow(),
    ],
    sb.iterated_kalman_filter: [sb.Lorenz(), sb.CoordinatedTurn(), sb.Ricker()],
    sb.ensemble_kalman_filter: [
        SLOW,
        sb.Lorenz(),
        sb.LorenzFlow(),
        sb.CoordinatedTurn(),
        RING,
        sb.NonlinearGrowth(),
        sb.SIR(),
    ],
    sb.grid_filter: [
        sb.NoisyAR1(),
        sb.NonlinearGrowth(),
        sb.StochasticVolatility(),
        sb.Ricker(),
        sb.RegimeSwitching(),
    ],
}
LOST = [
    (partial(sb.extended_kalman_filter, inflation=1), RING),
    (partial(sb.extended_kalman_filter, inflation=1), sb.LorenzFlow()),
    (sb.extended_kalman_filter, sb.Ricker()),
    (sb.extended_kalman_filter, sb.NonlinearGrowth()),
    (partial(sb.ensemble_kalman_filter, members=7), RING),
]


def length(model, steps):
    """An epidemic ends, and a turning target leaves the radar's reach, in about a hundred rows."""
    return min(steps, SHORT) if isinstance(model, sb.SIR | sb.CoordinatedTurn) else steps


def false_alarms(run_filter, steps, seeds):
    flagged, cases = Counter(), HEALTHY[run_filter]
    for model in cases:
        for seed in range(seeds):
            y = sb.simulate(model, length(model, steps), seed).observations
            if run_filter(model, y).unreliable:
                flagged[type(model).__name__] += 1
    runs = seeds * len(cases)
    print(f"{run_filter.__name__}, {steps} rows: {flagged.total()} of {runs}", dict(flagged) or "")
    return flagged.total() <= 0.01 * runs


def detections(run_filter, model, seeds):
    lost = flagged = 0
    for seed in range(seeds):
        series = sb.simulate(model, LONG, seed)
        try:
            run = run_filter(model, series.observations)
        except sb.InputError:  # it overflowed, and said so
            lost, flagged = lost + 1, flagged + 1
            continue
        if np.mean((run.lower <= series.states) & (series.states <= run.upper)) < 0.5:
            lost, flagged = lost + 1, flagged + bool(run.unreliable)
    name = getattr(run_filter, "func", run_filter).__name__
    print(f"{name} on {type(model).__name__}: {flagged} of {lost} lost runs")
    return flagged >= 0.9 * lost


def main():
    seeds = int(sys.argv[1]) if len(sys.argv) > 1 else 100
    few = max(seeds // 10, 1)
    met = [false_alarms(one, *size) for one in HEALTHY for size in ((SHORT, seeds), (LONG, few))]
    met += [detections(*case, few) for case in LOST]
    if not all(met):
        sys.exit("missed a target")


if __name__ == "__main__":
    main()
