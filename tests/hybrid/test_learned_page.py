"""The examples in docs/learned-filters.md."""

import re
from pathlib import Path

from signalbench.study.file import read_study
from signalbench.study.plan import make_plan

PAGE = Path(__file__).parents[2] / "docs" / "learned-filters.md"


def test_the_study_hands_each_method_what_the_page_says(tmp_path):
    (study,) = re.findall(r"```yaml\n(.*?)```", PAGE.read_text(), re.DOTALL)
    (tmp_path / "study.yaml").write_text(study)
    cells = make_plan(read_study(tmp_path / "study.yaml")).cells
    knows = {cell.contender.label: cell.contender.method.knows for cell in cells}
    assert knows["from_states"] == knows["kalman_net"] == "form and states"
    assert (knows["no_model"], knows["from_observations"]) == ("states", "form")


def test_the_calls_find_what_the_page_says():
    (code,), names = re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL), {}
    exec(code, names)
    assert names["mended"].changes.change.tolist() == ["phi", "sensor_offset"]
    assert names["found"].equations[1].startswith("y ~ Poisson(exp(2.")
