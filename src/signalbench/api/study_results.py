"""A folder of results, as data frames."""

from __future__ import annotations

import html
import os
import sys
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from signalbench.api.frame_types import FrameTypes
from signalbench.api.summary import Summary
from signalbench.data.sources import source_of
from signalbench.errors import InputError
from signalbench.execution.publishing import reading
from signalbench.report.text import from_spreadsheet
from signalbench.study.catalog import Catalog
from signalbench.winners import prediction
from signalbench.winners.live import Live
from signalbench.winners.running import live_winner
from signalbench.winners.winner import Winner, load_winners, one_of, winner_files, winner_labels

Data: TypeAlias = pd.DataFrame | pd.Series | str | os.PathLike[str]
SHOWN_ROWS = 30
SHOWN_COLUMNS = ("scenario", "id", "task", "target", "rank", "label", "mse", "excess", "verdict")
_TEXT_COLUMNS = ("scenario", "label", "id", "recording", "column", "parameter")


class StudyResults:
    """What `run_study` and `compare` return. It opens any folder of results.

    Args:
        folder: The folder that holds report.html.
        plugins: The Python files that define its winners, if they are methods of your own.
        types: Those of the compared data frame's ids and times.

    Attributes:
        ranking, scores, predictions, parameters: The CSV files of those names, as data frames.
            One that the study did not write is empty.
    """

    def __init__(
        self,
        folder: str | os.PathLike[str],
        plugins: Iterable[Path] = (),
        types: FrameTypes | None = None,
    ) -> None:
        self._types = types or FrameTypes()
        self.folder, self._plugins = Path(folder).absolute(), tuple(map(Path, plugins))
        with reading(self.folder):
            if not (self.folder / "ranking.csv").is_file():
                raise InputError(f"{folder} holds no results")
            # Now, so that they stay this run's when a later one replaces the folder's.
            self.ranking, self.scores = self._read("ranking"), self._read("scores")
            self.predictions, self.parameters = self._read("predictions"), self._read("parameters")
            summaries = map(Summary.read, self.folder.glob(".workflow/*.summary"))
            self._summary = next((one.ranking.rstrip() for one in summaries if one), "")
            self._winner_files = winner_files(self.folder)

    def forecast(
        self,
        steps: int = 1,
        data: Data | None = None,
        scenario: str | None = None,
        figure: str | os.PathLike[str] | None = None,
    ) -> pd.DataFrame:
        """Every step from 1 to `steps` after the data end, with a 95% band.

        Args:
            steps: How far ahead.
            data: Later rows to forecast from; by default the ones that were compared.
            scenario: Whose winner to use, if the study had several files.
            figure: Also draw the forecast, in this .png, .pdf or .svg file.

        Returns:
            The columns [id], time, predicted, lower and upper.
        """
        source = None if data is None else source_of(data)
        path = None if figure is None else Path(figure)
        winners = self._winners(scenario)
        return self._frame(prediction.forecast(winners, steps, source, {}, path), winners, data)

    def apply(self, data: Data, scenario: str | None = None, **options: Any) -> pd.DataFrame:
        """Predict each row of new data from the rows before it, as `signalbench apply` does.

        Args:
            data: A data frame, or the path of a file.
            scenario: Whose winner to use, if the study had several files.
            **options: How to read the data, where that differs from the compared ones.

        Returns:
            The columns [id], row, [time], observed, predicted, lower and upper.
        """
        winners = self._winners(scenario)
        return self._frame(prediction.apply(winners, source_of(data), options), winners, data)

    @property
    def winner(self) -> str | dict[str, str] | None:
        """The stored winner's label, or None for a simulation.

        With several series or files, it is a mapping from each one's id or scenario to its label.
        """
        labels = winner_labels(self._winner_files)
        return labels if len(labels) > 1 else next(iter(labels.values()), None)

    def live(self, scenario: str | None = None, id: object = None) -> Live:
        """The stored winner at the start of a new recording, to be given one reading at a time.

        A reading holds the compared columns, and its inputs `inputs` followed by `known_inputs`.

        Args:
            scenario: Whose winner to use, if the study had several files.
            id: Whose winner to use, in a file of many series.
        """
        return live_winner(one_of(self._winners(scenario), id))

    def __repr__(self) -> str:
        return f"{self._summary or self._headlines.to_string()}\n\nResults are in {self.folder}"

    def _repr_html_(self) -> str:
        table = self._headlines.to_html(
            index=False, max_rows=SHOWN_ROWS, float_format="{:.4g}".format, na_rep=""
        )
        opening, page = self._summary.partition("\n\n")[0], self.folder / "report.html"
        more = f"More is in <code>{html.escape(str(page))}</code>."
        return f"<p>{html.escape(opening)}</p>{table}<p>{more}</p>"

    @cached_property
    def _headlines(self) -> pd.DataFrame:
        if self.ranking.empty:  # its models only estimate states that a file does not have
            return self.parameters
        rows = self.ranking[self.ranking.headline == "yes"]
        return rows[[name for name in SHOWN_COLUMNS if name in rows]].dropna(axis=1, how="all")

    def _winners(self, scenario: str | None) -> list[Winner]:
        return load_winners(self.folder, scenario, Catalog(self._plugins), self._winner_files)

    def _read(self, name: str) -> pd.DataFrame:
        path = self.folder / f"{name}.csv"
        if not path.exists():
            return pd.DataFrame()
        # Names such as 007 and NA stay as they are.
        texts = dict.fromkeys(_TEXT_COLUMNS, str)
        frame = pd.read_csv(
            path, dtype=texts, keep_default_na=False, na_values=[""], low_memory=False
        )
        for column in frame.select_dtypes(exclude=["number", "bool"]):
            guarded = (one for one in frame[column].dropna().unique() if str(one).startswith("'"))
            if plain := {one: from_spreadsheet(one) for one in guarded}:
                frame[column] = frame[column].replace(plain)
        return self._types.with_ids(frame)

    def _frame(
        self, predictions: prediction.Predictions, winners: list[Winner], data: Data | None
    ) -> pd.DataFrame:
        print(*predictions.notes, sep="\n", file=sys.stderr)
        record, types = winners[0].record, self._types
        if data is not None:
            types = FrameTypes.of(data, record.data.id, record.data.time)
        frame = types.with_ids(predictions.frame)
        if "time" in frame:
            units = {one.record.step.unit for one in winners if one.record.step}
            unit = "second" if "second" in units else min(units, default="number")
            frame["time"] = types.times(frame.time, unit)
        return frame
