"""The options and the output of `abisolve verify`."""

import argparse

import abisolve
from abisolve.cli import options
from abisolve.cli.console import progress_bars, say, show, show_json
from abisolve.model.results import plain
from abisolve.operations.verify import verify
from abisolve.reporting.command_output import difference_lines, verification_summary


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("lock", metavar="LOCK", nargs="?", help="without it, the environment of --python is loaded as it is")
    add("--time-limit", metavar="SECONDS", type=options.count, help="for each load (default: 120)")
    add("--verify-with", metavar="CODE", help="Python code that must run too")
    add("--json", **options.SWITCH, help="print the differences as JSON")
    options.add_common(parser)


def run(arguments: argparse.Namespace) -> int:
    request = abisolve.CheckRequest(lock=arguments.lock, settings=options.settings_from(arguments, arguments.lock))
    with progress_bars() as progress:
        found = verify(request, arguments.time_limit, progress, arguments.verify_with)
    if arguments.json:
        show_json(plain(found))
    else:
        show(*difference_lines(found))
    say(*verification_summary(found))
    is_forbidden = bool(arguments.strict and found.untried)
    if is_forbidden:
        say("error: --strict forbids what is not settled")
    return 1 if found.failures or found.false_alarms or is_forbidden else 0
