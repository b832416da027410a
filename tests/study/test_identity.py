"""A cell's key follows what its code does, and nothing else."""

import json
import re
import shutil
import subprocess
import sys

import pytest

from signalbench.study import imports
from signalbench.study.imports import PACKAGE

KEYS = """
import json
from signalbench.study import identity
from signalbench.study.catalog import Catalog
from signalbench.study.file import Study
from signalbench.study.plan import make_plan

methods = [{"method": name} for name in Catalog().methods if name != "chronos"]
plan = make_plan(Study(name="all", scenarios=[{"model": "noisy_ar1"}], methods=methods))
print(json.dumps({cell.contender.label: cell.key for cell in plan.every_cell}))
"""


def keys_in(folder):
    return json.loads(subprocess.check_output([sys.executable, "-c", KEYS], cwd=folder))


@pytest.fixture(scope="module")
def before():
    return keys_in(PACKAGE.parent)


@pytest.fixture
def package(tmp_path):
    return shutil.copytree(PACKAGE, tmp_path / "signalbench")


def test_a_comment_in_every_file_changes_no_key(package, before):
    for path in package.rglob("*.py"):
        text = re.sub(r'^( *""")(?=[A-Z])', r"\1Reworded. ", path.read_text(), flags=re.MULTILINE)
        path.write_text(f"# A comment.\n{text}\n# Another.\n")
    for path in package.rglob("*.[ch]"):
        path.write_text(f"/* A\n comment. */\n{path.read_text()}\n// Another.\n")
    assert keys_in(package.parent) == before


@pytest.mark.parametrize(
    ("file", "changed"),
    [
        ("methods/hmm.py", {"hmm", "ensemble"}),
        ("baselines/hidden_markov.py", {"hmm", "ensemble"}),
        ("methods/unscented_kalman.py", {"unscented_kalman"}),
        ("networks/architectures/lstm.c", {"lstm", "ensemble"}),
        ("execution/costs.py", set()),
    ],
)
def test_an_edit_changes_the_keys_of_the_methods_that_use_it(package, before, file, changed):
    with (package / file).open("a") as source:
        source.write("\nlong edited;\n" if file.endswith(".c") else "\nEDITED = 1\n")
    after = keys_in(package.parent)
    assert {label for label in before if before[label] != after[label]} == changed


@pytest.mark.parametrize(
    ("suffix", "first", "second"),
    [
        (".c", 'puts("a // b");', 'puts("a // c");'),
        (".c", 'puts("a  b");', 'puts("a b");'),
        (".c", "x = a + ++b;", "x = a++ + b;"),
        (".c", "#define A\nB", "#define A B"),
        (".c", "#define F(x) x", "#define F (x) x"),
        (".py", "x = '# a'", "x = '# b'"),
        (".py", "if a:\n  b()\n  c()", "if a:\n  b()\nc()"),
    ],
)
def test_what_only_looks_like_a_comment_or_layout_counts(tmp_path, suffix, first, second):
    path, digests = tmp_path / f"source{suffix}", set()
    for text in (first, second):
        path.write_text(text)
        digests.add(imports.digest(path))
    assert len(digests) == 2
