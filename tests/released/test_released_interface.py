"""What release 7941e84 documented still works, and what it wrote still opens.

That release wrote every file in `fixtures`, except `decisions.csv`, which is the example of its manual.
"""

import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

import geosieve
from geosieve.cli import main

FIXTURES = Path(__file__).parent / "fixtures"
EXAMPLES = Path(__file__).parents[2] / "examples"
MANUAL_PAGES = dict(
    re.findall(r"^## (\S+)\n(.*?)(?=^## |\Z)", (FIXTURES / "manual.md").read_text("utf-8"), re.M | re.S)
)
DOCUMENTED_NAMES = [
    "detect",
    "screen",
    "profile",
    "read",
    "Result",
    "Prior.load",
    "Prior.save",
    "Prior.variables",
    "RobustHetGP.predict_noise",
    "DataError",
    "ConvergenceError",
    "__version__",
    "datasets.clay_site",
    "datasets.clean_sites",
    "quantities.QUANTITIES",
    "quantities.recognise",
    "models.gp.MisspecificationWarning",
    "models.gp.RobustHetGP",
    "models.gp.motor.motor",
]


@pytest.mark.parametrize("page", MANUAL_PAGES)
def test_manual_examples_run_unchanged(page, tmp_path, monkeypatch):
    shutil.copytree(EXAMPLES, tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"^```python\n(.*?)^```", MANUAL_PAGES[page], re.M | re.S)
    commands = re.findall(r"^geosieve (.*)", MANUAL_PAGES[page], re.M)
    assert blocks or commands
    for block in blocks:
        exec(compile(block, page, "exec"), {})
    for command in commands:
        assert CliRunner().invoke(main, shlex.split(command, comments=True), catch_exceptions=False).exit_code == 0


def test_documented_names_resolve_after_importing_only_the_package():
    # The subpackages come first, so that no other name has imported them.
    script = "import geosieve; " + "; ".join(f"geosieve.{name}" for name in reversed(DOCUMENTED_NAMES))
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr == ""


def test_prior_of_format_1_loads_whole_and_is_used(tmp_path):
    prior = geosieve.Prior.load(FIXTURES / "prior.json")
    prior.save(tmp_path / "prior.json")
    stored, saved = (json.loads((path / "prior.json").read_bytes()) for path in (FIXTURES, tmp_path))
    assert prior.variables == [variable["name"] for variable in stored["variables"]]
    assert_contains(saved, stored)

    table = geosieve.read(FIXTURES / "database.csv").dropna().head(2).drop(columns="site")
    assert geosieve.detect(table, prior=prior).diagnostics["assessed"]


def assert_contains(actual, expected):
    if isinstance(expected, dict):
        # The format's `curve_decay` was always 1.
        for key in expected.keys() - {"curve_decay"}:
            assert_contains(actual.get(key), expected[key])
    elif isinstance(expected, list):
        for pair in zip(actual, expected, strict=True):
            assert_contains(*pair)
    else:
        assert actual == expected


@pytest.mark.parametrize("name", ["decisions.csv", "decisions.xlsx"])
def test_decisions_apply_whole(name):
    decisions = geosieve.detect(EXAMPLES / "clay_site.csv", decisions=FIXTURES / name).decisions.sort_values("row")
    assert decisions[["row", "variable", "decision", "applied"]].to_numpy().tolist() == [
        [4, "sigma_p", "exclude", True],
        [7, "su", "correct", True],
        [8, "LI", "keep", True],
    ]
    assert decisions["corrected"].dropna().tolist() == [8.74]
    assert decisions["reason"].iloc[0] == "Disturbed sample"


def test_output_directory_is_recognized_and_replaced(tmp_path):
    directory = Path(shutil.copytree(FIXTURES / "output_directory", tmp_path / "output"))
    earlier_report = (directory / "report.html").read_bytes()
    geosieve.screen(FIXTURES / "database.csv", prior=directory / "prior.json", out=directory)
    manifest = json.loads((directory / "run.json").read_bytes())
    assert {path.name for path in directory.iterdir() if path.is_file()} == {*manifest["files"], "run.json"}
    assert (directory / "report.html").read_bytes() != earlier_report
