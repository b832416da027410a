"""Networks trained on the states of 500 short tracks, against the Kalman filter's position error.

    python benchmarks/network_tracks.py [METHOD ...]

The first case is a constant-velocity model with position sensors, on which Kalman's is the floor.
The second is the coordinated turn, seen by range and bearing, against the extended filter. Every
row of 100 further tracks is scored. "Scaling alone" is a network that always answers zero.
"""

import sys
import time

import numpy as np

import signalbench as sb
from network_floor import ScalingAlone
from signalbench.study.catalog import Catalog

TARGET, STEPS, POSITIONS = 1.1, 100, [0, 2]
FILTER = sb.Task("filter")
STRAIGHT = sb.LinearGaussian(
    transition_matrix=np.kron(np.eye(2), [[1, 1], [0, 1]]).tolist(),
    observation_matrix=np.eye(4)[POSITIONS].tolist(),
    process_covariance=np.kron(np.eye(2), [[0.1 / 3, 0.05], [0.05, 0.1]]).tolist(),
    noise_covariance=(100 * np.eye(2)).tolist(),
    initial_mean=[1000, 300, 1000, 0],
    initial_covariance=np.diag([100, 10, 100, 10]).tolist(),
)


def tracks(model, seeds):
    runs = [sb.simulate(model, STEPS, seed=seed) for seed in seeds]
    series = sb.Series.of([sb.Series(run.observations, run.inputs) for run in runs])
    return series, np.concatenate([run.states for run in runs])


def position_mse(label, method, model, training, test):
    start = time.process_time()
    context = sb.Context(0, method.given_model(model, Catalog().models))
    fitted = method.fit(sb.Training(training[0], (FILTER,), context, training[1]))
    middle = time.process_time()
    belief = fitted.estimate(test[0], FILTER).state
    seconds = f"fit {middle - start:.1f} s, estimate {time.process_time() - middle:.2f} s"
    errors = ((belief.mean - test[1])[:, POSITIONS] ** 2).reshape(-1, STEPS * len(POSITIONS))
    mse, median, (lower, upper) = errors.mean(), np.median(errors.mean(axis=1)), belief.band()
    coverage = np.mean((lower < test[1]) & (test[1] < upper))
    scores = f"MSE {mse:8.2f}, median track {median:7.2f}, coverage {coverage:.0%}"
    print(f"  {label:16} {scores}; {seconds}", flush=True)
    return mse


def main(names):
    catalog, met = Catalog(), True
    methods = {name: catalog.method(name)(learns_from="states") for name in names or ["lstm"]}
    for model in (STRAIGHT, catalog.model("coordinated_turn")()):
        print(type(model).__name__)
        case = model, tracks(model, range(9000, 9500)), tracks(model, range(9500, 9600))
        floor = position_mse("extended_kalman", catalog.method("extended_kalman")(), *case)
        position_mse("scaling alone", ScalingAlone(learns_from="states", rounds=1), *case)
        for name, method in methods.items():
            mse = position_mse(name, method, *case)
            if model is STRAIGHT:
                met &= mse <= TARGET * floor
    print(f"Target on the straight tracks: {TARGET} times Kalman's")
    return met


if __name__ == "__main__":
    sys.exit(not main(sys.argv[1:]))
