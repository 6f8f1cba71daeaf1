"""The settings of the mixture's sampler, and their defaults for one site and for a screening."""

from dataclasses import dataclass, fields, replace
from numbers import Integral, Real

from geosieve.errors import DataError

_MAX_COUNT = 10**12


@dataclass(frozen=True, slots=True, kw_only=True)
class SamplerSettings:
    """How long the sampler of `method="mixture"` runs on each site. The defaults are those of `detect`.

    A sweep updates every row once, in each of 16 chains.

    Attributes:
        burn_in_sweeps: The number of sweeps that are discarded.
        min_sweeps: The minimum number of sweeps that are recorded.
        tolerance: Sampling stops when no cell's probability has a larger Monte Carlo standard error.
        max_sweeps: Sampling also stops after this many sweeps.
        max_cell_updates: Sampling also stops after this many updates of a cell.
        min_row_updates_with_outlier: The minimum number of row updates in a site with a probable error or under 4 rows.

    Example:
        >>> import geosieve
        >>> settings = geosieve.SamplerSettings(tolerance=0.003)
        >>> result = geosieve.detect(geosieve.datasets.clay_site(), sampler_settings=settings)
        >>> result.diagnostics["largest_standard_error"] <= 0.003
        True
    """

    burn_in_sweeps: int = 40
    min_sweeps: int = 128
    tolerance: float = 0.009
    max_sweeps: int = 400_000
    max_cell_updates: int = 20_000_000
    min_row_updates_with_outlier: int = 12_000

    def __post_init__(self) -> None:
        if not (isinstance(self.tolerance, Real) and 0 < self.tolerance <= 1):
            raise DataError(f"tolerance must be a number in (0, 1]; got {self.tolerance!r}.")
        for name in (field.name for field in fields(self) if field.name != "tolerance"):
            value, minimum = getattr(self, name), int(name == "min_sweeps")
            if not (isinstance(value, Integral) and minimum <= int(value) <= _MAX_COUNT):
                raise DataError(f"{name} must be an integer from {minimum} to {_MAX_COUNT:,}; got {value!r}.")


SINGLE_SITE_SETTINGS = SamplerSettings()
SCREENING_SETTINGS = SamplerSettings(
    burn_in_sweeps=7,
    min_sweeps=7,
    tolerance=0.05,
    max_sweeps=1000,
    max_cell_updates=2_000_000,
    min_row_updates_with_outlier=0,
)
# From this mean number of rows in a group, the parameters are well determined and the chains need fewer sweeps.
_LARGE_GROUP_ROW_COUNT = 500
# The tolerance bounds the largest error over all cells, so it is stricter the more cells there are. It is widened for
# groups with more rows than this, and for rows with more values than this, up to the limit.
_MAX_STRICT_ROW_COUNT = 4000
_MAX_STRICT_VALUES_PER_ROW = 8
_MAX_TOLERANCE = 0.025


def get_single_site_settings(*, rows_per_group: float, values_per_row: float) -> SamplerSettings:
    """Return the default settings of `detect` for a table with these means."""
    row_factor = max(1, rows_per_group / _MAX_STRICT_ROW_COUNT) ** 0.5
    width_factor = max(1, values_per_row / _MAX_STRICT_VALUES_PER_ROW)
    tolerance = min(SINGLE_SITE_SETTINGS.tolerance * row_factor * width_factor, _MAX_TOLERANCE)
    if rows_per_group > _MAX_STRICT_ROW_COUNT:
        return SamplerSettings(burn_in_sweeps=12, min_sweeps=16, tolerance=tolerance)
    if width_factor > 2:
        # Many variables determine a row's cells well, so the posterior seldom has the modes that a long run is for.
        return SamplerSettings(burn_in_sweeps=24, min_sweeps=64, tolerance=tolerance, min_row_updates_with_outlier=0)
    if rows_per_group >= _LARGE_GROUP_ROW_COUNT:
        return SamplerSettings(burn_in_sweeps=24, min_sweeps=64, tolerance=tolerance)
    return SamplerSettings(tolerance=tolerance)


def get_screening_settings(*, has_cosines: bool) -> SamplerSettings:
    """Return the default settings of `screen`. With cosine terms, short chains underestimate their standard error."""
    return replace(SCREENING_SETTINGS, tolerance=SCREENING_SETTINGS.tolerance * (0.8 if has_cosines else 1))
