"""Assigns each column its role: variable, trend, site or group, or the reason why it is left out."""

import difflib
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from geosieve.errors import DataError
from geosieve.preprocessing.categories import LabelTest, is_category, separates_values
from geosieve.quantities import QUANTITIES, Quantity, recognise
from geosieve.tables.counters import is_row_counter
from geosieve.tables.roles import SELF_DESCRIBING_FORMATS
from geosieve.tables.roles.measurements import is_densely_sampled
from geosieve.tables.table import Table
from geosieve.utils.array_types import FloatArray
from geosieve.utils.cell_status import CellStatus
from geosieve.utils.value_class import value_class

MAX_VARIABLE_COUNT = 100
_MAX_COMPARED_ROWS = 20_000
_MAX_SETTING_TRENDS = 2

# In a continuous profile, readings this many steps apart differ much more than adjacent ones.
_DISTANT_LAG = 15
_MIN_DISTANT_DIFFERENCE_RATIO = 1.6

type ColumnNames = Hashable | Iterable[Hashable]

_EXCLUSION_REASON_BY_ROLE = {
    "identifier": "it identifies rows",
    "coordinate": "it is a coordinate",
    "site": "it names sites",
    "stratum": "it names strata",
    "description": "it describes the soil",
    "setting": "it is a test setting",
    "depth": "it is a depth",
    "stress": "it is an effective stress, which serves as a trend",
}


@value_class
class ColumnSelection:
    """The user's choice of columns. None selects the default, and `group=False` disables the file's own groups.

    Attributes:
        total_row_count: The row count of the whole input, if the table is only a sample of it.
        notes: Sentences on choices that were inferred.
    """

    variables: ColumnNames | None = None
    trend: ColumnNames | None = None
    site: Hashable | None = None
    group: Hashable | None = None
    total_row_count: int | None = None
    notes: Sequence[str] = ()


@value_class
class ColumnRoles:
    """The role of each column.

    Attributes:
        trends: The candidate trends. Each group follows the first one that most of its rows have.
        left_out: Why each other column is not used.
        is_trend_requested: The user named the trend.
        context: Further columns that the method reads from the table of a batch.
        time_columns: Columns of dates or durations that the method uses as inputs, beside `trends`.
    """

    variables: list[Hashable]
    trends: list[list[Hashable]]
    site: Hashable | None
    group: Hashable | None
    left_out: Mapping[Hashable, str]
    is_trend_requested: bool = False
    context: Sequence[Hashable] = ()
    time_columns: Sequence[Hashable] = ()
    notes: Sequence[str] = ()

    @property
    def trend_columns(self) -> list[Hashable]:
        """The columns of every candidate trend."""
        return [name for trend in self.trends for name in trend]

    @property
    def model_columns(self) -> list[Hashable]:
        """The variables, and then the trend columns."""
        return [*self.variables, *self.trend_columns]


def get_quantity(table: Table, column: Hashable) -> Quantity | None:
    """Return the quantity that a column certainly holds."""
    match = table.get_match(column)
    return match.quantity if match and match.certain else None


def resolve_column(table: Table, name: Hashable) -> Hashable:
    """Return the column that `name` means: by header, by header in another case or spacing, or by quantity."""
    columns: list[Hashable] = list(table.frame.columns)
    if name in columns:
        return columns[columns.index(name)]
    normalized = {column: _normalize_header(column) for column in columns}
    matches = [column for column in columns if normalized[column] == _normalize_header(name)]
    if not matches and (match := recognise(name)) and match.certain and match.quantity.role != "identifier":
        matches = [column for column in columns if get_quantity(table, column) is match.quantity]
    if len(matches) == 1:
        return matches[0]
    similar = difflib.get_close_matches(_normalize_header(name), list(normalized.values()), n=1, cutoff=0.5)
    suggestions = matches or [column for column in columns if normalized[column] in similar]
    hint = f"Did you mean {' or '.join(map(repr, suggestions))}? " if suggestions else ""
    raise DataError(f"There is no column {name!r}. {hint}The columns are {', '.join(map(repr, columns[:60]))}.")


def _normalize_header(header: Hashable) -> str:
    return " ".join(str(header).split()).casefold()


