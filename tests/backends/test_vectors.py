"""The vector functions, random numbers, resampling and quantiles, at each vector width."""

import ctypes
import platform
from pathlib import Path

import numpy as np
import pytest
from numpy._core._multiarray_umath import __cpu_features__
from scipy import stats

from signalbench.backends.c import build
from signalbench.filters.particles import kernel

TARGETS = {"native": None}
if platform.machine() == "x86_64":
    TARGETS["sse2"] = "-march=x86-64"
    if __cpu_features__["AVX512F"]:
        TARGETS["avx2"] = "-march=haswell"


@pytest.fixture(scope="module", params=TARGETS)
def call(request):
    folder = Path(kernel.__file__).parent
    header = "".join(f'#include "{folder / name}"\n' for name in ("cloud.h", "quantiles.h"))
    with pytest.MonkeyPatch.context() as patch:
        if TARGETS[request.param]:
            patch.setenv("SIGNALBENCH_CFLAGS", TARGETS[request.param])
        library = build.load(Path(__file__).with_name("probe.c"), header)

    def call(name, *arguments):
        passed = (ctypes.c_long(a) if isinstance(a, int) else a.ctypes for a in arguments)
        return getattr(library, name)(*passed)

    return call


def stream(seed):
    return np.random.default_rng(seed).bit_generator.random_raw(32)


