"""A stored winner as a live estimator, which gets each row as `Winner.estimate` would give it."""

from dataclasses import replace

import numpy as np

from signalbench.core.arrays import Array, Learned
from signalbench.core.beliefs import Estimate
from signalbench.core.gaps import carry_forward
from signalbench.core.packing import pack, unpack
from signalbench.core.stepping import Stepper, Wrapper
from signalbench.core.tasks import Task
from signalbench.errors import InputError
from signalbench.methods.bases.method import Estimator
from signalbench.models.tracing import trace
from signalbench.study import identity
from signalbench.winners.live import Live, Signature
from signalbench.winners.timing import Timing
from signalbench.winners.winner import ONE_STEP, Winner


def live_winner(winner: Winner, timing: Timing | None = None) -> Live:
    """At the start of a new recording."""
    record, data = winner.record, winner.record.data
    if record.task.kind == "smooth":
        raise InputError("this winner smooths, which needs the later rows, so it cannot run live")
    own = _Delayed(winner, winner.estimator, record.task)
    stepper: Stepper = own
    if winner.one_step:
        stepper = _TwoFits(_Delayed(winner, winner.one_step, ONE_STEP), own, record.task.horizon)
    signature = Signature(
        len(data.column),
        len(data.inputs) + len(data.known_inputs),
        record.target,
        identity.digest(record.method, record.settings, winner.estimator.learned),
    )
    return Live(stepper, signature, timing or timing_of(winner))


def timing_of(winner: Winner) -> Timing:
    record, step = winner.record, winner.record.step
    if step is None:
        return Timing(even=True)
    data, model = record.data, winner.estimator.context.model
    fixed = data.gaps == "keep" and model is not None and not trace(model, timed=True).uses_dt
    even = fixed or not data.uneven
    if step.unit == "number":
        return Timing(even, step.step)
    unit = replace(step, step=1.0) if data.has_real_times else step
    zone = (record.time_style or {}).get("zone")
    return Timing(even, step.step / unit.step, dates=unit, zone=zone)


class _Delayed(Wrapper):
    """Holds a missing input at its last value, and gives measured inputs as late as the task."""

    def __init__(self, winner: Winner, estimator: Estimator, task: Task) -> None:
        record = winner.record
        super().__init__(estimator.live(task))
        self._measured = len(record.data.inputs)
        self._delay = (1 if task == ONE_STEP else record.input_delay) if self._measured else 0
        self._even = not (record.timed and (record.data.uneven or record.data.has_real_times))
        self._recent = np.empty((0, self._measured + len(record.data.known_inputs)))
        # For an input that has not been seen yet.
        first = len(record.data.column)
        self._usual = np.nanmedian(winner.history[:, first : first + self._recent.shape[1]], axis=0)

    def update(self, y: Array, inputs: Array, dt: float) -> None:
        recent = self._recent
        if len(inputs):
            recent, given = self._followed_by(inputs[None])
            inputs = given[0]
        self.inner.update(y, inputs, 1.0 if self._even else dt)
        self._recent = recent

    def predict(self, inputs: Array, dt: Array) -> Estimate:
        if self._measured and len(dt) > max(self._delay, 1):
            raise InputError(
                f"{len(dt)} steps ahead depend on inputs that have not been measured; use forecast"
            )
        given = self._followed_by(inputs)[1]
        return self.inner.predict(given, np.ones(len(dt)) if self._even else dt)

    def state(self) -> Learned:
        return self.inner.state() | {"recent_inputs": self._recent}

    def restore(self, state: Learned) -> None:
        self.inner.restore({k: part for k, part in state.items() if k != "recent_inputs"})
        self._recent = state["recent_inputs"]

    def _followed_by(self, inputs: Array) -> tuple[Array, Array]:
        """The rows to remember after these, and what the method is given for them."""
        rows = carry_forward(np.vstack([self._recent, inputs]), self._usual)
        new = np.arange(len(self._recent), len(rows))
        late = rows[np.maximum(new - self._delay, 0), : self._measured]
        return rows[-max(self._delay, 1) :], np.hstack([late, rows[new, self._measured :]])


class _TwoFits(Stepper):
    """A winner's own fit answers at its horizon, and its one-step fit at every other."""

    def __init__(self, one_step: Stepper, own: Stepper, horizon: int) -> None:
        self._fits, self._horizon = (one_step, own), horizon

    def update(self, y: Array, inputs: Array, dt: float) -> None:
        for fit in self._fits:
            fit.update(y, inputs, dt)

    def predict(self, inputs: Array, dt: Array) -> Estimate:
        return self._fits[len(dt) == self._horizon].predict(inputs, dt)

    def state(self) -> Learned:
        return pack(tuple(fit.state() for fit in self._fits))

    def restore(self, state: Learned) -> None:
        for fit, own in zip(self._fits, unpack(tuple[dict[str, Array], ...], state), strict=True):
            fit.restore(own)

    @property
    def unreliable(self) -> str:
        return self._fits[0].unreliable or self._fits[1].unreliable
