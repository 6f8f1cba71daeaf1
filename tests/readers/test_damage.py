"""A damaged file gives a consistent table or a `DataError`, and never another exception."""

import csv
from pathlib import Path
from random import Random

import numpy as np
import pytest
from table_files import create_workbook

from geosieve import DataError
from geosieve.preprocessing.columns import ColumnSelection, infer_group, select_columns
from geosieve.readers import load_table

FUZZ_CORPUS = {path.name: path.read_bytes() for path in sorted((Path(__file__).parent / "samples").iterdir())}
FUZZ_CORPUS["lab.csv"] = (
    b"Title\nSite;LL;PL;PI;su\n;%;%;%;kPa\nA;40;20;20;1.234,5\n;41,5;NP;;<5\nB;50;22;28;30\nMean;4;2;2;3\n"
)
FUZZ_CORPUS["cone.txt"] = b"Job: 12\n\nDepth (m)  qc    Soil\n           [MPa]\n" + b"".join(
    b"%-10.2f %-5.1f %s\n" % (0.1 * index, index % 7, b"Soft clay" * (index % 3 > 0)) for index in range(20)
)
FUZZ_TOKENS = [*(bytes([byte]) for byte in b'",;\t\n\r\0 *-.#<\xff\xe90'), b"", b"1e999", b"nan", b"<CONT>", b'"DATA",']
FUZZ_CELLS = [
    *("", " ", "w", "su", "LL", "PL", "Site", "Hole", "ID", "depth", "z", "kPa", "%", "-", "NP", "<1", "Mean", "Total"),
    *("a b c", "\u200b", "clay", "1", "0", "-999", "2.5", "2,5", "1,234", "1.234", "1 234", "1e308", "inf", "5 kPa"),
    *('"', "x\ny", "１", "1.5-2", "WOH", "007"),
]


def is_loaded(path):
    """Return whether `path` loads, after checking the table. Any exception but `DataError` propagates."""
    try:
        table = load_table(path)
    except DataError:
        return False
    try:
        for column in table.frame:
            parsed = table.get_numeric_column(column)
            assert parsed.values.shape == parsed.status.shape == (len(table.frame),)
            assert np.isnan(parsed.values[list(parsed.raw_text)]).all()
            assert all(table.format_sources([0, len(table.frame) - 1], [column, column]))
        select_columns(table, infer_group(table, ColumnSelection()))
    except DataError:
        pass
    return True


def generate_rows(random):
    return [random.choices(FUZZ_CELLS, k=random.randint(0, 5)) for _ in range(random.randint(0, 8))]


@pytest.mark.parametrize("name", FUZZ_CORPUS)
def test_mutated_file_loads_or_raises_data_error(tmp_path, name):
    random, loaded_count = Random(0), 0
    for _ in range(60):
        content = FUZZ_CORPUS[name]
        for _ in range(random.randint(1, 3)):
            offset = random.randrange(len(content) + 1)
            content = content[:offset] + random.choice(FUZZ_TOKENS) + content[offset + random.choice([0, 1, 5, 30]) :]
        (tmp_path / name).write_bytes(content)
        loaded_count += is_loaded(tmp_path / name)
    assert loaded_count >= 3


def test_random_grid_loads_or_raises_data_error(tmp_path):
    random, loaded_count = Random(1), 0
    for _ in range(400):
        with (tmp_path / "grid.csv").open("w", newline="", encoding="utf-8") as file:
            csv.writer(file, delimiter=random.choice(",;\t ")).writerows(generate_rows(random))
        loaded_count += is_loaded(tmp_path / "grid.csv")
    assert loaded_count >= 60


def test_random_workbook_loads_or_raises_data_error(tmp_path):
    random, loaded_count = Random(2), 0
    for _ in range(40):
        sheets = {}
        for name in "ABC":
            header = random.sample(["Hole", "Depth", "Sample", "w", "LL", "Remarks", "Base", "Stratum"], 4)
            sheets[name] = [header, *(random.choices([1, 2, 2.5, None, "A", "<1"], k=4) for _ in range(5))]
        create_workbook(**sheets).save(tmp_path / "job.xlsx")
        loaded_count += is_loaded(tmp_path / "job.xlsx")
    assert loaded_count >= 20


@pytest.mark.parametrize(("delimiter", "decimal_separator"), [",.", ";.", ";,", "\t,", " ."])
def test_numbers_are_read_exactly(tmp_path, delimiter, decimal_separator):
    rng = np.random.default_rng(3)
    values = rng.normal(size=(300, 3)) * 10.0 ** rng.integers(-9, 10, (300, 3))
    values[::2] = [[round(value, index % 9) for value in row] for index, row in enumerate(values[::2].tolist())]
    lines = [delimiter.join(repr(value).replace(".", decimal_separator) for value in row) for row in values.tolist()]
    (tmp_path / "exact.csv").write_text("\n".join([delimiter.join("abc"), *lines]))
    np.testing.assert_array_equal(load_table(tmp_path / "exact.csv").frame.to_numpy(), values)
