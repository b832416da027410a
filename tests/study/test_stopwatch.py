import builtins
import time

from signalbench.study.stopwatch import Stopwatch


def test_imports_are_not_timed(tmp_path, monkeypatch):
    monkeypatch.setattr(time, "now", 0, raising=False)
    monkeypatch.setattr(time, "process_time", lambda: time.now)
    (tmp_path / "slow_to_import.py").write_text("import time\ntime.now += 100\n")
    monkeypatch.syspath_prepend(tmp_path)
    usual = builtins.__import__
    with Stopwatch() as watch:
        time.now += 1
        import slow_to_import  # noqa: F401

        time.now += 2
    assert (watch.seconds, time.now) == (3, 103)
    assert builtins.__import__ is usual
