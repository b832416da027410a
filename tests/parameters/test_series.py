"""What counts as one series, and as several."""

import numpy as np
import pandas as pd
import pytest

import signalbench as sb
from signalbench.models.tables import split_series

Y = np.sin(np.arange(12.0))
DAYS = pd.date_range("2021-03-01", periods=13)


@pytest.mark.parametrize(
    ("index", "message"),
    [
        (pd.Index(range(2001, 1989, -1)), "oldest first"),
        (pd.Index([*range(6), *range(6)], name="t"), "oldest first"),
        (DAYS.delete(5), "jumps from 2021-03-05"),
        (pd.Index(np.delete(np.arange(1990, 2003), 4), name="year"), "jumps from 1993"),
        (pd.period_range("2020-01", periods=13, freq="M").delete(3), "jumps from 2020-03"),
        (pd.bdate_range("2021-03-01", periods=32).delete(range(4, 24)), "jumps"),
        (pd.MultiIndex.from_product([["a", "b"], range(6)]), "several series"),
    ],
)
def test_rows_that_do_not_follow_one_another_are_refused(index, message):
    with pytest.raises(sb.InputError, match=message):
        sb.kalman_filter(sb.NoisyAR1(), pd.Series(Y, index))


@pytest.mark.parametrize(
    "index",
    [
        pd.RangeIndex(11, -1, -1),
        pd.Index(np.arange(12) ** 2),
        pd.bdate_range("2021-03-01", periods=13).delete(5),
        pd.date_range("2021-01-31", periods=12, freq="ME"),
        pd.date_range("2021-03-20", periods=12, tz="Europe/Oslo"),
        pd.MultiIndex.from_product([range(2000, 2003), range(1, 5)], names=["year", "quarter"]),
    ],
)
def test_row_numbers_trading_days_and_calendars_are_one_series(index):
    ours, plain = (sb.kalman_filter(sb.NoisyAR1(), y) for y in (pd.Series(Y, index), Y))
    assert ours.log_likelihood == plain.log_likelihood


@pytest.mark.parametrize("time_first", [False, True])
def test_two_levels_are_split_by_the_one_that_is_not_the_time(time_first):
    index = pd.MultiIndex.from_product([["b", "a"], DAYS[:6]])
    y = pd.Series(Y, index).swaplevel().sort_index() if time_first else pd.Series(Y, index)
    own, inputs, *_ = split_series(1, y, 2 * y.to_numpy(), None, None)["a"]
    assert own.index.equals(DAYS[:6]) and [*own] == [*Y[6:]] == [*inputs / 2]


def test_a_list_of_rows_is_one_series():
    assert len(split_series(2, [[1, 2], [3, 4], [5, 6]], None, None, None)) == 1
    assert len(split_series(1, [[1, 2], [3, 4], [5, 6]], None, None, None)) == 3
