"""Exported filters, built as strict C99, give the answers that Python gives."""

import ctypes
import shutil
import subprocess

import numpy as np
import pytest
import sympy

import signalbench as sb
from signalbench.models.tracing import trace

STRICT = ["-std=c99", "-pedantic-errors", "-Wall", "-Wextra", "-Werror"]
SANITIZED = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
TARGETS = {
    "gcc": (["gcc", "-O1", *SANITIZED], []),
    "clang": (["clang", "-O1", "-fsanitize=undefined", "-fsanitize-trap=undefined"], []),
    "arm": (["aarch64-linux-gnu-gcc", "-O1", "-static"], ["qemu-aarch64"]),
}
NAMES = ('tilt */ "°" ??/\n\\', "Tilt")


class Pendulum(sb.Model):
    """With uneven times, an input for each reading, an angle, and names that are no C."""

    state_names = NAMES
    input_count = 2

    def initial(self):
        return sb.Normal([1, 0], 0.1)

    def transition(self, x, step):
        moved = step.integrate(lambda z: [z[1], step.inputs[0] / 9 - sympy.sin(z[0])], x)
        return sb.Normal(moved, 0.01 * step.dt)

    def observation(self, x, step):
        return sb.Normal([sympy.atan2(x[0], 2), step.inputs[1] * x[1]], [0.01, 0.2])


class Outbreaks(sb.Model):
    """It calls every sampler."""

    def initial(self):
        return sb.Poisson(30)

    def transition(self, x, step):
        arrivals = step.draw(sb.NegativeBinomial(9, 20)) + 5 * step.draw(sb.Bernoulli(0.1))
        return sb.Exactly(arrivals + step.draw(sb.Binomial(x, 0.8)))

    def observation(self, x, step):
        return sb.Poisson(x / 2)


CASES = {
    "matrices": (sb.LinearGaussian(0.5 * np.eye(7) + 0.05, input_matrix=np.ones((7, 1))), "kalman"),
    "extended": (Pendulum(), "extended_kalman", {"robust": True}),
    "unscented": (sb.NonlinearGrowth(), "unscented_kalman"),
    "iterated": (sb.Ricker(), "iterated_kalman"),
    "switching": (sb.RegimeSwitching(), "switching_kalman"),
    "bootstrap": (Pendulum(), "bootstrap", {"particles": 2000}),
    "counts": (Outbreaks(), "bootstrap", {"particles": 2000}),
}


def start(case):
    model, method, *settings = CASES[case]
    return sb.live(model, method, **(settings[0] if settings else {}))


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    def folder(case):
        if not (path := root / case).exists():
            start(case).export(path)
        return path

    root = tmp_path_factory.mktemp("exported")
    return folder


def run_example(folder, compiler, emulator=()):
    if not all(map(shutil.which, [compiler[0], *emulator])):
        pytest.skip(f"needs {compiler[0]} {' '.join(emulator)}")
    sources = [*folder.glob("*.c"), folder / "example" / "main.c"]
    built = subprocess.run(
        [*compiler, *STRICT, *sources, "-lm", "-o", folder / "check"],
        capture_output=True,
        text=True,
    )
    assert built.returncode == 0, built.stderr
    return subprocess.run([*emulator, folder / "check"], capture_output=True, text=True)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("case", CASES)
def test_the_example_passes(exported, case, target):
    done = run_example(exported(case), *TARGETS[target])
    assert done.returncode == 0, done.stdout[-300:] + done.stderr
    assert float(done.stdout.split()[-3]) < (1e-5 if CASES[case][1] != "bootstrap" else 0.4)


@pytest.mark.parametrize("case", ["extended", "bootstrap"])
def test_the_example_fails_for_a_filter_that_is_off(exported, case, tmp_path):
    folder = shutil.copytree(exported(case), tmp_path / "off")
    text = (folder / "filter.c").read_text()
    (folder / "filter.c").write_text(text.replace("= described[i]", "= described[i] + 0.1"))
    done = run_example(folder, ["cc"])
    assert done.returncode == 1 and "FAILED" in done.stdout


def test_names_stay_text(exported):
    printed = run_example(exported("extended"), ["cc"]).stdout
    assert all(f", {name} " in printed for name in NAMES)
    assert "FILTER_STATE_TILT_0,\n" in (exported("extended") / "filter.h").read_text()


