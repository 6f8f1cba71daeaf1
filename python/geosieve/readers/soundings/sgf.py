"""Cone soundings in the data format of the Swedish Geotechnical Society (SGF Report 3:2012E)."""

import math
import re
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from geosieve.errors import DataError, NoResultsError
from geosieve.readers.soundings.channels import Channel, Sounding, build_table
from geosieve.readers.text import DecodedText
from geosieve.tables.table import Table

_CONE_METHOD_CODES = frozenset({"7", "07", "107A", "107B"})
# Each quantity's unit, and the codes of its field. The second code is an older one, which some loggers still write.
_CHANNELS = {"depth": ("m", ("D",)), "qc": ("MPa", ("QC", "Q")), "fs": ("kPa", ("FS", "F")), "u2": ("kPa", ("U",))}
_FIELD_CODES = frozenset(code for _, codes in _CHANNELS.values() for code in codes)
# A comma that no code follows is a decimal comma.
_FIELD_SEPARATOR = re.compile(r",(?=\s*[A-Za-z%])")


@dataclass(slots=True)
class _Block:
    """The header lines of one test, and its records by line number."""

    header: list[str] = field(default_factory=list)
    records: dict[int, str] = field(default_factory=dict)

    def get_header_value(self, code: str) -> str:
        matches = re.findall(rf"(?:^|,)\s*{code}=([^,]*)", ",".join(self.header))
        return str(matches[-1].strip()) if matches else ""


def is_sgf(text: str) -> bool:
    """Return whether the text opens with a line `$`, followed by a `CODE=value` field."""
    return bool(re.match(r"\s*+\$\s++[A-Za-z]+=", text))


def read_sgf(path: Path, decoded: DecodedText) -> Table:
    """Read every cone sounding in the text of an SGF file. Tests by other methods are named in a note."""
    soundings, other_codes = [], set()
    for block in _split_blocks(decoded.text):
        code = block.get_header_value("HM")
        if code.upper() not in _CONE_METHOD_CODES:
            other_codes.add(f"HM={code}" if code else "no HM code")
            continue
        values = np.empty((len(block.records), len(_CHANNELS)))
        for record_index, (line_number, record) in enumerate(block.records.items()):
            try:
                values[record_index] = _parse_record(record)
            except ValueError as error:
                raise DataError(
                    f"{path.name}, line {line_number} ({record[:40]!r}) must hold a depth D, and at most one number "
                    "for each of QC, FS and U. Correct it, or remove the field."
                ) from error
        columns = zip(_CHANNELS.items(), values.T, strict=True)
        channels = {name: Channel(values=column, unit=unit) for (name, (unit, _)), column in columns}
        soundings.append(
            Sounding(
                name=block.get_header_value("HK"),
                length=channels.pop("depth"),
                channels=channels,
                lines=np.array(list(block.records)),
            )
        )
    other_methods = ", ".join(sorted(other_codes))
    if not soundings:
        raise NoResultsError(
            f"{path.name} holds no test results: of the SGF methods only the cone penetration test is read, and it "
            f"has {other_methods or 'no readings'}."
        )
    notes = [f"{path.name} also holds tests by other SGF methods ({other_methods}), which were not read."]
    return build_table(path, soundings, "sgf", decoded.encoding, notes if other_codes else [])


def _parse_record(record: str) -> list[float]:
    """Return the value of each of `_CHANNELS`, or NaN. A fault in any other field does not stop the file."""
    value_by_code: dict[str, float] = {}
    for text in _FIELD_SEPARATOR.split(record):
        code, _, number = text.strip(", \t").partition("=")
        if number and code in _FIELD_CODES:
            value = float(number.replace(",", ".").replace("−", "-").replace("–", "-"))
            if code in value_by_code or not math.isfinite(value):
                raise ValueError(f"{code} must be one finite number")
            value_by_code[code] = value
    if "D" not in value_by_code:
        raise ValueError("D is missing")
    return [
        next((value_by_code[code] for code in codes if code in value_by_code), math.nan)
        for _, codes in _CHANNELS.values()
    ]


def _split_blocks(text: str) -> list[_Block]:
    """Split at the marker lines: `$` opens a header, `£` or `€` continues it, `#` opens records and `#$` ends them."""
    blocks, is_in_records = [_Block()], False
    for line_number, line in enumerate(text.split("\n"), 1):
        line = line.strip()
        if line in ("$", "#$"):
            blocks.append(_Block())
            is_in_records = False
        elif line in ("#", "£", "€"):
            if is_in_records:
                blocks.append(_Block(header=list(blocks[-1].header)))
            is_in_records = line == "#"
        elif line and is_in_records:
            blocks[-1].records[line_number] = line
        elif line:
            blocks[-1].header.append(line)
    return [block for block in blocks if block.records]
