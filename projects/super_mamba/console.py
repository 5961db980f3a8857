"""What users see while work runs."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn
from rich.table import Table

SECONDS_BETWEEN_LINES = 15

# Markup is off because class and file names are users' text.
console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    table = Table(box=None, pad_edge=False)
    for index, title in enumerate(header):
        table.add_column(title, justify="right" if index else "left")
    for row in rows:
        table.add_row(*map(str, row))
    console.print(table)


@contextmanager
def progress() -> Iterator[Callable[[float, str], None]]:
    """Gives `report(fraction, text)`, which moves a bar on a terminal, and prints a line now and then elsewhere."""
    if sys.stdout.isatty():
        columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn()
        with Progress(*columns, TimeRemainingColumn(), console=console, transient=True, refresh_per_second=2) as bar:
            task = bar.add_task("", total=1)
            yield lambda fraction, text: bar.update(task, completed=fraction, description=text)
        return
    last_line = time.monotonic()

    def report(fraction: float, text: str) -> None:
        nonlocal last_line
        if time.monotonic() - last_line >= SECONDS_BETWEEN_LINES:
            last_line = time.monotonic()
            console.print(f"{fraction:4.0%}  {text}")

    yield report


def tracked(items: Sequence[Any], text: str) -> Iterator[Any]:
    with progress() as report:
        for done, item in enumerate(items):
            report(done / len(items), f"{text} {done}/{len(items)}")
            yield item
