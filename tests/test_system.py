"""What is particular to an operating system. macOS is played by stand-ins."""

import platform
import signal
from unittest import mock

import pytest

from signalbench import system


def test_readers_share_a_lock_and_keep_a_writer_out(tmp_path):
    path = tmp_path / "lock"
    with path.open("a") as first, path.open() as second, path.open("a") as writer:
        assert system.lock(first, shared=True) and system.lock(second, shared=True, wait=False)
        assert not system.lock(writer, wait=False)
        first.close(), second.close()
        assert system.lock(writer, wait=False)


def test_ctrl_c_waits_for_the_end_of_an_uninterrupted_block():
    done = []
    with pytest.raises(KeyboardInterrupt), system.uninterrupted():
        signal.raise_signal(signal.SIGINT)
        done.append(True)
    assert done and signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_a_mac_names_its_cpu_and_has_accelerate_held(monkeypatch):
    monkeypatch.setattr(platform, "system", lambda: "Darwin")
    monkeypatch.setattr(system.subprocess, "check_output", lambda *_, **__: "Apple M3\n")
    assert system.cpu_name.__wrapped__() == f"Apple M3 {platform.machine()}"
    library = mock.Mock(**{"BLASGetThreading.return_value": 0})
    monkeypatch.setattr(system, "ctypes", mock.Mock(CDLL=lambda _: library))
    with system.one_thread():
        library.BLASSetThreading.assert_called_with(1)
    library.BLASSetThreading.assert_called_with(0)
