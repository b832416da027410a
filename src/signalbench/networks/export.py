"""A network that filters states as one ONNX step, with its preparation inside.

The whole-series preparation sums over blocks of rows, which a graph cannot. So its recursions are
written here for one row, on tensors, and the tests hold the two together.
"""

import contextlib
import io
import logging
import warnings
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn, where

from signalbench.core.arrays import Array
from signalbench.core.packing import pack, unpack
from signalbench.errors import InputError, MachineError
from signalbench.networks.aids.observer import Observed
from signalbench.networks.encoding import LONGEST_RESPONSE, START_DECAY, ColumnEncoder
from signalbench.networks.fitted import FittedNetwork
from signalbench.networks.settings import TrainingSettings
from signalbench.networks.stateful import Recurrent
from signalbench.preparation.levels import Track, Tracker, line_through

EXAMPLE = '''"""Filters lines of standard input: the readings, then any inputs and dt."""

import sys
from pathlib import Path

import numpy as np
import onnxruntime

step = onnxruntime.InferenceSession(next(Path(__file__).parent.glob("*.onnx")))
feed = {one.name: np.zeros(one.shape) for one in step.get_inputs()}  # a zero state starts a run
for line in sys.stdin:
    row = np.array(line.replace(",", " ").split(), float)
    for name in (name for name in ("y", "inputs", "dt") if name in feed):
        feed[name], row = np.split(row, [len(feed[name])])
    mean, variance, feed["state"] = step.run(["mean", "variance", "next_state"], feed)
    print(*mean, *variance, sep=",", flush=True)
'''


def export(
    fitted: FittedNetwork, settings: TrainingSettings, folder: Path, name: str, scale: Array | None
) -> None:
    """Write NAME.onnx and example.py. `scale` multiplies each state's variance."""
    if fitted.is_observed or fitted.horizon:
        raise InputError(
            "only a network that filters states can be exported, and this one predicts"
        )
    if not (find_spec("onnx") and find_spec("onnxscript")):
        raise MachineError(
            'exporting a network needs ONNX: in signalbench\'s folder, pip install ".[onnx]"'
        )
    blank, step = fitted.blank_row(), _Step(fitted, settings, scale).eval()
    sizes = {"y": blank.observations.size, "inputs": blank.inputs.size}
    sizes["dt"] = int(bool(fitted.encoder.usual_step))
    given = {key: torch.ones(size, dtype=torch.float64) for key, size in sizes.items() if size}
    with torch.no_grad():
        given["state"] = torch.zeros_like(step(**given)[-1])
    logger = logging.getLogger("torch.onnx")
    with warnings.catch_warnings(action="ignore"), contextlib.ExitStack() as stack:
        stack.callback(logger.setLevel, logger.level)
        stack.enter_context(contextlib.redirect_stderr(io.StringIO()))
        logger.setLevel(logging.ERROR)
        try:
            program: Any = torch.onnx.export(
                step, kwargs=given, output_names=["mean", "variance", "next_state"], verbose=False
            )
        except torch.onnx.OnnxExporterError as error:
            raise InputError(
                f"torch cannot write this module as ONNX: {error.__cause__}"
            ) from error
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # they hold the paths of this machine
    program.save(folder / f"{name}.onnx")
    (folder / "example.py").write_text(EXAMPLE)


class _Slots:
    """Hands out the state vector piece by piece, and gathers the next one in the same order."""

    def __init__(self, state: Tensor | None) -> None:
        self._state, self._used, self.next = state, 0, list[Any]()
        self.fed = 0  # the place of the correction that an observer is fed back

    def take(self, *shape: int) -> tuple[Tensor, int]:
        """The last row's value, which is zero at the start, and the place of this row's."""
        first, self._used = self._used, self._used + int(np.prod(shape))
        self.next.append(None)
        if self._state is None:
            return torch.zeros(shape, dtype=torch.float64), len(self.next) - 1
        return self._state[first : self._used].reshape(shape), len(self.next) - 1

    def delayed(self, value: Tensor) -> Tensor:
        last, place = self.take(*value.shape)
        self.next[place] = value
        return last

    def summed(self, value: Tensor, discount: Any = 1.0) -> tuple[Tensor, Tensor]:
        """The discounted sum, with this row and without it."""
        last, place = self.take(*value.shape)
        self.next[place] = value + discount * last
        return self.next[place], discount * last


