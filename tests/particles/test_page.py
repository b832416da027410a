"""The examples of docs/particles.md, as they are printed."""

from signalbench.study.file import read_study
from signalbench.study.plan import make_plan
from test_manual import blocks


def test_the_python_example_gives_one_likelihood_by_every_proposal():
    exec(blocks("docs/particles.md", "python")[0], names := {})
    run, twisted = names["run"], names["twisted"]
    assert abs(run.log_likelihood - twisted) < 4 * (run.log_likelihood.error + twisted.error) < 4
    assert names["guided"].ess.min() > 100


def test_the_example_study_is_valid(tmp_path):
    (path := tmp_path / "study.yaml").write_text(blocks("docs/particles.md", "yaml")[0])
    labels = {cell.contender.label for cell in make_plan(read_study(path)).cells}
    assert labels >= {"bootstrap", "guided_particles", "bootstrap_semi_optimal", "pmmh"}