@pytest.mark.parametrize("case", ["iterated", "counts"])
def test_there_are_two_functions_and_no_globals_or_allocation(exported, case, tmp_path):
    subprocess.run(["cc", "-c", exported(case) / "filter.c"], cwd=tmp_path, check=True)
    listed = subprocess.check_output(["nm", "-P", tmp_path / "filter.o"], text=True)
    kinds = {line.split()[0].lstrip("_"): line.split()[1] for line in listed.splitlines()}
    assert {name for name, kind in kinds.items() if kind == "T"} == {"filter_init", "filter_step"}
    assert not set(kinds.values()) & set("bBdDC")
    assert not [name for name in kinds if "alloc" in name]


@pytest.mark.parametrize("name", ["live", "Row", "step"])
def test_any_name_may_be_the_prefix(name, tmp_path):
    sb.live(sb.NoisyAR1(), "kalman").export(tmp_path / "out", name=name)
    assert f"void {name}_init({name}_state" in (tmp_path / "out" / f"{name}.h").read_text()
    assert run_example(tmp_path / "out", ["cc"]).returncode == 0


class Compiled:
    def __init__(self, folder):
        command = ["cc", "-O1", "-shared", "-fPIC", "filter.c", "-lm", "-o", "filter.so"]
        subprocess.run(command, cwd=folder, check=True)
        self.library, self.state = ctypes.CDLL(str(folder / "filter.so")), np.zeros(10**6)
        self.library.filter_init(self.state.ctypes)

    def step(self, y, inputs, dt):
        y, inputs, mean, variance = np.array(y, float), np.array(inputs, float), *np.zeros((2, 2))
        given = y.ctypes, inputs.ctypes, ctypes.c_double(dt), mean.ctypes, variance.ctypes
        return self.library.filter_step(self.state.ctypes, *given), mean, variance


def test_it_follows_the_whole_series_pass_and_shrugs_off_bad_readings(exported):
    times = np.cumsum(np.random.default_rng(0).choice([0, 0.1, 0.7], 200))
    series = sb.simulate(Pendulum(), 200, times=times, start_time=-0.5)
    y, inputs = series.observations, series.inputs
    y[::7, 1] = inputs[::7, 1] = np.nan
    y[50, 0] += 2
    whole = sb.extended_kalman_filter(
        Pendulum(), y, inputs=inputs, times=times, start_time=-0.5, robust=True
    )
    compiled, bad_reading, not_finite = Compiled(exported("extended")), 5, 1
    for t, dt in enumerate(np.diff(times, prepend=-0.5)):
        if t == 100:
            assert compiled.step([np.inf, 0], [0, 0], 1)[0] == bad_reading
            assert compiled.step([0, 0], [0, np.nan], 1)[0] == bad_reading
            assert compiled.step([0, 0], [0, 0], -1)[0] == bad_reading
            assert compiled.step([0, 0], [1e308, 1e308], 1e300)[0] == not_finite
        status, mean, variance = compiled.step(y[t], inputs[t], dt)
        assert status == 0
        np.testing.assert_allclose([mean, variance], [whole.mean[t], whole.variance[t]], atol=1e-8)


def test_exported_particles_find_the_exact_filter(tmp_path):
    model, count = sb.LinearGaussian(0.9 * np.eye(2)), 4000
    sb.live(model, "bootstrap", particles=count).export(tmp_path / "out")
    y, compiled = sb.simulate(model, 100).observations, Compiled(tmp_path / "out")
    exact = sb.kalman_filter(model, y)
    _, mean, variance = map(np.array, zip(*(compiled.step(row, [], 1) for row in y), strict=True))
    # At an effective sample size of a tenth of the particles, or more.
    assert np.mean((mean - exact.mean) ** 2 / exact.variance) < 10 / count
    assert np.mean((variance / exact.variance - 1) ** 2) < 20 / count


@pytest.fixture(scope="module")
def mended(tmp_path_factory):
    class Bent(sb.NoisyAR1):
        def transition(self, x, step):
            return sb.Normal(0.5 * x + sympy.sin(2 * x), 0.1)

    series = sb.simulate(Bent(), 600)
    model = sb.mend(sb.NoisyAR1(phi=0.5), series.observations, series.states).model
    assert not trace(model).linear_gaussian
    sb.live(model, "extended_kalman").export(folder := tmp_path_factory.mktemp("mended") / "out")
    return folder


@pytest.mark.parametrize("target", TARGETS)
def test_a_mended_model_is_exported_like_any_other(mended, target):
    done = run_example(mended, *TARGETS[target])
    assert done.returncode == 0, done.stdout[-300:] + done.stderr
