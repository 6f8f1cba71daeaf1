"""Headers and site names that look like markup, formulas or mathematics stay text in every output."""

import csv
import html
import io
import sys
from xml.etree import ElementTree

import matplotlib
import openpyxl
import pandas as pd
import pytest
from click.testing import CliRunner

import geosieve
from geosieve.cli import main
from geosieve.writers.tables import format_csv

SITES = ["<script>alert(1)</script>", "=1+1", "$x_{$", "[red]@A1[/red]", "<r>a & b</r>", "-2+3"]
HEADERS = ["=2+2", "<b>$y^{$</b>"]


@pytest.fixture(scope="module")
def database(make_site, tmp_path_factory):
    frame = pd.concat([make_site(seed=seed).assign(site=name) for seed, name in enumerate(SITES)])
    path = tmp_path_factory.mktemp("text") / "=3+3.csv"
    frame.rename(columns=dict(zip(["w (%)", "su (kPa)"], HEADERS, strict=True))).to_csv(path, index=False)
    return path


@pytest.fixture(scope="module")
def result(database):
    result = geosieve.screen(database, site="site")
    assert set(result.outliers["site"]) == set(SITES)
    assert set(result.outliers["variable"]) == set(HEADERS)
    return result


@pytest.fixture(scope="module")
def directory(result, database):
    return result.save(database.parent / "out")


def read_cells(path):
    return [cell for sheet in openpyxl.load_workbook(path) for row in sheet.iter_rows() for cell in row]


def extract_svg_texts(svg):
    return {"".join(text.itertext()) for text in ElementTree.fromstring(svg).findall(".//{*}text")}


def test_text_is_literal_in_the_browser(open_report, directory):
    page = open_report(directory)
    assert {*SITES, *HEADERS} <= set(page.locator("#worklist td").all_text_contents())
    assert page.locator("script").count() == 1


def test_text_is_literal_in_the_page_and_the_notebook(result, directory):
    for markup in ((directory / "report.html").read_text(encoding="utf-8"), result._repr_html_()):
        for name in (SITES[0], HEADERS[1]):
            assert name not in markup
            assert html.escape(name) in markup


@pytest.mark.parametrize("kind", ["profiles", "cells", "pairs", "rows"])
def test_text_is_literal_in_each_plot(site, kind):
    names = {"hole": "hole", "depth (m)": "$z_{$", "w (%)": r"\$a$ $b$", "su (kPa)": "$x_{$"}
    frame = site.rename(columns=names).assign(hole=[f"$r^{{{row}$" for row in range(40)])
    figure, stream = geosieve.detect(frame, trend="$z_{$").plot(kind), io.BytesIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        figure.savefig(stream, format="svg")
    texts = " ".join(extract_svg_texts(stream.getvalue()))
    assert all(name in texts for name in (["$r^{7$"] if kind == "rows" else ["$x_{$", r"\$a$ $b$"]))


def test_text_is_literal_in_the_terminal(database):
    run = CliRunner().invoke(main, ["screen", str(database), "--site", "site"])
    assert all(name in run.stdout for name in [*SITES, *HEADERS])


@pytest.mark.parametrize("output_format", ["table", "csv", "json"])
def test_control_characters_never_reach_a_terminal(site, tmp_path, capsys, monkeypatch, output_format):
    site.rename(columns={"su (kPa)": "red\x1b[31m\x07\u202eness"}).to_parquet(path := tmp_path / "site.parquet")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    main(["detect", str(path), "--format", output_format], standalone_mode=False)
    shown = "".join(capsys.readouterr())
    assert "[31m" in shown
    assert shown.replace("\n", "").isprintable()


def test_text_is_literal_in_the_workbook(directory):
    cells = read_cells(directory / "checked.xlsx")
    assert not [cell for cell in cells if cell.data_type == "f"]
    assert {*SITES, *HEADERS, -21} <= {cell.value for cell in cells}


def test_text_is_literal_in_a_spreadsheet_program(resave_in_libreoffice, directory):
    names = ["outliers.csv", "findings.csv", "sites.csv", "checked.xlsx", "queries.xlsx"]
    for name, path in zip(names, resave_in_libreoffice(*(directory / name for name in names)), strict=True):
        cells = read_cells(path)
        # LibreOffice saves a truth value as a formula.
        assert {cell.value for cell in cells if cell.data_type == "f"} <= {"=TRUE()", "=FALSE()"}
        assert set(SITES) <= {cell.value.removeprefix("'") for cell in cells if isinstance(cell.value, str)}
        assert name in ("findings.csv", "sites.csv") or -21 in {cell.value for cell in cells}


def test_descriptions_and_replies_are_literal_in_every_output(investigation_file, answer_queries, tmp_path):
    description, reply = "=1+1 <img src=x> $x_{$ Stiff CLAY", "=HYPERLINK(1) <script>"
    text = investigation_file.read_text().replace("Stiff closely fissured greyish brown CLAY", description)
    (path := tmp_path / "job.ags").write_text(text)
    result = geosieve.detect(path, decisions=answer_queries(geosieve.detect(path), lambda row: {"reply": reply}))
    directory = result.save(tmp_path / "out")
    page = (directory / "report.html").read_text(encoding="utf-8")
    assert all(html.escape(each) in page and each not in page for each in (description, reply))
    assert pd.read_csv(directory / "outliers.csv")["description"].str.startswith(f"'{description}").any()
    result.write_corrected(directory / "corrected.xlsx")
    for name, expected_texts in (("queries", [reply]), ("checked", [reply]), ("corrected", [])):
        texts = [cell.value for cell in read_cells(directory / f"{name}.xlsx") if cell.data_type == "s"]
        assert all(any(text.startswith(each) for text in texts) for each in (description, *expected_texts))
    stream = io.BytesIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        result.plot("logs").savefig(stream, format="svg")
    assert any(description in text for text in extract_svg_texts(stream.getvalue()))


def test_csv_escapes_formulas_but_not_numbers():
    formulas, literals = (
        ["=1+1", "+A1", "-A1", "@SUM(A1)", " =1", "\t1", "\n=1", "＝1"],
        ["-2.5", "+3", "-1e-3", "a=b", "BH-1"],
    )
    frame = pd.DataFrame({"text": formulas + literals, "mixed": [-4, *formulas[1:], *literals], "value": -2.5})
    rows = list(csv.DictReader(io.StringIO(format_csv(frame).decode())))
    assert [row["text"] for row in rows] == [f"'{text}" for text in formulas] + literals
    assert [row["mixed"] for row in rows[:2]] == ["-4", "'+A1"]
    assert {row["value"] for row in rows} == {"-2.5"}
