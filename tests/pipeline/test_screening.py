"""A screening accounts for every row and file, whatever is wrong with some of them."""

import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import geosieve
from geosieve.cli import main

EXAMPLE = Path(__file__).parents[2] / "examples" / "clay_database.csv"
W, LL, SU, DEPTH, STRESS = "w (%)", "LL (%)", "su (kPa)", "depth (m)", "sigma_v (kPa)"
BAD_SITES = {
    "constant": {W: [50.0] * 10, LL: 60.0, SU: 20.0, DEPTH: 3.0},
    "extreme": {W: [np.inf, 1e308, 1e-308, 50, 51, 52], SU: [1e300, 1, 2, 3, 4, 5], DEPTH: [1, 2, 3, np.inf, 5, 6]},
    "empty": {W: [np.nan] * 4},
    "words": {W: ["lost", "<3", "x", "50"], SU: 30.0},
    "impossible": {SU: [-50, -51, -52, -49, -50, -48.0], STRESS: [0, 0, -1, 4, 5, 6.0]},
    "one row": {W: [50.0], LL: 60.0, SU: 30.0, DEPTH: 5.0},
}


@pytest.fixture(scope="module")
def frame():
    return pd.read_csv(EXAMPLE)


@pytest.fixture(scope="module")
def result():
    return geosieve.screen(EXAMPLE)


def test_worklist_is_ranked_and_cites_source_lines(result):
    worklist, lines = result.outliers, EXAMPLE.read_text(encoding="utf-8").splitlines()
    assert worklist["probability"].is_monotonic_decreasing
    assert len(worklist) > 30
    for flag in worklist.itertuples():
        fields = lines[int(flag.source.removeprefix("clay_database.csv, line ")) - 1].split(",")
        assert (fields[0], float(fields[lines[0].split(",").index(flag.variable)])) == (flag.site, flag.value)


def test_sites_count_every_row_value_and_flag(frame, result):
    sites, by_site = result.sites, frame.groupby("site", dropna=False, sort=False)
    assert list(sites["rows"]) == list(by_site.size())
    assert list(sites["cells"]) == list(by_site[result.variables].count().sum(axis=1))
    assert dict(sites.set_index("site").query("flags > 0")["flags"]) == dict(result.outliers["site"].value_counts())


def test_detects_site_in_another_unit(frame, result):
    assert list(result.sites.query("status == 'a whole column is out of line'")["site"]) == ["S17"]
    assert result.cell_flags.loc[frame["site"].eq("S17") & frame[SU].notna(), SU].all()


@pytest.mark.parametrize(("method", "is_assessed"), [("mixture", True), ("mahalanobis", False)])
def test_rows_with_no_site_are_counted_separately(frame, method, is_assessed):
    frame = frame.assign(site=frame["site"].replace({"S17": " "}))
    has_no_site, result = frame["site"].fillna(" ") == " ", geosieve.screen(frame, method=method)
    (summary,) = result.sites[result.sites["site"].isna()].itertuples()
    assert summary.rows == has_no_site.sum()
    assert summary.status == ("no site id: each row was judged alone" if is_assessed else "no site id: not judged")
    assert (result.row_probability[has_no_site].notna() == is_assessed).all()


@pytest.mark.parametrize("method", ["mixture", "mahalanobis"])
def test_bad_sites_do_not_stop_screening(frame, method):
    combined = pd.concat([frame, *(pd.DataFrame(rows).assign(site=name) for name, rows in BAD_SITES.items())])
    result = geosieve.screen(combined.reset_index(drop=True), method=method)
    sites = result.sites.set_index("site")
    assert sites["rows"].sum() == len(combined)
    assert sites.loc["empty", "status"] == "no values"
    assert sites.loc["impossible", "flags"] >= 6
    assert sites.loc["one row", "status"] == ("ok" if method == "mixture" else "too few complete rows")
    assert {"lost", "x"} <= {reason.split("'")[1] for reason in result.not_assessed["reason"] if reason[0] == "'"}
    top_flags = geosieve.screen(frame, method=method).outliers.head(15)
    assert all(result.cell_flags.loc[flag.row, flag.variable] for flag in top_flags.itertuples())


