"""`signalbench splits`."""

import argparse
import os
from pathlib import Path

import numpy as np

from signalbench.core.arrays import Array
from signalbench.core.series import Series
from signalbench.core.validation import within
from signalbench.data.split import Split
from signalbench.errors import InputError
from signalbench.methods.imported import PLACES, file_name
from signalbench.models.tracing import trace
from signalbench.report.text import write_csv
from signalbench.study.catalog import Catalog
from signalbench.study.file import read_study
from signalbench.study.scenarios import Scenario, expand_scenarios

LONGEST_NAME = 255  # bytes, on most file systems


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("study", type=Path, help="the study's YAML file")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="a folder for them")


def run(arguments: argparse.Namespace) -> None:
    with within(os.path.relpath(arguments.study)):
        study = read_study(arguments.study)
        scenarios, _ = expand_scenarios(study, Catalog(study.plugins), None, {})
    stems = {
        replicate: f"{file_name(scenario.name)}_{replicate.number}"
        for scenario, replicates in scenarios.items()
        for replicate in replicates
    }
    for stem in stems.values():
        if len(f"{stem}_train.csv".encode()) > LONGEST_NAME:
            raise InputError(f"the scenario {stem[:40]!r}... needs a shorter name to name a file")
        for path in (arguments.out / f"{stem}_{part}.csv" for part in ("train", "test")):
            if path.exists() and not _is_split(path):
                raise InputError(f"{path} is in the way; move it, or choose another --out")
    arguments.out.mkdir(parents=True, exist_ok=True)
    for replicate, stem in stems.items():
        split, scenario = replicate.read or replicate.simulate(), replicate.scenario
        first = (
            split.first_scored if replicate.read else min(study.warm_up, scenario.steps.test // 5)
        )
        observed, inputs, states = _names(scenario, split)
        training = _columns(split.training, observed, inputs)
        if split.training_states is not None:
            training += zip(states, split.training_states.T, strict=True)
        test = [
            *_columns(split.test, observed, inputs),
            ("scored", 1 * (split.test.positions() >= first)),
        ]
        for part, columns in (("train", training), ("test", test)):
            rows = zip(*(values.tolist() for _, values in columns), strict=True)
            write_csv(arguments.out / f"{stem}_{part}.csv", (name for name, _ in columns), rows)
    print(f"Wrote {len(stems)} pairs of training and test series to {arguments.out}.")


def _is_split(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(13) == b"sequence,row,"


def _names(scenario: Scenario, split: Split) -> list[list[str]]:
    """Of the observations, the inputs and the states."""

    def numbered(letter: str, table: Array) -> tuple[str, ...]:
        count = table.shape[1]
        return (letter,) if count == 1 else tuple(f"{letter}{k + 1}" for k in range(count))

    if scenario.data:
        own = scenario.data.settings
        groups = own.column, (*own.inputs, *own.known_inputs), own.states
    else:
        assert scenario.model is not None and split.training_states is not None
        states = tuple(trace(scenario.model).state_names) or numbered("x", split.training_states)
        groups = numbered("y", split.test.observations), numbered("u", split.test.inputs), states
    taken, names = set(PLACES), list[list[str]]()
    for group in groups:
        names.append([])
        for name in group:
            while name.lower() in taken:
                name += "_"
            taken.add(name.lower())
            names[-1].append(name)
    return names


def _columns(series: Series, observed: list[str], inputs: list[str]) -> list[tuple[str, Array]]:
    positions = series.positions()
    columns = [("sequence", np.cumsum(positions == 0)), ("row", positions + 1)]
    columns += [] if series.times is None else [("time", series.times)]
    values = np.hstack([series.observations, series.inputs]).T
    return [*columns, *zip([*observed, *inputs], values, strict=True)]
