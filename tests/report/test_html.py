"""`report.html` gives each finding with its evidence, works in a real browser, and stays small."""

import hashlib
import html
import re

import numpy as np
import pandas as pd
import pytest

import geosieve
from geosieve.report import formatting, summary
from geosieve.report.html import write_report
from geosieve.report.site_views import MAX_SITE_VIEW_COUNT
from geosieve.result import get_result_data


def read_page_text(directory):
    body = (directory / "report.html").read_text(encoding="utf-8").partition("<body>")[2].partition("<script>")[0]
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", body)).split())


def read_column(page, heading):
    index = page.locator("#worklist th").all_text_contents().index(heading)
    return page.locator(f"#worklist tbody tr:visible td:nth-child({index + 1})").all_text_contents()


@pytest.fixture(scope="module")
def database_directory(database_result, tmp_path_factory):
    return database_result.save(tmp_path_factory.mktemp("database"))


@pytest.fixture(scope="module")
def investigation_directory(investigation_result, tmp_path_factory):
    return investigation_result.save(tmp_path_factory.mktemp("investigation"))


def test_the_page_gives_the_headline_each_flag_and_the_record(site, site_file, tmp_path):
    site.astype(object).assign(**{"su (kPa)": [*site["su (kPa)"][:-1], "too soft to test"]}).to_csv(
        site_file, index=False
    )
    result = geosieve.detect(site_file, seed=5)
    text = read_page_text(result.save(tmp_path / "out"))
    assert text.startswith("Data check · site.csv 3 of the 79 values checked are flagged; 1 other value could not")
    for flag in result.outliers.itertuples():
        row = rf"{re.escape(flag.variable)} {flag.value:g} (\S+) (\S+) to (\S+) \S+ line {flag.row + 2} "
        shown = re.search(row + re.escape(flag.reason), text).groups()
        assert list(map(float, shown)) == pytest.approx([flag.expected, flag.lower, flag.upper], rel=0.006)
    assert re.search(r"What was not assessed .*too soft to test.* line 41 .*hole", text)
    assert "may be a real weak layer" in text
    for fact in (hashlib.sha256(site_file.read_bytes()).hexdigest(), "seed: 5", f"geosieve {geosieve.__version__}"):
        assert fact in text


def test_a_finding_links_to_its_evidence(open_report, investigation_directory, investigation_file):
    page = open_report(investigation_directory)
    page.locator("#worklist tr", has_text="BH04").get_by_role("link").click()
    card = page.locator("article:target")
    assert " ".join(card.locator("h3").text_content().split()[1:9]) == "Undrained strength = 27 kPa BH04 at 19.35"
    facts = dict(zip(card.locator("dt").all_text_contents(), card.locator("dd").all_text_contents(), strict=True))
    assert facts["Stratum"] == "London Clay"
    assert "to 25.00: Very stiff fissured dark grey CLAY" in facts["Log"]
    assert "SAMP_REF 16" in facts["Sample"]
    assert "bulk density 1.96" in facts["Also measured"]
    hole = geosieve.read(investigation_file).query("hole == 'BH04'").dropna(subset="undrained_strength")
    neighbors = card.locator("tbody td:nth-child(2)").all_text_contents()
    assert list(map(float, neighbors)) == list(hole.sort_values("depth")["undrained_strength"][-5:])

    # The plot has a point for each other value of the hole, and its ticks put the flagged one at 27 kPa.
    assert card.locator("path.measured").get_attribute("d").count("M") == len(hole) - 1
    ticks = {float(tick.text_content()): float(tick.get_attribute("x")) for tick in card.locator("text.x").all()}
    gradient, intercept = np.polyfit(list(ticks.values()), list(ticks), 1)
    assert intercept + gradient * float(card.locator("text.value").get_attribute("x")) == pytest.approx(27, abs=0.5)
    assert card.locator("text.strong").text_content() == "very stiff CLAY"


def test_the_page_says_what_was_read_and_gives_london_clay_no_single_strength(investigation_directory):
    text = read_page_text(investigation_directory)
    assert re.search(r"Read 8 holes, \d+ samples, 43 logged layers, \d+ rows Not read GCHM \(\d rows\)", text)
    assert re.search(r"SPT blow count \d+ 2 .*ISPT_NVAL", text.partition("What was read")[2])
    assert re.search(r"London Clay Undrained strength \(kPa\) \S+ to \S+ all \d+ (\S+ → \S+ ){3}without flagged", text)


def test_the_page_lists_the_changes_since_the_previous_issue(investigation_file, investigation_directory, tmp_path):
    text = investigation_file.read_text().replace('"13.60","2.7"', '"13.60","27"').replace('"1.96","27"', '"19.6","27"')
    (path := tmp_path / "riverside.ags").write_text(text)
    result = geosieve.detect(path, previous=investigation_directory)
    write_report(get_result_data(result), tmp_path / "report.html")
    text = read_page_text(tmp_path)
    assert "Changed 0 values added, 2 changed and 0 removed; 1 new flag, and 1 resolved" in text
    assert re.search(r"changed BH02 .{0,40}13.6 water.content 2.7 27 ", text)
    assert re.search(r"BH04 19.35 bulk density \(Mg/m3\) 19.6 .{0,40}rule new ", text)


def test_many_cells_with_one_cause_are_one_finding(site):
    site["w (%)"] = site["w (%)"].mask(site.index < 15, -999)
    result = geosieve.detect(site)
    assert len(result.findings) < 6 < len(result.outliers)
    assert repr(result).startswith(f"{len(result.findings)} findings: {len(result.outliers)} of the")
    assert repr(result).count("-999") == 1


