"""Cone soundings in the XML of the Dutch national subsurface registry (BRO)."""

from pathlib import Path
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

import numpy as np

from geosieve.errors import DataError, NoResultsError
from geosieve.quantities import QUANTITIES
from geosieve.readers import limits
from geosieve.readers.soundings.channels import Channel, Sounding, build_table, parse_records
from geosieve.tables.table import Table

_QUANTITY_BY_PARAMETER = {
    "depth": "depth",
    "coneResistance": "qc",
    "correctedConeResistance": "qt",
    "localFriction": "fs",
    "porePressureU2": "u2",
}
_VOID = -999999


class _Document:
    """An XML file, without namespaces, that knows the line and the parent of each element."""

    def __init__(self, path: Path) -> None:
        self.lines: dict[Element, int] = {}
        builder, parser = TreeBuilder(), expat.ParserCreate(namespace_separator="}")

        def start_element(tag: str, attributes: dict[str, str]) -> None:
            self.lines[builder.start(tag.rpartition("}")[2], attributes)] = parser.CurrentLineNumber

        parser.buffer_text = True
        parser.StartElementHandler, parser.CharacterDataHandler = start_element, builder.data
        parser.EndElementHandler = lambda tag: builder.end(tag.rpartition("}")[2])
        # With a default handler, entities are not expanded, so the size stays bounded.
        parser.DefaultHandler = lambda text: None
        try:
            parser.Parse(path.read_bytes(), True)
        except (expat.ExpatError, ValueError, LookupError) as error:
            raise DataError(
                f"{path.name}, line {parser.CurrentLineNumber} is not well-formed XML. Export the file again."
            ) from error
        self.root = builder.close()
        self._parents = {child: parent for parent in self.lines for child in parent}

    def find_in_ancestors(self, element: Element, tag: str) -> Element | None:
        """Return the child with this tag of the nearest ancestor that has one."""
        while element in self._parents:
            element = self._parents[element]
            if (child := element.find(tag)) is not None:
                return child
        return None


def read_bro(path: Path) -> Table:
    """Read every sounding in a BRO-XML file."""
    limits.check_byte_count(path.name, path.stat().st_size, limits.MAX_OTHER_FILE_BYTES)
    document = _Document(path)
    soundings = [_read_sounding(path, document, result) for result in document.root.iter("cptResult")]
    if not soundings:
        raise NoResultsError(f"{path.name} holds no test results: it is XML, but not a BRO sounding.")
    return build_table(path, soundings, "bro")


def _read_sounding(path: Path, document: _Document, result: Element) -> Sounding:
    """Read one `cptResult` element. The `parameters` of its survey name the fields of a record, in order."""
    values_element, parameters = result.find("values"), document.find_in_ancestors(result, "parameters")
    if values_element is None or parameters is None:
        raise DataError(
            f"{path.name}, line {document.lines[result]}: the sounding has no list of readings or of parameters. "
            "Export it again."
        )
    names = [parameter.tag for parameter in parameters]
    if "penetrationLength" not in names:
        raise DataError(f"{path.name}, line {document.lines[parameters]}: the parameters lack penetrationLength.")
    line = document.lines[values_element]
    records = _split_records(values_element.text or "", result.find(".//TextEncoding"))
    values = parse_records(
        records,
        len(names),
        lambda index: f"{path.name}, line {line}, reading {index + 1} ({','.join(records[index])[:30]!r})",
    )
    values[values == _VOID] = np.nan

    def get_channel(parameter: str, unit: str) -> Channel:
        return Channel(values=values[:, names.index(parameter)], unit=unit, field_index=names.index(parameter))

    identifier = document.find_in_ancestors(result, "broId")
    return Sounding(
        name="" if identifier is None else (identifier.text or "").strip(),
        length=get_channel("penetrationLength", "m"),
        channels={
            quantity: get_channel(parameter, QUANTITIES[quantity].unit)
            for parameter, quantity in _QUANTITY_BY_PARAMETER.items()
            if parameter in names
        },
        lines=np.full(len(values), line),
    )


def _split_records(text: str, text_encoding: Element | None) -> list[list[str]]:
    """Split the readings at the separators that a `swe:TextEncoding` element declares."""
    attributes = {} if text_encoding is None else text_encoding.attrib
    # `str.split(None)` splits at any whitespace, which XML does not preserve in an attribute.
    block_separator = attributes.get("blockSeparator", ";").strip() or None
    token_separator = attributes.get("tokenSeparator", ",").strip() or None
    decimal_separator = attributes.get("decimalSeparator") or "."
    return [
        [field.replace(decimal_separator, ".") for field in record.strip().split(token_separator)]
        for record in text.split(block_separator)
        if record.strip()
    ]
