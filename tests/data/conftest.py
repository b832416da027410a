import pandas as pd
import pytest

from signalbench.cli import main
from signalbench.commands import compare


@pytest.fixture
def save(tmp_path):
    """Write columns as a CSV file."""

    def save(name="series.csv", **columns):
        pd.DataFrame(columns).to_csv(tmp_path / name, index=False)
        return tmp_path / name

    return save


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Run a command in this process. `compare` stops where it would start Snakemake."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(compare, "launch", lambda *_: None)

    def command(*words, status=0):
        capsys.readouterr()
        found, printed = main([str(word) for word in words]), capsys.readouterr()
        assert found == status, printed.err
        return printed

    return command
