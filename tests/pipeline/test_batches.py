"""A screening gives the same result on any number of threads and batches, and from Parquet parts."""

import json
from contextlib import nullcontext
from functools import partial

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from database_factories import assert_same_screening, make_database, write_parts
from tqdm import tqdm

import geosieve
from geosieve import DataError
from geosieve.cli import main
from geosieve.methods.mixture import MixtureMethod
from geosieve.utils.progress import open_progress_bar


def read_stored_cells(output_directory, column):
    return pd.read_parquet(output_directory / "cells").pivot(index="row", columns="variable", values=column)


@pytest.fixture(scope="module")
def frame():
    return make_database(150)


@pytest.mark.parametrize("settings", [{}, {"fdr": 0.2}, {"method": "mahalanobis", "variables": ["LL", "su"]}])
def test_threads_and_batches_do_not_change_result(frame, settings, request):
    expected = geosieve.screen(frame, threads=2, **settings)
    request.getfixturevalue("small_batches")
    assert_same_screening(geosieve.screen(frame, threads=1, **settings), expected)
    assert expected.sites["rows"].sum() == len(frame)
    assert expected.sites["flags"].sum() == len(expected.outliers) > 30


@pytest.mark.usefixtures("small_batches")
def test_fdr_applies_to_whole_database_and_respects_ties():
    frame = make_database(150).dropna().query("su > 0 and su < 999")
    options = {"variables": ["LL", "PL", "su"], "trend": []}
    unfiltered = geosieve.screen(frame, **options)
    # Repeats of one row tie exactly, in a block that straddles the cut.
    # Those of a site's most extreme value would be taken for the limit of an instrument.
    is_extreme = frame.groupby("site")[options["variables"]].transform(lambda x: x.isin([x.min(), x.max()])).any(axis=1)
    doubtful_row = (unfiltered.cell_probability["su"][~is_extreme] - 0.5).abs().idxmin()
    frame = pd.concat([frame, frame.loc[[doubtful_row] * 30]], ignore_index=True)
    options["prior"] = unfiltered.prior
    probabilities = geosieve.screen(frame, **options).cell_probability.to_numpy()
    ranked = np.sort(probabilities[probabilities > 0])[::-1]
    rates = np.cumsum(1 - ranked) / np.arange(1, len(ranked) + 1)
    tied = np.flatnonzero(ranked == probabilities[-1, 2])
    assert len(tied) > 30
    for fdr, expected_count in [(rates[tied[15]], tied[0]), (rates[tied[-1]] + 1e-9, tied[-1] + 1), (1, len(ranked))]:
        flags = geosieve.screen(frame, fdr=fdr, **options).outliers.query("kind == 'statistical'")
        np.testing.assert_array_equal(flags["probability"], ranked[:expected_count])


def test_rule_statistics_cover_all_batches(frame, monkeypatch):
    """A batch that holds only one site's negative strengths must not take them for a sign convention."""
    monkeypatch.setattr(MixtureMethod, "min_batch_row_count", 12)
    frame = frame[frame["site"].isin(["S1", "S2", "S3", "S4", "S5"])].copy()
    is_negated = frame["site"] == "S2"
    frame.loc[is_negated, "su"] *= -1
    flags = geosieve.screen(frame, scales="asinh").outliers.query("kind == 'rule'")
    assert set(flags["row"]) >= set(frame.index[is_negated])


def test_site_sample_shows_rare_columns_and_signs(tmp_path):
    frame = make_database(2000).drop(columns=["PL", "PI"]).rename(columns={"LL": "LI"})
    frame = frame.assign(k9=np.arange(len(frame)), LI=frame["LI"] / 100)
    frame["rare"] = frame["LI"].where(frame["site"] == "S90") ** 2 + frame["depth"]
    frame.loc[frame["site"].eq("S33").idxmax(), "LI"] = -0.01
    result = geosieve.screen(write_parts(frame, tmp_path / "parts"), out=tmp_path / "out")
    assert result.left_out["k9"] == "it numbers the rows"
    assert "rare" in result.variables
    assert result.scales["LI"].name != "log"


@pytest.mark.parametrize("settings", [{"fdr": 0.1}, {"method": "mahalanobis", "variables": ["LL", "PL", "su"]}])
@pytest.mark.usefixtures("small_batches")
def test_parts_match_table_in_memory(frame, tmp_path, settings):
    frame = frame.astype({"LL": str}).replace({frame["LL"].astype(str)[3]: "n/a"})
    expected, output_directory = geosieve.screen(frame, **settings), tmp_path / "out"
    result = geosieve.screen(write_parts(frame, tmp_path / "parts"), out=output_directory, **settings)
    assert_same_screening(result, expected, compares_arrays=False)
    probabilities = read_stored_cells(output_directory, "probability").reindex_like(expected.cell_probability)
    np.testing.assert_array_equal(probabilities, expected.cell_probability)
    flags = read_stored_cells(output_directory, "flag").eq(True)[expected.variables]
    np.testing.assert_array_equal(flags, expected.cell_flags)
    assert read_stored_cells(output_directory, "not_assessed").loc[3, "LL"] == "'n/a' marks no result"
    rows = pd.read_parquet(output_directory / "rows").set_index("row").sort_index()
    np.testing.assert_array_equal(rows["probability"], expected.row_probability)
    sources = [f"part-{row // 600}.parquet, record {row % 600 + 1}" for row in result.outliers["row"]]
    assert list(result.outliers["source"]) == sources
    with pytest.raises(DataError, match="cells"):
        _ = result.cell_probability


