"""Kinds of file that loggers, agencies and spreadsheets export."""

import re

import numpy as np
import openpyxl
import pandas as pd
import pytest

from signalbench.data.reading.options import ReadOptions
from signalbench.data.reading.recording import read
from signalbench.errors import InputError

VALUES = np.round(20 + np.random.default_rng(3).normal(size=40), 2)
HOURS = pd.date_range("2023-12-31 03:00", periods=40, freq="h")
DAYS = pd.date_range("2023-12-20", periods=40)
MONTHS = pd.date_range("2020-05-01", periods=40, freq="MS")


def table(header, times, form, newest_first=False):
    """`form` is a date format, in which {y} is the value and {i} the row's number."""
    pairs = enumerate(zip(times, VALUES, strict=True))
    rows = [time.strftime(form).format(y=y, i=i, q=time.quarter) for i, (time, y) in pairs]
    return "\n".join([header, *(rows[::-1] if newest_first else rows)]) + "\n"


def column(values):
    return "t,y\n" + "".join(f"{t},{value}\n" for t, value in enumerate(values))


@pytest.fixture
def reading(tmp_path):
    def reading(content, name="y", **options):
        path = tmp_path / "file.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read(path, [name], ReadOptions(**options))

    return reading


TIMES = [
    ("#YY MM DD hh mm y\n#yr mo dy hr mn m/s", HOURS, "%Y %m %d %H %M {y}"),
    ("# YY MO DY HR y", HOURS, "%y %-m %-d %-H {y}"),
    ("hour,day,month,year,y", HOURS, "%-H,%-d,%-m,%Y,{y}"),
    ("Jahr;Monat;Tag;y", DAYS, "%Y;%-m;%-d;{y}"),
    ("year,month,y", MONTHS, "%Y,%B,{y}"),
    ("year,doy,hhmm,y", HOURS, "%Y,%-j,%-H00,{y}"),
    ("year,quarter,y", pd.date_range("2001", periods=40, freq="QS"), "%Y,{q},{y}"),
    ("year,week,y", pd.date_range("2020-10-05", periods=40, freq="7D"), "%G,%-V,{y}"),
    ("date,hour,y", HOURS, "%d/%m/%Y,%-H,{y}"),
    ("clock,date,y", HOURS, "%I:%M %p,%Y%m%d,{y}"),
    ("when,y", HOURS, "%Y-%m-%d %H:%M:%S AEST,{y}"),
    ("when,y", HOURS, "%Y-%m-%d %H:%M UTC+3,{y}"),
    ("when,y", HOURS, "%Y-%m-%dT%H:%M:%S+01:00[Europe/Oslo],{y}"),
    ("when,y", HOURS, "%Y%m%d%H%M,{y}"),
    ("MESS_DATUM,y", HOURS, "%Y%m%d%H,{y}"),
    ("when,y", HOURS, "%Y%m%dT%H%M%SZ,{y}"),
    ("when,y", DAYS, "%Y年%m月%d日,{y}"),
    ("when,y", DAYS, "%b %d,{y}"),
    ("when,y", DAYS, "%-d-%b,{y}"),
    ("exported,Sample time (ms),y", DAYS, "2024-06-01,{i}0,{y}"),
]


@pytest.mark.parametrize("newest_first", [False, True])
@pytest.mark.parametrize("case", TIMES, ids=[f"{header} {form}" for header, _, form in TIMES])
def test_the_time_is_found_however_it_is_written(reading, case, newest_first):
    recording = reading(table(*case, newest_first))
    np.testing.assert_array_equal(recording.columns["y"], VALUES)
    assert recording.clock and ("newest first" in " ".join(recording.notes)) == newest_first


@pytest.mark.parametrize("form", ["%d Mrz %Y", "%a %b %d 09:00:00 %Y", "%d/%m/%Y 9h", "%Y-%m-%d?"])
def test_a_time_that_cannot_be_read_is_refused_and_not_ignored(reading, form):
    with pytest.raises(InputError, match="line 2, column 'when'"):
        reading(table("when,y", DAYS, form + ",{y}", newest_first=True))


