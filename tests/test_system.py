"""What is particular to an operating system. macOS is played by stand-ins."""

import platform
from unittest import mock

from signalbench import system


def test_readers_share_a_lock_and_keep_a_writer_out(tmp_path):
    path = tmp_path / "lock"
    with path.open("a") as first, path.open() as second, path.open("a") as writer:
        assert system.lock(first, shared=True) and system.lock(second, shared=True, wait=False)
        assert not system.lock(writer, wait=False)
        first.close(), second.close()
        assert system.lock(writer, wait=False)


def test_a_mac_names_its_cpu_and_has_accelerate_held(monkeypatch):
    monkeypatch.setattr(platform, "system", lambda: "Darwin")
    monkeypatch.setattr(system.subprocess, "check_output", lambda *_, **__: "Apple M3\n")
    assert system.cpu_name.__wrapped__() == f"Apple M3 {platform.machine()}"
    library = mock.Mock(**{"BLASGetThreading.return_value": 0})
    monkeypatch.setattr(system, "ctypes", mock.Mock(CDLL=lambda _: library))
    with system.one_thread():
        library.BLASSetThreading.assert_called_with(1)
    library.BLASSetThreading.assert_called_with(0)
