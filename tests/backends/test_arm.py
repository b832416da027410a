"""The particle filter and its samplers, built for 64-bit Arm and run under an emulator."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import signalbench as sb
from signalbench.backends.c import build
from signalbench.filters.particles import kernel
from signalbench.filters.particles.header import header
from signalbench.models.tracing import trace

COMPILER, EMULATOR = "aarch64-linux-gnu-gcc", "qemu-aarch64"


class Disguised(sb.NoisyAR1):
    """All but Gaussian, with noise that each sampler helps to make."""

    def transition(self, x, step):
        parts = [sb.Binomial(40, 0.5), sb.Binomial(4000, 0.5), sb.Poisson(900), sb.Gamma(900, 1)]
        standard = (step.draw(parts) - [20, 2000, 900, 900]) / np.sqrt([10, 1000, 900, 900])
        return sb.Normal(self.phi * x + sum(standard) / 5**0.5, 1 / 5)


@pytest.mark.skipif(
    not (shutil.which(COMPILER) and shutil.which(EMULATOR)),
    reason=f"needs {COMPILER} and {EMULATOR} (Debian: gcc-aarch64-linux-gnu, qemu-user)",
)
def test_the_filter_agrees_with_kalman_on_arm(tmp_path):
    model, y = Disguised(phi=0.9), [1.0, 0.2, np.nan, -1.0, 0.5, 2.0, 1.0]
    words = np.random.default_rng(0).bit_generator.random_raw(32)
    arrays = {"parameters": trace(model).values(model), "y": y, "dt": np.ones(len(y))}
    lines = ["#include <math.h>", "#include <stdint.h>", f"#define STEPS {len(y)}"]
    lines += [f"double {k}[] = {{{', '.join(map(str, v)).upper()}}};" for k, v in arrays.items()]
    lines += [f"uint64_t stream[] = {{{', '.join(map(hex, words))}}};"]
    (tmp_path / "case.h").write_text("\n".join(lines) + "\n")
    (tmp_path / "generated.h").write_text(header(trace(model)))
    flags = [*build.FLAGS, "-Wall", "-Wextra", "-Werror", "-static", "-I.", "-I", build.FOLDER]
    flags += ["-I", Path(kernel.__file__).parent]
    source = Path(__file__).with_name("on_arm.c")
    subprocess.run([COMPILER, *flags, source, "-o", "filter", "-lm"], cwd=tmp_path, check=True)

    printed = subprocess.check_output([EMULATOR, tmp_path / "filter"], text=True)
    *rows, log_likelihood = map(float, printed.split())
    exact = sb.kalman_filter(sb.NoisyAR1(phi=0.9), y)
    # Four standard errors, for variances up to 1.5 and an effective sample size above 10,000.
    expected = np.hstack([exact.mean, exact.variance])
    np.testing.assert_allclose(np.reshape(rows, (-1, 2)), expected, atol=0.085)
    assert log_likelihood == pytest.approx(exact.log_likelihood, abs=0.08)
