"""Conversion of the channels that a sounding file records into a `Table`."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from geosieve.errors import DataError, NoResultsError
from geosieve.quantities import QUANTITIES
from geosieve.quantities.units import get_conversion_factor
from geosieve.tables.location import CellLocation
from geosieve.tables.provenance import Provenance
from geosieve.tables.table import Table
from geosieve.utils.array_types import FloatArray, IntArray
from geosieve.utils.value_class import value_class

_STANDARD_COLUMNS = ("depth", "qc", "fs", "u2")


@value_class
class Channel:
    """One recorded quantity, in the unit of the file and with NaN for a void."""

    values: FloatArray
    unit: str
    field_index: int | None = None


@value_class
class Sounding:
    """One push, in file order.

    Attributes:
        length: The penetration length.
        channels: By quantity name. `depth` is the depth corrected for inclination.
        lines: The line of each reading.
    """

    name: str
    length: Channel
    channels: Mapping[str, Channel]
    lines: IntArray


def parse_records(records: Sequence[Sequence[str]], field_count: int, describe: Callable[[int], str]) -> FloatArray:
    """Return the records as an array of shape (record_count, field_count).

    Raises:
        DataError: A record does not hold `field_count` finite numbers. `describe(record_index)` names it.
    """
    values = np.full((len(records), field_count), np.nan)
    for record_index, fields in enumerate(records):
        try:
            values[record_index] = np.array(fields, dtype=float).reshape(field_count)
        except ValueError:
            break
    if len(damaged_indices := np.flatnonzero(~np.isfinite(values).all(axis=1))):
        raise DataError(
            f"{describe(int(damaged_indices[0]))} does not hold one number for each column. "
            "Correct it, using the void value for a missing reading."
        )
    return values


def build_table(
    path: Path, soundings: Sequence[Sounding], format_name: str, encoding: str | None = None, notes: Sequence[str] = ()
) -> Table:
    """Stack the soundings, each sorted by penetration length. Several are distinguished by a `test` column."""
    soundings = [sounding for sounding in soundings if len(sounding.lines)]
    if not soundings:
        raise NoResultsError(f"{path.name} holds no test results: the sounding has no readings.")
    notes = list(notes)
    frames, sources = [], []
    for sounding in soundings:
        order = np.argsort(sounding.length.values, kind="stable")
        channels = _select_channels(sounding)
        factors = {name: _get_unit_factor(path, name, channel.unit, notes) for name, channel in channels.items()}
        columns = dict.fromkeys(_STANDARD_COLUMNS, np.full(len(order), np.nan))
        columns |= {name: channel.values[order] * factors[name] for name, channel in channels.items()}
        frames.append(pd.DataFrame(columns))
        sources.append(
            _SoundingSource(
                lines=sounding.lines[order],
                lengths=sounding.length.values[order],
                field_indices={name: channel.field_index for name, channel in channels.items()},
                unit_factors=dict(factors.items()),
            )
        )
    frame = pd.concat(frames, ignore_index=True)
    units: dict[Hashable, str] = {name: QUANTITIES[name].unit for name in frame.columns}
    row_counts = [len(source.lines) for source in sources]
    if len(soundings) > 1:
        frame["test"] = np.repeat(_make_unique([sounding.name for sounding in soundings]), row_counts)
    provenance = Provenance(
        name=path.name,
        path=path,
        format_name=format_name,
        encoding=encoding,
        locate=partial(_locate_cell, path.name, sources, np.cumsum([0, *row_counts])),
        units=units,
        notes=list(dict.fromkeys(notes)),
        descriptive=frozenset({"test"}),
    )
    return Table(frame, provenance)


@value_class
class _SoundingSource:
    lines: IntArray
    lengths: FloatArray
    field_indices: Mapping[Hashable, int | None]
    unit_factors: Mapping[Hashable, float]


def _select_channels(sounding: Sounding) -> dict[str, Channel]:
    """Use the corrected depth only if it is complete, and qt only in the absence of qc."""
    channels = {name: channel for name, channel in sounding.channels.items() if np.isfinite(channel.values).any()}
    if "depth" not in channels or np.isnan(channels["depth"].values).any():
        channels["depth"] = sounding.length
    if "qc" in channels:
        channels.pop("qt", None)
    return channels


def _get_unit_factor(path: Path, name: str, file_unit: str, notes: list[str]) -> float:
    unit = QUANTITIES[name].unit
    if (factor := get_conversion_factor(file_unit, unit)) is None:
        notes.append(f"{path.name} gives {name} in {file_unit!r}, which was taken to mean {unit}.")
    return factor or 1.0


def _make_unique(names: Sequence[str]) -> list[str]:
    """Number the soundings unless their names already distinguish them."""
    if all(names) and len(set(names)) == len(names):
        return list(names)
    return [f"{name} #{number}".strip() for number, name in enumerate(names, 1)]


def _locate_cell(
    file_name: str, sources: Sequence[_SoundingSource], row_offsets: IntArray, row_index: int, column: Hashable
) -> CellLocation | None:
    sounding_index = int(np.searchsorted(row_offsets, row_index, side="right")) - 1
    source, reading_index = sources[sounding_index], row_index - row_offsets[sounding_index]
    if column not in source.field_indices:
        return None
    shares_one_line = len(source.lines) > 1 and source.lines[0] == source.lines[-1]
    return CellLocation(
        file_name=file_name,
        line=int(source.lines[reading_index]),
        field_index=source.field_indices[column],
        detail=f"reading at {source.lengths[reading_index]:g} m" if shares_one_line else None,
        unit_factor=source.unit_factors[column],
    )