def test_a_measurement_with_a_name_like_a_time_is_no_time(reading):
    rows = [
        f"{t},{steps},{y}" for t, steps, y in zip(VALUES[::-1], VALUES * 100, VALUES, strict=True)
    ]
    assert reading("\n".join(["T,steps,y", *rows])).clock is None
    yearly = "year,mm\n" + "".join(f"{1990 + i},{700 + i % 7}\n" for i in range(20))
    assert reading(yearly, "mm").clock.labels(1)[-1] == "2010"


@pytest.mark.parametrize("form", ["%-m,{y}", "%b,{y}"])
def test_a_month_without_a_year_shows_only_the_order(reading, form):
    np.testing.assert_array_equal(reading(table("month,y", MONTHS, form)).columns["y"], VALUES)
    with pytest.raises(InputError, match="column 'month'") as refusal:
        reading(table("month,y", MONTHS, form, newest_first=True))
    assert "--no-time" not in str(refusal.value)


def test_days_without_a_year_are_days(reading):
    clock = reading(table("when,y", pd.date_range("2024-02-01", periods=40), "%b %d,{y}")).clock
    assert (str(clock.step), clock.labels(1)[-1]) == ("1 day", "Mar 12")


LAYOUTS = {
    "four header rows": table(
        '"LOG","v1.2",7\n"TS","N","y"\n"","#","1/s"\n"","","Avg"', HOURS, '"%F %T",{i},{y}'
    ),
    "units and no time": table("n,y\n-,%\ncount,m3/s", DAYS, "{i},{y}"),
    "rows labelled total": table("area,date,y", DAYS, "Total,%F,{y}"),
    "rows labelled mean, no time": table("kind,y", DAYS, "mean,{y}"),
    "a spreadsheet's blank in a row labelled total": table(
        "x,area,date,y", DAYS, "#N/A,Total,%F,{y}"
    ),
    "line break in the header": table('"day\n(local)","a\nb",y', DAYS, "%F,x,{y}"),
    "labels with a hash": table("ticket,y,note", DAYS, "#{i},{y}"),
    "total in another column": table("n,name,y", DAYS, "{i},a,{y}") + ",Grand total,801\n",
    "statistics under dates": table("date,y", DAYS, "%F,{y}")
    + "".join(f"{w},3\n" for w in "abcdefg"),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_the_data_are_found_and_whatever_is_left_out_is_said(reading, name):
    recording = reading(LAYOUTS[name])
    np.testing.assert_array_equal(recording.columns["y"], VALUES)
    lines = LAYOUTS[name].splitlines()
    assert [
        lines[line - 1].split(",").count(str(y))
        for line, y in zip(recording.lines, VALUES, strict=True)
    ] == [1] * 40
    dropped = name.startswith(("four", "units", "total", "statistics"))
    assert any("left out" in note for note in recording.notes) == dropped


def test_a_total_with_no_known_label_is_refused(reading):
    with pytest.raises(InputError, match="line 42, column 'y': the value is the sum"):
        reading(table("name,y", DAYS, "a,{y}") + f"Yhteensä,{VALUES.sum():.2f}\n")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-32", "utf-8", "utf-8-sig"])
@pytest.mark.parametrize("name", ["Débit (m³/s)", "°C", "€"])
def test_the_encoding_is_detected(reading, encoding, name):
    content = table(f"{name}\tdate", DAYS, "{y}\t%F").encode(encoding)
    np.testing.assert_array_equal(reading(content, name).columns[name], VALUES)


def test_a_stated_encoding_overrides(reading):
    content = table("Дата,Поток", DAYS, "%F,{y}").encode("cp1251")
    for options in ({}, {"encoding": "utf-8"}):
        with pytest.raises(InputError, match="--encoding"):
            reading(content, "Поток", **options)
    assert len(reading(content, "Поток", encoding="cp1251")) == 40


@pytest.mark.parametrize("code", [999, 9999.9, -99, -99.99, -999999, -32768, 9.96921e36])
def test_a_code_far_from_the_values_is_missing(reading, code):
    content = column([*VALUES, code, 20])
    np.testing.assert_array_equal(reading(content).columns["y"][-2:], [np.nan, 20])
    assert reading(content, keep_codes=True).columns["y"][-2] == code


@pytest.mark.parametrize(
    "values", [[*range(5, 900, 20), -99], [*range(5, 900, 20), 999], [49.99, 99.99] * 20]
)
def test_a_value_within_reach_of_the_others_is_kept(reading, values):
    assert reading(column(values)).columns["y"].tolist() == values


def test_what_may_be_either_is_refused_with_both_remedies(reading):
    content = column([*range(0, 100, 5), -99, 3])
    with pytest.raises(
        InputError, match=r"-99 in column 'y', first on line 22.*--missing -99.*--keep-codes"
    ):
        reading(content)
    assert np.isnan(reading(content, missing="-99").columns["y"][-2])


@pytest.mark.parametrize("options", [{}, {"missing": "-999.9", "keep_codes": True}])
def test_single_precision_keeps_its_decimals(tmp_path, options):
    pd.DataFrame({"y": np.float32([*VALUES, -999.9, 3.3])}).to_parquet(tmp_path / "a.parquet")
    values = read(tmp_path / "a.parquet", ["y"], ReadOptions(**options)).columns["y"]
    np.testing.assert_array_equal(values, [*VALUES, np.nan, 3.3])


@pytest.mark.parametrize("restart", [0, 0.25, 0.1])
@pytest.mark.parametrize("options", [{}, {"gaps": "ignore"}, {"gaps": "missing", "time": "t"}])
def test_a_clock_that_restarts_is_never_sorted(reading, restart, options):
    times = [*np.arange(25) / 2, *(restart + np.arange(15) / 2)]
    content = "t,y\n" + "".join(f"{t},{y}\n" for t, y in zip(times, VALUES, strict=True))
    with pytest.raises(InputError, match=r"lines 26 and 27.*--no-time") as refusal:
        reading(content, **options)
    assert "--gaps" not in str(refusal.value)
    np.testing.assert_array_equal(reading(content, time=False).columns["y"], VALUES)


def test_dates_sorted_as_text_are_put_in_order(reading):
    header, *rows = table("date,y", DAYS, "%d.%m.%Y,{y}").splitlines()
    np.testing.assert_array_equal(reading("\n".join([header, *sorted(rows)])).columns["y"], VALUES)


@pytest.mark.parametrize("delimiter", ",\t;")
def test_a_point_is_in_doubt_beside_dates_with_points(reading, delimiter):
    content = "date,y\n13.01.2024,7.100\n14.01.2024,8.250\n".replace(",", delimiter)
    with pytest.raises(InputError, match=re.escape("line 2, column 'y': '7.100' has either")):
        reading(content)
    assert reading(content, decimal="comma").columns["y"].tolist() == [7100, 8250]
    assert reading(content, decimal="point").columns["y"].tolist() == [7.1, 8.25]


def test_a_workbook_keeps_its_types_and_names_a_formula_with_no_value(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "book.xlsx"
    book.active.append(["date", "y", "twice"])
    for day, y in (("13.01.2024", 7.125), ("14.01.2024", "8,5"), ("15.01.2024", -1e-7)):
        book.active.append([day, y, "=B2*2"])
    book.save(path)
    assert read(path, ["y"], ReadOptions()).columns["y"].tolist() == [7.125, 8.5, -1e-7]
    with pytest.raises(InputError, match=r"line 2, .* is a formula with no stored value"):
        read(path, ["twice"], ReadOptions())
