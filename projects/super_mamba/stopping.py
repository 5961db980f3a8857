"""Ctrl-C and SIGTERM."""

import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

SIGNALS = signal.SIGINT, signal.SIGTERM


class Stopped(KeyboardInterrupt):
    """The signal `number` ended the work. `advice` says what is kept."""

    def __init__(self, number: int, advice: str = "") -> None:
        super().__init__(number, advice)
        self.number = number
        self.advice = advice


def stop_now(number: int) -> None:
    raise Stopped(number)


@contextmanager
def on_stop(handle: Callable[[int], None]) -> Iterator[None]:
    """`handle` hears each signal's number. One that the process ignores stays ignored, and threads hear none."""
    numbers = SIGNALS if threading.current_thread() is threading.main_thread() else ()
    earlier = {number: signal.getsignal(number) for number in numbers if signal.getsignal(number) != signal.SIG_IGN}
    owner = os.getpid()

    def hear(number: int, _: object) -> None:
        if os.getpid() == owner:
            handle(number)
        elif number == signal.SIGTERM:  # a forked worker inherits this, and its pool must be able to end it
            os._exit(128 + number)

    try:
        for number in earlier:
            signal.signal(number, hear)
        yield
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
