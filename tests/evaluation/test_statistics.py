"""Error rates of the intervals and verdicts, in simulations where the truth is known."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import signal, stats

from signalbench.evaluation.excess import excess_interval
from signalbench.evaluation.shortfall import gaps
from signalbench.measures.statistics import Errors, SeedLuck


def noise(rng, shape, persistence=0.0):
    """A stationary Gaussian AR(1) of variance 1 along the last axis."""
    shocks = rng.standard_normal(shape)
    shocks[..., 1:] *= np.sqrt(1 - persistence**2)
    return signal.lfilter([1], [1, -persistence], shocks)


def blocks(values):
    rows = values.shape[-1]
    return np.add.reduceat(values, np.linspace(0, rows, min(rows, 128) + 1)[:-1].astype(int), -1)


def league(rng, excesses, rows, persistence=0.0, exact=True):
    """Methods whose errors are the floor's plus their own; `excesses` is (methods, replicates)."""
    excesses = np.asarray(excesses, dtype=float)
    floor = noise(rng, (excesses.shape[1], rows), persistence)
    own = noise(rng, (*excesses.shape, rows), persistence) * np.sqrt(excesses)[..., None]
    return [
        Errors(
            blocks((floor + gap) ** 2),
            rows,
            blocks(floor**2),
            blocks(gap**2) if exact else None,
        )
        for gap in own
    ]


def worse(methods, labels):
    return [gap.worse for gap in gaps(methods, labels)]


def called_worse(methods, labels=None):
    order = np.argsort([method.total for method in methods])
    labels = [labels[place] if labels else place for place in order]
    return np.array(worse([methods[place] for place in order], labels))[np.argsort(order)]


@pytest.mark.parametrize(
    ("replicates", "rows", "persistence", "between"),
    [
        (1, 100, 0.5, 0),
        (1, 1000, 0, 0),
        (1, 1000, 0.9, 0),
        (2, 200, 0.5, 0),
        (2, 200, 0, 0.03),
        (3, 200, 0.5, 0.03),
        (10, 50, 0, 0.03),
    ],
)
@pytest.mark.parametrize("exact", [False, True])
def test_intervals_cover_gaussian_differences(replicates, rows, persistence, between, exact):
    rng, studies = np.random.default_rng(0), 2000  # a standard error of 0.5%
    floor = blocks(np.ones((replicates, rows)))
    extra = 0.5 + 0.1 * noise(rng, (studies, replicates, rows), persistence)
    extra += between * rng.standard_normal((studies, replicates, 1))
    low, high = np.transpose(
        [
            excess_interval(Errors(floor + gap, rows, floor, gap if exact else None))
            for gap in blocks(extra)
        ]
    )
    assert 0.93 <= np.mean((low < 0.5) & (high > 0.5)) <= 0.97


def test_the_interval_over_replicates_is_students():
    extra = np.array([0.30, 0.32, 0.27, 0.35])
    floor = np.ones((4, 50))
    interval = excess_interval(Errors(floor + extra[:, None], 50, floor))
    assert interval == pytest.approx(tuple(stats.ttest_1samp(extra, 0).confidence_interval()))


def test_a_skewed_excess_is_covered_better_than_by_students_interval():
    rng, ours, plain = np.random.default_rng(0), [], []
    for _ in range(600):
        (errors,) = league(rng, rng.exponential(0.3, (1, 5)), 300)
        ours.append(excess_interval(errors))
        plain.append(excess_interval(Errors(errors.loss, 300, errors.floor)))
    cover = [np.mean([low < 0.3 < high for low, high in found]) for found in (ours, plain)]
    assert cover[0] >= max(0.93, cover[1] + 0.02)


