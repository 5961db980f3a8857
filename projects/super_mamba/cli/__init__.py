"""The `super-mamba` command. Each subcommand imports what it needs only when it runs, so `--help` is instant."""

import argparse
import atexit
import gc
import io
import logging
import os
import signal
import sys
import warnings
from collections.abc import Sequence

from .. import __version__
from ..errors import InputError, without_secrets
from ..stopping import Stopped, on_stop, stop_now
from . import audit, convert, evaluate, export, info, plot, predict, test, train
from .options import Parser


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print(record.getMessage(), flush=True)


def _parser() -> argparse.ArgumentParser:
    parser = Parser("super-mamba", description="Find small objects in aerial and infrared images.")
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in (convert, train, test, predict, evaluate, audit, export, plot, info):
        command = commands.add_parser(
            module.__name__.rpartition(".")[2], help=module.__doc__, description=module.__doc__
        )
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    return parser


def _use_utf_8() -> None:
    """Start again in Python's UTF-8 mode if the locale is ASCII, in which Python cannot open names such as Überflug."""
    if sys.getfilesystemencoding() == "ascii" and os.environ.get("PYTHONUTF8") != "1":
        os.execve(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]], os.environ | {"PYTHONUTF8": "1"})


def _skip_last_collection() -> None:
    if "triton" not in sys.modules:  # which would print each of its objects as a leak
        gc.freeze()


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and give its exit status. Without `arguments`, it is this process's own."""
    if arguments is None:
        _use_utf_8()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for names that the console's encoding lacks
    args = _parser().parse_args(arguments)
    # The libraries make a million objects on import. Searching them for cycles, then and at exit, takes seconds.
    gc.set_threshold(50_000)
    atexit.register(_skip_last_collection)
    notices = logging.getLogger("super_mamba")
    notices.handlers = [_Notices()]
    notices.propagate = False
    notices.setLevel(logging.INFO)
    logging.raiseExceptions = False  # on a full disk, each lost line of the log would print a traceback
    try:
        with warnings.catch_warnings(), on_stop(stop_now):
            if not os.environ.get("PYTHONWARNINGS"):  # the libraries warn each other of things that users cannot change
                warnings.simplefilter("ignore")
            args.run(args)
    except (InputError, NotImplementedError, OSError) as error:
        # A loader's worker passes an error on with its traceback as text.
        message = str(error).strip().rpartition("InputError: ")[2]
        print(f"super-mamba: error: {without_secrets(message)}", file=sys.stderr)
        return 1
    except KeyboardInterrupt as error:
        stopped = error if isinstance(error, Stopped) else Stopped(signal.SIGINT)
        print(f"super-mamba: interrupted. {stopped.advice}".strip(), file=sys.stderr)
        return 128 + stopped.number
    return 0
