"""Small inputs with gross errors, and the programs in which a user opens the output."""

import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

import geosieve
from geosieve.report.queries import write_queries
from geosieve.result import get_result_data

EXAMPLES = Path(__file__).parents[2] / "examples"


def create_site(row_count=40, seed=0):
    """Row 7 has ten times its strength, row 22 a tenth of it, and row 30 a negative water content."""
    rng = np.random.default_rng(seed)
    depth = np.arange(row_count) // 2 * 0.5 + 1
    frame = pd.DataFrame(
        {
            "hole": ["BH1", "BH2"] * (row_count // 2),
            "depth (m)": depth,
            "w (%)": (50 * np.exp(0.05 * rng.uniform(-1, 1, row_count))).round(1),
            "su (kPa)": (30 * np.exp(0.05 * depth + 0.1 * rng.uniform(-1, 1, row_count))).round(1),
        }
    )
    frame.loc[[7, 22], "su (kPa)"] = (frame.loc[[7, 22], "su (kPa)"] * [10, 0.1]).round(1)
    frame.loc[30, "w (%)"] = -21.0
    return frame


@pytest.fixture
def site():
    return create_site()


@pytest.fixture(scope="session")
def make_site():
    return create_site


@pytest.fixture
def site_file(site, tmp_path):
    site.to_csv(path := tmp_path / "site.csv", index=False)
    return path


@pytest.fixture(scope="session")
def site_result():
    result = geosieve.detect(create_site())
    assert sorted(result.outliers["row"]) == [7, 22, 30]
    return result


@pytest.fixture(scope="session")
def database_result():
    return geosieve.screen(EXAMPLES / "clay_database.csv")


@pytest.fixture(scope="session")
def investigation_file():
    return EXAMPLES / "riverside.ags"


@pytest.fixture(scope="session")
def investigation_result(investigation_file):
    return geosieve.detect(investigation_file)


@pytest.fixture
def answer_queries(tmp_path):
    """Return a function that writes a result's queries, fills in `get_reply(row)` on each row, and returns the path."""

    def fill_in_queries(result, get_reply, sheet_name="Queries"):
        write_queries(get_result_data(result), path := tmp_path / "replies.xlsx")
        workbook = openpyxl.load_workbook(path)
        header, *rows = workbook[sheet_name].iter_rows()
        for row in rows:
            cells = {heading.value: cell for heading, cell in zip(header, row, strict=True)}
            for heading, value in (get_reply({name: cell.value for name, cell in cells.items()}) or {}).items():
                cells[heading].value = value
                cells[heading].data_type = "s" if isinstance(value, str) else "n"
        workbook.save(path)
        return path

    return fill_in_queries


def skip_missing_program(name):
    if os.environ.get("GEOSIEVE_REQUIRE_VIEWERS"):
        pytest.fail(f"{name} is not installed.")
    pytest.skip(f"{name} is not installed.")


@pytest.fixture(scope="module")
def browser():
    try:
        from playwright.sync_api import sync_playwright
    except ImportError:
        skip_missing_program("Playwright")
    with sync_playwright() as playwright:
        names = (playwright.chromium.executable_path, "chromium", "google-chrome")
        if not (executable := next(filter(None, map(shutil.which, names)), None)):
            skip_missing_program("Chromium")
        with playwright.chromium.launch(executable_path=executable) as instance:
            yield instance


@pytest.fixture
def open_report(browser):
    """Return a function that opens a directory's report. Any error, dialog or further request fails the test."""
    page, errors = browser.new_page(), []
    page.on("console", lambda message: message.type in ("error", "warning") and errors.append(message.text))
    page.on("pageerror", lambda error: errors.append(str(error)))
    page.on("dialog", lambda dialog: (errors.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda request: "/report.html" in request.url or errors.append(request.url))

    def load_page(directory):
        page.goto((directory / "report.html").as_uri())
        return page

    yield load_page
    page.close()
    assert errors == []


@pytest.fixture(scope="session")
def resave_in_libreoffice(tmp_path_factory):
    """Return a function that opens files in LibreOffice, and returns the workbooks that it saves from them."""
    if not (executable := shutil.which("soffice")):
        skip_missing_program("LibreOffice")
    home = tmp_path_factory.mktemp("libreoffice")

    def resave_files(*paths):
        options = ["--headless", f"-env:UserInstallation={(home / 'profile').as_uri()}", "--convert-to", "xlsx"]
        subprocess.run([executable, *options, "--outdir", home, *paths], check=True, capture_output=True, timeout=300)
        return [home / f"{path.stem}.xlsx" for path in paths]

    return resave_files