@pytest.mark.parametrize(("key", "label"), [("site", "{:03}"), ("site", "a/b {}"), ("region", "{}")])
@pytest.mark.usefixtures("small_batches")
def test_hive_partitions_keep_their_labels(tmp_path, key, label):
    frame = make_database(45)
    frame["site"] = frame["site"].map(lambda name: label.format(int(name[1:])), na_action="ignore")
    frame.index = pd.Index(frame.index.to_numpy() ** 2)
    regions = {"region": np.arange(len(frame)) % 3} if key == "region" else {}
    frame.assign(**regions).to_parquet(tmp_path / "hive", partition_cols=[key])
    (tmp_path / "hive" / "_SUCCESS").touch()
    expected, result = geosieve.screen(frame), geosieve.screen(tmp_path / "hive", out=tmp_path / "out")
    probabilities = read_stored_cells(tmp_path / "out", "probability").reindex_like(expected.cell_probability)
    np.testing.assert_array_equal(probabilities, expected.cell_probability)
    assert result.variables == expected.variables
    assert set(result.sites["site"].dropna()) == set(frame["site"].dropna())


@pytest.mark.usefixtures("small_batches")
def test_parts_may_differ_in_columns_and_one_may_be_damaged(frame, tmp_path):
    directory = write_parts(frame, tmp_path / "parts")
    frame[:600].drop(columns="PI").round().astype({"depth": int}).to_parquet(directory / "part-0.parquet")
    (directory / "part-1.parquet").write_bytes(b"PAR1 truncated")
    (directory / "_temporary" / "0").mkdir(parents=True)
    frame[:50].to_parquet(directory / "_temporary" / "0" / "part-0.parquet")
    sites = geosieve.screen(directory, out=tmp_path / "out").sites.set_index("site")
    assert sites["rows"].sum() == 1200
    assert sites.loc["part-1.parquet", "status"].startswith("unreadable")
    frame[:600].astype({"su": str}).to_parquet(directory / "part-0.parquet")
    with pytest.raises(DataError, match=r"disagree.*su"):
        geosieve.screen(directory, out=tmp_path / "out")


def test_parts_are_distinguished_from_one_file_per_site(frame, tmp_path):
    with pytest.raises(DataError, match="--out"):
        geosieve.screen(write_parts(frame, tmp_path / "parts"))
    with pytest.raises(DataError, match="names sites"):
        geosieve.screen(write_parts(frame.rename(columns={"site": "w7"}), tmp_path / "unnamed"), out=tmp_path / "out")
    (tmp_path / "files").mkdir()
    for name in ("S1", "S2"):
        frame[frame["site"] == name].drop(columns="site").to_parquet(tmp_path / "files" / f"{name}.parquet")
    assert list(geosieve.screen(tmp_path / "files").sites["site"]) == ["S1.parquet", "S2.parquet"]


def test_output_directory_holds_one_run_and_keeps_other_files(frame, tmp_path):
    parts = write_parts(frame[:600], tmp_path / "parts")
    output_directory = parts / "out"
    command = ["screen", str(parts), "--out", str(output_directory), "--tables", "parquet"]
    printed = CliRunner().invoke(main, command, catch_exceptions=False).output
    manifest, expected = json.loads((output_directory / "run.json").read_bytes()), geosieve.screen(frame[:600])
    assert (manifest["input"]["rows"], manifest["flagged"]) == (600, len(expected.outliers))
    assert str(output_directory / "cells") in printed

    (output_directory / "cells" / "mine.parquet").touch()
    with pytest.raises(DataError, match="did not write"):
        geosieve.screen(parts, out=output_directory)
    (output_directory / "cells" / "mine.parquet").unlink()
    with pytest.raises(DataError, match="holds the input"):
        geosieve.screen(output_directory / "cells", out=output_directory)
    geosieve.screen(frame[:300], out=output_directory)
    assert not {"cells", "rows", "values", "outliers.parquet"} & {path.name for path in output_directory.iterdir()}


@pytest.mark.usefixtures("small_batches")
def test_progress_only_advances(frame, monkeypatch):
    updates = []
    bar = nullcontext(lambda done, total: updates.append(done))
    monkeypatch.setattr("geosieve.api.open_progress_bar", lambda *_: bar)
    geosieve.screen(frame, fdr=0.1)
    assert updates == sorted(updates)
    assert len(set(updates)) >= 4
    assert updates[-1] == len(frame)


def test_progress_bar_is_written_to_standard_error(monkeypatch, capsys):
    monkeypatch.setattr("geosieve.utils.progress._DISPLAY_DELAY_SECONDS", -1)
    monkeypatch.setattr("tqdm.tqdm", partial(tqdm, mininterval=0))
    with open_progress_bar("Screening", True) as report_progress:
        report_progress(0, 0)
        report_progress(1, 4)
    captured = capsys.readouterr()
    assert "Screening  25%" in captured.err
    assert captured.out == ""
