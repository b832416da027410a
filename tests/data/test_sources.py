"""Data frames, many series in one table, and what a clock gives a series."""

import json

import numpy as np
import pandas as pd
import pytest

from signalbench.cli import main
from signalbench.data.dataset import load_dataset
from signalbench.data.reading.clock import Clock
from signalbench.data.settings import DataSettings
from signalbench.data.sources import FrameSource, save_frame, source_of
from signalbench.errors import InputError

Y = np.random.default_rng(0).normal(size=30)
DAYS = pd.date_range("2024-03-20", periods=30)


def load(data, **settings):
    return load_dataset(DataSettings(data="unused", column="y", **settings), source_of(data))


def one(data, **settings):
    (scenario,) = load(data, **settings).scenarios
    return scenario


FRAMES = {
    "dates": pd.DataFrame({"date": DAYS, "y": Y}),
    "no time": pd.DataFrame({"y": np.where(Y > 1, np.nan, Y)}, index=np.arange(60, 0, -2)),
    "nameless index": pd.DataFrame({"y": Y}, index=DAYS)[::-1],
    "years as index": pd.DataFrame({"y": Y}, index=pd.RangeIndex(1990, 2020, name="year")),
    "periods": pd.DataFrame({"y": Y}, index=pd.period_range("2001Q2", periods=30, freq="Q")),
    "clocks change": pd.DataFrame(
        {"y": Y}, pd.date_range("2024-10-27", periods=30, freq="h", tz="CET")
    ),
    "date objects": pd.DataFrame({"d": DAYS.date, "y": Y.astype("float32")}),
    "nullable": pd.DataFrame({"date": DAYS, "y": pd.array([None, *range(29)], "Int64"), 3: "a"}),
    "mixed objects": pd.DataFrame({"date": DAYS, "y": ["NA", "1.5", 2, *Y[3:]]}),
    "categories": pd.DataFrame({"date": pd.Categorical(DAYS.astype(str)), "y": Y > 0}),
    "sparse": pd.DataFrame({"date": DAYS, "y": pd.arrays.SparseArray(Y), "z": 1j, "b": b"\xff"}),
    "a code": pd.DataFrame({"t": np.arange(30) / 4, "y": [-999, *Y[1:]]}),
}


@pytest.mark.parametrize(
    ("index", "following"),
    [
        (pd.period_range("1990", periods=30, freq="Y"), 2020),
        (pd.timedelta_range("0s", periods=30, freq="500ms"), 15),
    ],
)
def test_a_nameless_index_of_years_or_durations_is_the_time(index, following):
    recording = one(pd.DataFrame({"y": Y}, index)[::-1]).recording
    np.testing.assert_array_equal(recording.columns["y"], Y)
    assert recording.clock.moments(1)[-1] == following


@pytest.mark.parametrize("name", FRAMES)
def test_a_frame_reads_as_its_csv_and_parquet_files_do(tmp_path, name):
    frame, paths = FRAMES[name], [tmp_path / file for file in ("a.csv", "a.parquet")]
    frame.to_csv(paths[0], index=frame.index.dtype.kind != "i" or bool(frame.index.name))
    save_frame(frame, paths[1])
    ours = one(frame).recording
    assert (ours.clock is None) == (name == "no time") and len(ours) == 30
    for path in paths:
        theirs = one(path).recording
        np.testing.assert_array_equal(ours.columns["y"], theirs.columns["y"])
        if ours.clock:
            assert ours.clock.step == theirs.clock.step
            np.testing.assert_array_equal(ours.clock.moments(2), theirs.clock.moments(2))


def test_a_row_can_be_named(tmp_path):
    frame = pd.DataFrame({"date": DAYS, "y": Y}).drop(index=5)[::-1]
    frame.to_csv(tmp_path / "a.csv", index=False)
    for data, last in ((frame, "row 29"), (tmp_path / "a.csv", "line 30")):
        recording = one(data, gaps="missing").recording
        assert (recording.place(0), recording.place(5)) == (last, "a gap")
        assert recording.time_columns == ("date",)


def long_frame():
    months = pd.date_range("2020-01-01", periods=30, freq="MS")
    parts = {
        "b": {"date": DAYS.astype(str), "y": Y},
        "short": {"date": DAYS[:5].astype(str), "y": Y[:5]},
        "gappy": {"date": DAYS.delete(9).astype(str), "y": Y[1:]},
        "typo": {"date": DAYS.astype(str), "y": ["1O", *Y[1:]]},
        "bad date": {"date": [*DAYS[1:].astype(str), "soon"], "y": Y},
        "flat": {"date": DAYS.astype(str), "y": 5.0},
        "Total": {"date": months[::-1].astype(str), "y": Y},
    }
    return pd.concat([pd.DataFrame(part).assign(shop=key) for key, part in parts.items()])


