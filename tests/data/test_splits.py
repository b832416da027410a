import numpy as np
import pytest

from signalbench.core.series import Series
from signalbench.data.dataset import load_dataset
from signalbench.data.settings import DataSettings
from signalbench.errors import InputError

ROWS = np.arange(1000.0)


def scenario(**settings):
    return load_dataset(DataSettings(**settings)).scenarios[0]


def bounds(splits):
    return [(len(split.training), split.first_scored, len(split.test)) for split in splits]


def test_origins_roll_through_the_last_rows(save):
    data = scenario(data=save(y=ROWS), column="y")
    assert bounds(data.splits(5, 1)) == [(700, 700, 800), (800, 800, 900), (900, 900, 1000)]


def test_a_short_series_has_one_origin(save):
    assert bounds(scenario(data=save(y=ROWS[:100]), column="y").splits(3, 1)) == [(70, 70, 100)]


def test_training_stops_where_the_first_prediction_is_made(save):
    data = scenario(data=save(y=ROWS), column="y", test_rows=37)
    assert bounds(data.splits(1, 5)) == [(959, 963, 1000)]


@pytest.mark.parametrize(("horizon", "expected"), [(1, (11, 11, 16)), (8, (8, 15, 16))])
def test_sixteen_rows_are_enough(save, horizon, expected):
    assert bounds(scenario(data=save(y=ROWS[:16]), column="y").splits(3, horizon)) == [expected]


def test_measured_inputs_come_late_and_known_ones_on_time(save):
    measured = np.where(ROWS == 497, np.nan, ROWS)
    path = save(y=ROWS, measured=measured, known=ROWS)
    data = scenario(data=path, column="y", inputs="measured", known_inputs="known")
    assert data.splits(1, 3)[0].at(3).test.inputs[500:502].tolist() == [[496, 500], [498, 501]]


@pytest.mark.parametrize(
    ("values", "settings", "message"),
    [
        (ROWS[:10], {}, "has 7 values to train on in its 10 rows, once 3 are held out"),
        (np.full(200, 5.0), {}, "column 'y' is constant, at 5,"),
        (ROWS[:50], {"test_rows": 60}, "has 0 values to train on"),
        (np.where(ROWS < 600, ROWS, np.nan), {}, "no value in the last 300 rows"),
    ],
)
def test_too_little_to_train_or_score_on_is_refused(save, values, settings, message):
    with pytest.raises(InputError, match=message):
        scenario(data=save(y=values), column="y", **settings).splits(1, 1)


def test_a_third_of_the_training_changes_lie_in_the_default_band(save):
    data = scenario(data=save(y=ROWS), column="y")
    assert data.stay_band(Series(ROWS[:11, None].cumsum(axis=0), np.empty((11, 0))), 1) == 4
