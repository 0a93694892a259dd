"""The ``fishercore`` command."""

import gc
import io
import os
import signal
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module

from ..errors import InputError, MissingExtraError
from .options import make_parser

# A bad file, option, installation or machine. Anything else is our bug, and keeps its traceback.
_MISTAKES = (InputError, MissingExtraError, OSError, MemoryError)


def run_process() -> int:
    """Run `main` in a process of its own, which may then spare itself some collections."""
    # Importing PyTorch and scikit-learn makes 400,000 lasting objects. Searching them for
    # garbage, as they arrive and again at the exit, would take over a second.
    young, middle, _ = gc.get_threshold()
    gc.set_threshold(young, middle, 200)
    try:
        return main()
    finally:
        gc.freeze()


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
    args = make_parser().parse_args(argv)
    try:
        with _command_line_manners():
            getattr(import_module(f".{args.module}", __name__), args.command)(args)
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader (head, say) has left; the flush at exit must not complain again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt as error:
        _say("interrupted", error)
        return 130
    except _MISTAKES as error:
        if args.traceback:
            raise
        _say("error", error)
        return 1
    return 0


@contextmanager
def _command_line_manners() -> Iterator[None]:
    """Give each warning one line, and clean up after a scheduler's SIGTERM as after Ctrl-C."""
    if not sys.stderr.isatty():
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _say("warning", message)
            warnings.filterwarnings("always", "left out")
            # Pillow's warning would only precede our own error for the same image.
            warnings.filterwarnings("ignore", ".*decompression bomb")
            yield
    finally:
        signal.signal(signal.SIGTERM, previous)


def _say(kind: str, problem: object) -> None:
    text = str(problem)
    if isinstance(problem, OSError) and problem.strerror:
        text = f"{problem.filename}: {problem.strerror}" if problem.filename else problem.strerror
    elif isinstance(problem, MemoryError):
        text = f"out of memory ({text})"
    text = "; ".join(filter(None, [text, *getattr(problem, "__notes__", [])]))
    parts = filter(None, ["fishercore", kind, " ".join(text.splitlines())])
    print(*parts, sep=": ", file=sys.stderr)
