"""How many threads to use, and reading and writing while the network runs."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager


def default_thread_count() -> int:
    """Honour OMP_NUM_THREADS, and a container's limit, which the system's count of cores does not."""
    import cv2

    given = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    return (int(given) if given.isdecimal() else 0) or cv2.getNumberOfCPUs()


def prefetch[T](items: Iterable[T]) -> Iterator[T]:
    """Yield each item while another thread makes the next. No item may be None."""
    remaining = iter(items)
    with ThreadPoolExecutor(1) as thread:
        coming = thread.submit(next, remaining, None)
        while (item := coming.result()) is not None:
            coming = thread.submit(next, remaining, None)
            yield item


@contextmanager
def background_jobs() -> Iterator[Callable[[Callable[[], None]], None]]:
    """Give a function that starts a job in another thread, once the job before it is done or has raised its error."""
    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(lambda: None)

        def start(job: Callable[[], None]) -> None:
            nonlocal running
            running.result()
            running = thread.submit(job)

        yield start
        running.result()