def resolve_columns(table: Table, names: ColumnNames) -> list[Hashable]:
    """Return the columns for one name or several, without duplicates."""
    headers: list[Hashable] = list(table.frame.columns)
    if not isinstance(names, Iterable) or isinstance(names, str) or (isinstance(names, tuple) and names in headers):
        return [resolve_column(table, names)]
    return list(dict.fromkeys(resolve_column(table, name) for name in names))


def get_columns_with_role(table: Table, role: str) -> list[Hashable]:
    """Return the columns that certainly have this role, those with most values first."""
    headers: list[Hashable] = list(table.frame.columns)
    columns = [name for name in headers if (quantity := get_quantity(table, name)) and quantity.role == role]
    return sorted(columns, key=lambda name: -table.frame[name].count()) if len(columns) > 1 else columns


def get_sounding_columns(table: Table) -> list[Hashable]:
    """Return the channels of a sounding, whose thin layers a trend model would flag, or nothing if there is none.

    A table is a sounding if a cone channel is densely sampled, or else a continuous column of an unknown quantity.
    A continuous record in time is treated as one too.
    """
    headers: list[Hashable] = list(table.frame.columns)
    quantities = {name: get_quantity(table, name) for name in headers if name not in table.descriptive}
    cone_channels = [name for name, quantity in quantities.items() if quantity and quantity.is_cone_channel]
    if positions := get_columns_with_role(table, "depth") or _get_elevation_columns(table):
        match = table.get_match(positions[0])
        depth = table.get_numeric_column(positions[0]).values * ((match and match.factor) or 1)
    elif QUANTITIES["elapsed_time"] in quantities.values():
        # The spacing of readings in time is arbitrary, so only their number counts.
        depth = np.arange(len(table.frame)) / 100
    else:
        return []
    if not cone_channels and not is_densely_sampled(depth, depth):
        return []

    def is_dense(name: Hashable) -> bool:
        if get_exclusion_reason(table, name):
            return False
        # In these formats, a cone channel comes only from a sounding, however short.
        if name in cone_channels and table.provenance.format_name in SELF_DESCRIBING_FORMATS:
            return True
        return is_densely_sampled(depth, table.get_numeric_column(name).values, is_cone=bool(cone_channels))

    if any(map(is_dense, cone_channels)) or any(
        quantity is None and is_dense(name) and _is_continuous(table.get_numeric_column(name).values)
        for name, quantity in quantities.items()
    ):
        return list(filter(is_dense, quantities))
    return []


def _is_continuous(values: FloatArray) -> bool:
    """Return whether adjacent readings are alike beyond their trend, unlike independent tests at close spacing."""
    values = values[np.isfinite(values)][:100_000]

    def measure_roughness(lag: int) -> float:
        differences = np.abs(values[2 * lag :] - 2 * values[lag:-lag] + values[: -2 * lag])
        return float(np.minimum(differences, np.quantile(differences, 0.95)).mean())

    return measure_roughness(_DISTANT_LAG) > _MIN_DISTANT_DIFFERENCE_RATIO * measure_roughness(1)


def _get_elevation_columns(table: Table) -> list[Hashable]:
    """Return the columns of elevation that vary from row to row. A ground level is the same throughout a hole."""
    columns = []
    for name in get_columns_with_role(table, "coordinate"):
        if (quantity := get_quantity(table, name)) and quantity.name == "elevation":
            values = table.get_numeric_column(name).values
            steps = np.diff(values[np.isfinite(values)])
            if 2 * np.count_nonzero(steps) > len(steps):
                columns.append(name)
    return columns


def is_text_column(table: Table, column: Hashable) -> bool:
    """Return whether a column holds words or markers, and no more numbers than words."""
    parsed = table.get_numeric_column(column)
    number_count = np.count_nonzero(~np.isnan(parsed.values))
    return bool(parsed.raw_text) and bool(number_count <= np.count_nonzero(parsed.status == CellStatus.INVALID))


