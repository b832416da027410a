import datetime
import re

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from signalbench.data.reading import formats
from signalbench.data.reading.options import ReadOptions
from signalbench.data.reading.recording import read
from signalbench.errors import InputError

DAYS = pd.date_range("2024-01-25", periods=12)
VALUES = [1013.82, -2.5, np.nan, 4.0, 0.125, 7.75, 1200.5, 8.0, 9.5, 3.25, 2.0, 1.5]
NAN = np.nan


def lines(date="%Y-%m-%d", delimiter=",", missing="", number=str, header=("date", "level")):
    cells = [missing if np.isnan(value) else number(value) for value in VALUES]
    return [delimiter.join(row) for row in [header, *zip(DAYS.strftime(date), cells, strict=True)]]


def text(rows, end="\n"):
    return end.join(rows) + end


def timed(times):
    return text(["time,level", *(f"{time},{i}" for i, time in enumerate(times))])


def decimal_comma(value):
    return str(value).replace(".", ",")


@pytest.fixture
def reading(tmp_path):
    def reading(content, name="file.csv", **options):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read(path, ["level"], ReadOptions(**options))

    return reading


CLEAN = lines()
SAVED = {
    "clean": text(CLEAN),
    "tabs": text(lines(delimiter="\t")),
    "spaces": text(lines(delimiter="   ", missing="NA")),
    "semicolons": text(lines("%d.%m.%Y", ";", number=decimal_comma)),
    "quoted commas": text(lines(number=lambda value: f'"{decimal_comma(value)}"')),
    "thousands": text(lines(number=lambda value: f'"{value:,}"')),
    "units": text(lines(number=lambda value: f"{value} °C".replace("-", "\u2212"))),
    "byte-order mark": "\ufeff" + text(CLEAN),
    "Windows": text(CLEAN, "\r\n"),
    "doubled line ends": text(CLEAN, "\r\r\n"),
    "title": text(['Level, at the 5" gauge', "level", "", *CLEAN]),
    "separator hint": text(["sep=;", *lines(delimiter=";")]),
    "blank lines": text([*CLEAN[:4], "", "  ", ",", *CLEAN[4:], "", ""]),
    "comments": text(["# logger 4", *CLEAN[:4], "# restarted", *CLEAN[4:]]),
    "row of units": text([CLEAN[0], "yyyy-mm-dd,m", *CLEAN[1:]]),
    "row of dashes": text([CLEAN[0], ",-", *CLEAN[1:]]),
    "footer": text([*CLEAN, "Total,2247.9", "Source: the 2024 survey"]),
    "header spelling": text(lines(header=(" Date", " LEVEL "))),
    "newest first": text([CLEAN[0], *CLEAN[:0:-1]]),
    "trailing delimiter": text([line + "," for line in CLEAN]),
    "remarks and no time": text([line.split(",")[1] + ",checked" for line in CLEAN]),
    "one column": text([line.split(",")[1] for line in CLEAN]),
    "one column, quoted blank": text([line.split(",")[1] or '""' for line in CLEAN]),
    "one column, commas": text([decimal_comma(line.split(",")[1]) for line in CLEAN]),
    "one column, double spaced": text([line.split(",")[1] for line in CLEAN], "\n\n"),
    **{word: text(lines(missing=word)) for word in ("NA", "n/a", "NaN", "null", "#N/A", "-9999")},
    **{
        form: text(lines(form, ";"))
        for form in (
            *("%d/%m/%Y", "%m/%d/%Y", "%m/%d/%y", "%Y%m%d", "%d-%b-%y", "%b %d, %Y"),
            *("%A %d %B %Y", "%Y-%m-%dT%H:%M:%SZ", "%m/%d/%Y %I:%M %p"),
        )
    },
}


@pytest.mark.parametrize("name", SAVED)
def test_a_file_as_people_save_it_gives_the_clean_values(reading, name):
    np.testing.assert_array_equal(reading(SAVED[name]).columns["level"], VALUES)


def test_workbooks_and_parquet_give_the_clean_values(tmp_path):
    frame = pd.DataFrame({"date": DAYS, "Level": VALUES})
    frame.set_index("date")[::-1].to_parquet(tmp_path / "file.parquet")
    with pd.ExcelWriter(tmp_path / "file.xlsx") as book:
        pd.DataFrame({"about": ["a gauge"]}).to_excel(book, sheet_name="notes")
        frame.to_excel(book, sheet_name="data", startrow=3, startcol=1)
    for path in tmp_path.iterdir():
        recording = read(path, ["level"], ReadOptions())
        np.testing.assert_array_equal(recording.columns["level"], VALUES)
        assert recording.clock.labels(1)[-2:] == ["2024-02-05", "2024-02-06"]


