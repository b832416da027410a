"""Building, caching and loading C."""

import os
import subprocess
import sys

import pytest

import signalbench as sb
from signalbench.backends.c import build

RACE = """
import multiprocessing
import signalbench as sb

def first_use(_):
    barrier.wait()
    return sb.log_likelihood(model, [1.0, 2.0], seed=1)

model, context = sb.NoisyAR1(), multiprocessing.get_context("fork")
barrier = context.Barrier(8)
with context.Pool(8) as pool:
    print(*pool.map(first_use, range(8), chunksize=1))
"""


@pytest.fixture
def source(tmp_path, monkeypatch):
    monkeypatch.setenv("SIGNALBENCH_CACHE", str(tmp_path / "a cache"))
    path = tmp_path / "answer.c"
    path.write_text('#include "generated.h"\nint answer(void) { return ANSWER + EXTRA; }\n')
    monkeypatch.setenv("SIGNALBENCH_CFLAGS", "-DEXTRA=0")
    return path


def test_eight_processes_may_first_use_a_model_at_once(tmp_path):
    fresh = os.environ | {"SIGNALBENCH_CACHE": str(tmp_path / "new"), "SIGNALBENCH_CFLAGS": "-O0"}
    answers = subprocess.check_output([sys.executable, "-c", RACE], env=fresh, text=True).split()
    assert len(answers) == 8 and len(set(answers)) == 1
    assert float(answers[0]) == pytest.approx(-3.38, abs=0.2)
    assert [path.suffix for path in (tmp_path / "new").iterdir()] == [".so"]


def test_a_library_is_reused_until_its_header_flags_or_source_change(source, monkeypatch):
    def answer(number):
        build._load.cache_clear()  # as in a new process
        return build.load(source, f"#define ANSWER {number}\n").answer()

    assert answer(1) == 1
    (library,) = build.cache_folder().iterdir()
    built = library.stat().st_mtime_ns
    assert answer(1) == 1 and library.stat().st_mtime_ns == built
    assert answer(2) == 2
    monkeypatch.setenv("SIGNALBENCH_CFLAGS", "-DEXTRA=10")
    assert answer(2) == 12
    source.write_text(source.read_text().replace("+", "-"))
    assert answer(2) == -8


def test_a_failed_build_leaves_nothing_behind(source):
    with pytest.raises(OSError, match="ANSWER"):
        build.load(source)
    assert not list(build.cache_folder().iterdir())


@pytest.mark.parametrize("compiler", ["no-such-compiler", "false"])
def test_a_missing_compiler_says_what_to_install(monkeypatch, compiler):
    monkeypatch.setenv("CC", compiler)
    with pytest.raises(sb.InputError, match="apt install build-essential"):
        build.check_compiler()


def test_a_cache_that_others_can_write_to_is_refused(source):
    build.cache_folder().mkdir()
    build.cache_folder().chmod(0o777)
    with pytest.raises(sb.InputError, match="other users can write"):
        build.load(source, "#define ANSWER 1\n")
    with pytest.raises(sb.InputError, match="other users can write"):
        build.check_compiler()  # so that a study stops before any cell fails for it
