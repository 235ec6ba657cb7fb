"""The options and the output of `abisolve explain`."""

import argparse
import os
import sys
from pathlib import Path

from abisolve.cli import options
from abisolve.cli.console import progress_bars, say, show, show_json
from abisolve.files.inputs.tracebacks import plain_text, sites_in
from abisolve.model.results import plain
from abisolve.operations.explain import explain, explain_lock
from abisolve.reporting.diagnoses import diagnosis_lines
from abisolve.reporting.wordings import python_and_origin
from abisolve.targets.error_environment import environment_of
from abisolve.util.text import read_text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    kinds = "a traceback or a loader's error, or a file that holds one"
    add("text", metavar="ERROR", nargs="*", help=f"{kinds} (default: stdin)")
    add("--lock", metavar="FILE", type=Path, help="look in this lock or list of pins, for any system")
    add("--json", **options.SWITCH, help="print it as JSON")
    options.add_common(parser)
    parser.epilog = "Without --python, the environment is the one in the error's paths, or else the project's."


def run(arguments: argparse.Namespace) -> int:
    is_given = arguments.text not in ([], ["-"])
    if not is_given and sys.stdin.isatty():
        say("paste the error, then press " + ("Ctrl-Z and Enter" if sys.platform == "win32" else "Ctrl-D"))
    text = " ".join(arguments.text) if is_given else read_text("-")
    text = plain_text(read_text(text) if os.path.isfile(text) else text)
    settings = options.settings_from(arguments, arguments.lock and str(arguments.lock))
    environment = None if arguments.lock else environment_of(sites_in(text), arguments.python)
    if environment:
        say(f"environment: {python_and_origin(environment.python)}")
    with progress_bars() as progress:
        if environment:
            found = explain(text, environment, settings, progress)
        else:
            found = explain_lock(text, arguments.lock, settings, progress)
    if arguments.json:
        show_json(plain(found))
    else:
        show(*diagnosis_lines(found))
    return 0 if found.causes else 1
