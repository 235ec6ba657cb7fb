"""The options and the output of `abisolve which`."""

import argparse

from abisolve.cli import options
from abisolve.cli.console import progress_bars, say, show, show_json
from abisolve.model.results import plain
from abisolve.operations.which import which_of_any_kind
from abisolve.reporting.command_output import provider_lines, search_lines
from abisolve.targets.platforms import parse_platform


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    summary = "a symbol, mangled or not; a library; or a Python name, such as numpy.float_"
    add("query", metavar="SYMBOL|SONAME|NAME", help=summary)
    summary = "look only in this project; for a Python name, it may be a requirement"
    add("--project", metavar="NAME", dest="projects", action="append", default=[], help=summary)
    add("--platform", metavar="TAG", help="look only at this platform's system, such as windows (default: all)")
    add("--json", action="store_true", help="print it as JSON")
    options.add_sources(parser)
    options.add_cache(parser, indexes=True)


def run(arguments: argparse.Namespace) -> int:
    system = parse_platform(arguments.platform).wheel_system if arguments.platform else None
    settings = options.settings_from(arguments)
    with progress_bars() as progress:
        found, searches = which_of_any_kind(arguments.query, arguments.projects, settings, system, progress)
    if arguments.json:
        show_json({"providers": [plain(item) for item in found], "searches": [plain(item) for item in searches]})
    else:
        show(*provider_lines(found))
    for line in search_lines(arguments.query, found, searches):
        say(line)
    return 0 if any(item.ranges or item.requirement for item in found) else 1
