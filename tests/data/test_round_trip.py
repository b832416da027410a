"""A series written in a random way is read back exactly, or refused with a remedy that works."""

import csv
import io
import random
import re

import numpy as np
import pandas as pd

from signalbench.data.reading.options import ReadOptions
from signalbench.data.reading.recording import read
from signalbench.errors import InputError

# The formats of the time's columns, by name, and the steps that they can show.
TIMES = [
    ({}, ["D"]),
    ({"t": "{i}"}, ["D"]),
    ({"Time (s)": "{i}5"}, ["D"]),
    ({"date": "%Y-%m-%d"}, ["D", "B", "7D", "MS", "ME", "QS"]),
    ({"Datum": "%d.%m.%Y"}, ["D", "B", "MS"]),
    ({"day": "%m/%d/%Y"}, ["D", "7D", "MS"]),
    ({"stamp": "%d-%b-%y"}, ["D", "ME"]),
    ({"stamp": "%Y%m%d"}, ["D", "B"]),
    ({"stamp": "%Y-%m-%dT%H:%M:%S+05:30"}, ["h", "15min", "D"]),
    ({"stamp": "%Y-%m-%d %H:%M CET"}, ["h", "D"]),
    ({"date": "%d/%m/%Y", "time": "%H:%M"}, ["h", "15min"]),
    ({"year": "%Y", "month": "%-m"}, ["MS", "QS"]),
    ({"YY": "%Y", "MM": "%m", "DD": "%d", "hh": "%H", "mm": "%M"}, ["h", "15min", "D"]),
]


def written(seed):
    """A file's bytes, its column's name, the values, and the options that settle any doubt."""
    pick = (draw := random.Random(seed)).choice
    count, (forms, steps) = pick([14, 30, 70]), pick(TIMES)
    start = pd.Timestamp("2019-01-01") + pd.Timedelta(days=draw.randrange(900))
    times = pd.date_range(start, periods=count, freq=pick(steps))
    level, spread, digits = pick([(15, 1, 1), (0, 5, 3), (40, 3, 3), (2000, 40, 0), (1, 0.1, 6)])
    values = np.array([round(draw.gauss(level, spread), digits) for _ in times])
    values[draw.sample(range(count - 1), pick([0, 1, 3]))] = np.nan
    delimiter, mark = pick(",;\t| "), pick([".", ".", ","])
    code = pick(["NA", "NaN", "null", "#N/A", "-999", "-9999", "99999", "-999.9", ""])
    code = code or ("NA" if delimiter == " " else "")
    name = pick(["y", "Niveau_d'eau", "Temp°C", "flow (m³/s)"])
    columns = {
        key: [t.strftime(f).format(i=i) for i, t in enumerate(times)] for key, f in forms.items()
    }
    cells = [code if np.isnan(value) else f"{value:.{digits}f}" for value in values]
    others = {
        "area": ["Total"] * count,
        "ticket": [f"#{i}" for i in range(count)],
        "note": [pick(["ok", "mean of 2, rounded", "two\nlines"]) for _ in times],
    }
    added = {name: [cell.replace(".", mark) for cell in cells]}
    added |= {key: others[key] for key in draw.sample(list(others), pick([0, 0, 1, 2]))}
    columns = pick([columns | added, added | columns])
    rows = [list(row) for row in zip(*columns.values(), strict=True)]
    if forms:
        rows = pick([rows, rows[::-1], draw.sample(rows, count)])
    above = pick([[], [], [["Station 12 export"], []], [["# made in 2024"]]])
    units = pick([[], [], [["m" if key == name else "unit" for key in columns]]])
    footers = [[], [], [[]], [["Source: survey"]]]
    if next(iter(columns)) != name:
        footers.append([["Sum", *("812" if key == name else "-" for key in list(columns)[1:])]])
    text = io.StringIO()
    quoting, end = pick([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]), pick(["\n", "\r\n"])
    writer = csv.writer(text, delimiter=delimiter, quoting=quoting, lineterminator=end)
    writer.writerows([*above, list(columns), *units, *rows, *pick(footers)])
    content = text.getvalue().encode(pick(["utf-8", "utf-8-sig", "utf-16", "cp1252"]))
    order = "mdy" if "%m/%d" in str(forms) else "dmy"
    return (
        content,
        name,
        values,
        {"decimal": "point" if mark == "." else "comma", "date_order": order},
    )


def test_a_series_is_read_back_exactly_or_refused_with_its_remedy(tmp_path, seeds=range(100)):
    path, refused = tmp_path / "series.txt", 0
    for seed in seeds:
        content, name, values, truth = written(seed)
        path.write_bytes(content)
        options = {}
        while True:
            try:
                found = read(path, [name], ReadOptions(**options)).columns[name]
                break
            except InputError as error:
                asked = re.search(r"line \d+.* use --(decimal|date-order) ", str(error))
                key = asked and asked[1].replace("-", "_")
                assert key and key not in options, f"seed {seed}: {error}"
                options[key] = truth[key]
        refused += bool(options)
        np.testing.assert_array_equal(found, values, err_msg=f"seed {seed}")
    assert refused < len(seeds) / 4
