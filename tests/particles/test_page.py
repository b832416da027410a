"""The examples of docs/particles.md, as they are printed."""

from signalbench.study.file import read_study
from signalbench.study.plan import make_plan
from test_manual import blocks


def test_the_python_example_learns_the_volatility_of_volatility():
    exec(blocks("docs/particles.md", "python")[0], names := {})
    sigma = names["posterior"].summary().loc["sigma"]
    assert abs(sigma["mean"] - names["model"].sigma) < 4 * sigma["sd"] < 0.25


def test_the_example_study_is_valid(tmp_path):
    (path := tmp_path / "study.yaml").write_text(blocks("docs/particles.md", "yaml")[0])
    labels = {cell.contender.label for cell in make_plan(read_study(path)).cells}
    assert labels >= {"bootstrap", "bootstrap_semi_optimal", "pmmh"}
