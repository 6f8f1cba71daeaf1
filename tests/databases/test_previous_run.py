"""`previous=` marks flags as new or unchanged and lists the changes, whatever happened to the row order."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from database_factories import convert_to_long, write_parts, write_sqlite

import geosieve
from geosieve import DataError
from geosieve.cli import main

RELEASED = Path(__file__).parents[1] / "released" / "fixtures"


@pytest.fixture(scope="module")
def previous(wide_result, tmp_path_factory):
    return wide_result.save(tmp_path_factory.mktemp("previous"))


@pytest.fixture(scope="module")
def second_week(wide):
    """Row 3 is corrected, row 10 gains an error, row 32 and its flag go, and so does a value of row 20."""
    frame = wide.copy()
    frame.loc[3, "su"] /= 10
    frame.loc[10, "su"] *= 10
    frame.loc[20, "LL"] = np.nan
    frame.loc[len(frame)] = wide.loc[0].to_dict() | {"sample": "U999", "depth": 0.5}
    return frame.drop(32).sample(frac=1, random_state=0).reset_index(drop=True)


def list_changes(result):
    return sorted(result.changes[["change", "sample", "variable"]].itertuples(index=False, name=None))


def assert_second_week_changes(result, wide):
    assert list_changes(result) == [
        *(("added", "U999", name) for name in ("LL", "PL", "su")),
        ("changed", "U11", "su"),
        ("changed", "U4", "su"),
        ("removed", "U21", "LL"),
        *(("removed", "U33", name) for name in ("LL", "PL", "su")),
        ("resolved", "U33", "su"),
        ("resolved", "U4", "su"),
    ]
    change = result.changes.query("change == 'changed' and sample == 'U4'").iloc[0]
    assert change[["site", "previous", "value"]].tolist() == ["S0", wide.loc[3, "su"], wide.loc[3, "su"] / 10]
    assert result.outliers.query("status == 'new'")["sample"].tolist() == ["U11"]
    assert result.outliers["status"].value_counts()["unchanged"] == len(result.outliers) - 1 > 4


def test_lists_changes_after_reordering(wide, second_week, previous):
    assert_second_week_changes(geosieve.screen(second_week, previous=previous), wide)


@pytest.mark.usefixtures("streams_queries")
def test_streamed_rerun_into_same_directory(wide, second_week, tmp_path):
    output_directory = tmp_path / "out"
    geosieve.screen(write_parts(wide, tmp_path / "parts"), out=output_directory)
    database = write_sqlite(tmp_path / "second.db", results=convert_to_long(second_week))
    options = {"previous": output_directory, "out": output_directory, "prior": output_directory / "prior.json"}
    assert_second_week_changes(geosieve.screen(database, **options), wide)
    assert len(pd.read_csv(output_directory / "changes.csv")) == 11
    result = geosieve.screen(second_week, **options)
    assert result.changes.empty
    assert set(result.outliers["status"]) == {"unchanged"}


def test_other_headers_units_and_sample_numbers_are_no_change(wide, previous, tmp_path):
    geosieve.screen(wide.rename(columns={"su": "su (kPa)"})).save(tmp_path)
    frame = wide.assign(su=wide["su"] / 1000, sample=wide["sample"].to_numpy()[::-1]).rename(columns={"su": "cu (MPa)"})
    assert geosieve.screen(frame, previous=tmp_path).changes.empty
    assert geosieve.screen(wide, variables=["su"], previous=previous).changes.empty


def test_corrected_depth_is_one_change(wide, previous):
    frame = wide.assign(depth=wide["depth"].mask(wide["sample"] == "U4", 7.05))
    result = geosieve.screen(frame, previous=previous)
    assert list_changes(result) == [("changed", "U4", "depth")]
    assert set(result.outliers["status"]) == {"unchanged"}


@pytest.mark.parametrize("keys", [["hole", "sample", "depth"], ["depth"], []])
def test_second_issue_of_one_file(wide, tmp_path, keys):
    site = wide.loc[:11, [*keys, "LL", "PL", "su"]]
    site.to_csv(tmp_path / "first.csv", index=False)
    site.assign(su=site["su"].mask(site.index == 3, 41.0))[::-1].to_csv(tmp_path / "second.csv", index=False)
    first, second = str(tmp_path / "first"), str(tmp_path / "second")
    CliRunner().invoke(main, ["detect", f"{first}.csv", "--out", first], catch_exceptions=False)
    command = ["detect", f"{second}.csv", "--previous", first, "--out", second]
    assert "0 new, 1 resolved" in CliRunner().invoke(main, command, catch_exceptions=False).output
    changes = pd.read_csv(tmp_path / "second" / "changes.csv")[["change", "previous", "value", "source"]]
    expected = [[kind, site.loc[3, "su"], 41, "second.csv, line 10"] for kind in ("changed", "resolved")]
    assert changes.to_numpy().tolist() == expected


@pytest.mark.parametrize("has_workbook", [True, False])
def test_directory_without_snapshot_serves_as_previous(tmp_path, has_workbook):
    directory = Path(shutil.copytree(RELEASED / "output_directory", tmp_path / "released"))
    if not has_workbook:
        (directory / "checked.xlsx").unlink()
    frame, flags = pd.read_csv(RELEASED / "database.csv"), pd.read_csv(directory / "outliers.csv")
    corrected = flags.query("kind == 'statistical'").iloc[0]
    frame.loc[corrected["row"], corrected["variable"]] = corrected["expected"]
    result = geosieve.screen(frame[::-1], previous=directory)
    changes = result.changes.query("previous == @corrected.value and variable == @corrected.variable")
    assert changes["change"].tolist() == ["changed", "resolved"][not has_workbook :]
    assert len(result.changes.query("change != 'resolved'")) == has_workbook
    was_flagged = result.outliers.set_index(["row", "variable"]).index.isin(flags.set_index(["row", "variable"]).index)
    assert was_flagged.any()
    assert result.outliers["status"].eq("unchanged").tolist() == was_flagged.tolist()


def test_bad_previous_is_refused(wide, wide_result, previous, tmp_path):
    assert wide_result.changes is None
    with pytest.raises(DataError, match=r"has no readable run\.json"):
        geosieve.screen(wide, previous=tmp_path)
    damaged = Path(shutil.copytree(previous, tmp_path / "damaged"))
    (damaged / "values.parquet").write_bytes(b"PAR1")
    with pytest.raises(DataError, match="missing or damaged"):
        geosieve.screen(wide, previous=damaged)
