"""Which figures a study gets, and saving them."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import matplotlib.style

from signalbench.evaluation.findings import Chapter, Findings
from signalbench.report import text
from signalbench.report.figures import accuracy, estimates, fitting
from signalbench.report.figures.style import SETTINGS, Drawing
from signalbench.report.sweeps import find_sweeps

# The most that are drawn, since each figure takes a good part of a second.
SCENARIOS = 8
LABELS = 3  # in one scenario: of grids, of tuned methods and of samplers


@dataclass(frozen=True)
class Picture:
    """A saved figure."""

    path: Path  # of the PNG
    caption: str
    width: int  # on a page, in CSS pixels
    height: int
    chapter: Chapter | None  # unless it is about the whole study


def write_figures(findings: Findings, folder: Path) -> list[Picture]:
    folder.mkdir(exist_ok=True)
    pictures: list[Picture] = []
    with matplotlib.style.context(["default", SETTINGS]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the page has the name in full
        for name, chapter, drawing in _drawings(findings):
            if drawing:
                path = folder / f"{text.slug(name)}.png"
                while any(path == picture.path for picture in pictures):
                    path = path.with_stem(f"{path.stem}_{len(pictures)}")
                _save(drawing, path)
                width, height = (round(110 * inches) for inches in drawing.figure.get_size_inches())
                pictures.append(Picture(path, drawing.caption, width, height, chapter))
    return pictures


def _drawings(findings: Findings) -> Iterator[tuple[str, Chapter | None, Drawing | None]]:
    results, chapters = findings.results, findings.chapters[:SCENARIOS]
    for sweep in find_sweeps(findings):
        yield f"sweep {sweep.key} {sweep.name}", None, accuracy.sweep(sweep)
    yield "series", None, estimates.series(results, chapters)
    for chapter in chapters:
        name, ranking = chapter.scenario.name, chapter.headline
        yield f"excess {name}", chapter, accuracy.excess(chapter)
        yield f"cost {name}", chapter, accuracy.cost(ranking)
        yield f"cmse {name}", chapter, accuracy.over_time(ranking)
        yield f"estimates {name}", chapter, estimates.against_truth(results, chapter)
        yield f"direction {name}", chapter, estimates.confusion(chapter)
        for label, shown in list(fitting.grids(chapter).items())[:LABELS]:
            yield f"settings {label} {name}", chapter, fitting.effects(shown, label)
        for score in fitting.tuned(chapter)[:LABELS]:
            label = score.cell.contender.label
            yield f"tuning {label} {name}", chapter, fitting.tuning(results, score.cell)
        for cell, chains in fitting.sampled(results, chapter)[:LABELS]:
            yield f"chains {cell.contender.label} {name}", chapter, fitting.chains(cell, chains)


def _save(drawing: Drawing, path: Path) -> None:
    figure = drawing.figure
    if engine := figure.get_layout_engine():  # lay it out once, not once for each format
        engine.execute(figure)
        figure.set_layout_engine(None)
    figure.savefig(path)
    figure.savefig(path.with_suffix(".pdf"), metadata={"CreationDate": None})
