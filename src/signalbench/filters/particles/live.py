"""The causal particle filters, a row at a time; see causal.h."""

from ctypes import addressof
from dataclasses import replace

import numpy as np

from signalbench.backends.c.series import STREAM_WORDS, call, invoke
from signalbench.core.arrays import Array
from signalbench.core.beliefs import FINE_LEVELS, Belief, Estimate
from signalbench.core.stepping import Stepper
from signalbench.errors import InputError
from signalbench.filters.particles import kernel
from signalbench.filters.particles.filter import Causal, check_causal, check_predictable
from signalbench.filters.particles.header import header
from signalbench.filters.particles.likelihood import check_settings
from signalbench.filters.particles.summary import Summary
from signalbench.filters.result import within_support
from signalbench.filters.stepping import Kernel, KernelStepper, Status
from signalbench.models.problem import Problem

OTHER_SEEDS = 4  # whose scatter is the tolerance of an exported filter's example


class ParticleStepper(KernelStepper):
    """It sees the particles that `ParticleFilter` does. Its predictions are that filter's too at
    one step, and differ by Monte Carlo error further ahead."""

    def __init__(
        self,
        problem: Problem,
        particles: int,
        seed: int,
        resample_below: float = 0.5,
        proposal: Causal = "bootstrap",
    ) -> None:
        check_settings(problem, particles, seed, resample_below)
        check_causal(problem, proposal)
        self._problem, self._particles, self._seed = problem, particles, seed
        self._resample_below, self._proposal = resample_below, proposal
        symbolic, width = problem.symbolic, kernel.padded(particles)
        room = 8 * width * (5 + 5 * symbolic.state_size + 3 * symbolic.observation_size)
        kernel.check_room(room := room + 4 * (width + 2))
        words = [one.bit_generator.random_raw(STREAM_WORDS) for one in kernel.generators(seed)]
        halves = np.stack(np.divmod(words, np.uint64(2**32)), axis=-1)
        settings = np.append([particles, resample_below], halves).astype(float)
        source, text = kernel.source(proposal), header(symbolic, proposal)
        step = Kernel("particle filter", source, text, problem.parameters, settings)
        super().__init__(step, symbolic, 2 * symbolic.state_size, room)

    def filtered(self) -> Belief:
        states = self.symbolic.state_size
        out, covariance = Summary(1, states, FINE_LEVELS), np.empty((1, states, states))
        invoke(self.library.live_summary, self.block, addressof(out), covariance)
        belief = replace(out.belief(), covariance=covariance if states > 1 else None)
        return within_support(belief, self.symbolic)[0]

    def predict(self, inputs: Array, dt: Array) -> Estimate:
        symbolic = self.symbolic
        check_predictable(symbolic)
        sizes = symbolic.state_size, symbolic.observation_size
        state, observation = (Summary(1, size, FINE_LEVELS) for size in sizes)
        ahead = kernel.Lookahead(len(dt), state, observation)
        inputs, dt = (np.ascontiguousarray(part, float) for part in (inputs, dt))
        coming = replace(self._problem, inputs=inputs, dt=dt)
        call(self.library.live_forecast, coming, self.block, addressof(ahead))
        seen = within_support(observation.belief(), symbolic, observed=True)
        return Estimate(within_support(state.belief(), symbolic)[0], seen[0], self.unreliable)

    def _warning(self, status: Status, row: int) -> str:
        if status == Status.IMPOSSIBLE:
            return f"no particle could explain row {row}; check the model and that value"
        return (
            f"the particles collapsed or had no value at row {row}; look for an outlier there, or "
            "use more particles"
        )

    def _exported(self) -> tuple[Kernel, list[Stepper], int]:
        if self._proposal != "bootstrap":
            raise InputError("the guided filter cannot be exported; the bootstrap filter can")
        fresh: list[Stepper] = [
            ParticleStepper(self._problem, self._particles, self._seed + k, self._resample_below)
            for k in range(1 + OTHER_SEEDS)
        ]
        fixed = f"#define PARTICLES {self._particles}\n{self.kernel.header}"
        return replace(self.kernel, header=fixed), fresh, 2 * self.symbolic.state_size
