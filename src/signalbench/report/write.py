"""Writing all the results of a study."""

from pathlib import Path

from signalbench.evaluation.findings import Findings
from signalbench.report.figures.gallery import write_figures
from signalbench.report.page.files import files_page
from signalbench.report.page.render import write_page
from signalbench.report.page.study import study_page
from signalbench.report.sheets import write_sheets
from signalbench.report.summary import summary
from signalbench.report.tables import write_tables


def write_report(findings: Findings, folder: Path) -> str:
    """Write the CSV files, tables, figures and page. Returns a short summary in plain text."""
    folder.mkdir(parents=True, exist_ok=True)
    write_sheets(findings, folder)
    write_tables(findings, folder / "tables")
    pictures = write_figures(findings, folder / "figures")
    compose = files_page if findings.only_files else study_page
    write_page(compose(findings, pictures), pictures, folder / "report.html")
    return summary(findings)