def test_bad_files_do_not_stop_screening(frame, tmp_path):
    sites = list(frame.groupby("site"))[:12]
    for index, (name, rows) in enumerate(sites):
        write, suffix = [(rows.to_csv, "csv"), (rows.to_excel, "xlsx"), (rows.to_parquet, "parquet")][index % 3]
        write(tmp_path / f"{name}.{suffix}", index=False)
    bad_files = {
        "truncated.xlsx": b"PK\x03\x04",
        "empty.csv": b"",
        "photo.jpg": b"\xff\xd8\xff",
        "ambiguous.csv": b'su\n"1,234"\n5',
    }
    for name, content in bad_files.items():
        (tmp_path / name).write_bytes(content)
    result = geosieve.screen(tmp_path)
    summary = result.sites.set_index("site")
    assert list(summary["rows"]) == [len(rows) for _, rows in sites] + [0] * len(bad_files)
    statuses = summary.loc[list(bad_files), "status"].str.partition(":")[0]
    assert list(statuses) == ["unreadable", "no test results", "skipped", "unreadable"]
    assert "S05.xlsx, Sheet1!D9" in set(result.outliers["source"])


def test_locked_file_does_not_stop_screening(frame, tmp_path, monkeypatch):
    def open_or_deny(path, *args, open_path=Path.open, **options):
        if path.name == "S02.csv":
            raise PermissionError(13, "Permission denied")
        return open_path(path, *args, **options)

    for name, rows in list(frame.groupby("site"))[:3]:
        rows.to_csv(tmp_path / f"{name}.csv", index=False)
    monkeypatch.setattr(Path, "open", open_or_deny)
    geosieve.screen(tmp_path, out=tmp_path / "out")
    sites = pd.read_csv(tmp_path / "out" / "sites.csv", index_col="site")
    assert list(sites.index[sites["rows"] > 0]) == ["S01.csv", "S03.csv"]
    assert "Permission denied" in sites.loc["S02.csv", "status"]


def test_sheet_applies_to_every_workbook_of_directory(frame, tmp_path):
    frame[20:35].to_csv(tmp_path / "c.csv", index=False)
    for name in ("a", "b"):
        with pd.ExcelWriter(tmp_path / f"{name}.xlsx") as book:
            frame[:20].to_excel(book, sheet_name="draft", index=False)
            frame[:12].to_excel(book, sheet_name="final", index=False)
    assert list(geosieve.screen(tmp_path, sheet="final").sites["rows"]) == [12, 12, 15]


@pytest.mark.parametrize(("tables", "read"), [("csv", pd.read_csv), ("parquet", pd.read_parquet)])
def test_command_writes_the_worklist_and_sites(result, tmp_path, tables, read):
    command = ["screen", str(EXAMPLE), "--tables", tables, "--out", str(tmp_path)]
    assert CliRunner().invoke(main, command, catch_exceptions=False).exit_code == 0
    assert list(read(tmp_path / f"outliers.{tables}")["source"]) == list(result.outliers["source"])
    assert list(read(tmp_path / f"sites.{tables}")["status"]) == list(result.sites["status"])
    assert geosieve.Prior.load(tmp_path / "prior.json") == result.prior


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_file_with_non_utf8_name_does_not_stop_screening(frame, tmp_path):
    for name in ("good.csv", os.fsdecode(b"k\xf6ln.csv")):
        frame.head(12).to_csv(tmp_path / name, index=False)
    geosieve.screen(tmp_path, out=tmp_path / "out")
    sites = pd.read_csv(tmp_path / "out" / "sites.csv", index_col="site")
    assert sites.loc["k\\xf6ln.csv", "status"].endswith("Rename the file.")
    assert sites.loc["good.csv", "rows"] == 12
