"""report.html with a grid of 72 settings, in a real browser."""

import html
import json
import os
import re
import shutil
import subprocess
from unittest import mock

import pytest

from report.reports import results_of
from signalbench.evaluation.findings import find
from signalbench.report.figures import gallery
from signalbench.report.write import write_report

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --window-size=600,800 "
    "--virtual-time-budget=20000 --dump-dom"
)
MARKUP = "<img src=x onerror='document.title=1'></td></script>"

# Run once the page has loaded. What it finds replaces the page.
INSPECTION = """
addEventListener("error", (event) => (document.title = event.message));
addEventListener("load", async () => {
  const all = (selector, root = document) => [...root.querySelectorAll(selector)];
  const inSight = all("tbody tr").filter((row) => row.checkVisibility()).length;
  all("details").forEach((one) => (one.open = true));
  const table = all("table").find((one) => one.rows.length > 72);
  const sorted = (name) => {
    const heading = all("thead th", table).find((one) => one.textContent === name);
    heading.querySelector("button").click();
    const rows = all("tbody:last-of-type tr:not(.group)", table);
    return rows.map((row) => row.cells[heading.cellIndex].textContent);
  };
  const images = all("img");
  images.forEach((image) => (image.loading = "eager"));
  await Promise.all(images.map((one) => one.complete || new Promise((go) => (one.onload = go))));
  document.body.textContent = JSON.stringify({
    inSight,
    first: document.querySelector("h1 + *").innerText,
    text: document.body.innerText,
    rising: sorted("MSE"),
    falling: sorted("MSE"),
    words: sorted("Verdict"),
    images: images.map((image) => [image.naturalWidth, image.alt]),
    links: all("[src], [href]").map((one) => one.getAttribute("src") ?? one.getAttribute("href"))
      .map((link) => (link[0] === "#" && document.querySelector(link) ? "#" : link.slice(0, 14))),
    title: document.title, // last, since a script's error would replace it
    overflow: document.documentElement.scrollWidth - innerWidth,
  });
});
"""


@pytest.fixture(scope="module")
def seen(tmp_path_factory):
    if not CHROMIUM:
        pytest.skip("chromium is not installed")
    folder = tmp_path_factory.mktemp("page")
    grid = {"gain": [n / 12 for n in range(1, 13)], "bias": [0, 0.5, 1, 2, 4, 16]}
    results = results_of(
        folder,
        scenarios=[{"model": "noisy_ar1", "grid": {"phi": [0.1, 1]}}],
        methods=[
            {"method": "kalman", "label": MARKUP},
            {"method": "smoother", "grid": grid},
            {"method": "smoother", "label": "broken", "bias": 1e300},
        ],
    )
    with mock.patch.object(gallery, "SCENARIOS", 1):  # the rest would be more of the same
        write_report(find(results), folder)
    page = (folder / "report.html").read_text()
    (folder / "probe.html").write_text(f"{page}<script>{INSPECTION}</script>")
    flags = FLAGS.split() + ["--no-sandbox"] * (os.geteuid() == 0)
    command = [CHROMIUM, *flags, f"--user-data-dir={folder / 'profile'}"]
    done = subprocess.run(
        [*command, (folder / "probe.html").as_uri()], capture_output=True, text=True, timeout=180
    )
    return json.loads(html.unescape(re.search("<body>(.*)</body>", done.stdout, re.S)[1]))


def test_it_opens_with_the_answer(seen):
    assert "smoother has the lowest error of the methods that have to learn in 2" in seen["first"]
    assert "best of 72 settings" in seen["text"] and "Of 148 cells, 2 failed." in seen["first"]


def test_few_of_the_settings_are_in_sight_at_first(seen):
    assert 3 < seen["inSight"] < 40
    assert seen["overflow"] <= 0


def test_columns_sort_as_numbers_with_blanks_last(seen):
    for cells, descending in ((seen["rising"], False), (seen["falling"], True)):
        numbers = [float(cell) for cell in cells[:-1]]
        assert numbers == sorted(numbers, reverse=descending) and cells[-1] == ""
        assert min(numbers) < 10 < 100 < max(numbers)
    assert seen["words"] == sorted(seen["words"])


def test_it_holds_its_figures_and_needs_no_other_file(seen):
    assert len(seen["images"]) >= 5 and all(width and alt for width, alt in seen["images"])
    assert set(seen["links"]) == {"#", "data:image/png"}


def test_names_stay_text(seen):
    assert MARKUP in seen["text"] and seen["title"] == "small · signalbench"


def test_it_shows_failures_and_provenance(seen):
    assert "broken: failed in 2 cells" in seen["text"] and "it diverged" in seen["text"]
    assert re.search(r"numpy \d", seen["text"])
