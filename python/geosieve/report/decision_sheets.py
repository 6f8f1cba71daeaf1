"""The parts that the worklist and the queries share, since both can be returned as a decisions file."""

from collections.abc import Hashable, Iterable, Mapping, Sequence

from geosieve.preprocessing.decisions import ResolvedDecision
from geosieve.readers.decisions import Decision
from geosieve.results.cell_values import convert_numeric_text
from geosieve.results.data import ResultData
from geosieve.utils.worksheet import Style, Worksheet


def index_cell_decisions(data: ResultData) -> dict[tuple[int, Hashable], Decision]:
    """Return the user's decision on each cell that has one, by row index and column."""
    decisions = (each for each in data.decisions if each.row_index >= 0 and not each.is_derived)
    return {(each.row_index, each.column): each.decision for each in decisions}


def list_earlier_decisions(data: ResultData, listed: Iterable[Decision | None]) -> list[ResolvedDecision]:
    """Return the user's decisions other than `listed`, which are already on the rows of their open flags."""
    listed_ids = set(map(id, listed))
    return [each for each in data.decisions if not each.is_derived and id(each.decision) not in listed_ids]


def convert_row_keys(decision: Decision) -> dict[str, object]:
    """Return the row keys of a decision as the values of cells."""
    return {heading: convert_numeric_text(text) for heading, text in decision.row_keys.items()}


def add_key_columns(sheet: Worksheet, row_keys: Sequence[Mapping[str, object]], style: Style | None = None) -> None:
    """Add a column for every heading that any row has."""
    for heading in dict.fromkeys(heading for keys in row_keys for heading in keys):
        sheet.add_column(heading, [keys.get(heading) for keys in row_keys], style=style)
