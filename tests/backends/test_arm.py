"""The same source, built for 64-bit Arm and run under an emulator, agrees with Kalman."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import signalbench as sb
from signalbench.backends.c import build, vectorised
from signalbench.filters.particles import kernel
from signalbench.models.tracing import trace

COMPILER, EMULATOR = "aarch64-linux-gnu-gcc", "qemu-aarch64"


@pytest.mark.skipif(
    not (shutil.which(COMPILER) and shutil.which(EMULATOR)),
    reason=f"needs {COMPILER} and {EMULATOR} (Debian: gcc-aarch64-linux-gnu, qemu-user)",
)
def test_the_filter_runs_on_arm(tmp_path):
    model, y = sb.NoisyAR1(phi=0.9), [1.0, 0.2, np.nan, -1.0, 0.5, 2.0, 1.0]
    words = np.random.default_rng(0).bit_generator.random_raw(64)
    arrays = {"parameters": trace(model).values(model), "y": y, "dt": np.ones(len(y))}
    lines = ["#include <math.h>", "#include <stdint.h>", f"#define STEPS {len(y)}"]
    lines += [f"double {k}[] = {{{', '.join(map(str, v)).upper()}}};" for k, v in arrays.items()]
    lines += [f"uint64_t streams[] = {{{', '.join(map(hex, words))}}};"]
    (tmp_path / "case.h").write_text("\n".join(lines) + "\n")
    (tmp_path / "generated.h").write_text(vectorised.header(trace(model), twisted=True))
    flags = [*build.FLAGS, "-Wall", "-Wextra", "-Werror", "-static", "-I.", "-I", build.FOLDER]
    flags += ["-I", Path(kernel.__file__).parent]
    source = Path(__file__).with_name("on_arm.c")
    subprocess.run([COMPILER, *flags, source, "-o", "filter", "-lm"], cwd=tmp_path, check=True)

    printed = subprocess.check_output([EMULATOR, tmp_path / "filter"], text=True)
    *rows, bootstrap, twisted = map(float, printed.split())
    exact = sb.kalman_filter(model, y)
    expected = np.hstack(
        [exact.mean, exact.variance, exact.predict().state.mean, exact.smooth().mean]
    )
    # Four standard errors, for variances up to 1.5 and an effective sample size above 1,500.
    np.testing.assert_allclose(np.reshape(rows, (-1, 4)), expected, atol=0.13)
    assert bootstrap == pytest.approx(exact.log_likelihood, abs=0.15)
    assert twisted == pytest.approx(exact.log_likelihood, abs=1e-9)
