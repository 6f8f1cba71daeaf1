"""Identifies the quantity of each column from its header and its values.

No list of spellings is complete, so the order and repetition of values decide where the header does not.
"""

from collections.abc import Hashable

import pandas as pd

from geosieve.quantities import Match
from geosieve.tables.provenance import Provenance
from geosieve.tables.roles import labels, measurements, positions
from geosieve.tables.roles.sample import TableSample

# Formats whose readers name every column themselves.
SELF_DESCRIBING_FORMATS = ("ags", "gef", "bro", "sgf")


def infer_matches(frame: pd.DataFrame, provenance: Provenance) -> dict[Hashable, Match | None]:
    """Return the match of every column. The matches that the reader supplied are final."""
    sample = TableSample(frame, provenance)
    if provenance.format_name not in SELF_DESCRIBING_FORMATS and sample.open_columns:
        measurements.reject_contradicted_matches(sample)
        measurements.infer_elapsed_time(sample)
        labels.infer_soil_columns(sample)
        positions.infer_depth_and_hole(sample)
        positions.infer_other_positions(sample)
        labels.infer_layers(sample)
        measurements.infer_total_stress(sample)
        measurements.infer_non_measurements(sample)
        measurements.confirm_cone_channels(sample)
    return sample.matches
