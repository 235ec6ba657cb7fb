"""Messages and progress bars."""

from __future__ import annotations

import io
import json
import logging
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, TextIO

from abisolve.model.results import Progress, ProgressCallback
from abisolve.util.words import printable

if TYPE_CHECKING:
    import rich.progress

_QUIET_SECONDS = 0.4


def prepare_streams() -> None:
    """Make stdout and stderr take any text.

    On Windows a pipe or a file would get the code page, which cannot hold every path, and `lock -o -` would differ
    from the lock's file. So it gets UTF-8 and bare line feeds, as it does elsewhere. A console takes Unicode anyway.
    """
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            if sys.platform == "win32" and not stream.isatty():
                stream.reconfigure(encoding=None if os.environ.get("PYTHONIOENCODING") else "utf-8", newline="\n")
            stream.reconfigure(errors="backslashreplace")


def say(*texts: str, stream: TextIO | None = None) -> None:
    """Print messages, on stderr by default, each on a new line and with control characters escaped."""
    for text in texts:
        print("\n".join(map(printable, text.split("\n"))), file=stream or sys.stderr)


def show(*texts: str) -> None:
    """Print results on stdout."""
    say(*texts, stream=sys.stdout)


def show_json(document: object) -> None:
    """Print a result on stdout as JSON."""
    print(json.dumps(document, indent=2))


class _StderrHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(("warning: " if record.levelno >= logging.WARNING else "") + record.getMessage())


@contextmanager
def log_to_stderr(verbosity: int, is_quiet: bool = False) -> Iterator[None]:
    """Show warnings and, unless it is quiet, the progress of builds and trials.

    At 1, show the solver's decisions and the output of builds too; and at 2 requests and cache hits as well.
    """
    slow_steps = [logging.getLogger(f"abisolve.{name}") for name in ("build", "trial")]
    for step in slow_steps:
        step.setLevel(logging.DEBUG if verbosity else logging.WARNING if is_quiet else logging.INFO)
    logger, handler = logging.getLogger("abisolve"), _StderrHandler()
    logger.setLevel([logging.WARNING, logging.INFO, logging.DEBUG][min(verbosity, 2)])
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        for one in (logger, *slow_steps):
            one.setLevel(logging.NOTSET)


@contextmanager
def progress_bars(hidden: bool = False) -> Iterator[ProgressCallback | None]:
    """A callback that draws progress on stderr. None if it is hidden, or stderr is no terminal."""
    # A notebook gives its commands a terminal that cannot move the cursor, so every frame would stay.
    if hidden or not sys.stderr.isatty() or "JPY_PARENT_PID" in os.environ:
        yield None
        return
    bars = _Bars()
    timer = threading.Timer(_QUIET_SECONDS, bars.start)
    timer.start()
    try:
        yield bars.update
    finally:
        timer.cancel()
        timer.join()
        bars.stop()


class _Bars:
    """One progress bar for each running task. Nothing is drawn, or imported, for work that is over at once."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._running: dict[str, Progress] = {}
        self._display: rich.progress.Progress | None = None
        self._rows: dict[str, rich.progress.TaskID] = {}

    def start(self) -> None:
        from rich import console, progress  # imported late, to keep rich out of a warm run

        columns = (
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.TimeElapsedColumn(),
        )
        with self._lock:
            self._display = progress.Progress(*columns, console=console.Console(stderr=True), transient=True)
            self._display.add_task("working", total=None)
            self._display.start()
            for event in self._running.values():
                self._draw(event)

    def update(self, event: Progress) -> None:
        with self._lock:
            self._running[event.task] = event
            if event.done >= event.total:
                del self._running[event.task]
            self._draw(event)

    def _draw(self, event: Progress) -> None:
        if self._display is None:
            return
        if event.task not in self._rows:
            self._rows[event.task] = self._display.add_task(printable(event.task))
        self._display.update(self._rows[event.task], completed=event.done, total=event.total)
        if event.done >= event.total:
            self._display.remove_task(self._rows.pop(event.task))

    def stop(self) -> None:
        if self._display is not None:
            self._display.stop()
