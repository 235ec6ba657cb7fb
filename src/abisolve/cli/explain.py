"""The options and the output of `abisolve explain`."""

import argparse
import os
import sys
from pathlib import Path

from abisolve.cli import options
from abisolve.cli.console import progress_bars, say, show, show_json
from abisolve.model.results import plain
from abisolve.operations.explain import explain, explain_lock
from abisolve.reporting.command_output import diagnosis_lines
from abisolve.reporting.wordings import python_and_origin
from abisolve.targets.active_environment import named_or_active
from abisolve.util.text import read_text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    kinds = "a traceback or a loader's error, or a file that holds one"
    add("text", metavar="ERROR", nargs="*", help=f"{kinds} (default: stdin)")
    add("--lock", metavar="FILE", type=Path, help="look in this lock or list of pins, for any system")
    add("--json", **options.SWITCH, help="print it as JSON")
    options.add_common(parser)
    parser.epilog = options.WHICH_ENVIRONMENT


def run(arguments: argparse.Namespace) -> int:
    python = None if arguments.lock else named_or_active(arguments.python)
    is_given = arguments.text not in ([], ["-"])
    if not is_given and sys.stdin.isatty():
        say("paste the error, then press " + ("Ctrl-Z and Enter" if sys.platform == "win32" else "Ctrl-D"))
    text = " ".join(arguments.text) if is_given else read_text("-")
    text = read_text(text) if os.path.isfile(text) else text
    if python:
        arguments.python = python.executable
        say(f"environment: {python_and_origin(python)}")
    settings = options.settings_from(arguments, arguments.lock and str(arguments.lock))
    with progress_bars() as progress:
        found = explain(text, settings, progress) if python else explain_lock(text, arguments.lock, settings, progress)
    if arguments.json:
        show_json(plain(found))
    else:
        show(*diagnosis_lines(found))
    return 0 if found.causes else 1