def get_exclusion_reason(table: Table, column: Hashable, total_row_count: int | None = None) -> str | None:
    """Return why a column is not a variable by default, or None if it is one."""
    quantity = get_quantity(table, column)
    if quantity and quantity.role != "measurement":
        match = table.get_match(column)
        return _EXCLUSION_REASON_BY_ROLE[quantity.role] + (f": {match.evidence}" if match and match.evidence else "")
    if column in table.descriptive:
        return "it describes the sample"
    if is_text_column(table, column):
        return "it is not numeric"
    values = table.get_numeric_column(column).values
    values = values[~np.isnan(values)]
    if not len(values):
        return "it is empty"
    if quantity is None and len(values) >= 3:
        if values.min() == values.max():
            return "it is constant"
        if is_row_counter(values, total_row_count) or _is_serial_number(table, column, values):
            return "it numbers the rows"
        if np.all((values == 0) | (values == 1)):
            return "it holds only 0 and 1"
    return None


def _is_serial_number(table: Table, column: Hashable, values: FloatArray) -> bool:
    is_unitless = table.get_unit(column) is None and table.get_match(column) is None
    return is_unitless and len(values) >= 6 and values[0] % 1 == 0 and bool((np.diff(values) == 1).all())


def infer_group(table: Table, selection: ColumnSelection) -> ColumnSelection:
    """Default the group to a recognized column of sites or strata, so that no soil is judged against another."""
    if selection.group is not None or table.group is not None:
        return selection
    site = None if selection.site is None else resolve_column(table, selection.site)
    advice_by_role = {"site": " For a ranked worklist of many sites, use screen."} if site is None else {}
    for role, advice in (advice_by_role | {"stratum": ""}).items():
        for name in get_columns_with_role(table, role):
            if name != site and 1 < table.frame[name].nunique() <= len(table.frame) / 2:
                note = f"Each {role} in the column {str(name).strip()} was fitted apart.{advice}"
                return replace(selection, group=name, notes=(*selection.notes, note))
    if site is None and (label := _find_label(table, select_columns(table, selection), is_category)):
        note = (
            f"The results differ widely between the labels in {str(label).strip()}, so each was fitted apart. "
            "To fit them together, set group=False (--no-group)."
        )
        return replace(selection, group=label, notes=(*selection.notes, note))
    return selection


def select_columns(table: Table, selection: ColumnSelection) -> ColumnRoles:
    """Resolve the user's names, and apply the defaults."""
    if table.frame.empty:
        raise DataError(f"{table.name} holds no test results: it has no rows or no columns.")
    site = None if selection.site is None else resolve_column(table, selection.site)
    group = _resolve_group(table, selection.group)
    requested = None if selection.variables is None else resolve_columns(table, selection.variables)
    trends = _select_trends(table, selection.trend, requested or [])

    trend_columns = [name for trend in trends for name in trend]
    roles = dict.fromkeys(trend_columns, "the trend") | {site: "the site", group: "the group"}
    for name in [*trend_columns, *(requested or ())]:
        if name in (requested or ()) and name in roles:
            raise DataError(f"Column {name!r} is {roles[name]}, so it cannot also be a variable. Leave it out of one.")
        if not _has_numbers(table, name) and (name in roles or is_text_column(table, name)):
            raise DataError(f"Column {name!r} holds no numbers. Choose a numeric column.")

    candidates: list[Hashable] = [name for name in table.frame.columns if name not in roles]
    if requested is None:
        left_out = _exclude_columns(table, candidates, selection)
        variables = [name for name in candidates if name not in left_out]
    else:
        left_out = {name: "it was not asked for" for name in candidates if name not in requested}
        variables = requested
    if not variables:
        reasons = "; ".join(f"{name!r}: {reason}" for name, reason in list(left_out.items())[:12])
        raise DataError(
            f"{table.name} holds no test results to assess ({reasons}). Name the measured columns as variables."
        )
    if len(variables) > MAX_VARIABLE_COUNT:
        raise DataError(
            f"There are {len(variables)} variables, and the limit is {MAX_VARIABLE_COUNT}. Name those to assess."
        )
    columns = ColumnRoles(
        variables=variables,
        trends=trends,
        is_trend_requested=selection.trend is not None,
        site=site,
        group=group,
        left_out=left_out,
    )
    return replace(columns, notes=[*selection.notes, *_describe_inferences(table, selection, columns)])


def _resolve_group(table: Table, group: Hashable | None) -> Hashable | None:
    if group is None:
        return table.group
    return None if group is False else resolve_column(table, group)


