"""Runs independent Python tasks on threads, with progress and cancellation."""

from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from threading import Event

from geosieve.methods.base import RunContext
from geosieve.utils.threads import count_threads

type Task[T] = Callable[[Callable[[], None]], T]


def run_tasks[T](tasks: Sequence[Task[T]], is_threaded: Sequence[bool], context: RunContext) -> list[T]:
    """Return the results in order. Tasks marked in `is_threaded` share `context.thread_count` threads.

    Each task receives a callback, which it must call regularly: it raises an exception once the run is interrupted.
    """
    results: list[T] = []
    is_cancelled = Event()

    def report_progress() -> None:
        if context.progress:
            # The duration of a single task is not known in advance.
            context.progress(len(results), len(tasks) if len(tasks) > 1 else 0)

    def check_cancellation() -> None:
        if is_cancelled.is_set():
            raise CancelledError

    thread_count = min(count_threads(context.thread_count), sum(is_threaded))
    executor = ThreadPoolExecutor(max(thread_count, 1))
    try:
        futures = {
            index: executor.submit(task, check_cancellation)
            for index, task in enumerate(tasks)
            if thread_count > 1 and is_threaded[index]
        }
        for index, task in enumerate(tasks):
            results.append(futures[index].result() if index in futures else task(report_progress))
            report_progress()
    finally:
        is_cancelled.set()
        executor.shutdown(cancel_futures=True)
    return results
