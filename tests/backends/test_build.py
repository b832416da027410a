"""Building, caching and loading C."""

import errno
import os
import shutil
import subprocess
import sys
import tempfile

import pytest

import signalbench as sb
from signalbench.backends.c import build
from signalbench.errors import MachineError
from signalbench.execution.faults import is_machine_fault

RACE = """
import multiprocessing
import signalbench as sb

def first_use(_):
    barrier.wait()
    return sb.log_likelihood(model, [1.0, 2.0], seed=1)

model, context = sb.NoisyAR1(), multiprocessing.get_context("fork")
barrier = context.Barrier(4)
with context.Pool(4) as pool:
    print(*pool.map(first_use, range(4), chunksize=1))
"""


@pytest.fixture
def source(tmp_path, monkeypatch):
    monkeypatch.setenv("SIGNALBENCH_CACHE", str(tmp_path / "a cache"))
    path = tmp_path / "answer.c"
    path.write_text('#include "generated.h"\nint answer(void) { return ANSWER + EXTRA; }\n')
    monkeypatch.setenv("SIGNALBENCH_CFLAGS", "-DEXTRA=0")
    return path


def test_several_processes_may_first_use_a_model_at_once(tmp_path):
    fresh = os.environ | {"SIGNALBENCH_CACHE": str(tmp_path / "new"), "SIGNALBENCH_CFLAGS": "-O0"}
    answers = subprocess.check_output([sys.executable, "-c", RACE], env=fresh, text=True).split()
    assert len(answers) == 4 and len(set(answers)) == 1
    assert float(answers[0]) == pytest.approx(-3.38, abs=0.2)
    assert sorted(path.suffix for path in (tmp_path / "new").iterdir()) == [".sha256", ".so"]


def test_a_library_is_reused_until_its_header_flags_or_source_change(source, monkeypatch):
    def answer(number):
        build._load.cache_clear()  # as in a new process
        return build.load(source, f"#define ANSWER {number}\n").answer()

    assert answer(1) == 1
    (library,) = build.cache_folder().glob("*.so")
    built = library.stat().st_mtime_ns
    assert answer(1) == 1 and library.stat().st_mtime_ns == built
    assert answer(2) == 2
    monkeypatch.setenv("SIGNALBENCH_CFLAGS", "-DEXTRA=10")
    assert answer(2) == 12
    source.write_text(source.read_text().replace("+", "-"))
    assert answer(2) == -8


def test_a_failed_build_leaves_nothing_behind(source):
    with pytest.raises(MachineError, match="ANSWER"):
        build.load(source)
    assert not list(build.cache_folder().iterdir())


@pytest.mark.parametrize("compiler", ["no-such-compiler", "false"])
def test_a_missing_compiler_says_what_to_install(monkeypatch, compiler):
    monkeypatch.setenv("CC", compiler)
    with pytest.raises(MachineError, match=r"extra `compiler`.*apt install build-essential"):
        build.check_compiler()


@pytest.mark.skipif(not build.bundled_compiler(), reason="needs the extra `compiler`")
def test_the_extras_compiler_serves_where_the_machines_does_not_work(source, monkeypatch, tmp_path):
    (tmp_path / "cc").symlink_to(shutil.which("false"))  # as on a Mac without Xcode's tools
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CC", raising=False)
    monkeypatch.setenv("SIGNALBENCH_CFLAGS", "-DUNTRIED")  # what is known of `cc` is remembered
    build.check_compiler()
    assert "answer" in build.preprocessed("#ifdef __clang__\nanswer\n#endif\n")


@pytest.mark.parametrize("mode", [0o770, 0o707], ids=oct)
def test_a_cache_that_others_can_write_to_is_refused(source, mode):
    build.cache_folder().mkdir()
    build.cache_folder().chmod(mode)
    with pytest.raises(MachineError, match="other users can write"):
        build.load(source, "#define ANSWER 1\n")
    with pytest.raises(MachineError, match="other users can write"):
        build.check_compiler()  # so that a study stops before any cell fails for it


def test_a_loose_umask_opens_nothing_to_others(source):
    before = os.umask(0)
    try:
        build.load(source, "#define ANSWER 1\n")
    finally:
        os.umask(before)
    made = [build.cache_folder(), *build.cache_folder().iterdir()]
    assert [path.stat().st_mode & 0o077 for path in made] == [0, 0, 0]


@pytest.mark.parametrize("kept", [0, 5000])
def test_a_damaged_library_is_built_again(source, kept):
    build.load(source, "#define ANSWER 7\n")
    (library,) = build.cache_folder().glob("*.so")
    start = library.read_bytes()[:kept]
    library.unlink()  # this process has the whole one open
    library.write_bytes(start)
    build._load.cache_clear()
    assert build.load(source, "#define ANSWER 7\n").answer() == 7
    assert library.stat().st_size > kept


def test_a_home_without_room_for_a_cache_gets_one_line(tmp_path, monkeypatch):
    (home := tmp_path / "home").touch()  # unlike a read-only folder, a file stops root too
    monkeypatch.setenv("HOME", str(home))
    for name in ("SIGNALBENCH_CACHE", "XDG_CACHE_HOME"):
        monkeypatch.delenv(name, raising=False)
    model = type("Unbuilt", (sb.NoisyAR1,), {})()
    y = sb.simulate(model, 5).observations  # which needs no compiler
    with pytest.raises(MachineError, match=r"^cannot make .*; set SIGNALBENCH_CACHE .*$") as fault:
        sb.log_likelihood(model, y)
    assert is_machine_fault(fault.value)


def test_a_read_only_cache_serves_what_it_holds(source, monkeypatch):
    def refuse(**_):
        raise OSError(errno.EROFS, os.strerror(errno.EROFS))

    build.load(source, "#define ANSWER 1\n")
    build._load.cache_clear()
    monkeypatch.setattr(tempfile, "TemporaryDirectory", refuse)
    assert build.load(source, "#define ANSWER 1\n").answer() == 1
    with pytest.raises(MachineError, match=r"cannot write to .*Read-only.*SIGNALBENCH_CACHE"):
        build.load(source, "#define ANSWER 2\n")