def test_two_sheets_with_the_column_need_a_choice(tmp_path):
    book = openpyxl.Workbook()
    for sheet, value in ((book.active, 1), (book.create_sheet("other"), 2)):
        sheet.append(["date", "level"])
        sheet.append([datetime.date(2024, 1, 1), value])
    book.save(tmp_path / "two.xlsx")
    with pytest.raises(InputError, match="--sheet NAME"):
        read(tmp_path / "two.xlsx", ["level"], ReadOptions())
    assert read(tmp_path / "two.xlsx", ["level"], ReadOptions(sheet="other")).columns["level"] == 2


AUTUMN = [f"2024-10-27 {hour:02}:00" for hour in (0, 1, 1, 2, 3)]
SPRING = [f"2024-03-31 {hour:02}:00" for hour in (0, 2, 3, 4, 5)]
EITHER = [f"01/{number:02}/2024" for number in range(1, 7)]
REFUSED = [
    (timed([0, 1, 11]), "lines 3 and 4, column 'time': there is a gap of 10 steps from '1' to"),
    (timed([0, 1, 2, 3, 4.5]), "lines 5 and 6, column 'time': there is an uneven gap"),
    (timed(AUTUMN), "lines 3 and 4, column 'time': the time '2024-10-27 01:00' is repeated"),
    (timed(SPRING), "if clocks went forward"),
    (timed(EITHER), "line 3, column 'time': day and month could be either way round"),
    (timed(["2024-02-28", "2024-02-29", "2024-02-30"]), "line 4, column 'time': '2024-02-30' is"),
    (timed(["2024-01-01", "", "2024-01-03"]), "line 3, column 'time': the time is missing"),
    (timed(["2024-01-01", "2024-01-02", "2024-01-05"]), "a gap of 3 steps"),
    ("level\n1\nabout 2\n3\n", "line 3, column 'level': 'about 2' is not a number"),
    ("a,level\n1,1\na,level\n2,2\n", "line 3: 'a' is text among the data"),
    ("level\n1\ninf\n3\n", "line 3, column 'level': 'inf' is infinite"),
    ("level\n1\n1e200\n", "line 3, column 'level': '1e200' is infinite or beyond"),
    ("a,level\n1,1\nsensor,off\n3,3\n", "line 3: 'sensor' is text among the data"),
    (
        "a;level\n1;1.5\n2;2,5\n",
        "line 3, column 'level': '2,5' is not written with a decimal point",
    ),
    ('a,level\n1,"1,120"\n2,963\n', "line 2, column 'level': '1,120' has either a decimal mark"),
    ("a,level\n1,1,5\n2,2,5\n", "line 2 has 3 cells and the header has 2"),
    ("level\n5 %\n5 €\n", "line 3, column 'level': '5 €' is not in the unit"),
    ('a,level\n1,"2\n3,4\n', "line 2: unexpected end of data; look for a stray quote"),
    ("level,level\n1,2\n", "columns 1 and 2 are both named 'level'"),
    ("date,levels\n1,2\n", "did you mean 'levels'?"),
    ("1,2\n3,4\n", "it has no header"),
    ("level\n", "it has no rows under its header"),
    ("", "it is empty"),
    ("Дата\n1\n".encode("cp1251"), "--encoding cp1251"),
]


@pytest.mark.parametrize(("content", "message"), REFUSED, ids=[case[1] for case in REFUSED])
def test_what_is_ambiguous_or_broken_is_refused_with_its_cause(reading, content, message):
    with pytest.raises(InputError, match=re.escape(message)):
        reading(content)


@pytest.mark.parametrize(
    ("content", "options", "values"),
    [
        (timed([0, 1, 4]), {"gaps": "missing"}, [0, 1, NAN, NAN, 2]),
        (timed([0, 1, 4]), {"gaps": "ignore"}, [0, 1, 2]),
        (timed([4, 1, 1]), {"time": False}, [0, 1, 2]),
        (timed(AUTUMN), {"timezone": "Europe/London"}, [0, 1, 2, 3, 4]),
        (timed(AUTUMN[::-1]), {"timezone": "Europe/London"}, [4, 3, 2, 1, 0]),
        (timed(SPRING), {"timezone": "Europe/London"}, [0, 1, 2, 3, 4]),
        (timed(EITHER), {"date_order": "dmy"}, range(6)),
        ('a,level\n1,"1,120"\n2,963\n', {"decimal": "point"}, [1120, 963]),
        ("level\n1\noff\n-1\n", {"missing": ["off", "-1"]}, [1, NAN, NAN]),
        ("°C,level\n1,2\n".encode("cp1252"), {"encoding": "cp1252"}, [2]),
    ],
)
def test_each_remedy_works(reading, content, options, values):
    np.testing.assert_array_equal(reading(content, **options).columns["level"], values)