class _Step(nn.Module):
    def __init__(
        self, fitted: FittedNetwork, settings: TrainingSettings, scale: Array | None
    ) -> None:
        super().__init__()
        self.fitted, self.settings, self.network = fitted, settings, fitted.build(settings)
        self.scale = 1.0 if scale is None else torch.tensor(scale)
        self.encoder = _on_tensors(replace(fitted.encoder, columns=()))
        self.state_targets = fitted.state_targets and _on_tensors(fitted.state_targets)
        self.growths = [column.growth(LONGEST_RESPONSE, 0) for column in fitted.encoder.columns]

    def forward(
        self, y: Any, inputs: Any = None, dt: Any = None, state: Tensor | None = None
    ) -> tuple[Tensor, Tensor, Tensor]:
        fitted, encoder, slots = self.fitted, self.encoder, _Slots(state)
        row = slots.summed(torch.ones_like(y[:1]))[1]
        y = encoder.conversion.converted(y) if encoder.conversion else y
        known = [] if inputs is None else [inputs]
        if dt is not None:
            known.append(where(row > 0, dt, _real(encoder.usual_step)))
        prepare = self._observed if encoder.observer else self._columns
        features, levels, inflation, blind = prepare(y, known, row, slots)
        parts = [features]
        if encoder.marks_start:
            parts.append((row.clamp(max=100) * np.log(START_DECAY)).exp().expand(len(features), 1))
        if encoder.ranks:
            parts.append(encoder.ranks.features(y).reshape(len(features), -1))
        outputs, head = self._outputs(torch.cat(parts, dim=1), slots), fitted.head(self.settings)
        position = row.clamp(max=len(fitted.decoder.scale) - 1).long()
        loadings, offset, scale = (
            _real(getattr(fitted.decoder, name))[position][0]
            for name in ("loadings", "offset", "scale")
        )
        correction = scale * head.mean(outputs).flatten().double()
        mean = offset + (levels[None] @ loadings)[0] + correction
        if fitted.steers:
            slots.next[slots.fed] = where(y.isnan()[:, None], 0.0, correction.view(len(y), -1))
        variance = (head.variance(outputs).flatten() ** fitted.variance_power).double() * scale**2
        variance = variance * _real([model.usual for model in fitted.variance_models])
        variance = variance * (inflation / fitted.learned_inflation).clamp(min=1)
        variance = where(blind, variance.maximum(_real(fitted.marginal)), variance)
        if self.state_targets:
            mean, variance = self.state_targets.moments(mean, variance, _arctan2)
        if fitted.nonnegative is not None:
            mean = where(torch.tensor(fitted.nonnegative), mean.clamp(min=0), mean)
        return mean, variance * self.scale, torch.cat([one.flatten() for one in slots.next])

    def _outputs(self, features: Tensor, slots: _Slots) -> Tensor:
        taps, mu = self.fitted.taps(self.network), self.settings.gamma
        windows = features[:, None]
        if taps > 1:
            last, place = slots.take(len(features), taps, features.shape[1])
            windows = torch.cat([(1 - mu) * last[:, :-1] + mu * last[:, 1:], windows], dim=1)
            slots.next[place] = windows
        if not isinstance(self.network, Recurrent):
            return self.network(windows.float())
        last, place = slots.take(len(features), self.network.state_size)
        outputs, state = self.network(windows.float()[:, None], last.float())
        slots.next[place] = state.double()
        return outputs[:, 0]

    def _observed(
        self, y: Tensor, known: list[Tensor], row: Tensor, slots: _Slots
    ) -> tuple[Any, ...]:
        """As observer.c and `Encoder.observe`."""
        observer: Any = self.encoder.observer
        (n, m), missing = observer.sizes, y.isnan()
        if known:
            inputs, centre = torch.cat(known), observer.centre[n + m :]
            held, place = slots.take(len(inputs))
            slots.next[place] = held = where(inputs.isnan(), held, inputs - centre)
            known = [centre + held]
        readings, before = slots.summed((~missing).double().amax(0, keepdim=True))
        (last, place), begun = slots.take(n), before > 0
        fed = torch.zeros_like(last)
        if self.fitted.steers:
            fed, slots.fed = slots.take(n)
            last = last + fed
        moved = last + observer.dynamics(torch.cat([last, torch.zeros_like(y), *known]))
        prior = where(begun, moved, observer.start[:n])
        expected = observer.sensor(torch.cat([prior, torch.zeros_like(y), *known]))
        change = where(missing, 0.0, y - where(begun, expected, observer.start[n:]))
        rows = torch.cat([prior, change, *known])
        x = observer.bounded(prior + where(begun, observer.gain(rows), observer.opening(rows)))
        slots.next[place], ages = x, slots.summed(missing.double(), missing.double())[0]
        found = Observed(torch.cat([prior, change * begun, *known]), x, fed)  # type: ignore[arg-type]
        age, recovery = ages.amax(0, keepdim=True), self.fitted.encoder.observer.recovery  # type: ignore[union-attr]
        excess = _grown(observer.growth, age) - 1
        ended = (age < slots.delayed(age)) * slots.delayed(excess)
        inflation = 1 + excess + slots.summed(ended * _real(recovery), _real(recovery))[0]
        levels = torch.cat([x, torch.zeros_like(x)])
        blind = readings <= observer.settling
        return observer.features(found, ages, found), levels, inflation, blind

    def _columns(
        self, y: Tensor, known: list[Tensor], row: Tensor, slots: _Slots
    ) -> tuple[Any, ...]:
        """As `ColumnEncoder.encode`, for columns that are only read."""
        features, observed, values = [], [], torch.cat([y, *known])
        for k, column in enumerate(self.fitted.encoder.columns):
            value, tracker = values[k : k + 1], column.scaling.tracker
            missing = value.isnan().double()
            seen = (slots.summed(1 - missing)[0] > 0).double()
            count = slots.summed(seen)[1]  # of the rows from its first value to the last row
            filled = _filled(column, value, count, slots) * seen
            track = _tracked(tracker, filled, seen, count, slots)
            own: Any = column.scaling.features(filled, track, k >= len(y))  # type: ignore[arg-type]
            features += [one * seen for one in own] + [missing] * column.flags_gaps
            if k < len(y):
                level = where(seen > 0, track.level, _real(tracker.centre))  # type: ignore[call-overload]
                gap = slots.summed(missing, missing)[0].minimum(row)
                growth = _grown(_real(self.growths[k])[:, None], gap)
                observed.append((level + tracker.climb(track.slope, 0), track.slope, growth, seen))
        levels, slopes, growths, seen = map(torch.cat, zip(*observed, strict=True))
        inflation, blind = growths.sum() / len(y), seen.sum() == 0
        return torch.cat(features)[None], torch.cat([levels, slopes]), inflation, blind


