"""Names the formats that geosieve does not read, from the first bytes of a file or from its suffix."""

import re
from pathlib import Path

from geosieve.errors import DataError

SIGNATURE_LENGTH = 2000

_EXPORT = "Export the table as CSV or as a workbook."
_UNPACK = "Unpack it first."
# A pattern for the first bytes, the name of the format, and what to do.
_FORMATS_BY_CONTENT = [
    (rb"%PDF", "a PDF document", _EXPORT),
    (rb"\x1f\x8b", "a gzip archive", _UNPACK),
    (rb"BZh[1-9]1AY|\xfd7zXZ|\x28\xb5\x2f\xfd", "a compressed file", _UNPACK),
    (rb"7z\xbc\xaf", "a 7-Zip archive", _UNPACK),
    (rb"Rar!\x1a", "a RAR archive", _UNPACK),
    (rb".{257}ustar", "a tar archive", _UNPACK),
    (rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|II\*\0|MM\0\*", "an image", _EXPORT),
    (rb"SQLite format", "an SQLite database", "Give its path to screen, with a query if it has several tables."),
    (rb".{4}Standard (?:Jet|ACE) DB", "an Access or gINT database", "Export it as AGS, CSV or a workbook."),
    (rb"\x89HDF|CDF[\x01\x02\x05]", "an HDF5 or NetCDF file", _EXPORT),
    (rb"MATLAB \d", "a MATLAB file", _EXPORT),
    (rb"\x93NUMPY", "a NumPy file", "Load it with numpy.load, and pass the array."),
    (rb"ARROW1\0|FEA1", "an Arrow or Feather file", "Save the table as Parquet."),
    (rb"\x80[\x04\x05]\x95", "a Python pickle", "Save the table as Parquet or CSV."),
    (rb"\0\0\x27\x0a", "a shapefile", _EXPORT),
    (rb"AC10\d\d\0", "a DWG drawing", _EXPORT),
    (rb"\{\\rtf", "an RTF document", _EXPORT),
    (rb"(?:#[^\n]*\n)*~V", "a LAS well log", _EXPORT),
    (rb'\s*(?:\[\s*)?\{\s*"[^"\n]*"\s*:', "JSON", "Load it into a DataFrame, or export the table as CSV."),
    (rb"\s*<.*?(?i:<(?:\w+:)?diggs\b)|<(?i:diggs)\b", "DIGGS XML", "Export it as AGS, CSV or a workbook."),
    (rb"\s*<.*?office:spreadsheet\b", "an XML spreadsheet", "Open it, and save it as .xlsx."),
    (rb"\s*(?:<\?xml[^>]*>\s*)?(?i:<!doctype html|<html|<table)", "an HTML page", _EXPORT),
]
_FORMAT_BY_SUFFIX = {
    ".doc": "a Word document",
    ".docx": "a Word document",
    ".odt": "a text document",
    ".ppt": "a presentation",
    ".pptx": "a presentation",
    ".msg": "an Outlook message",
    ".numbers": "a Numbers spreadsheet",
    ".dbf": "a dBASE table",
    ".dxf": "a DXF drawing",
    ".kml": "a KML map",
    ".kmz": "a KML map",
    ".rds": "an R data file",
    ".rdata": "an R data file",
    ".sav": "an SPSS file",
    ".snd": "a GeoSuite sounding",
    ".tek": "an Infra-format file",
}


def reject_unsupported_format(path: Path, signature: bytes) -> None:
    """Raise a `DataError` that names the format, if it is a known one that geosieve does not read."""
    signature = signature.removeprefix(b"\xef\xbb\xbf")
    for pattern, name, advice in _FORMATS_BY_CONTENT if _may_match(signature) else ():
        if re.match(pattern, signature, re.DOTALL):
            raise DataError(f"{path.name} is {name}, which geosieve does not read as a table. {advice}")
    if name_by_suffix := _FORMAT_BY_SUFFIX.get(path.suffix.lower(), ""):
        raise DataError(f"{path.name} is {name_by_suffix}, which geosieve does not read as a table. {_EXPORT}")


def _may_match(signature: bytes) -> bool:
    """Return False for ordinary text, so that reading it compiles none of the patterns."""
    is_binary = b"\0" in signature or not signature[:8].isascii()
    return is_binary or signature.lstrip().startswith((b"%", b"{", b"[", b"<", b"~", b"#", b"MATLAB", b"BZh", b"GIF"))