@pytest.mark.parametrize(
    ("times", "step", "following"),
    [
        (pd.bdate_range("2024-01-01", periods=10).date, "1 working day", "2024-01-15"),
        (pd.date_range("2023-11-30", periods=5, freq="ME").date, "1 month", "2024-04-30"),
        (pd.date_range("2024-01-01", periods=14, freq="30D").date, "30 days", "2025-02-24"),
        (["2023-Q3", "2023-Q4", "2024-Q1"], "1 quarter", "2024-Q2"),
        (["2020-W52", "2020-W53", "2021-W01"], "1 week", "2021-W02"),
        (
            pd.date_range("2024-10-27", periods=4, freq="h", tz="Europe/London"),
            "1 hour",
            "2024-10-27 03:00:00+00:00",
        ),
        ([f"{hour % 24}:00" for hour in range(20, 44)], "1 hour", "20:00"),
        ([0.1, 0.2, 0.3], "0.1", "0.4"),
        ([1700000000001, 1700000000002], "1", "1700000000003"),
        (["Nov-68", "Dec-68", "Jan-69"], "1 month", "Feb-69"),
        (["30/12/68", "31/12/68", "01/01/69"], "1 day", "02/01/69"),
    ],
)
def test_calendar_steps_are_even_steps(reading, times, step, following):
    recording = reading(timed(times), time="time")
    assert recording.columns["level"].tolist() == list(range(len(times)))
    assert (str(recording.clock.step), recording.clock.labels(1)[-1]) == (step, following)


@pytest.mark.parametrize(
    ("form", "options", "added"),
    [("{}", {"timezone": "Europe/Oslo"}, ""), ("{}+02:00", {}, "+02:00")],
)
def test_added_times_are_on_the_files_own_clock(reading, form, options, added):
    times = [form.format(f"2024-07-01T{hour:02}:00:00") for hour in (0, 1, 2, 4)]
    labels = reading(timed(times), gaps="missing", **options).clock.labels(1)
    three, five = (f"2024-07-01T{hour:02}:00:00{added}" for hour in (3, 5))
    assert labels == [*times[:3], three, times[3], five]


@pytest.mark.parametrize(
    "content",
    [
        "year,month,level\n2024,1,2\n2023,12,1\n2023,11,0\n",
        "day,clock,level\n2024-01-02,00:00,2\n2024-01-01,23:00,1\n2024-01-01,22:00,0\n",
    ],
)
def test_a_time_may_be_spread_over_columns(reading, content):
    assert reading(content).columns["level"].tolist() == [0, 1, 2]


def test_what_was_decided_is_said(reading):
    assert "the first on line 4" in reading(SAVED["one column"]).notes[-1]
    assert "-9999 was read as a code for missing" in reading(SAVED["-9999"]).notes[-1]
    holiday = pd.bdate_range("2024-01-01", periods=30).delete(12).date
    assert "1 of the intervals are not 1 working day" in reading(timed(holiday)).notes[-1]


def test_a_code_for_missing_is_a_value_among_values_like_it(reading):
    values = np.arange(-110.0, -90.0)
    assert (reading(text(["level", *map(str, values)])).columns["level"] == values).all()


def test_too_many_rows_are_refused_before_any_is_parsed(reading, monkeypatch):
    monkeypatch.setattr("signalbench.data.reading.text.tabulate", None)
    with pytest.raises(InputError, match="past the limit of 1,000,000 rows"):
        reading("level\n" + "1\n" * (formats.MOST_ROWS + 1000))


def test_a_gap_cannot_be_filled_past_the_limit(reading):
    with pytest.raises(InputError, match="rows, with its gaps filled"):
        reading(timed([0, 1, 2, 10**12]), gaps="missing")


CELLS = ["", "1", "2", "2.5", "3,5", "NA", "x", '"', "2024-01-01", "2024-01-02", "1/2/03", "10:00"]


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(rows=st.lists(st.lists(st.sampled_from(CELLS), max_size=3), max_size=5))
def test_any_text_is_read_or_refused_plainly(tmp_path_factory, rows):
    path = tmp_path_factory.getbasetemp() / "any.csv"
    path.write_text(text(["time;level", *map(";".join, rows)]))
    try:
        values = read(path, ["level"], ReadOptions()).columns["level"]
    except InputError as error:
        assert str(path) in str(error)
    else:
        assert set(values[np.isfinite(values)]) <= {1, 2, 2.5, 3.5}
