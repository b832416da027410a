"""Files as shops, offices and health services keep them, and files that are too large."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from openpyxl import Workbook
from openpyxl.styles import Font

from signalbench.api.frame_types import FrameTypes
from signalbench.data.reading import ids, needed, recording
from signalbench.data.reading.clock import Clock
from signalbench.data.reading.options import ReadOptions
from signalbench.data.reading.recording import read, read_each
from signalbench.data.sources import FileSource, source_of
from signalbench.errors import InputError


@pytest.fixture
def saved(tmp_path):
    def saved(content):
        text = content if isinstance(content, str) else pd.DataFrame(content).to_csv(index=False)
        (path := tmp_path / "file.csv").write_text(text)
        return path

    return saved


def written(times, form):
    return list(pd.DatetimeIndex(times).strftime(form))


def shop_hours():
    hours = pd.date_range("2025-03-03", "2025-04-01", freq="30min")
    closing = np.select([hours.day_of_week < 5, hours.day_of_week == 5], [18, 13], 0)
    return written(hours[(hours.hour >= 9) & (hours.hour < closing)], "%Y-%m-%d %H:%M")


def midnights(end):
    return pd.date_range("2024-09-01", end, freq="D", tz="America/Chicago")


def epi_weeks(form):
    weeks = [(2024, w) for w in range(30, 53)] + [(2025, w) for w in range(1, 54)]
    return [form % week for week in [*weeks, *((2026, w) for w in range(1, 53)), (2027, 1)]]


THIRTIETHS = [pd.Timestamp("2021-01-30") + pd.DateOffset(months=k) for k in range(41)]
SIX_DAYS = pd.bdate_range("2025-01-01", periods=60, freq="C", weekmask="Mon Tue Wed Thu Fri Sat")
CALENDARS = {
    "opening hours": (shop_hours(), 130, {"gaps": "ignore"}),
    "six days a week": (written(SIX_DAYS, "%d.%m.%Y"), 15, {"gaps": "ignore"}),
    "the 30th, after a February": (written(THIRTIETHS, "%Y-%m-%d"), 15, {}),
    "last working days": (written(pd.date_range("2020", periods=40, freq="BME"), "%F"), 12, {}),
    "twice a month": (
        written(pd.date_range("2020", periods=40, freq="SMS"), "%F"),
        9,
        {"gaps": "ignore"},
    ),
    "midnights with offsets": ([t.isoformat() for t in midnights("2025-03-15")], 20, {}),
    "midnights in a stated zone": (
        [t.isoformat() for t in midnights("2024-11-10")],
        20,
        {"timezone": "America/Chicago"},
    ),
    "midnights in seconds": ([str(int(t.timestamp())) for t in midnights("2025-03-15")], 20, {}),
    "epidemiological weeks": (epi_weeks("%d-W%02d"), 45, {}),
    "the same in digits": (epi_weeks("%d%02d"), 45, {}),
    "ISO weeks": (written(pd.date_range("2025-06-02", periods=90, freq="7D"), "%G-W%V"), 30, {}),
}


@pytest.mark.parametrize(("times", "steps", "options"), CALENDARS.values(), ids=CALENDARS)
def test_a_files_calendar_is_continued(saved, times, steps, options):
    file = saved({"time": times[:-steps], "y": np.arange(len(times) - steps) % 5})
    clock = read(file, ["y"], ReadOptions(**options)).clock
    assert clock.labels(steps) == times
    assert (
        Clock.restored(clock.step, clock.ticks, clock.style).labels(steps)[-steps:]
        == times[-steps:]
    )


def test_days_without_a_sale_are_zeros_up_to_the_end_of_the_file(saved):
    rng, days = np.random.default_rng(0), pd.date_range("2025-01-01", periods=90)
    sold = rng.integers(1, 9, (2, 90)) * (rng.random((2, 90)) < [[0.7], [0.1]])
    sold[:, 0], sold[:, -1] = 3, [2, 0]
    till = pd.concat(pd.DataFrame({"day": days, "item": k, "y": sold[k]}) for k in (0, 1))
    file = saved(till[till.y > 0])
    refused = read_each(file, ["y"], ReadOptions(id="item"))
    assert all("--gaps zero" in str(error) for error in refused.values())
    found = read_each(file, ["y"], ReadOptions(id="item", gaps="zero"))
    np.testing.assert_array_equal([one.columns["y"] for one in found.values()], sold)
    assert found["1"].clock.labels(1)[-2:] == ["2025-03-31", "2025-04-01"]


def test_several_columns_make_one_id_and_a_short_series_keeps_the_files_step(saved):
    keys = [("a/b", "c"), ("a", "b/c"), ("a", 'd"')]
    weeks = pd.date_range("2025-01-06", periods=20, freq="7D")
    long = pd.concat(pd.DataFrame({"day": weeks, "shop": s, "sku": k, "y": 1}) for s, k in keys)
    found = read_each(saved(long[:41]), ["y"], ReadOptions(id=["shop", "sku"]))
    assert [tuple(ids.parts_of(key)) for key in found] == keys
    assert [*found.values()][-1].clock.labels(1) == ["2025-01-06", "2025-01-13"]
    assert "--id" in str(read_each(saved(long), ["y"], ReadOptions(id="shop"))["a"])


def test_ids_that_look_alike_are_noted(saved):
    file = saved({"shop": ["Oslo", "OSLO"] * 9, "t": np.arange(18) // 2, "y": 1})
    assert "'Oslo' and 'OSLO'" in read_each(file, ["y"], ReadOptions(id="shop"))["Oslo"].notes[-1]


def test_rows_between_stray_quotes_do_not_vanish(saved):
    remarks = {20: '"5 inch', 45: 'about 3"'}
    lines = [f"{t},{t % 7},{remarks.get(t, 'fine')}" for t in range(60)]
    with pytest.raises(InputError, match="lines 22 to 47 into one row"):
        read(saved("\n".join(["t,y,remark", *lines])), ["y"], ReadOptions(time=False))
    lines[20], lines[45] = '20,6,"two\nlines"', "45,3,fine"
    found = read(saved("\n".join(["t,y,remark", *lines])), ["y"], ReadOptions())
    assert len(found) == 60 and not any("quote" in note for note in found.notes)


@pytest.mark.parametrize("column", ["sales", "2025-02"])
def test_dates_across_the_columns_are_refused_as_that(saved, column):
    wide = {"item": list("abc")} | {f"2025-{month:02}": [1, 2, 3] for month in range(1, 9)}
    for data in (saved(wide), pd.DataFrame(wide)):
        with pytest.raises(InputError, match="times run across its columns"):
            read(data, [column], ReadOptions())


@pytest.mark.parametrize(
    ("header", "units"), [("gain,y,count,force", "1,kPa,1,N"), ("t,y,speed,force", "s,1,m/s,N")]
)
def test_a_row_of_units_may_hold_numbers(saved, header, units):
    lines = [f"{t},{t % 4 + 2},{t % 3},0.5" for t in range(30)]
    found = read(saved("\n".join([header, units, *lines])), ["y"], ReadOptions())
    np.testing.assert_array_equal(found.columns["y"], np.arange(30) % 4 + 2)


def test_polars_and_arrow_frames_are_read_with_their_zone():
    polars = pytest.importorskip("polars")
    times = pd.date_range("2024-10-26", periods=50, freq="h", tz="Europe/Oslo")
    frame = pd.DataFrame({"at": times, "y": np.arange(50.0), "note": "x"})
    expected, table = read(frame, ["y"], ReadOptions()), pa.table(frame)
    backed = table.to_pandas(types_mapper=pd.ArrowDtype)
    for data in (table, backed, polars.from_arrow(table), polars.from_arrow(table).lazy()):
        found = read(source_of(data), ["y"], ReadOptions())
        assert found.columns["y"].tolist() == list(range(50))
        labels = found.clock.labels()
        assert labels == expected.clock.labels()
        joining = FrameTypes.of(data, None, None).times(pd.Series(labels), "second")
        assert (joining == times).all() and str(joining.dt.tz) == "Europe/Oslo"


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_only_the_columns_in_use_are_read_and_the_time_is_still_found(tmp_path, suffix):
    columns = {f"c{k}": np.arange(20.0) * k for k in range(600)}
    frame, path = pd.DataFrame(columns), tmp_path / f"wide{suffix}"
    frame.insert(300, "logged", pd.date_range("2025-01-01", periods=20))
    frame.to_csv(path, index=False) if suffix == ".csv" else frame.to_parquet(path)
    assert len(FileSource(path).table(["c500"], ReadOptions()).names) < 20
    found = read(path, ["c500"], ReadOptions())
    assert found.columns["c500"][-1] == 9500 and found.clock.name == "logged"


def test_a_format_in_the_last_column_of_a_sheet_adds_no_cells(tmp_path):
    book = Workbook()
    for row, cells in enumerate([("t", "y"), *((t, t % 3) for t in range(300))], 1):
        book.active.append(cells)
        book.active.cell(row, 16_384).font = Font(bold=True)
    book.save(path := tmp_path / "far.xlsx")
    assert read(path, ["y"], ReadOptions()).columns["y"].tolist() == [0, 1, 2] * 100


def test_totals_past_their_limits_are_refused(saved, monkeypatch):
    with pytest.raises(InputError, match="16,384 columns"):
        read(saved(",".join(f"c{k}" for k in range(20_000)) + "\n1\n"), ["c1"], ReadOptions())
    long = pd.concat(pd.DataFrame({"id": k, "t": [*range(30), 3000], "y": 1}) for k in range(9))
    monkeypatch.setattr(recording, "MOST_FILLED_VALUES", 10_000)
    with pytest.raises(InputError, match="by series '3'; look for a time that is far"):
        read_each(saved(long), ["y"], ReadOptions(id="id", gaps="missing"))
    monkeypatch.setattr(ids, "MOST_SERIES", 8)
    with pytest.raises(InputError, match="limit of 8 series"):
        read_each(saved(long), ["y"], ReadOptions(id="id"))
    monkeypatch.setattr(needed, "MOST_FILE_COLUMNS", 2)
    with pytest.raises(InputError, match="limit of 2 columns"):
        read(long, ["y"], ReadOptions())
