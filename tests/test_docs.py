"""The manual's examples run, and its links resolve."""

import doctest
import inspect
import re
import shlex
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

import geosieve
from geosieve import api
from geosieve.cli import main
from geosieve.estimators import gp

ROOT = Path(__file__).parents[1]
PAGES = {page: page.read_text(encoding="utf-8") for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}


def parametrize_matches(pattern):
    matches_by_page = {page: re.findall(pattern, text, re.MULTILINE | re.DOTALL) for page, text in PAGES.items()}
    return [pytest.param(page, matches, id=page.name) for page, matches in matches_by_page.items() if matches]


@pytest.fixture
def examples_directory(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(("page", "blocks"), parametrize_matches(r"^```python\n(.*?)^```"))
def test_python_examples_run(page, blocks, examples_directory):
    exec(compile("\n".join(blocks), page.name, "exec"), {})


@pytest.mark.parametrize(("page", "commands"), parametrize_matches(r"^geosieve (\w+ examples/[^\n]*)"))
def test_commands_run(page, commands, examples_directory):
    for command in commands:
        assert CliRunner().invoke(main, shlex.split(command, comments=True), catch_exceptions=False).exit_code == 0


@pytest.mark.parametrize(("page", "sessions"), parametrize_matches(r"^```text\n\$ geosieve ([^\n]*)\n(.*?)^```"))
def test_shown_output_is_what_the_command_prints(page, sessions, examples_directory):
    for command, shown_output in sessions:
        output = CliRunner().invoke(main, shlex.split(command), env={"COLUMNS": "120"}).stdout
        # Another processor may change the last digits, and "..." stands for omitted lines.
        expected_parts = re.sub(r"[\d.]*\d", "0", shown_output).split("...")
        actual = " ".join(re.sub(r"[\d.]*\d", "0", output).split())
        assert [part for part in expected_parts if " ".join(part.split()) not in actual] == []


@pytest.mark.parametrize("name", ["detect", "screen", "profile"])
def test_every_option_is_documented(name):
    keywords = set(inspect.signature(getattr(geosieve, name)).parameters) - {"data"}
    reference = PAGES[ROOT / "docs/api.md"] + PAGES[ROOT / "docs/profiles.md"]
    assert [keyword for keyword in keywords if f"`{keyword}`" not in reference] == []
    flags = {flag for parameter in main.commands[name].params for flag in parameter.opts if flag.startswith("--")}
    other_flags = flags - {f"--{keyword.replace('_', '-')}" for keyword in keywords}
    assert [flag for flag in other_flags if f"`{flag}" not in PAGES[ROOT / "docs/command-line.md"]] == []
    assert keywords - {parameter.name for parameter in main.commands[name].params} <= {"sampler_settings"}


@pytest.mark.parametrize("module", [api, gp])
def test_docstring_examples_run(module):
    failed, tried = doctest.testmod(module)
    assert (failed, tried > 0) == (0, True)


@pytest.mark.parametrize("name", ["Prior", "Result", "RobustHetGP", "detect", "profile", "read", "screen"])
def test_signatures_can_be_shown_as_help(name):
    public = getattr(geosieve, name)
    methods = [method for _, method in inspect.getmembers(public, inspect.isfunction)]
    assert all(inspect.signature(function).parameters for function in [public, *methods])


@pytest.mark.parametrize(("page", "links"), parametrize_matches(r"\]\(([^):#]*)(?:#([^)]*))?\)"))
def test_links_resolve(page, links):
    for name, anchor in links:
        target = (page.parent / name).resolve() if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w-]", "", heading.lower().replace(" ", "-")) for heading in headings]