def test_data_too_few_to_judge_are_not_called_clean(site, tmp_path):
    assert "too few to judge" in read_page_text(geosieve.detect(site[:2]).save(tmp_path))


def test_rows_with_no_site_are_not_counted_as_a_site(make_site):
    frame = pd.concat([make_site(seed=seed).assign(site=name) for seed, name in enumerate(["A", "B", None])])
    data = get_result_data(geosieve.screen(frame.reset_index(drop=True)))
    assert "at 2 of 2 sites and in rows with no site" in summary.format_headline(data)
    assert summary.count_site_statuses(data) == {"ok": "2 sites", "no site id": "40 rows"}


def test_a_partitioned_table_shows_its_sites_and_what_was_not_assessed(make_site, tmp_path):
    (parts := tmp_path / "parts").mkdir()
    for seed in range(3):
        frame = make_site(seed=seed).assign(site=f"S{seed}").astype({"su (kPa)": str})
        frame.loc[0, "su (kPa)"] = "too soft to test"
        frame.to_parquet(parts / f"{seed}.parquet", index=False)
    geosieve.screen(parts, out=tmp_path / "out")
    text = read_page_text(tmp_path / "out")
    assert "S1 40 rows; 3 of 79 values flagged" in text
    assert "What was not assessed 3 values could not be assessed" in text


def test_the_findings_can_be_sorted(open_report, database_directory):
    page = open_report(database_directory)
    values, sources = list(map(float, read_column(page, "value"))), read_column(page, "source")
    for is_descending in (False, True):
        page.locator("#worklist").get_by_role("button", name="value").first.click()
        assert list(map(float, read_column(page, "value"))) == sorted(values, reverse=is_descending) != values
    page.locator("#worklist").get_by_role("button", name="source").press("Enter")
    assert read_column(page, "source") == sorted(sources, key=lambda source: int(source.split()[1]))


def test_the_findings_can_be_filtered(open_report, database_result, database_directory):
    page, findings = open_report(database_directory), database_result.findings
    site = findings["site"].value_counts().index[0]
    expected_numbers = [str(index + 1) for index in findings.index[findings["site"] == site]]
    page.fill("#worklist-filter", site.swapcase())
    assert read_column(page, "no.") == expected_numbers
    assert page.text_content("#worklist-count").startswith(f"{len(expected_numbers)} of {len(findings)} rows match")
    page.fill("#worklist-filter", f"{site} nowhere")
    assert read_column(page, "no.") == []
    page.fill("#worklist-filter", "")
    assert len(read_column(page, "no.")) == len(findings)


def test_a_database_shows_the_sites_with_most_flags(open_report, database_result, database_directory):
    page = open_report(database_directory)
    sites = database_result.sites.dropna(subset="site").nlargest(MAX_SITE_VIEW_COUNT, "flags")["site"]
    headings = page.locator("article.site h3").all_text_contents()
    assert all(site in heading for site, heading in zip(sites, headings, strict=True))
    assert page.evaluate("[...document.images].filter((image) => image.naturalWidth).length") == len(sites)
    assert page.locator(".bars dt").all_inner_texts()[: len(sites)] == sites.tolist()


def test_a_printout_fits_the_paper_and_hides_nothing(open_report, investigation_directory):
    page = open_report(investigation_directory)
    page.locator("#characteristic details").evaluate("(details) => details.removeAttribute('open')")
    folded_table = page.locator("details:not([open]) table").first
    assert not folded_table.evaluate("(table) => table.checkVisibility()")
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 688, "height": 1000})  # A4 within its margins
    assert folded_table.evaluate("(table) => table.checkVisibility()")
    assert page.evaluate("document.documentElement.scrollWidth") <= 688


def test_a_long_input_gives_a_small_page(tmp_path):
    rng, row_count = np.random.default_rng(0), 30_000
    depth = np.arange(row_count) / 1000
    qc = np.exp(np.sin(depth) + 0.05 * rng.standard_normal(row_count)) * np.where(np.arange(row_count) % 12, 1, 10)
    result = geosieve.profile(pd.DataFrame({"depth": depth, "qc": qc}))
    write_report(get_result_data(result), tmp_path / "report.html")
    assert f"These are the first 2,000 of {len(result.findings):,} findings" in read_page_text(tmp_path)
    assert (tmp_path / "report.html").stat().st_size < 2_000_000


@pytest.mark.parametrize(
    ("value", "text"), [(1234.5, "1234"), (0.99996, "1.00"), (0.012345, "0.0123"), (-8.716, "-8.72"), (np.nan, "")]
)
def test_estimates_have_three_significant_digits(value, text):
    assert formatting.format_estimate(value) == text


@pytest.mark.parametrize(("offset", "noise"), [(4e9, 5), (-1e6, 0.01), (1, 1e-6)])
def test_a_large_offset_gets_enough_digits_to_distinguish_a_value_from_its_range(offset, noise):
    y = offset + noise * (np.random.default_rng(0).standard_normal(200) + 40 * (np.arange(200) == 90))
    result = geosieve.profile(pd.DataFrame({"x": np.arange(200) / 10, "y": y}))
    shown = re.search(r" y +(\S+) +(\S+) +(\S+) to (\S+)", repr(result)).groups()
    expected = result.outliers.loc[0, ["value", "expected", "lower", "upper"]].tolist()
    assert list(map(float, shown)) == pytest.approx(expected, abs=noise / 2, rel=0)
