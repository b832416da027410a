"""One live Kalman update from Python, against filterpy's predict and update.

python benchmarks/live_speed.py
"""

import sys
import time

import numpy as np
from filterpy.kalman import KalmanFilter

import signalbench as sb

TARGET = 4
MOST_GROWTH = 1.3  # from the first readings to those near the millionth
READINGS = 2000


def seconds(step, y) -> float:
    start = time.process_time()
    for reading in y:
        step(reading)
    return (time.process_time() - start) / len(y)


def both(states: int, missing: float):
    rng = np.random.default_rng(states)
    matrix = 0.95 * np.linalg.qr(rng.standard_normal((states, states)))[0]
    sensor = rng.standard_normal((states // 2, states))
    model = sb.LinearGaussian(
        transition_matrix=matrix,
        observation_matrix=sensor,
        process_covariance=np.eye(states),
        noise_covariance=np.eye(len(sensor)),
        initial_mean=np.zeros(states),
        initial_covariance=np.eye(states),
    )
    live, peer = sb.live(model, "kalman"), KalmanFilter(states, len(sensor))
    peer.F, peer.H = matrix, sensor

    def theirs(reading):
        peer.predict()
        peer.update(None if np.isnan(reading[0]) else reading)
        return peer.x.ravel()

    y = sb.simulate(model, READINGS).observations
    y[rng.random(READINGS) < missing] = np.nan
    for reading in y[:50]:
        np.testing.assert_allclose(live.update(reading).mean, theirs(reading), atol=1e-8)
    return live.update, theirs, y


def main() -> int:
    met = True
    for states in (4, 20):
        for missing in (0, 0.1):  # gaps keep the covariance from settling
            *steps, y = both(states, missing)
            ours, theirs = np.min([[seconds(step, y) for step in steps] for _ in range(5)], axis=0)
            print(
                f"{states} states, {missing:.0%} missing: {1e6 * ours:.1f} µs, {theirs / ours:.1f}x"
            )
            met &= theirs / ours >= TARGET
    update, _, y = both(4, 0.1)
    times = [seconds(update, y) for _ in range(10**6 // READINGS)]
    growth = min(times[-5:]) / min(times[:5])
    print(f"The millionth reading costs {growth:.2f} times what the first ones do")
    return 0 if met and growth <= MOST_GROWTH else 1


if __name__ == "__main__":
    sys.exit(main())
