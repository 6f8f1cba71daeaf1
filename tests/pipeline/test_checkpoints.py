"""A rerun computes only the sites that changed, and gives the result of a fresh run."""

import subprocess
import sys
from unittest.mock import patch

import pandas as pd
import pytest
from database_factories import assert_same_screening, make_database, make_laboratory_results, write_parts

import geosieve
from geosieve.methods.mixture import MixtureMethod
from geosieve.pipeline import checkpoints
from geosieve.report import figures
from geosieve.report.site_views import MAX_SITE_VIEW_COUNT

# The command, killed without any cleanup just before it renames its n-th file with a given suffix.
KILL_ON_RENAME_SCRIPT = """
import os, pathlib, sys
from geosieve.cli import main
from geosieve.methods.mixture import MixtureMethod

suffix, remaining_count, replace = sys.argv.pop(1), int(sys.argv.pop(1)), pathlib.Path.replace

def kill_or_replace(temporary_path, path):
    global remaining_count
    remaining_count -= path.name.endswith(suffix)
    if not remaining_count:
        os.kill(os.getpid(), 9)
    return replace(temporary_path, path)

pathlib.Path.replace = kill_or_replace
MixtureMethod.min_batch_row_count = 400
main()
"""


@pytest.fixture(scope="module")
def frame():
    return make_database(150)


@pytest.fixture
def count_scored_rows(tmp_path, scored_row_counts, small_batches):
    """Screen into one output directory, check the result against a fresh run, and return the rows that it scored."""

    def run_screening(data, **settings):
        expected = geosieve.screen(data, **settings)
        scored_row_counts.clear()
        assert_same_screening(geosieve.screen(data, out=tmp_path, **settings), expected)
        return sum(scored_row_counts)

    return run_screening


def test_checkpoints_serve_only_same_settings(frame, tmp_path, count_scored_rows, monkeypatch):
    assert count_scored_rows(frame) == len(frame)
    assert count_scored_rows(frame, fdr=0.2, threads=1) == 0
    damaged_path = next(
        path for path in sorted(tmp_path.glob("checkpoints/*.npz")) if b"lower" in path.read_bytes()[-3000:]
    )
    content = bytearray(damaged_path.read_bytes())
    content[len(content) // 2] ^= 1
    damaged_path.write_bytes(content)
    assert 0 < count_scored_rows(frame) < len(frame) / 3
    prior = geosieve.Prior.load(tmp_path / "prior.json")
    assert count_scored_rows(frame, prior=prior, seed=1) == len(frame)
    monkeypatch.setattr(checkpoints, "__version__", "another")
    assert count_scored_rows(frame, prior=prior, seed=1) == len(frame)
    assert len(list(tmp_path.glob("checkpoints/*.npz"))) == 4 + MAX_SITE_VIEW_COUNT


def test_rerun_under_saved_prior_scores_only_changed_sites(frame, tmp_path, count_scored_rows, monkeypatch):
    geosieve.screen(frame, out=tmp_path)
    prior = geosieve.Prior.load(tmp_path / "prior.json")
    edited = frame[frame["site"] != "S3"].copy()
    edited.loc[edited["site"].eq("S5").idxmax(), "su"] *= 10
    new_site = make_database(45, seed=1).query("site == 'S9'").assign(site="new")
    edited = pd.concat([new_site, edited], ignore_index=True)
    # The sites also fall into other batches.
    monkeypatch.setattr(MixtureMethod, "min_batch_row_count", 300)
    assert count_scored_rows(edited, prior=prior) == edited["site"].isin(["S5", "new"]).sum()
    assert count_scored_rows(edited.sample(frac=1, random_state=0), prior=prior) == 0


@pytest.mark.parametrize(
    ("change", "expected_count"), [("other site", 0), ("shown site", 1), ("decision", 1), ("scale", 3)]
)
def test_rerun_draws_only_changed_figures_and_writes_files_of_fresh_run(tmp_path, change, expected_count):
    frame = make_laboratory_results(12)
    for site, factor in zip(frame["site"].unique(), (0.1, 10, 0.2), strict=False):
        frame.loc[frame.index[frame["site"] == site][:6:2], "su"] *= factor
    first = geosieve.screen(frame, out=tmp_path / "rerun")
    options, flag = {"prior": first.prior}, first.outliers.query("site == @frame.site[0]").iloc[0]
    if change == "decision":
        options["decisions"] = pd.DataFrame(
            [{**flag[["row", "variable", "value"]], "decision": "keep", "reason": "Seen."}]
        )
    elif change == "scale":
        options["scales"] = {"depth": "log"}
    else:
        frame.loc[frame.index[1 if change == "shown site" else -1], "su"] += 0.5
    geosieve.screen(frame, out=tmp_path / "fresh", **options)
    with patch.object(figures, "render_figure", wraps=figures.render_figure) as render_figure:
        geosieve.screen(frame, out=tmp_path / "rerun", **options)
    assert render_figure.call_count == expected_count
    for path in (tmp_path / "fresh").glob("*.*"):
        assert (tmp_path / "rerun" / path.name).read_bytes() == path.read_bytes(), path.name


def test_rerun_of_logged_ground_equals_fresh_run(tmp_path):
    frame = make_laboratory_results(6).assign(description="Firm grey CLAY")
    first = geosieve.screen(frame, out=tmp_path)
    assert first.method == "hierarchical"
    frame.loc[0, "su"] *= 10
    frame = pd.concat([frame[:36], frame[36:].sample(frac=1, random_state=0)])
    rerun = geosieve.screen(frame, out=tmp_path, prior=first.prior)
    assert_same_screening(rerun, geosieve.screen(frame, prior=first.prior))
    assert rerun.cell_flags.loc[0, "su"]


@pytest.mark.parametrize(
    ("is_partitioned", "suffix", "count", "batch_count"), [(False, ".npz", 4, 2), (True, ".csv", 2, 0)]
)
@pytest.mark.usefixtures("small_batches")
def test_killed_run_resumes(frame, tmp_path, scored_row_counts, is_partitioned, suffix, count, batch_count):
    output_directory, path = tmp_path / "out", tmp_path / "sites.parquet"
    frame.to_parquet(path)
    expected = geosieve.screen(path, fdr=0.1)
    if is_partitioned:
        path = write_parts(frame, tmp_path / "parts")
    arguments = [suffix, str(count), "screen", path, "--fdr", "0.1", "--out", output_directory]
    assert subprocess.run([sys.executable, "-c", KILL_ON_RENAME_SCRIPT, *arguments], check=False).returncode in (-9, 9)
    assert list(output_directory.rglob(".*.tmp"))
    scored_row_counts.clear()
    result = geosieve.screen(path, fdr=0.1, out=output_directory)
    assert_same_screening(result, expected, compares_arrays=not is_partitioned)
    assert len(scored_row_counts) == batch_count
    assert len(pd.read_csv(output_directory / "outliers.csv")) == len(expected.outliers)
    assert not [path for path in output_directory.rglob(".*") if path.suffix in (".tmp", ".draft", ".old")]
