"""The output directory replaces an earlier run's files, and nothing else."""

import hashlib
import json
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest

import geosieve
from geosieve import DataError
from geosieve.report import workbook
from geosieve.writers.ownership import lock_output_directory

FILES = ["checked.xlsx", "findings.csv", "outliers.csv", "queries.xlsx", "report.html", "run.json", "values.parquet"]


def read_contents(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


def test_the_folder_records_the_run_and_a_rerun_repeats_it(site_file, tmp_path):
    result = geosieve.detect(site_file, threshold=0.6)
    first = read_contents(result.save(tmp_path / "a" / "b"))
    assert sorted(first) == FILES
    record = json.loads(first["run.json"])
    assert record["input"]["sha256"] == hashlib.sha256(site_file.read_bytes()).hexdigest()
    assert (record["version"], record["settings"]["threshold"]) == (geosieve.__version__, 0.6)
    assert record["diagnostics"]["converged"] is True
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "a/b/outliers.csv"), result.outliers, check_dtype=False)
    assert read_contents(geosieve.detect(site_file, threshold=0.6).save(tmp_path / "a" / "b")) == first


def test_only_the_files_of_an_earlier_run_are_deleted(site_result, database_result, tmp_path):
    assert sorted(read_contents(database_result.save(tmp_path))) == sorted([*FILES, "sites.csv", "prior.json"])
    (tmp_path / "notes.txt").write_text("mine")
    (tmp_path / "sites.csv").write_text("edited")
    after = read_contents(site_result.save(tmp_path, tables="parquet"))
    assert set(after) == {*(name.replace(".csv", ".parquet") for name in FILES), "notes.txt", "sites.csv"}
    assert (after["notes.txt"], after["sites.csv"]) == (b"mine", b"edited")


@pytest.mark.parametrize("name", [*FILES, "Report.HTML"])
def test_an_unrelated_file_is_never_overwritten(site_result, tmp_path, name):
    (tmp_path / name).write_text('{"files": {}}')
    with pytest.raises(DataError, match=f"{name} was not written by geosieve"):
        site_result.save(tmp_path)
    assert read_contents(tmp_path) == {name: b'{"files": {}}'}


def test_an_edited_workbook_is_never_overwritten(site_result, tmp_path):
    (site_result.save(tmp_path) / "checked.xlsx").write_text("a day's work")
    before = read_contents(tmp_path)
    with pytest.raises(DataError, match="has been changed since"):
        site_result.save(tmp_path)
    assert read_contents(tmp_path) == before


@pytest.mark.parametrize("read", [lambda path: path, geosieve.read])
def test_the_input_is_never_overwritten_even_if_geosieve_wrote_it(site_result, tmp_path, read):
    before = read_contents(site_result.save(tmp_path))
    with pytest.raises(DataError, match="is the input"):
        geosieve.detect(read(tmp_path / "checked.xlsx")).save(tmp_path)
    assert read_contents(tmp_path) == before


def test_a_link_is_not_written_through(site_result, site_file, tmp_path):
    (directory := tmp_path / "out").mkdir()
    try:
        (directory / "outliers.csv").symlink_to(site_file)
    except OSError:
        pytest.skip("This account cannot make links.")
    before = site_file.read_bytes()
    with pytest.raises(DataError, match=r"outliers\.csv"):
        site_result.save(directory)
    assert site_file.read_bytes() == before


def test_a_file_is_not_a_folder(site_result, site_file):
    for directory in (site_file, site_file / "out"):
        with pytest.raises(DataError, match=r"site\.csv"):
            site_result.save(directory)


def test_a_failed_save_leaves_the_earlier_run_intact(site_result, site, tmp_path, monkeypatch):
    def write_until_disk_is_full(data, path):
        path.write_text("half")
        raise OSError(28, "No space left on device")

    before = read_contents(site_result.save(tmp_path))
    monkeypatch.setattr(workbook, "write_workbook", write_until_disk_is_full)
    with pytest.raises(DataError, match=r"No space left on device\. Free some space"):
        geosieve.detect(site[:20]).save(tmp_path)
    assert read_contents(tmp_path) == before


def test_the_hash_is_that_of_the_file_as_it_was_read(tmp_path):
    path, content = tmp_path / "site.csv", b"su\n20\n21\n19\n22\n"
    path.write_bytes(content)
    result = geosieve.detect(path)
    path.write_bytes(content + b"23\n")
    record = json.loads((result.save(tmp_path / "out") / "run.json").read_bytes())
    assert record["input"]["sha256"] == hashlib.sha256(content).hexdigest()


def test_a_second_run_into_the_directory_is_refused_while_the_first_holds_it(site_result, tmp_path):
    with ThreadPoolExecutor(1) as executor:
        with lock_output_directory(tmp_path), pytest.raises(DataError, match="Another run is writing to"):
            executor.submit(site_result.save, tmp_path).result()
        assert read_contents(tmp_path) == {}
        assert sorted(read_contents(executor.submit(site_result.save, tmp_path).result())) == FILES
