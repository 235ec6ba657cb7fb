"""The options and the output of `abisolve which`."""

import argparse

from abisolve.cli import options
from abisolve.cli.console import say, show, show_json
from abisolve.model.results import plain
from abisolve.operations.which import which
from abisolve.reporting.command_output import provider_lines
from abisolve.targets.platforms import parse_platform


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("query", metavar="SYMBOL|SONAME", help="mangled, or demangled with or without its parameters")
    add("--project", metavar="NAME", action="append", default=[], help="look only in this project")
    add("--platform", metavar="TAG", help="look only at this platform's system, such as windows (default: all)")
    add("--json", action="store_true", help="print it as JSON")
    options.add_cache(parser, indexes=True)


def run(arguments: argparse.Namespace) -> int:
    system = parse_platform(arguments.platform).wheel_system if arguments.platform else None
    found = which(arguments.query, arguments.project, options.settings_from(arguments), system)
    if arguments.json:
        show_json({"providers": [plain(item) for item in found]})
    else:
        show(*provider_lines(found))
    if not found:
        say(f"no indexed or cached wheel provides {arguments.query}; `abisolve crawl PROJECT` reads more")
    return 0 if found else 1
