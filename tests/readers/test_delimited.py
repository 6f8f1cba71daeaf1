"""The parser of delimited text agrees with the csv module, and aligned text is split by position."""

import csv
import io
import re
from decimal import ROUND_DOWN, ROUND_UP, Context, Decimal
from itertools import product
from random import Random

import numpy as np
import pandas as pd
import pytest
from table_files import load_text

from geosieve._core.delimited import parse_delimited
from geosieve.readers import load_table
from geosieve.readers.text import encode_utf8
from geosieve.tables.cell_column import CellColumn


def parse_rows(text, delimiter):
    scanned = parse_delimited(encode_utf8(text), ord(delimiter), 100, 10_000)
    columns = [CellColumn.from_scanned(column) for column in scanned["columns"]]
    return [
        (line, [column.get_text(row) for column in columns[:width]])
        for row, (line, width) in enumerate(zip(scanned["lines"].tolist(), scanned["widths"].tolist(), strict=True))
    ]


def test_fields_and_lines_match_csv_module():
    random = Random(0)
    for _ in range(1500):
        text = "".join(random.choices(["1", "0", "25", ".", ",", ";", ";", '"', "\n", " ", "é", "-"], k=12))
        delimiter, expected, line = random.choice(",;"), [], 1
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        for row in reader:
            expected.append((line, [cell.strip() for cell in row] or [""]))
            line = reader.line_num + 1
        assert parse_rows(text, delimiter) == expected, text


@pytest.mark.parametrize("remark", ["wet", '"two\nlines"'])
def test_file_of_several_chunks(tmp_path, remark):
    row_count, padding = 20_000, "x" * 440
    # Most of the file lies inside the remarks, so a chunk ends inside one if they span lines.
    remark = remark.replace("\n", padding + "\n") if '"' in remark else remark + padding
    lines = [f"{index}.5,{'' if index == 15_000 else remark}" for index in range(row_count)]
    lines[-1] += ",last"
    table = load_text(tmp_path, "w,Remarks,Note\n" + "\n".join(lines))
    np.testing.assert_array_equal(table.frame["w"], np.arange(row_count) + 0.5)
    assert table.frame["Remarks"].value_counts().to_dict() == {remark.strip('"'): row_count - 1}
    assert table.frame["Note"].dropna().to_dict() == {row_count - 1: "last"}
    assert table.get_location(15_000, "w").line == 2 + 15_000 * (1 + remark.count("\n"))


def test_many_distinct_labels_are_classified_like_few(tmp_path):
    labels = [f"S-{index}" for index in range(400)] + ["2024-01-05", "Err:502", "WOH/12", "<5", "n/a", "1,5"]
    kinds = [CellColumn.from_objects([label]).kinds[0] for label in labels]
    assert CellColumn.from_objects(labels).kinds.tolist() == kinds


ALIGNED_TABLES = {
    "units row with a blank first cell": """\
Projekt-Nummer: 1
Geländekante: 0,00

Tiefe     qc        fs
          [MPa]     [MPa]
0,02      2,000     0,030
0,04      2,052     0,031
0,06      2,065     0,032
""",
    "right-aligned names with spaces": """\
Cone test report for job 12
 Depth (m)  Cone resistance (MPa)  Sleeve friction (MPa)
      0.02                  2.000                  0.030
      0.04                  2.052                  0.031
      0.06                  2.065                  0.032
""",
    "single spaces": "# depth (m) qc (MPa) fs (MPa)\n0.02 2 0.03\n0.04 2.052 0.031\n0.06 2.065 0.032\n",
}


@pytest.mark.parametrize("name", ALIGNED_TABLES)
def test_aligned_text(tmp_path, name):
    table = load_text(tmp_path, ALIGNED_TABLES[name], "cone.txt")
    assert [table.get_match(column).quantity.name for column in table.frame] == ["depth", "qc", "fs"]
    assert [table.get_unit(column) for column in table.frame][1:] == ["MPa", "MPa"]
    assert table.frame.to_numpy().tolist() == [[0.02, 2, 0.03], [0.04, 2.052, 0.031], [0.06, 2.065, 0.032]]


def test_empty_cells_of_aligned_text_do_not_shift_their_neighbours(tmp_path):
    text = """\
Hole  Depth  Soil         w    LL   su
BH1   1.5    Soft clay    61   70   15
BH1   3.0    Soft clay    63        17
BH1   4.5    Till         21        90
BH1   6.0    Till              42   95
BH1   7.5    Till         23        99
"""
    table = load_text(tmp_path, text, "lab.txt")
    expected = pd.read_fwf(io.StringIO(text), widths=[6, 7, 13, 5, 5, 2])
    pd.testing.assert_frame_equal(table.frame, expected, check_dtype=False)
    assert table.get_location(3, "su").field_index == 4


def test_short_numbers_equal_float():
    texts = ["".join(each) for length in range(1, 9) for each in product("-0.7", repeat=length)]
    texts = [text for text in texts if re.fullmatch(r"-?\d+(\.\d+)?", text)]
    cells = CellColumn.from_objects(texts)
    assert cells.point_values.tolist() == [float(text) for text in texts]
    assert [cells.get_text(row) for row in range(len(texts))] == texts


def test_long_decimals_near_a_tie_are_correctly_rounded():
    ties = [(Decimal(value) + Decimal(np.nextafter(value, np.inf))) / 2 for value in np.geomspace(1, 1e15, 3000)]
    contexts = [Context(digit_count, rounding) for digit_count in (17, 18, 19) for rounding in (ROUND_DOWN, ROUND_UP)]
    texts = [f"{context.plus(tie):f}" for tie in ties for context in contexts]
    assert CellColumn.from_objects(texts).point_values.tolist() == [float(text) for text in texts]


@pytest.mark.parametrize("line_ending", ["\r\n", "\r"])
def test_line_endings_of_a_mapped_file(tmp_path, line_ending):
    row_count = 60_000
    lines = ["\ufeffσv0,Remarks", *(f'{index}.5,"{"é" * 70}{index}"' for index in range(row_count)), '1,"two', 'lines"']
    path = tmp_path / "large.csv"
    path.write_bytes(line_ending.join(lines).encode())
    table = load_table(path)
    assert table.frame["σv0"].tolist() == [*(np.arange(row_count) + 0.5), 1]
    assert table.frame["Remarks"].tolist() == [*(f"{'é' * 70}{index}" for index in range(row_count)), "two\nlines"]
    assert table.get_location(row_count, "σv0").line == row_count + 2


def test_long_decimals_are_correctly_rounded():
    random = Random(1)
    digits = [str(random.randrange(10**15, 10 ** random.randint(16, 19))) for _ in range(5000)]
    texts = [f"{each[:split]}.{each[split:]}" for each in digits for split in [random.randint(1, 15)]]
    # Halfway between two floats, and just above that.
    texts += ["9007199254740993.0", "9007199254740993.001", "0.000000000000000001", "0.000000000000000000"]
    assert CellColumn.from_objects(texts).point_values.tolist() == [float(text) for text in texts]
