"""Reading and writing while the network runs."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager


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
