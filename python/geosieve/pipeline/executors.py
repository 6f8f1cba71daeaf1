"""Runs the tasks of a pipeline in this process or on dask.distributed."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any, Protocol

from geosieve.errors import DataError


class Executor(Protocol):
    """Runs tasks. A remote task must be picklable and use one thread, since each worker thread takes one."""

    is_remote: bool

    def map_tasks[Tag, Output](self, tasks: Iterator[tuple[Tag, Callable[[], Output]]]) -> Iterator[tuple[Tag, Output]]:
        """Yield each task's tag and output, in any order. Only a few tasks are drawn ahead."""


class LocalExecutor:
    """Runs one task at a time in this process."""

    is_remote = False

    def map_tasks[Tag, Output](self, tasks: Iterator[tuple[Tag, Callable[[], Output]]]) -> Iterator[tuple[Tag, Output]]:
        """See `Executor`."""
        return ((tag, task()) for tag, task in tasks)


class DaskExecutor:
    """Each task carries its rows and writes nothing, so workers share no disk and a lost worker's task is rerun."""

    is_remote = True

    def __init__(self, client: Any) -> None:
        self._client = client

    def map_tasks[Tag, Output](self, tasks: Iterator[tuple[Tag, Callable[[], Output]]]) -> Iterator[tuple[Tag, Output]]:
        """See `Executor`."""
        from concurrent.futures import CancelledError

        from distributed import KilledWorker, as_completed
        from distributed.comm.core import CommClosedError

        tag_by_future: dict[Any, Tag] = {}
        completed = as_completed(loop=self._client.loop)  # type: ignore[no-untyped-call]
        try:
            while True:
                free_slot_count = 2 * sum(self._client.nthreads().values()) + 1 - len(tag_by_future)
                for tag, task in islice(tasks, max(free_slot_count, 0)):
                    with warnings.catch_warnings():
                        # The warning advises scattering the data, which would then be lost with their worker.
                        warnings.filterwarnings("ignore", "Sending large graph")
                        future = self._client.submit(task, pure=False)
                    tag_by_future[future] = tag
                    completed.add(future)  # type: ignore[no-untyped-call]
                if not tag_by_future:
                    return
                future = next(completed)
                yield tag_by_future.pop(future), future.result()
        except (KilledWorker, CancelledError, CommClosedError, ConnectionError) as error:
            raise DataError(
                f"The Dask cluster failed ({type(error).__name__}): its scheduler was lost, or its workers keep "
                "dying. Check their logs and memory, and run again. With out, finished batches are kept."
            ) from error
        finally:
            for future in tag_by_future:
                future.release()


@contextmanager
def open_executor(client: Any) -> Iterator[Executor]:
    """Yield the executor for None, a `dask.distributed.Client`, or the address of a scheduler."""
    if client is None:
        yield LocalExecutor()
        return
    try:
        from distributed import Client
        from distributed.comm.addressing import get_address_host
    except ImportError:
        raise DataError("Running on a cluster needs Dask. Install geosieve with its extra: geosieve[dask].") from None
    if isinstance(client, Client):
        if client.status != "running" or client.asynchronous:
            raise DataError("client must be a Dask client that is connected, and not an asynchronous one.")
        yield DaskExecutor(client)
    elif isinstance(client, str) and client:
        try:
            # A client that is given a malformed address hangs as Python exits.
            get_address_host(client)
            temporary_client = Client(client, set_as_default=False)  # type: ignore[no-untyped-call]
        except (OSError, ValueError) as error:
            raise DataError(f"There is no Dask scheduler at {client!r}: {error}. Check its address.") from error
        with temporary_client:
            yield DaskExecutor(temporary_client)
    else:
        raise DataError(f"client must be a dask.distributed.Client or the address of a scheduler; got {client!r}.")
