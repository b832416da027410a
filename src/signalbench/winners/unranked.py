"""Forecasts for a series that could not be compared, being short, constant or new."""

from dataclasses import replace

import numpy as np

from signalbench.data.dataset import LEAST_TRAINING_VALUES
from signalbench.data.reading.recording import Recording
from signalbench.data.split import delayed
from signalbench.errors import InputError
from signalbench.methods.bases.method import Context, Training
from signalbench.methods.ensemble import Ensemble
from signalbench.methods.mean import Mean
from signalbench.methods.previous_value import PreviousValue
from signalbench.study import identity
from signalbench.winners.winner import FORMAT, ONE_STEP, Winner

UNRANKED = "not compared"


def unranked_winner(
    like: Winner, id: str, recording: Recording, calendar: tuple[float, ...] = ()
) -> Winner:
    """An ensemble fitted to the recording, for a series of the same file as `like`.

    A few values show no slope or season, so they get only their mean and the last of them.
    """
    data, clock = like.record.data, recording.clock
    table, ticks = recording.stack(data.names), clock.ticks if clock else np.empty(0)
    for name, values in zip(data.names, table.T, strict=True):
        if np.isnan(values).all():
            raise InputError(f"column {name!r} has no values")
    series = delayed(data.series(table, ticks, clock.step if clock else None), len(data.inputs), 1)
    few = np.isfinite(series.observations).sum(axis=0).min() < LEAST_TRAINING_VALUES
    method = Ensemble(members=(Mean(), PreviousValue()) if few else ())
    series = replace(series, calendar=calendar or series.calendar)
    estimator = method.fit(Training(series, (ONE_STEP,), Context(like.record.seed)))
    record = like.record.model_copy(
        update={
            "format": FORMAT,
            "timed": True,
            "holds_known_inputs": False,
            "scenario": f"{like.record.family} {id}",
            "label": "ensemble",
            "verdict": UNRANKED,
            "method": "ensemble",
            "settings": method.model_dump(mode="json"),
            "code": identity.code_of(method),
            "task": ONE_STEP,
            "input_delay": 1,
            "step": clock.step if clock else None,
            "id": id,
            "rows": len(table),
            "history_rows": len(table),
            "time_style": clock.style if clock else None,
            "one_step_settings": None,
        }
    )
    return Winner(record, estimator, None, table, ticks)
