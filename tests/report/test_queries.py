"""`queries.xlsx` asks about each finding, and returns as a decisions file."""

import pandas as pd
import pytest

import geosieve
from geosieve import DataError

SU, W = "su (kPa)", "w (%)"


def read_queries(path):
    return pd.read_excel(path, engine="openpyxl")


@pytest.fixture
def limits():
    """Row 3 has its liquid and plastic limits swapped."""
    frame = pd.DataFrame({"ID": list("abcdefgh"), "LL": [60, 62, 58, 25, 61, 63, 59, 64]})
    return frame.assign(PL=[25, 26, 24, 60, 26, 27, 25, 26])


@pytest.fixture
def damaged_file(investigation_file, tmp_path):
    """One line of the investigation is truncated, and one sample's strength is in MPa as half a deviator stress."""
    text = investigation_file.read_text().replace('"1","13.60","2.7"', '"1"')
    text = text.replace('"kPa","Mg/m3","kPa"', '"kN/m2","Mg/m3","kPa"').replace('"54","1.96","27"', '"54","1.96",""')
    (path := tmp_path / "damaged.ags").write_text(text)
    return path


def test_each_finding_has_a_row_with_the_laboratory_references(investigation_result, answer_queries):
    queries = read_queries(answer_queries(investigation_result, lambda row: None))
    findings = investigation_result.findings
    assert list(queries["query"]) == [1, 2, 3, 4, 5]
    assert (
        queries[["variable", "finding", "source"]].values.tolist()
        == findings[["variable", "reason", "source"]].values.tolist()
    )
    query = queries.set_index("variable").loc["water_content"]
    assert (query["hole"], query["depth"], query["value"], query["unit"]) == ("BH02", 13.6, 2.7, "%")
    assert "SAMP_TOP 13.50, SAMP_REF 12, SAMP_TYPE U" in query["laboratory references"]
    assert "fissured greyish brown CLAY" in query["logged description"]
    assert "water content of 2.7 %" in query["question"]


def test_an_unanswered_workbook_holds_no_decision(site, site_result, answer_queries):
    assert geosieve.detect(site, decisions=answer_queries(site_result, lambda row: None)).decisions.empty


def test_a_value_is_asked_about_and_corrected_as_its_field_states_it(damaged_file, answer_queries, tmp_path):
    result = geosieve.detect(damaged_file)
    path = answer_queries(result, lambda row: row["value"] == 54 and {"corrected": 380})
    query = read_queries(path).set_index("variable").loc["undrained_strength"]
    assert (query["value"], query["unit"]) == (54, "kN/m2")
    assert "TRIT_DEVF of 54 kN/m2" in query["question"]
    decided = geosieve.detect(damaged_file, decisions=path)
    assert decided.decisions[["value", "decision", "corrected"]].values.tolist() == [[27, "correct", 190]]
    assert decided.write_corrected(tmp_path / "copy.ags").changes[["old", "new"]].values.tolist() == [["54", "380"]]


@pytest.mark.parametrize(("decision", "is_open", "is_applied"), [("keep", 0, 1), ("query", 1, 1), ("exclude", 1, 0)])
def test_a_finding_about_the_file_is_closed_by_keep(damaged_file, answer_queries, decision, is_open, is_applied):
    result = geosieve.detect(damaged_file)
    (source,) = result.findings.query("kind == 'structure'")["source"]
    path = answer_queries(result, lambda row: row["source"] == source and {"decision": decision})
    for _ in range(2):
        decided = geosieve.detect(damaged_file, decisions=path)
        assert (decided.findings["kind"] == "structure").sum() == is_open
        assert decided.decisions[["applied", "source"]].values.tolist() == [[is_applied, source]]
        path = answer_queries(decided, lambda row: None)


def test_a_query_stays_open_and_other_decisions_are_carried_forward(site, site_result, answer_queries):
    replies = {-21: {"decision": "exclude"}, site.loc[7, SU]: {"reply": "Retesting"}}
    path = answer_queries(site_result, lambda row: replies.get(row["value"]))
    second = geosieve.detect(site, decisions=path)
    assert sorted(second.outliers["row"]) == [7, 22]
    assert "queried" in repr(second)
    path = answer_queries(second, lambda row: row["reply"] == "Retesting" and {"decision": "correct", "corrected": 35})
    third = geosieve.detect(site[::-1].reset_index(drop=True), decisions=path)
    assert list(third.outliers["value"]) == [site.loc[22, SU]]
    assert third.decisions[["decision", "applied"]].values.tolist() == [["correct", True], ["exclude", True]]


def test_a_reply_to_a_finding_covers_its_values_but_a_correction_only_one(limits, answer_queries):
    result = geosieve.detect(limits)
    assert result.findings["cell_count"].tolist() == [2]
    kept = geosieve.detect(limits, decisions=answer_queries(result, lambda row: {"decision": "keep"}))
    assert kept.findings.empty
    corrected = geosieve.detect(limits, decisions=answer_queries(result, lambda row: {"corrected": 40}))
    assert corrected.decisions["variable"].tolist() == result.findings["variable"].tolist()
    path = answer_queries(result, lambda row: {"corrected": 85 - row["value"]}, "Values")
    assert geosieve.detect(limits, decisions=path).cleaned().loc[3, ["LL", "PL"]].tolist() == [60, 25]


def test_the_sheet_can_be_returned_as_csv_with_a_title_and_further_columns(site, site_result, answer_queries, tmp_path):
    sheet = read_queries(answer_queries(site_result, lambda row: {"decision": "Keep"}))
    text = sheet.assign(initials="AB").to_csv(index=False, sep=";", lineterminator="\n")
    (tmp_path / "replies.csv").write_text(f"Replies from the laboratory\n\n{text}", encoding="utf-8")
    assert geosieve.detect(site, decisions=tmp_path / "replies.csv").outliers.empty


def test_an_invalid_reply_is_named_by_its_sheet_and_row(site, site_result, answer_queries):
    path = answer_queries(site_result, lambda row: row["query"] == 2 and {"decision": "correct", "corrected": "n/a"})
    with pytest.raises(DataError, match=r"replies\.xlsx, Queries, line 3 corrects a value"):
        geosieve.detect(site, decisions=path)
