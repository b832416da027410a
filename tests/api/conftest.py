import pytest

from signalbench.api import comparison
from signalbench.cli import main


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Run a command in this process."""
    monkeypatch.chdir(tmp_path)

    def command(*words, status=0):
        capsys.readouterr()
        found, printed = main([str(word) for word in words]), capsys.readouterr()
        assert found == status, printed.err
        return printed

    return command


@pytest.fixture
def unrun(monkeypatch):
    """`compare` stops once it has written its study."""
    for name in ("launch", "run_in_process"):
        monkeypatch.setattr(comparison, name, lambda *_: None)
