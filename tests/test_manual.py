"""The manual's links, and the examples of its general pages, run as they are printed."""

import re
import shlex
import subprocess
from pathlib import Path

import pytest

from signalbench.cli import main
from signalbench.study.file import read_study
from signalbench.study.plan import make_plan

CHECKOUT = Path(__file__).parents[1]
PAGES = [*CHECKOUT.glob("*.md"), *CHECKOUT.glob("[a-z]*/*.md")]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (CHECKOUT / page).read_text(), re.DOTALL)


@pytest.fixture
def clone(tmp_path, monkeypatch):
    (tmp_path / "examples").symlink_to(CHECKOUT / "examples")
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("page", sorted(PAGES), ids=lambda page: str(page.relative_to(CHECKOUT)))
def test_every_link_leads_to_a_file_and_a_heading(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", one).replace(" ", "-") for one in headings]


def test_the_readme_lists_every_page():
    linked = set(re.findall(r"\]\(docs/([\w-]+\.md)", (CHECKOUT / "README.md").read_text()))
    assert linked == {page.name for page in CHECKOUT.glob("docs/*.md")}


@pytest.mark.parametrize("code", blocks("README.md", "python") + blocks("docs/python.md", "python"))
def test_a_python_example_ranks_something(clone, code):
    exec(code, names := {})
    assert (names["results"].ranking.status == "ok").all()


def test_the_commands_for_a_file(clone, capsys):
    for line in blocks("docs/own-data.md", "sh")[0].splitlines():
        assert main(shlex.split(line)[1:]) == 0
    assert "\n1980," in capsys.readouterr().out and Path("nile.png").exists()


@pytest.mark.parametrize("page", ["docs/studies.md", "docs/own-data.md"])
def test_an_example_study_is_valid(clone, page):
    (path := Path("results/example/study.yaml")).parent.mkdir(parents=True)
    path.write_text(blocks(page, "yaml")[0])
    assert make_plan(read_study(path)).cells


def test_the_c_program_prints_what_python_does(clone, capsys):
    exec(blocks("docs/live.md", "python")[0], {})
    Path("track.c").write_text(blocks("docs/live.md", "c")[0])
    check, track = (
        subprocess.check_output(line, shell=True, text=True)
        for line in blocks("docs/live.md", "sh")[0].splitlines()
    )
    assert "Passed" in check and track == capsys.readouterr().out != ""
