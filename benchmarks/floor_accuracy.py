"""The floor against the best known errors, and the guided filter against the bootstrap filter.

    python benchmarks/floor_accuracy.py [atlas] [tracks] [flow] [guided]

Targets. On the atlas's tracks the floor is within 1% of 157.8, the MSE of two Rao-Blackwellised
runs. On new tracks it is within 1% of a filter with 262,144 particles. On `lorenz_flow` it is no
worse than the iterated filter. With a precise sensor the guided filter is within 0.5% of the floor,
in at most a tenth of the bootstrap filter's CPU time, and it is twice as fast as the guided filter
of the package `particles`.
"""

import sys
import time
from pathlib import Path

import numpy as np

import signalbench as sb
from peers import run_peer
from signalbench.methods.floor import Floor
from signalbench.study.file import read_study
from signalbench.study.plan import make_plan

FILTER, POSITION = sb.Task("filter"), [0, 2]


def floor_of(model, series):
    fitted = Floor().fit(sb.Training(series, (FILTER,), sb.Context(0, model)))
    start, estimate = time.process_time(), fitted.estimate(series, FILTER)
    print(f"  {estimate.diagnostics}, in {time.process_time() - start:.1f} s")
    return estimate.state.mean


def mse(mean, states):
    return np.mean((mean - states) ** 2)


def atlas():
    study = read_study(Path(__file__).parents[1] / "config" / "atlas.yaml")
    plan = make_plan(study.model_copy(update={"replicates": 3}))
    errors = []
    for replicate in [one for one in plan.floors if one.scenario.name.startswith("tracking")][:3]:
        split = replicate.simulate()
        misses = floor_of(replicate.scenario.model, split.test) - split.test_states
        errors.append(np.mean(misses[split.test.positions() >= 20][:, POSITION] ** 2))
    print(f"The atlas's tracks: {np.mean(errors):.1f}, against 157.8")
    return abs(np.mean(errors) / 157.8 - 1) < 0.01


def tracks():
    model = sb.CoordinatedTurn()
    drawn = [sb.simulate(model, 100, seed) for seed in range(1000, 1020)]
    series = sb.Series.of([sb.Series(one.observations, one.inputs) for one in drawn])
    large = np.vstack([sb.particle_filter(model, one.observations, 2**18).mean for one in drawn])
    ours, large = floor_of(model, series)[:, POSITION], large[:, POSITION]
    states = np.vstack([one.states for one in drawn])[:, POSITION]
    share = mse(ours, large) / mse(large, states)
    print(f"New tracks: {mse(ours, states):.1f} and {mse(large, states):.1f}, {share:.2%} apart")
    return share < 0.01


def flow():
    model = sb.LorenzFlow()
    drawn = sb.simulate(model, 2000)
    ours = mse(floor_of(model, sb.Series(drawn.observations, drawn.inputs)), drawn.states)
    iterated = mse(sb.iterated_kalman_filter(model, drawn.observations).mean, drawn.states)
    print(f"lorenz_flow: {ours:.4f}, and the iterated filter {iterated:.4f}")
    return ours <= iterated


def timed(call):
    call()
    start, answer = time.process_time(), call()
    return time.process_time() - start, answer


def guided():
    model = sb.Lorenz(process_variance=0.01, noise_variance=1e-4)
    y = sb.simulate(model, 300).observations
    exact = sb.iterated_kalman_filter(model, y)  # so near to linear that it is the floor

    def trial(count, proposal):
        seconds, mean = timed(lambda: sb.particle_filter(model, y, count, proposal=proposal).mean)
        excess = np.mean((mean - exact.mean) ** 2) / exact.variance.mean()
        print(f"  {proposal}, {count:,} particles: {excess:.2%} in {1e3 * seconds:.1f} ms")
        return excess, seconds

    (excess, own), (other, theirs) = trial(512, "guided"), trial(2**18, "bootstrap")
    print(f"Guided: {theirs / own:.0f} times as fast as a bootstrap filter that is still worse")
    linear = sb.NoisyAR1(phi=0.9, noise_variance=0.01)
    y = sb.simulate(linear, 1000).observations
    ours, answer = timed(lambda: sb.log_likelihood(linear, y, proposal="guided"))
    peer, expected = run_peer("particles", "guided", y, phi=0.9, noise_variance=0.01, count=1024)
    print(f"  {peer / ours:.0f} times as fast as particles; {answer:.1f} and {expected:.1f}")
    return excess < min(other, 0.005) and theirs > 10 * own and peer > 2 * ours


if __name__ == "__main__":
    cases = {case.__name__: case for case in (atlas, tracks, flow, guided)}
    if not all([cases[name]() for name in sys.argv[1:] or cases]):  # noqa: C419
        sys.exit("missed a target")
