"""The options and the output of `abisolve check`."""

import argparse

import abisolve
from abisolve.cli import options
from abisolve.cli.console import progress_bars, say, show, show_json
from abisolve.cli.options import MANY, SWITCH
from abisolve.data.project_managers import tool_titles
from abisolve.reporting.command_output import NO_REPAIR_FOUND, STRICT_FORBIDS, check_lines


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    tools = ", ".join(tool_titles())
    kinds = f"requirements.txt, pylock.toml, the lock of {tools} or conda, or pip's --report as .json"
    add("lock", metavar="LOCK", nargs="?", help=f"{kinds}; without it, the environment of --python is judged")
    add("--extra", dest="extras", metavar="NAME", **MANY, help="with this extra of the lock")
    group = "with this group or pixi environment, and not the default ones"
    add("--group", dest="groups", metavar="NAME", **MANY, help=group)
    add("--all-extras", **SWITCH, help="with every extra")
    add("--all-groups", **SWITCH, help="with every dependency group, or each pixi environment")
    add("--against", metavar="PROVIDER", **MANY, help="LOCK is a wheel: say which releases of this it links against")
    add("--json", **SWITCH, help="print a verdict for every shared object")
    options.add_code(parser)
    options.add_common(parser, several=True)


def run(arguments: argparse.Namespace) -> int:
    settings = options.settings_from(arguments, arguments.lock)
    request = options.request_from(abisolve.CheckRequest, arguments, everything=arguments.json, settings=settings)
    with progress_bars() as progress:
        report = abisolve.check(request, progress)
    if arguments.json:
        show_json(report.to_json())
        say(*check_lines(report))
    else:
        show(*check_lines(report))
    say(report.summary)
    if report.explanation and not (arguments.lock or report.repair):
        say(NO_REPAIR_FOUND)
    if arguments.strict and report.doubts:
        say(STRICT_FORBIDS)
    return 0 if report.ok else 1