@pytest.mark.parametrize(
    ("methods", "replicates", "rows", "persistence", "fitted_numbers", "exact"),
    [
        (2, 1, 16, 0, None, False),
        (2, 1, 40, 0.5, None, False),
        (5, 1, 300, 0.8, None, True),
        (20, 1, 300, 0, None, True),
        (4, 2, 100, 0.5, 2, True),
        (5, 3, 100, 0, 1, True),
        (5, 5, 100, 0.5, 20, False),
    ],
)
def test_equally_good_methods_are_seldom_called_worse(
    methods, replicates, rows, persistence, fitted_numbers, exact
):
    rng, studies, alarms = np.random.default_rng(0), max(400, 4000 // methods), 0
    for _ in range(studies):
        excesses = np.full((methods, replicates), 0.5)
        if fitted_numbers:  # each fit is lucky or unlucky as a whole
            excesses *= rng.chisquare(fitted_numbers, excesses.shape) / fitted_numbers
        alarms += called_worse(league(rng, excesses, rows, persistence, exact)).any()
    assert alarms <= stats.binom.ppf(0.99, studies, 0.05)


@pytest.mark.parametrize(
    "excesses",
    [
        [[0.01], [0.2]],
        [[0.002, 0.004], [1.0, 3.0]],
        [[0.1, 0.1, 0.1], [0.3, 0.3, 0.3]],
        [[0.002, 0.004, 0.006], [0.15, 0.15, 0.15]],
        [[0.002, 0.004, 0.006], [0.3, 2.0, 40.0]],
    ],
)
def test_few_replicates_separate_clear_differences(excesses):
    rng = np.random.default_rng(0)
    good, bad = excesses
    found = [called_worse(league(rng, [good, good, good, bad], 2000))[-1] for _ in range(40)]
    assert np.mean(found) >= 0.9


def test_a_large_grid_neither_raises_false_alarms_nor_blunts_other_comparisons():
    rng, labels = np.random.default_rng(0), ["a", "b", *["grid"] * 30]
    alarms = [called_worse(league(rng, [[0.5]] * 32, 200), labels).any() for _ in range(100)]
    assert sum(alarms) <= stats.binom.ppf(0.99, 100, 0.05)
    leagues = [league(rng, [[0.1], [0.19], *[[0.1]] * 30], 1500) for _ in range(30)]
    grouped, apart = (sum(called_worse(one, by)[1] for one in leagues) for by in (labels, None))
    assert grouped > apart


@pytest.mark.parametrize(("replicates", "persistence"), [(1, 0.8), (3, 0)])
def test_the_interval_between_two_methods_covers(replicates, persistence):
    rng, covered = np.random.default_rng(0), []
    for _ in range(1000):
        methods = league(rng, [[0.25] * replicates, [1] * replicates], 1000, persistence)
        _, gap = gaps(methods, "ab")
        covered.append(gap.low < 2 / 1.25 - 1 < gap.high)
    # With replicates, each end is the further of two limits.
    assert 0.93 <= np.mean(covered) <= (0.97 if replicates == 1 else 0.995)


def test_an_interval_holds_its_estimate_and_does_not_promise_to_beat_the_floor():
    rng = np.random.default_rng(0)
    for _ in range(200):
        (errors,) = league(rng, rng.exponential(0.01, (1, rng.integers(1, 4))), 50)
        low, high = excess_interval(errors)
        excess = errors.total / errors.floor.mean() - 1
        assert min(excess, 0) <= low <= excess <= high and high >= 0


@pytest.mark.parametrize("exact", [False, True])
def test_a_method_that_is_always_far_off_has_an_interval_clear_of_the_floor(exact):
    (errors,) = league(np.random.default_rng(0), [[20, 30, 700]], 2000, exact=exact)
    assert 4 < excess_interval(errors)[0] < 20


def test_one_bad_fit_does_not_condemn_a_method():
    rng = np.random.default_rng(0)
    assert not called_worse(league(rng, [[0.01, 0.01, 0.01], [0.01, 0.01, 9]], 5000)).any()


@pytest.mark.parametrize("factor", [1, 1 + 1e-9])
def test_identical_methods_tie(factor):
    (errors,) = league(np.random.default_rng(0), [[0.1] * 3], 500)
    twin = Errors(errors.loss * factor, 500, errors.floor, errors.distance * factor)
    assert worse([errors, twin], "ab") == [False, False]


def test_two_tied_methods_that_are_alike_get_like_intervals():
    first, second = sorted(league(np.random.default_rng(0), [[1], [1]], 40), key=lambda m: m.total)
    _, one, other = gaps([first, second, replace(second, loss=second.loss * (1 + 1e-9))], "abc")
    assert one.low < -0.1 and (other.low, other.high) == pytest.approx((one.low, one.high))


def test_too_few_rows_separate_nothing():
    assert not called_worse(league(np.random.default_rng(0), [[0], [1000]], 15)).any()


def test_perfect_methods_tie_and_beat_the_rest():
    perfect, flawed = Errors(np.zeros((1, 64)), 64), Errors(np.ones((1, 64)), 64)
    assert worse([perfect, perfect, flawed], "abc") == [False, False, True]


@pytest.mark.parametrize("unit", [1e-24, 1e24])
def test_the_unit_of_measurement_changes_nothing(unit):
    methods = league(np.random.default_rng(0), [[0.01] * 3, [0.02] * 3, [0.6] * 3], 500)
    scaled = [Errors(m.loss * unit, 500, m.floor * unit, m.distance * unit) for m in methods]
    assert called_worse(scaled).tolist() == called_worse(methods).tolist()
    assert excess_interval(scaled[1]) == pytest.approx(excess_interval(methods[1]))


@pytest.mark.parametrize("events", [5, 40])
def test_rare_large_errors_do_not_make_a_steady_equal_look_worse(events):
    rng, alarms, chance = np.random.default_rng(0), 0, events / 2000
    for _ in range(400):
        steady, spiky = noise(rng, (2, 1, 2000)) ** 2
        spiky *= 0.5 + 0.5 * (rng.random(2000) < chance) / chance  # the same MSE
        alarms += called_worse([Errors(blocks(one), 2000) for one in (steady, spiky)]).any()
    assert alarms <= stats.binom.ppf(0.99, 400, 0.05)


@pytest.mark.parametrize(("rows", "horizon"), [(20, 10), (30, 30), (48, 8)])
def test_overlapping_errors_count_as_few(rows, horizon):
    rng, alarms, blind = np.random.default_rng(0), 0, 0
    for _ in range(400):
        sums = signal.lfilter(np.ones(horizon), 1, noise(rng, (3, 1, rows + horizon)))
        shared, *own = sums[..., horizon:]
        methods = [Errors((shared + one) ** 2, rows, overlap=horizon) for one in own]
        alarms += called_worse(methods).any()
        blind += called_worse([replace(one, overlap=1) for one in methods]).any()
    assert alarms <= stats.binom.ppf(0.99, 400, 0.05) and alarms < blind


@pytest.mark.parametrize("numbers", [1, 3, 30])
def test_one_replicate_covers_the_excess_over_training_series(numbers):
    rng, covered = np.random.default_rng(0), []
    for _ in range(400):
        (errors,) = league(rng, [[rng.chisquare(numbers) / 200]], 4000)
        low, high = excess_interval(replace(errors, trained_on=200))
        covered.append(low <= numbers / 200 <= high)
    assert sum(covered) >= stats.binom.ppf(0.01, 400, 0.95)


def test_an_interval_holds_its_gap_and_a_tie_is_of_one_kind():
    rng = np.random.default_rng(0)
    for _ in range(150):
        shape = rng.integers(2, 9), rng.integers(1, 4)
        excesses = rng.lognormal(-3, 3, (shape[0], 1)) * rng.lognormal(0, rng.random(), shape)
        methods = league(rng, excesses, rng.choice([16, 24, 400]), exact=rng.random() < 0.5)
        methods.sort(key=lambda one: one.total)
        first, *rest = gaps(methods, rng.integers(0, 5, len(methods)).tolist())
        assert not first.worse
        for gap, one in zip(rest, methods[1:], strict=True):
            assert -1 <= gap.low <= gap.value <= gap.high
            assert gap.value == pytest.approx(one.total / methods[0].total - 1)
            assert not (gap.replicates_needed and (gap.worse or gap.equivalent))


def network(rng, noise, typical, spread, fits, origins=1):
    """Each fit adds its own share to the squared `noise`, lognormal with this spread."""
    factors = typical * rng.lognormal(0, spread, origins + fits - 1)
    parts = np.array_split(noise**2, origins, axis=1)
    losses = [blocks(part * factor) for part, factor in zip(parts, factors, strict=False)]
    totals = np.array([loss.sum() for loss in losses])
    seeds = (factors[0], *factors[origins:])
    luck = SeedLuck(seeds, tuple(totals / totals.sum()))
    return Errors(np.hstack(losses), noise.size, luck=luck)


@pytest.mark.parametrize(
    ("spread", "fits", "origins"), [(0.02, 3, 1), (0.3, 3, 3), (1, 3, 1), (0.1, 2, 1), (0.4, 1, 1)]
)
def test_networks_that_differ_only_in_seed_are_seldom_called_worse(spread, fits, origins):
    rng, alarms, blind = np.random.default_rng(0), 0, 0
    for _ in range(300):
        shared = noise(rng, (1, 300))
        methods = [network(rng, shared, 1, spread, fits, origins) for _ in range(3)]
        alarms += called_worse(methods).any()
        blind += called_worse([replace(one, luck=None) for one in methods]).any()
    assert alarms <= 0.05 * 300 < blind


@pytest.mark.parametrize(("fits", "factor"), [(3, 1.2), (1, 4)])
def test_a_network_is_still_shown_to_beat_a_method_that_is_far_enough_behind(fits, factor):
    rng, found = np.random.default_rng(0), []
    for _ in range(50):
        shared = noise(rng, (1, 300))
        naive = Errors(blocks(factor * shared**2), 300)
        found.append(called_worse([network(rng, shared, 1, 0.01, fits), naive])[1])
    assert all(found)


def test_the_excess_of_one_fit_allows_for_its_seed():
    (errors,) = league(np.random.default_rng(0), [[0.2]], 20_000)
    lucky = replace(errors, luck=SeedLuck((0.2, 0.3, 0.4)))
    assert excess_interval(errors)[1] < 0.25 and excess_interval(lucky)[1] > 0.4


def test_the_replicates_that_would_settle_a_tie_do():
    def study(replicates):
        excesses = np.array([[0.1], [0.115]]) * rng.lognormal(0, 0.1, (2, replicates))
        return gaps(sorted(league(rng, excesses, 500), key=lambda one: one.total), "ab")[1]

    rng = np.random.default_rng(0)
    needed = int(np.median([n for _ in range(60) if (n := study(3).replicates_needed)]))
    assert 10 <= needed <= 100
    assert np.mean([gap.worse or gap.equivalent for gap in map(study, [2 * needed] * 40)]) > 0.7