def test_each_id_has_its_own_clock_and_a_broken_one_stops_no_other():
    class Counted(FrameSource):
        def table(self, *arguments):
            reads.append(1)
            return super().table(*arguments)

    reads = []
    dataset = load(Counted(long_frame()), id="shop")
    assert len(reads) == 1
    found = [
        (s.id, str(s.recording.clock.step), s.recording.columns["y"][0]) for s in dataset.scenarios
    ]
    assert found == [("b", "1 day", Y[0]), ("Total", "1 month", Y[-1])]
    causes = [
        "values to train on",
        "a gap of 2",
        "'1O' is not a number",
        "'soon' is no time",
        "constant",
    ]
    assert all(
        cause in reason for cause, reason in zip(causes, dataset.skipped.values(), strict=True)
    )


@pytest.mark.parametrize(
    "times", [{"date": DAYS}, {"t": range(30)}, {"month": [*range(1, 13)] * 2 + [*range(1, 7)]}]
)
@pytest.mark.parametrize("interleaved", [False, True])
def test_several_series_are_refused_with_advice_that_works(times, interleaved):
    parts = [pd.DataFrame({**times, "gauge": key, "y": Y + key}) for key in (7, 3)]
    frame = pd.concat(parts).sort_index(kind="stable") if interleaved else pd.concat(parts)
    if "month" in times:
        frame["year"] = 2020 + frame.index // 12
    with pytest.raises(InputError, match="use --id gauge") as refusal:
        load(frame)
    assert "--no-time" not in str(refusal.value)
    found = {s.id: s.recording.columns["y"].tolist() for s in load(frame, id="gauge").scenarios}
    assert found == {"7": list(Y + 7), "3": list(Y + 3)}


def test_a_sensor_that_replaces_another_is_no_second_series():
    frame = pd.DataFrame({"date": DAYS, "sensor": ["a"] * 20 + ["b"] * 10, "y": Y})
    assert len(one(frame).recording) == 30
    with pytest.raises(InputError, match="--id sensor"):
        load(frame.assign(sensor=["a", "b"] * 15))


def test_inspect_lists_the_series(tmp_path, capsys):
    long_frame().to_csv(tmp_path / "a.csv", index=False)
    assert main(["inspect", str(tmp_path / "a.csv"), "--column", "y", "--id", "shop"]) == 0
    shown = capsys.readouterr().out
    assert "b: 30 rows, 0 missing, from 2024-03-20 to 2024-04-18 in steps of 1 day" in shown
    assert "typo: refused: line 66" in shown


@pytest.mark.parametrize(
    ("step", "calendar"),
    [
        *[("MS", (12,)), ("QE", (4,)), ("YS", ()), ("D", (7, 365.25)), ("W", (365.25 / 7,))],
        *[("B", (5,)), ("h", (24, 168)), ("30min", (48, 336)), ("min", (60, 1440))],
    ],
)
def test_the_calendar_follows_the_step_and_a_stored_clock_goes_on_alike(step, calendar):
    times = pd.date_range("2024-01-01", periods=44, freq=step)
    scenario = one(pd.DataFrame({"y": Y}, index=times[:30]))
    (split,), clock = scenario.splits(1, 1), scenario.recording.clock
    assert split.training.calendar == pytest.approx(calendar) and split.training.times is None
    restored = Clock.restored(clock.step, clock.ticks, json.loads(json.dumps(clock.style)))
    assert clock.labels(14) == restored.labels(14) == list(times.astype(str))


@pytest.mark.parametrize("dated", [False, True])
def test_uneven_times_reach_the_series(dated):
    intervals = np.tile([6, 6, 3, 6, 15, 2], 5)
    hours = intervals.cumsum()
    times = pd.Timestamp("2024-01-01") + pd.to_timedelta(hours, "h") if dated else hours
    (split,) = one(pd.DataFrame({"time": times, "y": Y}), gaps="ignore").splits(1, 1)
    np.testing.assert_allclose(np.diff(split.test.times), intervals[1:] / (6 if dated else 1))


@pytest.mark.parametrize(
    ("form", "following"),
    [
        ("%d.%m.%Y", "19.04.2024"),
        ("%-m/%-d/%y %-I:%M %p", "4/19/24 12:00 AM"),
        ("%a, %d %b %Y", "Fri, 19 Apr 2024"),
        ("%Y-%m-%dT09:30:00.250Z", "2024-04-19T09:30:00.250Z"),
        ("%Y%m%d", "20240419"),
    ],
)
def test_further_times_are_written_like_the_sources(form, following):
    texts = list(DAYS.strftime(form))
    assert one(pd.DataFrame({"d": texts, "y": Y})).recording.clock.labels(1) == [*texts, following]


def test_times_in_no_one_style_all_become_iso():
    texts = [*DAYS[:9].strftime("%d %B %Y"), *DAYS[9:].astype(str)]
    labels = one(pd.DataFrame({"d": texts, "y": Y})).recording.clock.labels(1)
    assert labels == [*DAYS.astype(str), "2024-04-19"]
