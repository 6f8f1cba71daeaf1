"""Directories and zip archives, in which each file is a site."""

import io
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from database_factories import convert_to_long, list_flags, write_parts, write_sqlite

import geosieve
from geosieve import DataError

AGS_SAMPLE = Path(__file__).parents[1] / "readers" / "samples" / "lab4.ags"


def write_archive(target, contents):
    with zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in contents.items():
            archive.writestr(name, content)
    return target


def format_site(wide, site):
    return wide[wide["site"] == site].drop(columns="site").to_csv(index=False)


def test_archive_matches_directory(wide, tmp_path):
    contents = {f"2024/{site[1]}/{site}.csv": format_site(wide, site) for site in wide["site"].unique()}
    contents |= {"notes.pdf": "%PDF", "empty.csv": "", ".hidden.csv": "a\n1"}
    for name, content in contents.items():
        (path := tmp_path / "directory" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content)
    expected = geosieve.screen(tmp_path / "directory")
    archive = write_archive(tmp_path / "sites.zip", dict(reversed(contents.items())) | {"__MACOSX/x.csv": "\0"})
    result = geosieve.screen(archive, out=tmp_path / "out")
    pd.testing.assert_frame_equal(result.outliers, expected.outliers)
    pd.testing.assert_frame_equal(result.sites, expected.sites)
    assert "2024/0/S0.csv, line 5" in set(result.outliers["source"])


def test_members_stay_in_temporary_directory_and_bad_ones_get_status(wide, tmp_path, monkeypatch):
    (scratch := tmp_path / "a" / "b").mkdir(parents=True)
    monkeypatch.setattr("tempfile.tempdir", str(scratch))
    contents = {
        "../../../up.csv": format_site(wide, "S0"),
        str(tmp_path / "absolute.csv"): format_site(wide, "S1"),
        "windows\\up.csv": format_site(wide, "S2"),
        "up.csv": format_site(wide, "S3"),
        "inner.zip": write_archive(io.BytesIO(), {"deep.csv": format_site(wide, "S4")}).getvalue(),
        "truncated.zip": b"PK\x03\x04",
    }
    sites = geosieve.screen(write_archive(tmp_path / "sites.zip", contents)).sites.set_index("site")
    assert sites["rows"].sum() == 60
    assert {"up.csv", "up.csv (2)", "windows/up.csv", "inner.zip/deep.csv"} <= set(sites.index)
    assert "not a complete zip archive" in sites.loc["truncated.zip", "status"]
    assert [path.name for path in tmp_path.rglob("*") if path.is_file()] == ["sites.zip"]


def test_archive_past_size_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("geosieve.readers.archive.MAX_UNPACKED_BYTES", 2_000_000)
    archive = write_archive(tmp_path / "large.zip", {"a.csv": "0" * 1_500_000, "b.csv": "0" * 1_500_000})
    with pytest.raises(DataError, match="unpacks to 3 MB, and the limit is 2 MB"):
        geosieve.screen(archive)


def test_archive_of_one_data_file_is_that_file(wide, wide_result, tmp_path):
    database = write_sqlite(tmp_path / "sites.db", results=wide).read_bytes()
    for name, content in [("sites.csv", wide.to_csv(index=False)), ("sites.db", database)]:
        archive = write_archive(tmp_path / "one.zip", {f"data/{name}": content, "README.txt": "Our results."})
        assert list_flags(geosieve.screen(archive)) == list_flags(wide_result)
    archive = write_archive(tmp_path / "job.zip", {"job.ags": AGS_SAMPLE.read_bytes()})
    pd.testing.assert_frame_equal(geosieve.read(archive), geosieve.read(AGS_SAMPLE))
    assert geosieve.screen(archive).sites["site"].tolist() == ["job.ags"]
    with pytest.raises(DataError, match=r"2 data files\. Use screen"):
        geosieve.detect(write_archive(tmp_path / "two.zip", {"a.csv": "w\n1", "b.csv": "w\n1"}))


def test_archive_of_parquet_parts_is_one_table(wide, wide_result, tmp_path):
    parts = {path.name: path.read_bytes() for path in write_parts(wide, tmp_path / "parts").iterdir()}
    result = geosieve.screen(write_archive(tmp_path / "parts.zip", parts), out=tmp_path / "out")
    assert list_flags(result) == list_flags(wide_result)


@pytest.mark.parametrize(
    "headers",
    [
        ["su", "su (MPa)", "su", "su (kPa)"],
        ["su (MPa)", "su", "su", "su"],
        ["su (kPa)", "su", "cu (MPa)", "su"],
    ],
)
def test_unstated_unit_is_inferred_from_other_files_and_noted(wide, tmp_path, headers):
    expected = wide[:48].assign(su=wide["su"].where(wide["su"] < 150, wide["su"] / 10))
    for (site, rows), header in zip(expected.groupby("site"), headers, strict=True):
        rows = rows.assign(su=rows["su"] / (1000 if "MPa" in header else 1)).drop(columns="site")
        rows.rename(columns={"su": header}).to_csv(tmp_path / f"{site}.csv", index=False)
    result = geosieve.screen(tmp_path)
    strengths = result.cells.value[:, 2]
    np.testing.assert_allclose(strengths / strengths[0], expected["su"] / expected["su"][0])
    assert result.outliers.empty
    assert any("has no stated unit, so kPa was assumed" in note for note in result.notes)


def test_formats_are_joined_with_their_findings_and_bounds(wide, tmp_path):
    lines = AGS_SAMPLE.read_text().splitlines()
    damaged_index = max(index for index, line in enumerate(lines) if line.startswith('"DATA"'))
    lines.insert(damaged_index + 1, '"DATA","BH1"')
    (tmp_path / "jobs").mkdir()
    (tmp_path / "jobs" / "a.ags").write_text("\n".join(lines))
    convert_to_long(wide[:12].drop(columns="site")).to_csv(tmp_path / "long.csv", index=False)
    (tmp_path / "wide.csv").write_text(format_site(wide, "S1") + "BH2,U99,12.5,70,n/a,>45\n")
    result = geosieve.screen(tmp_path)
    assert set(result.sites["site"]) == {"jobs/a.ags", "long.csv", "wide.csv"}
    assert sum(str(name).lower() in ("ll", "liquid_limit") for name in result.variables) == 1
    structure = result.findings.query("kind == 'structure'")
    assert f"jobs/a.ags, line {damaged_index + 2}" in "".join(structure["source"])
    assert set(structure["site"]) == {"jobs/a.ags"}
    assert "wide.csv, line 14" in set(result.not_assessed["source"])


@pytest.mark.parametrize("function", [geosieve.screen, geosieve.profile])
def test_directory_of_soundings_gets_curve_model(tmp_path, function):
    rng, depth = np.random.default_rng(0), np.arange(1, 5, 0.02).round(2)
    for index in range(2):
        qc = (3 + 2 * np.sin(2 * depth + index)) * rng.lognormal(0, 0.02, len(depth))
        qc[50 + index] *= 2
        pd.DataFrame({"depth": depth, "qc (MPa)": qc.round(3)}).to_csv(tmp_path / f"cpt{index}.csv", index=False)
    result = function(tmp_path)
    assert result.method == "gp"
    assert sorted(result.outliers["source"]) == ["cpt0.csv, line 52", "cpt1.csv, line 53"]