def _select_trends(table: Table, trend: ColumnNames | None, variables: list[Hashable]) -> list[list[Hashable]]:
    """Return the requested trend, or by default the effective stress and then the depth.

    A table with neither follows its elevation, or else the settings of its tests.
    """
    if trend is not None:
        return [names] if (names := resolve_columns(table, trend)) else []

    def select_first(names: list[Hashable]) -> list[Hashable]:
        return [name for name in names if name not in variables and _has_numbers(table, name)][:1]

    stress, depth = (select_first(get_columns_with_role(table, role)) for role in ("stress", "depth"))
    if stress or depth:
        return [names for names in (stress, depth) if names]
    names = select_first(_get_elevation_columns(table)) or _get_varying_settings(table, variables)
    return [names] if names else []


def _get_varying_settings(table: Table, variables: list[Hashable]) -> list[Hashable]:
    """Return the test settings that every row has, and that take several values."""
    settings = []
    for name in get_columns_with_role(table, "setting"):
        values = table.get_numeric_column(name).values
        if name not in variables and np.isfinite(values).all() and np.ptp(values) > 0:
            settings.append(name)
    return settings[: min(_MAX_SETTING_TRENDS, len(table.frame) // 8)]


def _exclude_columns(table: Table, candidates: list[Hashable], selection: ColumnSelection) -> dict[Hashable, str]:
    """Return the candidates that are not variables by default, with the reasons."""
    reasons = {name: get_exclusion_reason(table, name, selection.total_row_count) for name in candidates}
    left_out = {name: reason for name, reason in reasons.items() if reason}
    channels = get_sounding_columns(table)
    others = [name for name in candidates if name not in left_out and name not in channels]
    if not channels or not others:
        return left_out
    has_reading = np.any([~np.isnan(table.get_numeric_column(name).values) for name in channels], axis=0)
    # Samples have rows of their own. A value beside the readings belongs to an intermittent channel of the cone.
    if any(has_reading[~np.isnan(table.get_numeric_column(name).values)].mean() < 0.9 for name in others):
        reason = "it is a cone sounding, which profile assesses"
        return left_out | {name: reason for name in channels if name in candidates}
    if selection.trend is not None:
        return left_out
    return left_out | dict.fromkeys(others, "it is not a continuous channel of the sounding")


def _describe_inferences(table: Table, selection: ColumnSelection, columns: ColumnRoles) -> list[str]:
    """Return a note on each role that was inferred from values and that affects the result, naming its option."""
    option_by_column: dict[Hashable, str] = {}
    for name in get_columns_with_role(table, "measurement") if selection.trend is None else ():
        if (quantity := get_quantity(table, name)) and quantity.name == "total_stress":
            option_by_column[name] = "trend"
    if selection.trend is None:
        option_by_column |= dict.fromkeys(columns.trend_columns, "trend")
    if columns.group is not None and selection.notes:
        option_by_column[columns.group] = "group"
    notes = [
        f"The column {str(name).strip()} was taken as the {match.quantity.label}, because {match.evidence}. "
        f"If that is wrong, set {option} (--{option})."
        for name, option in option_by_column.items()
        if (match := table.get_match(name)) and match.evidence
    ]
    if selection.group is None and columns.group is None and (label := _find_label(table, columns, separates_values)):
        notes.append(
            f"The results differ widely between the labels in {str(label).strip()}, but were fitted together. "
            "If those labels are different soils or tests, set group (--group)."
        )
    return notes


def _find_label(table: Table, columns: ColumnRoles, is_match: LabelTest) -> Hashable | None:
    """Return the first unrecognized column of text for which `is_match` holds."""
    settings = [name for name in get_columns_with_role(table, "setting") if name in columns.left_out]
    compared_columns = [*columns.variables, *settings][:20]
    for name in columns.left_out:
        if not get_quantity(table, name) and name not in table.descriptive and table.frame[name].dtype == "str":
            labels = table.frame[name].iloc[:_MAX_COMPARED_ROWS]
            values = (table.get_numeric_column(each).values[: len(labels)] for each in compared_columns)
            if is_match(labels, values):
                return name
    return None


def _has_numbers(table: Table, column: Hashable) -> bool:
    return not np.isnan(table.get_numeric_column(column).values).all()