def _filled(column: ColumnEncoder, value: Tensor, count: Tensor, slots: _Slots) -> Tensor:
    """As `Imputer.fill`."""
    imputer, order = column.imputer, len(column.imputer.coefficients)
    latest, place = slots.take(order + 1)  # the newest first
    step = latest[:1] * imputer.differenced + _real(imputer.mean)
    if order:
        terms = latest[:-1] - latest[1:] * imputer.differenced - _real(imputer.mean)
        there = _real(np.arange(order) + imputer.differenced) < count
        step = step + (terms * there * _real(imputer.coefficients)).sum()
    filled = where(value.isnan(), step, value)
    slots.next[place] = torch.cat([filled, latest[:-1]]) if order else filled
    if order and imputer.revises:
        (last, own), companion = slots.take(order + 1, order + 1), _real(imputer.companion())
        covariance = companion @ last @ companion.T + _real(np.diag(np.eye(order + 1)[0]))
        gain = covariance[0] / covariance[0, 0] * ~value.isnan()
        slots.next[own] = (covariance - gain[:, None] * covariance[0]) * (count > 0)
        slots.next[place] = torch.cat([step, latest[:-1]]) + gain * (filled - step)
    return filled


def _tracked(tracker: Tracker, value: Any, seen: Tensor, count: Tensor, slots: Any) -> Track:
    """As `Tracker.track`, with no shifts. The track holds tensors."""
    zero: Any = torch.zeros_like(value)
    if not tracker.gain:
        return Track(zero + _real(tracker.centre), zero, value - _real(tracker.centre))
    discount, origin = _real(1 - tracker.gain), slots.summed(value * (count == 0))[0]
    sums, weights = (slots.summed(one, discount)[0] for one in (value - origin, seen))
    if tracker.is_line:
        ages, aged = (slots.summed(one, discount)[1] for one in (weights, sums))
        totals: Any = sums, weights.clamp(min=1), ages, slots.summed(ages, discount)[1], aged
        level, slope = line_through(*totals)
        expected = slots.delayed(origin + level + slope)
        return Track(origin + level, slope, (value - expected) * (count > 1))
    level = origin + sums / weights.clamp(min=1)
    errors = (value - slots.delayed(level)) * (count > 0)
    if not tracker.slope_gain:
        return Track(level, zero, errors)
    sums, weights = (slots.summed(one, _real(1 - tracker.slope_gain))[0] for one in (errors, seen))
    slope = sums / weights.clamp(min=1)
    return Track(level, slope, errors - slots.delayed(slope))


def _on_tensors(record: Any) -> Any:
    arrays: Any = {k: torch.tensor(a) if a.ndim and a.size else a for k, a in pack(record).items()}
    return unpack(type(record), arrays)


def _arctan2(y: Tensor, x: Tensor) -> Tensor:
    """ONNX Runtime has it only in single precision."""
    return torch.arctan2(y.float(), x.float()).double()


def _grown(growth: Tensor, age: Tensor) -> Tensor:
    """As `encoding.grown`."""
    last = len(growth) - 1
    return growth[age.clamp(max=last).long()][0] * (age / max(last, 1)).clamp(min=1)


def _real(values: Any) -> Tensor:
    """In double precision, which the exporter does not keep for a plain number."""
    return torch.tensor(values, dtype=torch.float64)