def mapped(call, name, x):
    x = np.resize(np.array(x, float), 16 * -(-len(x) // 16))
    call(name, len(x), x, out := np.empty_like(x))
    return x, out


def test_exp_and_log_match_libm(call):
    x, got = mapped(call, "exp_of", np.linspace(-707, 708, 20_001))
    np.testing.assert_allclose(got, np.exp(x), rtol=1e-15)
    x, got = mapped(call, "log_of", [*np.geomspace(1e-320, 1e308, 9999), *np.linspace(0.5, 2, 999)])
    np.testing.assert_allclose(got, np.log(x), rtol=1e-15)


@pytest.mark.parametrize("name", ["expm1", "log1p"])
def test_expm1_and_log1p_keep_their_digits_near_zero(call, name):
    sizes = np.geomspace(1e-300, 0.99, 2000)
    x, got = mapped(call, f"{name}_of", [*sizes, *-sizes, *np.linspace(-0.9, 9, 999)])
    np.testing.assert_allclose(got, getattr(np, name)(x), rtol=1e-14)


def test_exp_and_log_keep_special_values(call):
    special = [np.nan, np.inf, -np.inf, 0, -1000, 1000]
    np.testing.assert_equal(
        mapped(call, "exp_of", special)[1][:6], [np.nan, np.inf, 0, 1, 0, np.inf]
    )
    expected = [np.nan, np.inf, np.nan, -np.inf, np.nan]
    np.testing.assert_equal(mapped(call, "log_of", special)[1][:5], expected)


@pytest.mark.parametrize("name", ["sin", "cos"])
def test_sine_and_cosine_match_libm(call, name):
    x, got = mapped(call, f"{name}_of", [*np.linspace(-20, 20, 4001), *np.geomspace(1, 1e12, 999)])
    np.testing.assert_allclose(got, getattr(np, name)(x), rtol=0, atol=1e-15)


def test_a_lane_is_numpys_sfc64(call):
    reference, state = np.random.SFC64(3), stream(0)
    state[:: call("lanes")][:4] = reference.state["state"]["state"]
    call("bits", 1000, state, got := np.empty(1000, np.uint64))
    np.testing.assert_array_equal(got, reference.random_raw(1000))


def test_normals_are_normal_out_to_the_tails(call):
    size, state = 2**22, stream(1)
    z, beyond, limits = np.empty(size, np.float32), 0, np.array([3, 4, 4.5, 5])
    for _ in range(8):
        call("normals", size, state, z)
        tails = z[np.abs(z) > 3, None]
        beyond += np.array([(tails > limits).sum(axis=0), (tails < -limits).sum(axis=0)])
    expected = 8 * size * stats.norm.sf(limits)
    assert (np.abs(beyond - expected) < 4 * np.sqrt(expected)).all()
    z = z.astype(float)
    assert abs(z.mean()) < 4 / size**0.5
    assert abs(z.var() - 1) < 4 * (2 / size) ** 0.5
    assert stats.kstest(z[:200_000], "norm").pvalue > 1e-3
    for lag in (1, 2 * call("lanes"), 4 * call("lanes")):  # the next lane, the pair, the next draw
        for values in (z, (z**2 - 1) / 2**0.5):
            assert abs(values[lag:] @ values[:-lag]) < 4 * size**0.5


@pytest.mark.parametrize("name", ["counts", "vector_counts", "block_counts"])
def test_poisson_counts_are_the_quantiles(call, name):
    random = np.random.default_rng(0)
    rate, z = 10 ** random.uniform(-2, 4, 20_000), random.standard_normal(20_000)
    call(name, len(z), rate, z, got := np.empty(len(z)))
    np.testing.assert_array_equal(got, stats.poisson.ppf(stats.norm.cdf(z), rate))


def test_a_large_count_steps_just_where_its_distribution_function_does(call):
    random, size = np.random.default_rng(0), 16_000
    p = np.append(random.uniform(0, 0.5, size // 2), 10 ** random.uniform(-9, -1, size // 2))
    n = np.ceil(12 * 1e4 ** random.random(size) ** 2 / p)
    exact = stats.binom(n, p)
    k = np.floor(exact.mean() + exact.std() * random.uniform(-8, 8, size)).clip(0, n - 1)
    step = np.where(k < n * p, stats.norm.ppf(exact.cdf(k)), stats.norm.isf(exact.sf(k)))
    reached = np.abs(step) < 8.6  # by a normal draw
    for side in (0, 1):
        z = np.where(reached, step + (side - 0.5) * 1e-5, 0)
        call("large_counts", size, n * p, p, z, got := np.empty(size))
        np.testing.assert_array_equal(got[reached], k[reached] + side)


@pytest.mark.parametrize("count", [1, 2, 15, 16, 17, 255, 257, 1000])
def test_resampling_is_systematic_and_skips_zero_weights(call, count):
    random, width = np.random.default_rng(count), 16 * -(-count // 16)
    for trial in range(30):
        log_weight = np.full(width, -np.inf)
        log_weight[:count] = random.normal(-1e4, [0, 1, 30][trial % 3], count)
        log_weight[random.permutation(count)[: count * (trial % 4) // 4]] = -np.inf
        weight = np.exp(log_weight - log_weight.max())
        cumulative, ancestors = np.empty(width), np.empty(width + 2, np.int32)
        facts = np.array([log_weight.max(), 0])
        call(
            "weigh_and_resample",
            count,
            width,
            stream(trial),
            log_weight,
            cumulative,
            ancestors,
            facts,
        )
        np.testing.assert_allclose(cumulative, weight.cumsum(), rtol=1e-5, atol=1e-30)
        assert facts[0] == pytest.approx(weight.sum() ** 2 / (weight @ weight), rel=1e-5)
        levels = (np.arange(count) + 1 - facts[1]) / count * cumulative[-1]
        np.testing.assert_array_equal(ancestors[:count], cumulative.searchsorted(levels))
        assert weight[ancestors[:count]].all() and ancestors[:width].max() < count


@pytest.mark.parametrize("draw", ["standard_normal", "standard_cauchy", "poisson"])
def test_summaries_are_the_weighted_moments_and_quantiles(call, draw):
    random = np.random.default_rng(0)
    for width in (16, 48, 1024):
        x, weight = 1e6 + getattr(random, draw)(size=width), random.exponential(size=width) ** 2
        x[-3:], weight[-3:] = [np.nan, np.inf, -1e300], 0
        weight /= weight.sum()
        call("summary", width, weight, x, np.empty(3 * width), got := np.empty(4))
        x, weight = x[:-3], weight[:-3]
        band = np.quantile(x, [0.025, 0.975], weights=weight, method="inverted_cdf")
        np.testing.assert_allclose(got[:2], [weight @ x, weight @ (x - weight @ x) ** 2], rtol=1e-9)
        np.testing.assert_array_equal(got[2:], band)
