"""A progress bar on standard error, for runs that are long enough to need one."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

# Called with (done, total). A total of 0 means that it is unknown.
type ProgressCallback = Callable[[int, int], None]

_DISPLAY_DELAY_SECONDS = 0.5
_FORMAT = "{desc} {percentage:3.0f}% {bar} {remaining} left"
_UNKNOWN_TOTAL_FORMAT = "{desc} {elapsed}"


@contextmanager
def open_progress_bar(label: str, is_shown: bool | None) -> Iterator[ProgressCallback | None]:
    """Yield a callback that updates the bar, or None without a bar. `is_shown=None` shows it on a terminal."""
    if not (sys.stderr is not None and sys.stderr.isatty() if is_shown is None else is_shown):
        yield None
        return
    start_time = time.monotonic()
    with ExitStack() as stack:

        @cache
        def create_bar() -> ProgressCallback:
            from tqdm import tqdm

            bar = stack.enter_context(tqdm(desc=label, leave=False, miniters=0, bar_format=_UNKNOWN_TOTAL_FORMAT))

            def update_bar(done: int, total: int) -> None:
                bar.total, bar.bar_format = (total, _FORMAT) if total else (None, _UNKNOWN_TOTAL_FORMAT)
                bar.update(done - bar.n)

            return update_bar

        def report_progress(done: int, total: int) -> None:
            if time.monotonic() - start_time > _DISPLAY_DELAY_SECONDS:
                create_bar()(done, total)

        yield report_progress
