"""The command's exit statuses, formats and streams."""

import io
import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from click.testing import CliRunner

import geosieve
from geosieve.cli import main


def run_command(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def list_imported_modules(*arguments):
    program = "import sys, geosieve.cli; geosieve.cli.main(standalone_mode=False); print(*sys.modules)"
    completed = subprocess.run([sys.executable, "-c", program, *arguments], capture_output=True, check=True)
    return set(completed.stdout.decode().splitlines()[-1].split())


def test_large_libraries_are_imported_lazily(site_file):
    assert not list_imported_modules("--help") & {"numpy", "pandas"}
    modules = list_imported_modules("detect", site_file)
    assert "pandas" in modules
    assert not modules & {"scipy", "sklearn", "matplotlib", "jinja2", "dask", "sqlalchemy", "sqlite3"}


def test_table_goes_to_stdout_and_messages_to_stderr(site_file, tmp_path):
    completed = run_command("detect", site_file, "--out", tmp_path / "out")
    assert completed.exit_code == 0
    assert completed.stdout.startswith("3 of the 80 values checked in site.csv are flagged.")
    assert any(line.split()[:5] == ["BH1", "8.5", "w", "(%)", "-21"] for line in completed.stdout.splitlines())
    assert "report.html" in completed.stderr
    assert "report.html" not in completed.stdout
    assert (tmp_path / "out" / "report.html").exists()


@pytest.mark.parametrize("command", ["detect", "screen", "profile"])
@pytest.mark.parametrize(
    ("output_format", "parse"), [("csv", pd.read_csv), ("json", lambda text: pd.DataFrame(json.load(text)))]
)
def test_machine_readable_formats_hold_only_outliers(site, site_file, command, output_format, parse):
    site.assign(site="A").to_csv(site_file, index=False)
    completed = run_command(command, site_file, "--format", output_format)
    expected = getattr(geosieve, command)(site_file).outliers
    assert (completed.exit_code, len(expected)) == (0, 3)
    pd.testing.assert_frame_equal(parse(io.StringIO(completed.stdout)), expected, check_dtype=False)
    assert "are flagged" in completed.stderr


def test_no_flags_is_an_empty_list(site, site_file):
    site.drop([7, 22, 30]).to_csv(site_file, index=False)
    assert run_command("detect", site_file, "--format", "json").stdout == "[]\n"
    assert run_command("detect", site_file, "--format", "csv").stdout.startswith(
        "row,hole,depth,variable,value,probability,"
    )


def test_options_reach_the_analysis(site, site_file, tmp_path):
    site.rename(columns={"su (kPa)": "su, vane"}).to_csv(site_file, index=False)
    options = ["--variable", "su, vane", "--no-trend", "--scale", "su, vane=linear", "--seed", 3, "--threshold", 0.2]
    run_command(
        "detect", site_file, *options, "--method", "mahalanobis", "--sampler", "exact", "--out", tmp_path / "out"
    )
    expected = {"variables": ["su, vane"], "trend": [], "scales": {"su, vane": "linear"}, "seed": 3, "threshold": 0.2}
    settings = json.loads((tmp_path / "out" / "run.json").read_text())["settings"]
    assert settings == settings | expected | {"method": "mahalanobis", "sampler": "exact"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("detect missing.csv", "missing.csv"),
        ("detect site.csv --trend nothing", "nothing"),
        ("detect site.csv --threshold 2", "between 0 and 1"),
        ("detect site.csv --scale cubic", "cubic"),
        ("detect site.csv --trend hole --no-trend", "not both"),
        ("detect site.csv --decisions missing.csv", "no decisions file"),
        ("detect site.csv --prior missing.json", "missing.json"),
        ("detect site.csv --out site.csv", "is a file"),
        ("screen site.csv --site nothing", "nothing"),
        ("profile site.csv --y nothing", "nothing"),
    ],
)
def test_bad_input_exits_with_2(site_file, monkeypatch, arguments, message):
    monkeypatch.chdir(site_file.parent)
    completed = run_command(*arguments.split())
    assert (completed.exit_code, completed.stdout) == (2, "")
    assert message in completed.stderr


def test_no_convergence_exits_with_3(tmp_path):
    geosieve.datasets.clay_site().to_csv(path := tmp_path / "site.csv")
    completed = run_command("detect", path, "--method", "mahalanobis", "--box", 0.01, 0.01, "--out", tmp_path / "out")
    assert (completed.exit_code, completed.stdout) == (3, "")
    assert completed.stderr.startswith("Error: ")
    assert not (tmp_path / "out").exists()


def test_closed_stdout_is_not_an_error(site_file):
    command = [sys.executable, "-m", "geosieve", "detect", site_file, "--format", "csv"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert b"Error" not in process.stderr.read()
    assert process.returncode == 0


def test_closed_pipe_of_both_streams_is_not_an_error(site_file):
    command = [sys.executable, "-m", "geosieve", "detect", site_file, "--format", "csv"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        process.stdout.close()
    assert process.returncode == 0


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_full_stdout_gives_one_line(site_file):
    with Path("/dev/full").open("wb") as full_device:
        command = [sys.executable, "-m", "geosieve", "detect", site_file]
        completed = subprocess.run(command, stdout=full_device, stderr=subprocess.PIPE, text=True, check=False)
    assert (completed.returncode, completed.stderr) == (2, "Error: Cannot print the result: No space left on device.\n")
