"""Loads the tables in `data/`, which give the meaning of each AGS group and heading, into the Rust reader."""

import csv
import json
import re
import tomllib
from collections.abc import Mapping, Sequence
from functools import cache, lru_cache
from math import isfinite
from pathlib import Path

from geosieve._core.ags import Reader
from geosieve.quantities import QUANTITIES
from geosieve.quantities.units import get_conversion_factor
from geosieve.tables.cell_parser import ParsedCell, parse_cell
from geosieve.utils.value_class import value_class

_DATA_DIRECTORY = Path(__file__).parent / "data"
_CHECK_DEFAULTS = {"factor": 1.0, "margin": 0.0, "slack": 0.0, "is_table_rule": False}
# Field logs write a vane's reading as "V188kPa", or as "V60 (12)kPa" with the remoulded strength.
_INSTRUMENT_READING = re.compile(r"(?:H?V|PP) ?(\d[\d.]*\+?) ?(?:\([\d.]+\))?(.*)")


@value_class
class Schema:
    """The loaded tables.

    Attributes:
        columns: The quantities that can be columns of the table, in order.
        group_names: The groups that are read.
        quantities: The quantity of each heading.
        units: The unit in which each quantity is returned.
    """

    reader: Reader
    columns: Sequence[str]
    group_names: Sequence[str]
    quantities: Mapping[str, str]
    units: Mapping[str, str]


@cache
def load_schema() -> Schema:
    """Read the data tables, and replace each quantity's name by its index for the Rust reader."""
    settings = tomllib.loads((_DATA_DIRECTORY / "schema.toml").read_text(encoding="utf-8"))
    checks = tomllib.loads((_DATA_DIRECTORY / "checks.toml").read_text(encoding="utf-8"))["check"]
    groups, headings = _read_csv("groups.csv"), _read_csv("headings.csv")
    families = {name: index for index, family in enumerate(settings["families"]) for name in family}
    indices = {name: index for index, name in enumerate([*families, *settings["readings"]])}
    zero_policies = {name: policy for policy, names in settings["zero"].items() for name in names}
    quantities = [
        {
            "name": name,
            "unit": QUANTITIES[name].unit,
            "minimum": QUANTITIES[name].minimum if isfinite(QUANTITIES[name].minimum) else None,
            "maximum": QUANTITIES[name].maximum if isfinite(QUANTITIES[name].maximum) else None,
            "family": family,
            "is_state": family == 0,
            "remoulded": indices.get(settings["remoulded"].get(name)),
            "total_stress": indices.get(settings["total_stress"].get(name)),
        }
        for name, family in families.items()
    ] + [{"name": name, **fields} for name, fields in settings["readings"].items()]
    units = {quantity["name"]: quantity["unit"] for quantity in quantities}
    document = {
        "quantities": quantities,
        "groups": [
            {
                "name": row["group"],
                "kind": row["kind"],
                "depth_headings": row["depth_headings"].split(),
                "parent": row["parent"] or None,
                "has_condition": row["has_condition"] == "yes",
            }
            for row in groups
        ],
        "headings": {
            row["heading"]: {
                "quantity": indices[row["quantity"]],
                "default_unit": row["default_unit"] or units[row["quantity"]],
                "role": row["role"],
                "zero": row["zero"] or zero_policies.get(row["quantity"], "value"),
            }
            for row in headings
        },
        "checks": [
            _CHECK_DEFAULTS
            | check
            | {
                "quantities": [indices[name] for name in check["quantities"]],
                "unless": indices.get(check.get("unless")),
            }
            for check in checks
        ],
        "terms": settings["terms"],
    }
    return Schema(
        reader=Reader(json.dumps(document), get_conversion_factor, _parse_irregular_cell),
        columns=tuple(families),
        group_names=tuple(row["group"] for row in groups),
        quantities={row["heading"]: row["quantity"] for row in headings},
        units=units,
    )


def _read_csv(file_name: str) -> list[dict[str, str]]:
    return list(csv.DictReader((_DATA_DIRECTORY / file_name).read_text(encoding="utf-8").splitlines()))


@lru_cache(maxsize=4096)
def _parse_irregular_cell(text: str, unit: str) -> ParsedCell:
    reading = _INSTRUMENT_READING.fullmatch(text)
    return parse_cell(reading[1] + reading[2] if reading else text, unit)
