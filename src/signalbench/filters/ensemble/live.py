"""The ensemble filter, a row at a time."""

import copy
from dataclasses import replace

import numpy as np

from signalbench.backends import batch
from signalbench.core.arrays import Array, Learned
from signalbench.core.beliefs import Belief, Estimate
from signalbench.core.stepping import Stepper
from signalbench.errors import InputError
from signalbench.filters.divergence import WATCH_SIZE, verdict, watch
from signalbench.filters.ensemble.cycle import Cycle, Ensemble, Moments, diverged
from signalbench.filters.result import within_support


class EnsembleStepper(Stepper):
    log_likelihood: float

    def __init__(self, ensemble: Ensemble) -> None:
        problem = ensemble.problem
        self._ensemble = replace(ensemble, problem=replace(problem, y=problem.y[:1]))
        self._cycle, self.log_likelihood = Cycle(self._ensemble), 0.0
        self._analysed = self._cycle.members  # the last row's members, before inflation
        self._watches = np.zeros((problem.y.shape[1], WATCH_SIZE))

    def update(self, y: Array, inputs: Array, dt: float) -> None:
        cycle, record = self._cycle, self._ensemble.record()
        before = cycle.members.copy(), cycle.rows, cycle.adapted, cycle.random.bit_generator.state
        row = batch.Row(self._ensemble.problem.parameters, inputs, cycle.rows + 1, dt)
        try:
            with np.errstate(all="ignore"):
                log_density = cycle.step(row, None if np.isnan(y).all() else y, record)
            if not np.isfinite(cycle.members).all():
                raise diverged(self._ensemble.problem, cycle.rows - 1)
        except BaseException:
            cycle.members, cycle.rows, cycle.adapted, cycle.random.bit_generator.state = before
            raise
        self._analysed = cycle.kept(cycle.rows - 1)[0].copy()
        self.log_likelihood += log_density
        expected = record.expected
        periods = self._ensemble.problem.symbolic.periods
        watch(self._watches, cycle.rows - 1, y[None], expected.mean, expected.variance, periods)

    def filtered(self) -> Belief:
        moments = self._ensemble.moments()
        moments.record(0, self._analysed)
        return self._row_of(moments)

    def predict(self, inputs: Array, dt: Array) -> Estimate:
        ensemble, x, random = self._ensemble, self._cycle.members, copy.deepcopy(self._cycle.random)
        state, observation, _ = ensemble.record()
        with np.errstate(all="ignore"):
            for index, (known, gap) in enumerate(
                zip(inputs, dt, strict=True), self._cycle.rows + 1
            ):
                row = batch.Row(ensemble.problem.parameters, known, index, gap)
                x = ensemble.move(x, row, random)
            state.record(0, x)
            expected = ensemble.model.observation.mean(x, row)
            observation.record(0, expected, ensemble.noise_variances(x, row))
        return Estimate(self._row_of(state), self._row_of(observation, True), self.unreliable)

    @property
    def unreliable(self) -> str:
        return verdict(self._watches)

    def state(self) -> Learned:
        cycle, stream = self._cycle, self._cycle.random.bit_generator.state["state"]
        words = [divmod(stream[name], 2**64) for name in ("state", "inc")]
        return {
            "members": cycle.members.copy(),
            "numbers": np.array([cycle.rows, cycle.adapted, self.log_likelihood]),
            "stream": np.array(words, np.uint64),
            "watches": self._watches.copy(),
            "analysed": self._analysed.copy(),
        }

    def restore(self, state: Learned) -> None:
        if {k: a.shape for k, a in state.items()} != {k: a.shape for k, a in self.state().items()}:
            raise InputError("this state was saved by another filter, or with other settings")
        cycle, self._watches = self._cycle, state["watches"].copy()
        rows, cycle.adapted, self.log_likelihood = state["numbers"].tolist()
        cycle.members, cycle.rows = state["members"].copy(), int(rows)
        position, increment = (high << 64 | low for high, low in state["stream"].tolist())
        generator = cycle.random.bit_generator
        generator.state = {**generator.state, "state": {"state": position, "inc": increment}}
        self._analysed = state["analysed"].copy()

    def _row_of(self, moments: Moments, observed: bool = False) -> Belief:
        return within_support(moments.belief(), self._ensemble.problem.symbolic, observed)[0]
