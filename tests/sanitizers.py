"""Run Python code whose kernels are built with the address and undefined-behaviour sanitizers."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from signalbench.backends.c.build import NATIVE

FLAGS = "-O1 -g -Wall -Wextra -Werror -fsanitize=address,undefined,float-cast-overflow"


def sanitized(code, target=NATIVE):
    """The finished process. NumPy's arrays come from the sanitizer's allocator, with guards."""
    if sys.platform != "linux" or not shutil.which("gcc"):
        pytest.skip("the sanitizers are loaded into Python as GCC's libasan, on Linux")
    runtime = subprocess.check_output(["gcc", "-print-file-name=libasan.so"], text=True).strip()
    if not Path(runtime).is_absolute():
        pytest.skip("this GCC has no libasan")
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {
            "CC": "env -u LD_PRELOAD gcc",
            "LD_PRELOAD": runtime,
            "ASAN_OPTIONS": "detect_leaks=0",  # Python itself frees little at exit
            "PYTHONPATH": os.pathsep.join(
                [str(Path(__file__).parent), os.getenv("PYTHONPATH", "")]
            ),
            "SIGNALBENCH_CACHE": cache,
            "SIGNALBENCH_CFLAGS": f"{target} {FLAGS} -fno-sanitize-recover=all",
        }
        command = [sys.executable, "-c", code]
        return subprocess.run(command, env=environment, capture_output=True, text=True)


def run_sanitized(code, target=NATIVE):
    """Fail on any report from a sanitizer, or any error. Returns what the code printed."""
    done = sanitized(code, target)
    assert done.returncode == 0, done.stderr
    return done.stdout
