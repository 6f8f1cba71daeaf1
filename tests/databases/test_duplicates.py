"""A site that repeats most of another's values is one finding, counts once, and does not double the worklist."""

import numpy as np
import pandas as pd
import pytest
from database_factories import convert_to_long, list_flags, make_laboratory_results, write_parts

import geosieve
from geosieve.preprocessing.duplicates import CandidateSearch, DuplicateColumns, compare_sites
from geosieve.tables.provenance import Provenance
from geosieve.tables.table import Table


def copy_site(frame, site):
    return frame[frame["site"] == site].assign(site=f"{site} again").sample(frac=1, random_state=0)


def find_pairs(frame, variables, cell_count=0):
    """Return the candidates, and the verified pairs of copy and original."""
    table, row_indices = Table(frame, Provenance(name="sites")), np.arange(len(frame))
    keys = {name: name if name in frame else None for name in ("hole", "depth")}
    columns = DuplicateColumns(site="site", variables=variables, **keys)
    search = CandidateSearch(columns, cell_count)
    search.add_batch(table, row_indices)
    candidates = search.list_candidates()
    duplicates = compare_sites(table, row_indices, columns, candidates, search.site_count)
    return candidates, {(duplicate.site, duplicate.original) for duplicate in duplicates}


def test_exact_copy_changes_neither_prior_nor_worklist(wide, wide_result):
    result = geosieve.screen(pd.concat([wide, copy_site(wide, "S0")], ignore_index=True))
    (finding,) = result.findings.query("kind == 'duplicate'").itertuples()
    assert (finding.site, finding.reason) == ("S0 again", "S0 again duplicates S0: all 35 values are the same.")
    assert result.prior == wide_result.prior
    assert list_flags(result) == list_flags(wide_result)
    assert result.sites.iloc[-1][["flags", "status"]].tolist() == [0, "duplicate of S0"]
    assert result.cell_flags[-12:].to_numpy().sum() == 1


@pytest.mark.parametrize("is_partitioned", [False, True])
def test_differing_values_are_listed(wide, wide_result, tmp_path, is_partitioned):
    copy = copy_site(wide, "S0")
    copy.loc[1, "LL"] *= 1000
    copy.loc[5, "su"] += 1
    copy.loc[9, "depth"] += 0.25
    frame = convert_to_long(pd.concat([wide, copy], ignore_index=True))
    data, options = (
        (write_parts(frame, tmp_path / "parts"), {"out": tmp_path / "out"}) if is_partitioned else (frame, {})
    )
    result = geosieve.screen(data, **options)
    (reason,) = result.findings.query("kind == 'duplicate'")["reason"]
    assert "3 differ" in reason
    for row, name in [(1, "LL"), (5, "su"), (9, "depth")]:
        assert f"{name} is {copy.loc[row, name]:g} in " in reason
        assert f" but {wide.loc[row, name]:g} in " in reason
    assert result.outliers.query("site == 'S0 again'")["value"].tolist() == [copy.loc[1, "LL"]]
    assert len(result.outliers) == len(wide_result.outliers) + 1


@pytest.mark.parametrize(
    "edit",
    [
        lambda copy: copy.assign(hole="renamed " + copy["hole"]),
        lambda copy: copy[copy["hole"] == "BH2"],
        lambda copy: copy.iloc[::2],
        lambda copy: copy.assign(PL=np.nan),
        lambda copy: copy.assign(su=copy["su"] / 1000),
    ],
    ids=["renamed holes", "one hole", "half of the rows", "one test fewer", "column in another unit"],
)
def test_finds_edited_copy(wide, edit):
    frame = pd.concat([wide, edit(copy_site(wide, "S4"))], ignore_index=True)
    assert find_pairs(frame, ["LL", "PL", "su"])[1] == {("S4 again", "S4")}


def test_finds_copy_without_holes_or_depths(wide):
    copy = copy_site(wide, "S4")
    copy.iloc[0, -1] *= 10
    frame = pd.concat([wide, copy], ignore_index=True).drop(columns=["hole", "depth"])
    assert find_pairs(frame, ["LL", "PL", "su"])[1] == {("S4 again", "S4")}


@pytest.mark.parametrize("keys", [["hole", "depth"], ["depth"], []])
def test_sites_that_agree_by_chance_are_not_duplicates(keys):
    """Blow counts at standard depths, beside an assumed particle density, in sites of very different sizes."""
    rng = np.random.default_rng(0)
    sizes = [3000, 2000, *[10] * 300]
    indices = np.concatenate([np.arange(size) for size in sizes])
    frame = pd.DataFrame(
        {"site": np.repeat(np.arange(len(sizes)), sizes), "hole": indices // 10, "depth": indices % 10}
    )
    frame = frame.assign(N=np.minimum(rng.poisson(10 + 5 * frame["depth"]), 50), Gs=2.65)
    assert find_pairs(frame[["site", *keys, "N", "Gs"]], ["N", "Gs"])[1] == set()


def test_candidates_grow_linearly_with_sampled_shingles():
    frame = make_laboratory_results(3000)
    copies = [copy_site(frame, "S1").assign(site=f"copy {index}") for index in range(200)]
    frame = pd.concat([frame, *copies, copy_site(frame, "S2")], ignore_index=True)
    candidates, pairs = find_pairs(frame, ["LL", "PL", "su"], cell_count=10**9)
    assert pairs == {("S2 again", "S2"), *((f"copy {index}", "S1") for index in range(200))}
    assert sum(map(len, candidates.values())) <= 3 * len(pairs)
