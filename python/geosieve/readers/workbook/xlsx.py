"""What python-calamine does not report about an xlsx sheet: percent formats, formulas with no value, and its extent."""

import io
import posixpath
import re
import zipfile
from collections.abc import Mapping
from functools import cache
from xml.etree import ElementTree

from geosieve.tables.location import format_column_letters
from geosieve.utils.value_class import value_class

type Address = tuple[int, int]

_BUILT_IN_PERCENT_FORMATS = ("9", "10")
# The opening tag of a cell that is not empty. Its groups are the column, the row and all the attributes.
_CELL_TAG = rb'<(?:\w+:)?c(?=[^>]*?\sr="([A-Z]{1,3})(\d{1,7})")(\s[^>]*)(?<!/)>'
_UNCACHED_FORMULA = re.compile(
    _CELL_TAG
    + rb"\s*<(?:\w+:)?f\b[^<]*(?:</(?:\w+:)?f>)?\s*(?:<(?:\w+:)?v\s*/>|<(?:\w+:)?v></(?:\w+:)?v>)?\s*</(?:\w+:)?c>"
)
_DIMENSION = re.compile(rb'<(?:\w+:)?dimension ref="[A-Z]+\d+:([A-Z]{1,3})(\d{1,7})"')
_MIN_SPARSE_AREA = 200_000


@value_class
class SheetDetails:
    """Cells are given as 0-based (row, column) on the sheet.

    Attributes:
        compacted: For a sparse sheet, a workbook in which its empty rows and columns have been removed.
        rows, columns: The original index of each row and column of `compacted`.
    """

    percent_cells: list[Address]
    uncached_cells: list[Address]
    compacted: io.BytesIO | None = None
    rows: list[int] | None = None
    columns: list[int] | None = None


class XlsxPackage:
    """The XML parts of an xlsx or xlsm file."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        self._part_by_sheet = self._read_sheet_parts()
        self._percent_styles = self._read_percent_styles()

    def inspect_sheet(self, name: str) -> SheetDetails:
        """Return the details of the sheet `name`."""
        part = self._part_by_sheet.get(name)
        xml = self._archive.read(part) if part in self._archive.NameToInfo and part else b""
        percent_cells, uncached_cells = [], []
        if self._percent_styles:
            style = rb'(?=[^>]*?\ss="(?:%b)")' % "|".join(self._percent_styles).encode()
            pattern = _CELL_TAG.replace(b"c(?=", b"c" + style + b"(?=", 1)
            percent_cells = [_get_address(match) for match in re.finditer(pattern, xml)]
        if re.search(rb"[<:]f[ >/]", xml):
            # A formula whose saved result is the empty string has the type "str".
            matches = _UNCACHED_FORMULA.finditer(xml)
            uncached_cells = [_get_address(match) for match in matches if b't="str"' not in match[3]]
        if not part or not _is_sparse(xml):
            return SheetDetails(percent_cells=percent_cells, uncached_cells=uncached_cells)
        xml, rows, columns = _compact_sheet(xml)
        return SheetDetails(
            percent_cells=percent_cells,
            uncached_cells=uncached_cells,
            compacted=self._copy_with_sheet(part, xml),
            rows=rows,
            columns=columns,
        )

    def _parse_part(self, part: str) -> ElementTree.Element:
        is_present = part in self._archive.NameToInfo
        return ElementTree.fromstring(self._archive.read(part) if is_present else b"<missing/>")

    def _read_sheet_parts(self) -> Mapping[str, str]:
        targets = {each.get("Id"): each.get("Target", "") for each in self._parse_part("xl/_rels/workbook.xml.rels")}
        return {
            sheet.get("name", ""): posixpath.normpath(posixpath.join("/xl", targets.get(value, ""))).lstrip("/")
            for sheet in self._parse_part("xl/workbook.xml").iterfind(".//{*}sheet")
            for key, value in sheet.items()
            if key.endswith("}id")
        }

    def _read_percent_styles(self) -> list[str]:
        styles = self._parse_part("xl/styles.xml")
        # A quoted or escaped percent sign is only a label, and does not scale the number.
        format_ids = {
            each.get("numFmtId")
            for each in styles.iterfind("{*}numFmts/{*}numFmt")
            if "%" in re.sub(r'"[^"]*"|[\\_*].|\[[^\]]*\]', "", each.get("formatCode", ""))
        }
        return [
            str(index)
            for index, style in enumerate(styles.iterfind("{*}cellXfs/{*}xf"))
            if style.get("numFmtId") in {*_BUILT_IN_PERCENT_FORMATS, *format_ids}
        ]

    def _copy_with_sheet(self, part: str, xml: bytes) -> io.BytesIO:
        """Return the package with `xml` as `part`, and with every other sheet empty."""
        copy = io.BytesIO()
        with zipfile.ZipFile(copy, "w") as archive:
            for name in dict.fromkeys(self._archive.namelist()):
                if name in self._part_by_sheet.values():
                    archive.writestr(name, xml if name == part else b"<worksheet><sheetData/></worksheet>")
                elif name.endswith((".xml", ".rels")):
                    archive.writestr(name, self._archive.read(name))
        copy.seek(0)
        return copy


@cache
def _parse_column_letters(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**power for power, letter in enumerate(reversed(letters))) - 1


def _get_address(match: re.Match[bytes]) -> Address:
    return int(match[2]) - 1, _parse_column_letters(match[1])


def _is_sparse(xml: bytes) -> bool:
    """Return whether the sheet's bounding box, which python-calamine allocates, is far larger than its cells."""
    if not (dimension := _DIMENSION.search(xml, 0, 5000)):
        return False
    last_row, last_column = _get_address(dimension)
    area = (last_row + 1) * (last_column + 1)
    return last_column >= 1000 or (area > _MIN_SPARSE_AREA and area > 10 * (xml.count(b"c>") + 1))


def _compact_sheet(xml: bytes) -> tuple[bytes, list[int], list[int]]:
    """Renumber the cells without the empty rows and columns. Return the original index of each new row and column."""
    addresses = [_get_address(match) for match in re.finditer(_CELL_TAG, xml)]
    rows, columns = sorted({row for row, _ in addresses}), sorted({column for _, column in addresses})
    new_rows, new_columns = ({old: new for new, old in enumerate(indices)} for indices in (rows, columns))

    def renumber_cell(match: re.Match[bytes]) -> bytes:
        row, column = _get_address(match)
        reference = f' r="{format_column_letters(new_columns[column])}{new_rows[row] + 1}"'
        return re.sub(rb'\sr="\w+"', reference.encode(), match[0])

    return re.sub(_CELL_TAG, renumber_cell, _DIMENSION.sub(b'<dimension ref="A1"', xml)), rows, columns
