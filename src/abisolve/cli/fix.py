"""The options and the output of `abisolve fix`."""

import argparse

import abisolve
from abisolve.cli import options
from abisolve.cli.console import progress_bars, say, show, show_json
from abisolve.cli.options import SWITCH
from abisolve.reporting.command_output import STRICT_FORBIDS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("path", metavar="PROJECT", nargs="?", default=".", help="a folder, or a file of it (default: this folder)")
    add("--check", **SWITCH, help="change nothing; print the bounds, and fail if there is anything to do")
    add("-n", "--dry-run", **SWITCH, help="change nothing; print the bounds")
    add("--sync", **SWITCH, help="also bring the project's environment up to the result")
    add("--verify", **SWITCH, help="also install and import the lock, and bound what fails; this runs its code")
    add("--verify-with", metavar="CODE", help="as --verify, and this Python code must run too")
    add("--json", **SWITCH, help="print the result as JSON")
    options.add_prebuilt(parser)
    options.add_code(parser)
    options.add_common(parser, several=True)


def run(arguments: argparse.Namespace) -> int:
    settings = options.settings_from(arguments)
    is_dry = arguments.check or arguments.dry_run
    sync = arguments.typed.sync if is_dry else arguments.sync  # a settings file may say so for the runs that write
    request = options.request_from(abisolve.FixRequest, arguments, dry_run=is_dry, sync=sync, settings=settings)
    with progress_bars() as progress:
        result = abisolve.fix(request, progress)
    if result.report.explanation:
        say(result.report.explanation)
    if arguments.json:
        show_json(result.to_json())
    else:
        show(*result.changes)
    say(result.summary)
    if arguments.strict and result.report.doubts:
        say(STRICT_FORBIDS)
    is_mendable = is_dry and result.changed
    return 0 if (result.report.ok or is_mendable) and not (arguments.check and result.changed) else 1
