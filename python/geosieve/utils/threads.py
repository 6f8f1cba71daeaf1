"""Shares NumPy and Arrow work, which releases the GIL, among threads."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor

# With fewer rows, starting threads and passing the GIL between them cost more than they save.
_MIN_THREADED_ROW_COUNT = 50_000


def count_threads(thread_count: int | None) -> int:
    """Return `thread_count`, or for None the number of cores."""
    return thread_count or os.process_cpu_count() or 1


def map_columns[T, R](function: Callable[[T], R], columns: Iterable[T], row_count: int) -> list[R]:
    """Apply `function` to each of `columns`, on every core if they are long."""
    if row_count < _MIN_THREADED_ROW_COUNT:
        return list(map(function, columns))
    with ThreadPoolExecutor(count_threads(None)) as executor:
        return list(executor.map(function, columns))
